//! Fast, safe transfers into and out of Google Cloud Storage.
//!
//! The programs in `src/bin` are the supported interface; `docs/architecture.md` explains how these modules fit.

#![deny(unsafe_code)]

mod bytes;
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
mod terminal;
