//! Avro container files. This thread finds the blocks, and the pool unpacks them and writes their rows.

mod container;
mod datum;
mod error;
mod schema;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use container::{Codec, Container, DataBlock};
use datum::Reader;
use error::damaged;
use schema::Schema;

use super::scalar::{JOB_SIZE, RECORD_OVERHEAD};
use crate::error::{Error, Result};
use crate::protocol::settings::Settings;
use crate::source::fetch::Input;
use crate::source::format::discovery::Discovery;
use crate::source::format::interface::Format;
use crate::source::record::value::MAX_RECORD;
use crate::source::record::{Column, JOB_MEMORY, Position, RecordSink, RecordWriter};

pub struct Avro {
    double_as_string: bool,
}

/// What the jobs of one file share.
struct File {
    schema: Schema,
    codec: Codec,
    columns: Vec<Option<Column>>,
    /// How many times its stored size the latest block unpacked to.
    ratio: AtomicUsize,
}

impl Avro {
    pub fn new(settings: &Settings) -> Result<Self> {
        Ok(Self { double_as_string: settings.flag("double_as_string")?.unwrap_or(false) })
    }
}

impl Format for Avro {
    fn discover(&self, input: Input, discovery: &mut Discovery) -> Result<()> {
        discovery.add_columns(
            Schema::parse(&Container::open(input.content.stream()?)?.schema, self.double_as_string)?.columns(),
        );
        Ok(())
    }

    fn read(&self, input: Input, sink: &mut RecordSink) -> Result<()> {
        let mut container = Container::open(input.content.stream()?)?;
        let (schema, codec) = (Schema::parse(&container.schema, self.double_as_string)?, container.codec);
        let columns = sink.template().columns(schema.records[0].iter().map(|field| field.name.as_str()));
        let overhead = RECORD_OVERHEAD + schema.records[0].iter().map(|field| field.key.len()).sum::<usize>();
        let ratio = AtomicUsize::new(if codec == Codec::Null { 1 } else { 4 });
        let (file, mut before) = (Arc::new(File { schema, codec, columns, ratio }), 0);
        loop {
            let (mut blocks, mut rows, mut memory, mut more) = (Vec::new(), 0, 0, Ok(true));
            while memory + (rows + blocks.len()) * overhead < JOB_SIZE && matches!(more, Ok(true)) {
                more = container.next_block().map(|block| {
                    let Some(block) = block else { return false };
                    (rows, memory) = (rows + block.rows, memory + block.stored.len() * file.ratio.load(Relaxed));
                    blocks.push(block);
                    true
                });
            }
            let file = file.clone();
            sink.spawn(memory + overhead, move |writer| file.write(&blocks, before, writer))?;
            before += rows as u64;
            if !more? {
                return Ok(());
            }
        }
    }
}

impl File {
    /// `row` is the number of rows before these blocks.
    fn write(&self, blocks: &[DataBlock], mut row: u64, writer: &mut RecordWriter) -> Result<()> {
        let (mut buffer, mut unwanted) = (Vec::new(), Vec::new());
        for block in blocks {
            // Only unpacking tells a block's size, and only writing a row tells the row's.
            writer.with_memory_limit(|limit| self.codec.unpack(&block.stored, &mut buffer, limit))?;
            let mut input = if self.codec == Codec::Null { &block.stored[..] } else { &buffer[..] };
            self.ratio.store(input.len().div_ceil(block.stored.len().max(1)), Relaxed);
            for _ in 0..block.rows {
                row += 1;
                input = match self.write_row(input, JOB_MEMORY, writer, &mut unwanted) {
                    Ok(rest) => rest,
                    Err(_) => {
                        writer.discard();
                        writer.wait_for_turn()?;
                        self.write_row(input, MAX_RECORD, writer, &mut unwanted).map_err(|error| bad_row(row, error))?
                    }
                };
                writer.end(|| Position::Row(row))?;
            }
            if !input.is_empty() {
                return Err(damaged(format_args!("the block that ends with row {row} has bytes left over")));
            }
        }
        Ok(())
    }

    /// Returns the input after the row. Columns that are not wanted go to `unwanted`, since they must be read past.
    #[inline(always)]
    fn write_row<'a>(
        &'a self,
        input: &'a [u8],
        max_json: usize,
        writer: &mut RecordWriter,
        unwanted: &mut Vec<u8>,
    ) -> io::Result<&'a [u8]> {
        let mut reader = Reader { schema: &self.schema, input, max_json };
        writer.begin();
        for (field, column) in self.schema.records[0].iter().zip(&self.columns) {
            unwanted.clear();
            reader.write(&field.ty, column.as_ref().map_or(&mut *unwanted, |column| writer.field(column)), 1)?;
        }
        Ok(reader.input)
    }
}

/// A bad row cannot be skipped, since nothing says where the next row starts.
#[cold]
fn bad_row(row: u64, error: io::Error) -> Error {
    match error.downcast::<Error>() {
        Ok(problem) => Error::config(format!("row {row} {problem}")),
        Err(_) => damaged(format_args!("row {row} does not fit the file's schema")),
    }
}
