//! Streams a page that is too large to hold, as small pages of plain values.
//!
//! DuckDB writes pages of up to 100 MB, and pyarrow puts a thousand values in one, whatever their size.

use std::fs::File;
use std::io::{self, BufRead, BufWriter, Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;

use super::codec::{Codec, Unpacker};
use super::header::{Header, Kind, data_page};
use super::runs::{Runs, read_deltas, write_levels};
use super::too_large;
use crate::memory::KIB;
use crate::source::format::MAX_ROW;
use crate::source::format::wire::{self, malformed};
use crate::source::object::{Part, no_temporary_file, read_buffered};

const PAGE_SIZE: usize = 256 * KIB;
const PAGE_VALUES: usize = 32 * KIB;
/// For a page whose lengths, or a dictionary whose places, must be held.
const MAX_VALUES: u32 = 4 << 20;

pub struct Cutter {
    header: Header,
    input: Unpacker<Body>,
    /// Of repetition and of definition.
    levels: [Runs; 2],
    greatest: [u8; 2],
    values: Values,
    left: usize,
}

enum Values {
    Fixed(usize),
    Prefixed,
    Lengths(std::vec::IntoIter<u32>),
    Indices(Runs, Arc<Dictionary>),
}

/// A dictionary of byte arrays, in a temporary file.
pub struct Dictionary {
    file: File,
    /// Where each starts, and where the last ends.
    offsets: Vec<u64>,
}

/// A page as it is stored, with its checksum so far.
struct Body {
    part: Part,
    piece: Bytes,
    left: usize,
    crc: crc32fast::Hasher,
}

impl Cutter {
    pub fn can_cut(header: &Header, codec: Codec, leaf: &ColumnDescriptor) -> bool {
        let has_plain_values = match header.encoding {
            Encoding::PLAIN => leaf.physical_type() != Physical::BOOLEAN,
            Encoding::DELTA_LENGTH_BYTE_ARRAY => header.values <= MAX_VALUES,
            _ => false,
        };
        header.kind != Kind::Dictionary && header.has_levels_in_runs(leaf) && has_plain_values && codec.streams()
    }

    /// With a `dictionary`, the page has indices into it.
    pub fn new(
        header: Header,
        part: Part,
        codec: Codec,
        leaf: &ColumnDescriptor,
        dictionary: Option<Arc<Dictionary>>,
    ) -> io::Result<Self> {
        let (mut body, greatest) = (Body::new(part, &header), [leaf.max_rep_level() as u8, leaf.max_def_level() as u8]);
        let mut levels = [Bytes::new(), Bytes::new()];
        if let Kind::DataV2 { definitions_size, repetitions_size, .. } = header.kind {
            levels = [read_run(&mut body, repetitions_size as usize)?, read_run(&mut body, definitions_size as usize)?];
        }
        let mut input = codec.unpacker(body, header.unpacked_size - header.bare_size())?;
        let mut reader = input.reader();
        if let Kind::Data { .. } = header.kind {
            for (levels, _) in levels.iter_mut().zip(greatest).filter(|(_, greatest)| *greatest > 0) {
                let size = length(reader)?;
                *levels = read_run(reader, size)?;
            }
        }
        let values = match (dictionary, header.encoding, leaf.physical_type()) {
            (Some(dictionary), ..) => {
                let mut indices = Vec::new();
                reader.take(MAX_ROW as u64).read_to_end(&mut indices)?;
                let mut indices = Bytes::from(indices);
                let width = indices.try_get_u8().unwrap_or(0).min(32);
                Values::Indices(Runs::new(indices, width.into()), dictionary)
            }
            (_, Encoding::DELTA_LENGTH_BYTE_ARRAY, _) => {
                Values::Lengths(read_deltas(&mut reader, header.values as usize)?.into_iter())
            }
            (.., Physical::BYTE_ARRAY) => Values::Prefixed,
            _ => Values::Fixed(super::width(leaf)),
        };
        let runs = |at: usize| Runs::new(levels[at].clone(), (u8::BITS - greatest[at].leading_zeros()) as usize);
        Ok(Self { left: header.values as usize, header, input, levels: [runs(0), runs(1)], greatest, values })
    }

    pub fn is_done(&self) -> bool {
        self.left == 0
    }

    pub fn next(&mut self) -> io::Result<Page> {
        let (mut levels, mut values) = ([Vec::new(), Vec::new()], Vec::with_capacity(2 * PAGE_SIZE));
        let (input, most) = (self.input.reader(), self.left.min(PAGE_VALUES));
        while levels[0].len() < most && values.len() < PAGE_SIZE {
            levels[0].push(self.levels[0].next()? as u8);
            let definition = self.levels[1].next()? as u8;
            levels[1].push(definition);
            if definition == self.greatest[1] {
                self.values.append_next(input, &mut values)?;
            }
        }
        let (mut page, count) = (Vec::new(), levels[0].len());
        for (levels, _) in levels.iter().zip(self.greatest).filter(|(_, greatest)| *greatest > 0) {
            write_levels(&mut page, levels);
        }
        page.extend_from_slice(&values);
        self.left -= count;
        Ok(data_page(page.into(), count as u32, Encoding::PLAIN, [Encoding::RLE; 2]))
    }

    /// Returns the part at the next page.
    pub fn finish(self) -> io::Result<Part> {
        self.input.into_inner().finish(&self.header)
    }
}

impl Values {
    fn append_next(&mut self, input: &mut dyn BufRead, out: &mut Vec<u8>) -> io::Result<()> {
        let len = match self {
            Self::Fixed(width) => return append(input, *width, out),
            Self::Prefixed => length(input)?,
            Self::Lengths(lengths) => lengths.next().ok_or_else(malformed)? as usize,
            Self::Indices(indices, dictionary) => return dictionary.append(indices.next()? as usize, out),
        };
        out.extend_from_slice(&(len as u32).to_le_bytes());
        append(input, len, out)
    }
}

impl Dictionary {
    pub fn can_spill(header: &Header, codec: Codec, leaf: &ColumnDescriptor) -> bool {
        let is_of_arrays = header.kind == Kind::Dictionary && leaf.physical_type() == Physical::BYTE_ARRAY;
        is_of_arrays && header.values <= MAX_VALUES && codec.streams()
    }

    pub fn spill(header: &Header, part: Part, codec: Codec) -> io::Result<(Self, Part)> {
        let mut input = codec.unpacker(Body::new(part, header), header.unpacked_size)?;
        let file = tempfile::tempfile().map_err(disk_failure)?;
        let (mut writer, mut offsets, mut value, mut end) = (BufWriter::new(&file), vec![0], Vec::new(), 0);
        for _ in 0..header.values {
            value.clear();
            Values::Prefixed.append_next(input.reader(), &mut value)?;
            end += value.len() as u64;
            if end > header.unpacked_size as u64 {
                return Err(malformed());
            }
            writer.write_all(&value).map_err(disk_failure)?;
            offsets.push(end);
        }
        writer.into_inner().map_err(|error| disk_failure(error.into_error()))?;
        Ok((Self { file, offsets }, input.into_inner().finish(header)?))
    }

    fn append(&self, index: usize, out: &mut Vec<u8>) -> io::Result<()> {
        let Some(&[start, end]) = self.offsets.get(index..index + 2) else { return Err(malformed()) };
        let at = out.len();
        out.resize(at + (end - start) as usize, 0);
        self.file.read_exact_at(&mut out[at..], start).map_err(disk_failure)
    }
}

fn disk_failure(error: io::Error) -> io::Error {
    io::Error::other(no_temporary_file(error))
}

fn length(mut input: &mut dyn BufRead) -> io::Result<usize> {
    wire::array(&mut input).map(|bytes| u32::from_le_bytes(bytes) as usize)
}

fn read_run(input: &mut dyn BufRead, len: usize) -> io::Result<Bytes> {
    let mut bytes = Vec::new();
    append(input, len, &mut bytes).map(|()| bytes.into())
}

fn append(input: &mut dyn BufRead, mut len: usize, out: &mut Vec<u8>) -> io::Result<()> {
    if len > MAX_ROW {
        return Err(too_large("a value", MAX_ROW, "Leave its column out with `read_columns`"));
    }
    while len > 0 {
        let bytes = input.fill_buf()?;
        let step = if bytes.is_empty() { return Err(malformed()) } else { bytes.len().min(len) };
        out.extend_from_slice(&bytes[..step]);
        input.consume(step);
        len -= step;
    }
    Ok(())
}

impl Body {
    fn new(part: Part, header: &Header) -> Self {
        Self { part, piece: Bytes::new(), left: header.size, crc: crc32fast::Hasher::new() }
    }

    fn finish(mut self, header: &Header) -> io::Result<Part> {
        io::copy(&mut self, &mut io::sink())?;
        header.verify(|| self.crc.finalize()).map(|()| self.part)
    }
}

impl BufRead for Body {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.piece.is_empty() && self.left > 0 {
            let len = self.part.fill_buf()?.len().min(self.left);
            self.piece = self.part.read_bytes(len)?;
            self.left -= len;
            self.crc.update(&self.piece);
        }
        Ok(&self.piece)
    }

    #[inline]
    fn consume(&mut self, amount: usize) {
        self.piece.advance(amount);
    }
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        read_buffered(self, buffer)
    }
}
