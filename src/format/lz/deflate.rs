//! Deflate's blocks with dynamic codes: <https://www.rfc-editor.org/rfc/rfc1951>.
//!
//! Literals, lengths and distances all become tokens of one shape, so that counting and writing them takes no branch.

use super::huffman::{Code, codes};
use super::matcher::{BLOCK, Matcher};
use super::sink::Sink;
use crate::bytes::{window, zeroed};

/// A deflate block ends at about this many tokens.
const BLOCK_TOKENS: usize = 1 << 16;
const LITERALS_AT_ONCE: usize = 16;

/// A token's kind, in its low bits, is a literal byte, `LENGTHS` + a length − 3, or `DISTANCES` + a distance's symbol.
/// The bits above the kind are a distance's extra bits.
type Token = u32;
const KIND_BITS: u32 = 10;
const KINDS: usize = 1 << KIND_BITS;
const LENGTHS: usize = 256;
const DISTANCES: usize = 512;

const END_OF_BLOCK: usize = 256;
const LITERAL_SYMBOLS: usize = 286;
const DISTANCE_SYMBOLS: usize = 30;

pub struct DeflateEncoder {
    matcher: Matcher,
    tokens: Box<[Token; BLOCK_TOKENS + LITERALS_AT_ONCE]>,
}

struct Tokens<'a, 'b> {
    tokens: &'a mut [Token; BLOCK_TOKENS + LITERALS_AT_ONCE],
    len: usize,
    out: &'a mut BitWriter<'b>,
}

/// How one kind of token is written: `len` bits, and then the token's own, which makes `total_len`.
#[derive(Clone, Copy, Default)]
#[repr(align(8))]
struct Spelling {
    bits: u32,
    len: u8,
    total_len: u8,
}

struct BitWriter<'a> {
    out: &'a mut [u8],
    /// The whole bytes that are written.
    len: usize,
    pending: u64,
    pending_len: u32,
}

impl Default for DeflateEncoder {
    fn default() -> Self {
        Self { matcher: Matcher::default(), tokens: zeroed() }
    }
}

impl DeflateEncoder {
    /// The room that `compress` needs. A literal averages at most 9 bits, and a match of four bytes at most 32.
    pub fn room_for(input_len: usize) -> usize {
        input_len + input_len / 4 + 1024
    }

    /// Writes blocks that end on a byte boundary and are not final, and returns their length.
    #[inline(never)]
    pub fn compress(&mut self, input: &[u8], out: &mut [u8]) -> usize {
        let mut out = BitWriter { out, len: 0, pending: 0, pending_len: 0 };
        let mut tokens = Tokens { tokens: &mut self.tokens, len: 0, out: &mut out };
        for block in input.chunks(BLOCK) {
            self.matcher.split(block, &mut tokens);
        }
        write_block(&tokens.tokens[..tokens.len], tokens.out);
        // An empty stored block, whose lengths start at a byte boundary.
        out.write(0, 3);
        out.write(0, (8 - out.pending_len) % 8);
        out.write(0xffff_0000, 32);
        out.len
    }
}

impl Tokens<'_, '_> {
    /// Stores all these tokens, and keeps the first `count`.
    #[inline(always)]
    fn push<const N: usize>(&mut self, tokens: [Token; N], count: usize) {
        if self.len >= BLOCK_TOKENS {
            write_block(&self.tokens[..self.len], self.out);
            self.len = 0;
        }
        self.tokens[self.len..self.len + N].copy_from_slice(&tokens);
        self.len += count;
    }
}

impl Sink for Tokens<'_, '_> {
    #[inline(always)]
    fn literals(&mut self, onwards: &[u8], mut len: usize) {
        let mut from = 0;
        loop {
            let count = len.min(LITERALS_AT_ONCE);
            self.push(window::<LITERALS_AT_ONCE>(onwards, from).map(Token::from), count);
            (from, len) = (from + count, len - count);
            if len == 0 {
                return;
            }
        }
    }

    #[inline(always)]
    fn repeat(&mut self, distance: u32, mut len: u32) {
        let (symbol, extra, _) = split_number::<2>(distance - 1);
        let distance = (DISTANCES as u32 + symbol) | extra << KIND_BITS;
        loop {
            // One match has up to 258 bytes, and what it leaves must be at least three.
            let part = if len > 258 { (len - 3).min(258) } else { len };
            self.push([LENGTHS as u32 + part - 3, distance], 2);
            len -= part;
            if len == 0 {
                return;
            }
        }
    }
}

