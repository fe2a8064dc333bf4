//! One listed version of an object, and the requests for its bytes.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::coverage::Coverage;
use super::stop::unless_stopped;
use crate::error::{Error, Result};
use crate::store::{Entry, ObjectInfo, Store, read_exactly, replaced};

/// A request that is under way. Dropping it cancels the request.
pub(super) type Download = AbortOnDropHandle<Result<Bytes>>;

pub struct Object {
    pub entry: Arc<Entry>,
    /// As `gs://bucket/name`.
    pub uri: String,
    store: Arc<dyn Store>,
    runtime: Handle,
    stop: CancellationToken,
    has_started: AtomicBool,
    /// Known once the first request has finished.
    headers: OnceLock<Headers>,
    coverage: Mutex<Coverage>,
    /// Libraries wrap or hide the errors of what they read from, so a failed download is also kept here.
    failure: OnceLock<Error>,
}

/// What a listing does not tell.
struct Headers {
    /// `None` if the store has none, or has already compared it.
    crc32c: Option<u32>,
    is_gzip_encoded: bool,
}

impl Object {
    /// Its downloads are given up soon after `stop` is cancelled.
    pub fn new(store: &Arc<dyn Store>, bucket: &str, entry: &Arc<Entry>, stop: &CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            entry: entry.clone(),
            uri: format!("gs://{bucket}/{}", entry.key),
            store: store.clone(),
            runtime: Handle::current(),
            stop: stop.clone(),
            has_started: AtomicBool::new(false),
            headers: OnceLock::new(),
            coverage: Mutex::default(),
            failure: OnceLock::new(),
        })
    }

    /// Names the file in an error. If a download failed, that is reported in place of what a format made of it.
    pub fn explain(&self, label: &str, error: Error) -> Error {
        let Error { failure, message } = self.failure.get().cloned().unwrap_or(error);
        Error { failure, message: format!("Cannot read {label}: {message}") }
    }

    /// Fails if any download has failed, even one whose error a library swallowed.
    pub(super) fn ensure_intact(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    pub(super) fn is_gzip_encoded(&self) -> bool {
        self.headers.get().is_some_and(|headers| headers.is_gzip_encoded)
    }

    /// The ranges that must still be downloaded before the object's CRC32C can be compared.
    pub(super) fn unverified(&self) -> Vec<Range<u64>> {
        self.crc32c().map_or_else(Vec::new, |_| self.coverage.lock().gaps(self.entry.size))
    }

    pub(super) fn start(self: &Arc<Self>, range: Range<u64>) -> Download {
        let is_first = !self.has_started.swap(true, Relaxed);
        AbortOnDropHandle::new(self.runtime.spawn(self.clone().download(range, is_first)))
    }

    /// Waits for the range at `offset`. The range that completes the object fails if the CRC32C is wrong.
    pub(super) fn finish(&self, offset: u64, download: Download) -> Result<Bytes> {
        let bytes = self.runtime.block_on(unless_stopped(&self.stop, async { download.await? }));
        let verified = bytes.and_then(|bytes| self.verify(offset, &bytes).map(|()| bytes));
        verified.inspect_err(|error| drop(self.failure.set(error.clone())))
    }

    fn crc32c(&self) -> Option<u32> {
        self.headers.get()?.crc32c
    }

    fn verify(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let Some(expected) = self.crc32c() else { return Ok(()) };
        let mut coverage = self.coverage.lock();
        coverage.add(offset, bytes);
        match coverage.checksum(self.entry.size) {
            Some(whole) if whole.crc32c != expected => {
                Err(Error::transient("its download does not match its CRC32C. Run again."))
            }
            _ => Ok(()),
        }
    }

    async fn download(self: Arc<Self>, range: Range<u64>, is_first: bool) -> Result<Bytes> {
        let (store, key, version) = (&*self.store, &self.entry.key, &self.entry.version());
        let (info, bytes) = if range == (0..self.entry.size) {
            let whole = store.read_whole(key, Some(version)).await?;
            let (info, bytes) = whole.filter(|(_, bytes)| bytes.len() as u64 == range.end).ok_or_else(replaced)?;
            (Some(ObjectInfo { crc32c: None, ..info }), bytes)
        } else {
            // GCS leaves the checksum out of the reply to a ranged request, so a HEAD goes along with the first.
            let info = async { Ok(if is_first { store.head(key).await? } else { None }) };
            tokio::try_join!(info, read_exactly(store, key, version, range))?
        };
        if let Some(ObjectInfo { crc32c, is_gzip_encoded, .. }) = info {
            self.headers.get_or_init(|| Headers { crc32c, is_gzip_encoded });
        }
        Ok(bytes)
    }
}
