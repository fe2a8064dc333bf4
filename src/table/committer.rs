//! Commits a run's files to its tables: a file counts once a snapshot has it.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt, stream};
use iceberg::spec::{DataContentType, DataFile};
use parking_lot::Mutex;
use parquet::file::metadata::ParquetMetaDataReader;

use super::catalog::Head;
use super::commit::{Intent, Replacement, RunFiles, StreamTable, commit, publish, stage};
use super::errors::unreadable_data;
use super::files::{FileKind, describe, parse_name};
use super::rules::Rules;
use super::schema::{Evolution, Ids};
use super::snapshot::Draft;
use super::upkeep::{compact, delete_orphans, needs_compaction};
use crate::destination::commit::{
    CommittedObject, Committer, DeletePolicy, Evidence, ObjectKind, StoredObject, StreamCommit, warn_of_skipped_stream,
};
use crate::error::{Error, Result};
use crate::protocol::output;
use crate::runtime::stopped;
use crate::store::{Metadata, Version};

/// A commit is a chain of small requests, so many tables take turns on the link.
pub const PARALLEL_TABLES: usize = 32;

pub struct TableCommitter {
    /// By stream.
    pub tables: Vec<TableWriter>,
}

pub struct TableWriter {
    target: Arc<StreamTable>,
    rules: Arc<Rules>,
    /// The files that are stored, and that no commit has begun with.
    added: Mutex<Vec<(Arc<DataFile>, CommittedObject)>>,
    /// Held for the length of a commit.
    state: tokio::sync::Mutex<State>,
}

struct State {
    head: Arc<Head>,
    files: RunFiles,
    has_made_snapshot: bool,
    /// Set once a commit has failed or was cut short. It may have been made, so its files must not be sent again.
    failure: Option<Error>,
}

#[derive(Clone, Copy)]
enum Step {
    Stage,
    Publish(Replacement),
}

impl TableWriter {
    pub fn new(target: Arc<StreamTable>, rules: Arc<Rules>, head: Arc<Head>) -> Self {
        let state = State { head, files: RunFiles::default(), has_made_snapshot: false, failure: None };
        Self { target, rules, added: Mutex::default(), state: state.into() }
    }

    async fn commit(&self, step: Step) -> Result<Vec<CommittedObject>> {
        let State { head, files, has_made_snapshot, failure } = &mut *self.state.lock().await;
        if let Some(error) = failure.clone() {
            return Err(error);
        }
        *failure = Some(stopped(()));
        let mut added = std::mem::take(&mut *self.added.lock());
        added.sort_by(|(a, _), (b, _)| a.file_path().cmp(b.file_path()));
        let objects;
        (files.uncommitted, objects) = added.into_iter().unzip();
        let (target, run) = (&*self.target, &*files);
        let build = |head: Arc<Head>| match step {
            Step::Stage => async move { stage(target, run, &head).await }.boxed(),
            Step::Publish(replacement) => async move { publish(target, run, &head, replacement).await }.boxed(),
        };
        *has_made_snapshot |=
            commit(&target.table, head, &build).await.inspect_err(|error| *failure = Some(error.clone()))?;
        if !target.table.warehouse.catalog.can_reuse_column_names() {
            commit(&target.table, head, &|head| std::future::ready(restore_names(&head)).boxed()).await?;
        }
        let is_tombstones =
            |file: &Arc<DataFile>| parse_name(file.file_path()).is_some_and(|(_, kind)| kind == FileKind::Tombstones);
        match step {
            Step::Stage => files.staged.append(&mut files.uncommitted),
            Step::Publish(_) => files.applied_tombstones.extend(files.uncommitted.drain(..).filter(is_tombstones)),
        }
        *failure = None;
        Ok(objects)
    }

    /// The rows are safe by now, so a failure is only a warning.
    async fn keep_up(&self) {
        let (State { head, has_made_snapshot, failure: None, .. }, table) =
            (&mut *self.state.lock().await, &self.target.table)
        else {
            return;
        };
        let compacting = async {
            if *has_made_snapshot && needs_compaction(table, head).await? {
                commit(table, head, &|head| async move { compact(table, &head).await }.boxed()).await?;
            }
            Ok::<_, Error>(())
        };
        let compacted = compacting.await;
        let (swept, removed) =
            tokio::join!(delete_orphans(table, head), table.warehouse.catalog.remove_old_versions(&table.name));
        if let Err(error) = compacted.and(swept).and(removed) {
            output::warn(&format!(
                "Table `{}` has its rows, but some upkeep is left for a later sync. {error}",
                table.name
            ));
        }
        table.manifests.keep_only(None);
    }

