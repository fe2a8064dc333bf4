//! `destination-gcs-iceberg`: the destination's pipeline, with a committer that keeps one Apache Iceberg table for each
//! stream. The format is version 2 of <https://iceberg.apache.org/spec/>.

mod catalog;
mod check;
mod commit;
mod committer;
mod config;
mod connector;
mod dedup;
mod errors;
mod files;
mod handle;
mod partition;
mod plan;
mod rules;
mod schema;
mod snapshot;
mod storage;
mod upkeep;

pub use connector::Tables;
