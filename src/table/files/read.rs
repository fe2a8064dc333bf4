//! Reads some columns of a Parquet file, a row group at a time.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use bytes::{Buf, Bytes};
use iceberg::spec::{DataFile, DataFileFormat, MappedField, PrimitiveType};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};

use super::align::{FileColumn, Projection};
use super::metrics::{ColumnRange, row_group_range};
use crate::error::{Error, Result};
use crate::memory::{ByteSemaphore, KIB, MIB};
use crate::runtime::{compute, stopped};
use crate::table::errors::unreadable_data;
use crate::table::storage::{Storage, in_parallel, missing};

/// The first read takes this much from the end, which is the whole of a small file.
const TAIL: u64 = 64 * KIB as u64;
/// Ranges that lie closer than this are read as one.
const MAX_GAP: u64 = 32 * KIB as u64;
const MAX_REQUEST: u64 = 8 * MIB as u64;
const BATCH_BYTES: usize = 2 * MIB;
const MAX_BATCH_ROWS: usize = 8192;

/// Bounds the row groups that all tables together have fetched and not yet decoded.
static FETCHED: LazyLock<ByteSemaphore> = LazyLock::new(|| ByteSemaphore::new(48 * MIB));

pub struct ParquetFile {
    storage: Arc<Storage>,
    uri: String,
    footer: ArrowReaderMetadata,
    columns: Vec<FileColumn>,
    leaf_ids: Vec<Option<i32>>,
    tail: (u64, Bytes),
}

impl ParquetFile {
    /// `mapping` is the table's name mapping.
    pub async fn open(storage: &Arc<Storage>, file: &DataFile, mapping: &[Arc<MappedField>]) -> Result<Arc<Self>> {
        let (uri, size) = (file.file_path(), file.file_size_in_bytes());
        if file.file_format() != DataFileFormat::Parquet || file.record_count() > u32::MAX.into() {
            return Err(cannot_use(uri, "is not Parquet, or has over four billion rows"));
        }
        let mut start = size.saturating_sub(TAIL);
        let mut tail = fetch(storage, uri, start..size).await?;
        let length = tail.last_chunk::<8>().map(|end| u64::from((&end[..]).get_u32_le()) + 8);
        let length = length.filter(|length| *length <= size).ok_or_else(unreadable_data)?;
        if length > size - start {
            start = size - length;
            tail = fetch(storage, uri, start..size).await?;
        }
        let footer = ParquetMetaDataReader::decode_metadata(&tail[tail.len() - length as usize..tail.len() - 8])?;
        let footer =
            ArrowReaderMetadata::try_new(footer.into(), ArrowReaderOptions::new().with_skip_arrow_metadata(true))?;
        let fields = footer.schema().fields();
        let has_ids = FileColumn::all(fields, &[]).iter().any(|column| column.id.is_some());
        // Such a file may leave out its partition's columns, and a rewrite would then lose them.
        if !has_ids && (mapping.is_empty() || !file.partition().fields().is_empty()) {
            return Err(cannot_use(uri, "has no Iceberg field ids"));
        }
        let columns = FileColumn::all(fields, if has_ids { &[] } else { mapping });
        let leaf_ids = FileColumn::leaf_ids(&columns);
        let rows: i64 = footer.metadata().row_groups().iter().map(RowGroupMetaData::num_rows).sum();
        if leaf_ids.len() != footer.parquet_schema().num_columns() || rows as u64 != file.record_count() {
            return Err(unreadable_data());
        }
        Ok(Self { storage: storage.clone(), uri: uri.into(), footer, columns, leaf_ids, tail: (start, tail) }.into())
    }

    pub fn row_groups(&self) -> Range<usize> {
        0..self.footer.metadata().num_row_groups()
    }

    /// `None` if the file has no such column.
    pub fn range(&self, row_group: usize, id: i32, ty: &PrimitiveType) -> Option<ColumnRange> {
        let leaf = self.leaf_ids.iter().position(|leaf| *leaf == Some(id))?;
        Some(row_group_range(self.footer.metadata().row_group(row_group).column(leaf), ty))
    }

