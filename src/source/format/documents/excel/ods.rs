//! OpenDocument spreadsheets. They are streamed here, since the workbook library fills in every empty cell in memory.

use std::iter::from_fn;

use hashbrown::HashSet;

use super::cell::{Cell, PlacedCell};
use super::workbook::{Cells, MAX_SHEETS_MIB, Sheet, Workbook, damaged};
use crate::error::Result;
use crate::source::fetch::read_error;
use crate::source::format::documents::office::{Package, Part, has_password};
use crate::source::format::interface::MAX_ROW;
use crate::source::format::text::xml::{Node, Tree, XmlReader};

pub const CONTENT: &str = "content.xml";

/// LibreOffice's largest sheet.
const MAX_ROWS: u32 = 1 << 24;
const MAX_COLUMNS: u32 = 1 << 14;
/// Under `document-content`, `body` and `spreadsheet`.
const SHEET_DEPTH: usize = 4;

pub struct Ods<'a> {
    reader: XmlReader<Part<'a>>,
    /// Holds only the current element.
    tree: Tree,
    /// Whether that element is still to be looked at.
    is_put_back: bool,
    is_spreadsheet: bool,
    hidden_styles: HashSet<String>,
}

impl<'a> Ods<'a> {
    pub fn new(package: &'a mut Package) -> Result<Self> {
        package.visit("META-INF/manifest.xml", 32, &["encryption-data"], |_| Err(has_password()))?;
        // Only the end of the part shows whether its checksum is right, and reading may stop before that.
        std::io::copy(&mut package.part(CONTENT, MAX_SHEETS_MIB)?, &mut std::io::sink()).map_err(read_error)?;
        let (reader, tree) = (package.reader(CONTENT, MAX_SHEETS_MIB)?, Tree::default());
        Ok(Self { reader, tree, is_put_back: false, is_spreadsheet: false, hidden_styles: HashSet::new() })
    }

    fn advance(&mut self) -> Result<bool> {
        if std::mem::take(&mut self.is_put_back) {
            return Ok(true);
        }
        self.tree.truncate(0);
        Ok(self.reader.open(&mut self.tree)?.is_some())
    }

    /// The cells of the sheet's next row element, and how many rows it stands for.
    fn next_row(&mut self) -> Result<Option<(Vec<PlacedCell>, u32)>> {
        while self.advance()? {
            if self.reader.depth() <= SHEET_DEPTH {
                self.is_put_back = true;
                break;
            }
            match self.tree.node(0).local_name() {
                "shapes" => self.reader.fill(&mut self.tree, 0)?,
                "table-row" => {
                    self.reader.fill(&mut self.tree, 0)?;
                    let row = self.tree.node(0);
                    return Ok(Some((cells_of(row)?, count(row, "number-rows-repeated"))));
                }
                _ => {}
            }
        }
        Ok(None)
    }
}

impl Workbook for Ods<'_> {
    fn next_sheet(&mut self) -> Result<Option<Sheet>> {
        while self.advance()? {
            let element = self.tree.node(0);
            match element.local_name() {
                "spreadsheet" => self.is_spreadsheet = true,
                "style" if element.attribute("family") == Some("table") => {
                    self.reader.fill(&mut self.tree, 0)?;
                    let style = self.tree.node(0);
                    if style.children().any(|properties| properties.attribute("display") == Some("false")) {
                        self.hidden_styles.extend(style.attribute("name").map(String::from));
                    }
                }
                "table" if self.is_spreadsheet && self.reader.depth() == SHEET_DEPTH => {
                    let is_hidden =
                        element.attribute("style-name").is_some_and(|name| self.hidden_styles.contains(name));
                    return Ok(Some(Sheet {
                        name: element.attribute("name").unwrap_or_default().into(),
                        is_hidden,
                        is_last: false,
                    }));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn cells(&mut self) -> Result<Cells<'_>> {
        let mut next = 0u32;
        let rows = from_fn(move || self.next_row().transpose()).fuse().map(move |row| {
            let (cells, repeats) = row?;
            let first = next;
            next = next.saturating_add(repeats);
            match cells.is_empty() {
                true => Ok((cells, 0..0)),
                false if next > MAX_ROWS => Err(damaged(&format!("a sheet has over {MAX_ROWS} rows"))),
                false => Ok((cells, first..next)),
            }
        });
        Ok(Box::new(rows.flat_map(|row| {
            let (error, (cells, rows)) = row.map_or_else(|error| (Some(error), Default::default()), |row| (None, row));
            let copies = std::iter::repeat_n(cells, rows.len()).zip(rows);
            let placed =
                copies.flat_map(|(cells, row)| cells.into_iter().map(move |cell| Ok(PlacedCell { row, ..cell })));
            error.map(Err).into_iter().chain(placed)
        })))
    }
}

fn count(element: Node, attribute: &str) -> u32 {
    element.attribute(attribute).and_then(|count| count.parse().ok()).unwrap_or(1).max(1)
}

fn cells_of(row: Node) -> Result<Vec<PlacedCell>> {
    let (mut cells, mut next, mut bytes) = (Vec::new(), 0u32, 0);
    for element in row.children() {
        let first = next;
        next = next.saturating_add(count(element, "number-columns-repeated"));
        let Some(cell) = cell_of(element).filter(|_| element.local_name() == "table-cell") else { continue };
        bytes += cell.bytes() * (next - first) as usize;
        if next > MAX_COLUMNS || bytes > MAX_ROW {
            return Err(damaged(&format!("a row has over {MAX_COLUMNS} columns or {} MiB", MAX_ROW >> 20)));
        }
        let reach = (count(element, "number-rows-spanned") - 1, count(element, "number-columns-spanned") - 1);
        let copies = std::iter::repeat_n(cell, (next - first) as usize);
        cells.extend(copies.zip(first..).map(|(cell, column)| PlacedCell { row: 0, column, reach, cell }));
    }
    Ok(cells)
}

fn cell_of(element: Node) -> Option<Cell> {
    let (mut cell, mut has_formula, mut has_type) = (None, false, false);
    for attribute in element.attributes() {
        let value = attribute.value();
        match attribute.local_name() {
            "value-type" if value == "error" => return Some(Cell::Error(shown_text(element))),
            "value-type" => has_type = true,
            "formula" => has_formula = true,
            "value" => cell = fast_float2::parse(value).ok().map(Cell::number),
            "boolean-value" => cell = Some(Cell::Boolean(value.eq_ignore_ascii_case("true") || value == "1")),
            "date-value" | "time-value" => cell = Cell::iso(value),
            "string-value" => cell = Cell::text(value.into()),
            _ => {}
        }
    }
    let is_uncomputed = || has_formula && !has_type && element.find(&["p"]).is_none();
    cell.or_else(|| Cell::text(shown_text(element))).or_else(|| is_uncomputed().then_some(Cell::Uncomputed))
}

/// Comments and drawings are no paragraphs of the cell itself, and so are left out.
fn shown_text(cell: Node) -> String {
    let mut text = String::new();
    for (index, paragraph) in cell.children().filter(|child| matches!(child.local_name(), "p" | "h")).enumerate() {
        text.extend((index > 0).then_some('\n'));
        for part in paragraph.descendants() {
            match part.local_name() {
                "" => text += part.value(),
                "s" => text.extend(std::iter::repeat_n(' ', (count(part, "c") as usize).min(MAX_ROW + 1))),
                "tab" => text.push('\t'),
                "line-break" => text.push('\n'),
                _ => {}
            }
            if text.len() > MAX_ROW {
                return text;
            }
        }
    }
    text
}
