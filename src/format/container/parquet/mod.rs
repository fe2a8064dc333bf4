//! Parquet: <https://parquet.apache.org/docs/file-format/>.
//!
//! A batch of rows becomes one row group. Each chunk of the batch is split into columns (`shred`) and made into a page
//! of every column (`column`, `page`), on a core of its own. The footer is written from a compact summary of each row
//! group (`footer`).
//!
//! The `parquet` crate does not write these files, for three reasons. Going through it takes about twice the CPU time,
//! as `docs/performance.md` shows. It writes no page checksums. And it holds about 1,100 bytes for each column of each
//! row group until the file ends, which for a wide table is gigabytes. The tests read every file back with it.

mod column;
mod dictionary;
mod footer;
mod hybrid;
mod page;
mod row_group;
mod schema;
mod shred;
mod statistics;
mod thrift;
mod values;

pub use footer::{MAGIC, RowGroupSummary};
#[cfg(feature = "source")]
pub use hybrid::write_levels;
pub use row_group::{MAX_LEAVES, MEMORY_PER_COLUMN, ParquetOptions, RowGroupBuilder, RowGroups};
pub use shred::METADATA_LEAVES;
