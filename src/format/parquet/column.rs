//! One column of a row group: its pages, its dictionary and its entry in the footer.

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::basic::{Compression, Encoding, Type as Physical};
use parquet::column::page::{CompressedPage, Page as PageContent, PageWriter};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::dictionary::{Dictionary, PageOrder};
use super::statistics::Bounds;
use super::values::Values;
use super::{Options, hybrid};
use crate::error::Result;
use crate::format::codec::Codec;

pub struct ColumnChunk {
    column: ColumnDescPtr,
    codec: Codec,
    dictionary: Option<Mutex<Dictionary>>,
    expected_rows: u64,
}

/// A page with its header.
pub struct Page {
    bytes: Bytes,
    summary: ColumnSummary,
}

#[derive(Default)]
pub struct ColumnSummary {
    entries: usize,
    nulls: usize,
    size: usize,
    uncompressed_size: usize,
    dictionary_size: usize,
    bounds: Bounds,
}

impl ColumnChunk {
    pub fn new(column: ColumnDescPtr, options: &Options, expected_rows: u64) -> Self {
        let dictionary_size = options.dictionary_size.filter(|_| column.physical_type() != Physical::BOOLEAN);
        Self {
            column,
            codec: options.codec,
            dictionary: dictionary_size.map(|size| Mutex::new(Dictionary::new(size))),
            expected_rows,
        }
    }

    pub fn encode_page(&self, order: PageOrder, values: &mut Values, rows: usize) -> Result<Page> {
        let physical = self.column.physical_type();
        let defined = self.column.max_def_level() as u8;
        let (entries, count) = match defined {
            0 => (rows, rows),
            _ => (values.definition().len(), bytecount::count(values.definition(), defined)),
        };
        let mut body = Vec::new();
        write_levels(&values.repetition, self.column.max_rep_level(), &mut body);
        write_levels(values.definition(), self.column.max_def_level(), &mut body);
        let mut bounds = Bounds::NoValues;
        let (body, encoding) = if let Some((indices, width)) = self.index(order, values, count, rows) {
            body.push(width as u8);
            hybrid::encode(&indices, width, &mut body);
            (&body[..], Encoding::RLE_DICTIONARY)
        } else {
            // The raw id is the only required string. Nobody filters by it, and its values differ late, which is slow to compare.
            if defined > 0 || physical != Physical::BYTE_ARRAY {
                bounds = Bounds::of(physical, values.plain());
            }
            if physical == Physical::BOOLEAN {
                hybrid::pack(values.plain(), 1, &mut body);
                (&body[..], Encoding::PLAIN)
            } else {
                (values.plain_after(&body), Encoding::PLAIN)
            }
        };
        let mut page = self.seal(body, |buf| PageContent::DataPage {
            buf,
            num_values: entries as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;
        page.summary = ColumnSummary { entries, nulls: entries - count, bounds, ..page.summary };
        Ok(page)
    }

    /// The page's dictionary indices and their width in bits.
    fn index(&self, order: PageOrder, values: &Values, count: usize, rows: usize) -> Option<(Vec<u32>, usize)> {
        let width = match self.column.physical_type() {
            Physical::INT32 => Some(4),
            Physical::BYTE_ARRAY => None,
            _ => Some(8),
        };
        // A page of nulls alone has no values to encode either way.
        let mut dictionary = self.dictionary.as_ref().filter(|_| count > 0)?.lock();
        let indices =
            dictionary.index(order, values.plain(), width, count, count * self.expected_rows as usize / rows)?;
        Some((indices, hybrid::bit_width(dictionary.len() as u32 - 1).max(1)))
    }

    fn seal(&self, body: &[u8], content: impl FnOnce(Bytes) -> PageContent) -> Result<Page> {
        let page = CompressedPage::new(content(self.codec.compress(body)?.into()), body.len());
        let mut sink = TrackedWrite::new(Vec::with_capacity(page.data().len() + 32));
        let written = SerializedPageWriter::new(&mut sink).write_page(page)?;
        let summary = ColumnSummary {
            size: written.compressed_size,
            uncompressed_size: written.uncompressed_size,
            ..Default::default()
        };
        Ok(Page { bytes: sink.into_inner()?.into(), summary })
    }

    /// The column's bytes, dictionary first.
    pub fn finish(mut self, mut pages: Vec<Page>) -> Result<(Vec<Bytes>, ColumnSummary)> {
        if let Some(dictionary) =
            self.dictionary.take().map(Mutex::into_inner).filter(|dictionary| dictionary.len() > 0)
        {
            let (num_values, bounds) =
                (dictionary.len() as u32, Bounds::of(self.column.physical_type(), &dictionary.plain));
            let content =
                |buf| PageContent::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false };
            let mut page = self.seal(&dictionary.plain, content)?;
            page.summary = ColumnSummary { dictionary_size: page.summary.size, bounds, ..page.summary };
            pages.insert(0, page);
        }
        let (bytes, summaries): (_, Vec<_>) = pages.into_iter().map(|page| (page.bytes, page.summary)).unzip();
        Ok((bytes, summaries.into_iter().fold(ColumnSummary::default(), ColumnSummary::merge)))
    }
}

fn write_levels(levels: &[u8], max: i16, out: &mut Vec<u8>) {
    if max > 0 {
        let start = out.len() + 4;
        out.resize(start, 0);
        hybrid::encode(levels, hybrid::bit_width(max as u32), out);
        let len = (out.len() - start) as u32;
        out[start - 4..start].copy_from_slice(&len.to_le_bytes());
    }
}

impl ColumnSummary {
    fn merge(self, other: Self) -> Self {
        Self {
            entries: self.entries + other.entries,
            nulls: self.nulls + other.nulls,
            size: self.size + other.size,
            uncompressed_size: self.uncompressed_size + other.uncompressed_size,
            dictionary_size: self.dictionary_size + other.dictionary_size,
            bounds: self.bounds.merge(other.bounds),
        }
    }

    pub fn describe(self, column: &ColumnDescPtr, codec: Codec, start: i64) -> Result<ColumnChunkMetaData> {
        let has_dictionary = self.dictionary_size > 0;
        let compression = match codec {
            Codec::Snappy => Compression::SNAPPY,
            Codec::Gzip => Compression::GZIP(Default::default()),
            Codec::Brotli => Compression::BROTLI(Default::default()),
            Codec::Zstd { .. } => Compression::ZSTD(Default::default()),
            Codec::Lz4Hadoop => Compression::LZ4,
            Codec::Lz4Raw => Compression::LZ4_RAW,
            _ => Compression::UNCOMPRESSED,
        };
        Ok(ColumnChunkMetaData::builder(column.clone())
            .set_compression(compression)
            .set_encodings(
                [Encoding::PLAIN, Encoding::RLE]
                    .into_iter()
                    .chain(has_dictionary.then_some(Encoding::RLE_DICTIONARY))
                    .collect(),
            )
            .set_num_values(self.entries as i64)
            .set_total_compressed_size(self.size as i64)
            .set_total_uncompressed_size(self.uncompressed_size as i64)
            .set_dictionary_page_offset(has_dictionary.then_some(start))
            .set_data_page_offset(start + self.dictionary_size as i64)
            .set_statistics(self.bounds.into_statistics(column.physical_type(), self.nulls as u64))
            .build()?)
    }
}
