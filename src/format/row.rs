//! Turns one record into one row. Rows of JSONL, CSV and Avro are final; Parquet's are Avro rows, to be split by column.

use super::avro::{write_bytes, write_long, write_steady_long};
use super::plan::{Plan, ROOT};
use super::walk::Walker;
use super::{StreamEncoder, csv, jsonl};
use crate::bytes::{append_prefix, window};
use crate::json::{Cursor, JsonError, Member, Span, Text, last_value};
use crate::protocol::envelope::Change;
use crate::schema::Property;
use crate::schema::scalar::Invalid;

/// What becomes of a value that its column cannot hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnInvalid {
    Keep,
    Null,
    Fail,
}

#[derive(Clone, Copy)]
pub(super) struct Ids {
    pub sync: i64,
    pub generation: i64,
}

pub(super) enum RowFormat {
    Jsonl(jsonl::Lines),
    Csv(csv::Lines),
    Typed { ids: Ids, plan: Option<Plan>, keeps_originals: bool },
}

pub struct Metadata<'a> {
    pub raw_id: &'a RawId,
    pub extracted_at: i64,
    pub changes: &'a [Change<'a>],
}

/// A version 7 UUID that counts up from one start: cheap to make, and it compresses well.
pub struct RawId {
    start: [u8; 28],
    count: u32,
}

/// The last time as text, which the next record often has too.
#[derive(Default)]
pub(super) struct TimeText {
    millis: Option<i64>,
    digits: [u8; 32],
    len: usize,
}

/// Holds a record between `read` and `write`, since the parts of its metadata may come after its data.
#[derive(Default)]
pub struct RowWriter<'a> {
    walker: Walker<'a>,
    members: Vec<Member<'a>>,
    buffer: Vec<u8>,
    path: String,
    time: TimeText,
}

impl RowFormat {
    pub fn typed(ids: Ids, columns: &[Property], on_invalid: OnInvalid) -> Self {
        let plan = (!columns.is_empty()).then(|| Plan::typed(columns));
        Self::Typed { ids, plan, keeps_originals: on_invalid == OnInvalid::Keep }
    }

    pub fn watch(&mut self, names: &[&str]) {
        if let Self::Csv(csv::Lines { plan: Some(plan), .. }) | Self::Typed { plan: Some(plan), .. } = self {
            plan.watch(names);
        }
    }

    pub fn plan(&self) -> Option<&Plan> {
        match self {
            Self::Jsonl(_) => None,
            Self::Csv(lines) => lines.plan.as_ref(),
            Self::Typed { plan, .. } => plan.as_ref(),
        }
    }
}

impl<'a> RowWriter<'a> {
    /// Checks and consumes the object whose brace `peek` returned.
    #[inline(always)]
    pub fn read(&mut self, layout: &StreamEncoder, cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
        self.walker.clear();
        match (&layout.rows, layout.rows.plan()) {
            (_, Some(plan)) => self.walker.object(&plan.root, cursor),
            (RowFormat::Jsonl(lines), _) if lines.flat => cursor.members(&mut self.members),
            _ if layout.watches => cursor.members(&mut self.members),
            _ => cursor.value().map(drop),
        }
    }

    /// The fields whose values were invalid in the record that was read.
    pub fn invalid_fields(&self) -> impl Iterator<Item = u32> {
        self.walker.nulled.iter().map(|nulled| nulled.field)
    }

    /// The keys that were dropped from the record that was read, each with the field that held it.
    pub fn undeclared_keys(&self) -> impl Iterator<Item = (u32, Text<'a>)> {
        self.walker.undeclared.iter().map(|(field, (key, _))| (*field, *key))
    }

