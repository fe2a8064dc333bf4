//! Snappy's format: <https://github.com/google/snappy/blob/main/format_description.txt>.

use std::hint::select_unpredictable;

use super::matcher::{BLOCK, Block, Matcher, Sink, load};
use crate::format::binary::write_varint;

/// Matches of four bytes cost as much time as any, and save a single byte.
const HASHED: u32 = 5;

const LITERALS: u32 = 0;
const NEAR_COPY: u32 = 1;
const FAR_COPY: u32 = 2;

#[derive(Default)]
pub struct SnappyEncoder {
    matcher: Matcher,
}

struct Elements<'a> {
    out: &'a mut [u8],
    len: usize,
}

/// Whether the input has a blank as often as prose does, and is not short. On any other input, `snap` is as fast or faster.
pub fn is_prose(input: &[u8]) -> bool {
    const SAMPLE: usize = 4096;
    let sample = input[input.len() / 2..].first_chunk::<SAMPLE>();
    sample.is_some_and(|sample| (SAMPLE / 10..SAMPLE / 4).contains(&bytecount::count(sample, b' ')))
}

impl SnappyEncoder {
    /// The room that `compress` needs. At worst, four bytes become a copy of three between two headers of literals.
    pub fn room_for(input_len: usize) -> usize {
        input_len + input_len / 8 + 64
    }

    /// Writes a whole stream, and returns its length.
    #[inline(never)]
    pub fn compress(&mut self, input: &[u8], out: &mut [u8]) -> usize {
        let mut header = Vec::new();
        write_varint(input.len() as u64, &mut header);
        out[..header.len()].copy_from_slice(&header);
        let mut elements = Elements { out, len: header.len() };
        for block in input.chunks(BLOCK) {
            self.matcher.split::<HASHED>(block, &mut elements);
        }
        elements.len
    }
}

impl Sink for Elements<'_> {
    #[inline(always)]
    fn literals(&mut self, block: &Block, from: usize, len: usize) {
        if len <= 32 {
            let out = &mut self.out[self.len..self.len + 33];
            out[0] = (LITERALS | (len as u32).wrapping_sub(1) << 2) as u8;
            out[1..].copy_from_slice(&load::<32>(block, from % BLOCK));
            self.len += usize::from(len > 0) + len;
            return;
        }
        // The lengths from 60 on say how many bytes hold the real one.
        let last = len as u32 - 1;
        let extra = if last < 60 { 0 } else { last.ilog2() / 8 + 1 };
        let header = LITERALS | if extra == 0 { last << 2 } else { (59 + extra) << 2 | last << 8 };
        self.out[self.len..self.len + 4].copy_from_slice(&header.to_le_bytes());
        self.len += 1 + extra as usize;
        self.out[self.len..self.len + len].copy_from_slice(&block[from..from + len]);
        self.len += len;
    }

    #[inline(always)]
    fn repeat(&mut self, distance: u32, mut len: u32) {
        loop {
            // One element copies up to 64 bytes, and what it leaves must be at least four.
            let part = if len > 64 { 60 } else { len };
            let is_near = (part < 12) & (distance < 2048);
            let near = NEAR_COPY | (part - 4) << 2 | distance >> 8 << 5;
            let element = select_unpredictable(is_near, near, FAR_COPY | (part - 1) << 2) | distance << 8;
            self.out[self.len..self.len + 4].copy_from_slice(&element.to_le_bytes());
            self.len += 3 - usize::from(is_near);
            len -= part;
            if len == 0 {
                return;
            }
        }
    }
}
