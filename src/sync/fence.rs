//! Keeps a run that has lost its lease from publishing or deleting anything.

use std::future::poll_fn;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;

use super::lease::Lease;
use crate::destination::commit::{CommittedObject, Committer, Evidence, ObjectKind, StoredObject, StreamCommit};
use crate::error::Result;
use crate::store::{Metadata, Version};

pub struct FencedCommitter {
    pub inner: Arc<dyn Committer>,
    pub lease: Arc<Lease>,
}

impl FencedCommitter {
    /// Checks the lease each time that `work` goes on, and so before each of its requests and retries.
    async fn while_held<T>(&self, mut work: BoxFuture<'_, Result<T>>) -> Result<T> {
        poll_fn(|context| {
            self.lease.ensure_held()?;
            work.as_mut().poll(context)
        })
        .await
    }
}

#[async_trait]
impl Committer for FencedCommitter {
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
        self.while_held(self.inner.add(object)).await
    }

    fn commits_in_batches(&self) -> bool {
        self.inner.commits_in_batches()
    }

    async fn commit_added(&self, stream: usize) -> Result<Vec<CommittedObject>> {
        self.while_held(self.inner.commit_added(stream)).await
    }

    fn parallel_commits(&self) -> usize {
        self.inner.parallel_commits()
    }

    async fn end_stream(&self, stream: usize, evidence: Evidence) -> Result<StreamCommit> {
        self.while_held(self.inner.end_stream(stream, evidence)).await
    }

    async fn delete(&self, obsolete: &[(String, Version)]) -> Result<()> {
        self.while_held(self.inner.delete(obsolete)).await
    }

    async fn finish(&self) -> Result<()> {
        self.while_held(self.inner.finish()).await
    }

    /// It touches only the run's own objects, which nothing else knows of.
    async fn discard(&self) {
        self.inner.discard().await;
    }
}
