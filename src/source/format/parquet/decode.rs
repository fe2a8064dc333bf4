//! Decodes some columns of a row group, a batch at a time.

use std::sync::Arc;

use arrow::datatypes::Fields;
use hashbrown::HashMap;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::SchemaDescPtr;

use super::damaged;
use super::footer::Chunk;
use super::pages::{Ledger, Pages};
use crate::error::Result;
use crate::source::format::arrow::Take;
use crate::source::object::{Part, Ranges};

pub struct Band<'a> {
    pub schema: &'a SchemaDescPtr,
    pub fields: &'a Fields,
    pub leaves: &'a [usize],
    pub chunks: &'a [Chunk],
    pub rows: usize,
}

/// A row group as the library asks for it.
struct Opened {
    rows: usize,
    pages: Mutex<HashMap<usize, Pages>>,
    metadata: ParquetMetaData,
}

struct OneChunk(Option<Pages>);

impl Band<'_> {
    /// `size` is the rows in a batch. If some rows prove far larger than the others, it starts over with fewer.
    pub fn decode(&self, ranges: &Ranges, mut parts: Vec<Part>, mut size: usize, take: Take) -> Result<()> {
        let mask = ProjectionMask::leaves(self.schema, self.leaves.iter().copied());
        let levels = parquet_to_arrow_field_levels(self.schema, mask, Some(self.fields)).map_err(damaged)?;
        let mut given = 0;
        loop {
            let ledger = Arc::new(Mutex::new(Ledger::new(self.leaves.len(), size)));
            let (mut reader, mut seen) = (self.open(&levels, parts, size, &ledger)?, 0);
            while seen < self.rows {
                ledger.lock().start_batch();
                let Some(Ok(batch)) = reader.next() else { break };
                let (known, len) = (given - seen, batch.num_rows().min(self.rows - seen));
                seen += len;
                if seen > given {
                    take(len - known, batch.slice(known, len - known).into_parts().1)?;
                    given = seen;
                }
            }
            let mut ledger = ledger.lock();
            match ledger.failure.take() {
                _ if seen == self.rows => return Ok(()),
                Some(_) if ledger.is_batch_too_large() && size > 1 => size = size.div_ceil(64),
                failure => return Err(failure.unwrap_or_else(|| damaged("its values cannot be decoded"))),
            }
            parts = ranges.parts([self.chunks.iter().map(|chunk| chunk.range.clone()).collect()])?.collect();
        }
    }

    fn open(
        &self,
        levels: &FieldLevels,
        parts: Vec<Part>,
        size: usize,
        ledger: &Arc<Mutex<Ledger>>,
    ) -> Result<ParquetRecordBatchReader> {
        let open = |((leaf, chunk), part): ((&usize, _), _)| {
            Ok((*leaf, Pages::new(chunk, part, self.schema.column(*leaf), ledger.clone())?))
        };
        let pages = self.leaves.iter().zip(self.chunks).zip(parts).map(open).collect::<Result<_>>()?;
        let file = FileMetaData::new(1, self.rows as i64, None, None, self.schema.clone(), None);
        let opened = Opened { rows: self.rows, pages: Mutex::new(pages), metadata: ParquetMetaData::new(file, vec![]) };
        ParquetRecordBatchReader::try_new_with_row_groups(levels, &opened, size.min(self.rows), None).map_err(damaged)
    }
}

impl RowGroups for Opened {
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
