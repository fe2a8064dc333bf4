//! A file's footer: its schema, and where each row group has the wanted columns.

use std::ops::Range;

use parquet::basic::{Compression, PageType};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
    ParquetStatisticsPolicy::SkipAll,
};

use super::error::damaged;
use super::precheck::precheck;
use crate::error::{Error, Result};
use crate::memory::MIB;
use crate::source::fetch::{RandomAccess, over_limit};

/// Once decoded, a footer takes about five times its size.
const MAX_SIZE: usize = 32 * MIB;
/// The most that one page's entry takes in an offset index.
const OFFSET_INDEX_ENTRY: usize = 24;
/// The most by which the first releases of parquet-mr understate a column chunk.
const DICTIONARY_HEADER: u64 = 100;

pub struct Footer {
    metadata: ParquetMetaData,
    file_size: u64,
}

pub struct RowGroup {
    pub rows: usize,
    pub chunks: Vec<ColumnChunk>,
}

/// One leaf column's part of a row group. This is a sixth of the size of the library's description.
pub struct ColumnChunk {
    pub range: Range<u64>,
    pub codec: Compression,
    /// Nulls count too.
    pub values: usize,
    pub unpacked_size: usize,
    /// About the unpacked size of its dictionary.
    pub dictionary_size: usize,
    /// No more than it has, and 1 if the writer does not say.
    pub data_pages: usize,
}

impl Footer {
    pub fn read(file: &RandomAccess) -> Result<Self> {
        let file_size = file.size();
        let end = file.read(file_size.saturating_sub(8)..file_size)?;
        let size = match end.split_first_chunk() {
            Some((size, b"PAR1")) => u64::from(u32::from_le_bytes(*size)),
            Some((_, b"PARE")) => return Err(Error::config("it is encrypted. Write it without encryption.")),
            _ => return Err(damaged("it does not end in PAR1, so it is cut short or of another format")),
        };
        let start = file_size.checked_sub(8 + size).ok_or_else(|| damaged("its footer is longer than the file"))?;
        if size > MAX_SIZE as u64 {
            return Err(over_limit("its footer", MAX_SIZE, "Write it with fewer row groups, or as several files"));
        }
        let options = ParquetMetaDataOptions::new()
            .with_encoding_stats_as_mask(false)
            .with_column_stats_policy(SkipAll)
            .with_size_stats_policy(SkipAll);
        let bytes = precheck(file.read(start..file_size - 8)?)?;
        let metadata = ParquetMetaDataReader::decode_metadata_with_options(&bytes, Some(&options));
        Ok(Self { metadata: metadata.map_err(|_| damaged("its footer is malformed"))?, file_size })
    }

    pub fn file(&self) -> &FileMetaData {
        self.metadata.file_metadata()
    }

    /// The row groups that have rows, each with the chunks of these leaf columns.
    pub fn into_row_groups(self, leaves: &[usize]) -> Result<Vec<RowGroup>> {
        let mut groups = Vec::new();
        for group in self.metadata.row_groups().iter().filter(|group| group.num_rows() != 0) {
            let chunks = leaves.iter().map(|leaf| self.chunk(group.column(*leaf))).collect::<Result<_>>()?;
            groups.push(RowGroup { rows: size(group.num_rows())?, chunks });
        }
        Ok(groups)
    }

    fn chunk(&self, chunk: &ColumnChunkMetaData) -> Result<ColumnChunk> {
        if chunk.file_path().is_some_and(|path| !path.is_empty()) {
            return Err(Error::config("it only describes other files. Leave it out with `globs`."));
        }
        if chunk.compression() == Compression::LZO {
            return Err(Error::config("LZO is not supported. Write it with Snappy or Zstandard."));
        }
        let (stored_size, unpacked_size) = (size(chunk.compressed_size())?, size(chunk.uncompressed_size())?);
        let (data, dictionary) = (size(chunk.data_page_offset())?, size(chunk.dictionary_page_offset().unwrap_or(0))?);
        // Some writers give an offset of zero for a page that is not there.
        let start = if dictionary > 0 && (dictionary < data || data == 0) { dictionary } else { data };
        let end = start as u64 + stored_size as u64;
        if end > self.file_size {
            return Err(damaged("its columns are longer than the file"));
        }
        let slack = if self.understates_chunks() { DICTIONARY_HEADER } else { 0 };
        let stats = chunk.page_encoding_stats().into_iter().flatten();
        let counted = stats.filter(|stats| stats.page_type != PageType::DICTIONARY_PAGE).map(|stats| stats.count);
        let indexed = chunk.offset_index_length().unwrap_or(0).max(0) as usize / OFFSET_INDEX_ENTRY;
        Ok(ColumnChunk {
            range: start as u64..self.file_size.min(end + slack),
            codec: chunk.compression(),
            values: size(chunk.num_values())?,
            unpacked_size,
            dictionary_size: (data.saturating_sub(start) as f64 / stored_size as f64 * unpacked_size as f64) as usize,
            data_pages: counted.map(|count| count.max(0) as usize).sum::<usize>().max(indexed).max(1),
        })
    }

    /// Before 1.3, parquet-mr could leave the header of a dictionary page out of a chunk's length.
    fn understates_chunks(&self) -> bool {
        let version = self.file().created_by().and_then(|writer| writer.strip_prefix("parquet-mr"));
        let is_early = |version: &str| ["1.0.", "1.1.", "1.2."].iter().any(|early| version.starts_with(early));
        version.is_some_and(|version| version.strip_prefix(" version ").is_none_or(is_early))
    }
}

fn size(number: i64) -> Result<usize> {
    usize::try_from(number).map_err(|_| damaged("its footer has a negative size"))
}
