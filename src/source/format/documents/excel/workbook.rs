//! What every kind of workbook offers.

use super::cell::PlacedCell;
use crate::error::{Error, Result};
use crate::source::format::interface::is_not;

/// What the sheets of a package may unpack to.
pub const MAX_SHEETS_MIB: u64 = 4096;

/// Row by row.
pub type Cells<'a> = Box<dyn Iterator<Item = Result<PlacedCell>> + 'a>;

pub struct Sheet {
    pub name: String,
    pub is_hidden: bool,
    /// Whether it is known that no visible sheet follows.
    pub is_last: bool,
}

pub trait Workbook {
    fn next_sheet(&mut self) -> Result<Option<Sheet>>;

    /// Those of the sheet that `next_sheet` gave last.
    fn cells(&mut self) -> Result<Cells<'_>>;
}

pub fn damaged(why: &str) -> Error {
    is_not("a valid workbook", why)
}
