//! Parquet. This thread fetches and decodes the wanted columns, and the pool writes them as JSON.

mod codec;
mod cut;
mod decode;
mod footer;
mod header;
mod lz;
mod pages;
mod runs;
mod schema;
mod thrift;

use std::fmt::Display;
use std::io;
use std::ops::Range;

use decode::Band;
use footer::{Footer, RowGroup};
use pages::Pages;
use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescriptor;

use super::arrow::{self, Form, Table, VALUE_SIZE};
use super::{Access, Format, MAX_ROW};
use crate::error::{Error, Result};
use crate::memory::MIB;
use crate::protocol::settings::Settings;
use crate::source::object::Input;
use crate::source::record::Records;
use crate::source::schema::Columns;

pub struct Parquet {
    decimal_as_float: bool,
}

/// The leaves of the wanted columns.
struct Leaves {
    /// Their places in the file.
    places: Vec<usize>,
    /// Where each column's start in `places`, and where the last one's end.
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

    fn columns(&self, input: Input) -> Result<Columns> {
        let (_, forms) = schema::read(&Footer::read(&input.ranges()?)?, self.decimal_as_float).map_err(damaged)?;
        arrow::columns(&forms)
    }

    fn read(&self, input: Input, records: &mut Records) -> Result<()> {
        let ranges = input.ranges()?;
        let footer = Footer::read(&ranges)?;
        let (stored, forms) = schema::read(&footer, self.decimal_as_float).map_err(damaged)?;
        let counts: Vec<_> = forms.iter().map(Form::leaves).collect();
        let mut table = Table::new(forms, records)?;
        let leaves = Leaves::new(&counts, &table.places);
        let widths: Vec<_> = leaves.places.iter().map(|leaf| width(&stored.schema.column(*leaf))).collect();
        if widths.iter().sum::<usize>() > MAX_ROW {
            return Err(Input::error(too_large("a row", MAX_ROW, "Leave its largest column out with `read_columns`")));
        }
        let groups = footer.row_groups(&leaves.places)?;
        let chunks =
            groups.iter().flat_map(|group| leaves.bands(group).into_iter().map(|band| &group.chunks[leaves.of(band)]));
        let mut parts = ranges.parts(chunks.map(|chunks| chunks.iter().map(|chunk| chunk.range.clone()).collect()))?;
        for group in &groups {
            table.write(records, group.rows, &leaves.bands(group), |table, band, take| {
                let span = leaves.of(band);
                let (places, chunks) = (&leaves.places[span.clone()], &group.chunks[span.clone()]);
                let bytes = chunks.iter().zip(&widths[span]).map(|(chunk, width)| {
                    chunk.unpacked_size.max(chunk.values.max(group.rows).saturating_mul(VALUE_SIZE.max(*width)))
                });
                let size = table.batch_size(group.rows, bytes.fold(0, usize::saturating_add));
                let band =
                    Band { schema: &stored.schema, fields: &stored.fields, leaves: places, chunks, rows: group.rows };
                band.decode(&ranges, parts.by_ref().take(chunks.len()).collect(), size, take)
            })?;
        }
        Ok(())
    }
}

impl Leaves {
    /// `counts` has the number of leaves in each of the file's columns.
    fn new(counts: &[usize], wanted: &[usize]) -> Self {
        let (mut leaves, mut first) = (Self { places: Vec::new(), starts: vec![0] }, 0);
        for (column, count) in counts.iter().enumerate() {
            if wanted.binary_search(&column).is_ok() {
                leaves.places.extend(first..first + count);
                leaves.starts.push(leaves.places.len());
            }
            first += count;
        }
        leaves
    }

    fn of(&self, columns: Range<usize>) -> Range<usize> {
        self.starts[columns.start]..self.starts[columns.end]
    }

    fn bands(&self, group: &RowGroup) -> Vec<Range<usize>> {
        arrow::bands(self.starts.windows(2).map(|span| group.chunks[span[0]..span[1]].iter().map(Pages::need).sum()))
    }
}

/// The least bytes that a plain value takes.
fn width(leaf: &ColumnDescriptor) -> usize {
    match leaf.physical_type() {
        Physical::BOOLEAN => 1,
        Physical::INT32 | Physical::FLOAT | Physical::BYTE_ARRAY => 4,
        Physical::INT64 | Physical::DOUBLE => 8,
        Physical::INT96 | Physical::FIXED_LEN_BYTE_ARRAY => leaf.type_length().max(1) as usize,
    }
}

fn damaged(why: impl Display) -> Error {
    super::is_not("valid Parquet", why)
}

fn too_large(what: &str, limit: usize, remedy: &str) -> io::Error {
    io::Error::other(Error::config(format!("{what} takes over {} MiB, which is the limit. {remedy}.", limit / MIB)))
}
