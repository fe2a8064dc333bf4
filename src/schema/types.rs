//! The types that columns can have.
//!
//! Code that matches on `Type` or `Scalar` to choose an encoding names every variant. A new type then fails to compile
//! until each format handles it.

use std::fmt;

/// A format whose columns have types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Avro,
    Parquet,
}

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
    /// The key in the source's records.
    pub name: String,
    /// The name in the file. It is empty until `StreamSchema::columns` has chosen one.
    pub column: String,
    pub ty: Type,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    /// Also whatever has no better type. Strings are stored as they are, and other values as JSON text.
    String,
    /// An object with no declared properties. It is stored as a string; only a union tells the two apart.
    SchemalessObject,
    /// An array with no declared items, likewise.
    SchemalessArray,
    Boolean,
    Integer,
    Double,
    Decimal(DecimalType),
    Date,
    /// If `zoned`, a value is shifted to UTC. Otherwise its zone is ignored.
    Time {
        zoned: bool,
    },
    /// Flagged as UTC in the file whether or not it is `zoned`, as upstream's are.
    Timestamp {
        zoned: bool,
    },
    /// A wall-clock time that is not flagged as UTC. Only `column_types` gives it.
    LocalTimestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DecimalType {
    /// The number of digits, from 1 to `MAX_PRECISION`.
    pub precision: u8,
    /// How many of the digits come after the point.
    pub scale: u8,
}

impl DecimalType {
    /// The most digits that fit 128 bits, and the most that Spark and DuckDB read.
    pub const MAX_PRECISION: u8 = 38;
}

impl Property {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), column: String::new(), ty }
    }
}

impl Type {
    pub const TEXT: Self = Self::Scalar(Scalar::String);

    /// Parquet has no unions, so upstream writes a struct with a member for each option. This is the member's name.
    pub fn option_name(&self) -> &'static str {
        match self {
            Self::Object(_) | Self::Scalar(Scalar::SchemalessObject | Scalar::SchemalessArray) => "object",
            Self::Array(_) => "array",
            Self::Scalar(Scalar::Boolean) => "boolean",
            Self::Scalar(Scalar::Integer) => "integer",
            Self::Scalar(Scalar::Double | Scalar::Decimal(_)) => "number",
            Self::Scalar(Scalar::Date) => "date",
            Self::Scalar(Scalar::Time { zoned: true }) => "time_with_timezone",
            Self::Scalar(Scalar::Time { zoned: false }) => "time_without_timezone",
            Self::Scalar(Scalar::Timestamp { zoned: true }) => "timestamp_with_timezone",
            Self::Scalar(Scalar::Timestamp { zoned: false } | Scalar::LocalTimestamp) => "timestamp_without_timezone",
            Self::Scalar(Scalar::String) | Self::Null | Self::Union(_) => "string",
        }
    }

    /// The number of leaf columns that it takes in Parquet.
    pub fn leaf_count(&self) -> usize {
        match self {
            Self::Null => 0,
            Self::Scalar(_) => 1,
            Self::Object(properties) => properties.iter().map(|property| property.ty.leaf_count()).sum(),
            Self::Array(items) => items.leaf_count(),
            Self::Union(options) => 1 + options.iter().map(Self::leaf_count).sum::<usize>(),
        }
    }
}

impl Scalar {
    /// The Avro type, and the logical type on it: <https://avro.apache.org/docs/1.12.0/specification/#logical-types>.
    pub fn avro_type(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::String | Self::SchemalessObject | Self::SchemalessArray => ("string", None),
            Self::Boolean => ("boolean", None),
            Self::Integer => ("long", None),
            Self::Double => ("double", None),
            Self::Decimal(_) => ("bytes", Some("decimal")),
            Self::Date => ("int", Some("date")),
            Self::Time { .. } => ("long", Some("time-micros")),
            Self::Timestamp { .. } => ("long", Some("timestamp-micros")),
            Self::LocalTimestamp => ("long", Some("local-timestamp-micros")),
        }
    }
}

/// The type's name in messages, which is also its name in `column_types` if it has one there.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "null",
            Self::Object(_) | Self::Scalar(Scalar::SchemalessObject) => "object",
            Self::Array(_) | Self::Scalar(Scalar::SchemalessArray) => "array",
            Self::Union(options) => {
                return f.write_str(&options.iter().map(Self::to_string).collect::<Vec<_>>().join(" or "));
            }
            Self::Scalar(Scalar::String) => "string",
            Self::Scalar(Scalar::Boolean) => "boolean",
            Self::Scalar(Scalar::Integer) => "integer",
            Self::Scalar(Scalar::Double) => "double",
            Self::Scalar(Scalar::Decimal(DecimalType { precision, scale })) => {
                return write!(f, "decimal({precision},{scale})");
            }
            Self::Scalar(Scalar::Date) => "date",
            Self::Scalar(Scalar::Time { .. }) => "time",
            Self::Scalar(Scalar::Timestamp { zoned: true }) => "timestamptz",
            Self::Scalar(Scalar::Timestamp { zoned: false } | Scalar::LocalTimestamp) => "timestamp",
        })
    }
}
