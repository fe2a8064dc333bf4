//! Reads an object as a row of ranged requests, so that memory is bounded and a broken one costs only its own range.

use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{self, StreamExt};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::error::StoreError;
use super::interface::{Store, Version};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub struct ReadAhead {
    /// The bytes that one request asks for.
    pub piece: usize,
    /// The requests that run ahead of the reader.
    pub ahead: usize,
}

/// Reads bytes that arrive in pieces, on a thread that may block. A piece's error comes inside an `io::Error`.
pub struct PieceReader {
    pieces: Box<dyn Iterator<Item = Result<Bytes>> + Send>,
    piece: Bytes,
    /// How much of `piece` has been read.
    position: usize,
    /// Repeated for every later read, so that a caller who ignores it cannot skip a piece.
    failure: Option<Error>,
}

impl PieceReader {
    pub fn new(pieces: impl Iterator<Item = Result<Bytes>> + Send + 'static) -> Self {
        Self { pieces: Box::new(pieces.fuse()), piece: Bytes::new(), position: 0, failure: None }
    }

    /// Exactly the next `len` bytes. They are copied only if they span pieces.
    pub fn read_bytes(&mut self, len: usize) -> io::Result<Bytes> {
        if len == 0 || self.fill_buf()?.len() >= len {
            self.position += len;
            return Ok(self.piece.slice(self.position - len..self.position));
        }
        let mut bytes = Vec::with_capacity(len);
        while bytes.len() < len {
            let piece = self.fill_buf()?;
            if piece.is_empty() {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let taken = piece.len().min(len - bytes.len());
            bytes.extend_from_slice(&piece[..taken]);
            self.position += taken;
        }
        Ok(bytes.into())
    }

    /// Moves forwards or backwards. Returns false, and stays, if that would leave the current piece.
    pub fn seek_within_piece(&mut self, offset: i64) -> bool {
        let target = self.position.checked_add_signed(offset as isize).filter(|target| *target <= self.piece.len());
        target.inspect(|target| self.position = *target).is_some()
    }

    fn next_piece(&mut self) -> io::Result<()> {
        while self.position == self.piece.len() {
            if let Some(error) = &self.failure {
                return Err(io::Error::other(error.clone()));
            }
            match self.pieces.next() {
                Some(Ok(piece)) if piece.is_empty() => {}
                Some(Ok(piece)) => (self.piece, self.position) = (piece, 0),
                Some(Err(error)) => self.failure = Some(error),
                None => break,
            }
        }
        Ok(())
    }
}

impl BufRead for PieceReader {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.position == self.piece.len() {
            self.next_piece()?;
        }
        Ok(&self.piece[self.position..])
    }

    #[inline]
    fn consume(&mut self, amount: usize) {
        self.position += amount;
    }
}

impl Read for PieceReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(buffer).inspect(|len| self.consume(*len))
    }
}

/// The bytes of `range`, all from this version. The object must reach to the range's end.
pub fn download(
    store: &Arc<dyn Store>,
    key: &str,
    version: Version,
    range: Range<u64>,
    ReadAhead { piece, ahead }: ReadAhead,
) -> PieceReader {
    let (object, end) = (Arc::new((store.clone(), key.to_owned(), version)), range.end);
    let fetch = move |start: u64| {
        let (object, end) = (object.clone(), end.min(start + piece as u64));
        // A task, so that a slow reader does not stall a request.
        AbortOnDropHandle::new(tokio::spawn(async move {
            let (store, key, version) = &*object;
            read_exactly(&**store, key, version, start..end).await
        }))
    };
    let mut pieces = stream::iter(range.step_by(piece).map(fetch)).buffered(ahead).map(|bytes| bytes?);
    let runtime = Handle::current();
    PieceReader::new(std::iter::from_fn(move || runtime.block_on(pieces.next())))
}

/// The object must reach to the range's end.
pub async fn read_exactly(store: &dyn Store, key: &str, version: &Version, range: Range<u64>) -> Result<Bytes> {
    let len = range.end - range.start;
    store.read(key, Some(version), range).await?.filter(|bytes| bytes.len() as u64 == len).ok_or_else(replaced)
}

pub fn replaced() -> Error {
    StoreError::Changed.into()
}
