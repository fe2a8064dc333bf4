//! One memory budget, and the tools that keep to it: semaphores that bound work in flight, and buffers that spill to disk.

mod allocator;
mod budget;
mod buffer;
mod semaphore;
mod spill;
mod units;

pub use allocator::{EagerPurge, tune_allocator};
pub use budget::Budget;
pub use buffer::{FrozenBuffer, SpillBuffer, SpillPool};
pub use semaphore::{ByteSemaphore, Permit};
pub use spill::temporary_file;
pub use units::{KIB, MIB};
