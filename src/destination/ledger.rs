//! Decides when a state may be echoed: once every record that it covers is in a completed object.
//!
//! Records are counted on tickets, one for each stream between two states. Objects carry their tickets and are credited
//! when they are stored, in any order.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};

use crate::protocol::catalog::StreamIndex;
use crate::protocol::state::{Count, Scope, State};

pub type Ticket = u64;
/// The records or files that an object holds, by ticket.
pub type Claims = Vec<(Ticket, u64)>;

/// What a waiting state costs besides its text.
const STATE_OVERHEAD: usize = 400;

pub struct Ledger {
    /// On sockets, states and records come in any order and are matched by partition id.
    by_partition: bool,
    budget: usize,
    tallies: HashMap<Ticket, Tally>,
    next_ticket: Ticket,
    /// The tickets that no state has taken yet, by partition id and stream. On stdin the id is empty.
    open: HashMap<String, HashMap<usize, Ticket>>,
    /// One for each stream, and last the one for states that cover all streams.
    queues: Vec<Queue>,
    /// After a state that covers all streams, every state keeps its place in one order.
    single_order: bool,
    arrivals: u64,
    touched: HashSet<usize>,
    waiting_bytes: usize,
    unhurried_bytes: usize,
    committed: Vec<Count>,
    committed_in_all: Count,
    unstored: Vec<u64>,
}

struct Tally {
    stream: usize,
    received: Count,
    unstored: u64,
}

#[derive(Default)]
struct Queue {
    /// By arrival, or on sockets by id.
    states: BTreeMap<u64, Waiting>,
    last_echoed: u64,
    /// The size of the states for which no object was completed early, and the arrival after which they came.
    unhurried_bytes: usize,
    hurried_until: u64,
}

struct Waiting {
    state: Box<State>,
    arrival: u64,
    tickets: Vec<Ticket>,
}

impl Ledger {
    /// `budget` bounds the memory of waiting states.
    pub fn new(stream_count: usize, by_partition: bool, budget: usize) -> Self {
        Self {
            by_partition,
            budget,
            tallies: HashMap::new(),
            next_ticket: 0,
            open: HashMap::new(),
            queues: std::iter::repeat_with(Queue::default).take(stream_count + 1).collect(),
            single_order: false,
            arrivals: 0,
            touched: HashSet::new(),
            waiting_bytes: 0,
            unhurried_bytes: 0,
            committed: vec![Count::default(); stream_count],
            committed_in_all: Count::default(),
            unstored: vec![0; stream_count],
        }
    }

    /// Counts records, and the files that came with them, as received.
    pub fn receive(&mut self, stream: usize, partition_id: &str, count: Count, files: u64) -> Ticket {
        let ticket = *self.open.entry_ref(partition_id).or_default().entry(stream).or_insert_with(|| {
            self.next_ticket += 1;
            self.next_ticket
        });
        let tally = self.tallies.entry(ticket).or_insert(Tally { stream, received: Count::default(), unstored: 0 });
        tally.received += count;
        tally.unstored += count.records + files;
        self.unstored[stream] += count.records + files;
        ticket
    }

    pub fn credit(&mut self, stream: usize, claims: &Claims) {
        for (ticket, count) in claims {
            self.tallies.entry(*ticket).and_modify(|tally| tally.unstored -= count);
            self.unstored[stream] -= count;
        }
        self.touched.extend([stream, self.queues.len() - 1]);
    }

    pub fn is_all_stored(&self, stream: usize) -> bool {
        self.unstored[stream] == 0
    }

