//! Parquet row groups, with each chunk of rows split into columns and compressed on a core of its own.
//!
//! The `parquet` crate supplies the schema, the page headers and the footer. Its column writers take a whole column on
//! one thread and need Arrow arrays first, so the pages' contents are encoded here.

mod column;
mod dictionary;
mod hybrid;
mod schema;
mod shred;
mod statistics;
mod values;

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData};
use parquet::schema::types::{ColumnDescPtr, SchemaDescPtr, SchemaDescriptor};
use rayon::iter::{IntoParallelIterator, ParallelBridge, ParallelIterator};

use self::column::{ColumnChunk, ColumnSummary, Page};
use self::shred::{Shape, Shredder};
use super::Chunk;
use super::codec::{Codec, HADOOP_FRAME};
use crate::error::{Error, Result};
use crate::protocol::catalog::StreamName;
use crate::schema::Property;

pub const MAGIC: &[u8] = b"PAR1";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options {
    pub codec: Codec,
    pub row_group_size: usize,
    pub page_size: usize,
    /// `None` turns dictionaries off.
    pub dictionary_size: Option<usize>,
}

pub(super) struct RowGroups {
    options: Options,
    schema: SchemaDescPtr,
    shapes: Vec<Shape>,
}

/// A row group that is being encoded, a chunk at a time and in any order.
pub struct RowGroupBuilder {
    columns: Vec<ColumnChunk>,
    encoded: Mutex<Vec<EncodedChunk>>,
}

struct EncodedChunk {
    number: usize,
    rows: u64,
    /// A page for each column in turn, as many times over as the page size demands.
    pages: Vec<Page>,
}

/// What the footer says of a row group, apart from where it starts.
pub(super) struct RowGroup {
    rows: u64,
    columns: Vec<ColumnSummary>,
}

impl RowGroup {
    /// About how much it adds to the footer.
    pub fn footer_size(&self) -> u64 {
        70 * self.columns.len() as u64
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        Self::system(format!("Cannot encode Parquet: {error}. This is a bug in gcs-connector; please report it."))
    }
}

impl RowGroups {
    pub fn new(mut options: Options, stream: &StreamName, columns: &[Property]) -> Result<Self> {
        if options.codec == Codec::Lz4Hadoop {
            // Polars and DataFusion refuse a page of more than one frame.
            let most = HADOOP_FRAME / 5 * 2;
            (options.page_size, options.dictionary_size) =
                (options.page_size.min(most), options.dictionary_size.map(|size| size.min(most)));
        }
        let schema = Arc::new(SchemaDescriptor::new(schema::message(stream, columns)?));
        Ok(Self { options, schema, shapes: shred::shapes(columns) })
    }

    pub fn column_count(&self) -> usize {
        self.schema.num_columns()
    }

    /// The bytes of rows that make a row group. A two-byte integer in a row takes eight in a column.
    pub fn input_size(&self) -> usize {
        self.options.row_group_size / 4
    }

    /// The expected number of rows decides which columns get a dictionary.
    pub fn draft(&self, expected_rows: u64) -> RowGroupBuilder {
        let column = |column: &ColumnDescPtr| ColumnChunk::new(column.clone(), &self.options, expected_rows);
        RowGroupBuilder { columns: self.schema.columns().iter().map(column).collect(), encoded: Mutex::default() }
    }

    pub fn add(&self, draft: &RowGroupBuilder, Chunk { bytes, rows, number }: Chunk) -> Result<()> {
        let (bytes, columns) = (bytes.into_contiguous()?, &draft.columns);
        let mut pages = Vec::with_capacity(columns.len());
        let mut shredder = Shredder::new(&bytes, rows as usize, &self.shapes, columns.len());
        while let Some(row_count) = shredder.next_page(self.options.page_size) {
            let order = (number, pages.len());
            for (column, values) in columns.iter().zip(shredder.columns()) {
                pages.push(column.encode_page(order, values, row_count)?);
            }
        }
        draft.encoded.lock().push(EncodedChunk { number, rows, pages });
        Ok(())
    }

    /// Adds the last chunks, and appends the row group's bytes to `out`.
    pub fn encode(&self, draft: Option<RowGroupBuilder>, chunks: Vec<Chunk>, out: &mut Vec<Bytes>) -> Result<RowGroup> {
        let draft = draft.unwrap_or_else(|| self.draft(chunks.iter().map(|chunk| chunk.rows).sum()));
        // The bridge hands chunks out in order, which lets a dictionary that is full close early.
        chunks.into_iter().par_bridge().try_for_each(|chunk| self.add(&draft, chunk))?;
        let mut encoded = draft.encoded.into_inner();
        encoded.sort_unstable_by_key(|chunk| chunk.number);
        let rows = encoded.iter().map(|chunk| chunk.rows).sum();
        let mut columns: Vec<_> = draft.columns.into_iter().map(|column| (column, Vec::new())).collect();
        for EncodedChunk { pages, .. } in encoded {
            let count = columns.len();
            pages.into_iter().enumerate().for_each(|(place, page)| columns[place % count].1.push(page));
        }
        let finished: Vec<_> =
            columns.into_par_iter().map(|(column, pages)| column.finish(pages)).collect::<Result<_>>()?;
        let (bytes, columns): (Vec<_>, _) = finished.into_iter().unzip();
        out.extend(bytes.into_iter().flatten());
        Ok(RowGroup { rows, columns })
    }

    pub fn footer(&self, groups: Vec<(u64, RowGroup)>) -> Result<Bytes> {
        let rows = groups.iter().map(|(_, group)| group.rows as i64).sum();
        let groups =
            groups.into_iter().map(|(start, group)| self.describe(start as i64, group)).collect::<Result<_>>()?;
        let writer = concat!("gcs-connector version ", env!("CARGO_PKG_VERSION"), " (build release)");
        let file = FileMetaData::new(1, rows, Some(writer.into()), None, self.schema.clone(), None);
        let mut footer = Vec::new();
        ParquetMetaDataWriter::new(&mut footer, &ParquetMetaData::new(file, groups)).finish()?;
        Ok(footer.into())
    }

    fn describe(&self, start: i64, group: RowGroup) -> Result<RowGroupMetaData> {
        let mut columns = Vec::with_capacity(group.columns.len());
        let mut at = start;
        for (descriptor, summary) in self.schema.columns().iter().zip(group.columns) {
            let column = summary.describe(descriptor, self.options.codec, at)?;
            at += column.compressed_size();
            columns.push(column);
        }
        Ok(RowGroupMetaData::builder(self.schema.clone())
            .set_num_rows(group.rows as i64)
            .set_file_offset(start)
            .set_total_byte_size(columns.iter().map(|column| column.uncompressed_size()).sum())
            .set_column_metadata(columns)
            .build()?)
    }
}
