//! What every kind of workbook offers, and which of its sheets is read.

use super::cell::PlacedCell;
use crate::error::{Error, Result};
use crate::protocol::output::list;
use crate::source::format::interface::is_not;

/// What the sheets of a package may unpack to.
pub const MAX_SHEETS_MIB: u64 = 4096;

/// Row by row.
pub type Cells<'a> = Box<dyn Iterator<Item = Result<PlacedCell>> + 'a>;

pub struct Sheet {
    pub name: String,
    pub is_hidden: bool,
}

pub trait Workbook {
    fn next_sheet(&mut self) -> Result<Option<Sheet>>;

    /// Those of the sheet that `next_sheet` gave last.
    fn cells(&mut self) -> Result<Cells<'_>>;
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
