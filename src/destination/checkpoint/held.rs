//! Echoes that wait for the end of an overwrite. There may be any number of them, so they can spill to disk.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::error::Result;
use crate::memory::{MIB, SpillBuffer, SpillPool};

/// Whole lines, in buffers that are read back one at a time.
#[derive(Default)]
pub struct HeldEchoes(VecDeque<SpillBuffer>);

impl HeldEchoes {
    pub fn push(&mut self, line: &str, spill: &Arc<SpillPool>) {
        if self.0.back().is_none_or(|buffer| buffer.len() >= MIB) {
            self.0.push_back(SpillBuffer::new(spill));
        }
        self.0.back_mut().into_iter().for_each(|buffer| buffer.copy(line.as_bytes()));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn pop(&mut self) -> Result<Vec<u8>> {
        self.0.pop_front().map_or(Ok(Vec::new()), |mut buffer| Ok(buffer.take().into_contiguous()?.into()))
    }
}
