//! Tells the kinds of workbook apart, by their content.

use super::workbook::Workbook;
use super::{microsoft, ods};
use crate::error::{Error, Result};
use crate::source::fetch::RandomAccess;
use crate::source::format::documents::office::{COMPOUND_MAGIC, Package, ZIP_MAGIC, start_of};

pub fn with_workbook<T>(file: &RandomAccess, read: impl FnOnce(&mut dyn Workbook) -> Result<T>) -> Result<T> {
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
