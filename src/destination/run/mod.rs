//! Drives the stages, from the first line of input to the last echo.

mod batch_commits;
mod observer;
mod phases;
mod sequencer;
mod shutdown;
mod summary;
#[cfg(test)]
mod tests;
mod value_warnings;

pub use phases::run;
pub use summary::StreamTotals;
