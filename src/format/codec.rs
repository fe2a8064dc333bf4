//! The compression codecs of gzip files, Avro blocks and Parquet pages.
//!
//! Gzipped rows, and prose under Snappy, go to `lz`. All other deflate comes from `sirocco`. That is a young library,
//! and nothing on the way to the bucket unpacks its output. So `Cargo.toml` pins one release, and a test here reads that
//! release's output back with zlib.

use std::io::{self, Write};

use bytes::Bytes;
use sirocco::deflate::{self, Flush, Level};

use super::lz::{self, DeflateEncoder, SnappyEncoder};
use super::pool::Pool;
use crate::error::{Error, Result};
use crate::memory::{KIB, MIB};

/// On text, level 6 gives about a tenth less, in two and a half times the time.
pub(super) const GZIP_LEVEL: u8 = 1;

/// Making encoders and their output buffer anew costs more than compressing a page.
static WORKSPACES: Pool<Workspace> = Pool::new(16 * MIB);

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
    /// An LZ4 block after its two lengths, as Hadoop frames it. This is what Parquet's `LZ4` means:
    /// <https://parquet.apache.org/docs/file-format/data-pages/compression/>.
    Lz4Hadoop,
    Lz4Raw,
}

/// Compresses any number of inputs, one at a time.
pub struct Compressor {
    workspace: Workspace,
}

#[derive(Default)]
struct Workspace {
    output: Vec<u8>,
    deflate: Option<deflate::Encoder>,
    snappy: Option<snap::raw::Encoder>,
    row_deflate: Option<DeflateEncoder>,
    prose_snappy: Option<SnappyEncoder>,
    zstd: Option<zstd::bulk::Compressor<'static>>,
}

impl Codec {
    /// The bytes before the block in `Lz4Hadoop`.
    pub(super) const HADOOP_HEADER: usize = 8;

    /// `None` if Avro lacks the codec: <https://avro.apache.org/docs/1.12.0/specification/#object-container-files>.
    pub fn avro_name(self) -> Option<&'static str> {
        match self {
            Self::None => Some("null"),
            Self::Snappy => Some("snappy"),
            Self::Deflate { .. } => Some("deflate"),
            Self::Bzip2 => Some("bzip2"),
            Self::Xz { .. } => Some("xz"),
            Self::Zstd { .. } => Some("zstandard"),
            Self::Gzip | Self::Brotli | Self::Lz4Hadoop | Self::Lz4Raw => None,
        }
    }

    /// By <https://cloud.google.com/bigquery/docs/loading-data-cloud-storage-parquet> and its page on Avro.
    pub fn loads_in_bigquery(self) -> bool {
        match self {
            Self::None | Self::Snappy | Self::Deflate { .. } | Self::Gzip | Self::Zstd { .. } | Self::Lz4Raw => true,
            Self::Bzip2 | Self::Xz { .. } | Self::Brotli | Self::Lz4Hadoop => false,
        }
    }

    /// The `CompressionCodec` of Parquet's footer. `None` if Parquet lacks the codec.
    pub fn parquet_id(self) -> Option<i64> {
        match self {
            Self::None => Some(0),
            Self::Snappy => Some(1),
            Self::Gzip => Some(2),
            Self::Brotli => Some(4),
            Self::Lz4Hadoop => Some(5),
            Self::Zstd { .. } => Some(6),
            Self::Lz4Raw => Some(7),
            Self::Deflate { .. } | Self::Bzip2 | Self::Xz { .. } => None,
        }
    }
}

impl Default for Compressor {
    fn default() -> Self {
        Self { workspace: WORKSPACES.take() }
    }
}

impl Compressor {
    pub fn compress<'a>(&'a mut self, codec: Codec, input: &'a [u8]) -> Result<&'a [u8]> {
        self.workspace.compress(codec, input).map_err(failed)
    }

    /// Like `compress`, for a caller that keeps the result.
    pub fn compress_once(codec: Codec, input: Bytes) -> Result<Bytes> {
        if codec == Codec::None {
            return Ok(input);
        }
        let mut compressor = Self::default();
        let len = compressor.compress(codec, &input)?.len();
        Ok(compressor.into_output(len))
    }

    /// Deflate blocks that end on a byte boundary and are not final, so that more can follow them.
    pub(super) fn deflate_piece(input: &[u8], level: u8) -> Result<Bytes> {
        let mut compressor = Self::default();
        let blocks = compressor.workspace.deflate(input, sirocco::Format::Deflate, level, Flush::Sync);
        let len = blocks.map_err(failed)?.len();
        Ok(compressor.into_output(len))
    }

    /// Like `deflate_piece` at `GZIP_LEVEL`, and faster on rows of text.
    pub(super) fn deflate_rows(rows: &[u8]) -> Result<Bytes> {
        // Our encoder spends over 100 bytes on its codes, which is too much for a few rows.
        if rows.len() < 64 * KIB {
            return Self::deflate_piece(rows, GZIP_LEVEL);
        }
        let mut compressor = Self::default();
        let Workspace { output, row_deflate, .. } = &mut compressor.workspace;
        let output = at_least(DeflateEncoder::room_for(rows.len()), output);
        let len = row_deflate.get_or_insert_default().compress(rows, output);
        Ok(compressor.into_output(len))
    }

