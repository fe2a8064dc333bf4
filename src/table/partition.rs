//! `partition_by`, and the partition that a record belongs to: <https://iceberg.apache.org/spec/#partition-transforms>.

use std::fmt::{self, Write};

use iceberg::spec::{Datum, Literal, NestedFieldRef, PrimitiveLiteral, PrimitiveType, Struct, Transform};
use iceberg::transform::{BoxedTransformFunction, create_transform_function};

use super::schema::literal;
use crate::json::Span;
use crate::schema::Scalar;
use crate::schema::temporal::DAY;

/// One entry of `partition_by`.
#[derive(Clone, Debug, PartialEq)]
pub struct PartitionBy {
    pub column: String,
    pub transform: Transform,
}

impl PartitionBy {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let whole = Some(Self { column: text.into(), transform: Transform::Identity }).filter(|_| !text.is_empty());
        let Some((function, arguments)) = text.strip_suffix(')').and_then(|call| call.split_once('(')) else {
            return whole;
        };
        let with_number = |transform: fn(u32) -> Transform| {
            let (number, column) = arguments.split_once(',')?;
            Some((transform(number.trim().parse::<i32>().ok().filter(|number| *number > 0)? as u32), column))
        };
        // Spark spells the first four in the plural.
        let (transform, column) = match function.trim().to_ascii_lowercase().as_str() {
            "year" | "years" => (Transform::Year, arguments),
            "month" | "months" => (Transform::Month, arguments),
            "day" | "days" => (Transform::Day, arguments),
            "hour" | "hours" => (Transform::Hour, arguments),
            "bucket" => with_number(Transform::Bucket)?,
            "truncate" => with_number(Transform::Truncate)?,
            // A field may be named like `Price (EUR)`.
            _ => return whole,
        };
        Some(Self { column: column.trim().into(), transform })
    }
}

impl fmt::Display for PartitionBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.transform {
            Transform::Identity => f.write_str(&self.column),
            Transform::Bucket(count) => write!(f, "bucket({count}, {})", self.column),
            Transform::Truncate(width) => write!(f, "truncate({width}, {})", self.column),
            transform => write!(f, "{transform}({})", self.column),
        }
    }
}

pub struct PartitionColumn {
    /// The source's names that lead to it. It is empty for `_airbyte_extracted_at`.
    pub path: Vec<String>,
    pub field: NestedFieldRef,
    pub transform: Transform,
    scalar: Scalar,
    ty: PrimitiveType,
    function: BoxedTransformFunction,
}

impl PartitionColumn {
    /// `None` if the transform does not suit the column. `scalar` is what fills the column.
    pub fn new(path: Vec<String>, field: NestedFieldRef, scalar: Scalar, transform: Transform) -> Option<Self> {
        transform.result_type(&field.field_type).ok()?;
        let (ty, function) =
            (field.field_type.as_primitive_type()?.clone(), create_transform_function(&transform).ok()?);
        Some(Self { path, field, transform, scalar, ty, function })
    }

    /// The value that the column stores for this JSON.
    pub fn stored_value(&self, json: Span) -> Option<PrimitiveLiteral> {
        literal(Some(json).filter(|json| !json.is_null())?, self.scalar).ok().map(|coerced| coerced.value)
    }

    /// Appends the partition value in a form that `read_label` reads back.
    pub fn write_label(&self, stored: Option<PrimitiveLiteral>, out: &mut String) {
        let _ = match stored.and_then(|value| self.apply(value)) {
            Some(PrimitiveLiteral::Boolean(value)) => write!(out, "b{};", u8::from(value)),
            Some(PrimitiveLiteral::Int(value)) => write!(out, "i{value};"),
            Some(PrimitiveLiteral::Long(value)) => write!(out, "l{value};"),
            Some(PrimitiveLiteral::Int128(value)) => write!(out, "d{value};"),
            Some(PrimitiveLiteral::Double(value)) => write!(out, "f{};", value.to_bits()),
            Some(PrimitiveLiteral::String(text)) => write!(out, "s{};{text}", text.len()),
            _ => write!(out, "n0;"),
        };
    }

