//! Reads stored objects into JSON rows, with libraries that share no encoder with the product.
//!
//! Values that JSON has no type for become tagged text: see `date`, `time`, `timestamp`, `double` and `decimal`.

use std::io::Read;

use apache_avro::types::Value as Avro;
use bytes::Bytes;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::{Field, Row};
use serde_json::{Map, Value, json};

/// A DATE value, from `2024-03-05`.
pub fn date(text: &str) -> Value {
    tagged("date", text.parse::<chrono::NaiveDate>().unwrap().to_epoch_days())
}

/// A TIME value, from `10:20:30.5`.
pub fn time(text: &str) -> Value {
    let since_midnight = text.parse::<chrono::NaiveTime>().unwrap() - chrono::NaiveTime::MIN;
    tagged("time", since_midnight.num_microseconds().unwrap())
}

/// A TIMESTAMP value, from `2024-03-05T10:20:30.5` in UTC.
pub fn timestamp(text: &str) -> Value {
    tagged("timestamp", text.parse::<chrono::NaiveDateTime>().unwrap().and_utc().timestamp_micros())
}

pub fn double(value: f64) -> Value {
    if value.is_finite() { json!(value) } else { tagged("double", value) }
}

/// A DECIMAL value, from its digits without the point.
pub fn decimal(unscaled: i128) -> Value {
    tagged("decimal", unscaled)
}

fn decimal_of(big_endian: &[u8]) -> Value {
    let sign = i128::from(big_endian[0].cast_signed() >> 7);
    decimal(big_endian.iter().fold(sign, |value, byte| value << 8 | i128::from(*byte)))
}

fn tagged(kind: &str, value: impl std::fmt::Display) -> Value {
    json!(format!("<{kind} {value}>"))
}

/// An object's rows, in the format that its key names.
pub fn rows(key: &str, data: &Bytes) -> Vec<Value> {
    match key.trim_end_matches(".gz").rsplit('.').next().unwrap() {
        "jsonl" => text(key, data).split_terminator('\n').map(|line| serde_json::from_str(line).unwrap()).collect(),
        "csv" => csv_rows(&text(key, data)),
        "avro" => apache_avro::Reader::new(&data[..]).unwrap().map(|row| from_avro(row.unwrap())).collect(),
        "parquet" => parquet_file(data).get_row_iter(None).unwrap().map(|row| from_row(&row.unwrap())).collect(),
        _ => panic!("{key} is in no known format"),
    }
}

/// A source's column, whether or not the row is flat.
pub fn column<'a>(row: &'a Value, name: &str) -> &'a Value {
    &row.get("_airbyte_data").filter(|data| data.is_object()).unwrap_or(row)[name]
}

/// A whole-number column, which flat CSV holds as text.
pub fn integer(row: &Value, name: &str) -> u64 {
    let value = column(row, name);
    value.as_u64().or_else(|| value.as_str()?.parse().ok()).unwrap_or_else(|| panic!("no {name} in {row}"))
}

pub fn field_names(row: &Value) -> Vec<&str> {
    row.as_object().unwrap().keys().map(String::as_str).collect()
}

/// A text object's content. A gzipped one has to be a single member, since some readers stop after the first.
pub fn text(key: &str, data: &[u8]) -> String {
    if !key.ends_with(".gz") {
        return String::from_utf8(data.to_vec()).unwrap();
    }
    let (mut member, mut text) = (flate2::bufread::GzDecoder::new(data), String::new());
    member.read_to_string(&mut text).unwrap();
    assert!(member.into_inner().is_empty(), "{key} goes on after its first gzip member");
    text
}

pub fn parquet_file(data: &Bytes) -> SerializedFileReader<Bytes> {
    SerializedFileReader::new(data.clone()).unwrap()
}

fn csv_rows(text: &str) -> Vec<Value> {
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let header = reader.headers().unwrap().clone();
    let cell = |(name, cell): (&str, &str)| match name {
        "_airbyte_extracted_at" | "_airbyte_meta" | "_airbyte_generation_id" | "_airbyte_data" => {
            (name.to_owned(), serde_json::from_str(cell).unwrap())
        }
        _ => (name.to_owned(), json!(cell)),
    };
    reader.records().map(|row| Value::Object(header.iter().zip(&row.unwrap()).map(cell).collect())).collect()
}

fn from_avro(value: Avro) -> Value {
    match value {
        Avro::Null => Value::Null,
        Avro::Boolean(value) => json!(value),
        Avro::Long(value) | Avro::TimestampMillis(value) => json!(value),
        Avro::Double(value) => double(value),
        Avro::String(value) => json!(value),
        Avro::Uuid(value) => json!(value.to_string()),
        Avro::Date(days) => tagged("date", days),
        Avro::TimeMicros(micros) => tagged("time", micros),
        Avro::Decimal(value) => decimal_of(&Vec::try_from(value).unwrap()),
        Avro::TimestampMicros(micros) | Avro::LocalTimestampMicros(micros) => tagged("timestamp", micros),
        Avro::Union(_, value) => from_avro(*value),
        Avro::Array(items) => items.into_iter().map(from_avro).collect(),
        Avro::Record(fields) => fields.into_iter().map(|(name, value)| (name, from_avro(value))).collect(),
        other => panic!("no column should hold {other:?}"),
    }
}

fn from_row(row: &Row) -> Value {
    row.get_column_iter().map(|(name, field)| (name.clone(), from_parquet(field))).collect::<Map<_, _>>().into()
}

fn from_parquet(field: &Field) -> Value {
    match field {
        Field::Null => Value::Null,
        Field::Bool(value) => json!(value),
        Field::Long(value) | Field::TimestampMillis(value) => json!(value),
        Field::Double(value) => double(*value),
        Field::Decimal(value) => decimal_of(value.data()),
        Field::Str(value) => json!(value),
        Field::Date(days) => tagged("date", days),
        Field::TimeMicros(micros) => tagged("time", micros),
        Field::TimestampMicros(micros) => tagged("timestamp", micros),
        Field::ListInternal(list) => list.elements().iter().map(from_parquet).collect(),
        Field::Group(row) => from_row(row),
        other => panic!("no column should hold {other:?}"),
    }
}
