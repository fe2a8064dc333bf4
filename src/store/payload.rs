//! The body of one request: bytes in memory, or a range of a file that each attempt reads anew.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use md5::{Digest, Md5};

use super::checksum::{Checksum, Checksummer};
use crate::error::{Error, Result};
use crate::memory::KIB;
use crate::runtime::{compute, stopped};

/// A body is handed over in slices of this size, each of which counts as progress.
const SLICE: usize = 256 * KIB;

/// Asked at the last moment before an object comes to exist. Its error calls the write off.
pub type Guard = Arc<dyn Fn() -> Result<()> + Send + Sync>;

pub struct Payload {
    source: Source,
    pub checksum: Checksum,
    md5: OnceLock<[u8; 16]>,
    /// Whether a single request must carry an MD5, even to a server that would check the CRC32C.
    pub(super) needs_md5: bool,
    guard: Option<Guard>,
}

enum Source {
    Memory(Vec<Bytes>),
    File(FileRange),
}

#[derive(Clone)]
pub struct FileRange {
    pub file: Arc<File>,
    pub range: Range<u64>,
}

impl Payload {
    pub fn new(pieces: Vec<Bytes>) -> Self {
        let mut checksummer = Checksummer::default();
        pieces.iter().for_each(|piece| checksummer.update(piece));
        Self {
            source: Source::Memory(pieces),
            checksum: checksummer.finish(),
            md5: OnceLock::new(),
            needs_md5: true,
            guard: None,
        }
    }

    /// Reads the range through once. `with_md5` spares another pass where the MD5 is sure to be needed.
    pub async fn of_file(file_range: FileRange, with_md5: bool) -> Result<Self> {
        compute(move || {
            let (mut checksummer, mut md5) = (Checksummer::default(), with_md5.then(Md5::new));
            file_range.scan(|slice| {
                checksummer.update(slice);
                md5.iter_mut().for_each(|md5| md5.update(slice));
            })?;
            let md5 = md5.map_or_else(OnceLock::new, |md5| OnceLock::from(<[u8; 16]>::from(md5.finalize())));
            Ok(Self {
                source: Source::File(file_range),
                checksum: checksummer.finish(),
                md5,
                needs_md5: true,
                guard: None,
            })
        })
        .await
        .map_err(stopped)?
    }

    pub(super) fn with_any_checksum(self) -> Self {
        Self { needs_md5: false, ..self }
    }

    pub fn guarded_by(self, guard: Option<Guard>) -> Self {
        Self { guard, ..self }
    }

    pub(super) async fn md5(&self) -> Result<[u8; 16]> {
        if let Some(md5) = self.md5.get() {
            return Ok(*md5);
        }
        let md5 = match &self.source {
            Source::Memory(pieces) => pieces.iter().fold(Md5::new(), Md5::chain_update),
            Source::File(file_range) => {
                let (file_range, mut md5) = (file_range.clone(), Md5::new());
                compute(move || file_range.scan(|slice| md5.update(slice)).map(|()| md5)).await.map_err(stopped)??
            }
        };
        Ok(*self.md5.get_or_init(|| md5.finalize().into()))
    }

    /// An error takes the place of the last slice if the guard objects, or if a file no longer has the checksum.
    pub(super) fn slices(&self) -> Result<BoxStream<'static, Result<Bytes>>> {
        let (expected, guard) = (self.checksum, self.guard.clone());
        let ask_guard = move || guard.as_ref().map_or(Ok(()), |guard| guard());
        if expected.size == 0 {
            ask_guard()?;
        }
        let (slices, mut reread) = match &self.source {
            Source::Memory(pieces) => {
                let cut = |piece: Bytes| {
                    (0..piece.len()).step_by(SLICE).map(move |at| Ok(piece.slice(at..piece.len().min(at + SLICE))))
                };
                (stream::iter(pieces.clone().into_iter().flat_map(cut)).boxed(), None)
            }
            Source::File(file_range) => {
                let reads = file_range.cut(SLICE).map(|slice| tokio::task::spawn_blocking(move || slice.read()));
                let slices = stream::iter(reads).buffered(2).map(|slice| Ok(slice??.into()));
                (slices.boxed(), Some(Checksummer::default()))
            }
        };
        let mut left = expected.size;
        let check = move |slice: Result<Bytes>| {
            let slice = slice?;
            left -= slice.len() as u64;
            reread.iter_mut().for_each(|reread| reread.update(&slice));
            if left == 0 {
                if reread.as_ref().is_some_and(|reread| reread.finish() != expected) {
                    return Err(Error::system("The file changed while it was sent. Run again."));
                }
                ask_guard()?;
            }
            Ok(slice)
        };
        Ok(slices.map(check).boxed())
    }

    pub(super) async fn pieces(&self) -> Result<Vec<Bytes>> {
        self.slices()?.try_collect().await
    }
}

impl FileRange {
    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Leaves the rest in `self`.
    pub fn split_to(&mut self, size: u64) -> Self {
        let front = self.range.start..self.range.start + size.min(self.size());
        self.range.start = front.end;
        Self { file: self.file.clone(), range: front }
    }

    pub fn cut(&self, size: usize) -> impl Iterator<Item = Self> + Send + use<> {
        let mut rest = self.clone();
        std::iter::from_fn(move || (rest.size() > 0).then(|| rest.split_to(size as u64)))
    }

    /// Blocks the thread.
    pub fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.size() as usize];
        self.file.read_exact_at(&mut bytes, self.range.start).map_err(unreadable)?;
        Ok(bytes)
    }

    fn scan(&self, mut visit: impl FnMut(&[u8])) -> Result<()> {
        let mut buffer = vec![0; self.size().min(SLICE as u64) as usize];
        self.cut(SLICE).try_for_each(|slice| {
            let bytes = &mut buffer[..slice.size() as usize];
            self.file.read_exact_at(bytes, slice.range.start).map(|()| visit(bytes)).map_err(unreadable)
        })
    }
}

pub fn unreadable(error: io::Error) -> Error {
    Error::system(format!("Cannot read the file: {error}. Check its permissions and its disk."))
}
