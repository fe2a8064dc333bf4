//! The compression codecs of Avro blocks and Parquet pages.

use std::cell::RefCell;
use std::io::{self, Write};

use flate2::Compression;

use crate::error::{Error, Result};
use crate::memory::MIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None,
    Snappy,
    Deflate {
        level: u32,
    },
    Gzip,
    Bzip2,
    Xz {
        level: u32,
    },
    Zstd {
        level: i32,
        checksum: bool,
    },
    Brotli,
    /// LZ4 in Hadoop's framing, which is what Parquet's `LZ4` means.
    Lz4Hadoop,
    Lz4Raw,
}

/// Kept by each thread, since building these costs more than compressing a page.
#[derive(Default)]
struct Workspace {
    output: Vec<u8>,
    snappy: Option<snap::raw::Encoder>,
    zstd: Option<zstd::bulk::Compressor<'static>>,
}

thread_local! {
    static WORKSPACE: RefCell<Workspace> = RefCell::default();
}

/// Makes a kept buffer at least `len` long, and lets go of what a huge record left behind.
pub(super) fn grow(buffer: &mut Vec<u8>, len: usize) {
    if buffer.len() < len || buffer.len() > (8 * MIB).max(2 * len) {
        *buffer = vec![0; len + len / 8];
    }
}

impl Codec {
    pub fn compress(self, input: &[u8]) -> Result<Vec<u8>> {
        WORKSPACE
            .with_borrow_mut(|workspace| self.compress_with(workspace, input))
            .map_err(|error| Error::system(format!("Compression failed: {error}. Try another codec.")))
    }

    fn compress_with(self, Workspace { output, snappy, zstd }: &mut Workspace, input: &[u8]) -> io::Result<Vec<u8>> {
        let len = match self {
            Self::None => return Ok(input.to_vec()),
            Self::Snappy => {
                grow(output, snap::raw::max_compress_len(input.len()));
                snappy.get_or_insert_with(snap::raw::Encoder::new).compress(input, output)?
            }
            Self::Zstd { level, checksum } => {
                grow(output, zstd::zstd_safe::compress_bound(input.len()));
                let compressor = zstd.get_or_insert_default();
                compressor.set_compression_level(level)?;
                compressor.include_checksum(checksum)?;
                compressor.compress_to_buffer(input, output.as_mut_slice())?
            }
            Self::Lz4Raw => {
                grow(output, lz4_flex::block::get_maximum_output_size(input.len()));
                lz4_flex::block::compress_into(input, output).map_err(io::Error::other)?
            }
            Self::Lz4Hadoop => {
                // Hadoop's reader has a buffer of 256 KiB for each block.
                let mut framed = Vec::new();
                for block in input.chunks(128 << 10) {
                    let packed = lz4_flex::block::compress(block);
                    framed.extend([block.len(), packed.len()].iter().flat_map(|len| (*len as u32).to_be_bytes()));
                    framed.extend(packed);
                }
                return Ok(framed);
            }
            Self::Gzip => {
                let mut crc = flate2::Crc::new();
                let blocks = super::gzip::compress_piece(input, &mut crc).map_err(io::Error::other)?;
                return Ok([super::gzip::HEADER, &blocks, &super::gzip::trailer(&crc)].concat());
            }
            Self::Deflate { level } => {
                return fed(flate2::write::DeflateEncoder::new(Vec::new(), Compression::new(level)), input)?.finish();
            }
            Self::Bzip2 => {
                return fed(bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::best()), input)?.finish();
            }
            Self::Xz { level } => {
                return fed(liblzma::write::XzEncoder::new_stream(Vec::new(), xz_stream(level, input.len())?), input)?
                    .finish();
            }
            Self::Brotli => return Ok(fed(brotli::CompressorWriter::new(Vec::new(), 4096, 1, 22), input)?.into_inner()),
        };
        Ok(output[..len].to_vec())
    }
}

fn fed<W: Write>(mut encoder: W, input: &[u8]) -> io::Result<W> {
    encoder.write_all(input).map(|()| encoder)
}

/// The presets' dictionaries take up to 674 MiB a thread, and one larger than the input gains nothing.
fn xz_stream(level: u32, input_len: usize) -> io::Result<liblzma::stream::Stream> {
    use liblzma::stream::{Check, Filters, LzmaOptions, Stream};
    let mut options = LzmaOptions::new_preset(level)?;
    options.dict_size(input_len.clamp(4096, MIB) as u32);
    Ok(Stream::new_stream_encoder(Filters::new().lzma2(&options), Check::Crc64)?)
}
