//! Turns rows into RECORD messages, on several cores and in the order of the file.

mod column;
pub mod schema;
mod selection;
mod sink;
mod template;
pub mod value;
mod warnings;
mod writer;

pub use column::{Column, FILE_COLUMNS, Temporal};
pub use selection::{DISCOVERED_COLUMNS, Selection, SelectionOptions, ValidationPolicy};
pub use sink::{RecordSink, Step, steps};
pub use template::{ExpectedNames, RecordTemplate};
pub use warnings::Warnings;
pub use writer::{Chunk, JOB_MEMORY, MemoryLimit, Position, RecordWriter};
