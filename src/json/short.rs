//! Steps over the short, plainly spelled keys and values that most records consist of. Each function returns what
//! follows, or `None` to leave the token to the cursor.

use std::cell::Cell;

use super::number::Number;
use super::text::{Lookahead, short_string, string_stops};
use crate::bytes::window;

const SLOT_BITS: u32 = 10;
const SLOTS: usize = 1 << SLOT_BITS;

thread_local! {
    /// The length of the key that was last met in each slot.
    static KEY_LENGTHS: [Cell<u8>; SLOTS] = const { [const { Cell::new(0) }; SLOTS] };
}

/// The keys of one object.
///
/// Each is expected to be as long as it was in the last object that began alike. The guess is checked, but the processor
/// need not wait for that, as it must for a search. That checks a flat record in two thirds of the time.
pub struct ShortKeys {
    slot: usize,
}

impl ShortKeys {
    #[inline(always)]
    pub fn new(members: &[u8]) -> Self {
        let start = u32::from_le_bytes(window(members, 0));
        Self { slot: (start.wrapping_mul(0x9e37_79b9) >> (u32::BITS - SLOT_BITS)) as usize }
    }

    /// Takes the next key with its colon.
    #[inline(always)]
    pub fn past_next<'a>(&mut self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let ahead: &Lookahead = bytes.first_chunk()?;
        self.slot = (self.slot + 1) % SLOTS;
        let guess = usize::from(KEY_LENGTHS.with(|lengths| lengths[self.slot].get())) % 32;
        let stops = match guess {
            ..16 => string_stops(&window::<16>(ahead, 1)),
            _ => string_stops(&window::<32>(ahead, 1)),
        };
        if stops << (63 - guess) == 1 << 63 && ahead[0] == b'"' && ahead[guess + 1..guess + 3] == *b"\":" {
            return Some(&bytes[guess + 3..]);
        }
        let len = short_string(ahead)?;
        KEY_LENGTHS.with(|lengths| lengths[self.slot].set(len as u8));
        (ahead[len + 2] == b':').then_some(&bytes[len + 3..])
    }
}

#[inline(always)]
pub fn past_short_value(bytes: &[u8]) -> Option<&[u8]> {
    let ahead: &Lookahead = bytes.first_chunk()?;
    let len = match ahead[0] {
        b'"' => short_string(ahead)? + 2,
        ..=b'9' => Number::short(ahead.first_chunk()?)?.text.len(),
        _ if ahead.starts_with(b"true") | ahead.starts_with(b"null") | ahead.starts_with(b"false") => {
            4 + usize::from(ahead[0] == b'f')
        }
        _ => return None,
    };
    Some(&bytes[len..])
}
