//! How the allocator takes memory from the system, and when it gives it back.

use mimalloc::sys::mi_option_purge_delay;

/// Buffers are wanted again within moments, and memory that was given back costs a page fault for each page.
const USUAL_DELAY_MILLIS: std::ffi::c_long = 5_000;

/// Huge pages save page faults, but round every thread's memory up. With eight threads that costs over 30 MiB.
const MAX_WORKERS_WITH_HUGE_PAGES: usize = 4;

pub fn tune_allocator() {
    keep_freed_memory();
    if crate::machine::workers() > MAX_WORKERS_WITH_HUGE_PAGES {
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::disable_transparent_huge_pages(true);
    }
}

fn keep_freed_memory() {
    mimalloc::option_set(mi_option_purge_delay, USUAL_DELAY_MILLIS);
}

/// While it lives, freed memory goes back at once. Huge buffers of differing sizes are seldom used again.
pub struct EagerPurge(());

impl EagerPurge {
    pub fn start() -> Self {
        mimalloc::option_set(mi_option_purge_delay, 0);
        mimalloc::collect(true);
        Self(())
    }
}

impl Drop for EagerPurge {
    fn drop(&mut self) {
        keep_freed_memory();
    }
}
