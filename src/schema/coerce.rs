//! Coerces one JSON value to a scalar type. It accepts the spellings that sources send, never guesses, and says when
//! the result is less exact than the value.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};

use super::decimal::{self, DecimalText};
use super::temporal::{self, DAY};
use super::types::{DecimalType, Scalar};
use crate::json::Token;

/// 0001-01-01 to 9999-12-31, in days since 1970. BigQuery refuses a whole load for one value outside that range:
/// <https://cloud.google.com/bigquery/docs/reference/standard-sql/data-types#date_type>.
pub const DAYS: RangeInclusive<i64> = -719_162..=2_932_896;
/// The same range in microseconds.
pub const MICROS: RangeInclusive<i64> = *DAYS.start() * DAY..=(*DAYS.end() + 1) * DAY - 1;

/// Why a column cannot hold a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalid {
    Unreadable,
    TooLarge,
}

/// The nearest value that a column can hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Coerced<T> {
    pub value: T,
    pub is_exact: bool,
}

impl<T> Coerced<T> {
    pub fn exact(value: T) -> Self {
        Self { value, is_exact: true }
    }
}

impl Coerced<i64> {
    #[inline(always)]
    fn clamped(self, range: RangeInclusive<i64>) -> Self {
        let value = self.value.clamp(*range.start(), *range.end());
        Self { value, is_exact: self.is_exact && value == self.value }
    }
}

#[inline(always)]
pub fn boolean(token: &Token) -> Result<bool, Invalid> {
    match token {
        Token::Bool(value) => Ok(*value),
        Token::String(text) if text.decoded().eq_ignore_ascii_case(b"true") => Ok(true),
        Token::String(text) if text.decoded().eq_ignore_ascii_case(b"false") => Ok(false),
        _ => Err(Invalid::Unreadable),
    }
}

#[inline(always)]
pub fn integer(token: &Token) -> Result<i64, Invalid> {
    match token {
        Token::Number(number) => number.as_short_integer().map_or_else(|| whole_decimal(number.text), Ok),
        Token::String(text) => integer_text(&text.decoded()),
        _ => Err(Invalid::Unreadable),
    }
}

/// A double is exact if its shortest spelling has the value that was given, so `0.1` is exact.
#[inline(always)]
pub fn double(token: &Token) -> Result<Coerced<f64>, Invalid> {
    match token {
        Token::Number(number) if number.fits_a_double() => Ok(Coerced::exact(number.as_fitting_f64())),
        Token::Number(number) => double_text(number.text),
        Token::String(text) => match &*text.decoded() {
            b"NaN" => Ok(Coerced::exact(f64::NAN)),
            b"Infinity" | b"+Infinity" => Ok(Coerced::exact(f64::INFINITY)),
            b"-Infinity" => Ok(Coerced::exact(f64::NEG_INFINITY)),
            // The parser knows further words for those three.
            text @ [.., b'0'..=b'9' | b'.'] => double_text(text),
            _ => Err(Invalid::Unreadable),
        },
        _ => Err(Invalid::Unreadable),
    }
}

/// The value times ten to the power of the type's scale. It is read from the digits, never through a double.
#[inline(always)]
pub fn decimal(token: &Token, ty: DecimalType) -> Result<Coerced<i128>, Invalid> {
    let from_text = |text: &[u8]| {
        let digits = DecimalText::parse(text).ok_or(Invalid::Unreadable)?;
        digits.unscaled(ty).map(|(value, is_exact)| Coerced { value, is_exact }).ok_or(Invalid::TooLarge)
    };
    match token {
        Token::Number(number) => {
            decimal::exactly(number, ty).map_or_else(|| from_text(number.text), |value| Ok(Coerced::exact(value)))
        }
        Token::String(text) => from_text(&text.decoded()),
        _ => Err(Invalid::Unreadable),
    }
}

