//! What the config says of the output.

use super::codec::Codec;
use super::container::gzip;
use super::container::parquet::ParquetOptions;
use crate::schema::{ColumnTypes, Property, Target};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Jsonl { flat: bool, gzip: bool },
    Csv { flat: bool, gzip: bool, delimiter: char },
    Avro(Codec),
    Parquet(ParquetOptions),
}

/// How Avro and Parquet treat one stream's values. JSONL and CSV keep every value's text.
#[derive(Clone, Debug, Default)]
pub struct ValueRules {
    pub on_invalid: OnInvalid,
    pub column_types: ColumnTypes,
}

/// The columns of a Parquet file that belongs to an Iceberg table. In such a file each column has its field id,
/// `_airbyte_extracted_at` is in microseconds, and a time of day is text.
pub struct TableColumns {
    /// Those that follow the metadata, with no union and no null type. If there are none, one holds the whole record.
    pub columns: Vec<Property>,
    /// The name of that one.
    pub data_column: String,
    /// Depth first, and with those of the metadata.
    pub field_ids: Vec<i32>,
}

/// What becomes of a value that its column cannot hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnInvalid {
    /// The column gets null, and `_airbyte_meta.changes` gets the value.
    #[default]
    Keep,
    /// The column gets null, and no original of any kind is kept.
    Null,
    /// The caller stops the run.
    Fail,
}

impl Format {
    /// Every extension that any format gives, longest first.
    pub const EXTENSIONS: [&str; 6] = [".jsonl.gz", ".csv.gz", ".parquet", ".jsonl", ".avro", ".csv"];

    pub fn extension(&self) -> &'static str {
        match self {
            Self::Jsonl { gzip: true, .. } => ".jsonl.gz",
            Self::Jsonl { .. } => ".jsonl",
            Self::Csv { gzip: true, .. } => ".csv.gz",
            Self::Csv { .. } => ".csv",
            Self::Avro(_) => ".avro",
            Self::Parquet(_) => ".parquet",
        }
    }

    pub fn content_type(&self) -> &'static str {
        match self {
            Self::Jsonl { gzip: true, .. } | Self::Csv { gzip: true, .. } => gzip::CONTENT_TYPE,
            Self::Jsonl { .. } => "application/x-ndjson",
            Self::Csv { .. } => "text/csv",
            Self::Avro(_) => "application/avro",
            Self::Parquet(_) => "application/vnd.apache.parquet",
        }
    }

    /// `None` for the formats that store text.
    pub fn target(&self) -> Option<Target> {
        match self {
            Self::Jsonl { .. } | Self::Csv { .. } => None,
            Self::Avro(_) => Some(Target::Avro),
            Self::Parquet(_) => Some(Target::Parquet),
        }
    }
}
