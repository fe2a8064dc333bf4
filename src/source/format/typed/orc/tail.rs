//! The end of a file: its compression, its types and its stripes.
//!
//! The library's reader of this part fails on statistics that are not UTF-8, on the decimals of Hive 0.11 and on rows
//! that are no structs. So the footer is decoded here, and the library is given one that holds only types.

use std::io::{self, Read};
use std::ops::Range;

use bytes::Bytes;
use orc_rust::compression::{Compression, Decompressor};
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{self, CompressionKind, Encryption, PostScript, StripeInformation, Type};
use orc_rust::reader::metadata::{FileMetadata, read_metadata};
use prost::Message;

use super::error::damaged;
use crate::error::{Error, Result};
use crate::memory::{KIB, MIB};
use crate::source::fetch::{RandomAccess, over_limit};
use crate::source::format::typed::arrow::{ColumnType, Layout};
use crate::source::format::typed::scalar::{MAX_DEPTH, Scalar, too_deep};
use crate::source::format::typed::time::{Timestamp, Unit, Zone};
use crate::source::format::typed::wire::{self, malformed};

/// For the file's footer, and for a stripe's.
const MAX_FOOTER: usize = 8 * MIB;
const DEFAULT_BLOCK_SIZE: u64 = 256 * KIB as u64;
/// The most that a block's header can count.
const MAX_BLOCK_SIZE: u64 = 8 * MIB as u64;
const MAX_PRECISION: u32 = 38;
/// Hive 0.11 gave its decimals no scale. This leaves 20 digits before the point.
const UNSTATED_SCALE: u32 = 18;

pub struct FileTail {
    pub codec: Codec,
    /// A tree in preorder. A type's index is its id, which ORC also calls its column.
    pub types: Vec<Type>,
    pub stripes: Vec<StripeInformation>,
    /// The ids of the encrypted types, whose readable streams hold only masked values.
    pub encrypted: Vec<usize>,
}

/// A compressed stream is a row of blocks. Each has a header of 3 bytes: twice its length, plus 1 if it is stored as is.
#[derive(Clone, Copy)]
pub struct Codec {
    kind: CompressionKind,
    pub block_size: usize,
    library: Option<Compression>,
}

/// The fields of the file's footer that are needed.
#[derive(Message)]
struct Footer {
    #[prost(message, repeated, tag = "3")]
    stripes: Vec<StripeInformation>,
    #[prost(message, repeated, tag = "4")]
    types: Vec<Type>,
    #[prost(message, optional, tag = "10")]
    encryption: Option<Encryption>,
}

impl FileTail {
    pub fn read(file: &RandomAccess) -> Result<Self> {
        let size = file.size();
        let end = file.read(size.saturating_sub(256)..size)?;
        let postscript = end.split_last().and_then(|(len, before)| {
            let postscript = PostScript::decode(&before[before.len().checked_sub((*len).into())?..]).ok()?;
            let footer_end = size - 1 - u64::from(*len);
            Some((footer_end.checked_sub(postscript.footer_length?)?..footer_end, postscript))
        });
        // Only the first releases left the magic out of the postscript.
        let has_magic = |postscript: &PostScript| match &postscript.magic {
            Some(magic) => magic == "ORC",
            None => file.read(0..size.min(3)).is_ok_and(|start| start == "ORC"),
        };
        let Some((range, postscript)) = postscript.filter(|(_, postscript)| has_magic(postscript)) else {
            return Err(damaged("it has no postscript, so it is cut short or of another format"));
        };
        if let [major @ (1..), minor] = postscript.version[..] {
            return Err(Error::config(format!("ORC {major}.{minor} is not supported. Write it as version 0.12.")));
        }
        let codec = Codec::new(&postscript)?;
        let mut footer: Footer = codec.decode_footer(file.read(ensure_small(range)?)?)?;
        for ty in footer.types.iter_mut().filter(|ty| ty.kind() == Kind::Decimal) {
            let scale = if ty.precision() == 0 { UNSTATED_SCALE } else { ty.scale() };
            (ty.precision, ty.scale) = (Some(MAX_PRECISION), Some(scale.min(MAX_PRECISION)));
        }
        footer.stripes.retain(|stripe| stripe.number_of_rows() > 0);
        let variants = footer.encryption.iter().flat_map(|encryption| &encryption.variants);
        let encrypted = variants.map(|variant| variant.root() as usize).collect();
        Ok(Self { codec, types: footer.types, stripes: footer.stripes, encrypted })
    }

    /// Each column, with the ids of its type and those under it. Rows that are no structs make one column, `value`.
    pub fn columns(&self, decimal_as_float: bool) -> Result<(Vec<ColumnType>, Vec<Range<usize>>)> {
        let mut end = 0;
        let root = self.column_type("value", &mut end, 0, decimal_as_float)?;
        let Layout::Struct = root.layout else { return Ok((vec![root], std::iter::once(0..end).collect())) };
        let starts: Vec<_> = self.types[0].subtypes.iter().map(|id| *id as usize).chain([end]).collect();
        Ok((root.children, starts.windows(2).map(|span| span[0]..span[1]).collect()))
    }

