//! Turns records, as JSON or protobuf, into rows of any format.

use super::compiled::RowFormat;
use super::encoder::StreamEncoder;
use super::row::encode::{Note, RowTooLarge};
use super::row::metadata::{Metadata, TimePrinter};
use super::row::walk::Walker;
use crate::json::{Cursor, JsonError, Member, Span, Text, last_value};
use crate::protocol::protobuf::{FrameError, JsonPrinter, RecordFrame};

/// Holds a record between `read` and `write`, since the parts of its metadata may come after its data.
#[derive(Default)]
pub struct RowWriter<'a> {
    walker: Walker<'a>,
    /// The record's members, if its format has no plan and something needs them.
    members: Vec<Member<'a>>,
    buffer: Vec<u8>,
    time: TimePrinter,
}

impl<'a> RowWriter<'a> {
    /// Refuses rows that outgrow their record by more than this, in place of `MAX_ROW_GROWTH`.
    pub fn with_growth_limit(limit: usize) -> Self {
        let mut writer = Self::default();
        writer.walker.row.set_growth_limit(limit);
        writer
    }

    /// Checks and consumes the object whose brace `peek` returned.
    #[inline(always)]
    pub fn read(&mut self, encoder: &StreamEncoder, cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
        self.walker.begin(cursor);
        let compiled = encoder.compiled();
        match (&compiled.rows, compiled.rows.plan()) {
            (_, Some(plan)) => self.walker.object(&plan.root, cursor),
            (RowFormat::Jsonl(rows), _) if rows.flat => cursor.members(&mut self.members),
            _ if encoder.watches_keys() => cursor.members(&mut self.members),
            _ => cursor.value().map(drop),
        }
    }

    /// Like `read`, for a protobuf frame. What it leaves in `printer` is the `data` for `write`.
    ///
    /// If it returns `false`, nothing is read yet: the printer holds the record as JSON, for another writer's `read`.
    #[inline(always)]
    pub fn read_frame(
        &mut self,
        encoder: &StreamEncoder,
        record: &RecordFrame<'a>,
        printer: &mut JsonPrinter,
    ) -> Result<bool, FrameError> {
        self.members.clear();
        let compiled = encoder.compiled();
        compiled.slots().read(compiled.rows.plan(), record, &mut self.walker, printer)
    }

    /// Whether `notes` and `dropped_keys` are both empty, as they nearly always are.
    #[inline(always)]
    pub fn is_faithful(&self) -> bool {
        self.notes().is_empty() && self.walker.undeclared.is_empty()
    }

    /// The values of the record that was read which are not in their columns as they came.
    #[inline]
    pub fn notes(&self) -> &[Note<'a>] {
        self.walker.row.notes()
    }

    /// The top-level keys of the record that was read which the row leaves out.
    #[inline]
    pub fn dropped_keys(&self) -> impl Iterator<Item = Text<'a>> {
        self.walker.undeclared.iter().map(|(key, _)| *key)
    }

    /// The value of a watched top-level key in the record that was read.
    pub fn value_of(&self, encoder: &StreamEncoder, name: &str) -> Option<Span<'a>> {
        let compiled = encoder.compiled();
        let Some(plan) = compiled.rows.plan() else { return last_value(self.members.iter(), name) };
        match plan.root.index_of(name.as_bytes()) {
            Some(index) => self.walker.watched.iter().rfind(|(member, _)| *member == index).map(|(_, value)| *value),
            None => last_value(self.walker.undeclared.iter(), name),
        }
    }

    /// Appends the row of the record that was read, or nothing. `data` is the text that `read` consumed.
    #[inline(always)]
    pub fn write(
        &mut self,
        encoder: &StreamEncoder,
        data: Span,
        metadata: &Metadata,
        out: &mut Vec<u8>,
    ) -> Result<(), RowTooLarge> {
        match &encoder.compiled().rows {
            RowFormat::Jsonl(rows) => rows.write(data, &self.members, metadata, &mut self.time, out),
            RowFormat::Csv(rows) => {
                self.walker.row.check_size()?;
                let changes;
                let metadata = match rows.plan.as_ref().filter(|_| !self.walker.row.notes().is_empty()) {
                    Some(plan) => {
                        changes = self.walker.row.changes(plan, rows.keeps_originals, metadata.changes)?;
                        &Metadata { changes: &changes, ..*metadata }
                    }
                    None => metadata,
                };
                rows.write(data, &self.walker.row.columns, metadata, &mut self.time, &mut self.buffer, out);
            }
            RowFormat::Typed(rows) => {
                if rows.plan.is_none() {
                    self.walker.whole_record(data);
                }
                self.walker.row.finish(rows, metadata, out)?;
            }
        }
        Ok(())
    }
}
