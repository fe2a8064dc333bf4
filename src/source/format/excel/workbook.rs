//! Tells the kinds of workbook apart, and finds the sheet to read.

use super::cell::Placed;
use super::{microsoft, ods};
use crate::error::{Error, Result};
use crate::protocol::output::list;
use crate::source::format::is_not;
use crate::source::format::office::{COMPOUND_MAGIC, Package, ZIP_MAGIC, start_of};
use crate::source::object::Ranges;

/// What the sheets of a package may unpack to.
pub const MAX_SHEETS_MIB: u64 = 4096;

/// Row by row.
pub type Cells<'a> = Box<dyn Iterator<Item = Result<Placed>> + 'a>;

pub struct Sheet {
    pub name: String,
    pub is_hidden: bool,
}

pub trait Workbook {
    fn next_sheet(&mut self) -> Result<Option<Sheet>>;

    /// Those of the sheet that `next_sheet` gave last.
    fn cells(&mut self) -> Result<Cells<'_>>;
}

pub fn with_workbook<T>(file: &Ranges, read: impl FnOnce(&mut dyn Workbook) -> Result<T>) -> Result<T> {
    let start = start_of(file)?;
    if start.starts_with(COMPOUND_MAGIC) {
        return read(&mut *microsoft::open_compound(file)?);
    }
    if !start.starts_with(ZIP_MAGIC) {
        return Err(Error::config(match String::from_utf8_lossy(&start).replace('\0', "") {
            text if text.trim_start_matches(['\u{feff}', '\u{fffd}']).trim_start().starts_with('<') => {
                "it is HTML or XML, not a workbook. Open it in a spreadsheet program and save it as xlsx."
            }
            text if !text.contains(|c: char| c.is_control() && !c.is_whitespace()) => {
                "it is text, not a workbook. If it is CSV, set the stream's `filetype` to `csv`."
            }
            _ => "it is no xlsx, xlsb, xls or ods workbook. Replace the file, or leave it out with `globs`.",
        }));
    }
    let mut package = Package::open(file)?;
    if package.has(ods::CONTENT) {
        return read(&mut ods::Ods::new(&mut package)?);
    }
    read(&mut *microsoft::open_package(file, &mut package)?)
}

pub fn damaged(why: &str) -> Error {
    is_not("a valid workbook", why)
}

/// The names of the visible sheets that have cells, after the one that was read.
pub fn later_sheets(book: &mut dyn Workbook) -> Result<Vec<String>> {
    let mut names = Vec::new();
    while let Some(Sheet { name, is_hidden }) = book.next_sheet()? {
        if !is_hidden && book.cells().is_ok_and(|mut cells| cells.next().is_some()) {
            names.push(name);
        }
    }
    Ok(names)
}

/// Reads the sheet of that name, or else the first that is visible and has cells.
pub fn read_sheet<T: Default>(
    book: &mut dyn Workbook,
    wanted: Option<&str>,
    read: impl FnOnce(Cells) -> Result<T>,
) -> Result<T> {
    // Spreadsheet programs ignore letter case in these names too.
    let fold = |name: &str| name.trim().to_lowercase();
    let (mut names, mut has_visible) = (Vec::new(), false);
    while let Some(Sheet { name, is_hidden }) = book.next_sheet()? {
        if wanted.map_or(!is_hidden, |wanted| fold(wanted) == fold(&name)) {
            let mut cells = book.cells()?.peekable();
            if wanted.is_some() || cells.peek().is_some() {
                return read(Box::new(cells));
            }
        }
        has_visible |= !is_hidden;
        names.push(format!("`{name}`"));
    }
    let (names, remedy) = (list(&names), "Set the format's `sheet_name` to one of them.");
    match wanted {
        _ if names.is_empty() => Err(damaged("it has no sheets")),
        Some(wanted) => Err(Error::config(format!("it has no sheet `{wanted}`, only {names}. {remedy}"))),
        None if !has_visible => Err(Error::config(format!("its sheets, {names}, are all hidden. {remedy}"))),
        None => Ok(T::default()),
    }
}
