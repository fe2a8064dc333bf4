//! Workbooks: a record for each row of one sheet.

mod cell;
mod microsoft;
mod ods;
mod open;
mod table;
mod workbook;

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;
use serde_json::Value;

use self::cell::Cell;
use self::open::with_workbook;
use self::table::{Header, Row, Table};
use self::workbook::{Workbook, later_sheets, read_sheet};
use super::office::{COMPOUND_MAGIC, start_of, unpacked_size};
use crate::error::Result;
use crate::memory::KIB;
use crate::protocol::settings::Settings;
use crate::source::fetch::{Input, RandomAccess};
use crate::source::format::interface::{Format, SAMPLE_SIZE};
use crate::source::format::text::cast::Caster;
use crate::source::record::schema::{self, Columns, JsonType, JsonTypes};
use crate::source::record::{Column, JOB_MEMORY, Position, RecordSink, RecordTemplate, RecordWriter, value};

const BLOCK_SIZE: usize = 512 * KIB;

#[derive(Clone)]
pub struct Excel {
    sheet_name: Option<String>,
    skip_before_header: u64,
    caster: Arc<Caster>,
}

/// What the blocks of one sheet share.
struct Layout {
    header: Header,
    /// The named columns, in order.
    columns: Vec<(u32, Option<Column>)>,
    caster: Arc<Caster>,
}

struct RowBatch {
    layout: Arc<Layout>,
    rows: Vec<Row>,
    bytes: usize,
    unread_sheets: Vec<String>,
}

impl Excel {
    pub fn new(settings: &Settings) -> Result<Self> {
        Ok(Self {
            sheet_name: settings.text("sheet_name")?.map(String::from),
            skip_before_header: settings.integer("skip_rows_before_header", 0..=i64::MAX)?.unwrap_or(0) as u64,
            caster: Caster::new(settings)?.into(),
        })
    }

    fn with_table<T: Default>(&self, book: &mut dyn Workbook, read: impl FnOnce(Table) -> Result<T>) -> Result<T> {
        read_sheet(book, self.sheet_name.as_deref(), |cells| {
            Table::open(cells, self.skip_before_header)?.map_or_else(|| Ok(T::default()), read)
        })
    }

    fn for_each_block(
        &self,
        file: &RandomAccess,
        template: &RecordTemplate,
        mut take: impl FnMut(RowBatch) -> Result<()>,
    ) -> Result<()> {
        with_workbook(file, |book| {
            let Some(mut last) = self.with_table(book, |table| self.cut(table, template, &mut take).map(Some))? else {
                return Ok(());
            };
            if self.sheet_name.is_none() {
                last.unread_sheets = later_sheets(book)?;
            }
            take(last)
        })
    }

    /// Hands on each full block, and returns the last one.
    fn cut(
        &self,
        mut table: Table,
        template: &RecordTemplate,
        take: &mut impl FnMut(RowBatch) -> Result<()>,
    ) -> Result<RowBatch> {
        let (places, names): (Vec<_>, Vec<_>) = table.header.named().unzip();
        let columns = places.into_iter().zip(template.columns(names)).collect();
        let layout = Arc::new(Layout { header: table.header.clone(), columns, caster: self.caster.clone() });
        let empty = || RowBatch { layout: layout.clone(), rows: Vec::new(), bytes: 0, unread_sheets: Vec::new() };
        let mut batch = empty();
        while let Some(row) = table.next()? {
            batch.bytes += row.bytes;
            batch.rows.push(row);
            if batch.bytes >= BLOCK_SIZE {
                take(std::mem::replace(&mut batch, empty()))?;
            }
        }
        Ok(batch)
    }
}

impl Format for Excel {
    fn columns(&self, input: Input) -> Result<Columns> {
        with_workbook(&input.content.random_access()?, |book| self.with_table(book, infer))
    }

