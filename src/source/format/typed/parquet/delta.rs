//! Checks the lengths in a page of delta-encoded byte arrays, before the library decodes it.
//!
//! The library makes room for as many lengths as a page claims. It also copies each value's shared prefix, so a small
//! page can stand for gigabytes.

use std::io::{self, BufRead};

use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;

use crate::bytes::window;
use crate::source::format::typed::wire::{self, malformed};

/// The bytes that the page's values repeat from the value before. It is 0 for other encodings.
pub fn shared_prefix_size(page: &Page, leaf: &ColumnDescriptor) -> io::Result<usize> {
    if !matches!(page.encoding(), Encoding::DELTA_LENGTH_BYTE_ARRAY | Encoding::DELTA_BYTE_ARRAY) {
        return Ok(0);
    }
    let (mut rest, count) = (&page.buffer()[..], page.num_values() as usize);
    if let Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } = page {
        wire::take(&mut rest, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)?;
    } else {
        for _ in [leaf.max_rep_level(), leaf.max_def_level()].into_iter().filter(|level| *level > 0) {
            let size = u32::from_le_bytes(wire::array(&mut rest)?);
            wire::take(&mut rest, size as usize)?;
        }
    }
    // A page of nulls may end after its levels.
    if rest.is_empty() {
        return Ok(0);
    }
    let prefixes = if page.encoding() == Encoding::DELTA_BYTE_ARRAY { read_deltas(&mut rest, count)? } else { vec![] };
    read_deltas(&mut rest, count)?;
    Ok(prefixes.into_iter().map(|len| len as usize).sum())
}

/// Reads up to `most` numbers in the encoding DELTA_BINARY_PACKED.
fn read_deltas(input: &mut impl BufRead, most: usize) -> io::Result<Vec<u32>> {
    const MAX_BLOCK: u64 = 1 << 20;
    let (block, parts, count) = (wire::unsigned(input)?, wire::unsigned(input)?, wire::unsigned(input)? as usize);
    if block > MAX_BLOCK || !(1..=block).contains(&parts) || count > most {
        return Err(malformed());
    }
    let (part_len, mut widths, mut packed) = ((block / parts) as usize, vec![0; parts as usize], Vec::new());
    let mut last = wire::signed(input)? as u32;
    let mut numbers = vec![last; count.min(1)];
    while numbers.len() < count {
        let least = wire::signed(input)? as u32;
        input.read_exact(&mut widths)?;
        for width in widths.iter().take((count - numbers.len()).div_ceil(part_len)) {
            let width = usize::from(*width);
            packed.resize(if width <= 32 { part_len * width / 8 } else { return Err(malformed()) }, 0);
            input.read_exact(&mut packed)?;
            for at in 0..part_len.min(count - numbers.len()) {
                last = last.wrapping_add(least).wrapping_add(unpack(&packed, at, width));
                numbers.push(last);
            }
        }
    }
    Ok(numbers)
}

/// One of the numbers that are packed with `width` bits each.
#[inline(always)]
pub fn unpack(packed: &[u8], at: usize, width: usize) -> u32 {
    (u64::from_le_bytes(window(packed, at * width / 8)) >> (at * width % 8) & ((1 << width) - 1)) as u32
}
