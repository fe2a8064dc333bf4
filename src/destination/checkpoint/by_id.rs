//! States on sockets, where states and records arrive in any order.
//!
//! A state covers the records that have its `partition_id`, and says how many there are. The ids of a scope's states
//! count up from 1, and give the order of their echoes.

use hashbrown::{HashMap, HashSet};

use super::queues::StateQueues;
use super::tracker::{CheckpointCounts, CheckpointId, StateTracker, TOO_MANY_HELD};
use crate::error::Result;
use crate::protocol::catalog::StreamIndex;
use crate::protocol::state::{Count, Scope, State};

pub struct ById {
    queues: StateQueues<Box<State>>,
    /// By queue.
    last_echoed: Vec<u64>,
    /// The checkpoints whose state has not been echoed, by partition id and stream.
    checkpoints: HashMap<String, HashMap<usize, CheckpointId>>,
    records: HashMap<CheckpointId, Records>,
    last_checkpoint: CheckpointId,
    held_streams: HashSet<usize>,
    /// The bytes that held states may still take.
    held_budget: usize,
    /// The totals that the echoes report, by queue.
    echoed: Vec<Count>,
}

#[derive(Default)]
struct Records {
    received: Count,
    uncommitted: u64,
}

impl ById {
    pub fn new(stream_count: usize, held_streams: HashSet<usize>, budget: usize) -> Self {
        Self {
            queues: StateQueues::new(stream_count, budget),
            last_echoed: vec![0; stream_count + 1],
            checkpoints: HashMap::new(),
            records: HashMap::new(),
            last_checkpoint: 0,
            held_streams,
            held_budget: budget,
            echoed: vec![Count::default(); stream_count + 1],
        }
    }

    fn is_held(&self, index: usize) -> bool {
        if index == self.queues.shared() { !self.held_streams.is_empty() } else { self.held_streams.contains(&index) }
    }

    /// The checkpoints that a state covers, each with its partition id and stream.
    fn covered<'a>(&self, state: &'a State) -> Vec<(&'a str, usize, CheckpointId)> {
        let own = state.partition_id.as_deref().unwrap_or_default();
        let of_stream = |id: &'a str, stream| Some((id, stream, *self.checkpoints.get(id)?.get(&stream)?));
        match state.scope {
            Scope::Stream(stream) => of_stream(own, stream).into_iter().collect(),
            Scope::Global | Scope::Legacy => {
                let all = self.checkpoints.get(own).into_iter().flatten().map(|(stream, id)| (own, *stream, *id));
                // During a snapshot, a GLOBAL state's entry for a stream has a partition id of its own.
                let inner = state.stream_partitions.iter().filter(|(_, id)| id != own);
                all.chain(inner.filter_map(|(stream, id)| of_stream(id, *stream))).collect()
            }
        }
    }

    fn records_of(&self, state: &State) -> impl Iterator<Item = &Records> {
        let checkpoints: Vec<_> = self.covered(state).into_iter().map(|(.., checkpoint)| checkpoint).collect();
        checkpoints.into_iter().filter_map(|checkpoint| self.records.get(&checkpoint))
    }

    fn has_all_records(&self, state: &State) -> bool {
        Some(self.records_of(state).map(|records| records.received.records).sum()) == state.source_records
    }

    fn is_next_safe(&self, index: usize) -> bool {
        self.queues.states(index).next().is_some_and(|(id, state)| {
            id == self.last_echoed[index] + 1
                && !self.is_held(index)
                && self.has_all_records(state)
                && self.records_of(state).all(|records| records.uncommitted == 0)
        })
    }

    fn echo(&mut self, index: usize, mut state: Box<State>, streams: &StreamIndex, out: &mut String) {
        let (mut count, shared) = (0, self.queues.shared());
        for (partition_id, stream, checkpoint) in self.covered(&state) {
            if let Some(by_stream) = self.checkpoints.get_mut(partition_id) {
                by_stream.remove(&stream);
                if by_stream.is_empty() {
                    self.checkpoints.remove(partition_id);
                }
            }
            let Records { received, .. } = self.records.remove(&checkpoint).unwrap_or_default();
            count += received.records;
            self.echoed[stream] += received;
            self.echoed[shared] += received;
        }
        if state.scope == Scope::Global {
            state.set_stream_totals(streams, &self.echoed);
        }
        state.write_echo(count, self.echoed[index], out);
        self.last_echoed[index] += 1;
    }
}

impl StateTracker for ById {
    fn receive(&mut self, stream: usize, partition_id: &str, count: Count, files: u64) -> CheckpointId {
        let checkpoint = *self.checkpoints.entry_ref(partition_id).or_default().entry(stream).or_insert_with(|| {
            self.last_checkpoint += 1;
            self.last_checkpoint
        });
        let records = self.records.entry(checkpoint).or_default();
        records.received += count;
        records.uncommitted += count.records + files;
        checkpoint
    }

    fn add_state(&mut self, state: Box<State>) -> Result<(), &'static str> {
        let State { id: Some(id), partition_id: Some(_), source_records: Some(_), .. } = *state else {
            return Err(
                "is a STATE without the `id`, `partition_id` and `sourceStats` that socket mode needs. Check the source",
            );
        };
        let index = if let Scope::Stream(stream) = state.scope { stream } else { self.queues.shared() };
        if id <= self.last_echoed[index] || self.queues.contains(index, id) {
            return Err("is a STATE whose `id` came before. Check the source");
        }
        let len = state.size();
        if self.is_held(index) {
            self.held_budget = self.held_budget.checked_sub(len).ok_or(TOO_MANY_HELD)?;
        }
        self.queues.insert(index, id, state, len);
        Ok(())
    }

    fn commit(&mut self, stream: usize, counts: &CheckpointCounts) {
        for (checkpoint, count) in counts {
            self.records.entry(*checkpoint).and_modify(|records| records.uncommitted -= count);
        }
        self.queues.mark_changed(stream);
    }

    fn lift_hold(&mut self, stream: usize) {
        self.held_streams.remove(&stream);
        self.queues.mark_changed(stream);
    }

    fn take_echoes(&mut self, streams: &StreamIndex) -> Result<Vec<u8>> {
        let mut echoes = String::new();
        while let Some(index) = self.queues.next_changed() {
            while self.is_next_safe(index)
                && let Some(state) = self.queues.pop(index)
            {
                self.echo(index, state, streams, &mut echoes);
            }
        }
        Ok(echoes.into_bytes())
    }

    fn scope_to_flush(&mut self) -> Option<Scope> {
        self.queues.scope_to_flush()
    }

    /// Input never pauses, since a state may be waiting for records that are still to be read.
    fn is_overfull(&self) -> bool {
        false
    }

    fn awaited(&self, stream: usize) -> HashSet<CheckpointId> {
        let states = self.queues.states(stream).chain(self.queues.states(self.queues.shared()));
        let covered = states.flat_map(|(_, state)| self.covered(state));
        covered.filter(|(_, owner, _)| *owner == stream).map(|(.., checkpoint)| checkpoint).collect()
    }

    fn unmatched_state(&self) -> Option<u64> {
        self.last_echoed.iter().enumerate().find_map(|(index, last_echoed)| {
            let mut states = self.queues.states(index).zip(last_echoed + 1..);
            states.find(|((id, state), expected)| id != expected || !self.has_all_records(state)).map(|((id, _), _)| id)
        })
    }
}
