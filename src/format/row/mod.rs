//! Turns one record into one row.
//!
//! Rows of JSONL and CSV are lines of text. Avro and Parquet share one binary row, which `layout` describes and a
//! `RowEncoder` assembles. Values reach it from a source that follows the stream's `Plan`. The source for JSON is `walk`,
//! with `fast_path` and `reorder`. The other source is `protobuf`.

pub mod csv;
pub mod encode;
mod fast_path;
pub mod jsonl;
pub mod layout;
pub mod metadata;
pub mod plan;
pub mod protobuf;
mod quoting;
mod reorder;
pub mod walk;

#[cfg(test)]
mod tests;
