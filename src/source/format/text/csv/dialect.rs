//! Finds the rows of CSV text and parts them into cells.
//!
//! Quotes are checked in a first pass, so that a stray one spoils only its own line. `csv-core` would run rows together
//! there, and it goes a byte at a time: with it, a file takes about a tenth longer to read.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memchr;
use wide::u8x32;

use crate::bytes::{append_first, window};
use crate::source::format::interface::MAX_COLUMNS;
use crate::source::format::text::blocks::{next_line, whole_lines};

// The parser knows no delimiter of several bytes, no escapes and no spaces around quotes. Such text is first masked with
// bytes that UTF-8 never has, without a change in length.
/// A byte that is dropped.
const PAD: u8 = 0xff;
const WIDE_DELIMITER: u8 = 0xfe;
/// The space after a delimiter, moved before it.
const SPACE: u8 = 0xf9;
/// Stand for the bytes of `Dialect::specials`.
const ESCAPED: [u8; 4] = [0xfa, 0xfb, 0xfc, 0xfd];

/// The bytes that are searched at once.
const CHUNK: usize = 32;

#[derive(Clone)]
pub struct Dialect {
    pub delimiter: char,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub doubles_quotes: bool,
    pub comment: Option<String>,
    /// Whether a space after the delimiter belongs to it, as in `a, b`.
    pub is_spaced: bool,
}

/// What must be known of a text's quotes before it is parsed.
#[derive(Default)]
pub struct Quotes {
    /// Where the lines with a stray quote start.
    misquoted: Vec<usize>,
    /// The spaces before an opening quote or after a closing one, which are no part of the value.
    padding: Vec<Range<u32>>,
}

/// The rows of a block, without comments and rows that are empty.
pub struct Rows<'a> {
    dialect: &'a Dialect,
    text: Cow<'a, [u8]>,
    is_masked: bool,
    at: usize,
    /// Where the lines with a stray quote start, last first.
    misquoted: Vec<usize>,
    cells: Vec<u8>,
    ends: Vec<usize>,
}

pub struct Row<'a> {
    pub span: Range<usize>,
    /// `None` if it has a stray quote.
    pub cells: Option<Cells<'a>>,
}

#[derive(Clone, Copy)]
pub struct Cells<'a> {
    /// The cells one after another, followed by bytes that mean nothing.
    pub bytes: &'a [u8],
    pub ends: &'a [usize],
}

impl Quotes {
    #[inline(always)]
    fn add_padding(&mut self, spaces: Range<usize>) {
        if !spaces.is_empty() {
            self.padding.push(spaces.start as u32..spaces.end as u32);
        }
    }

    fn forget_from(&mut self, row: usize) {
        self.padding.truncate(self.padding.partition_point(|spaces| (spaces.start as usize) < row));
    }
}

impl Dialect {
    /// The length of the whole rows at the start of a text that has more after it. Also replaces `quotes` with theirs.
    pub fn whole_rows(&self, text: &[u8], quotes: &mut Quotes) -> usize {
        let text = self.mask(text);
        *quotes = Quotes::default();
        self.check_quotes(&text[..whole_lines(&text)], false, quotes)
    }

    /// `quotes` is what `whole_rows` found in this text, if it has seen it.
    pub fn rows<'a>(&'a self, text: &'a [u8], quotes: Option<&Quotes>) -> Rows<'a> {
        let (mut text, mut found) = (self.mask(text), Quotes::default());
        if quotes.is_none() {
            self.check_quotes(&text, true, &mut found);
        }
        let Quotes { misquoted, padding } = quotes.unwrap_or(&found);
        for spaces in padding {
            let (text, start, end) = (text.to_mut(), spaces.start as usize, spaces.end as usize);
            text[start..end].fill(PAD);
            // A quote counts only as the first byte of a cell.
            if text.get(end).copied() == self.quote {
                text.swap(start, end);
            }
        }
        let misquoted = misquoted.iter().rev().copied().collect();
        let is_masked = matches!(text, Cow::Owned(_));
        Rows { dialect: self, text, is_masked, at: 0, misquoted, cells: Vec::new(), ends: Vec::new() }
    }

