//! Assembles a typed row from values, wherever they come from.
//!
//! A source of values goes through the plan's fields in order. It appends each value to `columns` with a function of
//! `layout`, and tells the encoder of nulls, arrays and all that it could not store exactly. `finish` then adds the
//! metadata.

use std::borrow::Cow;
use std::ops::Range;

use super::layout::{self, NULL, PADDING};
use super::metadata::{Metadata, SyncIds};
use super::plan::{Kind, Node, Plan};
use crate::format::binary::{write_bytes, write_constant_long, write_long};
use crate::memory::MIB;
use crate::protocol::envelope::Change;
use crate::schema::coerce::Invalid;

/// By how much a row may outgrow its record. An array of `{}` or of invalid items can grow a thousandfold.
pub const MAX_ROW_GROWTH: usize = 32 * MIB;

/// What Parquet needs for a cell inside a list while it is encoded: a definition level and a repetition level.
const BYTES_PER_CELL: usize = 2;

/// The row outgrew its record by more than the limit.
#[derive(Debug, PartialEq, Eq)]
pub struct RowTooLarge;

/// How one stream's typed rows are written.
pub struct TypedRows {
    /// `None` if the whole record goes in one column.
    pub plan: Option<Plan>,
    pub ids: SyncIds,
    pub keeps_originals: bool,
}

/// A value that is not in its column as it came.
#[derive(Clone)]
pub struct Note<'a> {
    pub kind: NoteKind,
    /// For an undeclared key, the object that holds it.
    pub field: u32,
    /// The undeclared key. Otherwise it is empty.
    pub key: Cow<'a, [u8]>,
    /// The value's JSON text.
    original: Cow<'a, [u8]>,
    /// Where its index in each array around it lies in `noted_indices`.
    indices: Range<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoteKind {
    /// The column holds null.
    Nulled(Invalid),
    /// The column holds the nearest value that it can.
    Truncated(Loss),
    /// It lies in a nested object, and has no column.
    Undeclared,
}

/// What a truncated value lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Loss {
    /// Of a number, a date or a time.
    Precision,
    /// Half of a UTF-16 pair, which UTF-8 cannot spell.
    LoneSurrogate,
}

pub struct RowEncoder<'a> {
    /// The fields that were written so far.
    pub columns: Vec<u8>,
    pub(super) notes: Vec<Note<'a>>,
    /// The number of items begun in each array that is open.
    item_counts: Vec<u32>,
    noted_indices: Vec<u32>,
    /// The Parquet cells that the items of arrays take.
    list_cells: usize,
    /// The memory that the row takes outside `columns`. It passes `growth_limit` for good once the row is too large.
    overhead: usize,
    growth_limit: usize,
    path: String,
}

/// A point that a row can be rewound to.
#[derive(Clone, Copy)]
pub struct RowPosition {
    pub bytes: usize,
    pub notes: usize,
}

/// Where an open array's count of items goes.
pub struct OpenArray(usize);

impl Default for RowEncoder<'_> {
    fn default() -> Self {
        Self {
            columns: Vec::new(),
            notes: Vec::new(),
            item_counts: Vec::new(),
            noted_indices: Vec::new(),
            list_cells: 0,
            overhead: 0,
            growth_limit: MAX_ROW_GROWTH,
            path: String::new(),
        }
    }
}

impl<'a> RowEncoder<'a> {
    pub fn set_growth_limit(&mut self, limit: usize) {
        self.growth_limit = limit;
    }

    #[inline]
    pub fn clear(&mut self) {
        self.columns.clear();
        if self.overhead > 0 {
            self.notes.clear();
            self.noted_indices.clear();
            (self.list_cells, self.overhead) = (0, 0);
        }
    }

    #[inline]
    pub fn notes(&self) -> &[Note<'a>] {
        &self.notes
    }

    #[inline(always)]
    pub fn position(&self) -> RowPosition {
        RowPosition { bytes: self.columns.len(), notes: self.notes.len() }
    }

    pub fn rewind(&mut self, to: RowPosition) {
        self.columns.truncate(to.bytes);
        self.notes.truncate(to.notes);
    }

    /// Closes the arrays of a row that was given up halfway.
    pub fn abandon(&mut self) {
        self.item_counts.clear();
    }

