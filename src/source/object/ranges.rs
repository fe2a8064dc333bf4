//! A file that is read by range.

use std::fs::File;
use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use tokio_util::task::AbortOnDropHandle;

use super::Object;
use crate::error::{Error, Result};
use crate::memory::MIB;
use crate::store::{ReadAhead, download};

const READ_AHEAD: ReadAhead = ReadAhead { piece: 2 * MIB, ahead: 8 };

/// Cheap to clone, and usable from any thread that may block.
#[derive(Clone)]
pub enum Ranges {
    Memory(Bytes),
    /// With its size.
    Disk(Arc<File>, u64),
    Remote {
        object: Arc<Object>,
        tail: Bytes,
    },
}

/// Reads on from any place, with downloads ahead of it.
pub struct RangeReader {
    ranges: Ranges,
    pace: ReadAhead,
    position: u64,
    end: u64,
    /// The piece at hand, and where it starts.
    piece: (u64, Bytes),
    /// Those that follow it.
    following: Option<BoxStream<'static, Result<Bytes>>>,
}

/// A range that is being fetched.
pub(super) struct Started {
    ranges: Ranges,
    pieces: BoxFuture<'static, Result<Vec<Bytes>>>,
}

impl Started {
    pub fn finish(self) -> Result<Bytes> {
        let pieces = self.ranges.wait(self.pieces)?;
        Ok(match &pieces[..] {
            [only] => only.clone(),
            _ => pieces.concat().into(),
        })
    }
}

impl Ranges {
    pub fn size(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::Disk(_, size) => *size,
            Self::Remote { object, .. } => object.entry.size,
        }
    }

    /// All of the range, in memory.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.start(range)?.finish()
    }

    pub(super) fn start(&self, range: Range<u64>) -> Result<Started> {
        let all = self.pieces(range, READ_AHEAD)?.try_collect();
        let pieces = match self {
            Self::Remote { object, .. } => {
                AbortOnDropHandle::new(object.runtime.spawn(all)).map(|pieces| pieces?).boxed()
            }
            _ => all.boxed(),
        };
        Ok(Started { ranges: self.clone(), pieces })
    }

    pub(super) fn ensure_within(&self, range: &Range<u64>) -> Result<()> {
        if range.start > range.end || range.end > self.size() {
            return Err(Error::config("it points past its own end, and so is cut short or damaged. Replace the file."));
        }
        Ok(())
    }

    /// Its positions are those in the file. It holds up to `pace.piece` bytes for each of `pace.ahead` requests.
    pub fn reader(&self, range: Range<u64>, pace: ReadAhead) -> RangeReader {
        let piece = (0, Bytes::new());
        RangeReader { ranges: self.clone(), pace, position: range.start, end: range.end, piece, following: None }
    }

    pub(super) fn whole_reader(&self) -> RangeReader {
        self.reader(0..self.size(), READ_AHEAD)
    }

    fn pieces(&self, range: Range<u64>, pace: ReadAhead) -> Result<BoxStream<'static, Result<Bytes>>> {
        let Range { start, end } = range;
        self.ensure_within(&range)?;
        let slice =
            |bytes: &Bytes, at: u64| stream::iter([Ok(bytes.slice((start - at) as usize..(end - at) as usize))]);
        Ok(match self {
            Self::Memory(bytes) => slice(bytes, 0).boxed(),
            Self::Remote { tail, .. } if start >= self.size() - tail.len() as u64 => {
                slice(tail, self.size() - tail.len() as u64).boxed()
            }
            Self::Remote { object, .. } => {
                download(&object.store, &object.entry.key, object.entry.etag.as_deref(), range, pace)
            }
            Self::Disk(file, _) => {
                let file = file.clone();
                let read = move |at: u64| {
                    let mut bytes = vec![0; (end - at).min(pace.piece as u64) as usize];
                    file.read_exact_at(&mut bytes, at).map(|()| bytes.into()).map_err(super::input::no_temporary_file)
                };
                stream::iter(range.step_by(pace.piece).map(read)).boxed()
            }
        })
    }

    fn wait<T>(&self, pieces: impl Future<Output = Result<T>>) -> Result<T> {
        match self {
            Self::Remote { object, .. } => object.wait(pieces),
            _ => pieces.now_or_never().expect("bytes on this machine are not waited for"),
        }
    }
}

impl RangeReader {
    fn fetch(&mut self) -> Result<()> {
        let follows = self.position == self.piece.0 + self.piece.1.len() as u64;
        let mut following = match self.following.take() {
            Some(following) if follows => following,
            _ => self.ranges.pieces(self.position..self.end, self.pace)?,
        };
        self.piece = (self.position, self.ranges.wait(following.try_next())?.unwrap_or_default());
        self.following = Some(following);
        Ok(())
    }
}

impl BufRead for RangeReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.position >= self.end {
            return Ok(&[]);
        }
        if !(self.piece.0..self.piece.0 + self.piece.1.len() as u64).contains(&self.position) {
            self.fetch().map_err(io::Error::other)?;
        }
        Ok(&self.piece.1[(self.position - self.piece.0) as usize..])
    }

    fn consume(&mut self, amount: usize) {
        self.position += amount as u64;
    }
}

impl Read for RangeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        super::input::read_buffered(self, buffer)
    }
}

impl Seek for RangeReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.end.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
