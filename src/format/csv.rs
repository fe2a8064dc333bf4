//! CSV rows as upstream writes them: CRLF, and everything but numbers in quotes.

use super::quoting::write_quoted;

use super::plan::Plan;
use super::row::{Ids, Metadata, TimeText};
use crate::json::{Span, Token};
use crate::schema::names::{DATA_FIELD, METADATA_FIELDS, suffixed};

pub struct Lines {
    /// `None` if the whole record goes in one cell.
    pub plan: Option<Plan>,
    ids: Ids,
    delimiter: Box<[u8]>,
    /// What follows the time in a row without changes.
    usual_middle: Vec<u8>,
}

impl Lines {
    pub(super) fn new(ids: Ids, delimiter: char, columns: &[String]) -> Self {
        let delimiter: Box<[u8]> = delimiter.to_string().as_bytes().into();
        let plan = (!columns.is_empty()).then(|| Plan::cells(columns, &delimiter));
        let mut lines = Self { plan, ids, delimiter, usual_middle: Vec::new() };
        lines.usual_middle = lines.middle(&Metadata::meta_json(ids.sync, &[]));
        lines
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

    fn middle(&self, meta: &str) -> Vec<u8> {
        let mut middle = self.delimiter.to_vec();
        write_quoted(meta.as_bytes(), &mut middle);
        middle.extend_from_slice(&self.delimiter);
        middle.extend_from_slice(self.ids.generation.to_string().as_bytes());
        middle
    }

    /// `cells` are what walking `data` against the plan gave, if there is one.
    #[inline]
    pub fn write(
        &self,
        data: Span,
        cells: &[u8],
        metadata: &Metadata,
        time: &mut TimeText,
        buffer: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) {
        out.push(b'"');
        metadata.raw_id.write(out);
        out.push(b'"');
        write_delimiter(&self.delimiter, out);
        time.write(metadata.extracted_at, out);
        match metadata.changes {
            [] => out.extend_from_slice(&self.usual_middle),
            changes => out.extend_from_slice(&self.middle(&Metadata::meta_json(self.ids.sync, changes))),
        }
        match self.plan {
            Some(_) => out.extend_from_slice(cells),
            None => write_cell(&self.delimiter, &Token::Nested(data), buffer, out),
        }
        out.extend_from_slice(b"\r\n");
    }
}

#[inline(always)]
fn write_delimiter(delimiter: &[u8], out: &mut Vec<u8>) {
    match delimiter {
        [byte] => out.push(*byte),
        bytes => out.extend_from_slice(bytes),
    }
}

#[inline(always)]
pub fn write_cell(delimiter: &[u8], value: &Token, buffer: &mut Vec<u8>, out: &mut Vec<u8>) {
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
        Token::String(text) => write_quoted(text.decoded_in(buffer), out),
        Token::Nested(json) => write_quoted(json.compact_in(buffer), out),
    }
}
