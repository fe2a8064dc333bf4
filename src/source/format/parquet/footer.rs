//! A file's footer. The library would keep ten times its size, and trusts its counts, so it is given only the schema.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use parquet::file::metadata::{KeyValue, ParquetMetaDataReader};
use parquet::schema::types::SchemaDescPtr;

use super::damaged;
use super::thrift::Item;
use crate::error::{Error, Result};
use crate::memory::MIB;
use crate::source::format::arrow::encrypted;
use crate::source::format::typed::{MAX_DEPTH, too_deep};
use crate::source::format::wire::malformed;
use crate::source::object::Ranges;

const MAX_SIZE: u64 = 64 * MIB as u64;
const MAX_FIELDS: usize = 50_000;
const ARROW_SCHEMA: &str = "ARROW:schema";
/// Early writers left the header of a dictionary page out of a chunk's length.
const CHUNK_SLACK: u64 = 100;

type Field<'a, 'b> = Item<'a, &'b [u8]>;

pub struct Footer {
    bytes: Bytes,
    file_size: u64,
    pub schema: SchemaDescPtr,
    /// What Arrow's writers say of their own types.
    pub arrow_schema: Vec<KeyValue>,
}

pub struct RowGroup {
    pub rows: usize,
    pub chunks: Vec<Chunk>,
}

/// One leaf's part of a row group.
#[derive(Clone, Default)]
pub struct Chunk {
    pub range: Range<u64>,
    pub codec: i64,
    /// Nulls count too.
    pub values: usize,
    pub unpacked_size: usize,
    /// About the unpacked size of its dictionary.
    pub dictionary_size: usize,
    /// Zero if the writer does not say.
    pub data_pages: usize,
    is_encrypted: bool,
    is_elsewhere: bool,
}

impl Footer {
    pub fn read(ranges: &Ranges) -> Result<Self> {
        let file_size = ranges.size();
        let end = ranges.read(file_size.saturating_sub(8)..file_size)?;
        let size = match end.split_first_chunk() {
            Some((size, b"PAR1")) => u64::from(u32::from_le_bytes(*size)),
            Some((_, b"PARE")) => return Err(Error::config("it is encrypted. Write it without encryption.")),
            _ => return Err(damaged("it does not end in PAR1, so it is cut short or of another format")),
        };
        let start = file_size.checked_sub(8 + size).ok_or_else(|| damaged("its footer is longer than the file"))?;
        if size > MAX_SIZE {
            return Err(Error::config(format!(
                "its footer is over {} MiB, which is the limit. Write it with fewer row groups, or as several files.",
                MAX_SIZE >> 20
            )));
        }
        let bytes = ranges.read(start..file_size - 8)?;
        let (mut child_counts, mut arrow_schema) = (Vec::new(), Vec::new());
        walk(&bytes, |id, field| match id {
            2 => field.items(|element| child_count(element).map(|count| child_counts.push(count))),
            5 => field.items(|pair| key_value(pair).map(|pair| arrow_schema.extend(pair))),
            _ => field.skip(),
        })?;
        check_tree(&child_counts)?;
        let schema = ParquetMetaDataReader::decode_schema(&bytes).map_err(damaged)?;
        Ok(Self { bytes, file_size, schema, arrow_schema })
    }

    /// Those that have rows, with the chunks of these leaves, which are in order.
    pub fn row_groups(self, leaves: &[usize]) -> Result<Vec<RowGroup>> {
        let mut groups = Vec::new();
        walk(&self.bytes, |id, field| match id {
            4 => field
                .items(|group| row_group(group, leaves).map(|group| groups.extend((group.rows > 0).then_some(group)))),
            _ => field.skip(),
        })?;
        let mut total = 0u64;
        for (chunk, leaf) in groups.iter_mut().flat_map(|group| group.chunks.iter_mut().zip(leaves)) {
            if chunk.is_encrypted {
                return Err(encrypted(self.schema.get_column_root(*leaf).name()));
            }
            if chunk.is_elsewhere {
                return Err(Error::config("it only describes other files. Leave it out with `globs`."));
            }
            total = total.saturating_add(chunk.range.end - chunk.range.start);
            if chunk.range.end > self.file_size || total > self.file_size {
                return Err(damaged("its columns are longer than the file"));
            }
            chunk.range.end = self.file_size.min(chunk.range.end + CHUNK_SLACK);
        }
        Ok(groups)
    }
}

