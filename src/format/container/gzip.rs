//! One gzip member from pieces that are compressed independently, as pigz makes it
//! (<https://www.rfc-editor.org/rfc/rfc1952>).
//!
//! A member for each piece would be simpler, but some readers stop after the first and lose the rest in silence:
//! <https://github.com/trinodb/trino/pull/18281>.

use bytes::Bytes;

use crate::error::Result;
use crate::format::codec::{Compressor, GZIP_LEVEL};

pub const CONTENT_TYPE: &str = "application/gzip";
pub const HEADER: &[u8] = &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

/// The checksum and the length of all input.
#[derive(Clone, Default)]
pub struct Crc {
    hasher: crc32fast::Hasher,
    len: u64,
}

impl Crc {
    fn update(&mut self, input: &[u8]) {
        self.hasher.update(input);
        self.len += input.len() as u64;
    }

    /// Takes in the input of a later piece.
    pub fn combine(&mut self, later: &Self) {
        self.hasher.combine(&later.hasher);
        self.len += later.len;
    }
}

/// Deflate blocks that end on a byte boundary and are not final. `crc` takes in the input.
pub fn compress_piece(input: &[u8], crc: &mut Crc) -> Result<Bytes> {
    crc.update(input);
    Compressor::deflate_piece(input, GZIP_LEVEL)
}

/// The same for rows of JSONL or CSV.
pub(in crate::format) fn compress_rows(rows: &[u8], crc: &mut Crc) -> Result<Bytes> {
    crc.update(rows);
    Compressor::deflate_rows(rows)
}

/// An empty final block, then the checksum and the length.
pub fn trailer(crc: &Crc) -> Bytes {
    [&[3, 0][..], &crc.hasher.clone().finalize().to_le_bytes(), &(crc.len as u32).to_le_bytes()].concat().into()
}