    /// Gives `visit` each batch and the position of its first row, on the CPU pool. Returns `state` when it is done.
    pub async fn scan<S: Send + 'static>(
        self: &Arc<Self>,
        row_group: usize,
        projection: &Projection,
        mut state: S,
        mut visit: impl FnMut(&mut S, RecordBatch, u32) -> Result<()> + Send + 'static,
    ) -> Result<S> {
        let groups = self.footer.metadata().row_groups();
        let (group, is_wanted) = (&groups[row_group], |id: i32| projection.ids.contains(&id));
        let leaves: Vec<_> =
            (0..self.leaf_ids.len()).filter(|leaf| self.leaf_ids[*leaf].is_some_and(is_wanted)).collect();
        let ranges = join_ranges(leaves.iter().map(|leaf| group.column(*leaf).byte_range()));
        // Under a dictionary, long values take far more once they are decoded.
        let decoded_size = |column: &ColumnChunkMetaData| {
            column.uncompressed_size().max(column.unencoded_byte_array_data_bytes().unwrap_or(0))
        };
        let decoded = leaves.iter().map(|leaf| decoded_size(group.column(*leaf))).fold(0, i64::saturating_add);
        let row_size = (decoded / group.num_rows().max(1)).max(0) as usize + 8 * projection.ids.len();
        let permit = FETCHED
            .acquire(ranges.iter().map(|range| (range.end - range.start) as usize).sum::<usize>() + 256 * KIB)
            .await;
        let fetched = Fetched(in_parallel(ranges.into_iter().map(|range| self.read(range))).await?);
        let mut position = groups[..row_group].iter().map(|group| group.num_rows() as u32).sum::<u32>();
        let (file, projection) = (self.clone(), projection.clone());
        let decode = move || {
            let _permit = permit;
            let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(fetched, file.footer.clone())
                .with_projection(ProjectionMask::leaves(file.footer.parquet_schema(), leaves))
                .with_row_groups(vec![row_group])
                .with_batch_size((BATCH_BYTES / row_size.max(1)).clamp(1, MAX_BATCH_ROWS));
            for batch in reader.build()? {
                let batch = projection.align(&file.columns, batch?)?;
                let rows = batch.num_rows() as u32;
                visit(&mut state, batch, position)?;
                position += rows;
            }
            Ok(state)
        };
        compute(decode).await.map_err(stopped)?
    }

    async fn read(&self, range: Range<u64>) -> Result<(u64, Bytes)> {
        match range.start >= self.tail.0 {
            true => Ok(self.tail.clone()),
            false => Ok((range.start, fetch(&self.storage, &self.uri, range).await?)),
        }
    }
}

fn cannot_use(uri: &str, why: &str) -> Error {
    Error::config(format!(
        "This sync must read {uri}, which {why}. Rewrite the table's files with the engine that added it."
    ))
}

/// Takes starts and lengths.
fn join_ranges(chunks: impl Iterator<Item = (u64, u64)>) -> Vec<Range<u64>> {
    let mut joined: Vec<Range<u64>> = Vec::new();
    for (start, length) in chunks {
        match joined.last_mut() {
            Some(last) if (last.end..last.end + MAX_GAP).contains(&start) && last.end - last.start < MAX_REQUEST => {
                last.end = start + length;
            }
            _ => joined.push(start..start + length),
        }
    }
    joined
}

async fn fetch(storage: &Storage, uri: &str, range: Range<u64>) -> Result<Bytes> {
    if range.is_empty() {
        return Ok(Bytes::new());
    }
    let bytes =
        storage.services.store.read(storage.key(uri)?, None, range.clone()).await?.ok_or_else(|| missing(uri))?;
    if bytes.len() as u64 == range.end - range.start { Ok(bytes) } else { Err(unreadable_data()) }
}

/// Parts of a file, each with its offset.
struct Fetched(Vec<(u64, Bytes)>);

impl Fetched {
    fn from(&self, start: u64, at_least: usize) -> parquet::errors::Result<Bytes> {
        let rest = self.0.iter().find_map(|(offset, bytes)| {
            let skipped = usize::try_from(start.checked_sub(*offset)?).ok()?;
            (skipped.checked_add(at_least)? <= bytes.len()).then(|| bytes.slice(skipped..))
        });
        rest.ok_or_else(|| ParquetError::EOF("a page lies outside its column".into()))
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.0.iter().map(|(offset, bytes)| offset + bytes.len() as u64).max().unwrap_or(0)
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        self.from(start, 1).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        self.from(start, length).map(|bytes| bytes.slice(..length))
    }
}
