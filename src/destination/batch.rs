//! The rows that will make one piece of an object, and the start of their encoding.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use super::block::Run;
use super::job::Job;
use super::ledger::{Claims, Ticket};
use crate::error::Result;
use crate::format::{Chunk, EncodedBatch, RowGroupBuilder};
use crate::memory::{Permit, SpillBuffer};
use crate::runtime::compute;
use crate::store::stopped;

/// A batch gets a draft when it has this share of its full size, since most that come so far become full.
const DRAFT_FROM_ONE_IN: usize = 8;

pub struct Batch {
    stream: usize,
    rows: SpillBuffer,
    /// The bytes and rows of each chunk in the spool.
    chunks: Vec<(usize, u64)>,
    pub claims: Claims,
    draft: Option<Arc<RowGroupBuilder>>,
    /// The outcome of each chunk that went into the draft.
    drafted: Vec<oneshot::Receiver<Result<()>>>,
    /// The bytes of all rows, drafted or not.
    pub len: usize,
}

/// A chunk on its way into a draft.
pub struct EarlyChunk {
    stream: usize,
    draft: Arc<RowGroupBuilder>,
    pub chunk: Chunk,
    outcome: oneshot::Sender<Result<()>>,
}

impl Batch {
    pub fn new(job: &Job, stream: usize) -> Self {
        let rows = SpillBuffer::new(&job.spill);
        Self { stream, rows, chunks: Vec::new(), claims: Vec::new(), draft: None, drafted: Vec::new(), len: 0 }
    }

    /// `rows` are the block's.
    pub fn append(&mut self, job: &Job, run: &Run, rows: &Bytes, ticket: Ticket) {
        let len = run.rows.len();
        self.len += len;
        match self.chunks.last_mut() {
            Some((bytes, count)) if *bytes < job.streams[self.stream].sizes.chunk => {
                (*bytes, *count) = (*bytes + len, *count + run.count.records)
            }
            _ => {
                self.rows.mark();
                self.chunks.push((len, run.count.records));
            }
        }
        // A slice keeps the whole block alive, so only most of one is worth keeping without a copy.
        if len >= rows.len() / 4 * 3 {
            self.rows.push(rows.slice(run.rows.clone()))
        } else {
            self.rows.copy(&rows[run.rows.clone()])
        }
        match self.claims.last_mut() {
            Some((last, count)) if *last == ticket => *count += run.count.records,
            _ => self.claims.push((ticket, run.count.records)),
        }
    }

    /// Takes the full chunks, to be encoded while they are in the cache. A draft cannot spill, so the caller says
    /// whether there `may_start` one.
    pub fn take_early_chunks(&mut self, job: &Job, may_start: bool) -> Vec<EarlyChunk> {
        let (stream, sizes) = (self.stream, job.streams[self.stream].sizes);
        if self.chunks.last().is_none_or(|(len, _)| *len < sizes.chunk) {
            return Vec::new();
        }
        if self.draft.is_none() && may_start && self.len >= sizes.batch / DRAFT_FROM_ONE_IN {
            let rows: u64 = self.chunks.iter().map(|(_, rows)| rows).sum();
            self.draft = job.streams[stream].layout.draft(rows * sizes.batch as u64 / self.len as u64).map(Arc::new);
        }
        let Some(draft) = self.draft.clone() else { return Vec::new() };
        let chunks = self.take_chunks();
        let early = |chunk: Chunk| {
            let (outcome, receiver) = oneshot::channel();
            self.drafted.push(receiver);
            EarlyChunk { stream, draft: draft.clone(), chunk, outcome }
        };
        chunks.into_iter().map(early).collect()
    }

    fn take_chunks(&mut self) -> Vec<Chunk> {
        let mut bytes = self.rows.take();
        let numbered = self.chunks.drain(..).zip(self.drafted.len()..);
        numbered.map(|((len, rows), number)| Chunk { bytes: bytes.split_to(len), rows, number }).collect()
    }

    /// Starts at once, unless it has to wait for early chunks.
    pub fn encode(mut self, job: Arc<Job>) -> BoxFuture<'static, Result<EncodedBatch>> {
        let (stream, chunks) = (self.stream, self.take_chunks());
        let start = move |draft| compute(move || job.streams[stream].layout.encode(draft, chunks));
        let Some(draft) = self.draft else { return start(None).map(|piece| piece.map_err(stopped)?).boxed() };
        let drafted = self.drafted;
        Box::pin(async move {
            for outcome in drafted {
                outcome.await.map_err(stopped)??;
            }
            start(Some(Arc::try_unwrap(draft).map_err(stopped)?)).await.map_err(stopped)?
        })
    }
}

impl EarlyChunk {
    pub fn encode(self, job: Arc<Job>, room: Permit) {
        let Self { stream, draft, chunk, outcome, .. } = self;
        rayon::spawn(move || {
            let result = job.streams[stream].layout.add_to_draft(&draft, chunk);
            // Whoever has every outcome is the draft's only holder.
            drop((draft, room));
            let _ = outcome.send(result);
        });
    }
}
