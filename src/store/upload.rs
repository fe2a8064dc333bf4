//! Writes an object of unknown size: in one request if it stays small, and otherwise in parallel parts.
//!
//! Sending the bytes and publishing the object are separate steps, so that a caller can hold the second one back.

use std::sync::Arc;

use bytes::Bytes;
use chrono::{TimeDelta, Utc};
use futures_util::future::BoxFuture;
use tokio::task::JoinSet;
use uuid::Uuid;

use super::error::Result;
use super::interface::{Attributes, Entry, Part, Precondition, Store};
use super::listing::Listing;
use super::multipart::{Cleanup, MultipartUpload, Started};
use super::payload::{FileRange, Guard, Payload};
use crate::memory::{ByteSemaphore, KIB, MIB, Permit, SpillBuffer, SpillPool};

/// The least that GCS allows, which gives the most connections for the memory.
/// <https://cloud.google.com/storage/docs/xml-api/put-object-multipart>
pub const LEAST_PART_SIZE: usize = 5 * MIB;
const MAX_PARTS: u64 = 10_000;
/// Doubling the part size after this many parts fits GCS's largest object into `MAX_PARTS`.
const PARTS_PER_DOUBLING: u32 = 1000;
/// A part that is read from a file costs no memory, but all of it is sent again after a fault.
const LARGEST_FILE_PART: u64 = 40 * MIB as u64;
/// A small request counts as this many bytes in flight, which bounds the number of connections.
const LEAST_CHARGE: usize = 512 * KIB;
/// Readers pass over folders whose names start with a dot.
const TEMPORARY_FOLDER: &str = ".uploads/";
/// A temporary object is needed only while it is copied, and a request is retried for five minutes.
const TEMPORARY_LIFETIME: TimeDelta = TimeDelta::minutes(30);

/// What all uploads share.
pub struct Uploader {
    pub store: Arc<dyn Store>,
    spill: Arc<SpillPool>,
    in_flight: ByteSemaphore,
    cleanup: Arc<Cleanup>,
}

/// An object that is being written. Dropping it aborts what was sent.
pub struct Upload {
    target: Target,
    buffer: SpillBuffer,
    started: Option<Started>,
    part_count: u32,
    sent: u64,
    sending: JoinSet<Result<Part>>,
    parts: Vec<Part>,
}

/// A whole object that no reader can see yet. Dropping it aborts what was sent.
pub struct PendingObject {
    target: Target,
    content: Content,
}

struct Target {
    uploader: Arc<Uploader>,
    key: String,
    attributes: Arc<Attributes>,
    /// Set if the key must be free: where the parts are put together before they are copied to it.
    temporary_key: Option<String>,
    guard: Option<Guard>,
}

enum Content {
    /// Small enough to be sent by the request that publishes it.
    Buffered(SpillBuffer),
    /// That request was made, and may have to be made again for another key.
    Sending(Payload, #[expect(dead_code, reason = "held for its drop")] Permit),
    Parts(Arc<MultipartUpload>, Vec<Part>),
}

impl Uploader {
    /// `in_flight` bounds the bytes of all requests under way.
    pub fn new(store: Arc<dyn Store>, spill: Arc<SpillPool>, in_flight: usize) -> Arc<Self> {
        Arc::new(Self { store, spill, in_flight: ByteSemaphore::new(in_flight), cleanup: Arc::default() })
    }

    /// Begins an object that replaces any other under its key, unless `if_absent` is called.
    pub fn begin(self: &Arc<Self>, key: String, attributes: Arc<Attributes>) -> Upload {
        Upload {
            target: Target { uploader: self.clone(), key, attributes, temporary_key: None, guard: None },
            buffer: SpillBuffer::new(&self.spill),
            started: None,
            part_count: 0,
            sent: 0,
            sending: JoinSet::new(),
            parts: Vec::new(),
        }
    }

    /// Deletes the temporary objects that killed runs left under a folder that was given to `Upload::if_absent`.
    pub async fn sweep(&self, folder: &str) -> Result<()> {
        let prefix = format!("{folder}{TEMPORARY_FOLDER}");
        let is_left_over = |entry: &&Entry| {
            entry.key.strip_prefix(&prefix).is_some_and(|name| Uuid::try_parse(name).is_ok())
                && entry.modified.is_some_and(|time| Utc::now() - time > TEMPORARY_LIFETIME)
        };
        let mut listing = Listing::new(&*self.store, &prefix);
        while let Some(entries) = listing.next_entries().await? {
            for entry in entries.iter().filter(is_left_over) {
                self.store.delete(&entry.key).await?;
            }
        }
        Ok(())
    }

    /// Waits until dropped uploads are cleaned up. Returns a warning if some could not be.
    pub async fn settle(&self) -> Option<String> {
        let remaining = self.cleanup.finish().await;
        (remaining > 0).then(|| {
            format!(
                "{remaining} upload(s) could not be aborted or cleaned up, and GCS bills what they stored. Grant \
                 storage.multipartUploads.abort and storage.objects.delete, and give the bucket an \
                 AbortIncompleteMultipartUpload lifecycle rule."
            )
        })
    }
}

impl Upload {
    /// Makes publishing fail with `PreconditionFailed` if the key is taken. Call it before any other method.
    ///
    /// GCS ignores preconditions on multipart uploads, so one is completed in a subfolder of `folder` and then copied.
    pub fn if_absent(mut self, folder: &str) -> Self {
        self.target.temporary_key = Some(format!("{folder}{TEMPORARY_FOLDER}{}", Uuid::new_v4().simple()));
        self
    }

