//! How much of the machine the process may use.

use std::sync::LazyLock;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// Each thread costs about 10 MiB in buffers and in the allocator's slack. More would not fit in the memory budget.
const MAX_WORKERS: usize = 8;
/// In a container, there is one worker for this much of its memory limit.
const MEMORY_PER_WORKER: usize = 48 << 20;

/// The container's memory limit, or else the machine's memory.
pub fn memory_limit() -> Option<usize> {
    static LIMIT: LazyLock<Option<usize>> = LazyLock::new(read_memory_limit);
    *LIMIT
}

/// How many threads do CPU work: one for each core, as far as the memory allows.
pub fn workers() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    cores.min(MAX_WORKERS).min(memory_limit().map_or(usize::MAX, |limit| limit / MEMORY_PER_WORKER)).max(1)
}

fn read_memory_limit() -> Option<usize> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let pid = sysinfo::get_current_pid().ok()?;
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
    let limits = system.process(pid)?.cgroup_limits().or_else(|| system.cgroup_limits())?;
    limits.total_memory.try_into().ok()
}
