//! Avro's container: a header, then blocks that are compressed independently.

mod binary;
mod schema;

pub(super) use binary::{
    PRESENT, read_long, write_bytes, write_bytes_with, write_long, write_steady_long, write_varint,
};
use bytes::Bytes;
pub(super) use schema::{RecordName, data_columns, named};

use self::schema::schema;
use super::codec::Codec;
use crate::error::Result;
use crate::protocol::catalog::StreamName;
use crate::schema::Property;

pub(super) struct Blocks {
    codec: Codec,
    sync_marker: [u8; 16],
}

impl Blocks {
    pub fn new(codec: Codec) -> Self {
        Self { codec, sync_marker: uuid::Uuid::new_v4().into_bytes() }
    }

    pub fn header(&self, stream: &StreamName, columns: &[Property]) -> Vec<u8> {
        let codec = match self.codec {
            Codec::Snappy => "snappy",
            Codec::Deflate { .. } => "deflate",
            Codec::Bzip2 => "bzip2",
            Codec::Xz { .. } => "xz",
            Codec::Zstd { .. } => "zstandard",
            _ => "null",
        };
        let mut header = b"Obj\x01".to_vec();
        write_long(2, &mut header);
        for text in ["avro.schema", &schema(stream, columns).to_string(), "avro.codec", codec] {
            write_bytes(text.as_bytes(), &mut header);
        }
        header.push(0);
        header.extend(self.sync_marker);
        header
    }

    pub fn encode(&self, rows: Bytes, count: u64) -> Result<[Bytes; 3]> {
        let checksum = (self.codec == Codec::Snappy).then(|| crc32fast::hash(&rows).to_be_bytes());
        let checksum = checksum.as_ref().map_or(&[][..], |bytes| bytes);
        let body = if self.codec == Codec::None { rows } else { self.codec.compress(&rows)?.into() };
        let mut opening = Vec::new();
        write_long(count as i64, &mut opening);
        write_long((body.len() + checksum.len()) as i64, &mut opening);
        Ok([opening.into(), body, [checksum, &self.sync_marker].concat().into()])
    }
}
