//! JSON strings: finding their ends, and decoding their escapes.

use std::borrow::Cow;

use wide::u8x16;

use crate::bytes::{append_first, append_prefix, window};

/// Enough of the input for any short value. Its fixed size spares the checks of bounds.
pub type Lookahead = [u8; 80];

/// A valid JSON string as it was written, without its quotes.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    /// The input from the string's first byte on. It runs past the string, which allows copies of a fixed size.
    onwards: &'a [u8],
    len: usize,
    pub escaped: bool,
}

impl std::fmt::Debug for Text<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.to_text().fmt(f)
    }
}

impl<'a> Text<'a> {
    #[inline(always)]
    pub(super) fn new(onwards: &'a [u8], len: usize, escaped: bool) -> Self {
        Self { onwards, len, escaped }
    }

    #[inline(always)]
    pub fn raw(&self) -> &'a [u8] {
        &self.onwards[..self.len]
    }

    /// Where it lies in memory, which no other text of the same input does.
    #[inline(always)]
    pub fn place(&self) -> usize {
        self.onwards.as_ptr().addr()
    }

    #[inline(always)]
    pub fn append_raw(&self, out: &mut Vec<u8>) {
        append_prefix(out, self.onwards, self.len);
    }

    /// The UTF-8 that the string stands for, decoded into `buffer` if it has escapes.
    #[inline(always)]
    pub fn decoded_in<'b>(&self, buffer: &'b mut Vec<u8>) -> &'b [u8]
    where
        'a: 'b,
    {
        self.checked_in(buffer).0
    }

    /// Like `decoded_in`, and tells whether the UTF-8 is exact. It is not if the string has a lone surrogate.
    #[inline(always)]
    pub fn checked_in<'b>(&self, buffer: &'b mut Vec<u8>) -> (&'b [u8], bool)
    where
        'a: 'b,
    {
        if !self.escaped {
            return (self.raw(), true);
        }
        let is_exact = self.unescape(buffer);
        (buffer, is_exact)
    }

    #[inline(always)]
    pub fn decoded(&self) -> Cow<'a, [u8]> {
        if !self.escaped {
            return Cow::Borrowed(self.raw());
        }
        let mut decoded = Vec::new();
        self.unescape(&mut decoded);
        Cow::Owned(decoded)
    }

    pub fn to_text(&self) -> String {
        String::from_utf8_lossy(&self.decoded()).into_owned()
    }

    /// Replaces the content of `out`, and returns whether it is exact.
    fn unescape(&self, out: &mut Vec<u8>) -> bool {
        out.clear();
        out.reserve(self.len + 72);
        decode(self.onwards, out).is_some_and(|(_, is_exact)| is_exact)
    }
}

/// A bit for each quote, backslash and control character among 16, 32, 48 or 64 bytes.
#[inline(always)]
pub(super) fn string_stops<const N: usize>(bytes: &[u8; N]) -> u64 {
    bytes.as_chunks().0.iter().rfold(0, |later, chunk| {
        let chunk = u8x16::from_array(*chunk);
        // XOR with 2 swaps the quote (0x22) and the blank (0x20), so one comparison finds it with the control characters.
        let swapped = chunk ^ u8x16::splat(2);
        let stops = swapped.min(u8x16::splat(b' ')).simd_eq(swapped) | chunk.simd_eq(u8x16::splat(b'\\'));
        later << 16 | u64::from(stops.to_bitmask())
    })
}

/// The length of the string that these bytes start with, if that is under 64 and it has no escapes.
#[inline(always)]
pub fn short_string(ahead: &Lookahead) -> Option<usize> {
    let text: &[u8; 64] = ahead.strip_prefix(b"\"")?.first_chunk()?;
    let len = match string_stops(&window::<16>(text, 0)) {
        0 => string_stops(text).trailing_zeros(),
        stops => stops.trailing_zeros(),
    };
    (*text.get(len as usize)? == b'"').then_some(len as usize)
}

