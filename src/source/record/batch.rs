//! Writes RECORD messages one after another, and hands them to the output in chunks.

use std::fmt::{self, Display};
use std::mem::take;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use super::{CHUNKS_AHEAD, Column, LARGE, Notes, Policy, Shape, unwanted};
use crate::error::{Error, Result};
use crate::json::{Cursor, JsonError};
use crate::memory::KIB;
use crate::source::schema::Kind;

const CHUNK_SIZE: usize = 512 * KIB;

/// Whole lines for stdout.
#[derive(Default)]
pub struct Chunk {
    pub lines: Vec<u8>,
    pub records: u64,
    pub notes: Notes,
}

/// Where a row is in its file, from 1.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    Line(u64),
    Row(u64),
}

/// A record is `begin`, `field` for each value, and then `end` or `reject`.
pub struct Batch {
    shape: Arc<Shape>,
    validates: bool,
    chunk: Chunk,
    /// The length of the records that are complete.
    complete: usize,
    output: SyncSender<Result<Chunk>>,
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Row(number) => write!(f, "row {number}"),
        }
    }
}

impl Batch {
    pub(super) fn new(shape: Arc<Shape>, output: SyncSender<Result<Chunk>>) -> Self {
        Self { validates: shape.selection.validates(), shape, chunk: Chunk::default(), complete: 0, output }
    }

    pub fn shape(&self) -> Arc<Shape> {
        self.shape.clone()
    }

    #[inline]
    pub fn begin(&mut self) {
        if self.chunk.lines.capacity() == 0 {
            self.chunk.lines.reserve(CHUNK_SIZE + 32 * KIB);
        }
        self.chunk.lines.extend_from_slice(&self.shape.head);
    }

    /// Writes the column's name. Exactly one JSON value must be appended to the result.
    #[inline(always)]
    pub fn field(&mut self, column: &Column) -> &mut Vec<u8> {
        column.write_key(&mut self.chunk.lines);
        &mut self.chunk.lines
    }

    /// For appending whole fields, each of which starts with what `Column::write_key` writes.
    pub fn fields(&mut self) -> &mut Vec<u8> {
        &mut self.chunk.lines
    }

    /// Applies the validation policy, and completes the record.
    #[inline]
    pub fn end(&mut self, place: impl FnOnce() -> Place) -> Result<()> {
        let data = self.complete + self.shape.head.len();
        if self.validates
            && let Some(problem) = self.misfit(data)
        {
            let remedy = "Refresh the stream's schema, or set `validation_policy` to `Emit Record`.";
            return self.drop_row(self.skips_bad_rows(), place, problem, remedy);
        }
        let lines = &mut self.chunk.lines;
        lines.extend_from_slice(&self.shape.tail);
        // Every field is written with a comma before it, and the first one's becomes the opening brace.
        match lines[data] {
            b',' => lines[data] = b'{',
            _ => lines.insert(data, b'{'),
        }
        self.count_record()
    }

    /// Adds a RECORD message that was put together elsewhere.
    pub fn message(&mut self, message: &serde_json::Value) -> Result<()> {
        self.chunk.lines.extend_from_slice(format!("{message}\n").as_bytes());
        self.count_record()
    }

    pub fn skips_bad_rows(&self) -> bool {
        self.shape.selection.policy == Policy::Skip
    }

    /// Drops a row that cannot be read, begun or not, or fails. `problem` follows the place; `remedy` is an imperative.
    #[cold]
    pub fn reject(&mut self, place: impl FnOnce() -> Place, problem: impl Display, remedy: &str) -> Result<()> {
        let remedy = format!("{remedy}, or set `validation_policy` to `Skip Record` to leave such rows out.");
        self.drop_row(self.skips_bad_rows(), place, problem, &remedy)
    }

    /// Like `reject`, for a row that an option of the format says to skip.
    #[cold]
    pub fn skip(&mut self, place: impl FnOnce() -> Place, problem: impl Display) -> Result<()> {
        self.drop_row(true, place, problem, "")
    }

    /// Counts a value that was sent as text because it does not fit its column's type.
    #[cold]
    pub fn note_uncast(&mut self, column: &Column) {
        self.chunk.notes.uncast += 1;
        self.chunk.notes.uncast_columns.add(&column.name);
    }

    pub fn note_unread_sheet(&mut self, name: &str) {
        self.chunk.notes.unread_sheets.add(name);
    }

    #[cold]
    fn drop_row(
        &mut self,
        skips: bool,
        place: impl FnOnce() -> Place,
        problem: impl Display,
        remedy: &str,
    ) -> Result<()> {
        self.chunk.lines.truncate(self.complete);
        if !skips {
            return Err(Error::config(format!("{} {problem}. {remedy}", place())));
        }
        self.chunk.notes.skipped += 1;
        self.chunk.notes.first_skipped.get_or_insert_with(|| format!("{} {problem}", place()));
        Ok(())
    }

    /// What keeps the fields that start at `data` from fitting the catalog.
    fn misfit(&self, data: usize) -> Option<String> {
        let mut cursor = Cursor::new(&self.chunk.lines[data..]);
        let mut find = || {
            while cursor.eat_byte(b',') {
                let (name, kind) = (cursor.key()?.decoded(), Kind::of(&cursor.token()?));
                let name = String::from_utf8_lossy(&name);
                match self.shape.selection.kinds(&name) {
                    Some(kinds) if kinds.admits(kind) => {}
                    Some(_) => return Ok(Some(format!("has a wider type ({}) in column `{name}`", kind.name()))),
                    None => return Ok(Some(format!("has a column `{name}` that the catalog lacks"))),
                }
            }
            Ok(None)
        };
        find().unwrap_or_else(|_: JsonError| Some("is nested too deeply to be validated".into()))
    }

    #[inline]
    fn count_record(&mut self) -> Result<()> {
        self.chunk.records += 1;
        self.complete = self.chunk.lines.len();
        if self.complete < CHUNK_SIZE { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        self.chunk.lines.truncate(take(&mut self.complete));
        self.chunk.notes.add("", take(&mut *self.shape.notes.lock()));
        // Empty chunks after a large one fill the queue, and so wait until it has been written.
        let spacers = if self.chunk.lines.len() > LARGE { CHUNKS_AHEAD + 1 } else { 0 };
        (0..=spacers).try_for_each(|_| self.output.send(Ok(take(&mut self.chunk))).map_err(unwanted))
    }

    /// The records before a failure still go out.
    pub(super) fn close(mut self, result: Result<()>) {
        if let (Ok(()), Err(error)) = (self.flush(), result) {
            drop(self.output.send(Err(error)));
        }
    }
}