    /// Takes a space as part of the delimiter if this row has one after each.
    pub fn spaced_like(self, row: &[u8]) -> Self {
        let mut followers = memchr::memchr_iter(self.delimiter_byte(), row).map(|at| row.get(at + 1)).peekable();
        let is_spaced = followers.peek().is_some() && followers.all(|next| next == Some(&b' '));
        Self { is_spaced: is_spaced && self.escape.is_none() && self.delimiter != ' ', ..self }
    }

    fn delimiter_byte(&self) -> u8 {
        if self.delimiter.is_ascii() { self.delimiter as u8 } else { WIDE_DELIMITER }
    }

    fn specials(&self) -> [u8; 4] {
        [self.delimiter_byte(), self.quote.unwrap_or(PAD), b'\n', b'\r']
    }

    fn is_comment(&self, line: &[u8]) -> bool {
        self.comment.as_ref().is_some_and(|prefix| line.starts_with(prefix.as_bytes()))
    }

    /// Returns the length of the whole rows. A row with a stray quote counts as one line.
    fn check_quotes(&self, text: &[u8], is_whole: bool, quotes: &mut Quotes) -> usize {
        let Some(quote) = self.quote else { return text.len() };
        let (delimiter, mut row, mut at) = (self.delimiter_byte(), 0, 0);
        let is_space = |byte: &&u8| **byte == b' ' && delimiter != b' ';
        while let Some(opening) = find_near([quote, b'\n', b'\r'], text, at) {
            at = opening + 1;
            if text[opening] != quote {
                row = at;
                continue;
            }
            if self.is_comment(&text[row..]) {
                row = next_line(text, opening);
                at = row;
                continue;
            }
            let cell = opening - text[row..opening].iter().rev().take_while(is_space).count();
            if cell > row && text[cell - 1] != delimiter {
                continue;
            }
            match self.past_closing_quote(text, at, quote) {
                None if !is_whole => {
                    quotes.forget_from(row);
                    return row;
                }
                Some(end) if self.ends_cell(&text[end..]) => {
                    quotes.add_padding(cell..opening);
                    at = end + text[end..].iter().take_while(is_space).count();
                    quotes.add_padding(end..at);
                }
                // After a space, a quote that does not enclose the whole cell is plain text.
                _ if cell < opening => {}
                _ => {
                    quotes.forget_from(row);
                    quotes.misquoted.push(row);
                    row = next_line(text, row);
                    at = row;
                }
            }
        }
        text.len()
    }

    fn past_closing_quote(&self, text: &[u8], mut at: usize, quote: u8) -> Option<usize> {
        loop {
            at = find_near([quote], text, at)? + 1;
            if !self.doubles_quotes || text.get(at) != Some(&quote) {
                return Some(at);
            }
            at += 1;
        }
    }

    fn ends_cell(&self, rest: &[u8]) -> bool {
        let is_end = |byte: &u8| *byte == self.delimiter_byte() || matches!(byte, b'\n' | b'\r');
        rest.iter().find(|byte| is_end(byte) || !matches!(**byte, b' ' | PAD | SPACE)).is_none_or(is_end)
    }

    fn mask<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let mut text = Cow::Borrowed(text);
        if !self.delimiter.is_ascii() {
            let (delimiter, plain) = (self.delimiter.to_string(), text.clone());
            for start in memchr::memmem::find_iter(&plain, &delimiter) {
                let bytes = &mut text.to_mut()[start..start + delimiter.len()];
                bytes.fill(PAD);
                bytes[delimiter.len() - 1] = WIDE_DELIMITER;
            }
        }
        if self.is_spaced {
            let (delimiter, plain) = (self.delimiter_byte(), text.clone());
            for start in memchr::memmem::find_iter(&plain, &[delimiter, b' ']) {
                text.to_mut()[start..start + 2].copy_from_slice(&[SPACE, delimiter]);
            }
        }
        let mut at = 0;
        while let Some(found) = self.escape.and_then(|escape| memchr(escape, &text[at..])) {
            at += found;
            let Some(next) = (at + 1..text.len()).find(|next| text[*next] != PAD) else { break };
            let text = text.to_mut();
            text[at] = PAD;
            text[next] = self.specials().iter().position(|byte| *byte == text[next]).map_or(text[next], |i| ESCAPED[i]);
            at = next + 1;
        }
        text
    }

    fn unmask(&self, masked: &[u8], out: &mut Vec<u8>) {
        for (at, &byte) in masked.iter().enumerate() {
            match ESCAPED.iter().position(|mask| *mask == byte).map_or(byte, |i| self.specials()[i]) {
                PAD | SPACE => {}
                _ if masked[..at].ends_with(&[SPACE]) => out.extend_from_slice(&[byte, b' ']),
                WIDE_DELIMITER => out.extend_from_slice(self.delimiter.encode_utf8(&mut [0; 4]).as_bytes()),
                byte => out.push(byte),
            }
        }
    }
}

