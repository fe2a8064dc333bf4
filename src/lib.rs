//! Fast, safe transfers into and out of Google Cloud Storage.
//!
//! The programs in `src/bin` are the supported interface; `docs/architecture.md` explains how these modules fit.

// Outside data must never cause a panic. What cannot fail says why, with `expect`.
#![cfg_attr(not(test), warn(clippy::unwrap_used))]

mod bytes;
pub mod cli;
pub mod destination;
pub mod error;
pub mod format;
pub mod json;
mod machine;
pub mod memory;
pub mod mover;
pub mod protocol;
pub mod runtime;
pub mod schema;
#[cfg(feature = "source")]
pub mod source;
pub mod store;
pub mod sync;
#[cfg(feature = "iceberg")]
pub mod table;
mod terminal;
