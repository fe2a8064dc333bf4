//! Which of a stream's columns are wanted, with which types, and what becomes of rows that do not fit.

use hashbrown::{HashMap, HashSet};
use serde_json::Value;

use super::column::{Column, FILE_COLUMNS};
use super::schema::{JsonType, JsonTypes};

/// Deselecting a column only removes its property. This list in the schema tells such a column from a new one.
pub const DISCOVERED_COLUMNS: &str = "discovered_columns";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValidationPolicy {
    Emit,
    Skip,
    WaitForDiscover,
}

/// What a stream's config adds to its catalog.
pub struct SelectionOptions<'a> {
    pub policy: ValidationPolicy,
    pub is_schemaless: bool,
    /// Whether the types come from `input_schema`, not from inference.
    pub is_typed_by_user: bool,
    pub read_columns: Option<&'a [String]>,
}

pub struct Selection {
    pub(super) policy: ValidationPolicy,
    pub(super) is_schemaless: bool,
    pub(super) is_typed_by_user: bool,
    declared: HashMap<String, Column>,
    /// The declared name for each name in lower case. It is `None` where two of them differ only in case.
    by_lowercase: HashMap<String, Option<String>>,
    deselected: HashSet<String>,
    read_columns: Option<HashSet<String>>,
    /// Whether the catalog is known to be all that was discovered.
    is_whole: bool,
}

pub(super) enum ColumnStatus {
    Wanted(Column),
    Unwanted,
    /// The catalog does not know it.
    New,
}

impl Selection {
    /// `schema` is the stream's in the catalog.
    pub fn new(options: SelectionOptions, schema: &Value) -> Self {
        let SelectionOptions { policy, is_schemaless, is_typed_by_user, read_columns } = options;
        let properties = schema["properties"].as_object().into_iter().flatten();
        let properties = properties.filter(|(name, _)| !FILE_COLUMNS.contains(&name.as_str()));
        let mut declared: HashMap<_, _> =
            properties.map(|(name, schema)| (name.clone(), Column::new(name, schema))).collect();
        let discovered = schema[DISCOVERED_COLUMNS].as_array();
        // A stream that had no files when it was discovered has this schema, and its rows must not be lost.
        let is_wrapper = declared.len() == 1 && schema["properties"]["data"]["type"] == "object" && !is_typed_by_user;
        let is_schemaless = is_wrapper || is_schemaless;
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
            policy,
            is_schemaless,
            is_typed_by_user,
            is_whole: discovered.is_some() && deselected.is_empty(),
            declared,
            by_lowercase,
            deselected,
            read_columns: read_columns.map(|names| names.iter().cloned().collect()),
        }
    }

    /// With no columns named, all are wanted and any value fits.
    fn is_open(&self) -> bool {
        self.declared.is_empty() && self.deselected.is_empty()
    }

    pub(super) fn validates(&self) -> bool {
        self.policy != ValidationPolicy::Emit && !self.is_open()
    }

    /// Under a strict policy a new column is passed on, for validation to find.
    pub(super) fn passes_new_columns(&self) -> bool {
        self.is_whole || self.validates()
    }

    pub(super) fn classify(&self, name: &str) -> ColumnStatus {
        if self.deselected.contains(name) || self.read_columns.as_ref().is_some_and(|names| !names.contains(name)) {
            return ColumnStatus::Unwanted;
        }
        match self.declared.get(name) {
            Some(column) => ColumnStatus::Wanted(column.clone()),
            None if self.is_open() => ColumnStatus::Wanted(Column::new(name, &Value::Null)),
            None => ColumnStatus::New,
        }
    }

    pub(super) fn known_names(&self) -> impl Iterator<Item = &str> {
        self.declared.keys().chain(&self.deselected).map(String::as_str)
    }

    pub(super) fn has_numbers(&self) -> bool {
        self.declared.values().any(|column| column.types.has(JsonType::Integer) || column.types.has(JsonType::Number))
    }

    pub(super) fn types(&self, name: &str) -> Option<JsonTypes> {
        self.declared.get(name).map(|column| column.types)
    }

    /// The catalog's name for a column that it knows only in another letter case.
    pub(super) fn respell(&self, name: &str) -> Option<&str> {
        let is_known = self.declared.contains_key(name) || self.deselected.contains(name);
        self.by_lowercase.get(&name.to_lowercase())?.as_deref().filter(|_| !is_known)
    }
}
