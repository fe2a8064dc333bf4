//! Finds the repeats in a block of any input.

use wide::u8x16;

use super::sink::Sink;
use crate::bytes::zeroed;

/// Matches stay within a block of this size.
pub const BLOCK: usize = 1 << 19;
/// The greatest distance of a match, which is deflate's.
const WINDOW: usize = 1 << 15;
/// Every second byte of a stretch is probed, which gives a bit of one word to each probe.
const STRETCH: usize = 2 * PROBES;
const PROBES: usize = 64;
const TABLE_BITS: u32 = 15;
/// Shorter matches seldom take fewer bits than their literals, and are found only by chance.
const HASHED_BYTES: u32 = 6;
const SHORTEST_MATCH: usize = 4;

/// The slack allows loads of a fixed size. With that, and positions taken modulo `BLOCK`, few bounds need a check.
type Block = [u8; BLOCK + 2 * STRETCH];
/// By hash: the low bits of the latest position that had it.
type Table = [u16; 1 << TABLE_BITS];

pub struct Matcher {
    block: Box<Block>,
    table: Box<Table>,
}

impl Default for Matcher {
    fn default() -> Self {
        Self { block: zeroed(), table: zeroed() }
    }
}

impl Matcher {
    /// `input` has at most `BLOCK` bytes.
    #[inline(always)]
    pub fn split(&mut self, input: &[u8], sink: &mut impl Sink) {
        self.block[..input.len()].copy_from_slice(input);
        self.table.fill(0);
        // What the block holds past `len` is left from earlier input.
        let (block, table, len) = (&*self.block, &mut *self.table, input.len());
        // The sink has had all before `done`. The first byte has nothing before it to repeat.
        let (mut done, mut start) = (0, 1);
        let mut sources = [0; PROBES];
        while start + SHORTEST_MATCH <= len {
            let probes = ((len - SHORTEST_MATCH - start) / 2 + 1).min(PROBES);
            let mut found = probe(block, start % BLOCK, table, &mut sources) & u64::MAX >> (PROBES - probes);
            while found != 0 {
                let probe = found.trailing_zeros() as usize;
                let (at, source) = (start % BLOCK + 2 * probe, sources[probe] as usize % BLOCK);
                let matched = match_len(block, at, source, len);
                // The match may start at the byte before, which was not probed.
                let before = |position: usize| block[position.wrapping_sub(1) % BLOCK];
                let first = at - usize::from((at > done) & (source > 0) & (before(at) == before(source)));
                sink.literals(&block[done % BLOCK..], first - done);
                done = len.min(at + matched);
                sink.repeat((at - source) as u32, (done - first) as u32);
                match (2 * probe + 1 + matched) / 2 {
                    next @ ..PROBES => found &= u64::MAX << next,
                    _ => break,
                }
            }
            start = done.max(start + STRETCH);
        }
        sink.literals(&block[done..], len - done);
    }
}

/// Enters a stretch into the table. Returns a bit for each probe whose four bytes are also found at its source.
#[inline(always)]
fn probe(block: &Block, start: usize, table: &mut Table, sources: &mut [u32; PROBES]) -> u64 {
    let slot = |bytes: u64| {
        (bytes.wrapping_mul(0x9e37_79b9_7f4a_7c15 << (64 - 8 * HASHED_BYTES)) >> (64 - TABLE_BITS)) as usize
    };
    let mut found = 0;
    for (probe, source) in sources.iter_mut().enumerate() {
        let at = start + 2 * probe;
        let bytes = u64::from_le_bytes(load(block, at));
        let latest = std::mem::replace(&mut table[slot(bytes)], at as u16);
        table[slot(bytes >> 8)] = (at + 1) as u16;
        // An entry from before the window gives some place within it. That is as good as any, since it is compared.
        *source = (at - 1 - (at - 1).wrapping_sub(latest.into()) % WINDOW) as u32;
        let earlier = u32::from_le_bytes(load(block, *source as usize % BLOCK));
        found = 2 * found + u64::from(earlier == bytes as u32);
    }
    found.reverse_bits()
}

/// It may reach a little past `len`.
#[inline(always)]
fn match_len(block: &Block, at: usize, source: usize, len: usize) -> usize {
    let equal_from = |offset: usize| {
        let [ahead, earlier] = [at, source].map(|position| u8x16::from_array(load(block, position + offset)));
        ahead.simd_eq(earlier).to_bitmask().trailing_ones() as usize
    };
    let (mut matched, mut last) = (0, equal_from(0));
    while last == 16 && at + matched < len {
        matched += 16;
        last = equal_from(matched);
    }
    matched + last
}

#[inline(always)]
fn load<const N: usize>(block: &Block, at: usize) -> [u8; N] {
    *block[at..].first_chunk().expect("a block has slack")
}