/// The next place of one of the bytes. It is mostly so near that a call to `memchr` costs more than the search.
#[inline(always)]
fn find_near<const N: usize>(wanted: [u8; N], text: &[u8], from: usize) -> Option<usize> {
    (from..text.len()).step_by(CHUNK).find_map(|at| {
        let offset = first_of(wanted, window(text, at));
        Some(at + offset).filter(|place| offset < CHUNK && *place < text.len())
    })
}

/// Like `find_near`, and appends what it passes. It gives the text's end if there is no such byte.
#[inline(always)]
fn copy_until<const N: usize>(wanted: [u8; N], text: &[u8], mut at: usize, out: &mut Vec<u8>) -> usize {
    loop {
        let chunk = window(text, at);
        let len = first_of(wanted, chunk).min(text.len() - at);
        append_first(out, &chunk, len);
        if len < CHUNK {
            return at + len;
        }
        at += CHUNK;
    }
}

/// `CHUNK` if there is none.
#[inline(always)]
fn first_of<const N: usize>(wanted: [u8; N], chunk: [u8; CHUNK]) -> usize {
    let chunk = u8x32::from_array(chunk);
    let found = wanted.iter().fold(u8x32::splat(0), |found, byte| found | chunk.simd_eq(u8x32::splat(*byte)));
    found.to_bitmask().trailing_zeros() as usize
}

impl Rows<'_> {
    #[inline]
    pub fn next(&mut self) -> Option<Row<'_>> {
        loop {
            while matches!(self.text.get(self.at)?, b'\n' | b'\r') {
                self.at += 1;
            }
            let start = self.at;
            if self.misquoted.pop_if(|line| *line <= start).is_some() {
                self.at = next_line(&self.text, start);
                return Some(Row { span: start..self.at, cells: None });
            }
            if self.dialect.is_comment(&self.text[start..]) {
                self.at = next_line(&self.text, start);
                continue;
            }
            self.split();
            if self.is_masked {
                self.unmask();
            }
            if !self.cells.iter().all(u8::is_ascii_whitespace) {
                // Slack for copies of a fixed size.
                self.cells.extend_from_slice(&[0; CHUNK]);
                return Some(Row { span: start..self.at, cells: Some(Cells { bytes: &self.cells, ends: &self.ends }) });
            }
        }
    }

    /// Reads the next row, whose quotes are checked, into `cells` and `ends`.
    #[inline]
    fn split(&mut self) {
        let (text, delimiter, mut at) = (&*self.text, self.dialect.delimiter_byte(), self.at);
        let quote_at = |at: usize| self.dialect.quote.filter(|quote| text.get(at) == Some(quote));
        self.cells.clear();
        self.ends.clear();
        loop {
            while let Some(quote) = quote_at(at) {
                at = text.len().min(copy_until([quote], text, at + 1, &mut self.cells) + 1);
                // A doubled quote stands for one, and its second half opens the rest of the cell.
                self.cells.extend(quote_at(at));
            }
            at = copy_until([delimiter, b'\n', b'\r'], text, at, &mut self.cells);
            // A wider row is refused anyway, so its further cells are counted as one.
            self.ends.truncate(MAX_COLUMNS + 1);
            self.ends.push(self.cells.len());
            if text.get(at) != Some(&delimiter) {
                self.at = text.len().min(at + 1);
                return;
            }
            at += 1;
        }
    }

    fn unmask(&mut self) {
        let (mut plain, mut start) = (Vec::with_capacity(self.cells.len() + CHUNK), 0);
        for end in &mut self.ends {
            self.dialect.unmask(&self.cells[start..*end], &mut plain);
            start = std::mem::replace(end, plain.len());
        }
        self.cells = plain;
    }
}