    /// The value of a watched key in the record that was read.
    pub fn value_of(&self, layout: &StreamEncoder, name: &str) -> Option<Span<'a>> {
        let Some(plan) = layout.rows.plan() else { return last_value(self.members.iter(), name) };
        match plan.root.by_name.get(name.as_bytes()) {
            Some(place) => self.walker.watched.iter().rfind(|(member, _)| member == place).map(|(_, value)| *value),
            None => last_value(
                self.walker.undeclared.iter().filter(|(field, _)| *field == ROOT).map(|(_, member)| member),
                name,
            ),
        }
    }

    /// Appends the row of the record that was read. `data` is the text that `read` consumed.
    #[inline(always)]
    pub fn write(&mut self, layout: &StreamEncoder, data: Span, metadata: &Metadata, out: &mut Vec<u8>) {
        match &layout.rows {
            RowFormat::Jsonl(lines) => lines.write(data, &self.members, metadata, &mut self.time, out),
            RowFormat::Csv(lines) => {
                lines.write(data, &self.walker.out, metadata, &mut self.time, &mut self.buffer, out)
            }
            RowFormat::Typed { ids, plan, keeps_originals } => {
                out.push(36 << 1);
                metadata.raw_id.write(out);
                write_long(metadata.extracted_at, out);
                write_steady_long(ids.sync, out);
                if !metadata.changes.is_empty() || !self.walker.nulled.is_empty() {
                    self.write_changes(plan.as_ref(), *keeps_originals, metadata.changes, out);
                }
                out.push(0);
                write_steady_long(ids.generation, out);
                if plan.is_none() {
                    self.walker.json_text(data);
                }
                out.extend_from_slice(&self.walker.out);
            }
        }
    }

    fn write_changes(&mut self, plan: Option<&Plan>, keeps_originals: bool, from_source: &[Change], out: &mut Vec<u8>) {
        let nulled = &self.walker.nulled;
        write_long((from_source.len() + nulled.len() * (1 + usize::from(keeps_originals))) as i64, out);
        let mut entry = |texts: [&[u8]; 3]| texts.into_iter().for_each(|text| write_bytes(text, out));
        for Change { field, change, reason } in from_source {
            entry([field, change, reason].map(|text| text.as_bytes()));
        }
        let Some(plan) = plan else { return };
        for (why, reason) in [
            (Invalid::Unreadable, "DESTINATION_SERIALIZATION_ERROR"),
            (Invalid::TooLarge, "DESTINATION_FIELD_SIZE_LIMITATION"),
        ] {
            for nulled in nulled.iter().filter(|nulled| nulled.why == why) {
                self.path.clear();
                plan.write_path(nulled.field, &nulled.indices, &mut self.path);
                entry([self.path.as_bytes(), b"NULLED", reason.as_bytes()]);
                if keeps_originals {
                    entry([self.path.as_bytes(), b"ORIGINAL", nulled.value.compact_in(&mut self.buffer)]);
                }
            }
        }
    }
}

impl RawId {
    pub fn first() -> Self {
        // The library keeps its ids distinct in the bits above the last 32, which the count replaces.
        let mut text = [0; 36];
        uuid::Uuid::now_v7().hyphenated().encode_lower(&mut text);
        Self { start: window(&text, 0), count: 0 }
    }

    #[inline]
    pub fn advance(&mut self) {
        self.count += 1;
    }

    #[inline(always)]
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        const EACH: u64 = 0x0101_0101_0101_0101;
        let count = u64::from(self.count);
        let halves = (count | count << 16) & 0x0000_ffff_0000_ffff;
        let bytes = (halves | halves << 8) & 0x00ff_00ff_00ff_00ff;
        let nibbles = (bytes | bytes << 4) & (EACH * 0x0f);
        let letters = ((nibbles + EACH * 6) >> 4) & EACH;
        out.extend_from_slice(&self.start);
        out.extend_from_slice(&(nibbles + EACH * u64::from(b'0') + letters * u64::from(b'a' - b'9' - 1)).to_be_bytes());
    }
}

impl TimeText {
    #[inline(always)]
    pub fn write(&mut self, millis: i64, out: &mut Vec<u8>) {
        if self.millis.replace(millis) != Some(millis) {
            let mut buffer = itoa::Buffer::new();
            let digits = buffer.format(millis).as_bytes();
            (self.digits, self.len) = (window(digits, 0), digits.len());
        }
        append_prefix(out, &self.digits, self.len);
    }
}

impl Metadata<'_> {
    /// `_airbyte_meta` as JSON text.
    pub(super) fn meta_json(sync_id: i64, changes: &[Change]) -> String {
        serde_json::json!({"sync_id": sync_id, "changes": changes}).to_string()
    }
}
