//! One budget for all streams and partitions, shared out among the stages.

use super::units::MIB;
use crate::machine;

/// The bytes that each stage may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// Blocks of input that are read but not yet sequenced.
    pub input: usize,
    /// Rows and encoded bytes that wait in open objects. Past this they spill.
    pub held: usize,
    /// Rows that are being encoded.
    pub encoding: usize,
    /// Requests in flight.
    pub uploading: usize,
    /// States that wait for their records.
    pub states: usize,
    /// A line longer than this has the pipeline to itself, since it is held several times over.
    pub long_line: usize,
    /// Streams and partitions with an open object.
    pub open_objects: usize,
    /// The container's memory limit.
    pub limit: Option<usize>,
}

impl Budget {
    /// `many_objects`: whether more than one object can be open at a time.
    pub fn new(many_objects: bool, workers: usize, limit: Option<usize>) -> Self {
        // What the shares below add up to, with the allocator's slack and the program itself.
        let full_size = if many_objects { 640 * MIB } else { 384 * MIB };
        let scale = limit.map_or(1.0, |limit| (limit as f64 / full_size as f64).min(1.0));
        let share = |amount: usize| (amount as f64 * scale) as usize;
        // Each worker has buffers and allocator pages of its own. A single stream has no room to spare for many of them.
        let for_workers = if many_objects { 0 } else { workers.saturating_sub(4).min(4) * 5 * MIB };
        Self {
            input: share((2 * workers + 2).min(24) * MIB),
            held: share(if many_objects { 192 * MIB } else { 48 * MIB }),
            encoding: share(40 * MIB),
            uploading: share(72 * MIB - for_workers),
            states: share(48 * MIB),
            long_line: share(4 * MIB),
            open_objects: share(10_000),
            limit,
        }
    }

    pub fn for_this_machine(many_objects: bool) -> Self {
        Self::new(many_objects, machine::workers(), machine::memory_limit())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_shrinks_to_leave_room_in_a_small_container() {
        for (many_objects, limit) in [(false, 128 * MIB), (true, 256 * MIB), (true, 512 * MIB)] {
            let Budget { input, held, encoding, uploading, states, .. } = Budget::new(many_objects, 64, Some(limit));
            assert!(input + held + encoding + uploading + states < limit * 2 / 3);
        }
    }
}