impl<'a> Cells<'a> {
    pub fn iter(self) -> impl Iterator<Item = &'a [u8]> {
        let starts = std::iter::once(&0).chain(self.ends);
        starts.zip(self.ends).map(|(start, end)| &self.bytes[*start..*end])
    }

    pub fn get(self, index: usize) -> Option<&'a [u8]> {
        let end = *self.ends.get(index)?;
        Some(&self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..end])
    }

    /// The number of cells up to the last one that holds something.
    pub fn filled(self) -> usize {
        let end = self.bytes[..self.ends[self.ends.len() - 1]].trim_ascii_end().len();
        self.ends.partition_point(|cell_end| *cell_end < end) + 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(dialect: &Dialect, text: &[u8]) -> Vec<Option<Vec<Vec<u8>>>> {
        let mut rows = dialect.rows(text, None);
        std::iter::from_fn(|| Some(rows.next()?.cells.map(|cells| cells.iter().map(Vec::from).collect()))).collect()
    }

    #[test]
    fn cells_that_the_csv_crate_wrote_are_read_back() {
        let dialect = Dialect {
            delimiter: ',',
            quote: Some(b'"'),
            escape: None,
            doubles_quotes: true,
            comment: None,
            is_spaced: false,
        };
        let pieces = ["a", "é", ",", "\"", "\n", "\r\n", " ", "\u{feff}", "a word that is longer than one chunk is"];
        for seed in 0..3000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let ending = if rng.bool() { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') };
            let style = if rng.bool() { csv::QuoteStyle::Always } else { csv::QuoteStyle::Necessary };
            let mut writer =
                csv::WriterBuilder::new().flexible(true).terminator(ending).quote_style(style).from_writer(Vec::new());
            let mut rows = Vec::new();
            for _ in 0..rng.usize(1..5) {
                let mut row = vec![Vec::new(); rng.usize(1..6)];
                for _ in 0..rng.usize(..20) {
                    let cell = rng.usize(..row.len());
                    row[cell].extend(pieces[rng.usize(..pieces.len())].bytes());
                }
                // A blank row would be skipped.
                row[0].push(b'x');
                writer.write_record(&row).unwrap();
                rows.push(Some(row));
            }
            assert_eq!(parse(&dialect, &writer.into_inner().unwrap()), rows, "seed {seed}");
        }
    }

    #[test]
    fn any_text_gives_the_same_rows_wherever_it_is_cut() {
        let pieces = ["a", "é", ",", "§", "\"", "\"", "\\", "\n", "\r\n", "\r", "#", " ", "\u{feff}"];
        for seed in 0..3000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let dialect = Dialect {
                delimiter: if rng.bool() { ',' } else { '§' },
                quote: (rng.u8(..8) > 0).then_some(b'"'),
                escape: rng.bool().then_some(b'\\'),
                doubles_quotes: rng.u8(..4) > 0,
                comment: rng.bool().then(|| "#".into()),
                is_spaced: false,
            }
            .spaced_like(if rng.bool() { b"a, b" } else { b"a,b" });
            let text: String = (0..40).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            let text = text.as_bytes();
            let (front, back) =
                text.split_at(dialect.whole_rows(&text[..rng.usize(..text.len())], &mut Quotes::default()));
            let parted = [parse(&dialect, front), parse(&dialect, back)].concat();
            assert_eq!(parted, parse(&dialect, text), "seed {seed}: {:?}", text.escape_ascii().to_string());
            assert!(parted.iter().flatten().flatten().all(|cell| str::from_utf8(cell).is_ok()), "seed {seed}");
        }
    }
}
