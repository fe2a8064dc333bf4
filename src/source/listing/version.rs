//! What identifies a listed file and its version.

use aws_lc_rs::digest::{SHA256, digest};

use crate::store::Entry;

/// The first 8 bytes of the SHA-256. Shards and saved states depend on this, so it must never change.
pub fn hash(text: &str) -> u64 {
    digest(&SHA256, text.as_bytes()).as_ref().first_chunk().map_or(0, |start| u64::from_be_bytes(*start))
}

/// The time of its last change, in microseconds since 1970.
pub fn time(entry: &Entry) -> i64 {
    entry.modified.unwrap_or_default().timestamp_micros()
}

/// That time as records show it.
pub fn timestamp(entry: &Entry) -> String {
    entry.modified.unwrap_or_default().to_rfc3339_opts(chrono::SecondsFormat::Micros, true)
}

/// The generation or, where a store has none, the time.
pub fn version(entry: &Entry) -> u64 {
    entry.generation.unwrap_or(time(entry) as u64)
}
