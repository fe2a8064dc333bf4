//! The unit of encoding.

use crate::memory::FrozenBuffer;

/// Whole rows, as a `RowWriter` wrote them. A batch is one or more chunks.
pub struct Chunk {
    pub bytes: FrozenBuffer,
    pub rows: u64,
    /// Its place in its batch, from 0.
    pub number: usize,
}
