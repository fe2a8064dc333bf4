//! Excel's own formats: xlsx, xlsb and xls.

use std::io::BufReader;
use std::iter::from_fn;

use calamine::{
    Data, DataRef, Dimensions, Reader, SheetType, SheetVisible, Xls, XlsError, XlsOptions, Xlsb, Xlsx, XlsxError,
};
use hashbrown::HashMap;

use super::cell::{Cell, PlacedCell};
use super::workbook::{Cells, MAX_SHEETS_MIB, Sheet, Workbook, damaged};
use crate::error::{Error, Result};
use crate::memory::{KIB, MIB};
use crate::source::fetch::{RandomAccess, SeekableReader, read_up_to};
use crate::source::format::documents::office::{Package, has_password};

/// For the parts that the library holds in memory: their size in MiB, and their number of tags.
const STRINGS_LIMITS: (u64, usize) = (128, 12_000_000);
const INDEX_LIMITS: (u64, usize) = (32, 1_000_000);
const MAX_XLS_MIB: u64 = 64;
/// The library keeps every cell from each sheet's first to its last, empty or not.
const MAX_XLS_CELLS: usize = 8_000_000;
const MAX_MERGES: usize = 1_000_000;

const MERGE_TAG: &[u8] = b"mergeCell ";

enum Book {
    /// With whether any sheet has merged cells, since listing them parses the sheet once more.
    Xlsx(Xlsx<SeekableReader>, bool),
    Xlsb(Xlsb<SeekableReader>),
    Xls(Xls<SeekableReader>),
}

struct Microsoft {
    book: Book,
    sheets: std::vec::IntoIter<calamine::Sheet>,
    current: String,
}

pub fn open_compound(file: &RandomAccess) -> Result<Box<dyn Workbook>> {
    if matches!(Xlsx::new(file.seekable()), Err(XlsxError::Password)) {
        return Err(has_password());
    }
    let too_large = |what| Error::config(format!("{what}, the limit for xls. Save it as xlsx."));
    if file.size() > MAX_XLS_MIB * MIB as u64 {
        return Err(too_large(format!("it is over {MAX_XLS_MIB} MiB")));
    }
    let mut options = XlsOptions::default();
    options.max_cells = MAX_XLS_CELLS;
    match Xls::new_with_options(file.seekable(), options) {
        Ok(book) => Ok(Microsoft::boxed(Book::Xls(book))),
        Err(XlsError::Password) => Err(has_password()),
        Err(XlsError::CellLimitExceeded { .. }) => {
            Err(too_large(format!("its sheets span over {MAX_XLS_CELLS} cells, counting empty ones")))
        }
        Err(_) => Err(damaged("it is a damaged xls, or another program's file")),
    }
}

pub fn open_package(file: &RandomAccess, package: &mut Package) -> Result<Box<dyn Workbook>> {
    let has_merges = verify(package)?;
    let book = match package.has("xl/workbook.bin") {
        true => Xlsb::new(file.seekable()).ok().map(Book::Xlsb),
        false => Xlsx::new(file.seekable()).ok().map(|book| Book::Xlsx(book, has_merges)),
    };
    book.map(Microsoft::boxed).ok_or_else(|| damaged("its list of sheets, strings or styles is missing or damaged"))
}

/// The library neither limits a part nor reads it to its checksum. Returns whether any cells are merged.
fn verify(package: &mut Package) -> Result<bool> {
    let (mut merges, mut piece, merge_tag) = (0, Vec::new(), memchr::memmem::Finder::new(MERGE_TAG));
    for name in package.names() {
        let lowercase = name.to_lowercase();
        let (limit_mib, max_tags) = match lowercase.rsplit(['/', '\\']).next().and_then(|base| base.rsplit_once('.')) {
            Some(("sharedstrings", _)) => STRINGS_LIMITS,
            Some(("styles" | "workbook", _) | (_, "rels")) => INDEX_LIMITS,
            Some((_, "xml" | "bin")) => (MAX_SHEETS_MIB, usize::MAX),
            _ => continue,
        };
        let (mut part, mut tags) = (BufReader::new(package.part(&name, limit_mib)?), 0);
        piece.clear();
        while let len @ 1.. = read_up_to(&mut part, 64 * KIB, &mut piece)? {
            tags += bytecount::count(&piece[piece.len() - len..], b'<');
            merges += merge_tag.find_iter(&piece).count();
            piece.drain(..piece.len().saturating_sub(MERGE_TAG.len() - 1));
            let excess = match () {
                () if tags > max_tags => format!("its part `{name}` has over {max_tags} tags"),
                () if merges > MAX_MERGES => format!("it has over {MAX_MERGES} merged cells"),
                () => continue,
            };
            return Err(Error::config(format!("{excess}, which is the limit. Split the file.")));
        }
    }
    Ok(merges > 0)
}

