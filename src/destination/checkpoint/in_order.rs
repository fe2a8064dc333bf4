//! States on stdin, where a state covers the records that came before it.
//!
//! States are numbered from 1 as they arrive. A record's checkpoint is the number of the last state that covered its
//! stream, or 0. So state N is safe once no checkpoint below N, in its scope, has an uncommitted record.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use hashbrown::HashSet;

use super::held::HeldEchoes;
use super::queues::StateQueues;
use super::tracker::{CheckpointCounts, CheckpointId, StateTracker, TOO_MANY_HELD};
use crate::error::Result;
use crate::memory::SpillPool;
use crate::protocol::catalog::StreamIndex;
use crate::protocol::state::{Count, Scope, State};

pub struct InOrder {
    /// Each state as the line that echoes it.
    queues: StateQueues<String>,
    /// In the order of the queues: one for each stream, and last the one for all streams.
    scopes: Vec<ScopeProgress>,
    held_streams: HashSet<usize>,
    /// The streams with records that no state has counted yet.
    uncounted_streams: HashSet<usize>,
    last_number: u64,
    /// After a state that covers all streams, every state keeps its place in the shared queue.
    has_shared_state: bool,
    spill: Arc<SpillPool>,
    held_bytes: u64,
}

#[derive(Default)]
struct ScopeProgress {
    /// The number of the last state that covered this scope and was not held.
    checkpoint: CheckpointId,
    uncommitted: BTreeMap<CheckpointId, u64>,
    received: Count,
    /// The records since the last state that covered this stream.
    uncounted: u64,
    /// These follow the queue's states, and wait for every record of the scope.
    held: HeldEchoes,
}

impl InOrder {
    /// `budget` bounds the memory of the states that are not held.
    pub fn new(stream_count: usize, held_streams: HashSet<usize>, budget: usize, spill: Arc<SpillPool>) -> Self {
        Self {
            queues: StateQueues::new(stream_count, budget),
            scopes: std::iter::repeat_with(ScopeProgress::default).take(stream_count + 1).collect(),
            held_streams,
            uncounted_streams: HashSet::new(),
            last_number: 0,
            has_shared_state: false,
            spill,
            held_bytes: 0,
        }
    }

    fn is_held(&self, index: usize) -> bool {
        if index == self.queues.shared() { !self.held_streams.is_empty() } else { self.held_streams.contains(&index) }
    }

    /// The echo reports the records since the last state, and the total so far.
    fn echo(&mut self, state: &State, scope: usize) -> String {
        let mut count = |stream: usize| std::mem::take(&mut self.scopes[stream].uncounted);
        let records = match state.scope {
            Scope::Stream(stream) => count(stream),
            Scope::Global | Scope::Legacy => self.uncounted_streams.drain().map(count).sum(),
        };
        let mut line = String::new();
        state.write_echo(records, self.scopes[scope].received, &mut line);
        line
    }
}

impl StateTracker for InOrder {
    fn receive(&mut self, stream: usize, _partition_id: &str, count: Count, files: u64) -> CheckpointId {
        let shared = self.queues.shared();
        let checkpoint = self.scopes[stream].checkpoint.max(self.scopes[shared].checkpoint);
        for scope in [stream, shared] {
            *self.scopes[scope].uncommitted.entry(checkpoint).or_default() += count.records + files;
            self.scopes[scope].received += count;
        }
        if self.scopes[stream].uncounted == 0 {
            self.uncounted_streams.insert(stream);
        }
        self.scopes[stream].uncounted += count.records;
        checkpoint
    }

