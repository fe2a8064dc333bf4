//! The JSON and the schema of each type that Parquet, ORC and Avro have.

use serde_json::{Map, Value, json};
use wide::u8x16;

use super::decimal;
use super::time::{self, Timestamp, Unit};
use crate::bytes::window;
use crate::error::{Error, Result};
use crate::json::write_double;
use crate::memory::MIB;
use crate::source::record::schema::{self, JsonType, JsonTypes, merge, nullable};
use crate::source::record::value;

/// The deepest that types may nest.
pub const MAX_DEPTH: usize = 128;
/// A schema says no more of what lies below this depth, so that JSON parsers still take the catalog.
pub const DESCRIBED_DEPTH: usize = 24;
/// About what a job should write.
pub const JOB_SIZE: usize = MIB;
/// About what a record takes besides its values.
pub const RECORD_OVERHEAD: usize = 200;

/// What a stored number or run of bytes means.
#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    Null,
    Boolean,
    Integer,
    /// With a mask of its width, since it is decoded as a signed number.
    Unsigned(u64),
    Float,
    /// Text if it is UTF-8, and otherwise base64.
    Bytes,
    Decimal {
        scale: i32,
        as_number: bool,
    },
    /// With the number of its units in a day.
    Date(i64),
    Time(Unit),
    Timestamp(Timestamp),
    Uuid,
    /// Months, days and milliseconds.
    Interval,
}

impl Scalar {
    pub fn schema(&self) -> Value {
        match self {
            Self::Null => JsonType::Null.schema(),
            Self::Boolean => JsonType::Boolean.schema(),
            Self::Integer | Self::Unsigned(_) => JsonType::Integer.schema(),
            Self::Float | Self::Decimal { as_number: true, .. } => JsonType::Number.schema(),
            Self::Date(_) => schema::date(),
            Self::Timestamp(timestamp) => schema::timestamp(timestamp.is_zoned()),
            Self::Bytes | Self::Decimal { .. } | Self::Time(_) | Self::Uuid | Self::Interval => {
                JsonType::String.schema()
            }
        }
    }

    #[inline(always)]
    pub fn write_integer(&self, out: &mut Vec<u8>, number: i64) {
        match self {
            Self::Unsigned(mask) => value::integer(out, number as u64 & mask),
            Self::Decimal { scale, as_number } => decimal::write(out, number.into(), *scale, *as_number),
            Self::Date(1) => time::write_date(out, number),
            Self::Date(ticks) => time::write_date(out, number.div_euclid(*ticks)),
            Self::Time(unit) => time::write_time(out, number, *unit),
            Self::Timestamp(timestamp) => timestamp.write(out, number),
            _ => value::integer(out, number),
        }
    }

    /// A timestamp of 128 bits counts nanoseconds.
    pub fn write_wide_integer(&self, out: &mut Vec<u8>, number: i128) {
        match self {
            Self::Decimal { scale, as_number } => decimal::write(out, number, *scale, *as_number),
            Self::Timestamp(timestamp) => timestamp.write_nanos(out, number),
            _ => value::integer(out, number),
        }
    }

    /// The value is the first `len` bytes of `onwards`. Short text is faster if more bytes follow it.
    #[inline(always)]
    pub fn write_bytes(&self, out: &mut Vec<u8>, onwards: &[u8], len: usize) {
        match self {
            Self::Bytes => write_text(out, onwards, len),
            _ => self.write_packed(out, &onwards[..len]),
        }
    }

    fn write_packed(&self, out: &mut Vec<u8>, bytes: &[u8]) {
        type Half = <arrow::datatypes::Float16Type as arrow::datatypes::ArrowPrimitiveType>::Native;
        match (self, bytes.len()) {
            (Self::Decimal { scale, as_number }, ..=decimal::MAX_BYTES) => {
                decimal::write_big_endian(out, bytes, *scale, *as_number);
            }
            (Self::Float, 2) => write_float(out, Half::from_le_bytes(window(bytes, 0)).into()),
            (Self::Timestamp(timestamp), 12) => timestamp.write_int96(out, bytes),
            (Self::Interval, 12) => time::write_interval(out, bytes),
            (Self::Uuid, 16) => {
                let mut text = [b'"'; 38];
                uuid::Uuid::from_bytes(window(bytes, 0)).hyphenated().encode_lower(&mut text[1..]);
                out.extend_from_slice(&text);
            }
            _ => write_text(out, bytes, bytes.len()),
        }
    }
}

#[inline(always)]
fn write_text(out: &mut Vec<u8>, onwards: &[u8], len: usize) {
    let is_short_ascii = || u8x16::from_array(window(onwards, 0)).to_bitmask().trailing_zeros() as usize >= len;
    let bytes = &onwards[..len];
    if (len <= 16 && is_short_ascii()) || bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok() {
        value::string_prefix(out, onwards, len);
    } else {
        value::base64(out, bytes);
    }
}

/// JSON has no NaN and no infinities, so they are null.
#[inline]
pub fn write_float(out: &mut Vec<u8>, number: f64) {
    match number.is_finite() {
        true => write_double(number, out),
        false => value::null(out),
    }
}

/// Ends an object or array whose parts were written from `start` on, each with a comma before it.
#[inline]
pub fn enclose(out: &mut Vec<u8>, start: usize, [open, close]: &[u8; 2]) {
    match out.get_mut(start) {
        Some(comma) => *comma = *open,
        None => out.push(*open),
    }
    out.push(*close);
}

pub fn object_schema(properties: impl IntoIterator<Item = (String, Value)>) -> Value {
    container(JsonType::Object, "properties", Map::from_iter(properties).into())
}

pub fn map_schema(values: Value) -> Value {
    container(JsonType::Object, "additionalProperties", values)
}

pub fn array_schema(items: Value) -> Value {
    container(JsonType::Array, "items", items)
}

fn container(kind: JsonType, keyword: &str, content: Value) -> Value {
    let mut schema = kind.schema();
    schema[keyword] = content;
    schema
}

/// Options of one JSON type are merged, since a value does not say which of them it is.
pub fn union_schema(options: impl IntoIterator<Item = Value>) -> Value {
    let (mut distinct, mut has_null) = (Vec::<Value>::new(), false);
    for option in options {
        match distinct.iter_mut().find(|known| JsonTypes::of(known) == JsonTypes::of(&option)) {
            _ if option == JsonType::Null.schema() => has_null = true,
            Some(known) => *known = merge(known, &option),
            None => distinct.push(option),
        }
    }
    let schema = match distinct.len() {
        0 => JsonType::Null.schema(),
        1 => distinct.remove(0),
        _ => json!({"oneOf": distinct}),
    };
    if has_null { nullable(schema) } else { schema }
}

pub fn too_deep() -> Error {
    Error::config(format!("its types nest over {MAX_DEPTH} levels deep, which is the limit. Flatten them."))
}

/// A record could hold only one of two columns that share a name.
pub fn ensure_distinct<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut seen = hashbrown::HashSet::new();
    match names.into_iter().find(|name| !seen.insert(*name)) {
        Some(name) => Err(Error::config(format!("it has two columns named `{name}`. Rename one of them."))),
        None => Ok(()),
    }
}
