//! The guarantees of `destination-gcs sync` and of manifests, by topic.

mod lease;
mod manifests;
mod modes;
mod rig;
mod simulation;
mod source;
mod state;

/// What nearly every test here needs.
mod prelude {
    pub use serde_json::{Value, json};

    pub use super::rig::{Sync, assert_fails, assert_succeeds, items, log, sync};
    pub use crate::support::gcs::{Fault, Op};
    pub use crate::support::messages::*;
    pub use crate::support::process::Signal;
    pub use crate::support::{assert_mentions, concurrently, linger, wait_until};
}
