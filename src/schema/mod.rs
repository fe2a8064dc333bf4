//! JSON Schema becomes one type tree, which Avro and Parquet share, as they share the coercion of values to it.

mod compile;
pub mod names;
pub mod scalar;
pub mod temporal;

pub use compile::{Target, columns, property_names};

/// Every value may also be null.
#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    /// Holds nothing but null.
    Null,
    Scalar(Scalar),
    Object(Vec<Property>),
    Array(Box<Type>),
    /// Two or more options, none of them null or a union.
    Union(Vec<Type>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Property {
    pub name: String,
    pub ty: Type,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    /// Also whatever has no better type. Strings are stored as they are, other values as JSON text.
    String,
    /// Stored as a string; only unions tell these two from it.
    LooseObject,
    LooseArray,
    Boolean,
    Integer,
    Number,
    Date,
    Time {
        zoned: bool,
    },
    Timestamp {
        zoned: bool,
    },
}

impl Type {
    /// What upstream calls this option in the struct that stands for a union in Parquet.
    pub fn option_name(&self) -> &'static str {
        match self {
            Self::Object(_) | Self::Scalar(Scalar::LooseObject | Scalar::LooseArray) => "object",
            Self::Array(_) => "array",
            Self::Scalar(Scalar::Boolean) => "boolean",
            Self::Scalar(Scalar::Integer) => "integer",
            Self::Scalar(Scalar::Number) => "number",
            Self::Scalar(Scalar::Date) => "date",
            Self::Scalar(Scalar::Time { zoned: true }) => "time_with_timezone",
            Self::Scalar(Scalar::Time { zoned: false }) => "time_without_timezone",
            Self::Scalar(Scalar::Timestamp { zoned: true }) => "timestamp_with_timezone",
            Self::Scalar(Scalar::Timestamp { zoned: false }) => "timestamp_without_timezone",
            Self::Scalar(Scalar::String) | Self::Null | Self::Union(_) => "string",
        }
    }
}

impl Scalar {
    /// The Avro type, and the logical type on it.
    pub fn avro_type(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::String | Self::LooseObject | Self::LooseArray => ("string", None),
            Self::Boolean => ("boolean", None),
            Self::Integer => ("long", None),
            Self::Number => ("double", None),
            Self::Date => ("int", Some("date")),
            Self::Time { .. } => ("long", Some("time-micros")),
            Self::Timestamp { .. } => ("long", Some("timestamp-micros")),
        }
    }
}
