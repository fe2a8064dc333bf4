//! Our own encoders for the two cases in which compression takes most of a run: gzipped rows, and prose under Snappy.
//!
//! The libraries ask at each byte whether a match starts there. The processor cannot predict that, and its wrong guesses
//! take most of their time. These first mark the matches in a stretch of input with no branch at all, and then write
//! them. `matcher` finds them for `deflate`, and `words` for `snappy`. `docs/performance.md` has the gain. The tests read everything
//! back with zlib and `snap`.

mod deflate;
mod huffman;
mod matcher;
mod sink;
mod snappy;
mod words;

pub use deflate::DeflateEncoder;
pub use snappy::SnappyEncoder;
pub use words::is_prose;

#[cfg(test)]
pub mod tests;