    fn read(&self, input: Input, sink: &mut RecordSink) -> Result<()> {
        let (file, template) = (input.content.random_access()?, sink.template());
        // A small workbook is one job, so that many are parsed side by side. A small xls can still span millions of cells.
        let memory = if start_of(&file)?.starts_with(COMPOUND_MAGIC) { usize::MAX } else { unpacked_size(&file) };
        if memory > JOB_MEMORY {
            return self
                .for_each_block(&file, &template, |batch| sink.spawn(batch.bytes, move |writer| batch.write(writer)));
        }
        let format = self.clone();
        sink.spawn(memory, move |writer| format.for_each_block(&file, &template, |batch| batch.write(writer)))
    }
}

fn infer(mut table: Table) -> Result<Columns> {
    let mut guesses: BTreeMap<_, _> = table.header.named().map(|(column, _)| (column, None)).collect();
    let mut sampled = 0;
    // A cell in memory is several times its size as text.
    while sampled < 8 * SAMPLE_SIZE
        && let Some(row) = table.next()?
    {
        sampled += row.bytes;
        row.cells.iter().for_each(|placed| observe(guesses.entry(placed.column).or_default(), &placed.cell));
    }
    Ok(guesses.into_iter().map(|(column, guess)| (table.header.name(column), schema_of(guess))).collect())
}

/// The kind that a column's cells have had, and whether they were all dates.
type Guess = Option<(JsonType, bool)>;

fn observe(guess: &mut Guess, cell: &Cell) {
    let seen = (cell.kind(), matches!(cell, Cell::Moment(_)));
    if seen.0 != JsonType::Null {
        *guess = Some(if guess.is_none_or(|known| known == seen) { seen } else { (JsonType::String, false) });
    }
}

fn schema_of(guess: Guess) -> Value {
    match guess.unwrap_or((JsonType::Null, false)) {
        (_, true) => schema::timestamp(false),
        (kind, false) => kind.schema(),
    }
}

impl RowBatch {
    fn write(&self, writer: &mut RecordWriter) -> Result<()> {
        let (template, Layout { header, columns, .. }) = (writer.template(), &*self.layout);
        let (mut unnamed, mut buffer, is_lenient) = (HashMap::new(), String::new(), template.is_typed_by_user());
        self.unread_sheets.iter().for_each(|name| writer.note_unread_sheet(name));
        'rows: for row in &self.rows {
            writer.begin();
            let (place, mut named) = (|| Position::Row(row.number), columns.iter().peekable());
            for placed in &row.cells {
                while let Some((_, column)) = named.next_if(|(index, _)| *index < placed.column) {
                    column.iter().for_each(|column| value::null(writer.field(column)));
                }
                let column = match named.next_if(|(index, _)| *index == placed.column) {
                    Some((_, column)) => column,
                    None => {
                        &*unnamed.entry(placed.column).or_insert_with(|| template.column(&header.name(placed.column)))
                    }
                };
                let Some(column) = column else { continue };
                if matches!(placed.cell, Cell::Uncomputed) {
                    let problem = format_args!("has a formula with no saved result in column `{}`", column.name);
                    writer.reject(place, problem, "Open the workbook in a spreadsheet program and save it")?;
                    continue 'rows;
                }
                self.write_cell(&placed.cell, placed.cell.spell(&mut buffer), column, is_lenient, writer);
            }
            named.filter_map(|(_, column)| column.as_ref()).for_each(|column| value::null(writer.field(column)));
            writer.end(place)?;
        }
        Ok(())
    }

    fn write_cell(&self, cell: &Cell, text: &str, column: &Column, is_lenient: bool, writer: &mut RecordWriter) {
        let is_json = matches!(cell, Cell::Number(_) | Cell::Boolean(_));
        if is_json && (column.types.has(cell.kind()) || column.types == JsonTypes::default()) {
            return writer.field(column).extend_from_slice(text.as_bytes());
        }
        if column.temporal.is_some() && !matches!(cell, Cell::Moment(_)) {
            writer.note_uncast(column);
        }
        self.layout.caster.write(writer, column, text.as_bytes(), text.len(), is_lenient);
    }
}
