//! Downloads a row of objects ahead of their reader, within one budget for all of them.

use std::io::{self, BufRead, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::AbortOnDropHandle;

use super::{Object, Ranges, unpack};
use crate::error::{Error, Result};
use crate::memory::{KIB, MIB};
use crate::source::format::Access;
use crate::store::{Checksummer, ObjectInfo, read_exactly, replaced};

const PIECE: u64 = 2 * MIB as u64;
/// Holds the footer of most Parquet, ORC and zip files.
const TAIL: u64 = 128 * KIB as u64;
/// The least that a request counts for, which limits the connections.
const REQUEST_COST: u64 = 192 * KIB as u64;

/// An object's first piece comes with its description.
type Piece = (Option<ObjectInfo>, Bytes);

pub struct Feed {
    access: Access,
    pieces: UnboundedReceiver<(AbortOnDropHandle<Result<Piece>>, OwnedSemaphorePermit)>,
    _planner: AbortOnDropHandle<()>,
}

/// One object's pieces, in order.
pub(super) struct Pieces<'a> {
    feed: &'a mut Feed,
    object: &'a Object,
    piece: Bytes,
    unfetched: u64,
    crc32c: Option<u32>,
    checksummer: Checksummer,
}

pub(super) enum Body<'a> {
    Ranges(Ranges),
    Pieces(Box<Pieces<'a>>),
}

/// An object whose first piece has come.
pub(super) struct Opened<'a> {
    pub body: Body<'a>,
    pub is_gzip_encoded: bool,
}

impl Feed {
    /// For reading files to their end.
    pub const FULL: usize = 40 * MIB;
    /// For looking at the start of one.
    pub const GLANCE: usize = 2 * MIB;

    /// The objects must be opened in this order, each after the one before was read to its end.
    pub fn new(objects: Vec<Arc<Object>>, access: Access, ahead: usize) -> Self {
        let (sender, pieces) = unbounded_channel();
        let budget = Arc::new(Semaphore::new(ahead));
        let planner = tokio::spawn(async move {
            for object in objects {
                let size = object.entry.size;
                let first = if is_read_by_range(&object, access) { size - TAIL } else { 0 };
                for start in (first..size).step_by(PIECE as usize) {
                    let end = size.min(start + PIECE);
                    let Ok(room) = budget.clone().acquire_many_owned(REQUEST_COST.max(end - start) as u32).await else {
                        return;
                    };
                    let download = tokio::spawn(fetch(object.clone(), start..end, start == first));
                    drop(sender.send((AbortOnDropHandle::new(download), room)));
                }
            }
        });
        Self { access, pieces, _planner: AbortOnDropHandle::new(planner) }
    }

    pub(super) fn access(&self) -> Access {
        self.access
    }

    pub(super) fn open<'a>(&'a mut self, object: &'a Arc<Object>) -> Result<Opened<'a>> {
        let (info, first) = object.wait(self.next())?;
        let (size, is_gzip_encoded) = (object.entry.size, info.as_ref().is_some_and(|info| info.is_gzip_encoded));
        let body = if first.len() as u64 == size {
            Body::Ranges(Ranges::Memory(first))
        } else if is_read_by_range(object, self.access) {
            Body::Ranges(Ranges::Remote { object: object.clone(), tail: first })
        } else {
            let mut checksummer = Checksummer::default();
            checksummer.update(&first);
            let (unfetched, crc32c) = (size - first.len() as u64, info.and_then(|info| info.crc32c));
            Body::Pieces(Pieces { feed: self, object, piece: first, unfetched, crc32c, checksummer }.into())
        };
        Ok(Opened { body, is_gzip_encoded })
    }

    async fn next(&mut self) -> Result<Piece> {
        let (download, _room) = self.pieces.recv().await.ok_or_else(replaced)?;
        download.await?
    }
}

fn is_read_by_range(object: &Object, access: Access) -> bool {
    object.entry.size > PIECE && unpack::needs_ranges(&object.entry.key, access)
}

async fn fetch(object: Arc<Object>, range: std::ops::Range<u64>, is_first: bool) -> Result<Piece> {
    let (store, key, etag) = (&*object.store, &object.entry.key, object.entry.etag.as_deref());
    if range == (0..object.entry.size) {
        let whole = store.read_whole(key, etag).await?;
        let (info, bytes) = whole.filter(|(_, bytes)| bytes.len() as u64 == range.end).ok_or_else(replaced)?;
        return Ok((Some(info), bytes));
    }
    // The reply to a ranged request has no checksum.
    let info = async { Ok(if is_first { store.head(key).await? } else { None }) };
    tokio::try_join!(info, read_exactly(store, key, etag, range))
}

impl BufRead for Pieces<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.piece.is_empty() && self.unfetched > 0 {
            let next = self.object.wait(async {
                let (_, piece) = self.feed.next().await?;
                self.checksummer.update(&piece);
                self.unfetched -= piece.len() as u64;
                match self.crc32c {
                    Some(expected) if self.unfetched == 0 && expected != self.checksummer.finish().crc32c => {
                        Err(Error::transient("its download does not match its CRC32C. Run again."))
                    }
                    _ => Ok(piece),
                }
            });
            self.piece = next.map_err(io::Error::other)?;
        }
        Ok(&self.piece)
    }

    fn consume(&mut self, amount: usize) {
        self.piece.advance(amount);
    }
}

impl Read for Pieces<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        super::input::read_buffered(self, buffer)
    }
}