    fn apply(&self, value: PrimitiveLiteral) -> Option<PrimitiveLiteral> {
        let datum = match (value, self.transform) {
            (value, Transform::Identity) => return Some(value),
            // The library is a day off in the last second of each day before 1970.
            (PrimitiveLiteral::Long(micros), Transform::Day) => {
                return Some(PrimitiveLiteral::Int(micros.div_euclid(DAY) as i32));
            }
            // It overflows near the least integer, where Java's wraps around.
            (PrimitiveLiteral::Long(value), Transform::Truncate(width)) => {
                return Some(PrimitiveLiteral::Long(value.wrapping_sub(value.rem_euclid(width.max(1).into()))));
            }
            (PrimitiveLiteral::Int128(value), Transform::Truncate(width)) => {
                return Some(PrimitiveLiteral::Int128(value - value.rem_euclid(width.max(1).into())));
            }
            (PrimitiveLiteral::String(text), _) => Datum::string(text),
            (PrimitiveLiteral::Int(days), _) => Datum::date(days),
            (PrimitiveLiteral::Long(value), _) => Datum::try_from_bytes(&value.to_le_bytes(), self.ty.clone()).ok()?,
            (PrimitiveLiteral::Int128(value), _) => {
                Datum::try_from_bytes(&value.to_be_bytes(), self.ty.clone()).ok()?
            }
            _ => return None,
        };
        self.function.transform_literal(&datum).ok()?.map(Into::into)
    }
}

pub fn read_label(mut label: &str) -> Struct {
    let mut next = || {
        let (head, rest) = label.split_once(';')?;
        let (kind, number) = head.split_at_checked(1)?;
        let number: i128 = number.parse().ok()?;
        let text;
        (text, label) = rest.split_at_checked(if kind == "s" { number as usize } else { 0 })?;
        Some(match kind {
            "b" => Some(Literal::bool(number == 1)),
            "i" => Some(Literal::int(number as i32)),
            "l" => Some(Literal::long(number as i64)),
            "d" => Some(Literal::decimal(number)),
            "f" => Some(Literal::double(f64::from_bits(number as u64))),
            "s" => Some(Literal::string(text)),
            _ => None,
        })
    };
    std::iter::from_fn(&mut next).collect()
}

#[cfg(test)]
mod tests {
    use iceberg::spec::NestedField;

    use super::*;

    fn column(ty: PrimitiveType, transform: Transform) -> PartitionColumn {
        PartitionColumn::new(Vec::new(), NestedField::optional(1, "c", ty.into()).into(), Scalar::String, transform)
            .unwrap()
    }

    #[test]
    fn any_text_comes_back_from_its_label() {
        let (mut rng, text) = (fastrand::Rng::with_seed(1), column(PrimitiveType::String, Transform::Identity));
        for _ in 0..500 {
            let mut word =
                || (0..rng.u8(..5)).map(|_| rng.choice([';', 's', '1', 'n', '東']).unwrap()).collect::<String>();
            let (values, mut label) = ([Some(word()), None, Some(word())], String::new());
            values.iter().for_each(|value| text.write_label(value.clone().map(PrimitiveLiteral::String), &mut label));
            assert_eq!(read_label(&label), values.into_iter().map(|value| value.map(Literal::string)).collect());
        }
    }

    #[test]
    fn a_moment_before_1970_lies_in_its_own_day() {
        let half_a_second_before_december_31 = PrimitiveLiteral::Long(-DAY - 500_000);
        let day = column(PrimitiveType::Timestamp, Transform::Day).apply(half_a_second_before_december_31);
        assert_eq!(day, Some(PrimitiveLiteral::Int(-2)));
    }

    #[test]
    fn a_transform_is_read_however_it_is_spaced_and_a_bad_number_is_refused() {
        let read = |text| PartitionBy::parse(text).map(|entry| entry.to_string());
        assert_eq!(read(" Bucket( 16 ,a b ) ").as_deref(), Some("bucket(16, a b)"));
        assert_eq!(read("days(at)").as_deref(), Some("day(at)"));
        assert_eq!(read("Price (EUR)").as_deref(), Some("Price (EUR)"));
        assert_eq!([read("bucket(0, a)"), read("truncate(a)"), read(" ")], [None, None, None]);
    }
}
