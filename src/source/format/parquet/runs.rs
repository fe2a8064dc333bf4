//! The encodings of levels, dictionary indices and lengths, as far as cutting a page needs them.

use std::io::{self, BufRead};

use bytes::{Buf, Bytes};

use crate::bytes::window;
use crate::source::format::wire::{self, malformed};

/// Numbers of one width, in runs that are either repeats or packed bits.
pub struct Runs {
    bytes: Bytes,
    width: usize,
    /// The run at hand, and how far it is read.
    run: Bytes,
    is_packed: bool,
    len: usize,
    at: usize,
}

impl Runs {
    pub fn new(bytes: Bytes, width: usize) -> Self {
        Self { bytes, width, run: Bytes::new(), is_packed: false, len: 0, at: 0 }
    }

    #[inline]
    pub fn next(&mut self) -> io::Result<u32> {
        if self.width == 0 {
            return Ok(0);
        }
        while self.at == self.len {
            self.open_run()?;
        }
        self.at += 1;
        Ok(unpack(&self.run, if self.is_packed { self.at - 1 } else { 0 }, self.width))
    }

    fn open_run(&mut self) -> io::Result<()> {
        let mut rest = &self.bytes[..];
        let header = wire::unsigned(&mut rest)? as u32 as usize;
        self.bytes.advance(self.bytes.len() - rest.len());
        (self.is_packed, self.at) = (header & 1 == 1, 0);
        let size = if self.is_packed { header / 2 * self.width } else { self.width.div_ceil(8) };
        self.len = if self.is_packed { header / 2 * 8 } else { header / 2 };
        self.run = self.bytes.split_to(size.min(self.bytes.len()));
        Ok(())
    }
}

/// Appends levels as a page of the first version has them.
pub fn write_levels(page: &mut Vec<u8>, levels: &[u8]) {
    // The most repeats whose header takes one byte.
    const MAX_RUN: usize = 63;
    let start = page.len() + 4;
    page.resize(start, 0);
    for run in levels.chunk_by(|a, b| a == b).flat_map(|run| run.chunks(MAX_RUN)) {
        page.extend_from_slice(&[2 * run.len() as u8, run[0]]);
    }
    let size = (page.len() - start) as u32;
    page[start - 4..start].copy_from_slice(&size.to_le_bytes());
}

/// Reads up to `most` numbers in the encoding DELTA_BINARY_PACKED.
pub fn read_deltas(input: &mut impl BufRead, most: usize) -> io::Result<Vec<u32>> {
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

#[inline(always)]
fn unpack(packed: &[u8], at: usize, width: usize) -> u32 {
    (u64::from_le_bytes(window(packed, at * width / 8)) >> (at * width % 8) & ((1 << width) - 1)) as u32
}
