//! Text as a JSON string, spelled as serde_json spells it.

use super::text::string_stops;
use crate::bytes::{append_first, window};

/// Appends `text` as a JSON string.
pub fn quote(text: &str, out: &mut Vec<u8>) {
    quote_prefix(text.as_bytes(), text.len(), out);
}

/// Like `quote`, for the first `len` bytes, which are UTF-8. Short text is much faster if more bytes follow it.
#[inline(always)]
pub fn quote_prefix(onwards: &[u8], len: usize, out: &mut Vec<u8>) {
    out.push(b'"');
    let mut at = 0;
    while at < len {
        let bytes = window::<32>(onwards, at);
        let plain = ((string_stops(&bytes) as u32).trailing_zeros() as usize).min(len - at);
        append_first(out, &bytes, plain);
        at += plain;
        if plain < 32 && at < len {
            escape(onwards[at], out);
            at += 1;
        }
    }
    out.push(b'"');
}

/// How many bytes `quote` appends for this text.
pub fn quoted_len(text: &[u8]) -> usize {
    let escaped_len = |byte: &u8| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' | 0x08 | 0x0c => 2,
        ..b' ' => 6,
        _ => 1,
    };
    2 + text.iter().map(escaped_len).sum::<usize>()
}

#[inline(always)]
fn escape(byte: u8, out: &mut Vec<u8>) {
    #[inline(never)]
    fn control(byte: u8, out: &mut Vec<u8>) {
        match b"\n\r\t\x08\x0c".iter().position(|short| *short == byte) {
            Some(short) => out.extend_from_slice(&[b'\\', b"nrtbf"[short]]),
            None => out.extend_from_slice(&[
                b'\\',
                b'u',
                b'0',
                b'0',
                b'0' + byte / 16,
                b"0123456789abcdef"[usize::from(byte % 16)],
            ]),
        }
    }
    if byte < b' ' { control(byte, out) } else { out.extend_from_slice(&[b'\\', byte]) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_quoted_as_serde_json_quotes_it() {
        for seed in 0..5000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let text: String =
                (0..rng.usize(..100)).map(|_| if rng.u8(..8) == 0 { rng.char(..'\u{100}') } else { 'a' }).collect();
            let (len, mut quoted) = (text.floor_char_boundary(rng.usize(..120)), Vec::new());
            quote_prefix(text.as_bytes(), len, &mut quoted);
            assert_eq!(quoted, serde_json::to_vec(&text[..len]).unwrap());
            assert_eq!(quoted.len(), quoted_len(&text.as_bytes()[..len]));
        }
    }
}
