//! What a block of input lines becomes.

use std::ops::Range;

use bytes::Bytes;

use super::file_reference::StagedFile;
use super::line_error::LineError;
use super::warning_counts::WarningCounts;
use crate::error::Error;
use crate::format::RawId;
use crate::protocol::state::{Count, State, Status};

#[derive(Default)]
pub struct ParsedBlock {
    /// The rows of all its records, end to end.
    pub rows: Bytes,
    /// The partitions and partition ids of its `RowSpan`s, end to end.
    pub labels: String,
    /// Each with its line, counted from 0 in the block.
    pub events: Vec<(u32, Event)>,
    /// Whole messages for `Platform::relay`, also from behind a line that was refused.
    pub relayed: Vec<Box<[u8]>>,
    /// That of its last row.
    pub raw_id: RawId,
    pub warnings: WarningCounts,
    /// The lines that were accepted.
    pub lines: u32,
    /// Why the line after those was not.
    pub error: Option<LineError>,
    /// The lines that were left for `parse_rest`, because their rows would have taken too much memory.
    pub rest: Option<Vec<u8>>,
}

pub enum Event {
    Rows(RowSpan),
    /// The file of the record that follows.
    File(Box<StagedFile>),
    State(Box<State>),
    Status(usize, Status),
    /// An ERROR trace, with the stream that it names. It arrives only when a source is piped in directly.
    SourceError(Error, Option<usize>),
}

/// Consecutive records that go to the same object and wait for the same state.
pub struct RowSpan {
    pub stream: usize,
    /// In the block's `labels`: the records' values for the path's `${FIELD}` variables.
    pub partition: Range<usize>,
    /// In the block's `labels`: the id by which states find their records in socket mode.
    pub partition_id: Range<usize>,
    /// In the block's `rows`.
    pub rows: Range<usize>,
    pub count: Count,
}

impl ParsedBlock {
    /// A block whose first line is refused.
    pub fn refused(problem: String) -> Self {
        Self { error: Some(problem.into()), ..Self::default() }
    }
}
