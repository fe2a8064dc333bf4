//! The destination's scalar types and values, as Iceberg's.

use iceberg::spec::{PrimitiveLiteral, PrimitiveType};

use crate::json::{Span, Token};
use crate::schema::coerce::{self, Coerced, Invalid};
use crate::schema::{DecimalType, Scalar, temporal};

pub fn iceberg_type(scalar: Scalar) -> PrimitiveType {
    match scalar {
        // Spark cannot open a table that has a `time` column.
        Scalar::String | Scalar::SchemalessObject | Scalar::SchemalessArray | Scalar::Time { .. } => {
            PrimitiveType::String
        }
        Scalar::Boolean => PrimitiveType::Boolean,
        Scalar::Integer => PrimitiveType::Long,
        Scalar::Double => PrimitiveType::Double,
        Scalar::Decimal(DecimalType { precision, scale }) => {
            PrimitiveType::Decimal { precision: precision.into(), scale: scale.into() }
        }
        Scalar::Date => PrimitiveType::Date,
        Scalar::Timestamp { zoned: true } => PrimitiveType::Timestamptz,
        Scalar::Timestamp { zoned: false } | Scalar::LocalTimestamp => PrimitiveType::Timestamp,
    }
}

/// The scalar that fills a column of this type. Types that only other engines make count as text.
pub fn scalar_of(ty: &PrimitiveType) -> Scalar {
    match *ty {
        PrimitiveType::Boolean => Scalar::Boolean,
        PrimitiveType::Long => Scalar::Integer,
        PrimitiveType::Double => Scalar::Double,
        PrimitiveType::Decimal { precision, scale } => {
            Scalar::Decimal(DecimalType { precision: precision as u8, scale: scale as u8 })
        }
        PrimitiveType::Date => Scalar::Date,
        PrimitiveType::Timestamptz => Scalar::Timestamp { zoned: true },
        PrimitiveType::Timestamp => Scalar::LocalTimestamp,
        _ => Scalar::String,
    }
}

/// What a column stores for a JSON value that is not null.
pub fn literal(json: Span, scalar: Scalar) -> Result<Coerced<PrimitiveLiteral>, Invalid> {
    fn map<T>(coerced: Coerced<T>, literal: impl Fn(T) -> PrimitiveLiteral) -> Coerced<PrimitiveLiteral> {
        Coerced { value: literal(coerced.value), is_exact: coerced.is_exact }
    }
    let token = &json.token();
    Ok(match scalar {
        Scalar::String | Scalar::SchemalessObject | Scalar::SchemalessArray => {
            let text = if let Token::String(text) = token { text.decoded() } else { json.compact() };
            Coerced::exact(PrimitiveLiteral::String(String::from_utf8_lossy(&text).into()))
        }
        Scalar::Boolean => Coerced::exact(PrimitiveLiteral::Boolean(coerce::boolean(token)?)),
        Scalar::Integer => Coerced::exact(PrimitiveLiteral::Long(coerce::integer(token)?)),
        Scalar::Double => map(coerce::double(token)?, |value| PrimitiveLiteral::Double(value.into())),
        Scalar::Decimal(ty) => map(coerce::decimal(token, ty)?, PrimitiveLiteral::Int128),
        Scalar::Date => map(coerce::date(token)?, |days| PrimitiveLiteral::Int(days as i32)),
        Scalar::Time { zoned } => {
            map(coerce::time(token, zoned)?, |micros| PrimitiveLiteral::String(temporal::iso_time(micros, zoned)))
        }
        Scalar::Timestamp { zoned } => map(coerce::timestamp(token, zoned)?, PrimitiveLiteral::Long),
        Scalar::LocalTimestamp => map(coerce::timestamp(token, false)?, PrimitiveLiteral::Long),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::ColumnTypes;

    #[test]
    fn each_type_that_a_user_can_choose_comes_back_from_its_iceberg_type() {
        for (name, scalar) in ColumnTypes::NAMED {
            assert_eq!(scalar_of(&iceberg_type(scalar)), scalar, "{name}");
        }
    }
}