impl Microsoft {
    fn boxed(book: Book) -> Box<dyn Workbook> {
        let sheets = match &book {
            Book::Xlsx(book, _) => book.sheets_metadata(),
            Book::Xlsb(book) => book.sheets_metadata(),
            Book::Xls(book) => book.sheets_metadata(),
        };
        Box::new(Self { sheets: Vec::from(sheets).into_iter(), book, current: String::new() })
    }
}

impl Workbook for Microsoft {
    fn next_sheet(&mut self) -> Result<Option<Sheet>> {
        Ok(self.sheets.find(|sheet| sheet.typ == SheetType::WorkSheet).map(|sheet| {
            self.current.clone_from(&sheet.name);
            let is_last = self.sheets.as_slice().iter().all(|later| later.visible != SheetVisible::Visible);
            Sheet { name: sheet.name, is_hidden: sheet.visible != SheetVisible::Visible, is_last }
        }))
    }

    fn cells(&mut self) -> Result<Cells<'_>> {
        let name = &self.current;
        Ok(match &mut self.book {
            Book::Xlsx(book, has_merges) => {
                let merges =
                    if *has_merges { book.merge_cells_by_sheet_name(name).map_err(unreadable)? } else { vec![] };
                let mut reader = book.worksheet_cells_reader(name).map_err(unreadable)?;
                let cells = from_fn(move || reader.next_cell_with_formula_metadata().map_err(unreadable).transpose());
                place(merges, cells, |record| match (record.value, record.formula) {
                    (DataRef::Empty, Some(_)) => (record.pos, Some(Cell::Uncomputed)),
                    (value, _) => (record.pos, Cell::of(value)),
                })
            }
            Book::Xlsb(book) => {
                let merges = book.merge_cells_by_sheet_name(name).map_err(unreadable)?;
                let mut reader = book.worksheet_cells_reader(name).map_err(unreadable)?;
                let cells = from_fn(move || reader.next_cell().map_err(unreadable).transpose());
                place(merges, cells, |cell| (cell.get_position(), Cell::of(cell.get_value().clone())))
            }
            Book::Xls(book) => {
                let merges = book.merge_cells_by_sheet_name(name).map_err(unreadable)?;
                let range = book.worksheet_range(name).map_err(unreadable)?;
                let ((top, left), (height, width)) = (range.start().unwrap_or_default(), range.get_size());
                place(merges, (0..height * width).map(Ok), move |index| {
                    let (row, column) = (index / width, index % width);
                    ((top + row as u32, left + column as u32), Cell::of(borrow(&range[(row, column)])))
                })
            }
        })
    }
}

/// The library's own messages quote cells.
fn unreadable<E>(_: E) -> Error {
    damaged("a sheet is missing or damaged")
}

fn place<'a, T>(
    merges: Vec<Dimensions>,
    cells: impl Iterator<Item = Result<T>> + 'a,
    convert: impl Fn(T) -> ((u32, u32), Option<Cell>) + 'a,
) -> Cells<'a> {
    let reach = |Dimensions { start, end }| (start, (end.0.saturating_sub(start.0), end.1.saturating_sub(start.1)));
    let reaches: HashMap<_, _> = merges.into_iter().map(reach).collect();
    // The library fails if it is asked again at the end.
    Box::new(cells.fuse().filter_map(move |cell| {
        let placed = |(at @ (row, column), cell): (_, Option<_>)| {
            Some(PlacedCell { row, column, cell: cell?, reach: reaches.get(&at).copied().unwrap_or_default() })
        };
        cell.map(&convert).map(placed).transpose()
    }))
}

fn borrow(data: &Data) -> DataRef<'_> {
    match data {
        Data::Empty => DataRef::Empty,
        Data::Int(number) => DataRef::Int(*number),
        Data::Float(number) => DataRef::Float(*number),
        Data::Bool(truth) => DataRef::Bool(*truth),
        Data::DateTime(serial) => DataRef::DateTime(*serial),
        Data::Error(error) => DataRef::Error(error.clone()),
        Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => DataRef::SharedString(text),
    }
}