    pub fn guarded_by(mut self, guard: Guard) -> Self {
        self.target.guard = Some(guard);
        self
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

    /// Waits while too much is in flight.
    pub async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        let is_huge = bytes.len() > LEAST_PART_SIZE;
        loop {
            let part_size = LEAST_PART_SIZE << (self.part_count / PARTS_PER_DOUBLING);
            let front = bytes.split_to(bytes.len().min(part_size - self.buffer.len()));
            // A slice would keep all of a huge record's memory until this part is sent, which may be minutes away.
            if is_huge {
                self.buffer.copy(&front)
            } else {
                self.buffer.push(front)
            }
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
            let (part, permit) = (rest.split_to(size), self.target.permit(LEAST_PART_SIZE).await);
            self.spawn_part(part.size(), permit, Payload::of_file(part, false))?;
        }
        Ok(())
    }

    /// Returns once the last part is on its way. The future that it returns ends when every part has arrived.
    pub async fn close(mut self) -> Result<BoxFuture<'static, Result<PendingObject>>> {
        let Some(started) = self.started.clone() else {
            let object = PendingObject { target: self.target, content: Content::Buffered(self.buffer) };
            return Ok(Box::pin(std::future::ready(Ok(object))));
        };
        if !self.buffer.is_empty() || self.part_count == 0 {
            self.send_part().await?;
        }
        Ok(Box::pin(async move {
            while let Some(part) = self.sending.join_next().await {
                self.parts.push(part??);
            }
            self.parts.sort_unstable_by_key(|part| part.number);
            Ok(PendingObject { target: self.target, content: Content::Parts(started.await?, self.parts) })
        }))
    }

    /// Closes and publishes the object.
    pub async fn finish(self) -> Result<()> {
        self.close().await?.await?.publish().await
    }

    async fn send_part(&mut self) -> Result<()> {
        // Started now, so that its round trip overlaps the wait for a permit.
        drop(self.started());
        let permit = self.target.permit(self.buffer.len()).await;
        let bytes = self.buffer.take();
        self.spawn_part(bytes.size() as u64, permit, async { Ok(Payload::new(bytes.into_pieces()?)) })
    }

    fn spawn_part(
        &mut self,
        size: u64,
        permit: Permit,
        payload: impl Future<Output = crate::error::Result<Payload>> + Send + 'static,
    ) -> Result<()> {
        let (started, offset) = (self.started(), self.sent);
        self.sent += size;
        self.part_count += 1;
        while let Some(part) = self.sending.try_join_next() {
            self.parts.push(part??);
        }
        let (number, store) = (self.part_count, self.target.uploader.store.clone());
        let send = async move {
            let _permit = permit;
            let payload = payload.await?;
            let upload = started.await?;
            store.put_part(&upload.id, number, offset, &payload).await
        };
        // Tracked, so that `settle` also waits for a cancelled part to let go of its upload.
        self.sending.spawn(self.target.uploader.cleanup.tasks.track_future(send));
        Ok(())
    }

    fn started(&mut self) -> Started {
        let Target { uploader, key, attributes, temporary_key, .. } = &self.target;
        let start = || {
            let key = temporary_key.as_ref().unwrap_or(key).clone();
            let (store, cleanup) = (uploader.store.clone(), uploader.cleanup.clone());
            MultipartUpload::start(store, cleanup, key, attributes.clone(), temporary_key.is_some())
        };
        self.started.get_or_insert_with(start).clone()
    }
}

impl Target {
    async fn permit(&self, bytes: usize) -> Permit {
        self.uploader.in_flight.acquire(bytes.max(LEAST_CHARGE)).await
    }
}

impl PendingObject {
    /// Makes the object visible, whole and at once.
    pub async fn publish(&mut self) -> Result<()> {
        let Target { uploader, key, attributes, temporary_key, guard } = &self.target;
        loop {
            match &mut self.content {
                Content::Buffered(buffer) => {
                    let permit = self.target.permit(buffer.len()).await;
                    let payload =
                        Payload::new(buffer.take().into_pieces()?).with_any_checksum().guarded_by(guard.clone());
                    self.content = Content::Sending(payload, permit);
                }
                Content::Sending(payload, _) => {
                    let only_if = if temporary_key.is_some() { Precondition::Absent } else { Precondition::None };
                    return uploader.store.put(key, attributes, payload, &only_if).await.map(drop);
                }
                Content::Parts(upload, parts) => {
                    let ask_guard = || guard.as_ref().map_or(Ok(()), |guard| guard());
                    ask_guard()?;
                    upload.complete(parts).await?;
                    if temporary_key.is_some() {
                        ask_guard()?;
                        uploader.store.copy_if_absent(&upload.id, attributes, key).await?;
                    }
                    return Ok(());
                }
            }
        }
    }

    pub fn key(&self) -> &str {
        &self.target.key
    }

    /// Gives an `if_absent` object another key to try.
    pub fn rename(&mut self, key: String) {
        self.target.key = key;
    }
}
