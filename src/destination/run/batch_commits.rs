//! Decides when a committer that works in batches commits a stream before the end of the input: once the stream has
//! ended, and once in each checkpoint interval if a state waits.
//!
//! A commit takes all the records that were received, or none. So it shows the stream as it was at some moment, although
//! its records lie in the objects of many partitions.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, mpsc};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::destination::commit::{CommittedObject, Committer};
use crate::destination::plan::SyncPlan;
use crate::error::Result;
use crate::runtime::catch_panic;

type Finished = (usize, Result<Vec<CommittedObject>>);

pub struct BatchCommits {
    committer: Arc<dyn Committer>,
    interval: Duration,
    /// By stream. It is empty if the committer needs no batches.
    streams: Vec<Progress>,
    turns: Arc<Semaphore>,
    sender: mpsc::UnboundedSender<Finished>,
    finished: mpsc::UnboundedReceiver<Finished>,
}

/// The counts are of records.
struct Progress {
    received: u64,
    stored: u64,
    /// How many were stored when the last commit began, and when that was.
    last_commit: (u64, Instant),
    /// A commit begins once all are stored.
    is_requested: bool,
    has_ended: bool,
    running: Option<AbortOnDropHandle<()>>,
}

impl BatchCommits {
    pub fn new(plan: &SyncPlan, committer: Arc<dyn Committer>) -> Self {
        let (count, now) = (if committer.commits_in_batches() { plan.streams.len() } else { 0 }, Instant::now());
        let progress = |_| Progress {
            received: 0,
            stored: 0,
            last_commit: (0, now),
            is_requested: false,
            has_ended: false,
            running: None,
        };
        let ((sender, finished), turns) =
            (mpsc::unbounded_channel(), Semaphore::new(committer.parallel_commits()).into());
        Self {
            committer,
            interval: plan.checkpoint_interval,
            streams: (0..count).map(progress).collect(),
            turns,
            sender,
            finished,
        }
    }

    pub fn add_received(&mut self, stream: usize, records: u64) {
        self.streams.get_mut(stream).into_iter().for_each(|progress| progress.received += records);
    }

    pub fn add_stored(&mut self, stream: usize, records: u64) {
        self.streams.get_mut(stream).into_iter().for_each(|progress| progress.stored += records);
    }

    pub fn end_stream(&mut self, stream: usize) {
        self.streams.get_mut(stream).into_iter().for_each(|progress| progress.has_ended = true);
    }

    /// Asks for a commit of the records so far, whose objects are being completed.
    pub fn request(&mut self, stream: usize) {
        if let Some(progress) = self.streams.get_mut(stream) {
            progress.is_requested =
                progress.received > progress.last_commit.0 && !self.committer.is_all_or_nothing(stream);
        }
    }

    /// Whether input should pause, since further records would put a requested commit off.
    pub fn is_gathering(&self) -> bool {
        self.streams.iter().any(|progress| progress.is_requested && !progress.has_ended)
    }

    /// The streams whose objects should be completed and committed now.
    pub fn due(&self, has_waiting_state: impl Fn(usize) -> bool) -> Vec<usize> {
        let is_due = |(stream, progress): &(usize, &Progress)| {
            let (committed, at) = progress.last_commit;
            let is_time = || at.elapsed() >= self.interval && has_waiting_state(*stream);
            progress.received > committed && (progress.is_requested || progress.has_ended || is_time())
        };
        self.streams.iter().enumerate().filter(is_due).map(|(stream, _)| stream).collect()
    }

    /// Begins the stream's commit, if it is requested, all its records are stored, and the last one has ended.
    pub fn begin_if_ready(&mut self, stream: usize) {
        let is_ready = |progress: &&mut Progress| {
            progress.is_requested && progress.stored == progress.received && progress.running.is_none()
        };
        let Some(progress) = self.streams.get_mut(stream).filter(is_ready) else { return };
        progress.is_requested = false;
        progress.last_commit = (progress.stored, Instant::now());
        let (committer, turns, sender) = (self.committer.clone(), self.turns.clone(), self.sender.clone());
        progress.running = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let _turn = turns.acquire().await;
            let _ = sender.send((stream, catch_panic(committer.commit_added(stream)).await));
        })));
    }

    /// Stops the stream's commit.
    pub fn abandon(&mut self, stream: usize) {
        if let Some(progress) = self.streams.get_mut(stream) {
            (progress.running, progress.is_requested) = (None, false);
        }
    }

    pub fn is_running(&self) -> bool {
        self.streams.iter().any(|progress| progress.running.is_some())
    }

    /// Waits for a commit to end. It is safe to cancel.
    pub async fn next(&mut self) -> Option<Result<Vec<CommittedObject>>> {
        let (stream, result) = self.finished.recv().await?;
        self.streams[stream].running = None;
        Some(result)
    }
}