    /// The error completes a sentence about the state's line.
    pub fn add_state(&mut self, state: Box<State>) -> Result<(), &'static str> {
        let shared = self.queues.len() - 1;
        self.arrivals += 1;
        let mut waiting = Waiting { state, arrival: self.arrivals, tickets: Vec::new() };
        let index = match waiting.state.scope {
            Scope::Stream(stream) if !self.single_order => stream,
            _ => shared,
        };
        let mut place = self.arrivals;
        if self.by_partition {
            let State { id: Some(id), partition_id: Some(_), source_records: Some(_), .. } = *waiting.state else {
                return Err(
                    "is a STATE without the `id`, `partition_id` and `sourceStats` that socket mode needs. Check the source",
                );
            };
            if id <= self.queues[index].last_echoed || self.queues[index].states.contains_key(&id) {
                return Err("is a STATE whose `id` came before. Check the source");
            }
            place = id;
        } else {
            waiting.tickets = self.take_tickets(&waiting.state);
            if index == shared && !std::mem::replace(&mut self.single_order, true) {
                let earlier: Vec<_> = self.queues[..shared].iter_mut().map(std::mem::take).collect();
                self.queues[shared].states.extend(earlier.into_iter().flat_map(|queue| queue.states));
                (self.queues[shared].unhurried_bytes, self.unhurried_bytes) = (self.waiting_bytes, self.waiting_bytes);
            }
        }
        self.waiting_bytes += waiting.size();
        self.unhurried_bytes += waiting.size();
        self.queues[index].unhurried_bytes += waiting.size();
        self.queues[index].states.insert(place, waiting);
        self.touched.insert(index);
        Ok(())
    }

    /// The open tickets that a state covers, each with where it is kept.
    fn open_tickets<'a>(&'a self, state: &'a State) -> Vec<(&'a str, usize, Ticket)> {
        let own = if self.by_partition { state.partition_id.as_deref().unwrap_or_default() } else { "" };
        let of_stream = |id: &'a str, stream| Some((id, stream, *self.open.get(id)?.get(&stream)?));
        match state.scope {
            Scope::Stream(stream) => of_stream(own, stream).into_iter().collect(),
            Scope::Global | Scope::Legacy => {
                let all = self.open.get(own).into_iter().flatten().map(|(stream, ticket)| (own, *stream, *ticket));
                let inner = state.stream_partitions.iter().filter(|(_, id)| self.by_partition && id != own);
                all.chain(inner.filter_map(|(stream, id)| of_stream(id, *stream))).collect()
            }
        }
    }

    fn take_tickets(&mut self, state: &State) -> Vec<Ticket> {
        let taken: Vec<_> =
            self.open_tickets(state).into_iter().map(|(id, stream, _)| (String::from(id), stream)).collect();
        let take = |(id, stream): (String, usize)| {
            let streams = self.open.get_mut(&id)?;
            let ticket = streams.remove(&stream);
            if streams.is_empty() && self.by_partition {
                self.open.remove(&id);
            }
            ticket
        };
        taken.into_iter().filter_map(take).collect()
    }

    fn tickets_of(&self, waiting: &Waiting) -> Vec<Ticket> {
        match self.by_partition {
            true => self.open_tickets(&waiting.state).into_iter().map(|(.., ticket)| ticket).collect(),
            false => waiting.tickets.clone(),
        }
    }

    fn is_next_safe(&self, queue: &Queue) -> bool {
        let Some((place, waiting)) = queue.states.first_key_value() else { return false };
        let tallies: Vec<_> = self.tickets_of(waiting).iter().filter_map(|ticket| self.tallies.get(ticket)).collect();
        let has_all = || Some(tallies.iter().map(|tally| tally.received.records).sum()) == waiting.state.source_records;
        tallies.iter().all(|tally| tally.unstored == 0)
            && (!self.by_partition || (*place == queue.last_echoed + 1 && has_all()))
    }

    /// Appends the echo of every state that has become safe.
    pub fn release(&mut self, streams: &StreamIndex, out: &mut String) {
        for index in std::mem::take(&mut self.touched) {
            while self.is_next_safe(&self.queues[index]) {
                let queue = &mut self.queues[index];
                let Some((place, mut waiting)) = queue.states.pop_first() else { break };
                queue.last_echoed = place;
                self.waiting_bytes -= waiting.size();
                if waiting.arrival > queue.hurried_until {
                    queue.unhurried_bytes -= waiting.size();
                    self.unhurried_bytes -= waiting.size();
                }
                if self.by_partition {
                    waiting.tickets = self.take_tickets(&waiting.state);
                }
                self.echo(waiting, streams, out);
            }
        }
    }

    fn echo(&mut self, Waiting { mut state, tickets, .. }: Waiting, streams: &StreamIndex, out: &mut String) {
        let mut records = 0;
        for Tally { stream, received, .. } in tickets.iter().filter_map(|ticket| self.tallies.remove(ticket)) {
            records += received.records;
            self.committed[stream] += received;
            self.committed_in_all += received;
        }
        if self.by_partition && state.scope == Scope::Global {
            state.set_stream_totals(streams, &self.committed);
        }
        let total =
            if let Scope::Stream(stream) = state.scope { self.committed[stream] } else { self.committed_in_all };
        state.write_echo(records, total, out);
    }

    /// The scope whose objects should be completed now, because too many states wait on them.
    pub fn hurry(&mut self) -> Option<Scope> {
        if self.unhurried_bytes <= self.budget / 3 {
            return None;
        }
        let shared = self.queues.len() - 1;
        let is_over = |index: &usize| self.queues[*index].unhurried_bytes > self.budget / 3;
        let index = match self.unhurried_bytes > self.budget / 3 * 2 {
            true => (0..=shared).max_by_key(|index| self.queues[*index].unhurried_bytes)?,
            false => self.touched.iter().copied().find(is_over)?,
        };
        let queue = &mut self.queues[index];
        self.unhurried_bytes -= std::mem::take(&mut queue.unhurried_bytes);
        queue.hurried_until = self.arrivals;
        Some(if index == shared { Scope::Global } else { Scope::Stream(index) })
    }

    /// Whether input should pause for the objects that were hurried. On sockets, a state may be waiting for input.
    pub fn is_overfull(&self) -> bool {
        !self.by_partition && self.waiting_bytes > self.budget && self.waiting_bytes > self.unhurried_bytes
    }

    /// The tickets that some state waits for.
    pub fn awaited(&self) -> HashSet<Ticket> {
        self.queues
            .iter()
            .flat_map(|queue| queue.states.values())
            .flat_map(|waiting| self.tickets_of(waiting))
            .collect()
    }

    /// A state that has not been echoed.
    pub fn first_waiting(&self) -> Option<&State> {
        self.queues.iter().find_map(|queue| Some(&*queue.states.first_key_value()?.1.state))
    }
}

