//! A table's columns: those that a catalog asks for, and how they change those that a table has.

mod columns;
mod evolve;
mod fields;
mod value;

pub use columns::{CatalogColumns, property_at};
pub use evolve::{Evolution, with_temporary_names};
pub use fields::{Fields, Ids, children, descendants, pair, prune, source_name, source_paths, to_schema};
pub use value::{iceberg_type, literal, scalar_of};
