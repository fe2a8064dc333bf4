//! What follows the row groups: the page index (<https://parquet.apache.org/docs/file-format/pageindex/>) and the footer.
//!
//! Both hold offsets in the file, but a row group is encoded before its object is known. So each row group leaves a
//! summary with no offsets in it, and `trailer` fills them in. A summary is in Avro's encoding of longs and bytes:
//!
//! ```text
//! summary = rows:long column*
//! column  = codec:long entries:long uncompressed_size:long dictionary_size:long statistics:bytes column_index:bytes
//!           page_count:long (size:long rows:long){page_count}
//! ```

use super::column::ColumnChunk;
use super::page::{Encoding, Page};
use super::schema::{Leaf, Schema};
use super::statistics::{Bound, Bounds};
use super::thrift::{self, Fields, Wire};
use crate::format::binary::{read_bytes, read_long, write_bytes_with, write_long};

pub const MAGIC: &[u8] = b"PAR1";
const CREATED_BY: &str = concat!("gcs-connector version ", env!("CARGO_PKG_VERSION"), " (build release)");

pub struct RowGroupSummary {
    pub bytes: bytes::Bytes,
    /// About how much the row group adds to the trailer.
    pub trailer_size: u64,
}

impl RowGroupSummary {
    pub(super) fn new(leaves: &[Leaf], columns: &[ColumnChunk]) -> Self {
        // What offsets and Thrift's field headers add.
        const PER_COLUMN: usize = 48;
        const PER_PAGE: usize = 10;
        let (mut out, mut added) = (Vec::new(), 0);
        let total = |pages: &[Page], part: fn(&Page) -> u32| pages.iter().map(|page| i64::from(part(page))).sum();
        write_long(total(&columns[0].pages, |page| page.info.rows), &mut out);
        for (leaf, column @ ColumnChunk { codec, dictionary, pages }) in leaves.iter().zip(columns) {
            write_long(codec.parquet_id().unwrap_or_default(), &mut out);
            write_long(total(pages, |page| page.info.entries), &mut out);
            write_long(column.all_pages().map(Page::uncompressed_len).sum::<usize>() as i64, &mut out);
            write_long(dictionary.as_ref().map_or(0, |page| page.bytes.len()) as i64, &mut out);
            write_bytes_with(&mut out, |out| write_statistics(leaf, pages, total(pages, |page| page.info.nulls), out));
            write_bytes_with(&mut out, |out| write_column_index(leaf, pages, out));
            write_long(pages.len() as i64, &mut out);
            for page in pages {
                write_long(page.bytes.len() as i64, &mut out);
                write_long(page.info.rows.into(), &mut out);
            }
            added += leaf.path.len() + PER_COLUMN + PER_PAGE * pages.len();
        }
        Self { trailer_size: (out.len() + added) as u64, bytes: out.into_boxed_slice().into() }
    }
}

/// A `Statistics` struct.
fn write_statistics(leaf: &Leaf, pages: &[Page], nulls: i64, out: &mut Vec<u8>) {
    let bounds = pages.iter().map(|page| page.info.bounds.clone()).fold(Bounds::NoValues, Bounds::merge);
    thrift::write_struct(out, |statistics| {
        statistics.i64(3, nulls);
        if let Some([least, greatest]) = bounds.encode(leaf.physical) {
            statistics.binary(5, greatest.bytes());
            statistics.binary(6, least.bytes());
            statistics.bool(7, greatest.is_exact);
            statistics.bool(8, least.is_exact);
        }
    });
}

/// A `ColumnIndex` struct, or nothing if some page has values but no bounds.
fn write_column_index(leaf: &Leaf, pages: &[Page], out: &mut Vec<u8>) {
    const UNORDERED: i64 = 0;
    let is_null = |page: &Page| page.info.nulls == page.info.entries;
    let bounds = |page| if is_null(page) { Some(None) } else { page.info.bounds.encode(leaf.physical).map(Some) };
    let Some(bounds) = pages.iter().map(bounds).collect::<Option<Vec<Option<[Bound; 2]>>>>() else { return };
    thrift::write_struct(out, |index| {
        index.list(1, Wire::True, pages.len()).extend(pages.iter().map(|page| Wire::of(is_null(page)) as u8));
        for (id, side) in [(2, 0), (3, 1)] {
            let out = index.list(id, Wire::Binary, pages.len());
            for bounds in &bounds {
                thrift::write_binary(bounds.as_ref().map_or(&[], |bounds| bounds[side].bytes()), out);
            }
        }
        index.i32(4, UNORDERED);
        let out = index.list(5, Wire::I64, pages.len());
        pages.iter().for_each(|page| write_long(page.info.nulls.into(), out));
    });
}

/// One column of a summary.
struct ColumnSummary<'a> {
    codec: i64,
    entries: i64,
    uncompressed_size: i64,
    dictionary_size: i64,
    statistics: &'a [u8],
    column_index: &'a [u8],
    /// The size and the rows of each data page.
    pages: Vec<(i64, i64)>,
}

impl<'a> ColumnSummary<'a> {
    fn read(rest: &mut &'a [u8]) -> Self {
        let [codec, entries, uncompressed_size, dictionary_size] = [(); 4].map(|()| read_long(rest));
        let (statistics, column_index) = (read_bytes(rest), read_bytes(rest));
        let pages = (0..read_long(rest)).map(|_| (read_long(rest), read_long(rest))).collect();
        Self { codec, entries, uncompressed_size, dictionary_size, statistics, column_index, pages }
    }

