//! The container file: a header with the schema, and then blocks of rows.

use std::io::{self, BufRead, ErrorKind, Read};

use super::error::damaged;
use crate::error::{Error, Result};
use crate::memory::MIB;
use crate::source::fetch::{over_limit, read_error};
use crate::source::format::typed::wire::{self, malformed};
use crate::source::record::MemoryLimit;

/// For a block as it is stored, and again once it is unpacked.
const MAX_BLOCK: usize = 64 * MIB;
const MAX_HEADER_VALUE: usize = 4 * MIB;
/// Rows can take no bytes at all, so a block's size does not bound their number.
const MAX_BLOCK_ROWS: usize = 1 << 26;

pub struct Container<'a> {
    input: Box<dyn BufRead + 'a>,
    marker: [u8; 16],
    pub schema: Vec<u8>,
    pub codec: Codec,
}

pub struct DataBlock {
    pub rows: usize,
    pub stored: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    Null,
    Deflate,
    Snappy,
    Zstandard,
    Bzip2,
    Xz,
    Lz4,
}

impl<'a> Container<'a> {
    pub fn open(mut input: Box<dyn BufRead + 'a>) -> Result<Self> {
        match wire::array(&mut input) {
            Ok(magic) if magic == *b"Obj\x01" => {}
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(read_error(error)),
            _ => return Err(damaged("it does not start as a container file does")),
        }
        let (mut schema, mut codec) = (Vec::new(), b"null".to_vec());
        let mut read_header = || {
            while let entries @ 1.. = item_count(&mut input)? {
                for _ in 0..entries {
                    let mut next = || {
                        sized(
                            &mut input,
                            MAX_HEADER_VALUE,
                            "an entry of its header",
                            "Shorten it, or replace a damaged file",
                        )
                    };
                    match (&next()?[..], next()?) {
                        (b"avro.schema", value) => schema = value,
                        (b"avro.codec", value) => codec = value,
                        _ => {}
                    }
                }
            }
            wire::array(&mut input)
        };
        let marker = read_header().map_err(explain)?;
        Ok(Self { input, marker, schema, codec: Codec::named(&codec)? })
    }

    pub fn next_block(&mut self) -> Result<Option<DataBlock>> {
        if self.input.fill_buf().map_err(read_error)?.is_empty() {
            return Ok(None);
        }
        let mut read = || {
            let rows = wire::size(&mut self.input)?;
            let stored = sized(&mut self.input, MAX_BLOCK, "a block", SMALLER_BLOCKS)?;
            let is_sound = wire::array(&mut self.input)? == self.marker && rows <= MAX_BLOCK_ROWS;
            if is_sound { Ok(Some(DataBlock { rows, stored })) } else { Err(malformed()) }
        };
        read().map_err(explain)
    }
}

const SMALLER_BLOCKS: &str = "Write it with smaller blocks, or replace a damaged file";

impl Codec {
    fn named(name: &[u8]) -> Result<Self> {
        Ok(match name {
            b"null" => Self::Null,
            b"deflate" => Self::Deflate,
            b"snappy" => Self::Snappy,
            b"zstandard" => Self::Zstandard,
            b"bzip2" => Self::Bzip2,
            b"xz" => Self::Xz,
            b"lz4" => Self::Lz4,
            _ => {
                return Err(Error::config(format!(
                    "its codec `{:.40}` is not supported. Write it with deflate, snappy or zstandard.",
                    String::from_utf8_lossy(name)
                )));
            }
        })
    }

    /// Replaces `buffer` with a block's rows, unless the codec is `Null` and they can be read as they are stored.
    pub fn unpack(self, stored: &[u8], buffer: &mut Vec<u8>, limit: MemoryLimit) -> Result<()> {
        buffer.clear();
        let limit = limit.cap(MAX_BLOCK);
        match self.unpack_into(stored, buffer, limit) {
            Ok(len) if len <= limit => Ok(()),
            Ok(_) => Err(over_limit("a block", limit, SMALLER_BLOCKS)),
            Err(_) => Err(damaged("a block cannot be unpacked, or does not match its checksum")),
        }
    }

    /// Returns the unpacked size, and stops short if that is over the limit.
    fn unpack_into(self, mut stored: &[u8], buffer: &mut Vec<u8>, limit: usize) -> io::Result<usize> {
        let stream: Box<dyn Read> = match self {
            Self::Null => return Ok(0),
            Self::Deflate => Box::new(flate2::bufread::DeflateDecoder::new(stored)),
            Self::Zstandard => Box::new(zstd::Decoder::with_buffer(stored)?),
            Self::Bzip2 => Box::new(bzip2::bufread::BzDecoder::new(stored)),
            Self::Xz => Box::new(liblzma::bufread::XzDecoder::new(stored)),
            Self::Snappy => {
                let (packed, crc) = stored.split_last_chunk().ok_or_else(malformed)?;
                return fill(buffer, limit, snap::raw::decompress_len(packed)?, |rows| {
                    snap::raw::Decoder::new().decompress(packed, rows).is_ok()
                        && crc32fast::hash(rows) == u32::from_be_bytes(*crc)
                });
            }
            // Not in the specification, but fastavro writes it.
            Self::Lz4 => {
                let len = u32::from_le_bytes(wire::array(&mut stored)?) as usize;
                return fill(buffer, limit, len, |rows| {
                    lz4_flex::block::decompress_into(stored, rows).ok() == Some(len)
                });
            }
        };
        stream.take(limit as u64 + 1).read_to_end(buffer)
    }
}

fn fill(buffer: &mut Vec<u8>, limit: usize, len: usize, unpack: impl FnOnce(&mut [u8]) -> bool) -> io::Result<usize> {
    if len <= limit {
        buffer.resize(len, 0);
        unpack(buffer).then_some(()).ok_or_else(malformed)?;
    }
    Ok(len)
}

/// The items in the next run of an array or a map. A negative count is followed by the run's size.
#[inline]
pub fn item_count(input: &mut impl BufRead) -> io::Result<u64> {
    let count = wire::signed(input)?;
    if count < 0 {
        wire::signed(input)?;
    }
    Ok(count.unsigned_abs())
}

fn sized(input: &mut impl BufRead, limit: usize, what: &str, remedy: &str) -> io::Result<Vec<u8>> {
    let len = wire::size(input)?;
    if len > limit {
        return Err(io::Error::other(over_limit(what, limit, remedy)));
    }
    let mut bytes = Vec::with_capacity(len);
    if input.take(len as u64).read_to_end(&mut bytes)? == len {
        Ok(bytes)
    } else {
        Err(ErrorKind::UnexpectedEof.into())
    }
}

fn explain(error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::UnexpectedEof => damaged("it is cut short"),
        ErrorKind::InvalidData if error.get_ref().is_none() => damaged("its header or a block's is malformed"),
        _ => read_error(error),
    }
}
