//! Plain text: a record for each line, whole or parted into named columns. Quotes mean nothing.

use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use memchr::memmem::Finder;

use super::Format;
use super::blocks::{Block, Blocks, next_line, whole_lines};
use super::cast::Casts;
use crate::error::Result;
use crate::protocol::settings::Settings;
use crate::source::object::{Input, encoding};
use crate::source::record::{Batch, Column, Records};
use crate::source::schema::{Columns, Kind};

/// Hive's, and so SeaTunnel's.
const DEFAULT_FIELD_DELIMITER: &str = "\u{1}";

pub struct Text {
    encoding: &'static Encoding,
    names: Vec<String>,
    rules: Arc<Rules>,
}

struct Rules {
    /// `None` for any line break.
    row_delimiter: Option<Finder<'static>>,
    field_delimiter: Option<Finder<'static>>,
    casts: Casts,
}

impl Text {
    pub fn new(settings: &Settings) -> Result<Self> {
        let (names, field_delimiter) = (super::column_names(settings)?, super::separator(settings, "field_delimiter")?);
        if names.is_none() && field_delimiter.is_some() {
            return Err(settings.invalid("column_names", "must name the columns that `field_delimiter` parts"));
        }
        let finder = |text: &str| Finder::new(text).into_owned();
        let row_delimiter = super::separator(settings, "row_delimiter")?.filter(|text| text != "\n");
        let rules = Rules {
            row_delimiter: row_delimiter.as_deref().map(finder),
            field_delimiter: names
                .as_ref()
                .map(|_| finder(field_delimiter.as_deref().unwrap_or(DEFAULT_FIELD_DELIMITER))),
            casts: Casts::new(settings)?,
        };
        let names = names.unwrap_or_else(|| vec!["line".into()]);
        Ok(Self { encoding: encoding(settings)?.unwrap_or(UTF_8), names, rules: rules.into() })
    }
}

impl Format for Text {
    fn fixed_columns(&self) -> Option<Columns> {
        Some(self.names.iter().map(|name| (name.clone(), Kind::String.schema())).collect())
    }

    fn read(&self, input: Input, records: &mut Records) -> Result<()> {
        let columns: Arc<[_]> = records.shape().text_columns(self.names.iter().map(String::as_str)).into();
        let mut blocks = Blocks::new(input.text(self.encoding), "Check the format's `row_delimiter`.");
        while let Some(block) = blocks.next(|text| self.rules.whole_rows(text))? {
            let (rules, columns) = (self.rules.clone(), columns.clone());
            records.spawn(block.text.len(), move |batch| rules.write(&block, &columns, batch))?;
        }
        Ok(())
    }
}

impl Rules {
    fn whole_rows(&self, text: &[u8]) -> usize {
        match &self.row_delimiter {
            // From the front, since a delimiter such as `||` can overlap itself.
            Some(delimiter) => delimiter.find_iter(text).last().map_or(0, |end| end + delimiter.needle().len()),
            None => whole_lines(text),
        }
    }

    /// The row at `at`, and where the next one starts.
    fn row<'a>(&self, text: &'a [u8], at: usize) -> (&'a [u8], usize) {
        let rest = &text[at..];
        match &self.row_delimiter {
            Some(delimiter) => match delimiter.find(rest) {
                Some(len) => (&rest[..len], at + len + delimiter.needle().len()),
                None => (rest, text.len()),
            },
            None => (&rest[..memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())], next_line(text, at)),
        }
    }

    fn write(&self, block: &Block, columns: &[Option<Column>], batch: &mut Batch) -> Result<()> {
        let (is_lenient, mut ends, mut next) = (batch.shape().is_typed_by_user(), Vec::new(), 0);
        let gap = self.field_delimiter.as_ref().map_or(0, |delimiter| delimiter.needle().len());
        while next < block.text.len() {
            let (start, row);
            (start, (row, next)) = (next, self.row(&block.text, next));
            // An editor ends a file with a line break, whatever parts its rows.
            let is_file_end = self.row_delimiter.is_some() && start + row.len() == block.text.len();
            if (gap > 0 || is_file_end) && row.trim_ascii().is_empty() {
                continue;
            }
            ends.clear();
            ends.extend(self.field_delimiter.iter().flat_map(|delimiter| delimiter.find_iter(row)).chain([row.len()]));
            if ends.len() != columns.len() {
                let problem = format_args!("has {} field(s), not {}", ends.len(), columns.len());
                batch.reject(
                    || block.place(start),
                    problem,
                    "Check the format's `field_delimiter` and `column_names`",
                )?;
                continue;
            }
            batch.begin();
            let mut at = 0;
            for (column, end) in columns.iter().zip(&ends) {
                if let Some(column) = column {
                    self.casts.write(batch, column, &block.text[start + at..], end - at, is_lenient);
                }
                at = end + gap;
            }
            batch.end(|| block.place(start))?;
        }
        Ok(())
    }
}
