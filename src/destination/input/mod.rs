//! Reads stdin or the sockets, and parses blocks of lines or protobuf frames into rows and events on every core.

mod block;
mod block_size;
mod file_reference;
mod frames;
mod framing;
mod line_error;
mod parse;
mod parser;
mod reader;
mod rewrite;
mod splice;
mod warning_counts;

pub use block::{Event, ParsedBlock, RowSpan};
pub use file_reference::{FileKeys, StagedFile};
pub use line_error::LineError;
pub use parse::parse;
pub use reader::{Input, LongLine, start};
pub use warning_counts::{Problem, WarningCounts};
