//! Writes an object of unknown size: in one request if it stays small, and otherwise in parallel parts.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio::task::{JoinError, JoinSet};
use tokio_util::task::TaskTracker;

use super::{Attributes, FileRange, Guard, Part, Payload, Store, UploadId, stopped};
use crate::error::{Error, Result};
use crate::memory::{ByteSemaphore, FrozenBuffer, KIB, MIB, Permit, SpillBuffer, SpillPool};

/// The least that GCS allows, which gives the most connections for the memory.
pub const LEAST_PART_SIZE: usize = 5 * MIB;
/// Doubling the size this often fits GCS's largest object into its 10,000 parts.
const PARTS_PER_DOUBLING: u32 = 1000;
/// A part that is read from a file costs no memory, but all of it is sent again after a fault.
const LARGEST_FILE_PART: u64 = 40 * MIB as u64;
const MAX_PARTS: u64 = 10_000;
/// What a small request is charged, which bounds the number of connections.
const LEAST_CHARGE: usize = 512 * KIB;
const ABORT_PATIENCE: Duration = Duration::from_secs(10);

type Started = Shared<BoxFuture<'static, Result<Arc<OpenUpload>>>>;

/// What all uploads share.
pub struct Uploader {
    pub store: Arc<dyn Store>,
    spill: Arc<SpillPool>,
    in_flight: ByteSemaphore,
    /// Requests that must outlive the upload that they were made for.
    housekeeping: TaskTracker,
    open_uploads: AtomicUsize,
}

/// Dropping it aborts what was sent.
pub struct Upload {
    uploader: Arc<Uploader>,
    key: String,
    attributes: Arc<Attributes>,
    buffer: SpillBuffer,
    started: Option<Started>,
    part_count: u32,
    sent: u64,
    sending: JoinSet<Result<Part>>,
    parts: Vec<Part>,
    guard: Option<Guard>,
}

/// A multipart upload. It is aborted when its last holder lets go, unless it was completed.
struct OpenUpload {
    uploader: Arc<Uploader>,
    id: UploadId,
    completed: AtomicBool,
}

impl From<JoinError> for Error {
    fn from(error: JoinError) -> Self {
        stopped(error)
    }
}

impl Uploader {
    /// `in_flight` bounds the bytes of all requests under way.
    pub fn new(store: Arc<dyn Store>, spill: Arc<SpillPool>, in_flight: usize) -> Arc<Self> {
        let (in_flight, housekeeping) = (ByteSemaphore::new(in_flight), TaskTracker::new());
        Arc::new(Self { store, spill, in_flight, housekeeping, open_uploads: AtomicUsize::new(0) })
    }

    pub fn begin(self: &Arc<Self>, key: String, attributes: Arc<Attributes>) -> Upload {
        let (buffer, sending) = (SpillBuffer::new(&self.spill), JoinSet::new());
        Upload {
            uploader: self.clone(),
            key,
            attributes,
            buffer,
            started: None,
            part_count: 0,
            sent: 0,
            sending,
            parts: Vec::new(),
            guard: None,
        }
    }

    /// Waits for the aborts of dropped uploads. Returns a warning if some could not be aborted.
    pub async fn settle(&self) -> Option<String> {
        self.housekeeping.close();
        let _ = tokio::time::timeout(ABORT_PATIENCE, self.housekeeping.wait()).await;
        let left_open = self.open_uploads.load(Relaxed);
        (left_open > 0).then(|| {
            format!(
                "{left_open} unfinished upload(s) could not be aborted, and GCS bills their parts. Grant \
                 storage.multipartUploads.abort, and give the bucket an AbortIncompleteMultipartUpload lifecycle rule."
            )
        })
    }
}