/// Days since 1970.
#[inline(always)]
pub fn date(token: &Token) -> Result<Coerced<i64>, Invalid> {
    let text = text_of(token)?;
    let days = match temporal::moment(&text) {
        Some(moment) => Coerced { value: moment.days(), is_exact: moment.is_whole_day() },
        None => infinity(&text)?,
    };
    Ok(days.clamped(DAYS))
}

/// Microseconds since midnight.
pub fn time(token: &Token, zoned: bool) -> Result<Coerced<i64>, Invalid> {
    let clock = temporal::time(&text_of(token)?).ok_or(Invalid::Unreadable)?;
    let is_exact = !clock.has_nanos() && !clock.is_end_of_day();
    Ok(Coerced { value: clock.micros(zoned).ok_or(Invalid::Unreadable)?, is_exact })
}

/// Microseconds since 1970.
#[inline(always)]
pub fn timestamp(token: &Token, zoned: bool) -> Result<Coerced<i64>, Invalid> {
    let text = text_of(token)?;
    let micros = match temporal::moment(&text) {
        Some(moment) => Coerced {
            value: moment.micros(zoned).ok_or(Invalid::Unreadable)?,
            is_exact: moment.clock.is_none_or(|clock| !clock.has_nanos()) && !(zoned && moment.is_past_zone_rules()),
        },
        None => infinity(&text)?,
    };
    Ok(micros.clamped(MICROS))
}

/// PostgreSQL's dates before and after all others: <https://www.postgresql.org/docs/current/datatype-datetime.html>.
fn infinity(text: &[u8]) -> Result<Coerced<i64>, Invalid> {
    let (value, word) = match text {
        [b'-', word @ ..] => (i64::MIN, word),
        [b'+', word @ ..] | word => (i64::MAX, word),
    };
    word.eq_ignore_ascii_case(b"infinity").then_some(Coerced { value, is_exact: false }).ok_or(Invalid::Unreadable)
}

#[inline(always)]
fn text_of<'a>(token: &Token<'a>) -> Result<Cow<'a, [u8]>, Invalid> {
    if let Token::String(text) = token { Ok(text.decoded()) } else { Err(Invalid::Unreadable) }
}

/// How well an option of a union suits a value, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suitability {
    /// It loses nothing, and is of the value's own JSON kind.
    OwnKind,
    Faithful,
    /// It loses nothing, but its name promises an object or an array.
    Misnamed,
    Lossy,
    /// A date column drops the time of day, which is more than a zone or a last digit.
    DropsTime,
}

/// `None` if the option cannot hold the value at all.
pub fn suitability(scalar: Scalar, token: &Token) -> Option<Suitability> {
    let starts_with = |bracket| matches!(token, Token::Nested(span) if span.bytes.starts_with(bracket));
    let is_fraction = matches!(token, Token::Number(number) if !number.is_integer());
    let clock = || temporal::moment(&text_of(token).ok()?)?.clock;
    let lacks_zone = || clock().is_none_or(|clock| !clock.has_zone());
    let (own_kind, faithful) = match scalar {
        Scalar::String => (matches!(token, Token::String(_)), true),
        Scalar::SchemalessObject if starts_with(b"{") => (true, true),
        Scalar::SchemalessArray if starts_with(b"[") => (true, true),
        Scalar::SchemalessObject | Scalar::SchemalessArray => return Some(Suitability::Misnamed),
        Scalar::Boolean => boolean(token).ok().map(|_| (matches!(token, Token::Bool(_)), true))?,
        Scalar::Integer => integer(token).ok().map(|_| (matches!(token, Token::Number(_)) && !is_fraction, true))?,
        Scalar::Double => (is_fraction, double(token).ok()?.is_exact),
        Scalar::Decimal(ty) => (is_fraction, decimal(token, ty).ok()?.is_exact),
        Scalar::Date if date(token).ok()?.is_exact && clock().is_none() => (true, true),
        Scalar::Date => return Some(Suitability::DropsTime),
        Scalar::Time { zoned } => {
            let is_exact = time(token, zoned).ok()?.is_exact;
            (true, is_exact && (zoned || !temporal::time(&text_of(token).ok()?)?.has_zone()))
        }
        Scalar::Timestamp { zoned } => (true, timestamp(token, zoned).ok()?.is_exact && (zoned || lacks_zone())),
        Scalar::LocalTimestamp => (true, timestamp(token, false).ok()?.is_exact && lacks_zone()),
    };
    Some(match (faithful, own_kind) {
        (true, true) => Suitability::OwnKind,
        (true, false) => Suitability::Faithful,
        (false, _) => Suitability::Lossy,
    })
}