    /// A huge record's output is handed over whole, since a copy would hold it twice.
    fn into_output(mut self, len: usize) -> Bytes {
        let output = &mut self.workspace.output;
        if output.len() < 8 * MIB {
            Bytes::copy_from_slice(&output[..len])
        } else {
            Bytes::from(std::mem::take(output)).slice(..len)
        }
    }
}

impl Drop for Compressor {
    fn drop(&mut self) {
        const DEFLATE_AND_SNAPPY_TABLES: usize = MIB;
        let mut workspace = std::mem::take(&mut self.workspace);
        let zstd_tables = workspace.zstd.as_mut().map_or(0, |zstd| zstd.context_mut().sizeof());
        let size = workspace.output.capacity() + zstd_tables + DEFLATE_AND_SNAPPY_TABLES;
        WORKSPACES.give_back(workspace, size);
    }
}

impl Workspace {
    fn compress<'a>(&'a mut self, codec: Codec, input: &'a [u8]) -> io::Result<&'a [u8]> {
        let Self { output, snappy, prose_snappy, zstd, .. } = self;
        let len = match codec {
            Codec::None => return Ok(input),
            Codec::Deflate { level } => return self.deflate(input, sirocco::Format::Deflate, level, Flush::Finish),
            Codec::Gzip => return self.deflate(input, sirocco::Format::Gzip, GZIP_LEVEL, Flush::Finish),
            Codec::Snappy if lz::is_prose(input) => {
                let output = at_least(SnappyEncoder::room_for(input.len()), output);
                prose_snappy.get_or_insert_default().compress(input, output)
            }
            Codec::Snappy => {
                let output = at_least(snap::raw::max_compress_len(input.len()), output);
                snappy.get_or_insert_with(snap::raw::Encoder::new).compress(input, output)?
            }
            Codec::Zstd { level, checksum } => {
                let compressor = zstd.get_or_insert_default();
                compressor.set_compression_level(level)?;
                compressor.include_checksum(checksum)?;
                compressor.compress_to_buffer(input, at_least(zstd::zstd_safe::compress_bound(input.len()), output))?
            }
            Codec::Lz4Raw => lz4(input, 0, output)?,
            Codec::Lz4Hadoop => {
                let len = lz4(input, Codec::HADOOP_HEADER, output)?;
                let lengths = [input.len(), len].map(|len| (len as u32).to_be_bytes());
                output[..Codec::HADOOP_HEADER].copy_from_slice(lengths.as_flattened());
                Codec::HADOOP_HEADER + len
            }
            Codec::Bzip2 => {
                // The level is the block size in units of 100 kB, and each unit takes 800 kB of memory.
                let level = bzip2::Compression::new(input.len().div_ceil(100_000).clamp(1, 9) as u32);
                *output = fed(bzip2::write::BzEncoder::new(Vec::new(), level), input)?.finish()?;
                output.len()
            }
            Codec::Xz { level } => {
                *output = xz(input, level)?;
                output.len()
            }
            Codec::Brotli => {
                *output = fed(brotli::CompressorWriter::new(Vec::new(), 64 * KIB, 1, 22), input)?.into_inner();
                output.len()
            }
        };
        Ok(&self.output[..len])
    }

    fn deflate(&mut self, input: &[u8], format: sirocco::Format, level: u8, flush: Flush) -> io::Result<&[u8]> {
        let level = Level::new(level);
        self.deflate.take_if(|encoder| encoder.level() != level || encoder.format() != format);
        let encoder = self.deflate.get_or_insert_with(|| deflate::Encoder::new(format, level));
        encoder.reset();
        let output = at_least(deflate::compress_bound(format, input.len()) + 64, &mut self.output);
        let progress = encoder.compress(input, output, flush);
        let len = if progress.full { return Err(io::ErrorKind::WriteZero.into()) } else { progress.output.len() };
        Ok(&self.output[..len])
    }
}

fn at_least(len: usize, output: &mut Vec<u8>) -> &mut [u8] {
    if output.len() < len {
        *output = vec![0; len + len / 8];
    }
    output
}

/// Writes one block at `offset`, and returns its length.
fn lz4(input: &[u8], offset: usize, output: &mut Vec<u8>) -> io::Result<usize> {
    let output = at_least(offset + lz4_flex::block::get_maximum_output_size(input.len()), output);
    lz4_flex::block::compress_into(input, &mut output[offset..]).map_err(io::Error::other)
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

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;
    use crate::format::lz::tests::mixed_input;

    #[test]
    fn zlib_reads_back_what_deflate_wrote_at_every_level() {
        let (mut rng, mut compressor) = (fastrand::Rng::with_seed(1), Compressor::default());
        for round in 0..100 {
            let [first, last] = [(); 2].map(|()| mixed_input(rng.usize(..300_000) >> rng.u8(..14), &mut rng));
            let level = round % 10;
            let mut stream = Compressor::deflate_piece(&first, level).unwrap().to_vec();
            stream.extend(compressor.compress(Codec::Deflate { level }, &last).unwrap());
            let mut read = Vec::new();
            flate2::read::DeflateDecoder::new(&stream[..]).read_to_end(&mut read).unwrap();
            flate2::read::GzDecoder::new(compressor.compress(Codec::Gzip, &last).unwrap())
                .read_to_end(&mut read)
                .unwrap();
            assert!(read == [&first[..], &last, &last].concat(), "round {round}");
        }
    }
}
