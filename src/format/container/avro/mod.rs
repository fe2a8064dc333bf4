//! Avro's container: a header, then blocks that are compressed independently
//! (<https://avro.apache.org/docs/1.12.0/specification/#object-container-files>).
//!
//! The rows are already in Avro's encoding. The `apache-avro` crate would need a tree of values for each record, which
//! takes two to seven times the CPU time; `docs/performance.md` has the measurement.

pub mod schema;

use bytes::Bytes;

use crate::error::Result;
use crate::format::binary::{write_bytes, write_long};
use crate::format::codec::{Codec, Compressor};
use crate::protocol::catalog::StreamName;
use crate::schema::Property;

pub struct AvroBlocks {
    codec: Codec,
    sync_marker: [u8; 16],
}

impl AvroBlocks {
    /// The codec must be one that Avro has.
    pub fn new(codec: Codec, sync_marker: [u8; 16]) -> Self {
        Self { codec, sync_marker }
    }

    pub fn header(&self, stream: &StreamName, columns: &[Property]) -> Vec<u8> {
        let (schema, codec) = (schema::schema(stream, columns).to_string(), self.codec.avro_name().unwrap_or_default());
        let mut header = b"Obj\x01".to_vec();
        // The metadata is a map of two entries.
        write_long(2, &mut header);
        for text in ["avro.schema", &schema, "avro.codec", codec] {
            write_bytes(text.as_bytes(), &mut header);
        }
        header.push(0);
        header.extend(self.sync_marker);
        header
    }

    /// One block of `count` rows.
    pub fn encode(&self, rows: Bytes, count: u64) -> Result<[Bytes; 3]> {
        let checksum = (self.codec == Codec::Snappy).then(|| crc32fast::hash(&rows).to_be_bytes());
        let checksum = checksum.as_ref().map_or(&[][..], |bytes| bytes);
        let body = Compressor::compress_once(self.codec, rows)?;
        let mut opening = Vec::new();
        write_long(count as i64, &mut opening);
        write_long((body.len() + checksum.len()) as i64, &mut opening);
        Ok([opening.into(), body, [checksum, &self.sync_marker].concat().into()])
    }
}