    fn column_type(&self, name: &str, next: &mut usize, depth: usize, as_number: bool) -> Result<ColumnType> {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let malformed = || damaged("its types are malformed");
        let ty = self.types.get(*next).ok_or_else(malformed)?;
        let kind = Kind::try_from(ty.kind.unwrap_or_default());
        let kind =
            kind.map_err(|_| Error::config("it has a type that is not supported. Write it as binary or text."))?;
        let timestamp = |zone| Scalar::Timestamp(Timestamp { unit: Unit::Nanosecond, zone, is_padded: false });
        let layout = match (kind, ty.subtypes.len()) {
            (Kind::Struct, members) if members == ty.field_names.len() => Layout::Struct,
            (Kind::List, 1) => Layout::List,
            (Kind::Map, 2) => Layout::Map,
            (Kind::Union, 1..=127) => Layout::Union,
            (kind, 0) => Layout::Scalar(match kind {
                Kind::Boolean => Scalar::Boolean,
                Kind::Byte | Kind::Short | Kind::Int | Kind::Long => Scalar::Integer,
                Kind::Float | Kind::Double => Scalar::Float,
                Kind::String | Kind::Varchar | Kind::Char | Kind::Binary => Scalar::Bytes,
                Kind::Decimal => Scalar::Decimal { scale: ty.scale() as i32, as_number },
                Kind::Date => Scalar::Date(1),
                Kind::Timestamp => timestamp(Zone::Unstated),
                Kind::TimestampInstant => timestamp(Zone::Utc),
                Kind::Struct | Kind::List | Kind::Map | Kind::Union => return Err(malformed()),
            }),
            _ => return Err(malformed()),
        };
        *next += 1;
        let child = |(at, id): (usize, &u32)| match *id as usize == *next {
            true => self.column_type(ty.field_names.get(at).map_or("", String::as_str), next, depth + 1, as_number),
            false => Err(malformed()),
        };
        Ok(ColumnType::new(name, true, layout, ty.subtypes.iter().enumerate().map(child).collect::<Result<_>>()?))
    }
}

impl Codec {
    fn new(postscript: &PostScript) -> Result<Self> {
        let kind = CompressionKind::try_from(postscript.compression.unwrap_or_default())
            .map_err(|_| Error::config("its codec is not supported. Write it with zlib, Snappy or Zstandard."))?;
        let block_size = postscript.compression_block_size.unwrap_or(DEFAULT_BLOCK_SIZE).min(MAX_BLOCK_SIZE) as usize;
        let codec = Self { kind, block_size, library: None };
        Ok(Self { library: codec.metadata(vec![root_type(Vec::new())])?.compression(), ..codec })
    }

    /// What the library needs to know of a file with this codec and these types.
    pub fn metadata(&self, types: Vec<Type>) -> Result<FileMetadata> {
        let mut tail = self.encode_footer(&proto::Footer { types, ..proto::Footer::default() });
        let postscript = PostScript {
            footer_length: Some(tail.len() as u64),
            metadata_length: Some(0),
            compression: Some(self.kind.into()),
            compression_block_size: Some(self.block_size as u64),
            ..PostScript::default()
        };
        tail.extend(postscript.encode_to_vec());
        tail.push(postscript.encoded_len() as u8);
        read_metadata(&mut Bytes::from(tail)).map_err(damaged)
    }

    pub fn encode_footer(&self, footer: &impl Message) -> Vec<u8> {
        let bytes = footer.encode_to_vec();
        let stored_as_is = |block: &[u8]| [&(2 * block.len() + 1).to_le_bytes()[..3], block].concat();
        if self.kind == CompressionKind::None { bytes } else { bytes.chunks(MIB).flat_map(stored_as_is).collect() }
    }

    pub fn decode_footer<T: Message + Default>(&self, stored: Bytes) -> Result<T> {
        let mut bytes = Vec::new();
        let read = |()| self.unpack(stored.clone()).take(MAX_FOOTER as u64 + 1).read_to_end(&mut bytes);
        let len = self.check(&stored).and_then(read).map_err(|_| damaged("a footer cannot be unpacked"))?;
        ensure_small(0..len as u64)?;
        T::decode(&bytes[..]).map_err(|_| damaged("a footer is malformed"))
    }

    /// The stream must have passed `check`.
    pub fn unpack(&self, stream: Bytes) -> Decompressor {
        Decompressor::new(stream, self.library, Vec::new())
    }

    /// Checks the sizes of a stream's blocks, since the library would make room for whatever they claim.
    pub fn check(&self, mut stream: &[u8]) -> io::Result<()> {
        while self.kind != CompressionKind::None && !stream.is_empty() {
            let [low, middle, high] = wire::array(&mut stream)?;
            let block = wire::take(&mut stream, u32::from_le_bytes([low, middle, high, 0]) as usize / 2)?;
            let size = match self.kind {
                _ if low & 1 == 1 => 0,
                CompressionKind::Snappy => snap::raw::decompress_len(block)? as u64,
                CompressionKind::Zstd => zstd::zstd_safe::get_frame_content_size(block).ok().flatten().unwrap_or(0),
                _ => 0,
            };
            if size > MAX_BLOCK_SIZE {
                return Err(malformed());
            }
        }
        Ok(())
    }
}

/// A struct of the types that have these ids.
pub fn root_type(subtypes: Vec<u32>) -> Type {
    let field_names = vec![String::new(); subtypes.len()];
    Type { kind: Some(Kind::Struct.into()), subtypes, field_names, ..Type::default() }
}

pub fn ensure_small(footer: Range<u64>) -> Result<Range<u64>> {
    let is_small = footer.end - footer.start <= MAX_FOOTER as u64;
    if is_small { Ok(footer) } else { Err(over_limit("a footer", MAX_FOOTER, "Split the file")) }
}
