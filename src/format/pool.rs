//! Buffers that one job leaves for the next.

use parking_lot::Mutex;

/// Holds spare items up to a number of bytes. Thread-local buffers would instead grow with the number of cores.
pub struct Pool<T> {
    /// Each with its size.
    spare: Mutex<Vec<(T, usize)>>,
    limit: usize,
}

impl<T: Default> Pool<T> {
    pub const fn new(limit: usize) -> Self {
        Self { spare: Mutex::new(Vec::new()), limit }
    }

    /// The item that was given back last, which is the likeliest to be in the cache, or else a new one.
    pub fn take(&self) -> T {
        self.spare.lock().pop().map(|(item, _)| item).unwrap_or_default()
    }

    /// Drops the item if the pool has no room for it.
    pub fn give_back(&self, item: T, size: usize) {
        let mut spare = self.spare.lock();
        if spare.iter().map(|(_, size)| size).sum::<usize>() + size <= self.limit {
            spare.push((item, size));
        }
    }
}
