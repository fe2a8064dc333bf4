//! Makes a table of a sheet's cells: its header, and then its rows.

use std::collections::{BTreeMap, VecDeque};
use std::iter::Peekable;

use hashbrown::HashMap;

use super::cell::{Cell, PlacedCell};
use super::workbook::{Cells, damaged};
use crate::error::{Error, Result};
use crate::memory::MIB;
use crate::source::format::interface::MAX_ROW;
use crate::source::format::text::header::{RowOutline, SAMPLE_ROWS, header_below};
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
    pub header: Header,
    rows: Rows<'a>,
    sampled: VecDeque<Row>,
}

#[derive(Clone, Default)]
pub struct Header {
    names: BTreeMap<u32, String>,
    /// How many columns have asked for each name.
    uses: HashMap<String, usize>,
}

struct Rows<'a> {
    cells: Peekable<Cells<'a>>,
    last_number: u64,
    /// The merged cells that reach down past the last row.
    hanging: Vec<PlacedCell>,
}

impl<'a> Table<'a> {
    /// `None` if there are no rows past the skipped ones.
    pub fn open(cells: Cells<'a>, skip: u64) -> Result<Option<Self>> {
        let mut rows = Rows { cells: cells.peekable(), last_number: 0, hanging: Vec::new() };
        let (mut sampled, mut bytes) = (Vec::new(), 0);
        while sampled.len() < SAMPLE_ROWS
            && bytes < MAX_ROW
            && let Some(row) = rows.next()?
        {
            if row.number > skip {
                bytes += row.bytes;
                sampled.push(row);
            }
        }
        refuse_title(&sampled)?;
        let mut sampled = VecDeque::from(sampled);
        let Some(header) = sampled.pop_front() else { return Ok(None) };
        Ok(Some(Self { header: Header::of(&header)?, rows, sampled }))
    }

    pub fn next(&mut self) -> Result<Option<Row>> {
        self.sampled.pop_front().map_or_else(|| self.rows.next(), |row| Ok(Some(row)))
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

fn refuse_title(rows: &[Row]) -> Result<()> {
    let [first, second, ..] = rows else { return Ok(()) };
    let left = rows.iter().map(|row| row.cells[0].column).min().unwrap_or(0);
    let widest = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let outline = |row: &Row| {
        // A header may leave out only its corner, above the labels of the rows.
        let lacks_corner =
            row.cells[0].column == left + 1 && row.cells.len() + 1 == widest && row.cells[0].reach.1 == 0;
        let has_numbers = row.cells.iter().any(|placed| !matches!(placed.cell, Cell::Text(_)));
        RowOutline { filled: row.cells.len() + usize::from(lacks_corner), has_numbers }
    };
    // A merged cell over columns that have their own cells names a group of them.
    let is_group = |merged: &PlacedCell| {
        let after = second.cells.partition_point(|below| below.column <= merged.column);
        second.cells.get(after).is_some_and(|below| below.column - merged.column <= merged.reach.1)
    };
    let below = header_below(&rows.iter().map(outline).collect::<Vec<_>>());
    let Some(header) = below.or(first.cells.iter().any(is_group).then_some(1)) else { return Ok(()) };
    Err(Error::config(format!(
        "row {} names fewer columns than row {} has, and so looks like a title above the header. If it is one, set the format's `skip_rows_before_header` to {}; if not, give each column a name of its own.",
        first.number,
        rows[header].number,
        rows[header].number - 1
    )))
}

/// Columns with no name or a repeated one are named as pandas, and so Airbyte's connector, names them.
impl Header {
    fn of(row: &Row) -> Result<Self> {
        let mut header = Self::default();
        for PlacedCell { column, cell, .. } in &row.cells {
            if cell.kind() == JsonType::Null {
                return Err(Error::config(format!(
                    "row {} is the header, and column {} has an error, or a formula with no saved result. Correct it, or set the format's `skip_rows_before_header`.",
                    row.number,
                    column + 1
                )));
            }
            let mut name = cell.spell(&mut String::new()).trim().to_owned();
            if matches!(cell, Cell::Moment(_)) {
                name = name.replace("T00:00:00.000000", "");
            }
            let unique = header.unique(&name);
            *header.uses.entry(name).or_default() += 1;
            header.uses.entry(unique.clone()).or_insert(1);
            header.names.insert(*column, unique);
        }
        Ok(header)
    }

    pub fn named(&self) -> impl Iterator<Item = (u32, &str)> {
        self.names.iter().map(|(column, name)| (*column, name.as_str()))
    }

    pub fn name(&self, column: u32) -> String {
        self.names.get(&column).cloned().unwrap_or_else(|| self.unique(&format!("Unnamed: {column}")))
    }

    fn unique(&self, name: &str) -> String {
        let mut name = name.to_owned();
        while let Some(uses) = self.uses.get(&name) {
            name = format!("{name}.{uses}");
        }
        name
    }
}
