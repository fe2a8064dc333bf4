//! Writes RECORD messages one after another, and hands them to the output in chunks.

use std::fmt::{self, Display};
use std::mem::take;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use super::column::Column;
use super::schema::{JsonType, whole_part};
use super::selection::ValidationPolicy;
use super::template::RecordTemplate;
use super::value::MAX_RECORD;
use super::warnings::Warnings;
use crate::error::{Error, Result};
use crate::json::{Cursor, JsonError, Token};
use crate::memory::{KIB, MIB};

/// What a job may hold while others run beside it.
pub const JOB_MEMORY: usize = 2 * MIB;
const CHUNK_SIZE: usize = 512 * KIB;
/// The chunks that a job may be ahead of the output.
const CHUNKS_AHEAD: usize = 4;

/// Whole lines for stdout.
#[derive(Default)]
pub struct Chunk {
    pub lines: Vec<u8>,
    pub records: u64,
    pub warnings: Warnings,
}

/// Where a row is in its file, from 1.
#[derive(Clone, Copy, Debug)]
pub enum Position {
    Line(u64),
    Row(u64),
}

/// How much memory a job may take for work whose size it cannot tell beforehand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MemoryLimit {
    /// Other jobs run beside it.
    Shared,
    /// It is the only job that takes much, so only the format's own limits hold.
    Full,
}

impl MemoryLimit {
    /// What is left of one of the format's limits.
    pub fn cap(self, limit: usize) -> usize {
        if self == Self::Shared { limit.min(JOB_MEMORY) } else { limit }
    }
}

/// A record is `begin`, `field` for each value, and then `end` or `reject`.
pub struct RecordWriter {
    template: Arc<RecordTemplate>,
    validates: bool,
    chunk: Chunk,
    /// The length of the chunk's complete records. What follows them is the record being written.
    complete: usize,
    output: SyncSender<Result<Chunk>>,
    /// Whether the output is known to have reached this writer.
    has_turn: bool,
}

/// Nobody is shown this error, since the output has stopped for a reason of its own.
pub(super) fn output_stopped<T>(_: T) -> Error {
    Error::system("no more records are wanted.")
}

impl Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Row(number) => write!(f, "row {number}"),
        }
    }
}

impl RecordWriter {
    /// Also returns the queue of its chunks.
    pub(super) fn new(template: Arc<RecordTemplate>) -> (Self, Receiver<Result<Chunk>>) {
        let ((output, chunks), validates) = (sync_channel(CHUNKS_AHEAD), template.selection.validates());
        (Self { validates, template, chunk: Chunk::default(), complete: 0, output, has_turn: false }, chunks)
    }

