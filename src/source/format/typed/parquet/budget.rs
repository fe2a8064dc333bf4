//! Bounds the memory of the leaf columns that are decoded side by side.
//!
//! The library holds a page whole, makes room for whatever size its header claims, and fills a batch with a fixed number
//! of rows however large they are.

use super::footer::ColumnChunk;
use crate::error::{Error, Result};
use crate::memory::{KIB, MIB};
use crate::source::fetch::over_limit;

/// DuckDB ends a page only after 100 MiB. Most other writers end one after about 1 MiB.
const MAX_PAGE: usize = 128 * MIB;
/// For the current page and the dictionary of every leaf column together.
const MAX_HELD: usize = 160 * MIB;
/// For the pages that one batch reads from their start to their end.
const MAX_BATCH: usize = 32 * MIB;

const SMALLER_PAGES: &str = "Write it with smaller pages or row groups, or leave columns out with `read_columns`";

#[derive(Default)]
pub struct PageBudget {
    pub batch_rows: usize,
    /// Whether huge pages are cut into small ones.
    pub cuts_pages: bool,
    pub has_cut_a_page: bool,
    /// Counts the batches, so that a page can tell whether the batch that loaded it is still being filled.
    pub batch_number: u64,
    held: usize,
    in_batch: usize,
    /// The library turns a page's error into text, so it is kept here too.
    pub failure: Option<Error>,
}

/// About the memory that decoding a chunk takes: its decoder, its dictionary, a page and a piece of its download.
pub fn memory_needed(chunk: &ColumnChunk) -> usize {
    let dictionary = chunk.dictionary_size.min(chunk.unpacked_size);
    let data = chunk.unpacked_size - dictionary;
    let download = (chunk.range.end - chunk.range.start).min(128 * KIB as u64) as usize;
    // Pages differ in size, so twice their mean is allowed for.
    4 * KIB + download + dictionary.min(MAX_PAGE) + data.min(data / chunk.data_pages * 2).min(100 * MIB)
}

impl PageBudget {
    pub fn new(batch_rows: usize, cuts_pages: bool) -> Self {
        Self { batch_rows, cuts_pages, ..Self::default() }
    }

    pub fn start_batch(&mut self) {
        (self.batch_number, self.in_batch) = (self.batch_number + 1, 0);
    }

    /// Checks a page by the size that its header states, before it is loaded. It will take the place of `replaced` bytes.
    pub fn admit(&self, size: usize, replaced: usize) -> Result<()> {
        if size > MAX_PAGE {
            return Err(over_limit("a page", MAX_PAGE, SMALLER_PAGES));
        }
        if self.held - replaced + size > MAX_HELD {
            return Err(over_limit("one page of each column", MAX_HELD, SMALLER_PAGES));
        }
        Ok(())
    }

    /// Holds the `memory` of a cutter.
    pub fn start_cut(&mut self, memory: usize) -> Result<()> {
        self.has_cut_a_page = true;
        self.admit(memory, 0).map(|()| self.hold(memory, 0))
    }

    pub fn hold(&mut self, size: usize, replaced: usize) {
        self.held = self.held - replaced + size;
    }

    /// A batch that is too large is tried again with fewer rows, so the error is shown only for a single row.
    pub fn add_to_batch(&mut self, size: usize) -> Result<()> {
        self.in_batch = self.in_batch.saturating_add(size);
        if self.is_batch_too_large() {
            return Err(over_limit("a row", MAX_BATCH, "Leave its largest column out with `read_columns`"));
        }
        Ok(())
    }

    pub fn is_batch_too_large(&self) -> bool {
        self.in_batch > MAX_BATCH
    }
}
