//! The `format` part of a config.

use serde_json::{Value, json};

use super::messages::With;

pub fn jsonl() -> Value {
    json!({"format_type": "JSONL", "compression": {"compression_type": "No Compression"}})
}

pub fn csv() -> Value {
    jsonl().with("format_type", "CSV")
}

pub fn avro() -> Value {
    json!({"format_type": "Avro", "compression_codec": {"codec": "no compression"}})
}

pub fn parquet() -> Value {
    json!({"format_type": "Parquet"})
}

pub fn gzipped(format: Value) -> Value {
    format.with("compression.compression_type", "GZIP")
}

pub fn flat(format: Value) -> Value {
    format.with("flattening", "Root level flattening")
}

/// One of each, with its extension.
pub fn every_format() -> [(Value, &'static str); 6] {
    [
        (jsonl(), ".jsonl"),
        (gzipped(flat(jsonl())), ".jsonl.gz"),
        (flat(csv()), ".csv"),
        (gzipped(csv()), ".csv.gz"),
        (avro(), ".avro"),
        (parquet(), ".parquet"),
    ]
}

/// The formats whose columns have types.
pub fn typed_formats() -> [Value; 2] {
    [avro(), parquet()]
}