/// Checks a string from after its opening quote, and appends its UTF-8. Returns what follows the closing quote, and
/// whether the UTF-8 is exact.
pub(super) fn decode<'a>(mut rest: &'a [u8], out: &mut Vec<u8>) -> Option<(&'a [u8], bool)> {
    let mut is_exact = true;
    loop {
        let chunk = window::<64>(rest, 0);
        let stops = string_stops(&chunk);
        if stops == 0 {
            out.extend_from_slice(&chunk);
            rest = &rest[64..];
            continue;
        }
        let plain = stops.trailing_zeros() as usize;
        append_first(out, &chunk, plain);
        rest = match &rest[plain..] {
            [b'"', after @ ..] => return Some((after, is_exact)),
            units @ [b'\\', b'u', ..] => decode_units(units, out, &mut is_exact)?,
            [b'\\', letter, after @ ..] => {
                out.push(escaped_byte(*letter)?);
                after
            }
            _ => return None,
        };
    }
}

/// Decodes a run of `\u` escapes, and returns what follows. A lone surrogate becomes U+FFFD, which is not exact.
#[inline(never)]
fn decode_units<'a>(mut rest: &'a [u8], out: &mut Vec<u8>, is_exact: &mut bool) -> Option<&'a [u8]> {
    // Gathering them first spares the vector's checks for each one.
    let (mut run, mut len) = ([0; 72], 0);
    while len < 64
        && let &[b'\\', b'u', ..] = rest
    {
        let &[_, _, a, b, c, d, next] = rest.first_chunk()?;
        let (unit, three_bytes) = code_unit([a, b, c, d])?;
        let (utf8, width) = match unit {
            0x80..0x800 => (three_bytes >> 8 | 0x40, 2),
            0x800..0xd800 | 0xe000.. => (three_bytes, 3),
            _ => {
                let decoded = ascii_or_pair(unit, &rest[6..]);
                *is_exact &= decoded.is_some();
                let character = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
                len += character.encode_utf8(&mut run[len..]).len();
                rest = &rest[6 * character.len_utf16()..];
                continue;
            }
        };
        // The blank after a word is taken along without a branch, which could not be predicted.
        let blank = usize::from(next == b' ');
        run[len..len + 4].copy_from_slice(&utf8.to_le_bytes());
        (len, rest) = (len + width + blank, &rest[6 + blank..]);
    }
    append_first(out, &run, len);
    Some(rest)
}

/// The character that starts with this unit, or `None` for a lone surrogate.
fn ascii_or_pair(unit: u16, after: &[u8]) -> Option<char> {
    let second = after.strip_prefix(b"\\u").and_then(|hex| code_unit(*hex.first_chunk()?));
    let units = [unit, second.map_or(0, |(unit, _)| unit)];
    char::decode_utf16(units).next()?.ok()
}

/// What a backslash and this letter stand for.
#[inline(always)]
pub(super) fn escaped_byte(letter: u8) -> Option<u8> {
    const BYTES: [u8; 256] = {
        let (mut bytes, letters, meanings) = ([0; 256], br#""\/bfnrt"#, b"\"\\/\x08\x0c\n\r\t");
        let mut at = 0;
        while at < letters.len() {
            bytes[letters[at] as usize] = meanings[at];
            at += 1;
        }
        bytes
    };
    Some(BYTES[usize::from(letter)]).filter(|byte| *byte != 0)
}

/// The value of four hex digits, and the same as three bytes of UTF-8 and a blank.
#[inline(always)]
pub(super) fn code_unit(hex: [u8; 4]) -> Option<(u16, u32)> {
    // What each digit adds to both, by its place. Branches on the digits of real text could not be predicted.
    static SHARES: [[i64; 256]; 4] = {
        let (mut shares, mut entry) = ([[-1; 256]; 4], 0);
        while entry < 4 * 256 {
            if let Some(digit) = (entry as u8 as char).to_digit(16) {
                let unit = digit << (12 - entry / 256 * 4);
                let utf8 = [0xe0 | (unit >> 12) as u8, 0x80 | (unit >> 6) as u8 & 0x3f, 0x80 | unit as u8 & 0x3f, b' '];
                shares[entry / 256][entry % 256] = (unit as i64) << 32 | u32::from_le_bytes(utf8) as i64;
            }
            entry += 1;
        }
        shares
    };
    let both = hex.iter().zip(&SHARES).fold(0, |both, (digit, shares)| both | shares[usize::from(*digit)]);
    (both >= 0).then_some(((both >> 32) as u16, both as u32))
}
