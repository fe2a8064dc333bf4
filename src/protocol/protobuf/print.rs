//! A value as the JSON that a source would have sent for it. That text defines what is stored in every format.

use super::value::{Clock, Value};
use super::wire::{FrameError, Result, Slice};
use crate::json::{
    Cursor, JsonError, Span, open_date, quote_non_finite, quote_prefix, quoted_len, two_digits, write_double,
    write_integer,
};

#[derive(Default)]
pub struct JsonPrinter {
    /// Valid JSON with no blanks between its tokens.
    pub text: Vec<u8>,
    /// The length that a string may not take `text` past. Escapes can make one six times as long.
    pub limit: usize,
}

impl JsonPrinter {
    #[inline(always)]
    pub fn span(&self) -> Span<'_> {
        Span { bytes: &self.text, spaced: false }
    }

    /// Digits or JSON that are not what they claim become a string, so that they are kept.
    #[inline(always)]
    pub fn print(&mut self, value: Value) -> Result<()> {
        match value {
            Value::String(text) => return self.string(text),
            Value::Digits(text) => match Cursor::new(text.json_input()).number() {
                Ok(number) if number.text.len() == text.len() => self.text.extend_from_slice(number.text),
                _ => return self.string(text),
            },
            Value::Json(text) => return self.json(text),
            _ => print_unescaped(value, &mut self.text),
        }
        Ok(())
    }

    #[inline(always)]
    fn string(&mut self, text: Slice) -> Result<()> {
        let room = self.limit.saturating_sub(self.text.len());
        if 6 * text.len() > room && quoted_len(text.bytes()) > room {
            return Err(FrameError::TooLarge);
        }
        quote_prefix(text.onwards(), text.len(), &mut self.text);
        Ok(())
    }

    #[inline(never)]
    fn json(&mut self, text: Slice) -> Result<()> {
        let mut cursor = Cursor::in_record(text.json_input());
        match cursor.value() {
            Ok(value) if cursor.position() == text.len() => value.write_compact(&mut self.text),
            _ => match repair_json(text.bytes()).map(|json| (Cursor::in_record(&json).value().is_ok(), json)) {
                Ok((true, json)) => self.text.extend(json),
                Ok((false, _)) | Err(JsonError::TooDeep) => return Err(FrameError::TooDeep),
                Err(JsonError::Syntax) => return self.string(text),
            },
        }
        Ok(())
    }
}

/// Prints a value that is not text on the wire, whose JSON is short and has no escapes.
#[inline(always)]
pub fn print_unescaped(value: Value, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Boolean(true) => out.extend_from_slice(b"true"),
        Value::Boolean(false) => out.extend_from_slice(b"false"),
        Value::Integer(integer) => write_integer(integer, out),
        Value::Double(double) => match double {
            f64::INFINITY => out.extend_from_slice(br#""Infinity""#),
            f64::NEG_INFINITY => out.extend_from_slice(br#""-Infinity""#),
            _ if double.is_nan() => out.extend_from_slice(br#""NaN""#),
            _ => write_double(double, out),
        },
        Value::Date(days) => {
            open_date(out, days);
            out.push(b'"');
        }
        Value::Time(clock) => close_with_clock(b'"', clock, out),
        Value::Timestamp(days, clock) => {
            open_date(out, days);
            close_with_clock(b'T', clock, out);
        }
        Value::String(_) | Value::Digits(_) | Value::Json(_) => unreachable!("text needs a `JsonPrinter`"),
    }
}

impl<'a> Slice<'a> {
    /// These bytes, and enough of what follows for the JSON cursor's fast paths, unless that could extend a number.
    #[inline(always)]
    pub fn json_input(&self) -> &'a [u8] {
        match self.onwards().get(..self.len() + 96) {
            Some(longer) if !matches!(longer[self.len()], b'0'..=b'9' | b'.' | b'e' | b'E') => longer,
            _ => self.bytes(),
        }
    }
}

/// One JSON value without its blanks and line feeds, and with any bare NaN or infinity as a string.
#[cold]
pub fn repair_json(text: &[u8]) -> std::result::Result<Vec<u8>, JsonError> {
    let quoted = quote_non_finite(text);
    let mut cursor = Cursor::across_lines(quoted.as_deref().unwrap_or(text));
    let value = cursor.value()?;
    cursor.expect_end().map(|()| value.compact().into_owned())
}

/// ISO 8601 as upstream prints it: always with seconds, with the shortest fraction, and with `Z` for UTC.
/// A part that is out of range keeps all its digits, so no column takes it for a real time.
#[inline(always)]
fn close_with_clock(before: u8, Clock { seconds, nanos, offset }: Clock, out: &mut Vec<u8>) {
    hours_and_minutes(before, seconds, out);
    colon_and(seconds % 60, out);
    if nanos != 0 {
        fraction(nanos, out);
    }
    match offset {
        None => {}
        Some(0) => out.push(b'Z'),
        Some(east) => {
            let seconds = u64::from(east.unsigned_abs());
            hours_and_minutes(if east < 0 { b'-' } else { b'+' }, seconds, out);
            if seconds % 60 != 0 {
                colon_and(seconds % 60, out);
            }
        }
    }
    out.push(b'"');
}

#[inline(always)]
fn hours_and_minutes(before: u8, seconds: u64, out: &mut Vec<u8>) {
    out.push(before);
    match seconds / 3600 {
        hours @ ..100 => out.extend_from_slice(&two_digits(hours as u32)),
        hours => out.extend_from_slice(format!("{hours:010}").as_bytes()),
    }
    colon_and(seconds / 60 % 60, out);
}

#[inline(always)]
fn colon_and(number: u64, out: &mut Vec<u8>) {
    let [tens, ones] = two_digits(number as u32);
    out.extend_from_slice(&[b':', tens, ones]);
}

fn fraction(nanos: u32, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(nanos);
    out.extend_from_slice(&b".000000000"[..10 - digits.len().min(9)]);
    out.extend_from_slice(if digits.len() > 9 { digits } else { digits.trim_end_matches('0') }.as_bytes());
}