fn double_text(text: &[u8]) -> Result<Coerced<f64>, Invalid> {
    let value: f64 = fast_float2::parse(text).map_err(|_| Invalid::Unreadable)?;
    if !value.is_finite() {
        return Err(Invalid::TooLarge);
    }
    let mut printer = zmij::Buffer::new();
    let shortest = printer.format_finite(value).as_bytes();
    // Most sources print the shortest spelling themselves.
    Ok(Coerced { value, is_exact: shortest == text || DecimalText::parse(shortest) == DecimalText::parse(text) })
}

/// A JSON number of any spelling, if it is exactly an integer.
fn whole_decimal(text: &[u8]) -> Result<i64, Invalid> {
    let digits = DecimalText::parse(text).ok_or(Invalid::Unreadable)?;
    match digits.unscaled(DecimalType { precision: DecimalType::MAX_PRECISION, scale: 0 }) {
        Some((_, false)) => Err(Invalid::Unreadable),
        Some((value, true)) => value.try_into().map_err(|_| Invalid::TooLarge),
        None => Err(Invalid::TooLarge),
    }
}

/// A sign and digits. Upstream takes the digits of any script.
fn integer_text(text: &[u8]) -> Result<i64, Invalid> {
    let text = str::from_utf8(text).map_err(|_| Invalid::Unreadable)?;
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    if digits.is_empty() || !digits.chars().all(is_digit) {
        return Err(Invalid::Unreadable);
    }
    accumulate(text.starts_with('-'), digits.chars().map(digit_value))
}

fn is_digit(c: char) -> bool {
    if c.is_ascii() { c.is_ascii_digit() } else { c.general_category() == GeneralCategory::DecimalNumber }
}

/// Unicode lays out each script's digits in a run from zero to nine.
fn digit_value(digit: char) -> u8 {
    let before = || ('\0'..digit).rev().take_while(|c| is_digit(*c)).count() as u32 % 10;
    digit.to_digit(10).unwrap_or_else(before) as u8
}

fn accumulate(negative: bool, mut digits: impl Iterator<Item = u8>) -> Result<i64, Invalid> {
    let sign = if negative { -1 } else { 1 };
    digits
        .try_fold(0i64, |value, digit| value.checked_mul(10)?.checked_add(sign * i64::from(digit)))
        .ok_or(Invalid::TooLarge)
}

#[cfg(test)]
mod tests {
    use super::Invalid::{TooLarge, Unreadable};
    use super::*;
    use crate::json::Cursor;

