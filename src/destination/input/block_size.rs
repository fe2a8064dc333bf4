//! Chooses how many bytes of lines make a block.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::block::ParsedBlock;
use crate::memory::{KIB, MIB};

/// The bytes of rows that a block of sparse records should give.
const TARGET_ROWS: usize = 2 * MIB;
const SMALLEST: usize = 4 * KIB;

/// Follows the last block that was parsed. Blocks are full-sized unless their rows are many times their size, as they
/// are in a wide and sparse table.
pub struct BlockSize {
    pub full: usize,
    current: AtomicUsize,
}

impl BlockSize {
    pub fn new(full: usize) -> Self {
        Self { full, current: AtomicUsize::new(full) }
    }

    pub fn get(&self) -> usize {
        self.current.load(Relaxed)
    }

    pub fn observe(&self, input_len: usize, block: &ParsedBlock) {
        let parsed = input_len.saturating_sub(block.rest.as_ref().map_or(0, Vec::len));
        let fitting = (TARGET_ROWS * parsed / block.rows.len().max(1)).max(SMALLEST);
        // A power of two changes seldom, so that buffers can be used again.
        self.current.store(if fitting >= self.full / 2 { self.full } else { 1 << fitting.ilog2() }, Relaxed);
    }
}
