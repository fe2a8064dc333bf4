//! Unpacks Snappy as it is downloaded, which no library does:
//! <https://github.com/google/snappy/blob/main/format_description.txt>.
//!
//! Nearly every encoder packs each 64 KiB by itself. The format does not promise that, and this fails on any other stream.

use std::hint::select_unpredictable;
use std::io::{self, BufRead, Read};
use std::ops::Range;

use crate::bytes::{window, zeroed};
use crate::memory::KIB;
use crate::source::fetch::read_buffered;
use crate::source::format::typed::wire::{self, malformed};

const BLOCK: usize = 64 * KIB;
/// More than an encoder makes of one block.
const MAX_PACKED_BLOCK: usize = BLOCK + BLOCK / 4;
/// Packed bytes lie from here on, behind the unpacked block. In one buffer, literals and copies are moved alike.
const PACKED: usize = BLOCK + SHORT;
const PACKED_END: usize = 512 * KIB;
/// An element of up to this many bytes is moved as one fixed size, with no branch on its kind.
const SHORT: usize = 16;
pub const BUFFER_SIZE: usize = PACKED_END + 2 * SHORT;

pub struct SnappyReader<R> {
    input: R,
    buffer: Box<[u8; BUFFER_SIZE]>,
    unpacked: Range<usize>,
    packed: Range<usize>,
    /// The bytes that are still to be unpacked.
    left: usize,
}

impl<R: Read> SnappyReader<R> {
    /// `size` is that of the unpacked bytes.
    pub fn new(input: R, size: usize) -> io::Result<Self> {
        let mut reader = Self { input, buffer: zeroed(), unpacked: 0..0, packed: PACKED..PACKED, left: size };
        reader.read_packed()?;
        let mut rest = &reader.buffer[reader.packed.clone()];
        if wire::unsigned(&mut rest)? != size as u64 {
            return Err(malformed());
        }
        reader.packed.start = reader.packed.end - rest.len();
        Ok(reader)
    }

    fn read_packed(&mut self) -> io::Result<()> {
        self.buffer.copy_within(self.packed.clone(), PACKED);
        let kept_end = PACKED + self.packed.len();
        let mut room = &mut self.buffer[kept_end..PACKED_END];
        let len = io::copy(&mut self.input.by_ref().take(room.len() as u64), &mut room)?;
        self.packed = PACKED..kept_end + len as usize;
        Ok(())
    }

    #[inline(never)]
    fn unpack_block(&mut self) -> io::Result<()> {
        if self.packed.len() < MAX_PACKED_BLOCK {
            self.read_packed()?;
        }
        let (buffer, size, packed_end) = (&mut *self.buffer, self.left.min(BLOCK), self.packed.end.min(PACKED_END));
        let (mut at, mut done) = (self.packed.start, 0);
        while done < size && at < packed_end {
            let (tag, after) = (usize::from(buffer[at]), u32::from_le_bytes(window(buffer, at + 1)) as usize);
            let (kind, high_bits) = (tag % 4, tag / 4);
            let (is_literal, is_near) = (kind == 0, kind == 1);
            let len = select_unpredictable(is_near, high_bits % 8 + 4, high_bits + 1);
            let distance = select_unpredictable(is_near, (high_bits / 8) << 8 | after & 0xff, after & 0xffff);
            let source = select_unpredictable(is_literal, at + 1, done.wrapping_sub(distance));
            // A copy that overlaps itself, or reaches before the block, has an end that is not in `..=done`.
            let source_limit = select_unpredictable(is_literal, packed_end, done);
            if len <= SHORT && kind != 3 && source < PACKED_END && source + len <= source_limit {
                buffer.copy_within(source..source + SHORT, done);
                (at, done) = (at + 1 + select_unpredictable(is_literal, high_bits + 1, kind), done + len);
                continue;
            }
            (at, done) = match kind {
                0 => long_literal(buffer, at, done, high_bits, after),
                3 => any_copy(buffer, done, len, after).map(|done| (at + 5, done)),
                _ => any_copy(buffer, done, len, distance).map(|done| (at + 1 + kind, done)),
            }
            .ok_or_else(malformed)?;
        }
        if done != size || at > packed_end || (size == self.left && at < packed_end) {
            return Err(malformed());
        }
        (self.unpacked, self.packed.start, self.left) = (0..size, at, self.left - size);
        Ok(())
    }
}

/// Returns the next places in the packed and the unpacked bytes. `after` is what follows the tag.
#[inline(never)]
fn long_literal(buffer: &mut [u8], at: usize, done: usize, high_bits: usize, after: usize) -> Option<(usize, usize)> {
    // The lengths from 60 on say how many bytes hold the real one.
    let extra = high_bits.saturating_sub(59);
    let len = 1 + if extra == 0 { high_bits } else { after & ((1 << (8 * extra)) - 1) };
    let (unpacked, packed) = buffer.split_at_mut(PACKED);
    unpacked.get_mut(done..done + len)?.copy_from_slice(packed[at + 1 + extra - PACKED..].get(..len)?);
    Some((at + 1 + extra + len, done + len))
}

/// Returns the next place in the unpacked bytes.
#[inline(never)]
fn any_copy(buffer: &mut [u8], mut done: usize, len: usize, distance: usize) -> Option<usize> {
    let (source, end) = (done.checked_sub(distance).filter(|_| distance > 0)?, done + len);
    while done < end && end <= BLOCK {
        let part = (end - done).min(done - source);
        buffer.copy_within(source..source + part, done);
        done += part;
    }
    (done == end).then_some(end)
}

impl<R: Read> BufRead for SnappyReader<R> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.unpacked.is_empty() && self.left > 0 {
            self.unpack_block()?;
        }
        Ok(&self.buffer[self.unpacked.clone()])
    }

    #[inline]
    fn consume(&mut self, amount: usize) {
        self.unpacked.start += amount;
    }
}

impl<R: Read> Read for SnappyReader<R> {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        read_buffered(self, buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::mixed_input;

    fn unpack(packed: &[u8], size: usize) -> io::Result<Vec<u8>> {
        let mut unpacked = Vec::new();
        SnappyReader::new(packed, size)?.read_to_end(&mut unpacked).map(|_| unpacked)
    }

    #[test]
    fn what_the_library_packed_is_read_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..60 {
            let input = mixed_input(rng.usize(..1_500_000) >> rng.u8(..16), &mut rng);
            assert!(unpack(&snap::raw::Encoder::new().compress_vec(&input).unwrap(), input.len()).unwrap() == input);
        }
    }

    #[test]
    fn a_damaged_stream_is_refused_or_read_as_the_library_reads_it() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..1000 {
            let input = mixed_input(1 + (rng.usize(..140_000) >> rng.u8(..12)), &mut rng);
            let mut packed = snap::raw::Encoder::new().compress_vec(&input).unwrap();
            let at = rng.usize(..packed.len());
            if rng.u8(..8) == 0 {
                packed.truncate(at)
            } else {
                packed[at] = rng.u8(..)
            }
            if let Ok(unpacked) = unpack(&packed, input.len()) {
                assert!(snap::raw::Decoder::new().decompress_vec(&packed).unwrap() == unpacked);
            }
        }
    }
}
