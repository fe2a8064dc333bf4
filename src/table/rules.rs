//! What the destination's pipeline asks of a table for each record and each new file.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hashbrown::HashMap;
use iceberg::spec::{PrimitiveLiteral, Struct};
use memchr::memmem::Finder;
use parking_lot::Mutex;

use super::commit::StreamTable;
use super::dedup::{DELETED_AT, lies_in};
use super::files::FileKind;
use super::partition::read_label;
use crate::destination::plan::{Record, TableRules};
use crate::format::{Note, NoteKind, StreamEncoder};
use crate::json::{Cursor, Span, last_value};
use crate::protocol::output;

/// The label of the records that remove a row, whatever their partition. No partition's label is like it.
const TOMBSTONES: &str = "-";
/// <https://debezium.io/documentation/reference/stable/connectors/postgresql.html#postgresql-toasted-values>
const UNAVAILABLE: &str = "__debezium_unavailable_value";

pub struct Rules {
    target: Arc<StreamTable>,
    /// The paths of the key's fields and of the cursor as notes spell them, each with whether it is a key's.
    guarded: Vec<(String, bool)>,
    unavailable: Finder<'static>,
    seeks_unavailable: AtomicBool,
    /// Of the files that are being written, by key.
    partitions: Mutex<HashMap<String, Struct>>,
}

impl Rules {
    /// `is_change_log`: whether the stream comes from change data capture.
    pub fn new(target: Arc<StreamTable>, is_change_log: bool) -> Self {
        let guarded = target.dedup.iter().flat_map(|dedup| {
            dedup
                .key
                .iter()
                .map(|path| (path.join("."), true))
                .chain(dedup.cursor.iter().map(|path| (path.join("."), false)))
        });
        Self {
            guarded: guarded.collect(),
            unavailable: Finder::new(UNAVAILABLE),
            seeks_unavailable: (is_change_log && target.dedup.is_some()).into(),
            partitions: Mutex::default(),
            target,
        }
    }

    /// The top-level keys that `write_partition` asks for.
    pub fn watched_keys(&self) -> Vec<&str> {
        let heads =
            self.target.partitioning.columns.iter().filter_map(|column| column.path.first()).map(String::as_str);
        let mut keys: Vec<_> = heads.chain(self.target.dedup.as_ref().map(|_| DELETED_AT)).collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    pub fn take_partition(&self, key: &str) -> Option<Struct> {
        self.partitions.lock().remove(key)
    }

    fn check_note(&self, encoder: &StreamEncoder, note: &Note) -> Result<(), String> {
        let noted = encoder.field_path(note.field);
        let harms = |(path, is_key): &&(String, bool)| match note.kind {
            NoteKind::Nulled(_) => lies_in(&noted, path) || lies_in(path, &noted),
            // A cursor that is cut ties with its neighbours, and the later record wins.
            NoteKind::Truncated(_) | NoteKind::Undeclared => *is_key && lies_in(&noted, path),
        };
        let Some((path, is_key)) = self.guarded.iter().find(harms) else { return Ok(()) };
        let (role, danger) =
            if *is_key { ("key", "keys that differ could merge") } else { ("cursor", "the wrong record could win") };
        Err(format!(
            "has a value in the {role} field `{path}` of stream `{}` that its column, of type {}, cannot hold exactly, so \
             {danger}. Give the field a type that can in `column_types`, such as integer, decimal(38,0) or string",
            self.target.stream,
            encoder.field_type(note.field)
        ))
    }
}

fn value_at<'a>(record: &Record<'_, 'a>, head: &str, rest: &[String]) -> Option<Span<'a>> {
    rest.iter().try_fold((record.member)(head)?, |object, name| {
        let mut members = Vec::new();
        Cursor::new(Some(object.bytes).filter(|bytes| bytes.starts_with(b"{"))?).members(&mut members).ok()?;
        last_value(members.iter(), name)
    })
}

impl TableRules for Rules {
    fn write_partition(&self, record: &Record, out: &mut String) {
        if self.target.dedup.is_some() && (record.member)(DELETED_AT).is_some_and(|time| !time.is_null()) {
            return out.push_str(TOMBSTONES);
        }
        for column in &self.target.partitioning.columns {
            let stored = match column.path.split_first() {
                Some((head, rest)) => value_at(record, head, rest).and_then(|json| column.stored_value(json)),
                None => Some(PrimitiveLiteral::Long(record.extracted_at.saturating_mul(1000))),
            };
            column.write_label(stored, out);
        }
    }

    fn inspect_rows(&self, rows: &[u8]) {
        if self.seeks_unavailable.load(Relaxed)
            && self.unavailable.find(rows).is_some()
            && self.seeks_unavailable.swap(false, Relaxed)
        {
            output::warn(&format!(
                "Stream `{}` has records with `{UNAVAILABLE}` in place of a large value that did not change, and that text \
                 replaces the stored value. In PostgreSQL, run `ALTER TABLE … REPLICA IDENTITY FULL`, and refresh the stream.",
                self.target.stream
            ));
        }
    }

    fn check_notes(&self, encoder: &StreamEncoder, notes: &[Note]) -> Result<(), String> {
        notes.iter().filter(|_| !self.guarded.is_empty()).try_for_each(|note| self.check_note(encoder, note))
    }

    fn new_key(&self, partition: &str) -> String {
        let key = self.target.table.new_files.new_key(if partition == TOMBSTONES {
            FileKind::Tombstones
        } else {
            FileKind::Data
        });
        self.partitions.lock().insert(key.clone(), read_label(partition));
        key
    }
}
