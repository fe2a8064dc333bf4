//! Black-box tests: each runs a real binary against a bucket on loopback, and reads back what it stored.

#[macro_use]
mod support;

mod destination;
mod mover;