    fn add_state(&mut self, state: Box<State>) -> Result<(), &'static str> {
        let shared = self.queues.shared();
        let scope = if let Scope::Stream(stream) = state.scope { stream } else { shared };
        self.has_shared_state |= scope == shared;
        let (index, echo) = (if self.has_shared_state { shared } else { scope }, self.echo(&state, scope));
        if self.is_held(index) {
            self.held_bytes += echo.len() as u64;
            if !self.spill.can_hold(self.held_bytes) {
                return Err(TOO_MANY_HELD);
            }
            self.scopes[index].held.push(&echo, &self.spill);
            return Ok(());
        }
        self.last_number += 1;
        self.scopes[index].checkpoint = self.last_number;
        let len = echo.capacity();
        self.queues.insert(index, self.last_number, echo, len);
        Ok(())
    }

    fn commit(&mut self, stream: usize, counts: &CheckpointCounts) {
        for scope in [stream, self.queues.shared()] {
            for (checkpoint, count) in counts {
                if let Entry::Occupied(mut uncommitted) = self.scopes[scope].uncommitted.entry(*checkpoint) {
                    *uncommitted.get_mut() -= count;
                    if *uncommitted.get() == 0 {
                        uncommitted.remove();
                    }
                }
            }
        }
        self.queues.mark_changed(stream);
    }

    fn lift_hold(&mut self, stream: usize) {
        self.held_streams.remove(&stream);
        self.queues.mark_changed(stream);
    }

    fn take_echoes(&mut self, _streams: &StreamIndex) -> Result<Vec<u8>> {
        let mut echoes = Vec::new();
        while let Some(index) = self.queues.next_changed() {
            let oldest_uncommitted = self.scopes[index].uncommitted.keys().next().copied();
            let is_safe = |number| oldest_uncommitted.is_none_or(|checkpoint| checkpoint >= number);
            while self.queues.states(index).next().is_some_and(|(number, _)| is_safe(number)) {
                echoes.extend(self.queues.pop(index).unwrap_or_default().into_bytes());
            }
            if oldest_uncommitted.is_none() && !self.is_held(index) && !self.scopes[index].held.is_empty() {
                echoes.append(&mut self.scopes[index].held.pop()?);
                self.queues.mark_changed(index);
                break;
            }
        }
        Ok(echoes)
    }

    fn scope_to_flush(&mut self) -> Option<Scope> {
        self.queues.scope_to_flush()
    }

    fn is_overfull(&self) -> bool {
        self.queues.is_overfull()
    }

    fn awaited(&self, stream: usize) -> HashSet<CheckpointId> {
        let last_waiting = |index: usize| match self.scopes[index].held.is_empty() {
            true => self.queues.states(index).next_back().map_or(0, |(number, _)| number),
            false => CheckpointId::MAX,
        };
        let end = last_waiting(stream).max(last_waiting(self.queues.shared()));
        self.scopes[stream].uncommitted.range(..end).map(|(checkpoint, _)| *checkpoint).collect()
    }

    fn unmatched_state(&self) -> Option<u64> {
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_state_is_echoed_once_in_order_and_exactly_when_its_records_are_committed() {
        let catalog =
            json!({"streams": [{"stream": {"name": "0"}}, {"stream": {"name": "1"}}, {"stream": {"name": "2"}}]});
        let index = StreamIndex::new(&serde_json::from_str(&catalog.to_string()).unwrap()).unwrap();
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            // In every third seed, stream 0 is an overwrite that ends at step 300.
            let held_until = if seed % 3 == 0 { 300 } else { 0 };
            let mut tracker =
                InOrder::new(3, (0..1).filter(|_| held_until > 0).collect(), 5_000, SpillPool::new(2_000));
            let (mut unstored, mut waiting) =
                (Vec::<(usize, usize, CheckpointId)>::new(), Vec::<(usize, Option<usize>)>::new());
            let (mut received, mut counted) = (0, 0.0);
            for step in 0..400 {
                let stream = rng.usize(..3);
                match if step < 200 { rng.u8(..3) } else { 2 } {
                    0 if step < 199 => {
                        unstored.push((step, stream, tracker.receive(stream, "", Count { records: 1, bytes: 1 }, 0)));
                        received += 1;
                    }
                    2 if step != 199 => {
                        if let Some(at) = rng.choice(0..unstored.len()) {
                            let (_, stream, checkpoint) = unstored.remove(at);
                            tracker.commit(stream, &vec![(checkpoint, 1)]);
                        }
                    }
                    _ => {
                        let scope = (step < 199 && (seed % 2 == 0 || rng.u8(..9) > 0)).then_some(stream);
                        let state = json!({"id": step, "type": scope.map(|_| "STREAM"), "stream": {"stream_descriptor": {"name": stream.to_string()}}});
                        tracker.add_state(State::parse(state.to_string().as_bytes(), &index).unwrap().into()).unwrap();
                        waiting.push((step, scope));
                        tracker.scope_to_flush();
                    }
                }
                let is_safe = |(at, scope): (usize, Option<usize>)| {
                    !unstored.iter().any(|r| r.0 < at && scope.is_none_or(|s| s == r.1))
                        && (step >= held_until || scope.is_some_and(|stream| stream > 0))
                };
                if step == held_until {
                    tracker.lift_hold(0);
                }
                let batches = std::iter::repeat_with(|| tracker.take_echoes(&index).unwrap());
                let echoes =
                    String::from_utf8(batches.take_while(|lines| !lines.is_empty()).flatten().collect()).unwrap();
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
                // With only STREAM states, none waits longer than it must.
                assert!(seed % 2 == 1 || step >= 199 || !waiting.iter().any(|state| is_safe(*state)), "seed {seed}");
            }
            assert_eq!((waiting.len(), counted, tracker.is_overfull()), (0, f64::from(received), false));
        }
    }
}
