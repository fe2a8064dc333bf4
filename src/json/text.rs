use std::borrow::Cow;

use wide::u8x32;

use super::{append_prefix, window};

/// A valid JSON string as it was written, without its quotes.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    /// Runs on past the string, which allows copies of fixed size.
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
        if !self.escaped {
            return self.raw();
        }
        buffer.clear();
        self.unescape(buffer);
        buffer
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

    /// A lone surrogate becomes U+FFFD.
    fn unescape(&self, out: &mut Vec<u8>) {
        let mut at = 0;
        while at < self.len {
            if self.onwards[at] != b'\\' {
                let backslashes = u8x32::from_array(window(self.onwards, at)).simd_eq(u8x32::splat(b'\\')).to_bitmask();
                let plain = (backslashes.trailing_zeros() as usize).min(self.len - at);
                append_prefix(out, &self.onwards[at..], plain);
                at += plain;
                continue;
            }
            let Some(unit) = self.unit_at(at) else {
                out.push(match self.onwards[at + 1] {
                    b'b' => 8,
                    b'f' => 12,
                    b'n' => b'\n',
                    b'r' => b'\r',
                    b't' => b'\t',
                    literal => literal,
                });
                at += 2;
                continue;
            };
            at += 6;
            let mut code = unit;
            if let (0xd800..0xdc00, Some(low @ 0xdc00..0xe000)) = (unit, self.unit_at(at)) {
                code = 0x10000 + ((unit - 0xd800) << 10) + (low - 0xdc00);
                at += 6;
            }
            let mut utf8 = [0; 4];
            let len = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut utf8).len();
            out.extend_from_slice(&utf8);
            out.truncate(out.len() - 4 + len);
        }
    }

    #[inline(always)]
    fn unit_at(&self, at: usize) -> Option<u32> {
        match window::<6>(self.onwards, at) {
            [b'\\', b'u', hex @ ..] => code_unit(hex),
            _ => None,
        }
    }
}

#[inline(always)]
pub(super) fn code_unit(hex: [u8; 4]) -> Option<u32> {
    // A table, since branches on the digits of real text cannot be predicted.
    const VALUES: [i32; 256] = {
        let mut values = [-1; 256];
        let mut byte = 0;
        while byte < 256 {
            if let Some(digit) = (byte as u8 as char).to_digit(16) {
                values[byte] = digit as i32;
            }
            byte += 1;
        }
        values
    };
    hex.iter().fold(0, |unit, &digit| unit << 4 | VALUES[usize::from(digit)]).try_into().ok()
}

/// Appends `text` as a JSON string.
pub fn quote(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("writing to memory cannot fail");
}
