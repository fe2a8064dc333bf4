//! Workbooks: a record for each row of one sheet.

mod cell;
mod microsoft;
mod ods;
mod table;
mod workbook;

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;
use serde_json::Value;

use self::cell::Cell;
use self::table::{Header, Row, Table};
use self::workbook::{Workbook, later_sheets, read_sheet, with_workbook};
use super::cast::Casts;
use super::{Format, SAMPLE_SIZE};
use crate::error::Result;
use crate::memory::KIB;
use crate::protocol::settings::Settings;
use crate::source::object::{Input, Ranges};
use crate::source::record::{Batch, Column, Place, Records, Shape, value};
use crate::source::schema::{self, Columns, Kind, Kinds};

const BLOCK_SIZE: usize = 512 * KIB;
/// A workbook up to this size is one job, so that many of them are parsed side by side.
const SMALL: u64 = 128 * KIB as u64;

#[derive(Clone)]
pub struct Excel {
    sheet_name: Option<String>,
    skip_before_header: u64,
    casts: Arc<Casts>,
}

/// What the blocks of one sheet share.
struct Layout {
    header: Header,
    /// The named columns, in order.
    columns: Vec<(u32, Option<Column>)>,
    casts: Arc<Casts>,
}

struct Block {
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
            casts: Casts::new(settings)?.into(),
        })
    }

    fn with_table<T: Default>(&self, book: &mut dyn Workbook, read: impl FnOnce(Table) -> Result<T>) -> Result<T> {
        read_sheet(book, self.sheet_name.as_deref(), |cells| {
            Table::open(cells, self.skip_before_header)?.map_or_else(|| Ok(T::default()), read)
        })
    }

    fn for_each_block(&self, file: &Ranges, shape: &Shape, mut take: impl FnMut(Block) -> Result<()>) -> Result<()> {
        with_workbook(file, |book| {
            let Some(mut last) = self.with_table(book, |table| self.cut(table, shape, &mut take).map(Some))? else {
                return Ok(());
            };
            if self.sheet_name.is_none() {
                last.unread_sheets = later_sheets(book)?;
            }
            take(last)
        })
    }

    /// Hands on each full block, and returns the last one.
    fn cut(&self, mut table: Table, shape: &Shape, take: &mut impl FnMut(Block) -> Result<()>) -> Result<Block> {
        let (places, names): (Vec<_>, Vec<_>) = table.header.named().unzip();
        let columns = places.into_iter().zip(shape.columns(names)).collect();
        let layout = Arc::new(Layout { header: table.header.clone(), columns, casts: self.casts.clone() });
        let empty = || Block { layout: layout.clone(), rows: Vec::new(), bytes: 0, unread_sheets: Vec::new() };
        let mut block = empty();
        while let Some(row) = table.next()? {
            block.bytes += row.bytes;
            block.rows.push(row);
            if block.bytes >= BLOCK_SIZE {
                take(std::mem::replace(&mut block, empty()))?;
            }
        }
        Ok(block)
    }
}

impl Format for Excel {
    fn columns(&self, input: Input) -> Result<Columns> {
        with_workbook(&input.ranges()?, |book| self.with_table(book, infer))
    }

    fn read(&self, input: Input, records: &mut Records) -> Result<()> {
        let (file, shape) = (input.ranges()?, records.shape());
        if file.size() > SMALL {
            return self
                .for_each_block(&file, &shape, |block| records.spawn(block.bytes, move |batch| block.write(batch)));
        }
        let format = self.clone();
        records
            .spawn(file.size() as usize, move |batch| format.for_each_block(&file, &shape, |block| block.write(batch)))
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
type Guess = Option<(Kind, bool)>;

fn observe(guess: &mut Guess, cell: &Cell) {
    let seen = (cell.kind(), matches!(cell, Cell::Moment(_)));
    if seen.0 != Kind::Null {
        *guess = Some(if guess.is_none_or(|known| known == seen) { seen } else { (Kind::String, false) });
    }
}

fn schema_of(guess: Guess) -> Value {
    match guess.unwrap_or((Kind::Null, false)) {
        (_, true) => schema::timestamp(false),
        (kind, false) => kind.schema(),
    }
}

impl Block {
    fn write(&self, batch: &mut Batch) -> Result<()> {
        let (shape, Layout { header, columns, .. }) = (batch.shape(), &*self.layout);
        let (mut unnamed, mut buffer, is_lenient) = (HashMap::new(), String::new(), shape.is_typed_by_user());
        self.unread_sheets.iter().for_each(|name| batch.note_unread_sheet(name));
        'rows: for row in &self.rows {
            batch.begin();
            let (place, mut named) = (|| Place::Row(row.number), columns.iter().peekable());
            for placed in &row.cells {
                while let Some((_, column)) = named.next_if(|(index, _)| *index < placed.column) {
                    column.iter().for_each(|column| value::null(batch.field(column)));
                }
                let column = match named.next_if(|(index, _)| *index == placed.column) {
                    Some((_, column)) => column,
                    None => &*unnamed.entry(placed.column).or_insert_with(|| shape.column(&header.name(placed.column))),
                };
                let Some(column) = column else { continue };
                if matches!(placed.cell, Cell::Uncomputed) {
                    let problem = format_args!("has a formula with no saved result in column `{}`", column.name);
                    batch.reject(place, problem, "Open the workbook in a spreadsheet program and save it")?;
                    continue 'rows;
                }
                self.write_cell(&placed.cell, placed.cell.spell(&mut buffer), column, is_lenient, batch);
            }
            named.filter_map(|(_, column)| column.as_ref()).for_each(|column| value::null(batch.field(column)));
            batch.end(place)?;
        }
        Ok(())
    }

    fn write_cell(&self, cell: &Cell, text: &str, column: &Column, is_lenient: bool, batch: &mut Batch) {
        let is_json = matches!(cell, Cell::Number(_) | Cell::Boolean(_));
        if is_json && (column.kinds.has(cell.kind()) || column.kinds == Kinds::default()) {
            return batch.field(column).extend_from_slice(text.as_bytes());
        }
        if column.temporal.is_some() && !matches!(cell, Cell::Moment(_)) {
            batch.note_uncast(column);
        }
        self.layout.casts.write(batch, column, text.as_bytes(), text.len(), is_lenient);
    }
}
