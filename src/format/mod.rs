//! The four output formats. Bytes go in and bytes come out, with no network and no async.
//!
//! Writing has three steps:
//!
//! 1. A `RowWriter` turns each record into a row (`row/`).
//! 2. `StreamEncoder::encode` turns a batch of rows into an `EncodedBatch` (`container/`). A batch needs no other batch,
//!    so every core can encode one.
//! 3. A `Framer` puts one object's header and trailer around its batches.

mod binary;
pub mod codec;
mod compiled;
mod container;
mod encoder;
mod framer;
mod lz;
mod options;
mod pool;
mod row;
mod row_writer;

#[cfg(feature = "source")]
pub use container::parquet::write_levels;
pub use container::parquet::{ParquetOptions, RowGroupBuilder};
pub use container::{Chunk, gzip};
pub use encoder::{BatchSizes, EncodedBatch, StreamEncoder};
pub use framer::Framer;
#[cfg(all(test, feature = "source"))]
pub use lz::tests::mixed_input;
pub use options::{Format, OnInvalid, TableColumns, ValueRules};
pub use row::encode::{Loss, MAX_ROW_GROWTH, Note, NoteKind, RowTooLarge};
pub use row::metadata::{Metadata, RawId};
pub use row_writer::RowWriter;
