//! What the records of one file look like: the text around their data, and the columns in it.

use std::sync::Arc;

use hashbrown::HashSet;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::notes::Notes;
use super::selection::{Policy, Selection, Verdict};
use super::value::member_key;
use crate::bytes::append_prefix;
use crate::source::schema::Kinds;

/// Every record has these.
pub const FILE_COLUMNS: [&str; 2] = ["_ab_source_file_last_modified", "_ab_source_file_url"];

/// A wanted column, with its type in the catalog.
#[derive(Clone, Debug)]
pub struct Column {
    pub name: Arc<str>,
    pub kinds: Kinds,
    pub temporal: Option<Temporal>,
    /// `,"name":`, padded so that it can be copied in one step.
    key: Arc<[u8]>,
    key_len: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Temporal {
    Date,
    Timestamp,
}

pub struct Shape {
    pub(super) selection: Arc<Selection>,
    /// Up to the data's opening brace.
    pub(super) head: Vec<u8>,
    /// From after the file's own columns to the end of the line.
    pub(super) tail: Vec<u8>,
    /// These replace the file's columns of the same name.
    added: Vec<String>,
    /// The next chunk takes them to the output.
    pub(super) notes: Mutex<Notes>,
}

impl Column {
    pub(super) fn new(name: &str, schema: &Value) -> Self {
        let mut key = member_key(name);
        let key_len = key.len();
        key.resize(key_len.max(32), 0);
        let temporal = match schema["format"].as_str() {
            Some("date") => Some(Temporal::Date),
            Some("date-time") => Some(Temporal::Timestamp),
            _ => None,
        };
        Self { name: name.into(), kinds: Kinds::of(schema), temporal, key: key.into(), key_len }
    }

    #[inline(always)]
    pub fn write_key(&self, out: &mut Vec<u8>) {
        append_prefix(out, &self.key, self.key_len);
    }
}

impl Shape {
    /// `file` has the values of `FILE_COLUMNS`; `constants` are partitions and extra columns.
    pub fn new(
        stream: &str,
        selection: Arc<Selection>,
        file: [String; 2],
        constants: impl IntoIterator<Item = (String, Option<String>)>,
    ) -> Self {
        let mut head = format!(r#"{{"type":"RECORD","record":{{"stream":{},"data":"#, json!(stream));
        let (mut tail, mut added) = (String::new(), Vec::new());
        for (name, value) in constants.into_iter().filter(|(name, _)| !FILE_COLUMNS.contains(&name.as_str())) {
            let is_wanted = match selection.judge(&name) {
                Verdict::Wanted(_) => true,
                Verdict::Unwanted => false,
                Verdict::New => selection.passes_new_columns(),
            };
            if is_wanted {
                tail += &format!(",{}:{}", json!(name), json!(value));
            }
            added.push(name);
        }
        if selection.is_schemaless {
            head += r#"{"data":"#;
            tail += "}";
        } else {
            added.extend(FILE_COLUMNS.map(String::from));
        }
        for (name, value) in FILE_COLUMNS.iter().zip(file) {
            tail += &format!(r#","{name}":{}"#, json!(value));
        }
        tail += &format!("}},\"emitted_at\":{}}}}}\n", chrono::Utc::now().timestamp_millis());
        Self { selection, head: head.into(), tail: tail.into(), added, notes: Mutex::default() }
    }

    /// `None` if it is not wanted. This costs a hash lookup or two, so ask once a file or a job.
    pub fn column(&self, name: &str) -> Option<Column> {
        self.find(name, self.selection.passes_new_columns())
    }

    /// For a file whose rows all have these columns. A name may differ from the catalog's in letter case.
    pub fn columns<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Vec<Option<Column>> {
        self.respelled(names).into_iter().map(|name| self.column(&name)).collect()
    }

    /// Like `columns`, for cells of text. Only the catalog can give them a type, so new columns are left out.
    pub fn text_columns<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Vec<Option<Column>> {
        let passes_new = self.selection.policy == Policy::WaitForDiscover;
        self.respelled(names).into_iter().map(|name| self.find(&name, passes_new)).collect()
    }

    /// Whether the catalog has columns, and has never heard of any of these.
    pub fn knows_none<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> bool {
        self.respelled(names).iter().all(|name| matches!(self.selection.judge(name), Verdict::New))
    }

    pub fn is_typed_by_user(&self) -> bool {
        self.selection.is_typed_by_user
    }

    fn respelled<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let names: Vec<_> = names.into_iter().collect();
        let mut taken: HashSet<&str> = names.iter().copied().collect();
        let respell = |name| self.selection.respell(name).filter(|known| taken.insert(known)).unwrap_or(name).into();
        names.into_iter().map(respell).collect()
    }

    fn find(&self, name: &str, passes_new: bool) -> Option<Column> {
        match self.selection.judge(name) {
            _ if self.added.iter().any(|added| added == name) => None,
            Verdict::Wanted(column) => Some(column),
            Verdict::Unwanted => None,
            Verdict::New if passes_new => Some(Column::new(name, &Value::Null)),
            Verdict::New => {
                self.notes.lock().dropped_columns.add(name);
                None
            }
        }
    }
}
