//! Decodes some leaf columns of a row group, a batch at a time.

use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, RowGroupMetaData};

use super::budget::PageBudget;
use super::error::damaged;
use super::footer::ColumnChunk;
use super::pages::Pages;
use super::schema::StoredSchema;
use crate::error::{Failure, Result};
use crate::source::fetch::RandomAccess;
use crate::source::format::typed::arrow::TakeBatch;
use crate::store::PieceReader;

pub struct Pass<'a> {
    pub file: &'a RandomAccess,
    pub schema: &'a StoredSchema,
    /// Their indexes among the file's leaf columns.
    pub leaves: &'a [usize],
    pub chunks: &'a [ColumnChunk],
    pub rows: usize,
}

/// The pages of a row group, in the form in which the library asks for them.
struct OpenRowGroup {
    rows: usize,
    pages: Mutex<HashMap<usize, Pages>>,
    metadata: ParquetMetaData,
}

struct OneChunk(Option<Pages>);

impl Pass<'_> {
    /// If some rows prove far larger than the others, this starts over with smaller batches and skips the rows it gave.
    /// If it fails after cutting a huge page, it starts over with whole pages.
    pub fn decode(&self, mut readers: Vec<PieceReader>, mut batch_rows: usize, take: TakeBatch) -> Result<()> {
        let (mut given, mut cuts_pages) = (0, true);
        loop {
            let budget = Arc::new(Mutex::new(PageBudget::new(batch_rows, cuts_pages)));
            let (mut batches, mut seen) = (self.open(readers, &budget).map_err(damaged)?, 0);
            while seen < self.rows {
                budget.lock().start_batch();
                let Some(Ok(batch)) = batches.next() else { break };
                let (known, len) = (given - seen, batch.num_rows().min(self.rows - seen));
                seen += len;
                if seen > given {
                    take(len - known, batch.slice(known, len - known).into_parts().1)?;
                    given = seen;
                }
            }
            let mut budget = budget.lock();
            match budget.failure.take() {
                _ if seen == self.rows => return Ok(()),
                Some(_) if budget.is_batch_too_large() && batch_rows > 1 => batch_rows = batch_rows.div_ceil(64),
                Some(error) if error.failure == Failure::Transient => return Err(error),
                _ if budget.has_cut_a_page => cuts_pages = false,
                failure => return Err(failure.unwrap_or_else(|| damaged("its values cannot be decoded"))),
            }
            readers = self.file.readers([self.chunks.iter().map(|chunk| chunk.range.clone()).collect()])?;
        }
    }

    fn open(
        &self,
        readers: Vec<PieceReader>,
        budget: &Arc<Mutex<PageBudget>>,
    ) -> Result<ParquetRecordBatchReader, ParquetError> {
        let StoredSchema { descriptor, fields } = self.schema;
        let mask = ProjectionMask::leaves(descriptor, self.leaves.iter().copied());
        let levels = parquet_to_arrow_field_levels(descriptor, mask, Some(fields))?;
        let mut pages = HashMap::new();
        for ((leaf, chunk), reader) in self.leaves.iter().zip(self.chunks).zip(readers) {
            pages.insert(*leaf, Pages::new(chunk, reader, descriptor.column(*leaf), budget.clone())?);
        }
        let file = FileMetaData::new(1, self.rows as i64, None, None, descriptor.clone(), None);
        let group = OpenRowGroup { rows: self.rows, pages: pages.into(), metadata: ParquetMetaData::new(file, vec![]) };
        let batch_rows = budget.lock().batch_rows.min(self.rows);
        ParquetRecordBatchReader::try_new_with_row_groups(&levels, &group, batch_rows, None)
    }
}

impl RowGroups for OpenRowGroup {
    fn num_rows(&self) -> usize {
        self.rows
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        Ok(Box::new(OneChunk(self.pages.lock().remove(&leaf))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.metadata.row_groups().iter())
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.metadata
    }
}

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(Ok(Box::new(self.0.take()?)))
    }
}

impl PageIterator for OneChunk {}
