//! Which of a stream's columns are wanted, with which types, and what becomes of rows that do not fit.

use hashbrown::{HashMap, HashSet};
use serde_json::Value;

use super::Column;
use super::shape::FILE_COLUMNS;
use crate::source::config::{Schema, Stream};
use crate::source::schema::Kinds;

/// Deselecting a column only removes its property. This list in the schema tells such a column from a new one.
pub const DISCOVERED_COLUMNS: &str = "discovered_columns";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Emit,
    Skip,
    WaitForDiscover,
}

pub struct Selection {
    pub(super) policy: Policy,
    pub(super) is_schemaless: bool,
    /// Whether the types were given by the user, not guessed.
    pub(super) is_typed_by_user: bool,
    declared: HashMap<String, Column>,
    /// `None` where two declared names differ only in case.
    by_lowercase: HashMap<String, Option<String>>,
    deselected: HashSet<String>,
    read_columns: Option<HashSet<String>>,
    /// Whether the catalog is known to be all that was discovered.
    is_whole: bool,
}

pub(super) enum Verdict {
    Wanted(Column),
    Unwanted,
    /// The catalog does not know it.
    New,
}

impl Selection {
    /// `schema` is the stream's in the catalog.
    pub fn new(stream: &Stream, schema: &Value) -> Self {
        let properties = schema["properties"].as_object().into_iter().flatten();
        let properties = properties.filter(|(name, _)| !FILE_COLUMNS.contains(&name.as_str()));
        let mut declared: HashMap<_, _> =
            properties.map(|(name, schema)| (name.clone(), Column::new(name, schema))).collect();
        let discovered = schema[DISCOVERED_COLUMNS].as_array();
        let is_typed_by_user = matches!(stream.schema, Schema::Given(_));
        // A stream that had no files when it was discovered has this schema, and its rows must not be lost.
        let is_wrapper = declared.len() == 1 && schema["properties"]["data"]["type"] == "object" && !is_typed_by_user;
        let is_schemaless = is_wrapper || matches!(stream.schema, Schema::None);
        if is_schemaless {
            declared.clear();
        }
        let names = discovered.into_iter().flatten().filter_map(Value::as_str);
        let deselected: HashSet<_> = names.filter(|name| !declared.contains_key(*name)).map(String::from).collect();
        let mut by_lowercase = HashMap::new();
        for name in declared.keys() {
            by_lowercase.entry(name.to_lowercase()).and_modify(|twin| *twin = None).or_insert(Some(name.clone()));
        }

        Self {
            policy: stream.policy,
            is_schemaless,
            is_typed_by_user,
            is_whole: discovered.is_some() && deselected.is_empty(),
            declared,
            by_lowercase,
            deselected,
            read_columns: stream.read_columns.as_ref().map(|names| names.iter().cloned().collect()),
        }
    }

    /// With no columns named, all are wanted and any value fits.
    fn is_open(&self) -> bool {
        self.declared.is_empty() && self.deselected.is_empty()
    }

    pub(super) fn validates(&self) -> bool {
        self.policy != Policy::Emit && !self.is_open()
    }

    /// Under a strict policy a new column is passed on, for validation to find.
    pub(super) fn passes_new_columns(&self) -> bool {
        self.is_whole || self.validates()
    }

    pub(super) fn judge(&self, name: &str) -> Verdict {
        if self.deselected.contains(name) || self.read_columns.as_ref().is_some_and(|names| !names.contains(name)) {
            return Verdict::Unwanted;
        }
        match self.declared.get(name) {
            Some(column) => Verdict::Wanted(column.clone()),
            None if self.is_open() => Verdict::Wanted(Column::new(name, &Value::Null)),
            None => Verdict::New,
        }
    }

    pub(super) fn kinds(&self, name: &str) -> Option<Kinds> {
        self.declared.get(name).map(|column| column.kinds)
    }

    /// The catalog's name for a column that it knows only in another letter case.
    pub(super) fn respell(&self, name: &str) -> Option<&str> {
        let is_known = self.declared.contains_key(name) || self.deselected.contains(name);
        self.by_lowercase.get(&name.to_lowercase())?.as_deref().filter(|_| !is_known)
    }
}
