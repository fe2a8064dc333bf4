//! Rows that are encoded together, as one run of deflate blocks, Avro block or Parquet row group.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use crate::destination::checkpoint::{CheckpointCounts, CheckpointId};
use crate::destination::input::RowSpan;
use crate::destination::plan::SyncPlan;
use crate::error::Result;
use crate::format::{Chunk, EncodedBatch, RowGroupBuilder};
use crate::memory::{Permit, SpillBuffer, SpillPool};
use crate::runtime::{compute, stopped};

/// Encoding starts early once a batch has this share of its full size, since most that come so far become full.
const EARLY_FROM_ONE_IN: usize = 8;

pub struct Batch {
    stream: usize,
    rows: SpillBuffer,
    /// The bytes and rows of each chunk in `rows`.
    chunks: Vec<(usize, u64)>,
    pub counts: CheckpointCounts,
    builder: Option<Arc<RowGroupBuilder>>,
    /// The outcome of each chunk that was encoded early.
    early_outcomes: Vec<oneshot::Receiver<Result<()>>>,
    /// The bytes of all rows, encoded early or not.
    pub len: usize,
}

/// A chunk that is encoded before its batch is full.
pub struct EarlyChunk {
    builder: Arc<RowGroupBuilder>,
    pub chunk: Chunk,
    outcome: oneshot::Sender<Result<()>>,
}

impl Batch {
    pub fn new(spill: &Arc<SpillPool>, stream: usize) -> Self {
        let rows = SpillBuffer::new(spill);
        Self { stream, rows, chunks: Vec::new(), counts: Vec::new(), builder: None, early_outcomes: Vec::new(), len: 0 }
    }

    /// `rows` are all the rows of the block that the span lies in.
    pub fn append(&mut self, plan: &SyncPlan, span: &RowSpan, rows: &Bytes, checkpoint: CheckpointId) {
        let len = span.rows.len();
        self.len += len;
        match self.chunks.last_mut() {
            Some((bytes, count)) if *bytes < plan.streams[self.stream].sizes.chunk => {
                (*bytes, *count) = (*bytes + len, *count + span.count.records)
            }
            _ => {
                self.rows.mark();
                self.chunks.push((len, span.count.records));
            }
        }
        // A slice keeps the whole block alive, so only most of one is worth keeping without a copy.
        if len >= rows.len() / 4 * 3 {
            self.rows.push(rows.slice(span.rows.clone()))
        } else {
            self.rows.copy(&rows[span.rows.clone()])
        }
        match self.counts.last_mut() {
            Some((last, count)) if *last == checkpoint => *count += span.count.records,
            _ => self.counts.push((checkpoint, span.count.records)),
        }
    }

    /// Takes the full chunks, to be encoded while they are in the cache. A `RowGroupBuilder` cannot spill, so the
    /// caller says whether this batch `may_start` one.
    pub fn take_early_chunks(&mut self, plan: &SyncPlan, may_start: bool) -> Vec<EarlyChunk> {
        let (stream, sizes) = (self.stream, plan.streams[self.stream].sizes);
        if self.chunks.last().is_none_or(|(len, _)| *len < sizes.chunk) {
            return Vec::new();
        }
        if self.builder.is_none() && may_start && self.len >= sizes.batch / EARLY_FROM_ONE_IN {
            let rows: u64 = self.chunks.iter().map(|(_, rows)| rows).sum();
            self.builder =
                plan.streams[stream].encoder.start_row_group(rows * sizes.batch as u64 / self.len as u64).map(Arc::new);
        }
        let Some(builder) = self.builder.clone() else { return Vec::new() };
        let chunks = self.take_chunks();
        let early = |chunk: Chunk| {
            let (outcome, receiver) = oneshot::channel();
            self.early_outcomes.push(receiver);
            EarlyChunk { builder: builder.clone(), chunk, outcome }
        };
        chunks.into_iter().map(early).collect()
    }

    fn take_chunks(&mut self) -> Vec<Chunk> {
        let mut bytes = self.rows.take();
        let numbered = self.chunks.drain(..).zip(self.early_outcomes.len()..);
        numbered.map(|((len, rows), number)| Chunk { bytes: bytes.split_to(len), rows, number }).collect()
    }

    /// The memory that encoding it takes.
    pub fn encoding_size(&self, plan: &SyncPlan) -> usize {
        self.len.max(plan.streams[self.stream].sizes.overhead)
    }

    /// Starts at once, unless it has to wait for early chunks.
    pub fn encode(mut self, plan: Arc<SyncPlan>) -> BoxFuture<'static, Result<EncodedBatch>> {
        let (stream, chunks) = (self.stream, self.take_chunks());
        let start = move |builder| compute(move || plan.streams[stream].encoder.encode(builder, chunks));
        let Some(builder) = self.builder else { return start(None).map(|piece| piece.map_err(stopped)?).boxed() };
        let early_outcomes = self.early_outcomes;
        Box::pin(async move {
            for outcome in early_outcomes {
                outcome.await.map_err(stopped)??;
            }
            start(Some(Arc::try_unwrap(builder).map_err(stopped)?)).await.map_err(stopped)?
        })
    }
}

impl EarlyChunk {
    pub fn encode(self, permit: Permit) {
        let Self { builder, chunk, outcome } = self;
        rayon::spawn(move || {
            let result = builder.add(chunk);
            // Whoever has every outcome is the builder's only holder.
            drop((builder, permit));
            let _ = outcome.send(result);
        });
    }
}
