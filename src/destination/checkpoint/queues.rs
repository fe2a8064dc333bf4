//! The states that wait, by scope, and the bound on their memory.

use std::collections::{BTreeMap, BTreeSet};

use crate::protocol::state::Scope;

/// What a waiting state costs besides its text.
const STATE_OVERHEAD: usize = 400;

/// One queue for each stream, and last the shared one, for states that cover all streams.
pub struct StateQueues<T> {
    queues: Vec<Queue<T>>,
    /// The queues whose first state may have become safe.
    changed: BTreeSet<usize>,
    budget: usize,
    arrivals: u64,
    bytes: usize,
    /// The part of `bytes` whose objects have not been asked to complete.
    unflushed_bytes: usize,
}

struct Queue<T> {
    states: BTreeMap<u64, Entry<T>>,
    unflushed_bytes: usize,
    /// The value of `arrivals` at the last flush.
    flushed_until: u64,
}

struct Entry<T> {
    state: T,
    arrival: u64,
    bytes: usize,
}

impl<T> StateQueues<T> {
    pub fn new(stream_count: usize, budget: usize) -> Self {
        let queue = |_| Queue { states: BTreeMap::new(), unflushed_bytes: 0, flushed_until: 0 };
        let queues = (0..=stream_count).map(queue).collect();
        Self { queues, changed: BTreeSet::new(), budget, arrivals: 0, bytes: 0, unflushed_bytes: 0 }
    }

    pub fn shared(&self) -> usize {
        self.queues.len() - 1
    }

    /// States leave a queue in the order of their numbers.
    pub fn insert(&mut self, index: usize, number: u64, state: T, text_len: usize) {
        let (queue, bytes) = (&mut self.queues[index], text_len + STATE_OVERHEAD);
        self.arrivals += 1;
        self.bytes += bytes;
        self.unflushed_bytes += bytes;
        queue.unflushed_bytes += bytes;
        queue.states.insert(number, Entry { state, arrival: self.arrivals, bytes });
        self.changed.insert(index);
    }

    pub fn contains(&self, index: usize, number: u64) -> bool {
        self.queues[index].states.contains_key(&number)
    }

    pub fn states(&self, index: usize) -> impl DoubleEndedIterator<Item = (u64, &T)> {
        self.queues[index].states.iter().map(|(number, entry)| (*number, &entry.state))
    }

    pub fn pop(&mut self, index: usize) -> Option<T> {
        let queue = &mut self.queues[index];
        let (_, Entry { state, arrival, bytes }) = queue.states.pop_first()?;
        self.bytes -= bytes;
        if arrival > queue.flushed_until {
            queue.unflushed_bytes -= bytes;
            self.unflushed_bytes -= bytes;
        }
        Some(state)
    }

    /// Notes that the states which cover this stream should be looked at again.
    pub fn mark_changed(&mut self, stream: usize) {
        self.changed.extend([stream, self.shared()]);
    }

    /// The shared queue comes last.
    pub fn next_changed(&mut self) -> Option<usize> {
        self.changed.pop_first()
    }

    /// One scope may have a third of the budget, and all together two thirds.
    pub fn scope_to_flush(&mut self) -> Option<Scope> {
        let (third, unflushed) = (self.budget / 3, |index: &usize| self.queues[*index].unflushed_bytes);
        let index = match self.unflushed_bytes {
            bytes if bytes <= third => return None,
            bytes if bytes <= 2 * third => self.changed.iter().copied().find(|index| unflushed(index) > third)?,
            _ => (0..self.queues.len()).max_by_key(unflushed)?,
        };
        let queue = &mut self.queues[index];
        self.unflushed_bytes -= std::mem::take(&mut queue.unflushed_bytes);
        queue.flushed_until = self.arrivals;
        Some(if index == self.shared() { Scope::Global } else { Scope::Stream(index) })
    }

    /// Whether the states are over their budget, and some wait for objects that are being completed.
    pub fn is_overfull(&self) -> bool {
        self.bytes > self.budget && self.bytes > self.unflushed_bytes
    }
}
