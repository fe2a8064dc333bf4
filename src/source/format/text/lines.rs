//! Plain text: a record for each line, whole or parted into named columns. Quotes mean nothing.

use std::ops::Range;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use memchr::memmem::Finder;

use super::blocks::{BlockReader, TextBlock, next_line, whole_lines};
use super::cast::{Caster, SAMPLED_ROWS};
use super::infer::TableSample;
use super::options::{column_names, separator};
use super::rules::CellRules;
use crate::error::Result;
use crate::protocol::settings::Settings;
use crate::source::fetch::{Input, Utf8Reader, encoding};
use crate::source::format::discovery::Discovery;
use crate::source::format::interface::{Format, SAMPLE_SIZE};
use crate::source::record::schema::{Columns, JsonType};
use crate::source::record::{Column, RecordSink, RecordWriter};

/// Hive's, and so SeaTunnel's.
const DEFAULT_FIELD_DELIMITER: &str = "\u{1}";

pub struct Text {
    encoding: &'static Encoding,
    names: Vec<String>,
    delimiters: Arc<Delimiters>,
    rules: Arc<CellRules>,
}

struct Delimiters {
    /// `None` for any line break.
    row: Option<Finder<'static>>,
    /// `None` if a row is one field.
    field: Option<Finder<'static>>,
}

/// What the jobs of one file share.
struct Table {
    delimiters: Arc<Delimiters>,
    columns: Vec<Option<Column>>,
    caster: Caster,
}

impl Text {
    pub fn new(settings: &Settings) -> Result<Self> {
        let (names, field) = (column_names(settings)?, separator(settings, "field_delimiter")?);
        if names.is_none() && field.is_some() {
            return Err(settings.invalid("column_names", "must name the columns that `field_delimiter` parts"));
        }
        let finder = |text: &str| Finder::new(text).into_owned();
        let row = separator(settings, "row_delimiter")?.filter(|text| text != "\n").as_deref().map(finder);
        let field = names.as_ref().map(|_| finder(field.as_deref().unwrap_or(DEFAULT_FIELD_DELIMITER)));
        Ok(Self {
            encoding: encoding(settings)?.unwrap_or(UTF_8),
            names: names.unwrap_or_else(|| vec!["line".into()]),
            delimiters: Delimiters { row, field }.into(),
            rules: CellRules::new(settings)?.into(),
        })
    }

    fn open<'a>(&self, input: Input<'a>) -> Result<BlockReader<'a>> {
        let text = Utf8Reader::new(input.content.stream()?, self.encoding);
        Ok(BlockReader::new(text, "Check the format's `row_delimiter`."))
    }
}

impl Format for Text {
    fn fixed_columns(&self) -> Option<Columns> {
        let columns = self.names.iter().map(|name| (name.clone(), JsonType::String.schema()));
        (!self.rules.infers && self.rules.dates.is_empty()).then(|| columns.collect())
    }

    fn discover(&self, input: Input, discovery: &mut Discovery) -> Result<()> {
        let (mut blocks, mut sample, mut sampled) = (self.open(input)?, TableSample::new(&self.rules), 0);
        let columns: Vec<_> = self.names.iter().map(|name| sample.column(name)).collect();
        while sampled < SAMPLE_SIZE
            && let Some(block) = blocks.next(|text| self.delimiters.whole_rows(text))?
        {
            sampled += block.text.len();
            for row in self.delimiters.rows(&block.text).map(|row| &block.text[row]) {
                if self.delimiters.fields(row).count() == columns.len() {
                    columns
                        .iter()
                        .zip(self.delimiters.fields(row))
                        .for_each(|(column, field)| sample.add_text(*column, &row[field]));
                }
            }
        }
        discovery.add_table(sample);
        Ok(())
    }

    fn read(&self, input: Input, sink: &mut RecordSink) -> Result<()> {
        let (template, mut blocks) = (sink.template(), self.open(input)?);
        let (delimiters, columns) = (&self.delimiters, template.text_columns(self.names.iter().map(String::as_str)));
        let mut caster = Caster::new(&self.rules, &template);
        let mut next = blocks.next(|text| delimiters.whole_rows(text))?;
        if let Some(TextBlock { text, .. }) = next.as_ref().filter(|_| caster.needs_sample()) {
            for row in delimiters.rows(text).take(SAMPLED_ROWS).map(|row| &text[row]) {
                columns
                    .iter()
                    .zip(delimiters.fields(row))
                    .for_each(|(column, field)| caster.sample(column.as_ref(), &row[field]));
            }
        }
        let table = Arc::new(Table { delimiters: delimiters.clone(), columns, caster });
        while let Some(block) = next {
            let table = table.clone();
            sink.spawn(block.text.len(), move |writer| table.write(&block, writer))?;
            next = blocks.next(|text| delimiters.whole_rows(text))?;
        }
        Ok(())
    }
}

impl Delimiters {
    fn whole_rows(&self, text: &[u8]) -> usize {
        match &self.row {
            // From the front, since a delimiter such as `||` can overlap itself.
            Some(delimiter) => delimiter.find_iter(text).last().map_or(0, |end| end + delimiter.needle().len()),
            None => whole_lines(text),
        }
    }

    /// Where the rows are in a block. Blank rows are left out if rows have fields.
    fn rows(&self, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let mut next = 0;
        let rows = std::iter::from_fn(move || {
            let (start, rest) = (next, text.get(next..).filter(|rest| !rest.is_empty())?);
            let len =
                self.row.as_ref().map_or_else(|| memchr::memchr2(b'\n', b'\r', rest), |delimiter| delimiter.find(rest));
            let end = start + len.unwrap_or(rest.len());
            next = self.row.as_ref().map_or_else(|| next_line(text, end), |delimiter| end + delimiter.needle().len());
            Some(start..end)
        });
        rows.filter(|row| {
            // An editor ends a file with a line break, whatever parts its rows.
            let is_file_end = self.row.is_some() && row.end == text.len();
            !((self.field.is_some() || is_file_end) && text[row.clone()].trim_ascii().is_empty())
        })
    }

    /// Where the fields are in a row.
    fn fields(&self, row: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let (gap, mut next) = (self.field.as_ref().map_or(0, |delimiter| delimiter.needle().len()), 0);
        let ends = self.field.iter().flat_map(move |delimiter| delimiter.find_iter(row)).chain([row.len()]);
        ends.map(move |end| std::mem::replace(&mut next, end + gap)..end)
    }
}

impl Table {
    fn write(&self, block: &TextBlock, writer: &mut RecordWriter) -> Result<()> {
        for row in self.delimiters.rows(&block.text) {
            let (position, mut count) = (|| block.position(row.start), 0);
            writer.begin();
            for field in self.delimiters.fields(&block.text[row.clone()]) {
                if let Some(Some(column)) = self.columns.get(count) {
                    self.caster.write(writer, column, &block.text[row.start + field.start..], field.len());
                }
                count += 1;
            }
            if count == self.columns.len() {
                writer.end(position)?;
            } else {
                let problem = format_args!("has {count} field(s), not {}", self.columns.len());
                writer.reject(position, problem, "Check the format's `field_delimiter` and `column_names`")?;
            }
        }
        self.caster.ensure_one_style()
    }
}