    /// Blocks until the output has printed the records of all earlier jobs, which have then freed their memory.
    ///
    /// A job calls this before it takes over `JOB_MEMORY`, so that only one job at a time does.
    pub fn wait_for_turn(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.has_turn, true) { Ok(()) } else { self.wait_until_printed() }
    }

    /// Tries `work` within a small limit. If that fails, it waits for its turn and tries again in full.
    pub fn with_memory_limit<T>(&mut self, mut work: impl FnMut(MemoryLimit) -> Result<T>) -> Result<T> {
        if !self.has_turn
            && let Ok(done) = work(MemoryLimit::Shared)
        {
            return Ok(done);
        }
        self.wait_for_turn().and_then(|()| work(MemoryLimit::Full))
    }

    pub fn template(&self) -> Arc<RecordTemplate> {
        self.template.clone()
    }

    #[inline]
    pub fn begin(&mut self) {
        if self.chunk.lines.capacity() == 0 {
            self.chunk.lines.reserve(CHUNK_SIZE + 32 * KIB);
        }
        self.chunk.lines.extend_from_slice(&self.template.head);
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
    pub fn end(&mut self, position: impl FnOnce() -> Position) -> Result<()> {
        if self.chunk.lines.len() > MAX_RECORD {
            let problem = format_args!("takes over {} MiB as JSON, which is the limit", MAX_RECORD / MIB);
            return self.reject(position, problem, "Leave its largest column out with `read_columns`");
        }
        let data = self.complete + self.template.head.len();
        if self.validates
            && let Some(problem) = self.find_mismatch(data)
        {
            let remedy = "Refresh the stream's schema, or set `validation_policy` to `Emit Record`.";
            return self.drop_row(self.skips_bad_rows(), position, problem, remedy);
        }
        let lines = &mut self.chunk.lines;
        lines.extend_from_slice(&self.template.tail);
        // Every field is written with a comma before it, and the first one's becomes the opening brace.
        match lines[data] {
            b',' => lines[data] = b'{',
            _ => lines.insert(data, b'{'),
        }
        self.count_record()
    }

    /// Forgets the record that was begun.
    pub fn discard(&mut self) {
        self.chunk.lines.truncate(self.complete);
    }

    /// Adds a RECORD message that was put together elsewhere.
    pub fn message(&mut self, message: &serde_json::Value) -> Result<()> {
        self.chunk.lines.extend_from_slice(format!("{message}\n").as_bytes());
        self.count_record()
    }

    pub fn skips_bad_rows(&self) -> bool {
        self.template.selection.policy == ValidationPolicy::Skip
    }

    /// Skips a row that cannot be read, or fails, as the validation policy says.
    ///
    /// `problem` follows the row's position in the message, as in "line 3 has…". `remedy` is an imperative.
    #[cold]
    pub fn reject(&mut self, position: impl FnOnce() -> Position, problem: impl Display, remedy: &str) -> Result<()> {
        let remedy = format!("{remedy}, or set `validation_policy` to `Skip Record` to leave such rows out.");
        self.drop_row(self.skips_bad_rows(), position, problem, &remedy)
    }

    /// Like `reject`, for a row that an option of the format says to skip.
    #[cold]
    pub fn skip(&mut self, position: impl FnOnce() -> Position, problem: impl Display) -> Result<()> {
        self.drop_row(true, position, problem, "")
    }

    /// Counts a value that was sent as text because it does not fit its column's type.
    #[cold]
    pub fn note_uncast(&mut self, column: &Column) {
        self.chunk.warnings.uncast += 1;
        self.chunk.warnings.uncast_columns.add(&column.name);
    }

    /// They go to the output with the next chunk.
    pub fn warnings(&mut self) -> &mut Warnings {
        &mut self.chunk.warnings
    }

    #[cold]
    fn drop_row(
        &mut self,
        skips: bool,
        position: impl FnOnce() -> Position,
        problem: impl Display,
        remedy: &str,
    ) -> Result<()> {
        self.discard();
        if !skips {
            return Err(Error::config(format!("{} {problem}. {remedy}", position())));
        }
        self.chunk.warnings.skipped += 1;
        self.chunk.warnings.first_skipped.get_or_insert_with(|| format!("{} {problem}", position()));
        Ok(())
    }

    /// What keeps the fields that start at `data` from fitting the catalog.
    fn find_mismatch(&self, data: usize) -> Option<String> {
        let mut cursor = Cursor::new(&self.chunk.lines[data..]);
        let mut find = || {
            while cursor.eat_byte(b',') {
                let (name, token) = (cursor.key()?.decoded(), cursor.token()?);
                let is_whole = matches!(token, Token::Number(number) if whole_part(number.text).is_some());
                let ty = if is_whole { JsonType::Integer } else { JsonType::of(&token) };
                let name = String::from_utf8_lossy(&name);
                match self.template.selection.types(&name) {
                    Some(types) if types.admits(ty) => {}
                    Some(_) => return Ok(Some(format!("has a wider type ({}) in column `{name}`", ty.name()))),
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
        self.chunk.warnings.merge("", take(&mut *self.template.warnings.lock()));
        let is_large = self.chunk.lines.len() > JOB_MEMORY;
        self.output.send(Ok(take(&mut self.chunk))).map_err(output_stopped)?;
        if is_large { self.wait_until_printed() } else { Ok(()) }
    }

    /// Overfills the queue with empty chunks, which blocks until the output has taken all that came before them.
    fn wait_until_printed(&self) -> Result<()> {
        (0..=CHUNKS_AHEAD).try_for_each(|_| self.output.send(Ok(Chunk::default())).map_err(output_stopped))
    }

    /// The records before a failure still go out.
    pub(super) fn close(mut self, result: Result<()>) {
        if let (Ok(()), Err(error)) = (self.flush(), result) {
            drop(self.output.send(Err(error)));
        }
    }
}
