//! Coercion of one JSON value to a scalar type. It accepts the spellings that sources send, and never guesses.

use std::borrow::Cow;

use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};

use super::{Scalar, temporal};
use crate::json::{Number, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalid {
    Unreadable,
    TooLarge,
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

#[inline(always)]
pub fn number(token: &Token) -> Result<f64, Invalid> {
    match token {
        Token::Number(number) => finite(number.as_f64()),
        Token::String(text) => number_text(&text.decoded()),
        _ => Err(Invalid::Unreadable),
    }
}

/// Days since 1970.
#[inline(always)]
pub fn date(token: &Token) -> Result<i64, Invalid> {
    Ok(temporal::moment(&text_of(token)?).ok_or(Invalid::Unreadable)?.days())
}

/// Microseconds since midnight.
pub fn time(token: &Token, zoned: bool) -> Result<i64, Invalid> {
    temporal::time(&text_of(token)?).and_then(|clock| clock.micros(zoned)).ok_or(Invalid::Unreadable)
}

/// Microseconds since 1970.
#[inline(always)]
pub fn timestamp(token: &Token, zoned: bool) -> Result<i64, Invalid> {
    temporal::moment(&text_of(token)?).ok_or(Invalid::Unreadable)?.micros(zoned).ok_or(Invalid::Unreadable)
}

#[inline(always)]
fn text_of<'a>(token: &Token<'a>) -> Result<Cow<'a, [u8]>, Invalid> {
    if let Token::String(text) = token { Ok(text.decoded()) } else { Err(Invalid::Unreadable) }
}

/// How well a union's option suits a value; lower is better. `None` if it cannot hold it at all.
pub fn suitability(scalar: Scalar, token: &Token) -> Option<u8> {
    let (own_kind, faithful) = match (scalar, token) {
        (Scalar::String, _) => (matches!(token, Token::String(_)), true),
        (Scalar::LooseObject, Token::Nested(span)) if span.bytes.starts_with(b"{") => (true, true),
        (Scalar::LooseArray, Token::Nested(span)) if span.bytes.starts_with(b"[") => (true, true),
        // Their name misleads for other values, so they come after every option that is faithful.
        (Scalar::LooseObject | Scalar::LooseArray, _) => return Some(2),
        (Scalar::Boolean, _) => boolean(token).ok().map(|_| (matches!(token, Token::Bool(_)), true))?,
        (Scalar::Integer, _) => {
            integer(token).ok().map(|_| (matches!(token, Token::Number(n) if n.is_integer()), true))?
        }
        (Scalar::Number, Token::Number(given)) => (!given.is_integer(), survives(given, number(token).ok()?)),
        (Scalar::Number, _) => number(token).ok().map(|_| (false, true))?,
        (Scalar::Date, Token::String(text)) => (true, temporal::moment(&text.decoded())?.clock.is_none()),
        (Scalar::Time { zoned }, Token::String(text)) => {
            time(token, zoned).ok()?;
            (true, zoned || !temporal::time(&text.decoded())?.has_zone())
        }
        (Scalar::Timestamp { zoned }, Token::String(text)) => {
            timestamp(token, zoned).ok()?;
            (true, zoned || !temporal::moment(&text.decoded())?.clock.is_some_and(|clock| clock.has_zone()))
        }
        _ => return None,
    };
    // Dropping the time of day loses more than dropping a zone.
    Some(if faithful { u8::from(!own_kind) } else { 3 + u8::from(scalar == Scalar::Date) })
}

/// Whether the double prints as the digits that were given.
fn survives(given: &Number, double: f64) -> bool {
    given.is_short() || significant_digits(given.text).eq(significant_digits(format!("{double:e}").as_bytes()))
}

fn significant_digits(number: &[u8]) -> impl Iterator<Item = &u8> {
    let mantissa = number.split(|byte| matches!(byte, b'e' | b'E')).next().unwrap_or_default();
    let is_significant = |byte: &u8| matches!(byte, b'1'..=b'9');
    let first = mantissa.iter().position(is_significant).unwrap_or(0);
    let end = mantissa.iter().rposition(is_significant).map_or(0, |last| last + 1);
    mantissa[first..end].iter().filter(|byte| byte.is_ascii_digit())
}

#[inline(always)]
fn finite(value: f64) -> Result<f64, Invalid> {
    if value.is_finite() { Ok(value) } else { Err(Invalid::TooLarge) }
}

fn number_text(text: &[u8]) -> Result<f64, Invalid> {
    match text {
        b"NaN" => Ok(f64::NAN),
        b"Infinity" | b"+Infinity" => Ok(f64::INFINITY),
        b"-Infinity" => Ok(f64::NEG_INFINITY),
        // The parser knows further words for those three.
        [.., b'0'..=b'9' | b'.'] => finite(fast_float2::parse(text).map_err(|_| Invalid::Unreadable)?),
        _ => Err(Invalid::Unreadable),
    }
}

/// A JSON number of any spelling, if it is exactly an integer.
fn whole_decimal(text: &[u8]) -> Result<i64, Invalid> {
    let (mantissa, exponent) = match text.iter().position(|byte| matches!(byte, b'e' | b'E')) {
        Some(at) => (&text[..at], fast_float2::parse::<f64, _>(&text[at + 1..]).unwrap_or(0.0) as i32),
        None => (text, 0),
    };
    let Some(last) = mantissa.iter().rposition(|byte| matches!(byte, b'1'..=b'9')) else { return Ok(0) };
    let point = memchr::memchr(b'.', mantissa).unwrap_or(mantissa.len());
    let zeros = point as i64 - last as i64 - i64::from(last < point) + i64::from(exponent);
    let zeros = usize::try_from(zeros).map_err(|_| Invalid::Unreadable)?;
    let digits = significant_digits(mantissa).map(|digit| digit - b'0');
    accumulate(text.starts_with(b"-"), digits.chain(std::iter::repeat_n(0, zeros)))
}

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
            ["\".5\"", "\"5.\"", "\"0E-9\"", "\"+1e3\""].map(|json| number(&token(json))),
            [0.5, 5.0, 0.0, 1e3].map(Ok)
        );
        for json in ["\"inf\"", "\"nan\"", "\"1,000\"", "\" 5\"", "\".\"", "\"0x10\""] {
            assert_eq!(number(&token(json)), Err(Unreadable), "{json}");
        }
        assert_eq!(number(&token("-1e400")), Err(TooLarge));
    }

    #[test]
    fn a_union_prefers_the_option_that_loses_nothing() {
        let prefers = |a, b, json| suitability(a, &token(json)).unwrap() < suitability(b, &token(json)).unwrap();
        assert!(prefers(Scalar::String, Scalar::Number, "9007199254740993"));
        assert!(prefers(Scalar::Number, Scalar::String, "0.30000000000000004"));
        assert!(prefers(Scalar::Timestamp { zoned: true }, Scalar::Date, "\"2024-03-05T10:00:00Z\""));
        assert!(prefers(Scalar::String, Scalar::Timestamp { zoned: false }, "\"2024-03-05T10:00:00+02:00\""));
    }
}
