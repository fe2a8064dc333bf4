//! Cuts a huge page of strings into small ones as it is downloaded.
//!
//! DuckDB writes pages of up to 100 MiB. The library unpacks a page whole, while the other cores wait for it. That takes
//! a third longer, and twice the memory. Whatever fails here is read again by the library, which then has the last word.

use std::io::{self, BufRead, Read};

use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;

use super::delta::unpack;
use super::header::PlainPage;
use super::snappy::{self, SnappyReader};
use crate::format::write_levels;
use crate::memory::{KIB, MIB};
use crate::source::format::typed::wire::{self, malformed};

const LEAST_CUT: usize = 4 * MIB;
/// The bytes of values at which a small page ends.
const SMALL_PAGE: usize = 512 * KIB;
/// These bound the memory of one column, whatever a page claims.
const MAX_ENTRIES: usize = 4 << 20;
const MAX_VALUE: usize = 8 * MIB;

pub struct PageCutter<R> {
    body: SnappyReader<R>,
    /// Repetition and then definition: the greatest level, and the level of each entry.
    levels: [(u8, Vec<u8>); 2],
    /// An entry is a value or a null.
    entries_done: usize,
}

pub fn is_worth_cutting(page: &PlainPage) -> bool {
    page.unpacked_size >= LEAST_CUT && (1..=MAX_ENTRIES).contains(&page.entries)
}

/// For the levels and the unpacking. The small pages come on top.
pub fn memory_to_cut(page: &PlainPage) -> usize {
    2 * page.entries + snappy::BUFFER_SIZE
}

impl<R: Read> PageCutter<R> {
    pub fn new(packed: R, page: &PlainPage, leaf: &ColumnDescriptor) -> io::Result<Self> {
        let mut body = SnappyReader::new(packed, page.unpacked_size)?;
        let mut levels = |max: i16| -> io::Result<_> {
            let max = u8::try_from(max).map_err(|_| malformed())?;
            Ok((max, read_levels(&mut body, max, page.entries)?))
        };
        let levels = [levels(leaf.max_rep_level())?, levels(leaf.max_def_level())?];
        Ok(Self { body, levels, entries_done: 0 })
    }

    /// `None` after the last.
    pub fn next_page(&mut self) -> io::Result<Option<Page>> {
        let (first, [_, (defined, definitions)]) = (self.entries_done, &self.levels);
        let mut values = Vec::with_capacity(2 * SMALL_PAGE);
        while values.len() < SMALL_PAGE
            && let Some(definition) = definitions.get(self.entries_done)
        {
            if definition == defined {
                append_with_length(&mut self.body, &mut values)?;
            }
            self.entries_done += 1;
        }
        if self.entries_done == first {
            return Ok(None);
        }
        let mut body = Vec::new();
        for (max, levels) in &self.levels {
            write_levels(&levels[first..self.entries_done], *max, &mut body);
        }
        Ok(Some(Page::DataPage {
            buf: [&body[..], &values].concat().into(),
            num_values: (self.entries_done - first) as u32,
            encoding: Encoding::PLAIN,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        }))
    }
}

/// Copies four bytes of length, and as many bytes as they say.
#[inline(always)]
fn append_with_length(input: &mut impl BufRead, out: &mut Vec<u8>) -> io::Result<()> {
    let length = wire::array(input)?;
    out.extend_from_slice(&length);
    let mut missing = u32::from_le_bytes(length) as usize;
    while missing > 0 {
        let bytes = input.fill_buf()?;
        let len = missing.min(bytes.len());
        if len == 0 || missing > MAX_VALUE {
            return Err(malformed());
        }
        out.extend_from_slice(&bytes[..len]);
        input.consume(len);
        missing -= len;
    }
    Ok(())
}

/// Reads runs and packed groups: <https://parquet.apache.org/docs/file-format/data-pages/encodings/>.
fn read_levels(input: &mut impl BufRead, max: u8, count: usize) -> io::Result<Vec<u8>> {
    if max == 0 {
        return Ok(vec![0; count]);
    }
    let (mut encoded, mut levels, width) = (Vec::new(), Vec::with_capacity(count), max.ilog2() as usize + 1);
    append_with_length(input, &mut encoded)?;
    let mut rest = &encoded[4..];
    while levels.len() < count {
        let (header, missing) = (wire::unsigned(&mut rest)?, count - levels.len());
        let len = (header >> 1).min(missing as u64) as usize;
        if header & 1 == 0 {
            levels.resize(levels.len() + len, wire::byte(&mut rest)?);
        } else {
            let taken = missing.min(8 * len);
            let packed = wire::take(&mut rest, (taken * width).div_ceil(8))?;
            levels.extend((0..taken).map(|at| unpack(packed, at, width) as u8));
        }
    }
    if levels.iter().all(|level| *level <= max) { Ok(levels) } else { Err(malformed()) }
}
