//! A file as one gzip member, compressed on every core.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use tokio::sync::oneshot::Receiver;

use crate::error::Result;
use crate::format::gzip::{self, Crc};
use crate::memory::KIB;
use crate::runtime::{compute, cores};
use crate::store::{FileRange, stopped};

const PIECE: u64 = 512 * KIB as u64;

/// The pieces that may be ahead of their readers, which all files share.
static AHEAD: LazyLock<usize> = LazyLock::new(|| (4 * cores()).min(48));
static FILES: AtomicUsize = AtomicUsize::new(0);

/// The same content always gives the same bytes.
pub struct Compressor {
    rest: FileRange,
    pieces: VecDeque<Receiver<Result<(Bytes, Crc)>>>,
    has_begun: bool,
    /// `None` after the trailer.
    crc: Option<Crc>,
}

impl Compressor {
    pub fn new(content: FileRange) -> Self {
        FILES.fetch_add(1, Relaxed);
        Self { rest: content, pieces: VecDeque::new(), has_begun: false, crc: Some(Crc::default()) }
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        if !std::mem::replace(&mut self.has_begun, true) {
            return Ok(Some(gzip::HEADER.into()));
        }
        while self.rest.size() > 0 && self.pieces.len() < AHEAD.div_ceil(FILES.load(Relaxed)) {
            let piece = self.rest.split_to(PIECE);
            self.pieces.push_back(compute(move || {
                let mut crc = Crc::default();
                Ok((gzip::compress_piece(&piece.read()?, &mut crc)?, crc))
            }));
        }
        let Some(piece) = self.pieces.pop_front() else { return Ok(self.crc.take().map(|crc| gzip::trailer(&crc))) };
        let (bytes, piece_crc) = piece.await.map_err(stopped)??;
        self.crc.iter_mut().for_each(|crc| crc.combine(&piece_crc));
        Ok(Some(bytes))
    }
}

impl Drop for Compressor {
    fn drop(&mut self) {
        FILES.fetch_sub(1, Relaxed);
    }
}
