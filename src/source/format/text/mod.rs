//! Formats whose rows are text, and the rules that turn cells of text into typed values.

mod blocks;
pub mod cast;
pub mod csv;
mod dates;
pub mod header;
pub mod jsonl;
pub mod lines;
mod options;
pub mod xml;
