//! Snappy's format: <https://github.com/google/snappy/blob/main/format_description.txt>.

use std::hint::select_unpredictable;

use super::sink::Sink;
use super::words::WordMatcher;
use crate::format::binary::write_varint;

const LITERALS: u32 = 0;
const NEAR_COPY: u32 = 1;
const FAR_COPY: u32 = 2;

#[derive(Default)]
pub struct SnappyEncoder {
    matcher: WordMatcher,
}

struct Elements<'a> {
    out: &'a mut [u8],
    len: usize,
}

impl SnappyEncoder {
    /// The room that `compress` needs. At worst, four bytes become a copy of three between two headers of literals.
    pub fn room_for(input_len: usize) -> usize {
        input_len + input_len / 8 + 64
    }

    /// Writes a whole stream, and returns its length. The input is under 4 GiB.
    #[inline(never)]
    pub fn compress(&mut self, input: &[u8], out: &mut [u8]) -> usize {
        let mut header = Vec::new();
        write_varint(input.len() as u64, &mut header);
        out[..header.len()].copy_from_slice(&header);
        let mut elements = Elements { out, len: header.len() };
        self.matcher.split(input, &mut elements);
        elements.len
    }
}

impl Sink for Elements<'_> {
    #[inline(always)]
    fn literals(&mut self, onwards: &[u8], len: usize) {
        match onwards.first_chunk::<32>() {
            Some(bytes) if len <= 32 => {
                let out = &mut self.out[self.len..self.len + 33];
                out[0] = (LITERALS | (len as u32).wrapping_sub(1) << 2) as u8;
                out[1..].copy_from_slice(bytes);
                self.len += usize::from(len > 0) + len;
            }
            _ => self.len += any_literals(&onwards[..len], &mut self.out[self.len..]),
        }
    }

    #[inline(always)]
    fn repeat(&mut self, distance: u32, mut len: u32) {
        loop {
            // One element copies up to 64 bytes, and what it leaves must be at least four.
            let part = if len > 64 { 60 } else { len };
            // Under 12 bytes from under 2 KiB away. As two comparisons, this would compile to a branch.
            let is_near = (part - 4) >> 3 | distance >> 11 == 0;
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

/// Returns how many bytes it wrote.
#[inline(never)]
fn any_literals(literals: &[u8], out: &mut [u8]) -> usize {
    let Some(last) = (literals.len() as u64).checked_sub(1) else { return 0 };
    // The lengths from 60 on say how many bytes hold the real one.
    let extra = if last < 60 { 0 } else { u64::from(last.ilog2() / 8 + 1) };
    let header = u64::from(LITERALS) | if extra == 0 { last << 2 } else { (59 + extra) << 2 | last << 8 };
    out[..8].copy_from_slice(&header.to_le_bytes());
    out[1 + extra as usize..][..literals.len()].copy_from_slice(literals);
    1 + extra as usize + literals.len()
}
