//! Builds row groups from chunks of rows.

use std::sync::Arc;

use bytes::Bytes;
use rayon::iter::{IndexedParallelIterator, IntoParallelIterator, ParallelBridge, ParallelIterator};

use super::column::{ColumnBuilder, MAX_HADOOP_PAGE};
use super::footer::{self, RowGroupSummary};
use super::schema::{Leaf, Schema};
use super::shred::{self, Shape, Shredder};
use crate::error::Result;
use crate::format::codec::{Codec, Compressor};
use crate::format::container::chunk::Chunk;
use crate::memory::KIB;
use crate::protocol::catalog::StreamName;
use crate::schema::Property;

/// The most leaf columns that a table may have. Past this, one row group no longer fits the memory budget.
pub const MAX_LEAVES: usize = 30_000;
/// About what a column takes while a row group is built, apart from its values.
pub const MEMORY_PER_COLUMN: usize = KIB;

/// The sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ParquetOptions {
    pub codec: Codec,
    pub row_group_size: usize,
    pub page_size: usize,
    /// `None` turns dictionaries off.
    pub dictionary_size: Option<usize>,
}

/// What all the row groups of one stream share.
#[derive(Clone)]
pub struct RowGroups {
    options: ParquetOptions,
    schema: Arc<Schema>,
    shapes: Arc<[Shape]>,
    is_for_table: bool,
}

/// A row group that is being encoded, a chunk at a time and in any order.
pub struct RowGroupBuilder {
    groups: RowGroups,
    columns: Vec<ColumnBuilder>,
}

impl RowGroups {
    /// The codec must be one that Parquet has.
    pub fn new(
        mut options: ParquetOptions,
        stream: &StreamName,
        columns: &[Property],
        field_ids: Option<&[i32]>,
    ) -> Self {
        if options.codec == Codec::Lz4Hadoop {
            // A dictionary may run over its limit by a page, and the two together should still fit one frame.
            let most = MAX_HADOOP_PAGE / 5 * 2;
            options.page_size = options.page_size.min(most);
            options.dictionary_size = options.dictionary_size.map(|size| size.min(most));
        }
        let (schema, is_for_table) = (Schema::new(stream, columns, field_ids).into(), field_ids.is_some());
        Self { options, schema, shapes: shred::shapes(columns, is_for_table).into(), is_for_table }
    }

    /// The expected number of rows decides which columns get a dictionary.
    pub fn start(&self, expected_rows: u64) -> RowGroupBuilder {
        let ParquetOptions { codec, dictionary_size, .. } = self.options;
        let column = |leaf| ColumnBuilder::new(leaf, codec, dictionary_size, expected_rows);
        RowGroupBuilder { groups: self.clone(), columns: self.schema.leaves.iter().map(column).collect() }
    }

    /// All that follows the row groups. `summaries` are the bytes of theirs, joined, and `data_end` is where they end.
    pub fn trailer(&self, summaries: &[u8], data_end: u64) -> Bytes {
        footer::trailer(&self.schema, summaries, data_end).into()
    }

    /// About the bytes that it holds.
    pub fn memory(&self) -> usize {
        let leaves = self.schema.leaves.iter().map(|leaf| size_of::<Leaf>() + size_of::<Shape>() + leaf.path.len());
        self.schema.elements.len() + leaves.sum::<usize>()
    }
}

impl RowGroupBuilder {
    /// Encodes the chunk into one or more pages of every column.
    pub fn add(&self, Chunk { bytes, rows, number }: Chunk) -> Result<()> {
        let RowGroups { options, schema, shapes, is_for_table } = &self.groups;
        let (bytes, mut compressor) = (bytes.into_contiguous()?, Compressor::default());
        let mut shredder = Shredder::new(&bytes, rows as usize, shapes, self.columns.len());
        let mut page = 0;
        while let Some(row_count) = shredder.next_page(options.page_size) {
            if *is_for_table {
                shredder.give_extracted_at_in_micros();
            }
            for ((column, leaf), values) in self.columns.iter().zip(&schema.leaves).zip(shredder.columns()) {
                column.add_page(leaf, (number, page), values, row_count, &mut compressor)?;
            }
            page += 1;
        }
        Ok(())
    }

    /// Adds the last chunks, and appends the row group's bytes to `out`.
    pub(in crate::format) fn finish(self, chunks: Vec<Chunk>, out: &mut Vec<Bytes>) -> Result<RowGroupSummary> {
        // The bridge hands chunks out in order, which lets a dictionary that is full close early.
        chunks.into_iter().par_bridge().try_for_each(|chunk| self.add(chunk))?;
        let leaves = &self.groups.schema.leaves;
        let finish =
            |compressor: &mut Compressor, (column, leaf): (ColumnBuilder, &Leaf)| column.finish(leaf, compressor);
        let columns = self.columns.into_par_iter().zip(&leaves[..]).map_init(Compressor::default, finish);
        let columns: Vec<_> = columns.collect::<Result<_>>()?;
        let summary = RowGroupSummary::new(leaves, &columns);
        // A wide table has a great many tiny pages, which are cheaper to pass on joined.
        let mut joined = Vec::new();
        for page in columns.into_iter().flat_map(|column| column.dictionary.into_iter().chain(column.pages)) {
            let is_tiny = page.bytes.len() < KIB;
            if !joined.is_empty() && (!is_tiny || joined.len() >= 63 * KIB) {
                out.push(std::mem::take(&mut joined).into());
            }
            if is_tiny { joined.extend(page.bytes) } else { out.push(page.bytes.into()) }
        }
        out.push(joined.into());
        Ok(summary)
    }
}
