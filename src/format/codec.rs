//! The compression codecs of Avro blocks and Parquet pages.

use std::cell::RefCell;
use std::io::{self, Write};

use sirocco::deflate::{self, Flush, Level};

use super::gzip;
use crate::error::{Error, Result};
use crate::memory::{KIB, MIB};

/// Hadoop's LZ4 reader has a buffer of 256 KiB for each frame.
pub(super) const HADOOP_FRAME: usize = 250 * KIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None,
    Snappy,
    Deflate {
        level: u8,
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

/// Kept by each thread, since making these anew costs more than compressing a page.
#[derive(Default)]
struct Workspace {
    output: Vec<u8>,
    encoders: Encoders,
}

#[derive(Default)]
struct Encoders {
    deflate: Option<deflate::Encoder>,
    snappy: Option<snap::raw::Encoder>,
    zstd: Option<zstd::bulk::Compressor<'static>>,
}

impl Codec {
    pub fn compress(self, input: &[u8]) -> Result<Vec<u8>> {
        match self {
            Self::None => Ok(input.to_vec()),
            Self::Snappy => {
                in_workspace(snap::raw::max_compress_len(input.len()), |Encoders { snappy, .. }, output| {
                    Ok(snappy.get_or_insert_with(snap::raw::Encoder::new).compress(input, output)?)
                })
            }
            Self::Zstd { level, checksum } => {
                in_workspace(zstd::zstd_safe::compress_bound(input.len()), |encoders, output| {
                    let compressor = encoders.zstd.get_or_insert_default();
                    compressor.set_compression_level(level)?;
                    compressor.include_checksum(checksum)?;
                    compressor.compress_to_buffer(input, output)
                })
            }
            Self::Lz4Raw => in_workspace(lz4_flex::block::get_maximum_output_size(input.len()), |_, output| {
                lz4_flex::block::compress_into(input, output).map_err(io::Error::other)
            }),
            Self::Lz4Hadoop => {
                let mut framed = Vec::new();

                for block in input.chunks(HADOOP_FRAME) {
                    let packed = Self::Lz4Raw.compress(block)?;
                    framed.extend([block.len(), packed.len()].iter().flat_map(|len| (*len as u32).to_be_bytes()));
                    framed.extend(packed);
                }
                Ok(framed)
            }
            Self::Deflate { level } => deflate(input, level, Flush::Finish),
            Self::Gzip => {
                let mut crc = gzip::Crc::default();
                let blocks = gzip::compress_piece(input, &mut crc)?;
                Ok([gzip::HEADER, &blocks, &gzip::trailer(&crc)].concat())
            }
            Self::Bzip2 => {
                let encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::best());
                fed(encoder, input).and_then(|encoder| encoder.finish()).map_err(failed)
            }
            Self::Xz { level } => xz(input, level).map_err(failed),
            Self::Brotli => {
                let encoder = brotli::CompressorWriter::new(Vec::new(), 64 * KIB, 1, 22);
                fed(encoder, input).map(brotli::CompressorWriter::into_inner).map_err(failed)
            }
        }
    }
}

pub(super) fn deflate(input: &[u8], level: u8, flush: Flush) -> Result<Vec<u8>> {
    let (format, level) = (sirocco::Format::Deflate, Level::new(level));
    in_workspace(deflate::compress_bound(format, input.len()) + 64, |Encoders { deflate, .. }, output| {
        deflate.take_if(|encoder| encoder.level() != level);
        let encoder = deflate.get_or_insert_with(|| deflate::Encoder::new(format, level));
        encoder.reset();
        let progress = encoder.compress(input, output, flush);
        if progress.full { Err(io::ErrorKind::WriteZero.into()) } else { Ok(progress.output.len()) }
    })
}

/// `compress` gets at least `bound` bytes to write to, and returns how many it wrote.
fn in_workspace(bound: usize, compress: impl FnOnce(&mut Encoders, &mut [u8]) -> io::Result<usize>) -> Result<Vec<u8>> {
    thread_local! {
        static WORKSPACE: RefCell<Workspace> = RefCell::default();
    }
    WORKSPACE.with_borrow_mut(|Workspace { output, encoders }| {
        if output.len() < bound {
            *output = vec![0; bound + bound / 8];
        }
        let len = compress(encoders, output).map_err(failed)?;
        if output.len() < 8 * MIB {
            return Ok(output[..len].to_vec());
        }
        // What a huge record needed is not kept.
        output.truncate(len);
        Ok(std::mem::take(output))
    })
}

fn fed<W: Write>(mut encoder: W, input: &[u8]) -> io::Result<W> {
    encoder.write_all(input).map(|()| encoder)
}

fn xz(input: &[u8], level: u32) -> io::Result<Vec<u8>> {
    use liblzma::stream::{Check, Filters, LzmaOptions, Stream};
    let mut options = LzmaOptions::new_preset(level)?;
    // The presets take up to 674 MiB a thread, and a dictionary larger than a block gains nothing.
    options.dict_size(input.len().clamp(4 * KIB, MIB) as u32);
    let stream = Stream::new_stream_encoder(Filters::new().lzma2(&options), Check::Crc64)?;
    fed(liblzma::write::XzEncoder::new_stream(Vec::new(), stream), input)?.finish()
}

fn failed(error: io::Error) -> Error {
    Error::system(format!("Compression failed: {error}. Try another codec."))
}