    /// Copies the notes that another encoder took on a top-level scalar.
    pub fn adopt_notes(&mut self, other: &RowEncoder) {
        for Note { kind, field, original, .. } in &other.notes {
            self.note(*kind, *field, Cow::default(), original.to_vec().into());
        }
    }

    /// Counts memory that is held for this row. Returns whether the row is still within its limit.
    #[inline(always)]
    pub fn charge(&mut self, bytes: usize) -> bool {
        self.overhead += bytes;
        self.overhead <= self.growth_limit
    }

    pub fn null(&mut self, node: &Node) {
        if !matches!(node.kind, Kind::Null) {
            self.columns.push(NULL);
        }
    }

    /// Writes null in place of a value that the field cannot hold.
    #[cold]
    pub fn invalid(&mut self, node: &Node, why: Invalid, original: Cow<'a, [u8]>) {
        self.null(node);
        self.note(NoteKind::Nulled(why), node.field, Cow::default(), original);
    }

    /// Says that the value which was just written is less exact than this one.
    #[cold]
    pub fn note_truncated(&mut self, node: &Node, loss: Loss, original: Cow<'a, [u8]>) {
        self.note(NoteKind::Truncated(loss), node.field, Cow::default(), original);
    }

    pub fn note_undeclared(&mut self, object_field: u32, key: Cow<'a, [u8]>, original: Cow<'a, [u8]>) {
        self.note(NoteKind::Undeclared, object_field, key, original);
    }

    fn note(&mut self, kind: NoteKind, field: u32, key: Cow<'a, [u8]>, original: Cow<'a, [u8]>) {
        if self.charge(size_of::<Note>() + size_of_val(self.item_counts.as_slice())) {
            let start = self.noted_indices.len() as u32;
            self.noted_indices.extend(self.item_counts.iter().map(|count| count - 1));
            self.notes.push(Note { kind, field, key, original, indices: start..self.noted_indices.len() as u32 });
        }
    }

    #[inline(always)]
    pub fn begin_array(&mut self, branch: u8) -> OpenArray {
        // The count goes before the items, and nearly always takes one byte.
        self.columns.extend_from_slice(&[branch, 0]);
        self.item_counts.push(0);
        OpenArray(self.columns.len() - 1)
    }

    /// `input_read` is how many bytes of the record came before the item. Returns whether to write the item: if not, the
    /// row is too large and `finish` will say so.
    #[inline(always)]
    pub fn begin_item(&mut self, cells: u32, input_read: usize) -> bool {
        if let Some(count) = self.item_counts.last_mut() {
            *count += 1;
        }
        self.list_cells += cells as usize;
        self.overhead += cells as usize * BYTES_PER_CELL;
        let growth = self.columns.len().saturating_sub(input_read);
        growth + self.overhead <= self.growth_limit || self.charge(growth)
    }

    #[inline(always)]
    pub fn end_array(&mut self, OpenArray(count_at): OpenArray) {
        match self.item_counts.pop().unwrap_or_default() {
            0 => return,
            count @ ..64 => self.columns[count_at] = (count as u8) << 1,
            count => {
                let mut bytes = Vec::new();
                write_long(count.into(), &mut bytes);
                self.columns.splice(count_at..=count_at, bytes);
            }
        }
        self.columns.push(0);
    }

    #[inline(always)]
    pub fn check_size(&self) -> Result<(), RowTooLarge> {
        if self.overhead > self.growth_limit { Err(RowTooLarge) } else { Ok(()) }
    }

    /// Appends the whole row, or nothing.
    #[inline(always)]
    pub fn finish(&mut self, rows: &TypedRows, metadata: &Metadata, out: &mut Vec<u8>) -> Result<(), RowTooLarge> {
        self.check_size()?;
        let start = out.len();
        let leaf_count = rows.plan.as_ref().map_or(0, |plan| plan.leaf_count);
        let least_length = layout::least_length(leaf_count + self.list_cells, leaf_count);
        if least_length > self.columns.len() {
            self.pad(least_length - self.columns.len(), out)?;
        }
        // The length of a UUID, as a `long`.
        out.push(36 << 1);
        metadata.raw_id.write(out);
        write_long(metadata.extracted_at, out);
        write_constant_long(rows.ids.sync, out);
        if !metadata.changes.is_empty() || !self.notes.is_empty() {
            self.write_changes(rows, metadata.changes, out).inspect_err(|_| out.truncate(start))?;
        }
        out.push(0);
        write_constant_long(rows.ids.generation, out);
        out.extend_from_slice(&self.columns);
        Ok(())
    }

