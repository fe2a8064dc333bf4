//! Avro container files. This thread finds the blocks, and the pool unpacks them and writes their rows.

mod container;
mod datum;
mod schema;

use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use container::{Block, Codec, Container};
use datum::Reader;
use schema::Schema;

use super::Format;
use super::typed::{JOB_SIZE, RECORD_OVERHEAD};
use crate::error::{Error, Result};
use crate::protocol::settings::Settings;
use crate::source::object::Input;
use crate::source::record::{Batch, Column, Place, Records};
use crate::source::schema::Columns;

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
    fn columns(&self, input: Input) -> Result<Columns> {
        Ok(Schema::parse(&Container::open(input.stream())?.schema, self.double_as_string)?.columns())
    }

    fn read(&self, input: Input, records: &mut Records) -> Result<()> {
        let mut container = Container::open(input.stream())?;
        let (schema, codec) = (Schema::parse(&container.schema, self.double_as_string)?, container.codec);
        let columns = records.shape().columns(schema.records[0].iter().map(|field| field.name.as_str()));
        let frame = RECORD_OVERHEAD + schema.records[0].iter().map(|field| field.key.len()).sum::<usize>();
        let ratio = AtomicUsize::new(if codec == Codec::Null { 1 } else { 4 });
        let (file, mut before) = (Arc::new(File { schema, codec, columns, ratio }), 0);
        loop {
            let (mut blocks, mut rows, mut held, mut more) = (Vec::new(), 0, 0, Ok(true));
            while held + (rows + blocks.len()) * frame < JOB_SIZE && matches!(more, Ok(true)) {
                more = container.next_block().map(|block| {
                    let Some(block) = block else { return false };
                    (rows, held) = (rows + block.rows, held + block.stored.len() * file.ratio.load(Relaxed));
                    blocks.push(block);
                    true
                });
            }
            let file = file.clone();
            records.spawn(held, move |batch| file.write(&blocks, before, batch))?;
            before += rows as u64;
            if !more? {
                return Ok(());
            }
        }
    }
}

impl File {
    /// `row` is the number of rows before them.
    fn write(&self, blocks: &[Block], mut row: u64, batch: &mut Batch) -> Result<()> {
        let (mut buffer, mut unwanted) = (Vec::new(), Vec::new());
        for block in blocks {
            let mut reader = Reader { schema: &self.schema, input: self.codec.unpack(&block.stored, &mut buffer)? };
            self.ratio.store(reader.input.len().div_ceil(block.stored.len().max(1)), Relaxed);
            for _ in 0..block.rows {
                row += 1;
                batch.begin();
                for (field, column) in self.schema.records[0].iter().zip(&self.columns) {
                    unwanted.clear();
                    let out = column.as_ref().map_or(&mut unwanted, |column| batch.field(column));
                    reader.write(&field.ty, out, 1).map_err(|error| bad_row(row, error))?;
                }
                batch.end(|| Place::Row(row))?;
            }
            if !reader.input.is_empty() {
                return Err(damaged(format_args!("the block that ends with row {row} has bytes left over")));
            }
        }
        Ok(())
    }
}

/// It cannot be skipped, since nothing says where the next row starts.
#[cold]
fn bad_row(row: u64, error: io::Error) -> Error {
    match error.downcast::<Error>() {
        Ok(problem) => Error::config(format!("row {row} {problem}")),
        Err(_) => damaged(format_args!("row {row} does not fit the file's schema")),
    }
}

fn damaged(why: impl Display) -> Error {
    super::is_not("valid Avro", why)
}
