//! What rows are stored in: a plain or gzipped text file, Avro's blocks, or Parquet's row groups.

pub mod avro;
mod chunk;
mod dispatch;
pub mod gzip;
pub mod parquet;

pub use chunk::Chunk;
pub use dispatch::{BatchSummary, Container};
