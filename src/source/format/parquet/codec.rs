//! The compression of pages.

use std::io::{self, BufRead, BufReader, Read};

use super::lz::Lz;
use crate::error::{Error, Result};
use crate::memory::{KIB, MIB};
use crate::source::format::wire::{self, malformed};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    None,
    Snappy,
    Gzip,
    Brotli,
    /// Hadoop's framing, though some writers used this number for bare blocks.
    Lz4,
    Zstd,
    Lz4Raw,
}

/// Unpacks its input, and gives it back afterwards.
pub enum Unpacker<R: BufRead> {
    None(R),
    Lz(Lz<R>),
    Gzip(Box<BufReader<flate2::bufread::MultiGzDecoder<R>>>),
    Brotli(Box<BufReader<brotli::Decompressor<R>>>),
    Zstd(BufReader<zstd::Decoder<'static, R>>),
}

impl Codec {
    pub fn numbered(number: i64) -> Result<Self> {
        Ok(match number {
            0 => Self::None,
            1 => Self::Snappy,
            2 => Self::Gzip,
            4 => Self::Brotli,
            5 => Self::Lz4,
            6 => Self::Zstd,
            7 => Self::Lz4Raw,
            _ => {
                let name = if number == 3 { "LZO".into() } else { format!("codec {number}") };
                return Err(Error::config(format!("{name} is not supported. Write it with Snappy or Zstandard.")));
            }
        })
    }

    pub fn streams(self) -> bool {
        self != Self::Lz4
    }

    /// About what an `Unpacker` keeps of its output, at the usual levels, if that is much.
    pub fn window(self) -> usize {
        match self {
            Self::Zstd => 2 * MIB,
            Self::Brotli => 4 * MIB,
            _ => 0,
        }
    }

    /// For a codec that `streams`. `size` is that of the output.
    pub fn unpacker<R: BufRead>(self, input: R, size: usize) -> io::Result<Unpacker<R>> {
        Ok(match self {
            Self::None => Unpacker::None(input),
            Self::Snappy => Unpacker::Lz(Lz::snappy(input)?),
            Self::Lz4Raw => Unpacker::Lz(Lz::lz4(input, size)),
            Self::Gzip => Unpacker::Gzip(buffered(flate2::bufread::MultiGzDecoder::new(input)).into()),
            Self::Brotli => Unpacker::Brotli(buffered(brotli::Decompressor::new(input, 16 * KIB)).into()),
            Self::Zstd => Unpacker::Zstd(buffered(zstd::Decoder::with_buffer(input)?)),
            Self::Lz4 => return Err(io::ErrorKind::Unsupported.into()),
        })
    }

    /// It must fill `page` exactly.
    pub fn unpack(self, packed: &[u8], page: &mut [u8]) -> io::Result<()> {
        let len = match self {
            _ if page.is_empty() => 0,
            Self::Snappy => snap::raw::Decoder::new().decompress(packed, page)?,
            Self::Zstd => zstd::bulk::decompress_to_buffer(packed, page)?,
            Self::Lz4Raw => lz4_block(packed, page)?,
            Self::Lz4 => hadoop_lz4(packed, page).or_else(|_| lz4_block(packed, page))?,
            Self::None | Self::Gzip | Self::Brotli => {
                let mut unpacker = self.unpacker(packed, page.len())?;
                unpacker.reader().read_exact(page)?;
                // Reading on makes gzip compare its checksum.
                page.len() + unpacker.reader().read(&mut [0])?
            }
        };
        if len == page.len() { Ok(()) } else { Err(malformed()) }
    }
}

fn buffered<R: Read>(reader: R) -> BufReader<R> {
    BufReader::with_capacity(32 * KIB, reader)
}

fn lz4_block(packed: &[u8], page: &mut [u8]) -> io::Result<usize> {
    lz4_flex::block::decompress_into(packed, page).map_err(|_| malformed())
}

/// Each frame has its unpacked size, and then blocks with their packed sizes.
fn hadoop_lz4(mut packed: &[u8], page: &mut [u8]) -> io::Result<usize> {
    let size = |packed: &mut &[u8]| wire::array(packed).map(u32::from_be_bytes);
    let mut len = 0;
    while !packed.is_empty() {
        let end = len + size(&mut packed)? as usize;
        while len < end {
            let block = size(&mut packed)? as usize;
            len += lz4_block(wire::take(&mut packed, block)?, &mut page[len..])?;
        }
    }
    Ok(len)
}

impl<R: BufRead> Unpacker<R> {
    pub fn into_inner(self) -> R {
        match self {
            Self::None(input) => input,
            Self::Lz(reader) => reader.into_inner(),
            Self::Gzip(reader) => reader.into_inner().into_inner(),
            Self::Brotli(reader) => reader.into_inner().into_inner(),
            Self::Zstd(reader) => reader.into_inner().finish(),
        }
    }

    pub fn reader(&mut self) -> &mut dyn BufRead {
        match self {
            Self::None(reader) => reader,
            Self::Lz(reader) => reader,
            Self::Gzip(reader) => reader,
            Self::Brotli(reader) => reader,
            Self::Zstd(reader) => reader,
        }
    }
}
