//! Recognises the keys that a schema declares, without reading them as strings.

use wide::u8x32;

use crate::bytes::window;

/// An object key with the comma before it and the colon after it, ready to be compared in one step.
#[derive(Clone, Debug)]
pub struct KeyPattern {
    /// The first 32 bytes of `text`, and a bit for each of them that `text` has.
    head: u8x32,
    head_mask: u32,
    text: Box<[u8]>,
}

/// Guesses which of an object's keys comes next, from a hash of a few of its bytes. The caller checks the guess.
pub struct KeyTable {
    places: Box<[u16]>,
    shift: u32,
}

impl KeyPattern {
    pub fn new(key: &str) -> Self {
        let mut text = vec![b','];
        super::quote::quote(key, &mut text);
        text.push(b':');
        let head_mask = u32::MAX >> 32usize.saturating_sub(text.len());
        Self { head: u8x32::from_array(window(&text, 0)), head_mask, text: text.into() }
    }

    /// What follows the key, if `bytes` start with it. Without `comma`, their first byte may be any.
    #[inline(always)]
    pub fn strip<'a>(&self, bytes: &'a [u8], comma: bool) -> Option<&'a [u8]> {
        let equal = u8x32::from_array(window(bytes, 0)).simd_eq(self.head).to_bitmask() | u32::from(!comma);
        if !equal & self.head_mask != 0 {
            return None;
        }
        let (key, rest) = bytes.split_at_checked(self.text.len())?;
        (key.len() <= 32 || key[32..] == self.text[32..]).then_some(rest)
    }
}

impl KeyTable {
    pub fn new<'a>(keys: impl ExactSizeIterator<Item = &'a KeyPattern>) -> Self {
        let size = (32 * keys.len().max(1)).next_power_of_two();
        let mut table = Self { places: vec![0; size].into(), shift: u64::BITS - size.ilog2() };
        for (place, key) in keys.enumerate() {
            table.places[table.slot(&key.text[1..])] = place as u16;
        }
        table
    }

    /// The place of the key that `bytes` may start with.
    #[inline(always)]
    pub fn guess(&self, bytes: &[u8]) -> usize {
        self.places[self.slot(bytes)].into()
    }

    /// Goes by the first and the last eight bytes of the key, within its first 32.
    #[inline(always)]
    fn slot(&self, quoted: &[u8]) -> usize {
        let len =
            u8x32::from_array(window(quoted, 1)).simd_eq(u8x32::splat(b'"')).to_bitmask().trailing_zeros() as usize;
        let word = |at| u64::from_le_bytes(window(quoted, 1 + at));
        let kept = u64::MAX.wrapping_shr((8 * len.min(8) as u32).wrapping_neg());
        let ends = (word(0) & kept).rotate_left(29) ^ (word(len.saturating_sub(8)) & kept);
        (ends.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> self.shift) as usize
    }
}
