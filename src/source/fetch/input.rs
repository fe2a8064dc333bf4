//! One file, in whichever form its format needs it.

use std::io::{self, BufRead, Read, Write};

use bytes::Bytes;

use super::error::{no_temporary_file, over_limit, read_error};
use super::random_access::RandomAccess;
use crate::error::Result;
use crate::memory::MIB;
use crate::store::Entry;

/// A stream that must be read by range goes to a temporary file if it is longer than this.
const MAX_IN_MEMORY: usize = 8 * MIB;
const MAX_ON_DISK: usize = 4096 * MIB;

pub struct Input<'a> {
    /// The object's or member's name, without the suffix of its compression.
    pub name: &'a str,
    /// Whether it is in an archive.
    pub is_member: bool,
    /// The object that holds it.
    pub entry: &'a Entry,
    /// That object's name as `gs://bucket/name`.
    pub uri: &'a str,
    pub content: Content<'a>,
}

pub enum Content<'a> {
    Stream(Box<dyn BufRead + 'a>),
    RandomAccess(RandomAccess),
}

impl<'a> Content<'a> {
    /// Pass the stream's errors through `read_error`.
    pub fn stream(self) -> Result<Box<dyn BufRead + 'a>> {
        match self {
            Self::Stream(stream) => Ok(stream),
            Self::RandomAccess(file) => Ok(Box::new(file.reader(0..file.size())?)),
        }
    }

    /// A stream is first read to its end, into memory or a temporary file.
    pub fn random_access(self) -> Result<RandomAccess> {
        let mut stream = match self {
            Self::Stream(stream) => stream,
            Self::RandomAccess(file) => return Ok(file),
        };
        let mut piece = Vec::new();
        let mut fill = |piece: &mut Vec<u8>| read_up_to(&mut stream, MAX_IN_MEMORY, piece);
        if fill(&mut piece)? < MAX_IN_MEMORY {
            return Ok(RandomAccess::Memory(piece.into()));
        }
        let (mut file, mut size) = (tempfile::tempfile().map_err(no_temporary_file)?, 0);
        while !piece.is_empty() {
            size += piece.len();
            if size > MAX_ON_DISK {
                return Err(over_limit("its temporary copy", MAX_ON_DISK, "Store it unpacked, or split it"));
            }
            file.write_all(&piece).map_err(no_temporary_file)?;
            piece.clear();
            fill(&mut piece)?;
        }
        Ok(RandomAccess::Disk(file.into(), size as u64))
    }

    /// For a format that cannot be streamed. `limit` is in bytes.
    pub fn whole(self, limit: usize) -> Result<Bytes> {
        let mut bytes = Vec::new();
        if read_up_to(&mut self.stream()?, limit + 1, &mut bytes)? > limit {
            return Err(over_limit("it", limit, "Split the file"));
        }
        Ok(bytes.into())
    }
}

/// Appends `len` bytes, or fewer at the end, and returns their number.
pub fn read_up_to(reader: &mut impl BufRead, len: usize, bytes: &mut Vec<u8>) -> Result<usize> {
    // `read_to_end` would first fill the room with zeros.
    let mut rest = reader.take(len as u64);
    while let piece @ [_, ..] = rest.fill_buf().map_err(read_error)? {
        bytes.extend_from_slice(piece);
        let taken = piece.len();
        rest.consume(taken);
    }
    Ok(len - rest.limit() as usize)
}

/// `Read::read` for a type that implements `BufRead` itself.
pub fn read_buffered(reader: &mut impl BufRead, buffer: &mut [u8]) -> io::Result<usize> {
    let len = reader.fill_buf()?.read(buffer)?;
    reader.consume(len);
    Ok(len)
}
