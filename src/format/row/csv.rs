//! CSV rows as upstream writes them: CRLF, and everything but numbers in quotes. See also
//! <https://www.rfc-editor.org/rfc/rfc4180>.

use super::metadata::{Metadata, SyncIds, TimePrinter};
use super::plan::Plan;
use super::quoting::write_quoted;
use crate::json::{Span, Token};
use crate::schema::names::{DATA_FIELD, METADATA_FIELDS, suffixed};

pub struct CsvRows {
    /// `None` if the whole record goes in one cell.
    pub plan: Option<Plan>,
    pub keeps_originals: bool,
    ids: SyncIds,
    delimiter: Box<[u8]>,
    /// The last two metadata cells of a row that has no changes.
    unchanged_meta: Vec<u8>,
}

impl CsvRows {
    pub fn new(ids: SyncIds, delimiter: char, columns: &[String], keeps_originals: bool) -> Self {
        let delimiter: Box<[u8]> = delimiter.to_string().as_bytes().into();
        let plan = (!columns.is_empty()).then(|| Plan::cells(columns, &delimiter));
        let mut rows = Self { plan, keeps_originals, ids, delimiter, unchanged_meta: Vec::new() };
        rows.unchanged_meta = rows.meta_cells(&ids.meta_json(&[]));
        rows
    }

    pub fn header(&self, columns: &[String]) -> Vec<u8> {
        let rename = |name: &String| match METADATA_FIELDS.contains(&name.as_str()) {
            true => suffixed(name, |candidate| columns.iter().any(|column| column == candidate)),
            false => name.clone(),
        };
        let names = METADATA_FIELDS.into_iter().chain(columns.is_empty().then_some(DATA_FIELD)).map(String::from);
        let mut header = Vec::new();
        for name in names.chain(columns.iter().map(rename)) {
            if !header.is_empty() {
                header.extend_from_slice(&self.delimiter);
            }
            write_quoted(name.as_bytes(), &mut header);
        }
        header.extend_from_slice(b"\r\n");
        header
    }

    fn meta_cells(&self, meta: &str) -> Vec<u8> {
        let mut cells = self.delimiter.to_vec();
        write_quoted(meta.as_bytes(), &mut cells);
        cells.extend_from_slice(&self.delimiter);
        cells.extend_from_slice(self.ids.generation.to_string().as_bytes());
        cells
    }

    /// Flat rows need `cells`, which the walker has made of `data`.
    #[inline]
    pub fn write(
        &self,
        data: Span,
        cells: &[u8],
        metadata: &Metadata,
        time: &mut TimePrinter,
        buffer: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) {
        out.push(b'"');
        metadata.raw_id.write(out);
        out.push(b'"');
        write_delimiter(&self.delimiter, out);
        time.write(metadata.extracted_at, out);
        match metadata.changes {
            [] => out.extend_from_slice(&self.unchanged_meta),
            changes => out.extend_from_slice(&self.meta_cells(&self.ids.meta_json(changes))),
        }
        match self.plan {
            Some(_) => out.extend_from_slice(cells),
            None => _ = write_cell(&self.delimiter, &Token::Nested(data), buffer, out),
        }
        out.extend_from_slice(b"\r\n");
    }
}

#[inline(always)]
pub fn write_delimiter(delimiter: &[u8], out: &mut Vec<u8>) {
    match delimiter {
        [byte] => out.push(*byte),
        bytes => out.extend_from_slice(bytes),
    }
}

/// Returns whether the cell is exact. It is not if a string has a lone surrogate.
#[inline(always)]
pub fn write_cell(delimiter: &[u8], value: &Token, buffer: &mut Vec<u8>, out: &mut Vec<u8>) -> bool {
    write_delimiter(delimiter, out);
    match value {
        Token::Null => {}
        Token::Bool(true) => out.extend_from_slice(b"\"true\""),
        Token::Bool(false) => out.extend_from_slice(b"\"false\""),
        Token::Number(number) => out.extend_from_slice(number.text),
        // Without escapes there are no quotes to double.
        Token::String(text) if !text.escaped => {
            out.push(b'"');
            text.append_raw(out);
            out.push(b'"');
        }
        Token::String(text) => {
            let (text, is_exact) = text.checked_in(buffer);
            write_quoted(text, out);
            return is_exact;
        }
        Token::Nested(json) => write_quoted(json.compact_in(buffer), out),
    }
    true
}