impl Waiting {
    fn size(&self) -> usize {
        self.state.size() + STATE_OVERHEAD + 64 * self.tickets.len()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_state_is_echoed_once_in_order_and_exactly_when_its_records_are_stored() {
        let catalog =
            json!({"streams": [{"stream": {"name": "0"}}, {"stream": {"name": "1"}}, {"stream": {"name": "2"}}]});
        let index = StreamIndex::new(&serde_json::from_str(&catalog.to_string()).unwrap()).unwrap();
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut ledger = Ledger::new(3, false, 5_000);
            let (mut unstored, mut waiting) =
                (Vec::<(usize, usize, Ticket)>::new(), Vec::<(usize, Option<usize>)>::new());
            let (mut received, mut counted) = (0, 0.0);
            for step in 0..400 {
                let stream = rng.usize(..3);
                match if step < 200 { rng.u8(..3) } else { 2 } {
                    0 if step < 199 => {
                        unstored.push((step, stream, ledger.receive(stream, "", Count { records: 1, bytes: 1 }, 0)));
                        received += 1;
                    }
                    2 if step != 199 => {
                        if let Some(at) = rng.choice(0..unstored.len()) {
                            let (_, stream, ticket) = unstored.remove(at);
                            ledger.credit(stream, &vec![(ticket, 1)]);
                        }
                    }
                    _ => {
                        let scope = (step < 199 && (seed % 2 == 0 || rng.u8(..9) > 0)).then_some(stream);
                        let state = json!({"id": step, "type": scope.map(|_| "STREAM"), "stream": {"stream_descriptor": {"name": stream.to_string()}}});
                        ledger.add_state(State::parse(state.to_string().as_bytes(), &index).unwrap().into()).unwrap();
                        waiting.push((step, scope));
                        ledger.hurry();
                    }
                }
                let is_safe = |(at, scope): (usize, Option<usize>)| {
                    !unstored.iter().any(|r| r.0 < at && scope.is_none_or(|s| s == r.1))
                };
                let mut echoes = String::new();
                ledger.release(&index, &mut echoes);
                for echo in echoes.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
                    let place = waiting.iter().position(|(at, _)| echo["state"]["id"] == *at).unwrap();
                    let state = waiting.remove(place);
                    assert!(
                        is_safe(state)
                            && waiting[..place].iter().all(|e| e.1.zip(state.1).is_some_and(|(a, b)| a != b)),
                        "seed {seed}"
                    );
                    counted += echo["state"]["destinationStats"]["recordCount"].as_f64().unwrap();
                }
                let due = if seed % 2 == 0 && step < 199 { waiting.len() } else { 1 };
                assert!(!waiting.iter().take(due).any(|state| is_safe(*state)), "seed {seed}");
            }
            assert_eq!(
                (waiting.len(), counted, ledger.waiting_bytes, ledger.unhurried_bytes),
                (0, f64::from(received), 0, 0)
            );
        }
    }
}
