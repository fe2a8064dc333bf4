//! CSV, as programs write it and as people save it.

mod dialect;
mod layout;
mod options;
mod table;

use std::sync::Arc;

use self::dialect::{Cells, Dialect, Quotes};
use self::layout::Layout;
use self::options::CsvOptions;
use self::table::{Table, ends_in_totals};
use super::blocks::{BlockReader, TextBlock};
use super::infer::TableSample;
use super::rules::is_blank;
use crate::error::Result;
use crate::protocol::settings::Settings;
use crate::source::fetch::{Input, Utf8Reader};
use crate::source::format::discovery::Discovery;
use crate::source::format::interface::{Format, SAMPLE_SIZE};
use crate::source::record::RecordSink;

pub struct Csv(CsvOptions);

impl Csv {
    pub fn new(settings: &Settings) -> Result<Self> {
        CsvOptions::new(settings).map(Self)
    }

    /// `None` if the file has no rows.
    fn open<'a>(&self, input: Input<'a>) -> Result<Option<(Layout, BlockReader<'a>)>> {
        let remedy = "If a quote is never closed, correct it or check the format's `quote_char`.";
        let mut blocks = BlockReader::new(Utf8Reader::new(input.content.stream()?, self.0.encoding), remedy);
        Ok(Layout::read(&self.0, &mut blocks)?.map(|layout| (layout, blocks)))
    }
}

/// The next block, with its quotes if cutting it has checked them. The last block needs no cut.
fn next_block(blocks: &mut BlockReader, dialect: &Dialect) -> Result<Option<(TextBlock, Option<Quotes>)>> {
    let mut quotes = Quotes::default();
    let block = blocks.next(|text| dialect.whole_rows(text, &mut quotes))?;
    Ok(block.map(|block| {
        let quotes = (!block.is_last).then_some(quotes);
        (block, quotes)
    }))
}

impl Format for Csv {
    fn discover(&self, input: Input, discovery: &mut Discovery) -> Result<()> {
        let uri = input.uri;
        let Some((layout, mut blocks)) = self.open(input)? else { return Ok(()) };
        let (mut sample, mut sampled) = (TableSample::new(&self.0.rules), 0);
        sample.has_semicolons = layout.dialect.delimiter == ';';
        let mut exists: Vec<_> = (0..layout.width).map(|index| layout.header.is_named(index)).collect();
        let columns: Vec<_> = (0..layout.width).map(|index| sample.column(&layout.header.name(index))).collect();
        while sampled < SAMPLE_SIZE
            && let Some((block, quotes)) = next_block(&mut blocks, &layout.dialect)?
        {
            sampled += block.text.len();
            let (mut rows, mut last_row) = (layout.dialect.rows(&block.text, quotes.as_ref()), 0..0);
            while let Some(row) = rows.next() {
                let cells = row.cells.filter(|cells| layout.fits(*cells)).into_iter().flat_map(Cells::iter);
                for (column, cell) in columns.iter().zip(cells) {
                    exists[*column] |= !is_blank(cell);
                    sample.add_text(*column, cell);
                }
                last_row = row.span;
            }
            drop(rows);
            if ends_in_totals(&layout.dialect, &block, last_row) {
                discovery.warnings.files_with_totals.add(uri);
            }
        }
        if layout.seems_to_lack_header {
            discovery.warnings.files_without_header.add(uri);
        }
        sample.retain(|column| exists[column]);
        discovery.add_table(sample);
        Ok(())
    }

    fn read(&self, input: Input, sink: &mut RecordSink) -> Result<()> {
        let uri = input.uri;
        let Some((layout, mut blocks)) = self.open(input)? else { return Ok(()) };
        let mut table = Table::new(&self.0, layout, &sink.template(), uri)?;
        if table.layout.seems_to_lack_header {
            sink.warn(|warnings| warnings.files_without_header.add(uri))?;
        }
        let mut next = next_block(&mut blocks, &table.layout.dialect)?;
        next.iter().for_each(|(block, quotes)| table.sample(block, quotes.as_ref()));
        let (overhead, table) = (table.overhead(), Arc::new(table));
        while let Some((block, quotes)) = next {
            let shared = table.clone();
            sink.spawn(block.text.len() + overhead, move |writer| shared.write(&block, quotes.as_ref(), writer))?;
            next = next_block(&mut blocks, &table.layout.dialect)?;
        }
        Ok(())
    }
}