    #[cold]
    fn pad(&mut self, len: usize, out: &mut Vec<u8>) -> Result<(), RowTooLarge> {
        self.charge(len);
        self.check_size().map(|()| out.resize(out.len() + len, PADDING))
    }

    /// The source's own changes come first.
    fn write_changes(
        &mut self,
        rows: &TypedRows,
        from_source: &[Change],
        out: &mut Vec<u8>,
    ) -> Result<(), RowTooLarge> {
        let altered = self.notes.iter().filter(|note| note.kind != NoteKind::Undeclared).count();
        let originals = if rows.keeps_originals { self.notes.len() } else { 0 };
        match from_source.len() + altered + originals {
            0 => return Ok(()),
            count => write_long(count as i64, out),
        }
        let mut write_entry = |texts: [&[u8]; 3]| texts.iter().for_each(|text| write_bytes(text, out));
        for Change { field, change, reason } in from_source {
            write_entry([field, change, reason].map(|text| text.as_bytes()));
        }
        rows.plan.as_ref().map_or(Ok(()), |plan| self.visit_changes(plan, rows.keeps_originals, write_entry))
    }

    /// The source's own changes and then ours, for a format that writes them as JSON.
    #[cold]
    pub fn changes<'c>(
        &mut self,
        plan: &Plan,
        keeps_originals: bool,
        from_source: &[Change<'c>],
    ) -> Result<Vec<Change<'c>>, RowTooLarge> {
        // An original is escaped twice over, and is held in several forms while it is written.
        let originals: usize = self.notes.iter().filter(|_| keeps_originals).map(|note| note.original.len()).sum();
        self.charge(4 * originals);
        self.check_size()?;
        let mut changes = from_source.to_vec();
        self.visit_changes(plan, keeps_originals, |texts| {
            let [field, change, reason] = texts.map(|text| String::from_utf8_lossy(text).into_owned().into());
            changes.push(Change { field, change, reason });
        })?;
        Ok(changes)
    }

    /// Gives the field, change and reason of each entry that the notes make, in upstream's order.
    fn visit_changes(
        &mut self,
        plan: &Plan,
        keeps_originals: bool,
        mut visit: impl FnMut([&[u8]; 3]),
    ) -> Result<(), RowTooLarge> {
        const ENTRIES: [(NoteKind, Option<[&str; 2]>); 5] = [
            (NoteKind::Nulled(Invalid::Unreadable), Some(["NULLED", "DESTINATION_SERIALIZATION_ERROR"])),
            (NoteKind::Nulled(Invalid::TooLarge), Some(["NULLED", "DESTINATION_FIELD_SIZE_LIMITATION"])),
            (NoteKind::Truncated(Loss::Precision), Some(["TRUNCATED", "DESTINATION_FIELD_SIZE_LIMITATION"])),
            (NoteKind::Truncated(Loss::LoneSurrogate), Some(["TRUNCATED", "DESTINATION_FIELD_SIZE_LIMITATION"])),
            (NoteKind::Undeclared, None),
        ];
        const ORIGINAL: &str = "ORIGINAL";
        // The originals are the record's own bytes, so they are no growth.
        let mut growth = self.overhead;
        for (kind, entry) in ENTRIES {
            for note in self.notes.iter().filter(|note| note.kind == kind) {
                let indices = &self.noted_indices[note.indices.start as usize..note.indices.end as usize];
                self.path.clear();
                plan.write_path(note.field, indices, &mut self.path);
                if kind == NoteKind::Undeclared {
                    self.path.extend([".", &String::from_utf8_lossy(&note.key)]);
                }
                if let Some([change, reason]) = entry {
                    visit([&self.path, change, reason].map(str::as_bytes));
                    growth += self.path.len() + change.len() + reason.len();
                }
                if keeps_originals {
                    visit([self.path.as_bytes(), ORIGINAL.as_bytes(), &note.original]);
                    growth += self.path.len() + ORIGINAL.len();
                }
                if growth > self.growth_limit {
                    return Err(RowTooLarge);
                }
            }
        }
        Ok(())
    }
}
