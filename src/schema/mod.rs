//! Turns a stream's JSON Schema into one tree of types, which Avro and Parquet share, and coerces values to those types.

pub mod coerce;
mod column_types;
mod columns;
pub mod decimal;
mod json_schema;
pub mod names;
pub mod temporal;
mod types;

pub use column_types::{ColumnTypes, UnknownColumn};
pub use columns::{StreamSchema, property_names, renamed_columns};
pub use types::{DecimalType, Property, Scalar, Target, Type};