    fn size(&self) -> i64 {
        self.dictionary_size + self.pages.iter().map(|(size, _)| size).sum::<i64>()
    }

    /// An `OffsetIndex` struct. `start` is where the column chunk starts in the file.
    fn write_offset_index(&self, start: i64, out: &mut Vec<u8>) {
        let (mut offset, mut first_row) = (start + self.dictionary_size, 0);
        thrift::write_struct(out, |index| {
            let out = index.list(1, Wire::Struct, self.pages.len());
            for &(size, rows) in &self.pages {
                thrift::write_struct(out, |location| {
                    location.i64(1, offset);
                    location.i32(2, size);
                    location.i64(3, first_row);
                });
                (offset, first_row) = (offset + size, first_row + rows);
            }
        });
    }

    /// The fields of a `ColumnMetaData` struct.
    fn write_metadata(&self, leaf: &Leaf, start: i64, metadata: &mut Fields) {
        let has_dictionary = self.dictionary_size > 0;
        let encodings = &[Encoding::Plain, Encoding::Rle, Encoding::RleDictionary][..2 + usize::from(has_dictionary)];
        metadata.i32(1, leaf.physical as i64);
        let out = metadata.list(2, Wire::I32, encodings.len());
        encodings.iter().for_each(|encoding| write_long(*encoding as i64, out));
        metadata.field(3, Wire::List).extend_from_slice(&leaf.path);
        metadata.i32(4, self.codec);
        metadata.i64(5, self.entries);
        metadata.i64(6, self.uncompressed_size);
        metadata.i64(7, self.size());
        metadata.i64(9, start + self.dictionary_size);
        if has_dictionary {
            metadata.i64(11, start);
        }
        metadata.field(12, Wire::Struct).extend_from_slice(self.statistics);
    }
}

/// Writes the offset indexes and the footer's `RowGroup` structs, which point to both kinds of index.
struct RowGroupWriter {
    /// The page index so far. It starts with all the column indexes.
    page_index: Vec<u8>,
    /// Where in the file these lie.
    page_index_start: i64,
    next_column_index: i64,
    next_column_chunk: i64,
}

impl RowGroupWriter {
    /// Takes one summary from `rest` and writes the fields of its `RowGroup`.
    fn row_group(&mut self, leaves: &[Leaf], rest: &mut &[u8], group: &mut Fields) {
        let (rows, start, mut uncompressed_size) = (read_long(rest), self.next_column_chunk, 0);
        let out = group.list(1, Wire::Struct, leaves.len());
        for leaf in leaves {
            let column = ColumnSummary::read(rest);
            thrift::write_struct(out, |chunk| self.column_chunk(leaf, &column, chunk));
            uncompressed_size += column.uncompressed_size;
        }
        group.i64(2, uncompressed_size);
        group.i64(3, rows);
        group.i64(5, start);
        group.i64(6, self.next_column_chunk - start);
    }

    fn column_chunk(&mut self, leaf: &Leaf, column: &ColumnSummary, chunk: &mut Fields) {
        let (start, offset_index) = (self.next_column_chunk, self.page_index.len());
        column.write_offset_index(start, &mut self.page_index);
        // This offset is deprecated, and writers are to set it to 0.
        chunk.i64(2, 0);
        chunk.nested(3, |metadata| column.write_metadata(leaf, start, metadata));
        chunk.i64(4, self.page_index_start + offset_index as i64);
        chunk.i32(5, (self.page_index.len() - offset_index) as i64);
        if !column.column_index.is_empty() {
            chunk.i64(6, self.next_column_index);
            chunk.i32(7, column.column_index.len() as i64);
        }
        self.next_column_index += column.column_index.len() as i64;
        self.next_column_chunk += column.size();
    }
}

/// `summaries` are those of all the file's row groups, joined, and `data_end` is where the last row group ends.
pub fn trailer(schema: &Schema, summaries: &[u8], data_end: u64) -> Vec<u8> {
    let (mut page_index, mut group_count, mut total_rows, mut rest) = (Vec::new(), 0, 0, summaries);
    while !rest.is_empty() {
        (group_count, total_rows) = (group_count + 1, total_rows + read_long(&mut rest));
        schema.leaves.iter().for_each(|_| page_index.extend_from_slice(ColumnSummary::read(&mut rest).column_index));
    }
    let mut writer = RowGroupWriter {
        page_index,
        page_index_start: data_end as i64,
        next_column_index: data_end as i64,
        next_column_chunk: MAGIC.len() as i64,
    };
    let (mut footer, mut rest) = (Vec::new(), summaries);
    thrift::write_struct(&mut footer, |file| {
        file.i32(1, 1);
        file.field(2, Wire::List).extend_from_slice(&schema.elements);
        file.i64(3, total_rows);
        let out = file.list(4, Wire::Struct, group_count);
        for _ in 0..group_count {
            thrift::write_struct(out, |group| writer.row_group(&schema.leaves, &mut rest, group));
        }
        file.binary(6, CREATED_BY.as_bytes());
        // Each column sorts in the order that its type defines. Without this, readers ignore the bounds.
        let out = file.list(7, Wire::Struct, schema.leaves.len());
        schema.leaves.iter().for_each(|_| thrift::write_struct(out, |order| order.nested(1, |_| {})));
    });
    [&writer.page_index, &footer, &(footer.len() as u32).to_le_bytes()[..], MAGIC].concat()
}
