//! Writes the rows of one CSV file as records.

use std::ops::Range;
use std::sync::OnceLock;

use super::dialect::{Cells, Dialect, Quotes};
use super::layout::Layout;
use super::options::{CsvOptions, QUOTE_REMEDY, STRAY_QUOTE};
use crate::error::{Error, Result};
use crate::source::format::text::blocks::TextBlock;
use crate::source::format::text::cast::{Caster, SAMPLED_ROWS};
use crate::source::format::text::header::is_totals_row;
use crate::source::format::text::rules::is_blank;
use crate::source::record::{Column, RecordTemplate, RecordWriter};

/// What the jobs of one file share.
pub struct Table {
    pub layout: Layout,
    /// One for each cell of a row, or `None` if it is not wanted or is among `unnamed`.
    columns: Vec<Option<Column>>,
    /// The columns that have no name and that the catalog lacks, by index. Each is looked up at its first cell.
    unnamed: Vec<(usize, OnceLock<Option<Column>>)>,
    caster: Caster,
    skips_mismatches: bool,
    /// The file's name for warnings.
    uri: String,
}

impl Table {
    pub fn new(options: &CsvOptions, layout: Layout, template: &RecordTemplate, uri: &str) -> Result<Self> {
        let (expected, header) = (template.expected_names(), &layout.header);
        // The records would be empty, and what was taken for the header may be one of them.
        if expected.count() > 0 && !header.named().any(|(_, name)| expected.contains(name)) {
            return Err(Error::config(
                "its header names none of the catalog's columns. If it has no header, set the format's `header_definition`; otherwise refresh the schema, or leave the file out with `globs`.",
            ));
        }
        let names = (0..layout.width).map(|index| (index, header.name(index)));
        let (known, unnamed): (Vec<_>, Vec<_>) =
            names.partition(|(index, name)| header.is_named(*index) || expected.contains(name));
        let mut columns = vec![None; layout.width];
        let found = template.text_columns(known.iter().map(|(_, name)| name.as_str()));
        known.iter().zip(found).for_each(|((index, _), column)| columns[*index] = column);
        Ok(Self {
            layout,
            columns,
            unnamed: unnamed.into_iter().map(|(index, _)| (index, OnceLock::new())).collect(),
            caster: Caster::new(&options.rules, template),
            skips_mismatches: options.skips_mismatches,
            uri: uri.into(),
        })
    }

    /// About the bytes of a record without its values.
    pub fn overhead(&self) -> usize {
        self.columns.iter().flatten().map(|column| column.name.len()).sum()
    }

    /// Must be shown the file's first block before any is written.
    pub fn sample(&mut self, block: &TextBlock, quotes: Option<&Quotes>) {
        if !self.caster.needs_sample() {
            return;
        }
        let mut rows = self.layout.dialect.rows(&block.text, quotes);
        for _ in 0..SAMPLED_ROWS {
            let Some(row) = rows.next() else { break };
            let cells = self.columns.iter().zip(row.cells.into_iter().flat_map(Cells::iter));
            cells.for_each(|(column, cell)| self.caster.sample(column.as_ref(), cell));
        }
    }

    pub fn write(&self, block: &TextBlock, quotes: Option<&Quotes>, writer: &mut RecordWriter) -> Result<()> {
        let (mut rows, mut last_row) = (self.layout.dialect.rows(&block.text, quotes), 0..0);
        while let Some(row) = rows.next() {
            let position = || block.position(row.span.start);
            match row.cells {
                Some(cells) if self.layout.fits(cells) => {
                    self.write_cells(cells, writer);
                    writer.end(position)?;
                }
                Some(cells) => {
                    let problem = format_args!("has {} cell(s), not {}", cells.ends.len(), self.columns.len());
                    let remedy = "Check the format's `delimiter` and `skip_rows_before_header`, or turn on its `ignore_errors_on_fields_mismatch`";
                    if self.skips_mismatches {
                        writer.skip(position, problem)
                    } else {
                        writer.reject(position, problem, remedy)
                    }?;
                }
                None if self.skips_mismatches => writer.skip(position, STRAY_QUOTE)?,
                None => writer.reject(position, STRAY_QUOTE, QUOTE_REMEDY)?,
            }
            last_row = row.span;
        }
        drop(rows);
        if ends_in_totals(&self.layout.dialect, block, last_row) {
            writer.warnings().files_with_totals.add(&self.uri);
        }
        self.caster.ensure_one_style()
    }

    #[inline(always)]
    fn write_cells(&self, cells: Cells, writer: &mut RecordWriter) {
        writer.begin();
        let mut start = 0;
        for (column, &end) in self.columns.iter().zip(cells.ends) {
            if let Some(column) = column {
                self.caster.write(writer, column, &cells.bytes[start..], end - start);
            }
            start = end;
        }
        for (index, column) in &self.unnamed {
            let look_up = || writer.template().text_columns([&*self.layout.header.name(*index)]).pop().flatten();
            if let Some(cell) = cells.get(*index).filter(|cell| !is_blank(cell))
                && let Some(column) = column.get_or_init(look_up)
            {
                self.caster.write(writer, column, cell, cell.len());
            }
        }
    }
}

/// Whether this is a file's last block, and its last row holds totals.
pub fn ends_in_totals(dialect: &Dialect, block: &TextBlock, last_row: Range<usize>) -> bool {
    let above = |column: usize| {
        let mut rows = dialect.rows(&block.text[..last_row.start], None);
        std::iter::from_fn(|| Some(rows.next()?.cells.and_then(|cells| cells.get(column)).unwrap_or_default().into()))
            .collect()
    };
    block.is_last && {
        let mut rows = dialect.rows(&block.text[last_row.clone()], None);
        rows.next().and_then(|row| row.cells).is_some_and(|cells| is_totals_row(&Vec::from_iter(cells.iter()), above))
    }
}