/// A number's symbol, its extra bits and their count, in a scheme with `PER_WIDTH` symbols for each count of extra bits.
#[inline(always)]
fn split_number<const PER_WIDTH: u32>(number: u32) -> (u32, u32, u32) {
    let width = (number | PER_WIDTH).ilog2() - PER_WIDTH.ilog2();
    (PER_WIDTH * width + (number >> width), number & ((1 << width) - 1), width)
}

/// The same for a kind of token that is a literal or a length.
fn literal_symbol(kind: usize) -> (usize, u32, u32) {
    match kind {
        ..LENGTHS => (kind, 0, 0),
        // The longest match has a symbol to itself.
        _ if kind == DISTANCES - 1 => (LITERAL_SYMBOLS - 1, 0, 0),
        _ => {
            let (symbol, extra, width) = split_number::<4>((kind - LENGTHS) as u32);
            (END_OF_BLOCK + 1 + symbol as usize, extra, width)
        }
    }
}

#[inline(never)]
fn write_block(tokens: &[Token], out: &mut BitWriter) {
    let mut counts = [0; KINDS];
    tokens.iter().for_each(|token| counts[*token as usize % KINDS] += 1);
    let mut literal_counts = [0; LITERAL_SYMBOLS];
    (0..DISTANCES).for_each(|kind| literal_counts[literal_symbol(kind).0] += counts[kind]);
    literal_counts[END_OF_BLOCK] = 1;
    let literals = codes(literal_counts, 15);
    let distances: [Code; DISTANCE_SYMBOLS] = codes(std::array::from_fn(|symbol| counts[DISTANCES + symbol]), 15);
    write_header(&literals, &distances, out);

    let mut spellings = [Spelling::default(); KINDS];
    for (kind, spelling) in spellings[..DISTANCES].iter_mut().enumerate() {
        let (symbol, extra, width) = literal_symbol(kind);
        let (Code { bits, len }, total_len) = (literals[symbol], literals[symbol].len + width as u8);
        *spelling = Spelling { bits: u32::from(bits) | extra << len, len: total_len, total_len };
    }
    for (symbol, Code { bits, len }) in distances.into_iter().enumerate() {
        let width = (symbol as u8 / 2).saturating_sub(1);
        spellings[DISTANCES + symbol] = Spelling { bits: bits.into(), len, total_len: len + width };
    }
    let spell = |token: Token| {
        let Spelling { bits, len, total_len } = spellings[token as usize % KINDS];
        (u64::from(bits | token >> KIND_BITS << len), u32::from(total_len))
    };
    // A copy stays in registers.
    let mut local = BitWriter { out: &mut *out.out, ..*out };
    let (pairs, last) = tokens.as_chunks();
    for [(first, first_len), (second, second_len)] in pairs.iter().map(|pair: &[Token; 2]| pair.map(spell)) {
        local.write(first | second << first_len, first_len + second_len);
    }
    last.iter().map(|token| spell(*token)).for_each(|(bits, len)| local.write(bits, len));
    local.write_code(literals[END_OF_BLOCK]);
    (out.len, out.pending, out.pending_len) = (local.len, local.pending, local.pending_len);
}

/// Gives the length of every code. The symbols for runs of lengths go unused, since they would save about 0.1%.
fn write_header(literals: &[Code], distances: &[Code], out: &mut BitWriter) {
    const NOT_FINAL_AND_DYNAMIC: u64 = 0b100;
    const ORDER: [usize; 19] = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];
    let lens = || literals.iter().chain(distances).map(|code| usize::from(code.len));
    let mut counts = [0; ORDER.len()];
    lens().for_each(|len| counts[len] += 1);
    let len_codes = codes(counts, 7);
    out.write(NOT_FINAL_AND_DYNAMIC, 3);
    out.write(literals.len() as u64 - 257, 5);
    out.write(distances.len() as u64 - 1, 5);
    out.write(ORDER.len() as u64 - 4, 4);
    ORDER.iter().for_each(|symbol| out.write(len_codes[*symbol].len.into(), 3));
    lens().for_each(|len| out.write_code(len_codes[len]));
}

impl BitWriter<'_> {
    /// Takes up to 56 bits.
    #[inline(always)]
    fn write(&mut self, bits: u64, len: u32) {
        self.pending |= bits << self.pending_len;
        self.pending_len += len;
        self.out[self.len..self.len + 8].copy_from_slice(&self.pending.to_le_bytes());
        self.len += self.pending_len as usize / 8;
        self.pending >>= self.pending_len & !7;
        self.pending_len %= 8;
    }

    #[inline(always)]
    fn write_code(&mut self, code: Code) {
        self.write(code.bits.into(), code.len.into());
    }
}
