//! What the records of one file have in common: the text around their data, and which columns they get.

use std::sync::Arc;

use hashbrown::HashSet;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::column::{Column, FILE_COLUMNS};
use super::selection::{ColumnStatus, Selection, ValidationPolicy};
use super::warnings::Warnings;

pub struct RecordTemplate {
    pub(super) selection: Arc<Selection>,
    /// A RECORD line up to the opening brace of its data.
    pub(super) head: Vec<u8>,
    /// The rest of the line, after the columns that come from the file.
    pub(super) tail: Vec<u8>,
    /// The columns in `tail`, which replace the file's columns of the same name.
    added: Vec<String>,
    /// The next chunk of records takes these to the output.
    pub(super) warnings: Mutex<Warnings>,
}

/// The names of a stream's columns, for telling whether a header belongs to the stream. Letter case is ignored.
#[derive(Default)]
pub struct ExpectedNames(HashSet<String>);

impl ExpectedNames {
    pub fn new<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        Self(names.map(str::to_lowercase).collect())
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(&name.to_lowercase());
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains(&name.to_lowercase())
    }
}

impl RecordTemplate {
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
            let is_wanted = match selection.classify(&name) {
                ColumnStatus::Wanted(_) => true,
                ColumnStatus::Unwanted => false,
                ColumnStatus::New => selection.passes_new_columns(),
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
        Self { selection, head: head.into(), tail: tail.into(), added, warnings: Mutex::default() }
    }

    /// `None` if the column is not wanted. This costs a hash lookup or two, so ask once a file or a job.
    pub fn column(&self, name: &str) -> Option<Column> {
        self.find(name, self.selection.passes_new_columns())
    }

    /// For a file whose rows all have these columns. A name may differ from the catalog's in letter case.
    pub fn columns<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Vec<Option<Column>> {
        self.catalog_names(names).into_iter().map(|name| self.column(&name)).collect()
    }

    /// Like `columns`, for cells of text. Only the catalog can give them a type, so new columns are left out.
    pub fn text_columns<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Vec<Option<Column>> {
        let passes_new = self.selection.policy == ValidationPolicy::WaitForDiscover;
        self.catalog_names(names).into_iter().map(|name| self.find(&name, passes_new)).collect()
    }

    /// The names that the catalog expects in a file, whether they are selected or not. A schemaless stream has none.
    pub fn expected_names(&self) -> ExpectedNames {
        ExpectedNames::new(self.selection.known_names().filter(|name| !self.added.iter().any(|added| added == name)))
    }

    /// Whether a column that the catalog lacks goes into the records.
    pub fn passes_new_columns(&self) -> bool {
        self.selection.passes_new_columns()
    }

    /// Whether the catalog has a column of integers or numbers.
    pub fn has_numbers(&self) -> bool {
        self.selection.has_numbers()
    }

    pub fn is_typed_by_user(&self) -> bool {
        self.selection.is_typed_by_user
    }

    fn catalog_names<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let names: Vec<_> = names.into_iter().collect();
        let mut taken: HashSet<&str> = names.iter().copied().collect();
        let respell = |name| self.selection.respell(name).filter(|known| taken.insert(known)).unwrap_or(name).into();
        names.into_iter().map(respell).collect()
    }

    fn find(&self, name: &str, passes_new: bool) -> Option<Column> {
        match self.selection.classify(name) {
            _ if self.added.iter().any(|added| added == name) => None,
            ColumnStatus::Wanted(column) => Some(column),
            ColumnStatus::Unwanted => None,
            ColumnStatus::New if passes_new => Some(Column::new(name, &Value::Null)),
            ColumnStatus::New => {
                self.warnings.lock().dropped_columns.add(name);
                None
            }
        }
    }
}
