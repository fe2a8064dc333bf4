//! A column of the records, with its type in the catalog.

use std::sync::Arc;

use serde_json::Value;

use super::schema::JsonTypes;
use super::value::member_key;
use crate::bytes::append_prefix;

/// Every record has these two columns.
pub const FILE_COLUMNS: [&str; 2] = ["_ab_source_file_last_modified", "_ab_source_file_url"];

#[derive(Clone, Debug)]
pub struct Column {
    pub name: Arc<str>,
    pub types: JsonTypes,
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
        Self { name: name.into(), types: JsonTypes::of(schema), temporal, key: key.into(), key_len }
    }

    #[inline(always)]
    pub fn write_key(&self, out: &mut Vec<u8>) {
        append_prefix(out, &self.key, self.key_len);
    }
}
