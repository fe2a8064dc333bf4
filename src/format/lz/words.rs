//! Finds the repeats in prose, by looking only where a word starts.
//!
//! A stretch of input goes through several short loops. In one long loop, each word would wait for its loads in turn.

use std::hint::select_unpredictable;

use wide::{u8x16, u8x32};

use super::sink::Sink;
use crate::bytes::zeroed;

/// The input that goes through the loops together. At most every second byte of it starts a word.
const STRETCH: usize = 2048;
const MAX_WORDS: usize = STRETCH / 2;
/// The bytes whose words are found at once.
const CHUNK: usize = 64;
/// A chunk of prose seldom has more words than this.
const WORDS_AT_ONCE: usize = 12;

const TABLE_BITS: u32 = 14;
const HASHED_BYTES: u32 = 5;
/// A word is compared with its source from this many bytes before it, for `COMPARED` bytes in all.
const LOOK_BACK: usize = 4;
const COMPARED: usize = 32;
const SHORTEST_MATCH: usize = 4;

pub struct WordMatcher {
    /// By hash: the low bits of the latest position that had it.
    table: Box<[u16; 1 << TABLE_BITS]>,
    words: Box<[Word; MAX_WORDS + WORDS_AT_ONCE]>,
    matches: Box<[Match; MAX_WORDS]>,
}

#[derive(Clone, Copy, Default)]
struct Word {
    at: u32,
    /// To the last word with its hash.
    distance: u32,
    /// A bit for each of the compared bytes that differs.
    differences: u32,
}

#[derive(Clone, Copy, Default)]
struct Match {
    start: u32,
    end: u32,
    distance: u32,
}

/// Whether the input is words throughout, about as long as English ones. On any other, this misses too many repeats.
pub fn is_prose(input: &[u8]) -> bool {
    const SAMPLES: usize = 128;
    let chunks = input.as_chunks::<CHUNK>().0;
    if chunks.len() < SAMPLES || u32::try_from(input.len()).is_err() {
        return false;
    }
    let sample = || chunks.iter().step_by(chunks.len() / SAMPLES).take(SAMPLES);
    let blanks: usize = sample().map(|chunk| bytecount::count(chunk, b' ')).sum();
    let wordless = || sample().filter(|chunk| word_starts(chunk, b' ').count_ones() < 3).count();
    (SAMPLES * CHUNK / 9..SAMPLES * CHUNK / 4).contains(&blanks) && wordless() <= SAMPLES / 20
}

impl Default for WordMatcher {
    fn default() -> Self {
        Self { table: zeroed(), words: zeroed(), matches: zeroed() }
    }
}

impl WordMatcher {
    /// `input` is under 4 GiB. The distance of a match is under 64 KiB.
    #[inline(never)]
    pub fn split(&mut self, input: &[u8], sink: &mut impl Sink) {
        self.table.fill(LOOK_BACK as u16);
        // The sink has had all before `done`.
        let (mut at, mut done) = (LOOK_BACK + 1, 0);
        while at + 2 * CHUNK <= input.len() {
            let chunks = (input.len() - CHUNK - at).min(STRETCH) / CHUNK;
            let count = self.list_words(input, at, chunks);
            self.look_up(input, count);
            self.compare(input, count);
            for &Match { start, end, distance } in self.choose(input, count, done) {
                sink.literals(&input[done..], start as usize - done);
                sink.repeat(distance, end - start);
                done = end as usize;
            }
            at = done.max(at + chunks * CHUNK);
        }
        sink.literals(&input[done..], input.len() - done);
    }

    #[inline(never)]
    fn list_words(&mut self, input: &[u8], from: usize, chunks: usize) -> usize {
        let mut count = 0;
        for (chunk, at) in input[from..].as_chunks().0[..chunks].iter().zip((from..).step_by(CHUNK)) {
            let mut starts = word_starts(chunk, input[at - 1]);
            let end = count + starts.count_ones() as usize;
            while count < end {
                for word in &mut self.words[count..count + WORDS_AT_ONCE] {
                    word.at = at as u32 + starts.trailing_zeros();
                    starts &= starts.wrapping_sub(1);
                }
                count += WORDS_AT_ONCE;
            }
            count = end;
        }
        count
    }

    #[inline(never)]
    fn look_up(&mut self, input: &[u8], count: usize) {
        const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15 << (64 - 8 * HASHED_BYTES);
        for word in &mut self.words[..count] {
            let bytes = u64::from_le_bytes(load(input, word.at as usize));
            let slot = &mut self.table[(bytes.wrapping_mul(MULTIPLIER) >> (64 - TABLE_BITS)) as usize];
            // An entry from over 64 KiB before gives some nearer place. That is as good as any, since it is compared.
            word.distance = (word.at as u16).wrapping_sub(std::mem::replace(slot, word.at as u16)).max(1).into();
        }
    }

    #[inline(never)]
    fn compare(&mut self, input: &[u8], count: usize) {
        for word in &mut self.words[..count] {
            let from = word.at as usize - LOOK_BACK;
            word.differences = !equal_bytes(input, from, from - word.distance as usize);
        }
    }

    /// Takes each word's match, less what earlier ones cover, if enough of it is left.
    #[inline(never)]
    fn choose(&mut self, input: &[u8], count: usize, mut last_end: usize) -> &[Match] {
        // By the differences before a word: how many equal bytes lead up to it.
        const EQUAL_BEFORE: [u8; 1 << LOOK_BACK] = [4, 3, 2, 2, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0];
        let mut chosen = 0;
        for &Word { at, distance, differences } in &self.words[..count] {
            let at = at as usize;
            let end = match differences >> LOOK_BACK {
                0 if at + COMPARED - LOOK_BACK <= last_end => continue,
                0 => at + match_len(input, at, at - distance as usize),
                later => at + later.trailing_zeros() as usize,
            };
            let start = last_end.max(at - usize::from(EQUAL_BEFORE[differences as usize % EQUAL_BEFORE.len()]));
            let is_long_enough = end >= start + SHORTEST_MATCH;
            self.matches[chosen % MAX_WORDS] = Match { start: start as u32, end: end as u32, distance };
            chosen += usize::from(is_long_enough);
            last_end = select_unpredictable(is_long_enough, end, last_end);
        }
        &self.matches[..chosen]
    }
}

/// A bit for each byte from `0` up that follows one below it, such as a blank or a comma.
#[inline(always)]
fn word_starts(chunk: &[u8; CHUNK], before: u8) -> u64 {
    let gaps = chunk.as_chunks().0.iter().rfold(0, |later, bytes| {
        let bytes = u8x16::from_array(*bytes);
        later << 16 | u64::from(bytes.min(u8x16::splat(b'0' - 1)).simd_eq(bytes).to_bitmask())
    });
    !gaps & (gaps << 1 | u64::from(before < b'0'))
}

/// A bit for each of `COMPARED` bytes.
#[inline(always)]
fn equal_bytes(input: &[u8], at: usize, source: usize) -> u32 {
    u8x32::from_array(load(input, at)).simd_eq(u8x32::from_array(load(input, source))).to_bitmask()
}

/// It stops short of the input's last bytes.
fn match_len(input: &[u8], at: usize, source: usize) -> usize {
    let (mut len, mut equal) = (0, COMPARED);
    while equal == COMPARED && at + len + COMPARED <= input.len() {
        equal = equal_bytes(input, at + len, source + len).trailing_ones() as usize;
        len += equal;
    }
    len
}

#[inline(always)]
fn load<const N: usize>(input: &[u8], at: usize) -> [u8; N] {
    input[at..at + N].try_into().expect("the length is N")
}
