//! Workbooks: a record for each row of one sheet, or of every sheet.

mod cell;
mod microsoft;
mod ods;
mod open;
mod sheets;
mod table;
mod workbook;
mod write;

use std::collections::BTreeSet;
use std::sync::Arc;

use self::cell::Cell;
use self::sheets::Sheets;
use self::table::Table;
use self::write::{Layout, RowBatch, SHEET_COLUMN, ends_in_totals};
use super::office::{COMPOUND_MAGIC, start_of, unpacked_size};
use crate::error::{Error, Result};
use crate::protocol::settings::Settings;
use crate::source::fetch::{Input, RandomAccess};
use crate::source::format::discovery::Discovery;
use crate::source::format::interface::{Format, SAMPLE_SIZE};
use crate::source::format::text::infer::{TableSample, TypedCell};
use crate::source::format::text::rules::CellRules;
use crate::source::record::{ExpectedNames, JOB_MEMORY, RecordSink, RecordTemplate, Warnings};

#[derive(Clone)]
pub struct Excel {
    sheets: Sheets,
    rules: Arc<CellRules>,
}

impl Excel {
    pub fn new(settings: &Settings) -> Result<Self> {
        let mut rules = CellRules::new(settings)?;
        // A workbook's own numbers need no separator, so one that is set can only be meant for numbers in text.
        rules.infers |= settings.text("decimal_separator")?.is_some();
        Ok(Self { sheets: Sheets::new(settings)?, rules: rules.into() })
    }

    fn sample(&self, mut table: Table, uri: &str, discovery: &mut Discovery) -> Result<()> {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        // A cell in memory is several times its size as text.
        while bytes < 8 * SAMPLE_SIZE
            && let Some(row) = table.next()?
        {
            bytes += row.bytes;
            rows.push(row);
        }
        let (mut sample, cells) = (TableSample::new(&self.rules), || rows.iter().flat_map(|row| &row.cells));
        let named = table.header.named().map(|(index, _)| index);
        let indexes = Vec::from_iter(BTreeSet::from_iter(named.chain(cells().map(|placed| placed.column as usize))));
        let columns: Vec<_> = indexes.iter().map(|index| sample.column(&table.header.name(*index))).collect();
        for placed in cells() {
            let column = columns[indexes.partition_point(|index| *index < placed.column as usize)];
            match &placed.cell {
                Cell::Text(text) => sample.add_text(column, text.as_bytes()),
                Cell::Number(_) => sample.add_typed(column, TypedCell::Number),
                Cell::Boolean(_) => sample.add_typed(column, TypedCell::Boolean),
                Cell::Moment(_) => sample.add_typed(column, TypedCell::Timestamp),
                Cell::Clock(_) => sample.add_typed(column, TypedCell::Other),
                Cell::Error(_) | Cell::Uncomputed => {}
            }
        }
        if table.seems_to_lack_header {
            discovery.warnings.files_without_header.add(uri);
        }
        if bytes < 8 * SAMPLE_SIZE && ends_in_totals(&rows) {
            discovery.warnings.files_with_totals.add(uri);
        }
        discovery.add_table(sample);
        Ok(())
    }

    /// Returns the names of the sheets that were passed over.
    fn for_each_batch(
        &self,
        file: &RandomAccess,
        uri: &str,
        template: &RecordTemplate,
        take: &mut dyn FnMut(RowBatch) -> Result<()>,
    ) -> Result<Vec<String>> {
        let mut expected = template.expected_names();
        expected.remove(SHEET_COLUMN);
        let (reads_all, mut has_own, mut first_sheet) = (self.sheets.reads_all(), false, None);
        let unread = self.sheets.read(file, &expected, &mut |name, table| {
            let is_own = expected.count() == 0 || table.header.named().any(|(_, name)| expected.contains(name));
            // Among all sheets, one with other columns is read if its records can have them.
            if !(is_own || reads_all && template.passes_new_columns()) {
                return Err(has_no_columns(name));
            }
            has_own |= is_own;
            first_sheet.get_or_insert_with(|| name.to_owned());
            Layout::new(&table, reads_all.then_some(name), &self.rules, template, uri).cut(table, take)
        })?;
        first_sheet.filter(|_| !has_own).map_or(Ok(unread), |name| Err(has_no_columns(&name)))
    }
}

fn has_no_columns(sheet: &str) -> Error {
    Error::config(format!(
        "the header of its sheet `{sheet}` names none of the catalog's columns. Check the format's `sheet_name`, `skip_rows_before_header` and `header_definition`; otherwise refresh the schema, or leave the file out with `globs`."
    ))
}

fn note_unread(sheets: &[String], warnings: &mut Warnings) {
    sheets.iter().for_each(|name| warnings.unread_sheets.add(name));
}

impl Format for Excel {
    fn added_column(&self) -> Option<&'static str> {
        self.sheets.reads_all().then_some(SHEET_COLUMN)
    }

    fn discover(&self, input: Input, discovery: &mut Discovery) -> Result<()> {
        let (uri, file, expected) = (input.uri, input.content.random_access()?, ExpectedNames::new(discovery.names()));
        let unread = self.sheets.read(&file, &expected, &mut |_, table| self.sample(table, uri, discovery))?;
        note_unread(&unread, &mut discovery.warnings);
        Ok(())
    }

    fn read(&self, input: Input, sink: &mut RecordSink) -> Result<()> {
        let (uri, file, template) = (input.uri.to_owned(), input.content.random_access()?, sink.template());
        // A small workbook is one job, so that many are parsed side by side. A small xls can still span millions of cells.
        let memory = if start_of(&file)?.starts_with(COMPOUND_MAGIC) { usize::MAX } else { unpacked_size(&file) };
        if memory > JOB_MEMORY {
            let mut spawn = |batch: RowBatch| sink.spawn(batch.bytes, move |writer| batch.write(writer));
            let unread = self.for_each_batch(&file, &uri, &template, &mut spawn)?;
            return sink.warn(|warnings| note_unread(&unread, warnings));
        }
        let format = self.clone();
        sink.spawn(memory, move |writer| {
            let unread = format.for_each_batch(&file, &uri, &template, &mut |batch| batch.write(writer))?;
            note_unread(&unread, writer.warnings());
            Ok(())
        })
    }
}
