//! The step between "stored" and "acknowledged".

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::BoxFuture;

use super::evidence::Evidence;
use crate::destination::checkpoint::CheckpointCounts;
use crate::error::Result;
use crate::store::{Metadata, Version};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Records,
    /// A transferred file, whose key a later file may take over.
    File {
        key: String,
    },
}

/// An object whose bytes are ready, and which no reader can see yet.
pub struct StoredObject {
    pub stream: usize,
    pub kind: ObjectKind,
    pub metadata: Metadata,
    pub counts: CheckpointCounts,
    pub size: u64,
    /// The end of a table's file, whose footer has the bounds of its columns. For any other object it is empty.
    pub trailer: Bytes,
    /// Makes it visible, and gives its key. Dropping this aborts its upload.
    pub publish: BoxFuture<'static, Result<String>>,
}

/// An object that counts, so that the states which cover its records may be echoed.
pub struct CommittedObject {
    pub stream: usize,
    pub key: String,
    /// 0 for a transferred file.
    pub rows: u64,
    pub size: u64,
    pub counts: CheckpointCounts,
}

impl StoredObject {
    /// The number of records or files in it.
    pub fn items(&self) -> u64 {
        self.counts.iter().map(|(_, count)| count).sum()
    }
}

#[derive(Default)]
pub struct StreamCommit {
    pub committed: Vec<CommittedObject>,
    /// The objects that the stream's new ones replace, to be given to `Committer::delete`.
    pub obsolete: Vec<(String, Version)>,
}

/// Decides when a stored object counts.
#[async_trait]
pub trait Committer: Send + Sync {
    /// Whether the stream's objects are committed only by `end_stream`. No state that covers it is echoed before that.
    fn is_all_or_nothing(&self, stream: usize) -> bool;

    /// Notes that the input has stream statuses, so that no stream can end well without its own.
    fn expect_statuses(&self);

    /// The metadata for the stream's next object.
    async fn tags_for(&self, stream: usize, kind: &ObjectKind) -> Result<Metadata>;

    /// Takes an object, and returns those that are committed as a result.
    async fn add(&self, object: StoredObject) -> Result<Vec<CommittedObject>>;

    /// Whether `add` leaves every object for `commit_added` or `end_stream`, since a commit is too costly to make for each.
    fn commits_in_batches(&self) -> bool {
        false
    }

    /// Commits the objects that were added to a stream which is not all or nothing.
    async fn commit_added(&self, _stream: usize) -> Result<Vec<CommittedObject>> {
        Ok(Vec::new())
    }

    /// How many streams may commit at a time.
    fn parallel_commits(&self) -> usize {
        4
    }

    /// Commits what was held back, if the evidence allows it. Call it once the stream has no more objects to add.
    async fn end_stream(&self, stream: usize, evidence: Evidence) -> Result<StreamCommit>;

    async fn delete(&self, obsolete: &[(String, Version)]) -> Result<()>;

    /// Called after the streams have ended, and only in a run that has succeeded.
    async fn finish(&self) -> Result<()> {
        Ok(())
    }

    /// Called last in every run. It removes what is stored and can never be committed.
    async fn discard(&self) {}
}
