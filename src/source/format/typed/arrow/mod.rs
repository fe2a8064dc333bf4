//! Makes records of the Arrow arrays that Parquet and ORC are decoded into.

mod column_type;
mod encoder;
mod table;

pub use column_type::{ColumnType, Layout, children};
pub use table::{Table, TakeBatch, VALUE_SIZE, columns, plan_passes};