impl Upload {
    /// Waits while too much is in flight.
    pub async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        loop {
            let part_size = LEAST_PART_SIZE << (self.part_count / PARTS_PER_DOUBLING);
            self.buffer.push(bytes.split_to(bytes.len().min(part_size - self.buffer.len())));
            if bytes.is_empty() {
                return Ok(());
            }
            self.send_part().await?;
        }
    }

    /// Sends a whole file, in place of any `write`, as parts for this many connections that read it as they go.
    pub async fn write_file(&mut self, mut rest: FileRange, connections: usize) -> Result<()> {
        let least = rest.size().div_ceil(MAX_PARTS).max(LEAST_PART_SIZE as u64);
        while rest.size() > 0 {
            // Parts start and end small, so that every connection starts soon and all end together.
            let size = (self.sent.min(rest.size()) / connections as u64).min(LARGEST_FILE_PART).max(least);
            let (part, room) = (rest.split_to(size), self.uploader.in_flight.acquire(LEAST_PART_SIZE).await);
            self.spawn_part(part.size(), room, Payload::of_file(part, false))?;
        }
        Ok(())
    }

    /// Waits for room, and returns the rest of the work, which ends when the object is stored.
    pub async fn finish(mut self) -> Result<BoxFuture<'static, Result<()>>> {
        let Some(started) = self.started.clone() else {
            let (bytes, room) = self.take_buffer().await;
            return Ok(Box::pin(async move {
                let _room = room;
                let payload = Payload::new(bytes.into_pieces()?).only_if(self.guard);
                self.uploader.store.put(&self.key, &self.attributes, &payload).await
            }));
        };
        if !self.buffer.is_empty() || self.part_count == 0 {
            self.send_part().await?;
        }
        Ok(Box::pin(async move {
            while let Some(part) = self.sending.join_next().await {
                self.parts.push(part??);
            }
            self.parts.sort_unstable_by_key(|part| part.number);
            let upload = started.await?;
            self.guard.map_or(Ok(()), |guard| guard())?;
            self.uploader.store.complete_upload(&upload.id, &self.parts).await?;
            upload.completed.store(true, Relaxed);
            Ok(())
        }))
    }

    /// Makes it a multipart upload, however small it stays.
    pub fn in_parts(mut self) -> Self {
        drop(self.started());
        self
    }

    /// As `in_parts`, but learns whether the store allows that before any byte is taken.
    pub async fn open(mut self) -> Result<Self> {
        self.started().await?;
        Ok(self)
    }

    pub fn only_if(self, guard: Guard) -> Self {
        Self { guard: Some(guard), ..self }
    }

    async fn take_buffer(&mut self) -> (FrozenBuffer, Permit) {
        let room = self.uploader.in_flight.acquire(self.buffer.len().max(LEAST_CHARGE)).await;
        (self.buffer.take(), room)
    }

    async fn send_part(&mut self) -> Result<()> {
        // Started now, so that its round trip overlaps the wait for room.
        drop(self.started());
        let size = self.buffer.len() as u64;
        let (bytes, room) = self.take_buffer().await;
        self.spawn_part(size, room, async { Ok(Payload::new(bytes.into_pieces()?)) })
    }

    fn spawn_part(
        &mut self,
        size: u64,
        room: Permit,
        payload: impl Future<Output = Result<Payload>> + Send + 'static,
    ) -> Result<()> {
        let (started, offset) = (self.started(), self.sent);
        self.sent += size;
        self.part_count += 1;
        while let Some(part) = self.sending.try_join_next() {
            self.parts.push(part??);
        }
        let number = self.part_count;
        let send = async move {
            let _room = room;
            let payload = payload.await?;
            let upload = started.await?;
            upload.uploader.store.put_part(&upload.id, number, offset, &payload).await
        };
        // Tracked, so that `settle` also waits for a cancelled part to let go of its upload.
        self.sending.spawn(self.uploader.housekeeping.track_future(send));
        Ok(())
    }

    fn started(&mut self) -> Started {
        let started = self.started.take().unwrap_or_else(|| self.start());
        self.started.insert(started).clone()
    }

    /// The request is never cancelled, since its reply holds the only handle by which the upload can be aborted.
    fn start(&self) -> Started {
        let (uploader, key, attributes) = (self.uploader.clone(), self.key.clone(), self.attributes.clone());
        let (sender, receiver) = tokio::sync::oneshot::channel();
        self.uploader.housekeeping.spawn(async move {
            let started = uploader.store.start_upload(&key, &attributes).await;
            let _ = sender.send(started.map(|id| {
                uploader.open_uploads.fetch_add(1, Relaxed);
                Arc::new(OpenUpload { uploader, id, completed: AtomicBool::new(false) })
            }));
        });
        receiver.map(|started| started.map_err(stopped)?).boxed().shared()
    }
}

impl Drop for OpenUpload {
    fn drop(&mut self) {
        let (uploader, id, completed) = (self.uploader.clone(), self.id.clone(), self.completed.load(Relaxed));
        self.uploader.housekeeping.spawn(async move {
            if completed || uploader.store.abort_upload(&id).await.is_ok() {
                uploader.open_uploads.fetch_sub(1, Relaxed);
            }
        });
    }
}
