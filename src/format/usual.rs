//! Writes the values that most records consist of, straight from a window of the input.
//!
//! The window's fixed size spares every check of bounds, and nothing here reports an error: what is not valid, short and
//! in its type's usual spelling is left to the walker's general path, which gives the same bytes.

use super::avro::{PRESENT, write_long};
use super::plan::Kind;
use crate::bytes::{append_first, window};
use crate::json::{Ahead, Number, short_string};
use crate::schema::Scalar;
use crate::schema::temporal::usual_moment;

/// How a field's usual values are read.
#[derive(Clone, Copy)]
pub enum FastPath {
    Never,
    Null,
    String,
    Integer,
    Double,
    Boolean,
    Date,
    Timestamp { zoned: bool },
    Cell { delimiter: u8 },
}

impl FastPath {
    pub fn of(kind: &Kind) -> Self {
        match kind {
            Kind::Scalar(Scalar::String) => Self::String,
            Kind::Scalar(Scalar::Integer) => Self::Integer,
            Kind::Scalar(Scalar::Number) => Self::Double,
            Kind::Scalar(Scalar::Boolean) => Self::Boolean,
            Kind::Scalar(Scalar::Date) => Self::Date,
            &Kind::Scalar(Scalar::Timestamp { zoned }) => Self::Timestamp { zoned },
            Kind::Scalar(_) | Kind::Object(_) | Kind::Array(_) | Kind::Union(_) => Self::Null,
            Kind::Cell(delimiter) if delimiter.len() == 1 => Self::Cell { delimiter: delimiter[0] },
            Kind::Cell(_) | Kind::Null | Kind::Watched(..) => Self::Never,
        }
    }

    /// Writes the value that `input` starts with and returns what follows it, or else writes nothing.
    #[inline(always)]
    pub fn write<'a>(self, input: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
        let ahead: &Ahead = input.first_chunk()?;
        let written = match self {
            Self::Never => return None,
            Self::Cell { delimiter } => return input.get(cell(delimiter, ahead, out)?..),
            Self::Null => None,
            Self::String => string(ahead, out, |len| [PRESENT, (len as u8) << 1]),
            Self::Integer => integer(ahead, out),
            Self::Double => double(ahead, out),
            Self::Boolean => boolean(ahead, out),
            Self::Date => moment(ahead, None, out),
            Self::Timestamp { zoned } => moment(ahead, Some(zoned), out),
        };
        input.get(written.or_else(|| null(ahead, 0, out))?..)
    }
}

/// The text comes after the two bytes that `opening` makes of its length.
#[inline(always)]
fn string(ahead: &Ahead, out: &mut Vec<u8>, opening: impl Fn(usize) -> [u8; 2]) -> Option<usize> {
    let len = short_string(ahead)?;
    out.extend_from_slice(&opening(len));
    match len {
        ..16 => append_first(out, &window::<16>(ahead, 1), len),
        _ => append_first(out, &window::<64>(ahead, 1), len),
    }
    Some(len + 2)
}

#[inline(always)]
fn integer(ahead: &Ahead, out: &mut Vec<u8>) -> Option<usize> {
    let number = Number::short(ahead.first_chunk()?)?;
    let value = number.as_short_integer()?;
    out.push(PRESENT);
    write_long(value, out);
    Some(number.text.len())
}

#[inline(always)]
fn double(ahead: &Ahead, out: &mut Vec<u8>) -> Option<usize> {
    let number = Number::short(ahead.first_chunk()?)?;
    out.push(PRESENT);
    out.extend_from_slice(&number.as_f64().to_le_bytes());
    Some(number.text.len())
}

#[inline(always)]
fn boolean(ahead: &Ahead, out: &mut Vec<u8>) -> Option<usize> {
    let value = ahead.starts_with(b"true");
    if !(value | ahead.starts_with(b"false")) {
        return None;
    }
    out.extend_from_slice(&[PRESENT, value.into()]);
    Some(5 - usize::from(value))
}

/// A date, unless `zoned` is given.
#[inline(always)]
fn moment(ahead: &Ahead, zoned: Option<bool>, out: &mut Vec<u8>) -> Option<usize> {
    let text = ahead.strip_prefix(b"\"")?.first_chunk()?;
    let (moment, len) = usual_moment(text)?;
    if *text.get(len)? != b'"' {
        return None;
    }
    let value = if let Some(zoned) = zoned { moment.micros(zoned)? } else { moment.days() };
    out.push(PRESENT);
    write_long(value, out);
    Some(len + 2)
}

#[inline(always)]
fn null(ahead: &Ahead, stands_for_it: u8, out: &mut Vec<u8>) -> Option<usize> {
    ahead.starts_with(b"null").then(|| out.push(stands_for_it)).map(|()| 4)
}

#[inline(always)]
fn cell(delimiter: u8, ahead: &Ahead, out: &mut Vec<u8>) -> Option<usize> {
    if ahead[0] == b'"' {
        return string(ahead, out, |_| [delimiter, b'"']).inspect(|_| out.push(b'"'));
    }
    let text = ahead.first_chunk()?;
    let Some(number) = Number::short(text) else { return null(ahead, delimiter, out) };
    out.push(delimiter);
    append_first(out, text, number.text.len());
    Some(number.text.len())
}

#[cfg(test)]
mod tests {
    use crate::format::plan::Plan;
    use crate::format::walk::Walker;
    use crate::json::Cursor;
    use crate::schema::{Property, Scalar, Type};

    const VALUES: [&str; 14] = [
        "null",
        "true",
        "false",
        "0",
        "-12345678",
        "123456789012345",
        "-1234.5678901",
        "0.25",
        r#""fifteen letters""#,
        r#""sixty-three letters, which is the most that a short string has.""#,
        r#""2024-02-29""#,
        r#""2099-12-31 23:59:59Z""#,
        r#""1900-01-01T10:00:00.123456789-17:30""#,
        r#""2024-03-05T12:00:00.5""#,
    ];

    /// With nothing after the object, there is too little input for any value to be usual.
    fn walk(plan: &Plan, object: &str, after: usize) -> Option<(Vec<u8>, usize, usize)> {
        let text = object.to_owned() + &"\n".repeat(after);
        let (mut walker, mut cursor) = (Walker::default(), Cursor::new(text.as_bytes()));
        walker.object(&plan.root, &mut cursor).ok()?;
        Some((walker.out, walker.nulled.len(), cursor.position()))
    }

    #[test]
    fn usual_values_give_the_bytes_that_the_general_path_gives() {
        use Scalar::*;
        let scalars = [String, Integer, Number, Boolean, Date, Timestamp { zoned: true }, Timestamp { zoned: false }];
        let typed = scalars.map(|scalar| Plan::typed(&[Property { name: "a".into(), ty: Type::Scalar(scalar) }]));
        let cells = Plan::cells(&["a".into()], b",");
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut value = rng.choice(VALUES).unwrap().to_owned();
            for _ in 0..rng.u8(..3) {
                let at = rng.usize(..value.len());
                let noise = char::from(*rng.choice(b"0123456789-+.:eE TZ\"\\\t").unwrap()).to_string();
                value.replace_range(at..at + rng.usize(..2), &noise);
            }
            let object = format!(r#"{{"a":{value}}}"#);
            for plan in typed.iter().chain([&cells]) {
                assert_eq!(walk(plan, &object, 100), walk(plan, &object, 0), "{object}");
            }
        }
    }
}
