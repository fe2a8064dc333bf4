//! Copies of a fixed size, which the hot loops use in place of calls to `memcpy`.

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

/// `Box::new` would first make the array on the stack.
pub fn zeroed<T: Copy + Default, const N: usize>() -> Box<[T; N]> {
    vec![T::default(); N].try_into().ok().expect("the length is N")
}
