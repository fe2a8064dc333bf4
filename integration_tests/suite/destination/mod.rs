//! The guarantees of `destination-gcs`, by topic.

mod all_or_nothing;
mod any_schema;
mod check;
mod codecs;
mod column_types;
mod commands;
mod config;
mod credentials;
mod failures;
mod file_transfer;
mod input;
mod keys;
mod local_dir;
mod memory;
mod overlaps;
mod overwrite;
mod parquet_skew;
mod partitions;
mod row_growth;
mod rows;
mod schemas;
mod simulation;
mod sockets;
mod states;
mod unconfirmed;
mod uploads;
mod values;

/// What nearly every test here needs.
mod prelude {
    pub use serde_json::{Value, json};

    pub use crate::support::destination::{Destination, destination};
    pub use crate::support::formats::*;
    pub use crate::support::gcs::{Fault, Op};
    pub use crate::support::messages::*;
    pub use crate::support::process::{Process, Signal};
    pub use crate::support::{
        CONFIG_ERROR, MIB, SYSTEM_ERROR, TRANSIENT_ERROR, assert_mentions, concurrently, linger, read, wait_until,
    };

    /// Enough `heavy_rows` to start a multipart upload.
    pub const ROWS_FOR_PARTS: u64 = 320;

    pub fn range(ids: std::ops::Range<u64>) -> Vec<u64> {
        ids.collect()
    }

    /// The `ab-stream` tag of a stream's objects.
    pub fn stream_tag(namespace: &str, name: &str) -> String {
        hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, format!("{namespace}\0{name}").as_bytes()))
    }

    #[track_caller]
    pub fn assert_matches(text: &str, pattern: &str) {
        assert!(regex_lite::Regex::new(&format!("^{pattern}$")).unwrap().is_match(text), "{text} is not {pattern}");
    }
}