fn walk(mut bytes: &[u8], visit: impl FnMut(i64, Field) -> io::Result<()>) -> Result<()> {
    Item::root(&mut bytes).fields(visit).map_err(|_| damaged("its footer is malformed"))
}

fn child_count(element: Field) -> io::Result<u32> {
    let mut count = 0;
    element.fields(|id, field| if id == 5 { field.size().map(|size| count = size) } else { field.skip() })?;
    u32::try_from(count).map_err(|_| malformed())
}

fn key_value(pair: Field) -> io::Result<Option<KeyValue>> {
    let (mut is_wanted, mut found) = (false, None);
    pair.fields(|id, field| match id {
        1 => field.bytes().map(|key| is_wanted = key == ARROW_SCHEMA.as_bytes()),
        2 if is_wanted => field.bytes().map(|value| found = String::from_utf8(value).ok()),
        _ => field.skip(),
    })?;
    Ok(found.map(|value| KeyValue::new(ARROW_SCHEMA.into(), value)))
}

/// The schema is a tree in preorder, which the library reads by recursion.
fn check_tree(child_counts: &[u32]) -> Result<()> {
    if child_counts.len() > MAX_FIELDS {
        return Err(Error::config(format!("it has over {MAX_FIELDS} fields, which is the limit. Split its columns.")));
    }
    let mut unseen = vec![1];
    for count in child_counts {
        *unseen.last_mut().ok_or_else(|| damaged("its schema has two roots"))? -= 1;
        unseen.push(*count);
        if unseen.len() > MAX_DEPTH + 2 {
            return Err(too_deep());
        }
        while unseen.pop_if(|count| *count == 0).is_some() {}
    }
    if unseen.is_empty() { Ok(()) } else { Err(damaged("its schema is incomplete")) }
}

fn row_group(group: Field, leaves: &[usize]) -> io::Result<RowGroup> {
    let (mut rows, mut chunks, mut leaf) = (None, Vec::with_capacity(leaves.len()), 0);
    group.fields(|id, field| match id {
        1 => field.items(|column| {
            let is_wanted = leaves.get(chunks.len()) == Some(&leaf);
            leaf += 1;
            if is_wanted { chunk(column).map(|chunk| chunks.push(chunk)) } else { column.skip() }
        }),
        3 => field.size().map(|count| rows = Some(count)),
        _ => field.skip(),
    })?;
    rows.filter(|_| chunks.len() == leaves.len()).map(|rows| RowGroup { rows, chunks }).ok_or_else(malformed)
}

fn chunk(column: Field) -> io::Result<Chunk> {
    let (mut chunk, mut size, mut data, mut dictionary) = (Chunk::default(), 0, 0, 0);
    column.fields(|id, field| match id {
        1 => field.bytes().map(|path| chunk.is_elsewhere = !path.is_empty()),
        3 => field.fields(|id, field| match id {
            4 => field.integer().map(|codec| chunk.codec = codec),
            5 => field.size().map(|values| chunk.values = values),
            6 => field.size().map(|size| chunk.unpacked_size = size),
            7 => field.size().map(|stored| size = stored),
            9 => field.size().map(|offset| data = offset),
            11 => field.size().map(|offset| dictionary = offset),
            13 => field.items(|counts| data_pages(counts).map(|pages| chunk.data_pages += pages as usize)),
            _ => field.skip(),
        }),
        8 => field.skip().map(|()| chunk.is_encrypted = true),
        _ => field.skip(),
    })?;
    // Some writers give an offset of zero for a page that is not there.
    let start = if dictionary > 0 && (dictionary < data || data == 0) { dictionary } else { data };
    chunk.range = start as u64..start as u64 + size as u64;
    chunk.dictionary_size = (data.saturating_sub(start) as f64 / size as f64 * chunk.unpacked_size as f64) as usize;
    Ok(chunk)
}

/// From the count of the pages of one kind and encoding.
fn data_pages(counts: Field) -> io::Result<u32> {
    const DICTIONARY_PAGE: i64 = 2;
    let (mut kind, mut pages) = (0, 0);
    counts.fields(|id, field| match id {
        1 => field.integer().map(|number| kind = number),
        3 => field.size().map(|count| pages = count as u32),
        _ => field.skip(),
    })?;
    Ok(if kind == DICTIONARY_PAGE { 0 } else { pages })
}
