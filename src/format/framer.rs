//! Puts one object's header and trailer around its encoded batches.

use std::sync::Arc;

use bytes::Bytes;

use super::container::{BatchSummary, Container, gzip};
use super::encoder::{EncodedBatch, StreamEncoder};
use crate::error::Result;
use crate::memory::{MIB, SpillBuffer, SpillPool};

/// A Parquet footer is built whole, and readers hold it at many times its size. In a very wide table it can outgrow
/// the data, so an object ends when its footer comes to this.
const FULL_TRAILER: u64 = 8 * MIB as u64;

pub struct Framer {
    size: u64,
    crc: gzip::Crc,
    /// What Parquet's footer will say of each row group. It counts towards the memory budget, and may spill.
    row_groups: SpillBuffer,
    trailer_size: u64,
}

impl Framer {
    pub fn new(spill: &Arc<SpillPool>) -> Self {
        Self { size: 0, crc: gzip::Crc::default(), row_groups: SpillBuffer::new(spill), trailer_size: 0 }
    }

    /// The bytes that `add` has returned.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether the object must end, whatever its size.
    pub fn is_full(&self) -> bool {
        self.trailer_size >= FULL_TRAILER
    }

    /// The bytes to append to the object for this batch.
    pub fn add(&mut self, encoder: &StreamEncoder, mut batch: EncodedBatch) -> Result<Vec<Bytes>> {
        if self.size == 0 {
            let compiled = encoder.compiled();
            let header = match compiled.container {
                Container::Gzip => {
                    [gzip::HEADER, &gzip::compress_piece(&compiled.header, &mut self.crc)?].concat().into()
                }
                Container::Plain | Container::Avro(_) | Container::Parquet(_) => compiled.header.clone(),
            };
            batch.bytes.insert(0, header);
        }
        self.size += batch.size();
        self.trailer_size += batch.summary.trailer_size();
        match batch.summary {
            BatchSummary::Nothing => {}
            BatchSummary::Gzip(crc) => self.crc.combine(&crc),
            BatchSummary::RowGroup(group) => self.row_groups.push(group.bytes),
        }
        Ok(batch.bytes)
    }

    /// The bytes that end the object.
    pub fn finish(mut self, encoder: &StreamEncoder) -> Result<Bytes> {
        Ok(match &encoder.compiled().container {
            Container::Plain | Container::Avro(_) => Bytes::new(),
            Container::Gzip => gzip::trailer(&self.crc),
            Container::Parquet(groups) => groups.trailer(&self.row_groups.take().into_contiguous()?, self.size),
        })
    }
}
