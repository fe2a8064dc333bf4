//! Streams one Snappy or LZ4 block. Their libraries unpack a block only whole, and a page can be hundreds of megabytes.

use std::io::{self, BufRead, Read};

use crate::bytes::window;
use crate::memory::KIB;
use crate::source::format::wire::{self, malformed};
use crate::source::object::read_buffered;

/// How far back a copy may reach. LZ4 cannot pass 64 KiB, and Snappy's usual compressors do not.
const HISTORY: usize = 128 * KIB;
const FULL: usize = HISTORY + 256 * KIB;
/// Room for the longest of Snappy's short elements, which are moved in steps of 16 bytes.
const SLACK: usize = 80;

pub struct Lz<R> {
    input: R,
    is_snappy: bool,
    buffer: Box<[u8]>,
    /// What is unpacked and not yet read.
    start: usize,
    end: usize,
    /// The bytes that are not yet unpacked.
    left: usize,
    literal: usize,
    copy: usize,
    distance: usize,
    /// The length in LZ4's token, while the rest of its copy is still to be read.
    token: Option<u8>,
}

impl<R: BufRead> Lz<R> {
    pub fn snappy(mut input: R) -> io::Result<Self> {
        let size = wire::unsigned(&mut input)? as usize;
        Ok(Self { is_snappy: true, ..Self::lz4(input, size) })
    }

    pub fn lz4(input: R, left: usize) -> Self {
        let buffer = vec![0; FULL + SLACK].into();
        Self { input, is_snappy: false, buffer, start: 0, end: 0, left, literal: 0, copy: 0, distance: 0, token: None }
    }

    pub fn into_inner(self) -> R {
        self.input
    }

    fn unpack(&mut self) -> io::Result<()> {
        if self.end > HISTORY {
            self.buffer.copy_within(self.end - HISTORY..self.end, 0);
            (self.start, self.end) = (HISTORY, HISTORY);
        }
        let goal = FULL.min(self.end.saturating_add(self.left));
        while self.end < goal {
            if self.literal > 0 {
                let len = self.literal.min(goal - self.end);
                self.input.read_exact(&mut self.buffer[self.end..][..len])?;
                (self.end, self.literal) = (self.end + len, self.literal - len);
            } else if self.copy > 0 {
                let len = self.copy.min(goal - self.end);
                if !(1..=self.end).contains(&self.distance) {
                    return Err(malformed());
                }
                repeat(&mut self.buffer, self.end, self.distance, len);
                (self.end, self.copy) = (self.end + len, self.copy - len);
            } else if self.is_snappy {
                let (used, end) = short_elements(self.input.fill_buf()?, &mut self.buffer, self.end, goal);
                self.input.consume(used);
                self.end = end;
                if end < goal {
                    self.snappy_element()?;
                }
            } else {
                self.lz4_element()?;
            }
        }
        self.left = self.left.checked_sub(self.end - self.start).ok_or_else(malformed)?;
        Ok(())
    }

    fn snappy_element(&mut self) -> io::Result<()> {
        let tag = usize::from(wire::byte(&mut self.input)?);
        match (tag & 3, tag >> 2) {
            (0, len @ ..60) => self.literal = len + 1,
            (0, len) => self.literal = self.little_endian(len - 59)? + 1,
            (1, _) => (self.copy, self.distance) = ((tag >> 2 & 7) + 4, tag >> 5 << 8 | self.little_endian(1)?),
            (kind, len) => (self.copy, self.distance) = (len + 1, self.little_endian(2 * (kind - 1))?),
        }
        Ok(())
    }

    fn lz4_element(&mut self) -> io::Result<()> {
        if let Some(len) = self.token.take() {
            self.distance = self.little_endian(2)?;
            self.copy = self.lz4_length(len)? + 4;
        } else {
            let token = wire::byte(&mut self.input)?;
            (self.literal, self.token) = (self.lz4_length(token >> 4)?, Some(token & 15));
        }
        Ok(())
    }

    fn lz4_length(&mut self, first: u8) -> io::Result<usize> {
        let (mut len, mut goes_on) = (usize::from(first), first == 15);
        while goes_on {
            let more = wire::byte(&mut self.input)?;
            (len, goes_on) = (len + usize::from(more), more == u8::MAX);
        }
        Ok(len)
    }

    fn little_endian(&mut self, bytes: usize) -> io::Result<usize> {
        (0..bytes).try_fold(0, |low, at| Ok(low | usize::from(wire::byte(&mut self.input)?) << (8 * at)))
    }
}

/// Unpacks Snappy's commonest elements until it meets another. Returns the input used, and the output's new end.
fn short_elements(input: &[u8], buffer: &mut [u8], mut end: usize, goal: usize) -> (usize, usize) {
    let mut used = 0;
    while end < goal
        && let Some(next) = input[used..].first_chunk::<SLACK>()
    {
        let (kind, high) = (next[0] & 3, usize::from(next[0] >> 2));
        if kind == 0 {
            match high {
                ..16 => buffer[end..end + 16].copy_from_slice(&next[1..17]),
                16..60 => buffer[end..end + 64].copy_from_slice(&next[1..65]),
                _ => break,
            }
            (used, end) = (used + high + 2, end + high + 1);
            continue;
        }
        let near = ((high & 7) + 4, high >> 3 << 8 | usize::from(next[1]));
        let far = (high + 1, usize::from(u16::from_le_bytes([next[1], next[2]])));
        let (len, distance) = std::hint::select_unpredictable(kind == 1, near, far);
        if kind == 3 || distance.wrapping_sub(1) >= end {
            break;
        }
        repeat(buffer, end, distance, len);
        (used, end) = (used + usize::from(kind) + 1, end + len);
    }
    (used, end)
}

/// A copy may overlap its own output. It may write up to 16 bytes too many.
#[inline(always)]
fn repeat(buffer: &mut [u8], end: usize, distance: usize, len: usize) {
    let mut at = end;
    while at < end + len {
        let chunk: [u8; 16] = window(buffer, at - distance);
        buffer[at..at + 16].copy_from_slice(&chunk);
        at += distance.min(16);
    }
}

impl<R: BufRead> BufRead for Lz<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.start == self.end {
            self.unpack()?;
        }
        Ok(&self.buffer[self.start..self.end])
    }

    fn consume(&mut self, amount: usize) {
        self.start += amount;
    }
}

impl<R: BufRead> Read for Lz<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        read_buffered(self, buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_stream_as_their_libraries_packed_them() {
        let (mut rng, mut text) = (fastrand::Rng::with_seed(2), vec![0]);
        while text.len() < 3 * FULL {
            let len = rng.usize(1..1 << rng.clone().usize(1..12));
            let distance = rng.usize(1..1 << rng.clone().usize(1..17)).min(text.len());
            let is_copy = rng.bool();
            (0..len).for_each(|_| text.push(if is_copy { text[text.len() - distance] } else { rng.u8(..) }));
        }
        let (snappy, lz4) = (snap::raw::Encoder::new().compress_vec(&text).unwrap(), lz4_flex::block::compress(&text));
        let in_pieces = |packed| io::BufReader::with_capacity(1000, packed);
        for mut stream in [Lz::snappy(in_pieces(&snappy[..])).unwrap(), Lz::lz4(in_pieces(&lz4[..]), text.len())] {
            let mut unpacked = Vec::new();
            stream.read_to_end(&mut unpacked).unwrap();
            assert!(unpacked == text);
        }
    }
}
