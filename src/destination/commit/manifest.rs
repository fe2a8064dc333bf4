//! Lists what a run adds and deletes in manifests, for loaders to follow. `docs/sync.md` shows their format.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;

use super::committer::{CommittedObject, Committer, ObjectKind, StoredObject, StreamCommit};
use super::evidence::Evidence;
use crate::destination::plan::SyncPlan;
use crate::error::Result;
use crate::store::{Attributes, Metadata, Payload, Precondition, Store, StoreError, Version};

const VERSION: u32 = 1;

/// An object counts once `inner` has committed it and a manifest lists it.
pub struct ManifestCommitter {
    inner: Arc<dyn Committer>,
    plan: Arc<SyncPlan>,
    store: Arc<dyn Store>,
    /// Ends with `/`.
    folder: String,
    /// Gathers changes while the manifest before is being stored.
    next: Mutex<Draft>,
    writer: tokio::sync::Mutex<Writer>,
}

#[derive(Default)]
struct Draft {
    /// How many of the run's manifests come before it.
    number: u64,
    /// By stream.
    changes: BTreeMap<usize, Changes>,
    is_last: bool,
}

#[derive(Default)]
struct Changes {
    added: Vec<Added>,
    deleted: Vec<String>,
}

#[derive(Serialize)]
struct Added {
    key: String,
    rows: u64,
    bytes: u64,
}

#[derive(Default)]
struct Writer {
    stored: u64,
    /// The key and content of the manifest that is being stored. If its caller fails or is cancelled, the next one
    /// stores it under the same key, so that nothing is left out or listed twice.
    in_flight: Option<(String, Payload)>,
    last_time: DateTime<Utc>,
}

impl ManifestCommitter {
    pub fn new(inner: Arc<dyn Committer>, plan: Arc<SyncPlan>, store: Arc<dyn Store>, folder: String) -> Self {
        Self { inner, plan, store, folder, next: Mutex::default(), writer: Default::default() }
    }

    async fn list(&self, stream: usize, added: &[CommittedObject], deleted: &[(String, Version)]) -> Result<()> {
        if added.is_empty() && deleted.is_empty() {
            return Ok(());
        }
        let added = added.iter().map(|object| Added { key: object.key.clone(), rows: object.rows, bytes: object.size });
        self.store_with(|draft| {
            let changes = draft.changes.entry(stream).or_default();
            changes.added.extend(added);
            changes.deleted.extend(deleted.iter().map(|(key, _)| key.clone()));
        })
        .await
    }

    /// Changes the next manifest, and returns once that is stored.
    async fn store_with(&self, change: impl FnOnce(&mut Draft)) -> Result<()> {
        let number = {
            let mut draft = self.next.lock();
            change(&mut draft);
            draft.number
        };
        let attributes = Attributes { content_type: "application/json", metadata: Metadata::new() };
        let Writer { stored, in_flight, last_time } = &mut *self.writer.lock().await;
        while *stored <= number {
            let (key, payload) = in_flight.get_or_insert_with(|| {
                // Within a run, the names sort in order even if the clock is set back.
                *last_time = Utc::now().max(*last_time + TimeDelta::microseconds(1));
                let draft =
                    std::mem::replace(&mut *self.next.lock(), Draft { number: *stored + 1, ..Draft::default() });
                (self.key(*last_time), Payload::new(vec![self.render(draft).into()]))
            });
            match self.store.put(key, &attributes, payload, &Precondition::Absent).await {
                // The key is random, so only an earlier try can have taken it.
                Ok(_) | Err(StoreError::PreconditionFailed) => (*stored, *in_flight) = (*stored + 1, None),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    fn key(&self, time: DateTime<Utc>) -> String {
        format!(
            "{}{}-{:016x}.json",
            self.folder,
            time.format("%Y%m%dT%H%M%S%.6fZ"),
            uuid::Uuid::new_v4().as_u64_pair().1
        )
    }

    fn render(&self, Draft { changes, is_last, .. }: Draft) -> String {
        let entry = |(stream, Changes { mut added, mut deleted }): (usize, Changes)| {
            let name = &self.plan.streams[stream].destination_name;
            added.sort_unstable_by(|a, b| a.key.cmp(&b.key));
            deleted.sort_unstable();
            json!({"namespace": name.namespace_if_any(), "name": name.name, "added": added, "deleted": deleted})
        };
        let streams: Vec<_> = changes.into_iter().map(entry).collect();
        format!(
            "{}\n",
            json!({"version": VERSION, "sync_id": self.plan.sync_id, "finished": is_last, "streams": streams})
        )
    }
}

#[async_trait]
impl Committer for ManifestCommitter {
    fn is_all_or_nothing(&self, stream: usize) -> bool {
        self.inner.is_all_or_nothing(stream)
    }

    fn expect_statuses(&self) {
        self.inner.expect_statuses();
    }

    async fn tags_for(&self, stream: usize, kind: &ObjectKind) -> Result<Metadata> {
        self.inner.tags_for(stream, kind).await
    }

    async fn add(&self, object: StoredObject) -> Result<Vec<CommittedObject>> {
        let stream = object.stream;
        let committed = self.inner.add(object).await?;
        self.list(stream, &committed, &[]).await.map(|()| committed)
    }

    async fn end_stream(&self, stream: usize, evidence: Evidence) -> Result<StreamCommit> {
        let commit = self.inner.end_stream(stream, evidence).await?;
        self.list(stream, &commit.committed, &commit.obsolete).await.map(|()| commit)
    }

    async fn delete(&self, obsolete: &[(String, Version)]) -> Result<()> {
        self.inner.delete(obsolete).await
    }

    async fn finish(&self) -> Result<()> {
        self.inner.finish().await?;
        self.store_with(|draft| draft.is_last = true).await
    }
}
