//! Compresses a file into one gzip member on every core, and checks the result with another library.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use flate2::bufread::GzDecoder;
use tokio::sync::oneshot::Receiver;

use crate::error::{Error, Result};
use crate::format::gzip::{self, Crc};
use crate::machine::workers;
use crate::memory::KIB;
use crate::runtime::compute;
use crate::store::{FileRange, stopped};

const PIECE: u64 = 512 * KIB as u64;

/// How many pieces may be compressed ahead of their upload. The files that are being compressed share them.
static MAX_AHEAD: LazyLock<usize> = LazyLock::new(|| (2 * workers()).max(8));
static OPEN_FILES: AtomicUsize = AtomicUsize::new(0);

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
        OPEN_FILES.fetch_add(1, Relaxed);
        Self { rest: content, pieces: VecDeque::new(), has_begun: false, crc: Some(Crc::default()) }
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        if !std::mem::replace(&mut self.has_begun, true) {
            return Ok(Some(gzip::HEADER.into()));
        }
        while self.rest.size() > 0 && self.pieces.len() < MAX_AHEAD.div_ceil(OPEN_FILES.load(Relaxed)) {
            let piece = self.rest.split_to(PIECE);
            self.pieces.push_back(compute(move || compress(&piece.read()?)));
        }
        let Some(piece) = self.pieces.pop_front() else { return Ok(self.crc.take().map(|crc| gzip::trailer(&crc))) };
        let (bytes, piece_crc) = piece.await.map_err(stopped)??;
        self.crc.iter_mut().for_each(|crc| crc.combine(&piece_crc));
        Ok(Some(bytes))
    }
}

impl Drop for Compressor {
    fn drop(&mut self) {
        OPEN_FILES.fetch_sub(1, Relaxed);
    }
}

fn compress(input: &[u8]) -> Result<(Bytes, Crc)> {
    let mut crc = Crc::default();
    let piece = gzip::compress_piece(input, &mut crc)?;
    match unpacks_to(&piece, &crc, input) {
        true => Ok((piece, crc)),
        false => Err(Error::system(
            "Its gzip did not unpack to the same bytes. This is a bug; please report it, and set `gzipFiles = false`.",
        )),
    }
}

/// The object will be the only copy, and its checksum covers only what the compressor put out. So zlib unpacks each
/// piece as a member of its own, which also shows that it needs no other piece and ends where a block ends.
fn unpacks_to(piece: &[u8], crc: &Crc, mut expected: &[u8]) -> bool {
    let trailer = gzip::trailer(crc);
    let (mut decoder, mut buffer) = (GzDecoder::new(gzip::HEADER.chain(piece).chain(&*trailer)), [0; 128 * KIB]);
    loop {
        match decoder.read(&mut buffer).map(|length| expected.strip_prefix(&buffer[..length])) {
            Ok(Some(rest)) if rest.len() < expected.len() => expected = rest,
            Ok(Some(rest)) => return rest.is_empty() && decoder.into_inner().bytes().next().is_none(),
            _ => return false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_piece_that_unpacks_to_other_bytes_or_not_at_all_is_caught() {
        let input: Vec<u8> = (0..60_000).flat_map(|row| format!("row {row}\n").into_bytes()).collect();
        let (piece, crc) = compress(&input).unwrap();
        let (shorter, shorter_crc) = compress(&input[1..]).unwrap();
        let mut flipped = piece.to_vec();
        flipped[piece.len() / 2] ^= 1;
        for wrong in [&flipped, &piece[..piece.len() - 1], &shorter, &[&piece[..], &piece[..]].concat(), &[]] {
            assert!(!unpacks_to(wrong, &crc, &input));
        }
        assert!(!unpacks_to(&piece, &shorter_crc, &input));
    }
}