    async fn discard(&self) {
        // A commit that was cut short has stopped once its lock is free.
        let (_stopped, table) = (self.state.lock().await, &self.target.table);
        if let Err(error) = table.storage.delete(table.new_files.take_uncommitted()).await {
            output::warn(&format!(
                "Some unused files of table `{}` are left for a later sync to delete. {error}",
                table.name
            ));
        }
    }
}

/// Gives changed columns their names back.
fn restore_names(head: &Head) -> Result<Draft> {
    let mut evolution = Evolution::new(&head.metadata, std::iter::empty());
    evolution.merge(&evolution.fields.clone(), &Ids::new(), false);
    Draft::of(head).set_columns(&evolution.fields)
}

#[async_trait]
impl Committer for TableCommitter {
    fn is_all_or_nothing(&self, stream: usize) -> bool {
        matches!(self.tables[stream].target.intent, Intent::Overwrite { .. })
    }

    fn expect_statuses(&self) {}

    async fn tags_for(&self, _stream: usize, kind: &ObjectKind) -> Result<Metadata> {
        match kind {
            ObjectKind::Records => Ok(Metadata::new()),
            ObjectKind::File { .. } => Err(no_files()),
        }
    }

    async fn add(&self, object: StoredObject) -> Result<Vec<CommittedObject>> {
        let (rows, StoredObject { stream, counts, size, trailer, publish, .. }) = (object.items(), object);
        // No reader looks for a file that no snapshot names, so it can be visible at once.
        let (key, TableWriter { target, rules, added, .. }) = (publish.await?, &self.tables[stream]);
        let footer = ParquetMetaDataReader::new().parse_and_finish(&trailer)?;
        let (uri, partition) =
            (target.table.storage.uri(&key), rules.take_partition(&key).ok_or_else(unreadable_data)?);
        let file = describe(uri, size, &footer, &target.schema, DataContentType::Data, partition)?;
        added.lock().push((file.into(), CommittedObject { stream, key, rows, size, counts }));
        Ok(Vec::new())
    }

    fn commits_in_batches(&self) -> bool {
        true
    }

    fn parallel_commits(&self) -> usize {
        PARALLEL_TABLES
    }

    async fn commit_added(&self, stream: usize) -> Result<Vec<CommittedObject>> {
        match self.tables[stream].target.intent {
            _ if self.tables[stream].added.lock().is_empty() => Ok(Vec::new()),
            Intent::Keep { .. } => self.tables[stream].commit(Step::Publish(Replacement::Nothing)).await,
            Intent::Refresh { .. } => self.tables[stream].commit(Step::Stage).await,
            Intent::Overwrite { .. } => Ok(Vec::new()),
        }
    }

    async fn end_stream(&self, stream: usize, evidence: Evidence) -> Result<StreamCommit> {
        let writer = &self.tables[stream];
        let replacement = match evidence.delete_policy() {
            None => return Ok(StreamCommit::default()),
            Some(DeletePolicy::Nothing) => Replacement::Nothing,
            Some(DeletePolicy::GenerationsBelow { .. } | DeletePolicy::EarlierRuns) => {
                writer.target.intent.replacement()
            }
            Some(DeletePolicy::FirstWriteOnly) => Replacement::OnlyIfEmpty,
            Some(DeletePolicy::NothingIfSkipped) => {
                warn_of_skipped_stream(&writer.target.stream);
                if writer.state.lock().await.head.location.is_some() {
                    return Ok(StreamCommit::default());
                }
                Replacement::Nothing
            }
        };
        Ok(StreamCommit {
            committed: self.tables[stream].commit(Step::Publish(replacement)).await?,
            obsolete: Vec::new(),
        })
    }

    /// A table's files go when their last snapshot expires.
    async fn delete(&self, _obsolete: &[(String, Version)]) -> Result<()> {
        Ok(())
    }

    async fn finish(&self) -> Result<()> {
        for_each_table(self.tables.iter().map(TableWriter::keep_up).collect()).await;
        Ok(())
    }

    async fn discard(&self) {
        for_each_table(self.tables.iter().map(TableWriter::discard).collect()).await;
    }
}

async fn for_each_table(jobs: Vec<impl Future<Output = ()>>) {
    stream::iter(jobs).buffer_unordered(PARALLEL_TABLES).collect().await
}

pub fn no_files() -> Error {
    Error::config(
        "A table cannot hold transferred files. Turn file transfer off for the stream, or use destination-gcs.",
    )
}
