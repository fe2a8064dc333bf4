//! The guarantees of `destination-gcs-iceberg`, by topic.

mod catalogs;
mod dedup;
mod faults;
mod modes;
mod reader;
mod rest_server;
mod rig;
mod schemas;
mod simulation;
mod upkeep;

/// What nearly every test here needs.
mod prelude {
    pub use serde_json::{Value, json};

    pub use super::reader::Version;
    pub use super::rig::{FOLDER, Tables, deduplicated, is_commit, items, tables};
    pub use crate::support::gcs::{Fault, Op};
    pub use crate::support::messages::*;
    pub use crate::support::{CONFIG_ERROR, TRANSIENT_ERROR, assert_mentions};
}
