//! What every format implements, and the limits and the error that they share.

use std::fmt::Display;
use std::sync::Arc;

use super::discovery::Discovery;
use crate::error::{Error, Result};
use crate::memory::MIB;
use crate::source::fetch::{Access, Input};
use crate::source::record::RecordSink;
use crate::source::record::schema::Columns;
use crate::store::Entry;

/// How much of a file of text discovery looks at.
pub const SAMPLE_SIZE: usize = MIB;
/// The most bytes that one row may have in its file.
pub const MAX_ROW: usize = 32 * MIB;
pub const MAX_COLUMNS: usize = 100_000;

/// Its calls may block, and a panic in them becomes an error that names the file.
pub trait Format: Send + Sync {
    /// Adds the columns of one file. It is not called for a format that has `fixed_columns`.
    fn discover(&self, _input: Input, _discovery: &mut Discovery) -> Result<()> {
        Ok(())
    }

    fn read(&self, input: Input, sink: &mut RecordSink) -> Result<()>;

    /// The columns, if they are the same for every file.
    fn fixed_columns(&self) -> Option<Columns> {
        None
    }

    /// A column of text that it adds to every record, whatever the files hold.
    fn added_column(&self) -> Option<&'static str> {
        None
    }

    fn primary_key(&self) -> Option<&'static str> {
        None
    }

    /// Fails if these files cannot be read as one stream.
    fn check_files(&self, _files: &[Arc<Entry>]) -> Result<()> {
        Ok(())
    }

    fn access(&self) -> Access {
        Access::InOrder
    }
}

/// For a file that is damaged or of another format. `what` is such as "valid Parquet"; `why` must not quote a record.
pub fn is_not(what: &str, why: impl Display) -> Error {
    let why = why.to_string();
    Error::config(format!(
        "it is not {what} ({}). Replace the file, or check the stream's `filetype` and `globs`.",
        why.trim_end_matches('.')
    ))
}