    fn token(json: &str) -> Token<'_> {
        Cursor::new(json.as_bytes()).token().unwrap()
    }

    #[test]
    fn an_integer_is_exact_in_any_spelling() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5_000 {
            let n = rng.i64(..) >> rng.u8(..64);
            for json in [
                format!("{n}"),
                format!("{n}.000"),
                format!("\"{n:+025}\""),
                format!("{n:e}"),
                format!("{}e-2", i128::from(n) * 100),
            ] {
                assert_eq!(integer(&token(&json)), Ok(n), "{json}");
            }
        }
        assert_eq!(integer(&token("\"-١٢𝟡\"")), Ok(-129));
    }

    #[test]
    fn integers_are_never_rounded_or_clamped() {
        for json in
            ["1.5", "1e-1", "9007199254740993.5", "1e-99999999999", "\"1.0\"", "\" 5\"", "\"\"", "\"-\"", "true"]
        {
            assert_eq!(integer(&token(json)), Err(Unreadable), "{json}");
        }
        for json in ["9223372036854775808", "-9223372036854775809", "1e19", "1e99999999999", "\"99999999999999999999\""]
        {
            assert_eq!(integer(&token(json)), Err(TooLarge), "{json}");
        }
    }

    #[test]
    fn number_text_is_decimal_or_a_known_word() {
        assert_eq!(
            ["\".5\"", "\"5.\"", "\"0E-9\"", "\"+1e3\""].map(|json| double(&token(json))),
            [0.5, 5.0, 0.0, 1e3].map(Coerced::exact).map(Ok)
        );
        for json in ["\"inf\"", "\"nan\"", "\"1,000\"", "\" 5\"", "\".\"", "\"0x10\""] {
            assert_eq!(double(&token(json)), Err(Unreadable), "{json}");
        }
        assert_eq!(double(&token("-1e400")), Err(TooLarge));
    }

    #[test]
    fn a_union_prefers_the_option_that_loses_nothing() {
        let prefers = |a, b, json| suitability(a, &token(json)).unwrap() < suitability(b, &token(json)).unwrap();
        assert!(prefers(Scalar::String, Scalar::Double, "9007199254740993"));
        assert!(prefers(Scalar::Double, Scalar::String, "0.30000000000000004"));
        assert!(prefers(Scalar::Timestamp { zoned: true }, Scalar::Date, "\"2024-03-05T10:00:00Z\""));
        assert!(prefers(Scalar::String, Scalar::Timestamp { zoned: false }, "\"2024-03-05T10:00:00+02:00\""));
    }

    #[test]
    fn a_double_is_exact_if_it_prints_back_as_the_same_value() {
        let is_exact = |json: &str| double(&token(json)).unwrap().is_exact;
        let mut rng = fastrand::Rng::with_seed(1);
        for value in (0..5_000).map(|_| f64::from_bits(rng.u64(..))).filter(|value| value.is_finite()) {
            let mut printer = zmij::Buffer::new();
            let shortest = printer.format(value);
            let (digits, exponent) = shortest.split_once('e').unwrap_or((shortest, "0"));
            let digits = if digits.contains('.') { digits.to_owned() } else { format!("{digits}.") };
            assert!(is_exact(shortest) && is_exact(&format!("\"{digits}000E{exponent}\"")), "{shortest}");
            assert!(!is_exact(&format!("{digits}000000000000000001e{exponent}")), "{shortest}");
        }
        for json in ["80000000000000.01", "9007199254740993", "0.10000000000000001", "1e-400", "1.2345e-322"] {
            assert!(!is_exact(json), "{json}");
        }
    }

    #[test]
    fn a_decimal_keeps_every_digit_that_fits_and_rounds_ties_away_from_zero() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..20_000 {
            let precision = rng.u8(1..=38);
            let ty = DecimalType { precision, scale: rng.u8(..=precision) };
            let (unscaled, places) = (rng.i128(..) >> rng.u8(2..128), rng.usize(..38));
            let digits = format!("{:0width$}", unscaled.unsigned_abs(), width = places + 1);
            let (whole, fraction) = digits.split_at(digits.len() - places);
            let plain = format!("{}{whole}.{fraction}", if unscaled < 0 { "-" } else { "" });
            let shift = 10i128.pow(u32::from(ty.scale).abs_diff(places as u32));
            let expected = match places <= ty.scale.into() {
                true => unscaled.checked_mul(shift).map(Coerced::exact),
                false => Some(Coerced {
                    value: (unscaled + unscaled.signum() * shift / 2) / shift,
                    is_exact: unscaled % shift == 0,
                }),
            };
            let expected = expected.filter(|it| it.value.unsigned_abs() < 10u128.pow(precision.into())).ok_or(TooLarge);
            for json in [plain.trim_end_matches('.'), &format!("\"{plain}\""), &format!("{unscaled}e-{places}")] {
                assert_eq!(decimal(&token(json), ty), expected, "{json} as {ty:?}");
            }
        }
    }
}
