//! The values and levels of one column in one page. Values are copied from rows into Parquet's plain encoding:
//! <https://parquet.apache.org/docs/file-format/data-pages/encodings/>.

use crate::bytes::append_first;
use crate::format::binary::{read_bytes, read_decimal, read_long};
use crate::schema::temporal::iso_time;

/// Space before the values for the levels of most pages, so that joining the two moves nothing.
const HEADROOM: usize = 256;
/// Further columns get no headroom and no stagger, which in a very wide table would outweigh the values.
const STAGGERED_COLUMNS: usize = 1024;

/// Booleans take a byte each.
#[derive(Default)]
pub struct Values {
    plain: Vec<u8>,
    definition: Vec<u8>,
    pub repetition: Vec<u8>,
    /// Unused bytes at the start of `plain` and `definition`. Unless their number differs by column, columns of one width
    /// fill at the same offsets of their memory pages, and keep pushing each other out of the cache.
    stagger: usize,
}

impl Values {
    pub fn clear(&mut self, column: usize) {
        self.stagger = if column < STAGGERED_COLUMNS { HEADROOM + column % 21 * 192 } else { 0 };
        self.plain.resize(self.stagger, 0);
        self.definition.resize(self.stagger, 0);
        self.repetition.clear();
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.plain.capacity() + self.definition.capacity() + self.repetition.capacity()
    }

    pub fn plain(&self) -> &[u8] {
        &self.plain[self.stagger..]
    }

    /// The plain values with `front` before them. This spoils them for any other use.
    pub fn plain_after(&mut self, front: &[u8]) -> &[u8] {
        let start = self.stagger.saturating_sub(front.len());
        self.plain.splice(start..self.stagger, front.iter().copied());
        &self.plain[start..]
    }

    pub fn definition(&self) -> &[u8] {
        &self.definition[self.stagger..]
    }

    /// For a top-level scalar, which has one level for each row. Added rows are null.
    pub fn set_rows(&mut self, rows: usize) {
        self.definition.resize(self.stagger + rows, 0);
    }

    #[inline(always)]
    pub fn define_row(&mut self, row: usize) {
        self.definition[self.stagger + row] = 1;
    }

    #[inline(always)]
    pub fn mark_nulls(&mut self, count: usize, repeated: bool) {
        self.definition.resize(self.definition.len() + count, 0);
        if repeated {
            self.repetition.resize(self.repetition.len() + count, 0);
        }
    }

    #[inline(always)]
    pub fn mark(&mut self, definition: u8, repetition: u8, repeated: bool) {
        self.definition.push(definition);
        if repeated {
            self.repetition.push(repetition);
        }
    }

    #[inline(always)]
    pub fn push_text(&mut self, text: &[u8]) {
        self.plain.extend_from_slice(&(text.len() as u32).to_le_bytes());
        self.plain.extend_from_slice(text);
    }

    #[inline(always)]
    pub fn take_text(&mut self, row: &mut &[u8]) {
        if let Some(&[length @ ..0x80, ref text @ ..]) = row.first_chunk::<65>() {
            let len = usize::from(length >> 1);
            self.plain.extend_from_slice(&(len as u32).to_le_bytes());
            append_first(&mut self.plain, text, len);
            *row = &row[1 + len..];
        } else {
            *row = self.take_long_text(row);
        }
    }

    #[inline(never)]
    fn take_long_text<'a>(&mut self, mut row: &'a [u8]) -> &'a [u8] {
        self.push_text(read_bytes(&mut row));
        row
    }

    /// Returns the rest of the row.
    #[inline(never)]
    pub fn take_time_as_text<'a>(&mut self, mut row: &'a [u8], zoned: bool) -> &'a [u8] {
        self.push_text(iso_time(read_long(&mut row), zoned).as_bytes());
        row
    }

    pub fn multiply_longs(&mut self, factor: i64) {
        for bytes in self.plain[self.stagger..].as_chunks_mut().0 {
            *bytes = i64::from_le_bytes(*bytes).saturating_mul(factor).to_le_bytes();
        }
    }

    /// Keeps the low `N` bytes.
    #[inline(always)]
    pub fn take_integer<const N: usize>(&mut self, row: &mut &[u8]) {
        self.plain.extend_from_slice(&read_long(row).to_le_bytes()[..N]);
    }

    /// Keeps the low `N` bytes, in the order of an integer column.
    #[inline(always)]
    pub fn take_small_decimal<const N: usize>(&mut self, row: &mut &[u8]) {
        self.plain.extend_from_slice(&read_decimal(row).to_le_bytes()[..N]);
    }

    #[inline(always)]
    pub fn take_large_decimal(&mut self, row: &mut &[u8]) {
        self.plain.extend_from_slice(&read_decimal(row).to_be_bytes());
    }

    /// For an integer that is the same in every row and mostly small.
    #[inline(always)]
    pub fn take_constant_long(&mut self, row: &mut &[u8]) {
        self.plain.extend_from_slice(&read_small(row).to_le_bytes());
    }

    #[inline(always)]
    pub fn take_fixed<const N: usize>(&mut self, row: &mut &[u8]) {
        self.plain.extend_from_slice(&row[..N]);
        *row = &row[N..];
    }
}

/// Splits strings in plain encoding. For each it gives the bytes from its start on, and how many of them it takes,
/// counting the four of its length.
#[inline(always)]
pub fn split_strings(mut plain: &[u8]) -> impl Iterator<Item = (&[u8], usize)> {
    std::iter::from_fn(move || {
        let len = 4 + u32::from_le_bytes(*plain.first_chunk()?) as usize;
        let onwards = plain;
        plain = plain.get(len..)?;
        Some((onwards, len))
    })
}

/// Reads a long that is mostly under 64 and not negative.
#[inline(always)]
pub fn read_small(row: &mut &[u8]) -> i64 {
    match row.split_first() {
        Some((byte, rest)) if byte & 0x81 == 0 => {
            *row = rest;
            i64::from(byte >> 1)
        }
        _ => read_long(row),
    }
}
