//! Puts text in double quotes and doubles those inside it, as CSV demands.
//!
//! JSON has a quote every few bytes, so searching for each one is slow. This expands eight bytes at a time with a shuffle.

use wide::{u8x16, u8x32};

use crate::bytes::{append_first, window};

/// By the bit mask of the quotes among eight bytes: the shuffle that doubles them, and the length that it gives.
static DOUBLINGS: ([[u8; 16]; 256], [u8; 256]) = {
    let (mut shuffles, mut lengths) = ([[0; 16]; 256], [0; 256]);
    let mut step = 0;
    while step < 256 * 8 {
        let (mask, byte) = (step / 8, step % 8);
        let at = lengths[mask] as usize;
        (shuffles[mask][at], shuffles[mask][at + 1]) = (byte as u8, byte as u8);
        lengths[mask] += 1 + (mask >> byte & 1) as u8;
        step += 1;
    }
    (shuffles, lengths)
};

/// Like `write_quoted`, for the first `len` bytes. Short text is much faster if more bytes follow it.
#[inline(always)]
pub fn write_quoted_prefix(onwards: &[u8], len: usize, out: &mut Vec<u8>) {
    let bytes = window(onwards, 0);
    if (u8x32::from_array(bytes).simd_eq(u8x32::splat(b'"')).to_bitmask().trailing_zeros() as usize) < len {
        return write_quoted(&onwards[..len], out);
    }
    out.push(b'"');
    append_first(out, &bytes, len);
    out.push(b'"');
}

#[inline]
pub fn write_quoted(text: &[u8], out: &mut Vec<u8>) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("ssse3") {
        #[target_feature(enable = "ssse3")]
        fn with_ssse3(text: &[u8], out: &mut Vec<u8>) {
            use wide::bytemuck::cast;
            quote_with(text, out, |bytes, order| cast(std::arch::x86_64::_mm_shuffle_epi8(cast(bytes), cast(order))));
        }
        // SAFETY: the CPU has SSSE3. Baseline x86-64 has no byte shuffle, and without one plain CSV takes a third longer.
        #[expect(unsafe_code)]
        return unsafe { with_ssse3(text, out) };
    }
    quote_with(text, out, |bytes, order| bytes.shuffle(order));
}

#[inline(always)]
fn quote_with(text: &[u8], out: &mut Vec<u8>, shuffle: impl Fn(u8x16, u8x16) -> u8x16) {
    out.push(b'"');
    for piece in text.chunks(4096) {
        let mut at = out.len();
        out.resize(at + 2 * piece.len() + 32, 0);
        let spare = out.as_mut_slice();
        let mut double = |chunk: [u8; 16]| {
            let bytes = u8x16::from_array(chunk);
            let quotes = bytes.simd_eq(u8x16::splat(b'"')).to_bitmask() as usize;
            for (mask, first) in [(quotes & 0xff, 0), (quotes >> 8 & 0xff, 8)] {
                let order = u8x16::from_array(DOUBLINGS.0[mask]) | u8x16::splat(first);
                spare[at..at + 16].copy_from_slice(&shuffle(bytes, order).to_array());
                at += usize::from(DOUBLINGS.1[mask]);
            }
        };
        let (chunks, rest) = piece.as_chunks();
        chunks.iter().for_each(|chunk| double(*chunk));
        double(window(rest, 0));
        out.truncate(at - (16 - rest.len()));
    }
    out.push(b'"');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_quote_is_doubled_and_nothing_else_changes() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..1_000 {
            let (share, len) = (rng.f32() * 1.2, rng.usize(..9000) >> rng.u8(..9));
            let text: String = (0..len).map(|_| if rng.f32() < share { '"' } else { rng.alphabetic() }).collect();
            let (mut quoted, mut portable) = (Vec::new(), Vec::new());
            write_quoted_prefix(&[text.as_bytes(), b"after"].concat(), text.len(), &mut quoted);
            quote_with(text.as_bytes(), &mut portable, |bytes, order| bytes.shuffle(order));
            assert_eq!(quoted, format!("\"{}\"", text.replace('"', "\"\"")).as_bytes());
            assert_eq!(portable, quoted);
        }
    }
}
