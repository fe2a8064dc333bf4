//! Writes the short, plainly spelled values that most records consist of, straight from a window of the input.
//!
//! The window has a fixed size, which spares every check of bounds. Nothing here reports an error or a loss: any value
//! that might need one is left to the walker's general path, which gives the same bytes for all others.

use super::layout::{self, NULL, PRESENT};
use crate::bytes::{append_first, window};
use crate::json::{Lookahead, Number, short_string};
use crate::schema::temporal::{common_date, common_moment};
use crate::schema::{DecimalType, Scalar, decimal};

/// Which of a field's values have a fast path.
#[derive(Clone, Copy)]
pub enum FastPath {
    Never,
    /// Only null does. Every typed variant takes null too.
    Null,
    String,
    Integer,
    Double,
    Decimal(DecimalType),
    Boolean,
    Date,
    Timestamp {
        zoned: bool,
    },
    CsvCell {
        delimiter: u8,
    },
}

impl FastPath {
    pub fn of(scalar: Scalar) -> Self {
        match scalar {
            Scalar::String => Self::String,
            Scalar::Integer => Self::Integer,
            Scalar::Double => Self::Double,
            Scalar::Decimal(ty) => Self::Decimal(ty),
            Scalar::Boolean => Self::Boolean,
            Scalar::Date => Self::Date,
            Scalar::Timestamp { zoned } => Self::Timestamp { zoned },
            Scalar::LocalTimestamp => Self::Timestamp { zoned: false },
            Scalar::SchemalessObject | Scalar::SchemalessArray | Scalar::Time { .. } => Self::Null,
        }
    }

    /// Writes the value that `input` starts with and returns what follows it, or else writes nothing.
    #[inline(always)]
    pub fn write<'a>(self, input: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
        let ahead: &Lookahead = input.first_chunk()?;
        let written = match self {
            Self::Never => return None,
            Self::CsvCell { delimiter } => return input.get(csv_cell(delimiter, ahead, out)?..),
            Self::Null => None,
            Self::String => string(ahead, out, layout::short_string_opening),
            Self::Integer => integer(ahead, out),
            Self::Double => double(ahead, out),
            Self::Decimal(ty) => exact_decimal(ahead, ty, out),
            Self::Boolean => boolean(ahead, out),
            Self::Date => date(ahead, out),
            Self::Timestamp { zoned } => timestamp(ahead, zoned, out),
        };
        input.get(written.or_else(|| null(ahead, NULL, out))?..)
    }
}

/// The text comes after the two bytes that `opening` makes of its length.
#[inline(always)]
fn string(ahead: &Lookahead, out: &mut Vec<u8>, opening: impl Fn(usize) -> [u8; 2]) -> Option<usize> {
    let len = short_string(ahead)?;
    out.extend_from_slice(&opening(len));
    match len {
        ..16 => append_first(out, &window::<16>(ahead, 1), len),
        _ => append_first(out, &window::<64>(ahead, 1), len),
    }
    Some(len + 2)
}

#[inline(always)]
fn integer(ahead: &Lookahead, out: &mut Vec<u8>) -> Option<usize> {
    let number = Number::short(ahead.first_chunk()?)?;
    layout::long(PRESENT, number.as_short_integer()?, out);
    Some(number.text.len())
}

/// A short number has at most 15 digits, all of which a double keeps.
#[inline(always)]
fn double(ahead: &Lookahead, out: &mut Vec<u8>) -> Option<usize> {
    let number = Number::short(ahead.first_chunk()?)?;
    layout::double(PRESENT, number.as_fitting_f64(), out);
    Some(number.text.len())
}

#[inline(always)]
fn exact_decimal(ahead: &Lookahead, ty: DecimalType, out: &mut Vec<u8>) -> Option<usize> {
    let number = Number::short(ahead.first_chunk()?)?;
    layout::decimal(PRESENT, decimal::exactly(&number, ty)?, out);
    Some(number.text.len())
}

#[inline(always)]
fn boolean(ahead: &Lookahead, out: &mut Vec<u8>) -> Option<usize> {
    let value = ahead.starts_with(b"true");
    if !(value | ahead.starts_with(b"false")) {
        return None;
    }
    layout::boolean(PRESENT, value, out);
    Some(5 - usize::from(value))
}

#[inline(always)]
fn date(ahead: &Lookahead, out: &mut Vec<u8>) -> Option<usize> {
    const QUOTED: usize = r#""YYYY-MM-DD""#.len();
    if ahead[0] != b'"' || ahead[QUOTED - 1] != b'"' {
        return None;
    }
    layout::long(PRESENT, common_date(ahead[1..].first_chunk()?)?, out);
    Some(QUOTED)
}

#[inline(always)]
fn timestamp(ahead: &Lookahead, zoned: bool, out: &mut Vec<u8>) -> Option<usize> {
    let text = ahead.strip_prefix(b"\"")?.first_chunk()?;
    let (moment, len) = common_moment(text)?;
    if *text.get(len)? != b'"' {
        return None;
    }
    layout::long(PRESENT, moment.micros(zoned)?, out);
    Some(len + 2)
}

#[inline(always)]
fn null(ahead: &Lookahead, written_as: u8, out: &mut Vec<u8>) -> Option<usize> {
    ahead.starts_with(b"null").then(|| out.push(written_as)).map(|()| 4)
}

#[inline(always)]
fn csv_cell(delimiter: u8, ahead: &Lookahead, out: &mut Vec<u8>) -> Option<usize> {
    if ahead[0] == b'"' {
        return string(ahead, out, |_| [delimiter, b'"']).inspect(|_| out.push(b'"'));
    }
    let text = ahead.first_chunk()?;
    let Some(number) = Number::short(text) else { return null(ahead, delimiter, out) };
    out.push(delimiter);
    append_first(out, text, number.text.len());
    Some(number.text.len())
}
