//! One object's life: it is opened, appended to, closed, and handed to the committer.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;

use super::file_transfer::{remove_staged, upload_file};
use super::key_allocator::{KeyAllocator, Slot};
use crate::destination::checkpoint::{CheckpointCounts, CheckpointId};
use crate::destination::commit::{CommittedObject, Committer, ObjectKind, StoredObject};
use crate::destination::input::StagedFile;
use crate::destination::plan::SyncPlan;
use crate::destination::services::Services;
use crate::error::Result;
use crate::format::{EncodedBatch, Framer};
use crate::memory::{KIB, SpillPool};
use crate::store::{self, Attributes, Metadata, PendingObject, StoreError, Upload, Uploader};

/// An all-or-nothing object of this size is uploaded before it is published, which keeps the moment of publishing short.
const LEAST_UPLOADED_AHEAD: u64 = 128 * KIB as u64;

pub struct ObjectFactory {
    plan: Arc<SyncPlan>,
    uploader: Arc<Uploader>,
    spill: Arc<SpillPool>,
    keys: Arc<KeyAllocator>,
    pub committer: Arc<dyn Committer>,
}

pub struct OpenObject {
    pub stream: usize,
    /// About the size that it would have if it were closed now.
    pub weight: u64,
    pub counts: CheckpointCounts,
    slot: Slot,
    metadata: Metadata,
    upload: Upload,
    framer: Framer,
}

/// An object whose last bytes are on their way.
pub struct ClosedObject {
    stream: usize,
    size: u64,
    trailer: Bytes,
    counts: CheckpointCounts,
    slot: Slot,
    metadata: Metadata,
    uploaded: BoxFuture<'static, store::Result<PendingObject>>,
}

/// Says that the committer has taken an object.
pub struct Report {
    pub stream: usize,
    /// The records or files in it.
    pub items: u64,
    pub size: u64,
    /// Empty if the object is held back.
    pub committed: Vec<CommittedObject>,
}

impl OpenObject {
    pub fn is_full(&self, target_size: u64) -> bool {
        self.weight >= target_size || self.framer.is_full()
    }
}

impl ObjectFactory {
    pub fn new(plan: &Arc<SyncPlan>, services: &Services, committer: Arc<dyn Committer>) -> Self {
        let keys = Arc::new(KeyAllocator::new(plan.clone(), services.store.clone()));
        Self { plan: plan.clone(), uploader: services.uploader.clone(), spill: services.spill.clone(), keys, committer }
    }

    pub async fn open(&self, stream: usize, partition: &str) -> Result<OpenObject> {
        let metadata = self.committer.tags_for(stream, &ObjectKind::Records).await?;
        let slot = self.keys.next_slot(stream, partition).await?;
        let attributes = Attributes { content_type: self.plan.content_type, metadata: metadata.clone() };
        let keys = &self.plan.streams[stream].keys;
        let key = keys.table.as_ref().map_or_else(|| self.keys.next_key(&slot), |table| table.new_key(partition));
        let upload = self.uploader.begin(key, attributes.into());
        let upload = if keys.has_own_keys() { upload } else { upload.if_absent(keys.base_folder()) };
        Ok(OpenObject {
            stream,
            weight: 0,
            counts: Vec::new(),
            slot,
            metadata,
            upload,
            framer: Framer::new(&self.spill),
        })
    }

    pub async fn append(
        &self,
        object: &mut OpenObject,
        batch: EncodedBatch,
        mut counts: CheckpointCounts,
    ) -> Result<()> {
        object.weight += batch.weight();
        object.counts.append(&mut counts);
        for bytes in object.framer.add(&self.plan.streams[object.stream].encoder, batch)? {
            object.upload.write(bytes).await?;
        }
        Ok(())
    }

    pub async fn close(&self, object: OpenObject, ends_stream: bool) -> Result<ClosedObject> {
        let OpenObject { stream, counts, slot, metadata, mut upload, framer, .. } = object;
        let body_size = framer.size();
        let trailer = framer.finish(&self.plan.streams[stream].encoder)?;
        let size = body_size + trailer.len() as u64;
        upload.write(trailer.clone()).await?;
        let is_for_table = self.plan.streams[stream].keys.table.is_some();
        let trailer = if is_for_table { trailer } else { Bytes::new() };
        // Objects that are held back would pile up in memory, unless their bytes wait in the bucket as parts.
        let is_held_back = self.committer.is_all_or_nothing(stream) && !is_for_table;
        let waits_in_parts = is_held_back && (!ends_stream || size >= LEAST_UPLOADED_AHEAD);
        let uploaded = if waits_in_parts { upload.in_parts() } else { upload }.close().await?;
        Ok(ClosedObject { stream, size, trailer, counts, slot, metadata, uploaded })
    }

    pub async fn hand_over(
        &self,
        ClosedObject { stream, size, trailer, counts, slot, metadata, uploaded }: ClosedObject,
    ) -> Result<Report> {
        let (mut object, keys) = (uploaded.await?, self.keys.clone());
        let publish = Box::pin(async move {
            loop {
                match object.publish().await {
                    Err(StoreError::PreconditionFailed) => object.rename(keys.next_key(&slot)),
                    published => return Ok(published.map(|()| object.key().to_owned())?),
                }
            }
        });
        self.add(StoredObject { stream, kind: ObjectKind::Records, metadata, counts, size, trailer, publish }).await
    }

    /// A file replaces any earlier version under its key. The staged file is removed once its bytes are in the bucket.
    pub async fn store_file(
        &self,
        stream: usize,
        StagedFile { path, key }: StagedFile,
        checkpoint: CheckpointId,
    ) -> Result<Report> {
        let kind = ObjectKind::File { key: key.clone() };
        let metadata = self.committer.tags_for(stream, &kind).await?;
        let attributes = Attributes { content_type: "application/octet-stream", metadata: metadata.clone() };
        let upload = self.uploader.begin(key.clone(), attributes.into());
        let upload = if self.committer.is_all_or_nothing(stream) { upload.in_parts() } else { upload };
        let (mut object, size) = upload_file(&path, upload).await?;
        let publish = Box::pin(async move { Ok(object.publish().await.map(|()| key)?) });
        let report = self
            .add(StoredObject {
                stream,
                kind,
                metadata,
                counts: vec![(checkpoint, 1)],
                size,
                trailer: Bytes::new(),
                publish,
            })
            .await?;
        remove_staged(&path).await;
        Ok(report)
    }

    async fn add(&self, object: StoredObject) -> Result<Report> {
        let (stream, items, size) = (object.stream, object.items(), object.size);
        Ok(Report { stream, items, size, committed: self.committer.add(object).await? })
    }
}
