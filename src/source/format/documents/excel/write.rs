//! Writes the rows of a sheet as records.

use std::sync::Arc;

use hashbrown::HashMap;

use super::cell::Cell;
use super::table::{Row, Table};
use crate::error::Result;
use crate::memory::KIB;
use crate::source::format::text::cast::Caster;
use crate::source::format::text::header::{Header, is_totals_row};
use crate::source::format::text::rules::CellRules;
use crate::source::record::schema::JsonTypes;
use crate::source::record::{Column, Position, RecordTemplate, RecordWriter, value};

/// Holds the sheet's name, if every sheet is read.
pub const SHEET_COLUMN: &str = "_ab_source_file_sheet";
const BATCH_SIZE: usize = 512 * KIB;

/// What the batches of one sheet share.
pub struct Layout {
    header: Header,
    /// The named columns, in order, with their indexes.
    columns: Vec<(usize, Option<Column>)>,
    /// `SHEET_COLUMN`, and its value.
    sheet: Option<(Column, String)>,
    caster: Caster,
    /// The file's name for warnings.
    uri: String,
    seems_to_lack_header: bool,
}

pub struct RowBatch {
    layout: Arc<Layout>,
    rows: Vec<Row>,
    pub bytes: usize,
    is_last: bool,
}

impl Layout {
    /// `sheet` is the name for `SHEET_COLUMN`.
    pub fn new(
        table: &Table,
        sheet: Option<&str>,
        rules: &Arc<CellRules>,
        template: &RecordTemplate,
        uri: &str,
    ) -> Self {
        let (indexes, names): (Vec<_>, Vec<_>) = table.header.named().unzip();
        let is_own = |column: &Column| sheet.is_none() || *column.name != *SHEET_COLUMN;
        let columns = template.columns(names).into_iter().map(|column| column.filter(is_own));
        let (columns, mut caster) = (Vec::from_iter(indexes.into_iter().zip(columns)), Caster::new(rules, template));
        for placed in table.top.iter().flat_map(|row| &row.cells) {
            if let Cell::Text(text) = &placed.cell {
                let at = columns.binary_search_by_key(&(placed.column as usize), |(index, _)| *index);
                caster.sample(at.ok().and_then(|at| columns[at].1.as_ref()), text.as_bytes());
            }
        }
        let sheet = sheet.and_then(|name| Some((template.column(SHEET_COLUMN)?, name.into())));
        let (header, seems_to_lack_header) = (table.header.clone(), table.seems_to_lack_header);
        Self { header, columns, sheet, caster, uri: uri.into(), seems_to_lack_header }
    }

    /// Hands on the table's rows in batches. There is always a last one, even if it is empty.
    pub fn cut(self, mut table: Table, take: &mut dyn FnMut(RowBatch) -> Result<()>) -> Result<()> {
        let layout = Arc::new(self);
        let empty = || RowBatch { layout: layout.clone(), rows: Vec::new(), bytes: 0, is_last: false };
        let mut batch = empty();
        while let Some(row) = table.next()? {
            if batch.bytes >= BATCH_SIZE {
                take(std::mem::replace(&mut batch, empty()))?;
            }
            batch.bytes += row.bytes;
            batch.rows.push(row);
        }
        take(RowBatch { is_last: true, ..batch })
    }
}

impl RowBatch {
    pub fn write(&self, writer: &mut RecordWriter) -> Result<()> {
        let (template, Layout { header, columns, sheet, caster, uri, seems_to_lack_header }) =
            (writer.template(), &*self.layout);
        let (mut unnamed, mut buffer) = (HashMap::new(), String::new());
        'rows: for row in &self.rows {
            writer.begin();
            let (position, mut named) = (|| Position::Row(row.number), columns.iter().peekable());
            for placed in &row.cells {
                let at = placed.column as usize;
                while let Some((_, column)) = named.next_if(|(index, _)| *index < at) {
                    column.iter().for_each(|column| value::null(writer.field(column)));
                }
                let column = match named.next_if(|(index, _)| *index == at) {
                    Some((_, column)) => column,
                    None => &*unnamed.entry(at).or_insert_with(|| template.column(&header.name(at))),
                };
                let Some(column) = column else { continue };
                if matches!(placed.cell, Cell::Uncomputed) {
                    let problem = format_args!("has a formula with no saved result in column `{}`", column.name);
                    writer.reject(position, problem, "Open the workbook in a spreadsheet program and save it")?;
                    continue 'rows;
                }
                write_cell(&placed.cell, placed.cell.spell(&mut buffer).as_bytes(), column, caster, writer);
            }
            named.filter_map(|(_, column)| column.as_ref()).for_each(|column| value::null(writer.field(column)));
            sheet.iter().for_each(|(column, name)| value::string(writer.field(column), name.as_bytes()));
            writer.end(position)?;
        }
        if *seems_to_lack_header {
            writer.warnings().files_without_header.add(uri);
        }
        if self.is_last && ends_in_totals(&self.rows) {
            writer.warnings().files_with_totals.add(uri);
        }
        caster.ensure_one_style()
    }
}

pub fn ends_in_totals(rows: &[Row]) -> bool {
    let Some((last, above)) = rows.split_last() else { return false };
    let text = |cell: &Cell| Vec::from(cell.spell(&mut String::new()));
    let in_column = |column: usize| {
        let cells = above.iter().flat_map(|row| &row.cells).filter(|placed| placed.column as usize == column);
        cells.map(|placed| text(&placed.cell)).collect()
    };
    is_totals_row(&last.spread(Vec::new(), text), in_column)
}

fn write_cell(cell: &Cell, text: &[u8], column: &Column, caster: &Caster, writer: &mut RecordWriter) {
    let is_json = matches!(cell, Cell::Number(_) | Cell::Boolean(_));
    if is_json && (column.types.has(cell.kind()) || column.types == JsonTypes::default()) {
        return writer.field(column).extend_from_slice(text);
    }
    // The point in a stored number is a decimal point, whatever `decimal_separator` says of text.
    let is_unwanted_fraction =
        matches!(cell, Cell::Number(number) if number.fract() != 0.0) && !column.types.takes_text();
    let is_no_date = column.temporal.is_some()
        && !matches!(cell, Cell::Moment(_))
        && !caster.rules.dates.converts(column)
        && !caster.rules.is_null(text);
    if is_unwanted_fraction || is_no_date {
        value::string(writer.field(column), text);
        return writer.note_uncast(column);
    }
    caster.write(writer, column, text, text.len());
}
