//! Values as JSON.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::json::quote_prefix;

/// Appends UTF-8 as a JSON string.
#[inline]
pub fn string(out: &mut Vec<u8>, text: &[u8]) {
    quote_prefix(text, text.len(), out);
}

/// `,"name":`, for a member of an object.
pub fn member_key(name: &str) -> Vec<u8> {
    let mut key = vec![b','];
    string(&mut key, name.as_bytes());
    key.push(b':');
    key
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
