//! A file that is read by range.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::iter::once;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;

use super::error::{no_temporary_file, read_error};
use super::object::Object;
use super::prefetch::{MAX_GAP, Prefetcher};
use crate::error::{Error, Result};
use crate::memory::{KIB, MIB};
use crate::store::PieceReader;

const READ_AHEAD: usize = 20 * MIB;
const DISK_PIECE: u64 = 128 * KIB as u64;

/// Cheap to clone, and usable from any thread that may block.
#[derive(Clone)]
pub enum RandomAccess {
    Memory(Bytes),
    /// A temporary file, with its size.
    Disk(Arc<File>, u64),
    /// An object of which only the last bytes have been downloaded.
    Remote {
        object: Arc<Object>,
        tail: Bytes,
    },
}

/// For a library that seeks about in a file.
pub struct SeekableReader {
    file: RandomAccess,
    position: u64,
    /// Reads from `position` to the end. It is made at the first read after a seek.
    reader: Option<PieceReader>,
}

impl RandomAccess {
    pub fn size(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::Disk(_, size) => *size,
            Self::Remote { object, .. } => object.entry.size,
        }
    }

    /// All of the range, in memory.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.reader(range.clone())?.read_bytes((range.end - range.start) as usize).map_err(read_error)
    }

    pub fn reader(&self, range: Range<u64>) -> Result<PieceReader> {
        Ok(self.readers([vec![range]])?.remove(0))
    }

    /// A reader for each range, in order. The ranges of a group are read side by side, and the groups one by one.
    pub fn readers(&self, groups: impl IntoIterator<Item = Vec<Range<u64>>>) -> Result<Vec<PieceReader>> {
        let (prefetcher, mut readers) = (Prefetcher::new(READ_AHEAD), Vec::new());
        for group in groups {
            if group.iter().any(|range| range.start > range.end || range.end > self.size()) {
                let message = "it points past its own end, and so is cut short or damaged. Replace the file.";
                return Err(Error::config(message));
            }
            match self {
                Self::Memory(bytes) => {
                    readers.extend(group.iter().map(|range| PieceReader::new(once(Ok(overlap(bytes, 0, range))))));
                }
                Self::Disk(file, _) => readers.extend(group.into_iter().map(|range| disk_reader(file.clone(), range))),
                Self::Remote { object, tail } => {
                    let tail_start = self.size() - tail.len() as u64;
                    let before_tail = |range: &Range<u64>| range.start.min(tail_start)..range.end.min(tail_start);
                    let downloads = prefetcher.plan(object, &Vec::from_iter(group.iter().map(before_tail)));
                    for (pieces, range) in downloads.into_iter().zip(&group) {
                        readers.push(PieceReader::new(pieces.chain([Ok(overlap(tail, tail_start, range))])));
                    }
                }
            }
        }
        Ok(readers)
    }

    pub fn seekable(&self) -> SeekableReader {
        SeekableReader { file: self.clone(), position: 0, reader: None }
    }

    /// Downloads what the format left unread, such as indexes, so that the object's CRC32C is compared.
    ///
    /// That is left undone if it costs over an eighth of the object, as it does when many columns are left out.
    pub(super) fn verify(&self) -> Result<()> {
        let Self::Remote { object, .. } = self else { return Ok(()) };
        let gaps = object.unverified();
        if gaps.iter().map(|gap| MAX_GAP.max(gap.end - gap.start)).sum::<u64>() > self.size() / 8 {
            return Ok(());
        }
        let mut readers = self.readers(gaps.into_iter().map(|gap| vec![gap]))?.into_iter();
        readers.try_for_each(|mut reader| io::copy(&mut reader, &mut io::sink()).map(drop)).map_err(read_error)
    }
}

/// The part of `range` that lies in `bytes`, which start at `offset` and reach to the file's end.
fn overlap(bytes: &Bytes, offset: u64, range: &Range<u64>) -> Bytes {
    bytes.slice(range.start.saturating_sub(offset) as usize..range.end.saturating_sub(offset) as usize)
}

fn disk_reader(file: Arc<File>, range: Range<u64>) -> PieceReader {
    PieceReader::new(range.clone().step_by(DISK_PIECE as usize).map(move |offset| {
        let mut bytes = vec![0; (range.end - offset).min(DISK_PIECE) as usize];
        file.read_exact_at(&mut bytes, offset).map(|()| bytes.into()).map_err(no_temporary_file)
    }))
}

impl Read for SeekableReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = self.file.size();
        let reader = match &mut self.reader {
            Some(reader) => reader,
            none => none.insert(self.file.reader(self.position.min(size)..size).map_err(io::Error::other)?),
        };
        reader.read(buffer).inspect(|len| self.position += *len as u64)
    }
}

impl Seek for SeekableReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let target = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.file.size().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        let target = target.ok_or(io::ErrorKind::InvalidInput)?;
        let offset = target.checked_signed_diff(self.position);
        self.reader.take_if(|reader| !offset.is_some_and(|offset| reader.seek_within_piece(offset)));
        self.position = target;
        Ok(target)
    }
}
