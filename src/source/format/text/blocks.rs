//! Cuts text into blocks of whole rows, so that they can be parsed side by side.

use std::io::BufRead;

use crate::error::{Error, Result};
use crate::memory::{KIB, MIB};
use crate::source::fetch::{Utf8Reader, read_error, read_up_to};
use crate::source::format::interface::MAX_ROW;
use crate::source::record::Position;

const BLOCK_SIZE: usize = 384 * KIB;
/// Short rows grow many times over as records, so their blocks are smaller.
const BLOCK_LINES: usize = 3000;

pub struct BlockReader<'a> {
    text: Utf8Reader<'a>,
    /// Text that has been read and is in no block yet.
    pending: Vec<u8>,
    line: u64,
    size: usize,
    has_ended: bool,
    /// What the error for a row that is too long advises.
    remedy: &'static str,
}

/// Whole rows, in UTF-8.
pub struct TextBlock {
    pub text: Vec<u8>,
    pub first_line: u64,
    pub is_last: bool,
}

impl<'a> BlockReader<'a> {
    pub fn new(text: Utf8Reader<'a>, remedy: &'static str) -> Self {
        Self { text, pending: Vec::new(), line: 1, size: BLOCK_SIZE, has_ended: false, remedy }
    }

    /// `cut` is given text that starts with a row, and returns the length of the whole rows in it.
    pub fn next(&mut self, mut cut: impl FnMut(&[u8]) -> usize) -> Result<Option<TextBlock>> {
        let mut size = self.size.max(self.pending.len() + 1);
        let len = loop {
            let missing = size - self.pending.len();
            if !self.has_ended {
                self.pending.reserve_exact(missing);
                read_up_to(&mut self.text, missing, &mut self.pending)?;
                self.has_ended = self.text.fill_buf().map_err(read_error)?.is_empty();
            }
            match if self.has_ended { self.pending.len() } else { cut(&self.pending) } {
                0 if self.has_ended => return Ok(None),
                0 if size > MAX_ROW => {
                    return Err(Error::config(format!(
                        "line {} starts a row of over {} MiB, which is the limit. {}",
                        self.line,
                        MAX_ROW / MIB,
                        self.remedy
                    )));
                }
                0 => size = (2 * size).min(MAX_ROW + 1),
                len => break len,
            }
        };
        let rest = self.pending.split_off(len);
        let text = std::mem::replace(&mut self.pending, rest);
        let (first_line, lines) = (self.line, count_lines(&text));
        self.line += lines as u64;
        self.size = (len / lines.max(1) * BLOCK_LINES).clamp(4 * KIB, BLOCK_SIZE);
        Ok(Some(TextBlock { text, first_line, is_last: self.has_ended }))
    }

    /// Keeps the next block short, unless its rows are long.
    pub fn shorten_next(&mut self) {
        self.size = 8 * KIB;
    }

    /// Makes the block's text from `at` the start of the next one.
    pub fn put_back(&mut self, block: &TextBlock, at: usize) {
        self.line = block.line_at(at);
        self.pending.splice(..0, block.text[at..].iter().copied());
    }
}

impl TextBlock {
    pub fn position(&self, at: usize) -> Position {
        Position::Line(self.line_at(at))
    }

    pub fn line_at(&self, at: usize) -> u64 {
        self.first_line + count_lines(&self.text[..at]) as u64
    }
}

/// Old Macs end lines with a carriage return alone.
pub fn count_lines(text: &[u8]) -> usize {
    match bytecount::count(text, b'\n') {
        0 => bytecount::count(text, b'\r'),
        lines => lines,
    }
}

/// The start of the line after the one at `at`, or the end of the text.
pub fn next_line(text: &[u8], at: usize) -> usize {
    match memchr::memchr2(b'\n', b'\r', &text[at..]).map(|end| at + end) {
        Some(end) if text[end..].starts_with(b"\r\n") => end + 2,
        Some(end) => end + 1,
        None => text.len(),
    }
}

/// The length of the whole lines. A carriage return at the very end may be half of a line break.
pub fn whole_lines(text: &[u8]) -> usize {
    memchr::memrchr2(b'\n', b'\r', text.strip_suffix(b"\r").unwrap_or(text)).map_or(0, |end| end + 1)
}
