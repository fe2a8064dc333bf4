//! Chooses the sheets of a workbook that are read.

use super::open::with_workbook;
use super::table::Table;
use super::workbook::{Sheet, Workbook, damaged};
use crate::error::{Error, Result};
use crate::protocol::output::list;
use crate::protocol::settings::Settings;
use crate::source::fetch::RandomAccess;
use crate::source::format::text::header::HeaderDefinition;
use crate::source::record::ExpectedNames;

/// What people call a sheet that describes the others, in lower case.
const COVER_NAMES: [&str; 12] = [
    "about",
    "contents",
    "cover",
    "cover page",
    "cover sheet",
    "index",
    "info",
    "instructions",
    "metadata",
    "notes",
    "read me",
    "readme",
];

#[derive(Clone)]
pub struct Sheets {
    choice: Choice,
    skip_before_header: u64,
    header: HeaderDefinition,
}

#[derive(Clone, PartialEq, Eq)]
enum Choice {
    Best,
    Named(String),
    All,
}

/// Gets each sheet that is read, with its name.
pub type Visit<'a> = &'a mut dyn FnMut(&str, Table) -> Result<()>;

/// How well a sheet suits a stream. A greater one suits it better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    expected_columns: usize,
    has_rows: bool,
    is_no_cover: bool,
}

impl Sheets {
    pub fn new(settings: &Settings) -> Result<Self> {
        Ok(Self {
            // No sheet can be named `*`: spreadsheet programs forbid that character.
            choice: match settings.text("sheet_name")? {
                None => Choice::Best,
                Some(name) if name.trim() == "*" => Choice::All,
                Some(name) => Choice::Named(name.into()),
            },
            skip_before_header: settings.integer("skip_rows_before_header", 0..=i64::MAX)?.unwrap_or(0) as u64,
            header: HeaderDefinition::new(settings)?,
        })
    }

    pub fn reads_all(&self) -> bool {
        self.choice == Choice::All
    }

    /// Visits the chosen sheets. Returns the names of the sheets with cells that were passed over without being asked.
    pub fn read(&self, file: &RandomAccess, expected: &ExpectedNames, visit: Visit) -> Result<Vec<String>> {
        match &self.choice {
            Choice::Best => self.read_best(file, expected, visit),
            Choice::Named(name) => with_workbook(file, |book| self.read_named(book, name, visit)).map(|()| Vec::new()),
            Choice::All => with_workbook(file, |book| {
                for_each_visible(book, |book, sheet| {
                    self.open(book)?.map_or(Ok(()), |table| accept(sheet, table, visit))
                })
                .map(|()| Vec::new())
            }),
        }
    }

    /// The best sheet is read at once if no later one can beat it. Otherwise the workbook is opened a second time.
    fn read_best(&self, file: &RandomAccess, expected: &ExpectedNames, visit: Visit) -> Result<Vec<String>> {
        // Names that do not come from a sheet say nothing about it.
        let expected = if self.header == HeaderDefinition::FromFile { expected } else { &ExpectedNames::default() };
        let perfect = Rank { expected_columns: expected.count(), has_rows: true, is_no_cover: true };
        let (mut best, mut is_read, mut names) = (None::<(Rank, String)>, false, Vec::new());
        with_workbook(file, |book| {
            for_each_visible(book, |book, sheet| {
                if is_read {
                    let has_cells = book.cells().is_ok_and(|mut cells| cells.next().is_some());
                    names.extend(has_cells.then(|| sheet.name.clone()));
                } else if let Some(table) = self.open(book)? {
                    names.push(sheet.name.clone());
                    let rank = rank(sheet, &table, expected);
                    if best.as_ref().is_none_or(|(best, _)| rank > *best) {
                        (best, is_read) = (Some((rank, sheet.name.clone())), rank == perfect || sheet.is_last);
                        return if is_read { accept(sheet, table, visit) } else { Ok(()) };
                    }
                }
                Ok(())
            })
        })?;
        let Some((_, best)) = best else { return Ok(names) };
        if !is_read {
            with_workbook(file, |book| self.read_named(book, &best, visit))?;
        }
        names.retain(|name| *name != best);
        Ok(names)
    }

    fn read_named(&self, book: &mut dyn Workbook, wanted: &str, visit: Visit) -> Result<()> {
        // Spreadsheet programs ignore letter case in these names too.
        let (fold, mut names) = (|name: &str| name.trim().to_lowercase(), Vec::new());
        while let Some(sheet) = book.next_sheet()? {
            if fold(&sheet.name) == fold(wanted) {
                return self.open(book)?.map_or(Ok(()), |table| accept(&sheet, table, visit));
            }
            names.push(format!("`{}`", sheet.name));
        }
        Err(none_chosen(&names, &format!("it has no sheet `{wanted}`, only")))
    }

    fn open<'a>(&self, book: &'a mut dyn Workbook) -> Result<Option<Table<'a>>> {
        Table::open(book.cells()?, self.skip_before_header, &self.header)
    }
}

fn for_each_visible(
    book: &mut dyn Workbook,
    mut visit: impl FnMut(&mut dyn Workbook, &Sheet) -> Result<()>,
) -> Result<()> {
    let (mut hidden, mut has_visible) = (Vec::new(), false);
    while let Some(sheet) = book.next_sheet()? {
        if sheet.is_hidden {
            hidden.push(format!("`{}`", sheet.name));
        } else {
            has_visible = true;
            visit(book, &sheet)?;
        }
    }
    if has_visible { Ok(()) } else { Err(none_chosen(&hidden, "its sheets are all hidden:")) }
}

fn accept(sheet: &Sheet, mut table: Table, visit: Visit) -> Result<()> {
    match table.problem.take() {
        Some(problem) => Err(Error::config(format!("in sheet `{}`, {problem}", sheet.name))),
        None => visit(&sheet.name, table),
    }
}

fn rank(sheet: &Sheet, table: &Table, expected: &ExpectedNames) -> Rank {
    let expected_columns = table.header.named().filter(|(_, name)| expected.contains(name)).count();
    // A cover holds lines of text, or a label and a value on each row, often under a title.
    let has_labels = table.problem.is_some() || table.header.named().any(|(_, name)| name.ends_with(':'));
    let is_cover = table.width == 1
        || (table.width == 2 && has_labels)
        || COVER_NAMES.contains(&&*sheet.name.trim().to_lowercase());
    Rank { expected_columns, has_rows: !table.top.is_empty(), is_no_cover: expected_columns > 0 || !is_cover }
}

/// `problem` is followed by the names of the sheets.
fn none_chosen(names: &[String], problem: &str) -> Error {
    match names {
        [] => damaged("it has no sheets"),
        _ => Error::config(format!("{problem} {}. Set the format's `sheet_name` to one of them.", list(names))),
    }
}
