//! Black-box tests: each runs a real binary against a bucket on loopback, and reads back what it stored.

#[macro_use]
#[cfg_attr(not(all(feature = "source", feature = "iceberg")), allow(dead_code, unused_imports))]
mod support;

mod destination;
mod mover;
#[cfg(feature = "source")]
mod source;
mod store;
mod sync;
#[cfg(feature = "iceberg")]
mod table;
