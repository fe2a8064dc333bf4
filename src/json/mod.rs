//! A validating JSON cursor that borrows from its input and builds no tree.
//!
//! Records keep the source's own text for each value, so the cursor hands out spans rather than parsed values.

mod cursor;
mod key;
mod number;
mod quote;
mod text;

pub use cursor::{Cursor, JsonError, MAX_DEPTH, Member, Span, Token};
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

#[cfg(test)]
mod tests;
