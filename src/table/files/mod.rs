//! A table's Parquet files, whoever wrote them: their names, their metrics, and reading and rewriting their rows.

mod align;
mod convert;
mod metrics;
mod names;
mod read;
mod render;
mod write;

pub use align::{Projection, column_by_id};
pub use convert::{Conversion, changes_of, coerce_column};
pub use metrics::{ColumnRange, describe, file_range, with_partition};
pub use names::{FileKind, NewFiles, parse_name};
pub use read::ParquetFile;
pub use write::{Encoder, FileWriter};
