//! One memory budget, and the two tools that keep to it: gates that bound work in flight, and spools that spill.

mod buffer;
mod spill;

use std::sync::Arc;

pub use buffer::{FrozenBuffer, SpillBuffer};
pub use spill::SpillPool;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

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
    /// Streams and partitions with an open object.
    pub open_objects: usize,
    /// The container's memory limit.
    pub limit: Option<usize>,
}

impl Budget {
    /// `many_objects`: whether more than one object can be open at a time.
    pub fn new(many_objects: bool, cores: usize, limit: Option<usize>) -> Self {
        // What the shares below add up to, with the allocator's slack and the program itself.
        let full_size = if many_objects { 640 * MIB } else { 384 * MIB };
        let scale = limit.map_or(1.0, |limit| (limit as f64 / full_size as f64).min(1.0));
        let share = |amount: usize| (amount as f64 * scale) as usize;
        Self {
            input: share((2 * cores + 2).min(24) * MIB),
            held: share(if many_objects { 192 * MIB } else { 48 * MIB }),
            encoding: share(40 * MIB),
            uploading: share(72 * MIB),
            states: share(48 * MIB),
            open_objects: share(10_000),
            limit,
        }
    }

    pub fn for_this_machine(many_objects: bool) -> Self {
        Self::new(many_objects, crate::runtime::cores(), container_limit())
    }
}

fn container_limit() -> Option<usize> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let pid = sysinfo::get_current_pid().ok()?;
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
    let limits = system.process(pid)?.cgroup_limits().or_else(|| system.cgroup_limits())?;
    limits.total_memory.try_into().ok()
}

/// Admits work in the order of arrival, up to a number of bytes. Work larger than that goes through alone.
#[derive(Clone)]
pub struct ByteSemaphore {
    kibibytes: Arc<Semaphore>,
    capacity: usize,
}

/// Dropping it gives the room back.
#[derive(Default)]
pub struct Permit(#[expect(dead_code, reason = "held for its drop")] Option<OwnedSemaphorePermit>);

impl ByteSemaphore {
    pub fn new(bytes: usize) -> Self {
        let capacity = bytes.div_ceil(KIB).max(1);
        Self { kibibytes: Arc::new(Semaphore::new(capacity)), capacity }
    }

    pub async fn acquire(&self, bytes: usize) -> Permit {
        let wanted = bytes.div_ceil(KIB).min(self.capacity) as u32;
        Permit(self.kibibytes.clone().acquire_many_owned(wanted).await.ok())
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
