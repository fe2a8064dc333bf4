//! Makes a table of a sheet's cells: its header, and then its rows.

use std::collections::VecDeque;
use std::iter::Peekable;

use super::cell::{Cell, PlacedCell};
use super::workbook::{Cells, damaged};
use crate::error::{Error, Result};
use crate::memory::MIB;
use crate::source::format::interface::MAX_ROW;
use crate::source::format::text::header::{CellKind, Header, HeaderDefinition, TOP_ROWS, header_below, lacks_header};
use crate::source::record::schema::JsonType;

/// The most that any spreadsheet program has.
const MAX_COLUMNS: u32 = 1 << 14;

/// It has at least one cell, and they are in order.
pub struct Row {
    /// From 1, as a spreadsheet shows it.
    pub number: u64,
    pub cells: Vec<PlacedCell>,
    pub bytes: usize,
}

pub struct Table<'a> {
    /// If there is a title above the table, this is the header below it.
    pub header: Header,
    /// Why the table cannot be read. That matters only if its sheet is chosen.
    pub problem: Option<Error>,
    pub seems_to_lack_header: bool,
    /// The most cells that one of its first rows has.
    pub width: usize,
    /// The first rows of data, until `next` has given them.
    pub top: VecDeque<Row>,
    rows: Rows<'a>,
}

struct Rows<'a> {
    cells: Peekable<Cells<'a>>,
    last_number: u64,
    /// The merged cells that reach down past the last row.
    hanging: Vec<PlacedCell>,
}

impl<'a> Table<'a> {
    /// `None` if there are no rows past the skipped ones.
    pub fn open(cells: Cells<'a>, skip: u64, definition: &HeaderDefinition) -> Result<Option<Self>> {
        let mut rows = Rows { cells: cells.peekable(), last_number: 0, hanging: Vec::new() };
        let (mut top, mut bytes) = (Vec::new(), 0);
        while top.len() < TOP_ROWS
            && bytes < MAX_ROW
            && let Some(row) = rows.next()?
        {
            if row.number > skip {
                bytes += row.bytes;
                top.push(row);
            }
        }
        let Some(width) = top.iter().map(|row| row.cells.len()).max() else { return Ok(None) };
        let kinds: Vec<_> = top.iter().map(Row::kinds).collect();
        if let Some(header) = definition.header(kinds.iter().map(Vec::len).max().unwrap_or(0)) {
            return Ok(Some(Self { header, problem: None, seems_to_lack_header: false, width, top: top.into(), rows }));
        }
        let at = header_below(&kinds).or_else(|| names_groups(&top).then_some(1)).unwrap_or(0);
        let problem = if at > 0 { Some(has_title(&top[0], &top[at])) } else { check_names(&top[0]).err() };
        let header = Header::new(top[at].cells.iter().map(|placed| (placed.column as usize, name(&placed.cell))));
        let (seems_to_lack_header, top) = (lacks_header(&kinds), top.split_off(at + 1).into());
        Ok(Some(Self { header, problem, seems_to_lack_header, width, top, rows }))
    }

    pub fn next(&mut self) -> Result<Option<Row>> {
        self.top.pop_front().map_or_else(|| self.rows.next(), |row| Ok(Some(row)))
    }
}

impl Rows<'_> {
    fn next(&mut self) -> Result<Option<Row>> {
        let Some(first) = self.cells.next().transpose()? else { return Ok(None) };
        let (index, mut row) = (first.row, Row { number: u64::from(first.row) + 1, cells: Vec::new(), bytes: 0 });
        if row.number <= std::mem::replace(&mut self.last_number, row.number) {
            return Err(damaged("its rows are out of order"));
        }
        row.add(first)?;
        while let Some(cell) = self.cells.next_if(|cell| cell.as_ref().is_ok_and(|cell| cell.row == index)) {
            row.add(cell?)?;
        }
        let own = row.cells.len();
        self.hanging.retain(|merged| index - merged.row <= merged.reach.0);
        self.hanging.iter().try_for_each(|merged| row.add(merged.clone()))?;
        self.hanging.extend(row.cells[..own].iter().filter(|cell| cell.reach.0 > 0).cloned());
        if !row.cells.is_sorted_by(|left, right| left.column < right.column) {
            row.cells.sort_by_key(|cell| cell.column);
            row.cells.dedup_by_key(|cell| cell.column);
        }
        Ok(Some(row))
    }
}

impl Row {
    /// A value for each column up to its last cell, which is `empty` where the row has no cell.
    pub fn spread<T: Clone>(&self, empty: T, of: impl Fn(&Cell) -> T) -> Vec<T> {
        let mut all = vec![empty; self.cells.last().map_or(0, |last| last.column as usize + 1)];
        self.cells.iter().for_each(|placed| all[placed.column as usize] = of(&placed.cell));
        all
    }

    fn kinds(&self) -> Vec<CellKind> {
        self.spread(CellKind::Blank, |cell| match cell {
            Cell::Text(text) => CellKind::of(text.as_bytes()),
            Cell::Moment(_) | Cell::Clock(_) => CellKind::Date,
            Cell::Number(_) | Cell::Boolean(_) | Cell::Error(_) | Cell::Uncomputed => CellKind::Number,
        })
    }

    fn add(&mut self, placed: PlacedCell) -> Result<()> {
        self.bytes += placed.cell.bytes();
        if self.bytes > MAX_ROW || placed.column >= MAX_COLUMNS {
            return Err(Error::config(format!(
                "row {} has over {} MiB or {MAX_COLUMNS} columns, which is the limit. Shorten it.",
                self.number,
                MAX_ROW / MIB
            )));
        }
        self.cells.push(placed);
        Ok(())
    }
}

/// Whether the first row has a merged cell over columns that have their own cells in the second.
fn names_groups(rows: &[Row]) -> bool {
    let [first, second, ..] = rows else { return false };
    first.cells.iter().any(|merged| {
        let after = second.cells.partition_point(|below| below.column <= merged.column);
        second.cells.get(after).is_some_and(|below| below.column - merged.column <= merged.reach.1)
    })
}

fn has_title(first: &Row, header: &Row) -> Error {
    Error::config(format!(
        "row {} names fewer columns than row {} has, and so looks like a title above the header. If it is one, set the format's `skip_rows_before_header` to {}; if not, give each column a name of its own.",
        first.number,
        header.number,
        header.number - 1
    ))
}

fn check_names(header: &Row) -> Result<()> {
    let Some(bad) = header.cells.iter().find(|placed| placed.cell.kind() == JsonType::Null) else { return Ok(()) };
    Err(Error::config(format!(
        "row {} is the header, and column {} has an error, or a formula with no saved result. Correct it, or set the format's `skip_rows_before_header`.",
        header.number,
        bad.column + 1
    )))
}

fn name(cell: &Cell) -> String {
    let name = cell.spell(&mut String::new()).trim().to_owned();
    if matches!(cell, Cell::Moment(_)) { name.replace("T00:00:00.000000", "") } else { name }
}
