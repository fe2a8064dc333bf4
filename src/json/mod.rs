//! A validating JSON cursor that borrows from its input and builds no tree.
//!
//! JSONL and CSV keep the source's own text for each value, and decimals are read from their digits. So the cursor hands
//! out spans of text rather than parsed values, and lets its caller check and convert a record in one pass. The grammar
//! is that of <https://www.rfc-editor.org/rfc/rfc8259>.

mod cursor;
mod date;
mod digits;
mod key;
mod lookup;
mod non_finite;
mod number;
mod quote;
mod short;
mod text;

pub use cursor::{Cursor, JsonError, MAX_DEPTH, Member, Span, Token};
pub use date::{open_date, two_digits};
pub use digits::{write_double, write_integer};
pub use key::{KeyPattern, KeyTable};
pub use lookup::{last_value, path_heads, value_at_path};
pub use non_finite::quote_non_finite;
pub use number::{Number, digit_mask, digits_value};
pub use quote::{quote, quote_prefix, quoted_len};
pub use text::{Lookahead, Text, short_string};

#[cfg(test)]
mod tests;
