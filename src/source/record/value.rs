//! Values as JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use wide::u8x16;

use crate::json::{self, append_prefix, window};

/// Appends UTF-8 as a JSON string.
#[inline]
pub fn string(out: &mut Vec<u8>, text: &[u8]) {
    string_prefix(out, text, text.len());
}

/// Like `string`, for the first `len` bytes. It is much faster for short text that has more bytes after it.
#[inline(always)]
pub fn string_prefix(out: &mut Vec<u8>, onwards: &[u8], len: usize) {
    let mut at = 0;
    while at < len {
        let chunk = u8x16::from_array(window(onwards, at));
        let controls = chunk.min(u8x16::splat(0x1f)).simd_eq(chunk);
        let special = (chunk.simd_eq(u8x16::splat(b'"')) | chunk.simd_eq(u8x16::splat(b'\\')) | controls).to_bitmask();
        if special != 0 && at + (special.trailing_zeros() as usize) < len {
            return escaped(out, &onwards[..len]);
        }
        at += 16;
    }
    out.push(b'"');
    append_prefix(out, onwards, len);
    out.push(b'"');
}

#[inline(never)]
fn escaped(out: &mut Vec<u8>, text: &[u8]) {
    json::quote(simdutf8::basic::from_utf8(text).unwrap_or_default(), out);
}

#[inline]
pub fn integer(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

#[inline]
pub fn boolean(out: &mut Vec<u8>, value: bool) {
    out.extend_from_slice(if value { b"true" } else { b"false" });
}

#[inline]
pub fn null(out: &mut Vec<u8>) {
    out.extend_from_slice(b"null");
}

pub fn base64(out: &mut Vec<u8>, bytes: &[u8]) {
    let start = out.len() + 1;
    out.resize(start + bytes.len().div_ceil(3) * 4 + 1, b'"');
    BASE64_STANDARD.encode_slice(bytes, &mut out[start..]).expect("there is room");
}
