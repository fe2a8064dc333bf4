//! Values as JSON.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::json::{quote_prefix, write_integer};
use crate::memory::{KIB, MIB};

/// The most that a record may take as JSON.
///
/// A few stored bytes can stand for any amount of JSON. So whatever writes a value stops once its buffer is longer than
/// this, and `RecordWriter::end` then refuses the record.
pub const MAX_RECORD: usize = 64 * MIB;
/// A control character becomes an escape such as `\u0001`.
const MAX_ESCAPE: usize = 6;

/// Appends UTF-8 as a JSON string.
#[inline]
pub fn string(out: &mut Vec<u8>, text: &[u8]) {
    string_prefix(out, text, text.len());
}

/// Like `string`, for the first `len` bytes. Short text is much faster if more bytes follow it.
#[inline(always)]
pub fn string_prefix(out: &mut Vec<u8>, onwards: &[u8], len: usize) {
    if out.len() + MAX_ESCAPE * len <= MAX_RECORD || reserve_string(out, &onwards[..len]) {
        quote_prefix(onwards, len, out);
    }
}

/// Makes room for the text as a JSON string. If it would pass the limit, this pads `out` past it and returns false.
#[cold]
fn reserve_string(out: &mut Vec<u8>, text: &[u8]) -> bool {
    let escaped = |byte: &u8| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
        ..b' ' => MAX_ESCAPE,
        _ => 1,
    };
    let size = (out.len() <= MAX_RECORD).then(|| text.iter().map(escaped).sum::<usize>());
    let size = size.filter(|size| out.len() + size <= MAX_RECORD);
    match size {
        Some(size) => out.reserve(size + 64 * KIB),
        None => out.resize(out.len().max(MAX_RECORD) + 1, b' '),
    }
    size.is_some()
}

/// `,"name":`, for a member of an object.
pub fn member_key(name: &str) -> Vec<u8> {
    let mut key = vec![b','];
    string(&mut key, name.as_bytes());
    key.push(b':');
    key
}

#[inline]
pub fn integer(out: &mut Vec<u8>, number: impl itoa::Integer + TryInto<i64>) {
    match number.try_into() {
        Ok(number) => write_integer(number, out),
        Err(_) => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
    }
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
