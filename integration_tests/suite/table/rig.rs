//! The connector with a bucket of its own, and the streams that most tests use.

use serde_json::{Value, json};

use super::reader::Version;
use crate::support::destination::{Destination, Synced, destination};
use crate::support::gcs::{Call, Op};
use crate::support::messages::{Stream, With, stream};

pub const FOLDER: &str = "out/app/items/";

pub fn tables() -> Destination {
    destination(Value::Null).without("format").program(env!("CARGO_BIN_EXE_destination-gcs-iceberg"))
}

pub fn items() -> Stream {
    let (integer, text) = (json!({"type": "integer"}), json!({"type": "string"}));
    stream("items").columns(json!({"id": integer, "v": integer, "note": text, "_ab_cdc_deleted_at": text}))
}

/// By `id`, with the cursor `v`.
pub fn deduplicated(stream: Stream) -> Stream {
    stream.mode("append_dedup").with("primary_key", json!([["id"]])).with("cursor_field", json!(["v"]))
}

pub fn is_commit(call: &Call) -> bool {
    call.op == Op::Put && call.key.ends_with(".metadata.json")
}

pub trait Tables {
    /// A sync of a list of rows that ends well.
    fn put(&self, stream: &Stream, rows: Value) -> Synced;

    fn table(&self) -> Version;

    fn select(&self, columns: &[&str]) -> Value {
        self.table().select(columns)
    }

    /// The files in the table's folder that no snapshot needs, apart from its versions and their hint.
    fn leftovers(&self) -> Vec<String> {
        let (table, is_version) = (self.table(), |key: &String| key.contains("/metadata/v"));
        let needed = table.needed_keys();
        table.objects.into_keys().filter(|key| !needed.contains(key) && !is_version(key)).collect()
    }
}

impl Tables for Destination {
    #[track_caller]
    fn put(&self, stream: &Stream, rows: Value) -> Synced {
        self.sync(stream, rows.as_array().unwrap().iter().map(|row| stream.record(row.clone())).collect::<Vec<_>>())
    }

    fn table(&self) -> Version {
        let objects = self.gcs.objects();
        let latest = Version::numbers(&objects, FOLDER).pop_last().expect("there is no table");
        Version::at(objects, FOLDER, latest)
    }
}
