//! The libraries' errors, in words for users.

use arrow::error::ArrowError;
use parquet::errors::ParquetError;

use crate::error::Error;

impl From<iceberg::Error> for Error {
    fn from(error: iceberg::Error) -> Self {
        Self::system(format!(
            "A table's metadata cannot be used: {:.300}. Check that another Iceberg engine can read the table.",
            error.message().trim_end_matches('.')
        ))
    }
}

impl From<ParquetError> for Error {
    fn from(_: ParquetError) -> Self {
        unreadable_data()
    }
}

impl From<ArrowError> for Error {
    fn from(_: ArrowError) -> Self {
        unreadable_data()
    }
}

/// The libraries' own text could quote a record.
pub fn unreadable_data() -> Error {
    Error::system(
        "A table's Parquet file is damaged, or does not match the table's schema. Check that another Iceberg engine can \
         read the table, or refresh the stream.",
    )
}
