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

    /// Replaces the content of `out`. A lone surrogate becomes U+FFFD.
    fn unescape(&self, out: &mut Vec<u8>) {
        // No escape is shorter than what it stands for. The rest is slack for copies of fixed size.
        out.resize(self.len + 32, 0);
        let room = out.as_mut_slice();
        let (mut at, mut end) = (0, 0);
        while at < self.len {
            if let Some(unit) = self.unit_at(at) {
                at += 6;
                let mut code = unit;
                if (0xd800..0xdc00).contains(&unit)
                    && let Some(low @ 0xdc00..0xe000) = self.unit_at(at)
                {
                    code = 0x10000 + ((unit - 0xd800) << 10) + (low - 0xdc00);
                    at += 6;
                }
                end += char::from_u32(code)
                    .unwrap_or(char::REPLACEMENT_CHARACTER)
                    .encode_utf8(&mut room[end..end + 4])
                    .len();
                // The blank after a word is taken along without a branch, which could not be predicted.
                let is_blank = usize::from(self.onwards[at] == b' ');
                room[end] = b' ';
                (at, end) = (at + is_blank, end + is_blank);
            } else if self.onwards[at] == b'\\' {
                room[end] = match self.onwards[at + 1] {
                    b'b' => 8,
                    b'f' => 12,
                    b'n' => b'\n',
                    b'r' => b'\r',
                    b't' => b'\t',
                    literal => literal,
                };
                (at, end) = (at + 2, end + 1);
            } else {
                loop {
                    let chunk = window(self.onwards, at);
                    room[end..end + 32].copy_from_slice(&chunk);
                    let backslashes = u8x32::from_array(chunk).simd_eq(u8x32::splat(b'\\')).to_bitmask();
                    if backslashes != 0 || self.len - at <= 32 {
                        let plain = (backslashes.trailing_zeros() as usize).min(self.len - at);
                        (at, end) = (at + plain, end + plain);
                        break;
                    }
                    (at, end) = (at + 32, end + 32);
                }
            }
        }
        out.truncate(end);
    }

    #[inline(always)]
    fn unit_at(&self, at: usize) -> Option<u32> {
        match self.onwards.get(at..)?.first_chunk()? {
            &[b'\\', b'u', a, b, c, d] => code_unit([a, b, c, d]),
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
