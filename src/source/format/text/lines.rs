//! Plain text: a record for each line, whole or parted into named columns. Quotes mean nothing.

use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use memchr::memmem::Finder;

use super::blocks::{BlockReader, TextBlock, next_line, whole_lines};
use super::cast::Caster;
use super::options;
use crate::error::Result;
use crate::protocol::settings::Settings;
use crate::source::fetch::{Input, Utf8Reader, encoding};
use crate::source::format::interface::Format;
use crate::source::record::schema::{Columns, JsonType};
use crate::source::record::{Column, RecordSink, RecordWriter};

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
    caster: Caster,
}

impl Text {
    pub fn new(settings: &Settings) -> Result<Self> {
        let (names, field_delimiter) =
            (options::column_names(settings)?, options::separator(settings, "field_delimiter")?);
        if names.is_none() && field_delimiter.is_some() {
            return Err(settings.invalid("column_names", "must name the columns that `field_delimiter` parts"));
        }
        let finder = |text: &str| Finder::new(text).into_owned();
        let row_delimiter = options::separator(settings, "row_delimiter")?.filter(|text| text != "\n");
        let rules = Rules {
            row_delimiter: row_delimiter.as_deref().map(finder),
            field_delimiter: names
                .as_ref()
                .map(|_| finder(field_delimiter.as_deref().unwrap_or(DEFAULT_FIELD_DELIMITER))),
            caster: Caster::new(settings)?,
        };
        let names = names.unwrap_or_else(|| vec!["line".into()]);
        Ok(Self { encoding: encoding(settings)?.unwrap_or(UTF_8), names, rules: rules.into() })
    }
}

impl Format for Text {
    fn fixed_columns(&self) -> Option<Columns> {
        Some(self.names.iter().map(|name| (name.clone(), JsonType::String.schema())).collect())
    }

    fn read(&self, input: Input, sink: &mut RecordSink) -> Result<()> {
        let columns: Arc<[_]> = sink.template().text_columns(self.names.iter().map(String::as_str)).into();
        let mut blocks = BlockReader::new(
            Utf8Reader::new(input.content.stream()?, self.encoding),
            "Check the format's `row_delimiter`.",
        );
        while let Some(block) = blocks.next(|text| self.rules.whole_rows(text))? {
            let (rules, columns) = (self.rules.clone(), columns.clone());
            sink.spawn(block.text.len(), move |writer| rules.write(&block, &columns, writer))?;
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

    fn write(&self, block: &TextBlock, columns: &[Option<Column>], writer: &mut RecordWriter) -> Result<()> {
        let (is_lenient, mut ends, mut next) = (writer.template().is_typed_by_user(), Vec::new(), 0);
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
                writer.reject(
                    || block.place(start),
                    problem,
                    "Check the format's `field_delimiter` and `column_names`",
                )?;
                continue;
            }
            writer.begin();
            let mut at = 0;
            for (column, end) in columns.iter().zip(&ends) {
                if let Some(column) = column {
                    self.caster.write(writer, column, &block.text[start + at..], end - at, is_lenient);
                }
                at = end + gap;
            }
            writer.end(|| block.place(start))?;
        }
        Ok(())
    }
}
