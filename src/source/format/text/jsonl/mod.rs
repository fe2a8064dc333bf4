//! JSON objects: one a line, laid out over several, or all in one array.

mod parse;
mod rows;
mod sample;
mod write;

use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};

use self::parse::{parse, unclosed_array};
use self::rows::Layout;
use self::sample::Sampler;
use self::write::ObjectWriter;
use super::blocks::{BlockReader, TextBlock};
use super::dates::DateFormats;
use crate::error::Result;
use crate::protocol::settings::Settings;
use crate::source::fetch::{Input, Utf8Reader, encoding};
use crate::source::format::discovery::Discovery;
use crate::source::format::interface::{Format, SAMPLE_SIZE};
use crate::source::record::RecordSink;

pub struct Jsonl {
    encoding: &'static Encoding,
    dates: Arc<DateFormats>,
}

impl Jsonl {
    pub fn new(settings: &Settings) -> Result<Self> {
        Ok(Self { encoding: encoding(settings)?.unwrap_or(UTF_8), dates: DateFormats::new(settings)?.into() })
    }

    /// `visit` returns whether to go on.
    fn for_each_block(&self, input: Input, mut visit: impl FnMut(Layout, TextBlock) -> Result<bool>) -> Result<()> {
        let remedy = "Write the file with one object a line.";
        let mut blocks = BlockReader::new(Utf8Reader::new(input.content.stream()?, self.encoding), remedy);
        let layout = loop {
            let Some(block) = blocks.next(<[u8]>::len)? else { return Ok(()) };
            if let Some(first) = block.text.iter().position(|byte| !byte.is_ascii_whitespace()) {
                let is_array = block.text[first] == b'[';
                blocks.put_back(&block, first + usize::from(is_array));
                break if is_array { Layout::Array } else { Layout::Sequence };
            }
        };
        while let Some(block) = blocks.next(|text| layout.whole_rows(text))? {
            let is_last = block.is_last;
            if !visit(layout, block)? || is_last {
                return Ok(());
            }
        }
        if layout == Layout::Array { Err(unclosed_array()) } else { Ok(()) }
    }
}

impl Format for Jsonl {
    fn discover(&self, input: Input, discovery: &mut Discovery) -> Result<()> {
        let (mut sampler, mut sampled) = (Sampler::new(&self.dates), 0);
        self.for_each_block(input, |layout, block| {
            sampled += block.text.len();
            parse(layout, &block, &mut sampler).map(|()| sampled < SAMPLE_SIZE)
        })?;
        sampler.finish().map(|columns| discovery.add_columns(columns))
    }

    fn read(&self, input: Input, sink: &mut RecordSink) -> Result<()> {
        self.for_each_block(input, |layout, block| {
            let dates = self.dates.clone();
            sink.spawn(block.text.len(), move |writer| parse(layout, &block, &mut ObjectWriter::new(writer, &dates)))?;
            Ok(true)
        })
    }
}
