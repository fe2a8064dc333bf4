//! One file, in whichever form its format needs it.

use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;

use bytes::Bytes;
use encoding_rs::Encoding;

use super::{Decoded, Object, Ranges};
use crate::error::{Error, Result};
use crate::memory::MIB;

/// The most that a compressed file or a member may hold if it must be read by range.
const MAX_ON_DISK: u64 = 4 << 30;
const MAX_IN_MEMORY: usize = 8 * MIB;

pub struct Input<'a> {
    /// The object's or member's name, without the suffix of its compression.
    pub name: &'a str,
    /// Whether it is in an archive.
    pub is_member: bool,
    pub object: &'a Arc<Object>,
    pub(super) content: Content<'a>,
}

pub(super) enum Content<'a> {
    Stream(Box<dyn BufRead + 'a>),
    Ranges(Ranges),
}

impl<'a> Content<'a> {
    pub fn stream(self) -> Box<dyn BufRead + 'a> {
        match self {
            Self::Stream(stream) => stream,
            Self::Ranges(ranges) => Box::new(ranges.whole_reader()),
        }
    }

    pub fn ranges(self) -> Result<Ranges> {
        let mut stream = match self {
            Self::Stream(stream) => stream,
            Self::Ranges(ranges) => return Ok(ranges),
        };
        let mut piece = Vec::new();
        let mut fill = |piece: &mut Vec<u8>| read_up_to(&mut stream, MAX_IN_MEMORY, piece);
        if fill(&mut piece)? < MAX_IN_MEMORY {
            return Ok(Ranges::Memory(piece.into()));
        }
        let (mut file, mut size) = (tempfile::tempfile().map_err(no_temporary_file)?, 0);
        while !piece.is_empty() {
            size += piece.len() as u64;
            if size > MAX_ON_DISK {
                return Err(Error::config(format!(
                    "it unpacks to over {} GiB, the limit for this format. Store it unpacked.",
                    MAX_ON_DISK >> 30
                )));
            }
            file.write_all(&piece).map_err(no_temporary_file)?;
            piece.clear();
            fill(&mut piece)?;
        }
        Ok(Ranges::Disk(file.into(), size))
    }
}

impl<'a> Input<'a> {
    /// Its errors go through `Input::error`.
    pub fn stream(self) -> Box<dyn BufRead + 'a> {
        self.content.stream()
    }

    /// As UTF-8. A byte-order mark overrides `encoding`. Its errors go through `Input::error`.
    pub fn text(self, encoding: &'static Encoding) -> Decoded<'a> {
        Decoded::new(self.stream(), encoding)
    }

    /// A large file that was compressed goes to a temporary file first.
    pub fn ranges(self) -> Result<Ranges> {
        self.content.ranges()
    }

    /// For a format that cannot be streamed. `what` names it, as in "a PDF".
    pub fn whole(self, limit_mib: usize, what: &str) -> Result<Bytes> {
        let mut bytes = Vec::new();
        if read_up_to(&mut self.stream(), limit_mib * MIB + 1, &mut bytes)? > limit_mib * MIB {
            return Err(Error::config(format!("it is over {limit_mib} MiB, the limit for {what}. Split the file.")));
        }
        Ok(bytes.into())
    }

    /// What a failed read means.
    pub fn error(error: io::Error) -> Error {
        error.downcast().unwrap_or_else(|error| {
            Error::config(format!("it cannot be unpacked, and so is cut short or damaged ({error}). Replace the file."))
        })
    }
}

/// Appends `len` bytes, or fewer at the end, and returns their number.
pub fn read_up_to(reader: &mut impl BufRead, len: usize, bytes: &mut Vec<u8>) -> Result<usize> {
    // `read_to_end` would first fill the room with zeros.
    let mut rest = reader.take(len as u64);
    while let piece @ [_, ..] = rest.fill_buf().map_err(Input::error)? {
        bytes.extend_from_slice(piece);
        let taken = piece.len();
        rest.consume(taken);
    }
    Ok(len - rest.limit() as usize)
}

pub fn read_buffered(reader: &mut impl BufRead, buffer: &mut [u8]) -> io::Result<usize> {
    let len = reader.fill_buf()?.read(buffer)?;
    reader.consume(len);
    Ok(len)
}

pub fn no_temporary_file(error: io::Error) -> Error {
    Error::system(format!("a temporary file cannot be used ({error}). Set TMPDIR to a folder with free space."))
}
