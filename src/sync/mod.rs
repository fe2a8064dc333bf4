//! The `sync` command. It does the Airbyte platform's part: it runs a source into the destination's pipeline, and keeps
//! the source's state in the bucket.

mod catalog;
mod command;
mod fence;
mod lease;
mod options;
mod platform;
mod process;
mod source;
mod source_config;
mod state;
mod state_folder;
mod summary;

pub use command::sync;
pub use options::Options;
