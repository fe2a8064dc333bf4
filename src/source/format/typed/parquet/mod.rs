//! Parquet, through the `parquet` crate. This thread decodes the wanted columns, and the pool writes them as JSON.

mod budget;
mod cut;
mod decode;
mod delta;
mod error;
mod footer;
mod header;
mod pages;
mod precheck;
mod schema;
mod snappy;

use std::ops::Range;

use self::budget::memory_needed;
use self::decode::Pass;
use self::footer::{Footer, RowGroup};
use self::schema::plain_width;
use super::arrow::{self, ColumnType, Table, VALUE_SIZE};
use crate::error::Result;
use crate::protocol::settings::Settings;
use crate::source::fetch::{Access, Input, over_limit};
use crate::source::format::discovery::Discovery;
use crate::source::format::interface::{Format, MAX_ROW};
use crate::source::record::RecordSink;

/// The downloads of about this many column chunks are planned at a time.
const PLANNED_CHUNKS: usize = 20_000;

pub struct Parquet {
    decimal_as_float: bool,
}

/// The leaf columns under the wanted columns. A leaf is what Parquet stores: a column of scalars.
struct Leaves {
    /// Their indexes among the file's leaf columns.
    indexes: Vec<usize>,
    /// Where each wanted column starts in `indexes`, and where the last one ends.
    starts: Vec<usize>,
}

impl Parquet {
    pub fn new(settings: &Settings) -> Result<Self> {
        Ok(Self { decimal_as_float: settings.flag("decimal_as_float")?.unwrap_or(false) })
    }
}

impl Format for Parquet {
    fn access(&self) -> Access {
        Access::ByRange
    }

    fn discover(&self, input: Input, discovery: &mut Discovery) -> Result<()> {
        let footer = Footer::read(&input.content.random_access()?)?;
        discovery.add_columns(arrow::columns(&schema::read(footer.file(), self.decimal_as_float)?.1)?);
        Ok(())
    }

    fn read(&self, input: Input, sink: &mut RecordSink) -> Result<()> {
        let file = input.content.random_access()?;
        let footer = Footer::read(&file)?;
        let (schema, types) = schema::read(footer.file(), self.decimal_as_float)?;
        let counts: Vec<_> = types.iter().map(ColumnType::leaves).collect();
        let mut table = Table::new(types, sink)?;
        let leaves = Leaves::new(&counts, &table.indexes);
        let widths: Vec<_> = leaves.indexes.iter().map(|leaf| plain_width(&schema.descriptor.column(*leaf))).collect();
        if widths.iter().sum::<usize>() > MAX_ROW {
            return Err(over_limit("a row", MAX_ROW, "Leave its largest column out with `read_columns`"));
        }
        for groups in footer.into_row_groups(&leaves.indexes)?.chunks(PLANNED_CHUNKS.div_ceil(widths.len().max(1))) {
            let mut readers = file.readers(groups.iter().flat_map(|group| leaves.ranges(group)))?.into_iter();
            for group in groups {
                table.write(sink, group.rows, &leaves.passes(group), |table, columns, take| {
                    let (span, rows) = (leaves.of(columns), group.rows);
                    let chunks = &group.chunks[span.clone()];
                    let sizes = chunks.iter().zip(&widths[span.clone()]).map(|(chunk, width)| {
                        chunk.unpacked_size.max(chunk.values.max(rows).saturating_mul(VALUE_SIZE.max(*width)))
                    });
                    let batch_rows = table.batch_size(rows, sizes.fold(0, usize::saturating_add));
                    let pass = Pass { file: &file, schema: &schema, leaves: &leaves.indexes[span], chunks, rows };
                    pass.decode(readers.by_ref().take(chunks.len()).collect(), batch_rows, take)
                })?;
            }
        }
        Ok(())
    }
}

impl Leaves {
    /// `counts` has the number of leaves under each of the file's columns.
    fn new(counts: &[usize], wanted: &[usize]) -> Self {
        let (mut leaves, mut first) = (Self { indexes: Vec::new(), starts: vec![0] }, 0);
        for (column, count) in counts.iter().enumerate() {
            if wanted.binary_search(&column).is_ok() {
                leaves.indexes.extend(first..first + count);
                leaves.starts.push(leaves.indexes.len());
            }
            first += count;
        }
        leaves
    }

    /// The part of `indexes` that belongs to these wanted columns.
    fn of(&self, columns: Range<usize>) -> Range<usize> {
        self.starts[columns.start]..self.starts[columns.end]
    }

    fn passes(&self, group: &RowGroup) -> Vec<Range<usize>> {
        let need = |span: &[usize]| group.chunks[span[0]..span[1]].iter().map(memory_needed).sum();
        arrow::plan_passes(self.starts.windows(2).map(need))
    }

    /// For each pass over a row group, the ranges of the file that it reads.
    fn ranges(&self, group: &RowGroup) -> Vec<Vec<Range<u64>>> {
        let ranges = |columns| group.chunks[self.of(columns)].iter().map(|chunk| chunk.range.clone()).collect();
        self.passes(group).into_iter().map(ranges).collect()
    }
}
