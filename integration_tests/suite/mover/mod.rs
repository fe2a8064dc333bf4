//! The guarantees of `gcs-mover`, by topic.

mod config;
mod failures;
mod moving;
mod overlap;
mod restarts;
mod rig;
mod simulation;
mod writers;

/// What nearly every test here needs.
mod prelude {
    pub use std::io::Write;

    pub use super::rig::{MARKER, MIB, Mover, assert_ends, gunzip, gzip, mover, noise};
    pub use crate::support::gcs::{Fault, Op};
    pub use crate::support::process::Signal;
    pub use crate::support::{assert_mentions, concurrently, linger, wait_until};
}
