//! Turns a record's value into the name of a folder, for `${FIELD:…}` in a path.

use chrono::{DateTime, Utc};

use super::template::Field;
use crate::json::{Span, Token, value_at_path};
use crate::schema::coerce::{self, MICROS};
use crate::store::sha256_hex;

/// Hive's name for a partition with no value, which Spark, BigQuery and others read as null.
pub const NO_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
/// A path may name this although no record has it.
pub const EXTRACTED_AT: &str = "_airbyte_extracted_at";

/// What a partition is taken from.
pub struct Record<'r, 'a> {
    /// Gives the value of a top-level key.
    pub member: &'r dyn Fn(&str) -> Option<Span<'a>>,
    /// In milliseconds since 1970.
    pub extracted_at: i64,
}

/// Appends the field's value in at most `longest` bytes. Returns `false` if it should have been a date and was not.
pub fn write_value(field: &Field, record: &Record, longest: usize, out: &mut String) -> bool {
    let (start, mut is_readable) = (out.len(), true);
    let value = value_at_path(&field.name, record.member).map(|value| (value.token(), value));
    let mut write_time = |time: Option<DateTime<Utc>>, out: &mut String| {
        let items = field.date_format.iter().flatten();
        is_readable = time.is_some_and(|time| time.format_with_items(items).write_to(out).is_ok());
    };
    match (value, &field.date_format) {
        (None, Some(_)) if field.name == EXTRACTED_AT => {
            write_time(DateTime::from_timestamp_millis(record.extracted_at), out);
        }
        (None, None) if field.name == EXTRACTED_AT => out.push_str(itoa::Buffer::new().format(record.extracted_at)),
        (None | Some((Token::Null, _)), _) => {}
        (Some((Token::String(text), _)), _) if text.raw().is_empty() => {}
        (Some((token, _)), Some(_)) => write_time(time_of(&token), out),
        (Some((Token::String(text), _)), None) => write_hive_escaped(&text.decoded(), out),
        (Some((_, value)), None) => write_hive_escaped(&value.compact(), out),
    }
    if out.len() == start {
        out.push_str(NO_PARTITION);
    } else if out.len() - start > longest {
        shorten(out, start, longest);
    }
    is_readable
}

fn time_of(token: &Token) -> Option<DateTime<Utc>> {
    let micros = match token {
        Token::Number(number) => {
            // 10^11 is the year 5138 in seconds, and 1973 in milliseconds.
            let unit = if number.as_f64().abs() < 1e11 { 1_000_000 } else { 1_000 };
            let whole = number.as_short_integer().map(|whole| whole.saturating_mul(unit));
            whole.unwrap_or((number.as_f64() * unit as f64).floor() as i64)
        }
        _ => coerce::timestamp(token, true).ok()?.value,
    };
    DateTime::from_timestamp_micros(micros).filter(|_| MICROS.contains(&micros))
}

/// Escapes the characters that Hive's `FileUtils.escapePathName` does, which readers of partitions undo.
fn write_hive_escaped(text: &[u8], out: &mut String) {
    let is_special = |c| matches!(c, '=' | '\\' | ':' | '"' | '\'' | '{' | '^');
    write_escaped(&String::from_utf8_lossy(text), is_special, out);
}

/// Percent-escapes what would break a path or a glob, and whatever else `is_special` picks.
pub fn write_escaped(text: &str, is_special: impl Fn(char) -> bool, out: &mut String) {
    for c in text.chars() {
        if c.is_control() || matches!(c, '/' | '%' | '#' | '[' | ']' | '*' | '?') || is_special(c) {
            out.extend(c.encode_utf8(&mut [0; 4]).bytes().map(percent_encoding::percent_encode_byte));
        } else {
            out.push(c);
        }
    }
}

/// Cuts what follows `start`, and ends it in a hash of the whole, so that distinct values stay apart.
fn shorten(out: &mut String, start: usize, longest: usize) {
    let suffix = format!("~{:.16}", sha256_hex(&out.as_bytes()[start..]));
    let cut = out.floor_char_boundary(start + longest - suffix.len());
    // Readers refuse half an escape.
    let open_escape = out[start..cut].rfind('%').map(|at| start + at).filter(|at| cut - at < 3);
    out.truncate(open_escape.unwrap_or(cut));
    out.push_str(&suffix);
}
