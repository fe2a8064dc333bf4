//! When the allocator gives freed memory back to the system.

use mimalloc::sys::mi_option_purge_delay;

/// Buffers are wanted again within moments, and memory that was given back costs a page fault for each page.
const USUAL_DELAY_MILLIS: std::ffi::c_long = 5_000;

pub fn keep_freed_memory() {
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
