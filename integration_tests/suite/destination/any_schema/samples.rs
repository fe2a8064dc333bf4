//! The names and scalars that generated cases are made of, each with what it may be stored as.

use std::sync::LazyLock;

use bigdecimal::{BigDecimal, ToPrimitive};
use serde_json::{Value, json};

use crate::support::read::{date, double, time, timestamp};

/// A source's field name, and its legal form in Avro before collisions are settled.
pub type Name = (&'static str, &'static str);

pub const NAMES: &[Name] = &[
    ("a", "a"),
    ("A", "A"),
    ("b", "b"),
    ("a.b", "a_b"),
    ("a b", "a_b"),
    ("a_b", "a_b"),
    ("A-B", "A_B"),
    ("a_b_1", "a_b_1"),
    ("á", "a"),
    ("", "_"),
    ("_", "_"),
    ("価", "_x4FA1"),
    ("1", "_1"),
    ("\"q\"\\", "_q__"),
    ("items", "items"),
    ("type", "type"),
    ("string", "string"),
    ("null", "null"),
    ("list", "list"),
    ("element", "element"),
    ("array", "array"),
    ("changes", "changes"),
    ("$ref", "_ref"),
    ("properties", "properties"),
];

/// Declared only at the root, where they would clash.
pub const METADATA_NAMES: [Name; 4] = [
    ("_airbyte_raw_id", "_airbyte_raw_id"),
    ("_airbyte_extracted_at", "_airbyte_extracted_at"),
    ("_airbyte_meta", "_airbyte_meta"),
    ("_airbyte_generation_id", "_airbyte_generation_id"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    /// A schema that says nothing usable, so that its column is text.
    Loose,
    Integer,
    Number,
    Boolean,
    Date,
    Time,
    Timestamp,
    Null,
}

#[derive(Debug)]
pub struct Sample {
    pub json: &'static str,
    /// What a column of each kind holds it as, if `number` is a double. Any other kind but text has to refuse it.
    pub readings: Vec<(Kind, Value)>,
    /// The kinds of date and time that hold it less exactly. For numbers the judge works that out.
    pub inexact: &'static [Kind],
}

/// A number of up to 30 digits, some of them after the point, in any spelling.
pub fn random_number(rng: &mut fastrand::Rng) -> &'static Sample {
    let digits = (rng.i128(..) >> rng.u8(28..128)).to_string();
    let text = match rng.u8(..3) {
        0 => format!("{digits}e{}", rng.i8(-30..5)),
        1 => {
            format!("{}.{:0width$}", rng.i64(..) >> rng.u8(..64), rng.u64(..) >> rng.u8(..64), width = rng.usize(..12))
        }
        _ => (rng.f64() * 10f64.powi(rng.i32(-3..12))).to_string(),
    };
    let exact: BigDecimal = text.parse().unwrap();
    let mut readings = vec![(Kind::Number, double(text.parse().unwrap()))];
    readings.extend(exact.to_i64().filter(|_| exact.is_integer()).map(|whole| (Kind::Integer, json!(whole))));
    Box::leak(Box::new(Sample { json: text.leak(), readings, inexact: &[] }))
}

pub static SAMPLES: LazyLock<Vec<Sample>> = LazyLock::new(|| {
    let exact = |json, readings| Sample { json, readings, inexact: &[] };
    let lossy = |json, readings, inexact| Sample { json, readings, inexact };
    let numeric = |value: i64| vec![(Kind::Integer, json!(value)), (Kind::Number, double(value as f64))];
    let number = |value| vec![(Kind::Number, double(value))];
    let (day, midnight) = (date("2025-06-09"), timestamp("2025-06-09T00:00:00"));
    let moment = |text| vec![(Kind::Timestamp, timestamp(text)), (Kind::Date, date(&text[..10]))];
    let mut samples = vec![
        exact("0", numeric(0)),
        exact("-17", numeric(-17)),
        exact("3.0", numeric(3)),
        exact("2E+3", numeric(2000)),
        exact("4294967296", numeric(1 << 32)),
        exact(r#""-8""#, numeric(-8)),
        exact("-9223372036854775808", numeric(i64::MIN)),
        exact("9007199254740993", numeric((1 << 53) + 1)),
        exact("9223372036854775808", number(2f64.powi(63))),
        exact("0.30000000000000004", number(0.300_000_000_000_000_04)),
        exact("-1.5e-7", number(-1.5e-7)),
        exact(r#""2.50""#, number(2.5)),
        exact(r#""NaN""#, number(f64::NAN)),
        exact("true", vec![(Kind::Boolean, json!(true))]),
        exact("false", vec![(Kind::Boolean, json!(false))]),
        exact(r#""FALSE""#, vec![(Kind::Boolean, json!(false))]),
        exact(r#""2025-06-09""#, vec![(Kind::Date, day), (Kind::Timestamp, midnight)]),
        lossy(r#""2025-06-09T09:00:00.5Z""#, moment("2025-06-09T09:00:00.5"), &[Kind::Date]),
        lossy(r#""1969-12-31 23:59:59""#, moment("1969-12-31T23:59:59"), &[Kind::Date]),
        lossy(
            r#""2025-06-09T09:00:00.0000019Z""#,
            moment("2025-06-09T09:00:00.000001"),
            &[Kind::Date, Kind::Timestamp],
        ),
        lossy(r#""infinity""#, moment("9999-12-31T23:59:59.999999"), &[Kind::Date, Kind::Timestamp]),
        exact(r#""23:59:59.999999""#, vec![(Kind::Time, time("23:59:59.999999"))]),
        exact(r#""half \ud83e""#, vec![(Kind::Text, json!("half \u{fffd}"))]),
    ];
    let only_text = [r#""""#, r#""plain""#, r#""é\u00e9🦀\n\"\\\u0000""#, r#""2025-02-30""#, r#""{\"a\":1}""#, "1e999"];
    samples.extend(only_text.map(|json| exact(json, Vec::new())));
    samples
});
