//! Formats whose rows are text, and the rules for headers, types and values that workbooks share with them.

mod blocks;
pub mod cast;
pub mod csv;
mod dates;
pub mod header;
pub mod infer;
pub mod jsonl;
pub mod lines;
mod number;
mod options;
pub mod rules;
pub mod xml;
