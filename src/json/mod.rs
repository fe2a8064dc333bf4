//! A validating JSON cursor that borrows from its input and builds no tree.
//!
//! Records keep the source's own text for each value, so the cursor hands out spans rather than parsed values.

mod cursor;
mod key;
mod number;
mod quote;
mod text;

pub use cursor::{Cursor, Fault, MAX_DEPTH, Member, Span, Token};
pub use key::{KeyPattern, KeyTable};
pub use number::{Number, digit_mask, digits_value};
pub use quote::{quote, quote_prefix};
pub use text::{Text, short_string};

/// Enough of the input for any short value. Its fixed size spares the checks of bounds.
pub type Ahead = [u8; 80];

/// Of a repeated key, the last value counts.
pub fn last_value<'a: 'b, 'b>(
    mut members: impl DoubleEndedIterator<Item = &'b Member<'a>>,
    name: &str,
) -> Option<Span<'a>> {
    members.rfind(|(key, _)| *key.decoded() == *name.as_bytes()).map(|(_, value)| *value)
}

/// Appends the first `len` bytes of `source`. A copy of fixed size is much cheaper than a call to `memcpy`.
#[inline(always)]
pub fn append_prefix(out: &mut Vec<u8>, source: &[u8], len: usize) {
    match source.first_chunk::<32>() {
        Some(chunk) if len <= 32 => append_first(out, chunk, len),
        _ => out.extend_from_slice(&source[..len]),
    }
}

/// Appends the first `len` of these bytes, by copying them all.
#[inline(always)]
pub fn append_first<const N: usize>(out: &mut Vec<u8>, bytes: &[u8; N], len: usize) {
    let end = out.len() + len;
    out.extend_from_slice(bytes);
    out.truncate(end);
}

/// The `N` bytes at `at`, with zeros past the end.
#[inline(always)]
pub fn window<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    #[cold]
    fn padded<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
        let rest = bytes.get(at..).unwrap_or_default();
        let mut window = [0; N];
        window[..rest.len()].copy_from_slice(rest);
        window
    }
    // Choosing between references, not values, keeps the usual case a single load.
    let copy;
    *match bytes.get(at..).and_then(<[u8]>::first_chunk) {
        Some(window) => window,
        None => {
            copy = padded(bytes, at);
            &copy
        }
    }
}

#[cfg(test)]
mod tests;
