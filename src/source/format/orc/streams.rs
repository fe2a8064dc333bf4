//! Streams as the library must be given them.

use std::io::{self, BufRead, Read};

use bytes::Bytes;
use orc_rust::compression::{Compression, Decompressor};
use orc_rust::proto::{CompressionKind, Footer, PostScript, Type, r#type};
use orc_rust::reader::metadata::{FileMetadata, read_metadata};
use prost::Message;

use super::damaged;
use crate::error::{Error, Result};
use crate::memory::{KIB, MIB};
use crate::source::format::wire::{self, malformed};
use crate::source::object::Part;

const HEADER_SIZE: usize = 3;
const USUAL_BLOCK: u64 = 256 * KIB as u64;
/// The most that a block's header can count.
const MAX_BLOCK: u64 = 8 * MIB as u64;

/// The library holds a stream with no compression twice, so such a stream is given to it as blocks that were left as they are.
#[derive(Clone, Copy)]
pub struct Packing {
    kind: CompressionKind,
    pub block_size: usize,
    compression: Option<Compression>,
}

/// A stream that is fetched and unpacked a block at a time.
struct Blocks {
    packing: Packing,
    part: Part,
    block: Decompressor,
}

impl Packing {
    pub fn new(postscript: &PostScript) -> Result<Self> {
        let kind = CompressionKind::try_from(postscript.compression.unwrap_or_default())
            .map_err(|_| Error::config("its codec is not supported. Write it with zlib, Snappy or Zstandard."))?;
        let block_size = postscript.compression_block_size.unwrap_or(USUAL_BLOCK).min(MAX_BLOCK) as usize;
        let mut packing = Self { kind, block_size, compression: None };
        packing.compression = packing.metadata(vec![root(&[])])?.compression();
        Ok(packing)
    }

    /// That of a file with these types.
    pub fn metadata(&self, types: Vec<Type>) -> Result<FileMetadata> {
        let mut tail = unpacked_blocks(&Footer { types, ..Footer::default() }.encode_to_vec());
        let postscript = PostScript {
            footer_length: Some(tail.len() as u64),
            metadata_length: Some(0),
            compression: Some(
                if self.kind == CompressionKind::None { CompressionKind::Zlib } else { self.kind }.into(),
            ),
            compression_block_size: Some(self.block_size as u64),
            ..PostScript::default()
        };
        tail.extend(postscript.encode_to_vec());
        tail.push(postscript.encoded_len() as u8);
        read_metadata(&mut Bytes::from(tail)).map_err(damaged)
    }

    /// Unpacks a stream as it is in the file.
    pub fn open(&self, stored: Bytes) -> io::Result<Decompressor> {
        let is_packed = self.kind != CompressionKind::None;
        Ok(self.unpack(if is_packed { self.checked(stored)? } else { unpacked_blocks(&stored).into() }))
    }

    /// Unpacks a stream that `load` gave.
    pub fn unpack(&self, blocks: Bytes) -> Decompressor {
        Decompressor::new(blocks, self.compression, Vec::new())
    }

    pub fn stream(self, part: Part) -> Box<dyn Read> {
        match self.kind {
            CompressionKind::None => Box::new(part),
            _ => Box::new(Blocks { packing: self, part, block: Decompressor::empty() }),
        }
    }

    pub fn load(&self, mut part: Part, len: usize) -> io::Result<Bytes> {
        if self.kind != CompressionKind::None {
            return self.checked(part.read_bytes(len)?);
        }
        let mut blocks = Vec::with_capacity(len + len / KIB + HEADER_SIZE);
        while let piece @ [_, ..] = part.fill_buf()? {
            let len = piece.len();
            append_unpacked(&mut blocks, piece);
            part.consume(len);
        }
        Ok(blocks.into())
    }

    /// The library would make room for whatever size a block claims.
    fn checked(&self, stream: Bytes) -> io::Result<Bytes> {
        let mut rest = &stream[..];
        while !rest.is_empty() {
            let header = wire::array(&mut rest)?;
            let block = wire::take(&mut rest, block_len(header))?;
            let size = match self.kind {
                _ if header[0] & 1 == 1 => 0,
                CompressionKind::Snappy => snap::raw::decompress_len(block)? as u64,
                CompressionKind::Zstd => zstd::zstd_safe::get_frame_content_size(block).ok().flatten().unwrap_or(0),
                _ => 0,
            };
            if size > MAX_BLOCK {
                return Err(malformed());
            }
        }
        Ok(stream)
    }
}

impl Read for Blocks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let len = self.block.read(buffer)?;
            if len > 0 || buffer.is_empty() || self.part.fill_buf()?.is_empty() {
                return Ok(len);
            }
            let header = wire::array(&mut self.part)?;
            self.block = self.packing.open([&header, &self.part.read_bytes(block_len(header))?[..]].concat().into())?;
        }
    }
}

/// The header's lowest bit says that the block was left as it is.
fn block_len([low, middle, high]: [u8; HEADER_SIZE]) -> usize {
    u32::from_le_bytes([low, middle, high, 0]) as usize / 2
}

/// A struct of these types.
pub fn root(members: &[u32]) -> Type {
    let (subtypes, field_names) = members.iter().map(|id| (*id, String::new())).unzip();
    Type { kind: Some(r#type::Kind::Struct.into()), subtypes, field_names, ..Type::default() }
}

pub fn unpacked_blocks(bytes: &[u8]) -> Vec<u8> {
    let mut blocks = Vec::new();
    append_unpacked(&mut blocks, bytes);
    blocks
}

fn append_unpacked(blocks: &mut Vec<u8>, bytes: &[u8]) {
    for block in bytes.chunks(MIB) {
        blocks.extend_from_slice(&(2 * block.len() + 1).to_le_bytes()[..HEADER_SIZE]);
        blocks.extend_from_slice(block);
    }
}
