//! Encodes a batch for whichever container its stream has.

use bytes::Bytes;

use super::avro::AvroBlocks;
use super::chunk::Chunk;
use super::gzip;
use super::parquet::{RowGroupBuilder, RowGroupSummary, RowGroups};
use crate::error::Result;

pub enum Container {
    Plain,
    Gzip,
    Avro(AvroBlocks),
    Parquet(RowGroups),
}

/// What an object's trailer must know of a batch.
pub enum BatchSummary {
    Nothing,
    Gzip(gzip::Crc),
    RowGroup(RowGroupSummary),
}

impl Container {
    /// `chunks` are those of the batch that were not added to `started`.
    pub fn encode(&self, started: Option<RowGroupBuilder>, chunks: Vec<Chunk>) -> Result<(Vec<Bytes>, BatchSummary)> {
        let mut bytes = Vec::new();
        let summary = match self {
            Self::Plain => {
                for chunk in chunks {
                    bytes.append(&mut chunk.bytes.into_pieces()?);
                }
                BatchSummary::Nothing
            }
            Self::Gzip => {
                let mut crc = gzip::Crc::default();
                for chunk in chunks {
                    bytes.push(gzip::compress_rows(&chunk.bytes.into_contiguous()?, &mut crc)?);
                }
                BatchSummary::Gzip(crc)
            }
            Self::Avro(blocks) => {
                for chunk in chunks {
                    bytes.extend(blocks.encode(chunk.bytes.into_contiguous()?, chunk.rows)?);
                }
                BatchSummary::Nothing
            }
            Self::Parquet(groups) => {
                let builder = started.unwrap_or_else(|| groups.start(chunks.iter().map(|chunk| chunk.rows).sum()));
                BatchSummary::RowGroup(builder.finish(chunks, &mut bytes)?)
            }
        };
        Ok((bytes, summary))
    }

    /// About the bytes that it holds.
    pub fn memory(&self) -> usize {
        match self {
            Self::Plain | Self::Gzip | Self::Avro(_) => 0,
            Self::Parquet(groups) => groups.memory(),
        }
    }
}

impl BatchSummary {
    /// About how much the batch adds to the trailer.
    pub fn trailer_size(&self) -> u64 {
        match self {
            Self::Nothing | Self::Gzip(_) => 0,
            Self::RowGroup(group) => group.trailer_size,
        }
    }
}
