//! Gathers rows into batches, in one buffer for each stream and partition that has an open object.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use hashbrown::{HashMap, HashSet};
use tokio::time::Instant;

use super::batch::{Batch, EarlyChunk};
use super::writer::{Close, Command, Writer, Writers};
use crate::destination::checkpoint::CheckpointId;
use crate::destination::input::{LongLine, RowSpan, StagedFile};
use crate::destination::plan::SyncPlan;
use crate::memory::{ByteSemaphore, KIB, MIB, SpillPool};

const MAX_OPEN_PARTITIONS: usize = 1000;
/// Small work counts as this many bytes, which bounds how much of it is under way.
const LEAST_CHARGE: usize = 256 * KIB;

pub struct PartitionBuffers {
    plan: Arc<SyncPlan>,
    spill: Arc<SpillPool>,
    pub writers: Writers,
    /// By stream and partition.
    open: Vec<HashMap<String, PartitionBuffer>>,
    open_count: usize,
    /// Counts appends, to tell which buffer was written to least recently.
    clock: u64,
    /// Work that waits for memory. Input pauses while there is any.
    queue: VecDeque<Work>,
    semaphore: ByteSemaphore,
}

struct PartitionBuffer {
    batch: Batch,
    opened: Instant,
    last_written: u64,
    /// Started with the first batch.
    writer: Option<Writer>,
}

enum Work {
    EncodeEarly(EarlyChunk),
    Encode { batch: Batch, writer: Writer, sealed: Instant },
    Close(Writer, Close),
    Release(LongLine),
    File { stream: usize, file: StagedFile, checkpoint: CheckpointId },
}

impl PartitionBuffers {
    pub fn new(plan: &Arc<SyncPlan>, spill: Arc<SpillPool>, writers: Writers) -> Self {
        let open = plan.streams.iter().map(|_| HashMap::new()).collect();
        Self {
            plan: plan.clone(),
            spill,
            writers,
            open,
            open_count: 0,
            clock: 0,
            queue: VecDeque::new(),
            semaphore: ByteSemaphore::new(plan.budget.encoding),
        }
    }

    /// `rows` are all the rows of the block that the span lies in.
    pub fn append(&mut self, span: &RowSpan, partition: &str, rows: &Bytes, checkpoint: CheckpointId) {
        let (stream, len) = (span.stream, span.rows.len());
        let sizes = self.plan.streams[stream].sizes;
        if let Some(table) = &self.plan.streams[stream].keys.table {
            table.inspect_rows(&rows[span.rows.clone()]);
        }
        let buffer = match self.open[stream].get_mut(partition) {
            Some(buffer) => buffer,
            None => {
                self.make_room(stream);
                self.open_count += 1;
                let buffer = PartitionBuffer {
                    batch: Batch::new(&self.spill, stream),
                    opened: Instant::now(),
                    last_written: 0,
                    writer: None,
                };
                self.open[stream].entry_ref(partition).or_insert(buffer)
            }
        };
        self.clock += 1;
        buffer.last_written = self.clock;
        if buffer.batch.len + len > sizes.batch {
            self.queue.extend(buffer.seal(&self.spill, &mut self.writers, stream, partition));
        }
        buffer.batch.append(&self.plan, span, rows, checkpoint);
        if buffer.batch.len >= sizes.batch {
            self.queue.extend(buffer.seal(&self.spill, &mut self.writers, stream, partition));
        } else {
            // Only a buffer that is alone encodes early, since rows that are encoded cannot spill.
            for chunk in buffer.batch.take_early_chunks(&self.plan, self.open_count == 1) {
                self.queue.push_back(Work::EncodeEarly(chunk));
            }
        }
    }

    pub fn add_file(&mut self, stream: usize, file: StagedFile, checkpoint: CheckpointId) {
        self.queue.push_back(Work::File { stream, file, checkpoint });
    }

    /// Drops it once all earlier work has been encoded and handed to its upload.
    pub fn release_when_encoded(&mut self, line: LongLine) {
        self.queue.push_back(Work::Release(line));
    }

    fn make_room(&mut self, stream: usize) {
        if self.open[stream].len() >= MAX_OPEN_PARTITIONS {
            self.complete_least_recent(stream..stream + 1);
        } else if self.open_count >= self.plan.budget.open_objects.max(self.open.len()) {
            self.complete_least_recent(0..self.open.len());
        }
    }

    /// Returns the bytes of rows that this frees.
    fn complete_least_recent(&mut self, streams: std::ops::Range<usize>) -> Option<usize> {
        let buffers = streams
            .flat_map(|stream| self.open[stream].iter().map(move |(partition, buffer)| (stream, partition, buffer)));
        let (stream, partition, _) = buffers.min_by_key(|(.., buffer)| buffer.last_written)?;
        let partition = partition.clone();
        let buffer = self.open[stream].remove(&partition)?;
        let freed = buffer.batch.len;
        self.close(stream, &partition, buffer, Close::Complete);
        Some(freed)
    }

    /// Completes objects while neither memory nor disk has room.
    pub fn complete_while_full(&mut self) {
        let mut freed = 0;
        while self.spill.is_full() && freed < 4 * MIB {
            let Some(bytes) = self.complete_least_recent(0..self.open.len()) else { break };
            freed += bytes.max(16 * KIB);
        }
    }

    /// Completes the stream's open objects, for the states that wait on them. That would not help an all-or-nothing stream.
    pub fn flush(&mut self, stream: usize) {
        if !self.writers.is_all_or_nothing(stream) {
            self.close_where(stream, Close::Complete, |_| true);
        }
    }

    /// Completes the open objects of a stream that has no more records.
    pub fn end_stream(&mut self, stream: usize) {
        self.close_where(stream, Close::EndOfStream, |_| true);
    }

    /// Completes the objects that have been open for the checkpoint interval.
    pub fn flush_overdue(&mut self) {
        let (now, interval) = (Instant::now(), self.plan.checkpoint_interval);
        let is_overdue = |buffer: &PartitionBuffer| {
            let rolled = buffer.writer.as_ref().and_then(Writer::last_roll);
            now.saturating_duration_since(rolled.unwrap_or(buffer.opened)) >= interval
        };
        for stream in 0..self.open.len() {
            if !self.writers.is_all_or_nothing(stream) {
                self.close_where(stream, Close::Complete, is_overdue);
            }
        }
    }

    /// Completes the stream's objects that hold an awaited checkpoint, and drops the others.
    pub fn salvage(&mut self, stream: usize, awaited: HashSet<CheckpointId>) {
        let awaited = Arc::new(awaited);
        let may_be_awaited = |buffer: &PartitionBuffer| {
            buffer.writer.is_some() || buffer.batch.counts.iter().any(|(checkpoint, _)| awaited.contains(checkpoint))
        };
        self.close_where(stream, Close::IfAwaited(awaited.clone()), may_be_awaited);
        self.open[stream].clear();
    }

    fn close_where(&mut self, stream: usize, how: Close, chosen: impl Fn(&PartitionBuffer) -> bool) {
        let buffers: Vec<_> = self.open[stream].extract_if(|_, buffer| chosen(buffer)).collect();
        buffers.into_iter().for_each(|(partition, buffer)| self.close(stream, &partition, buffer, how.clone()));
    }

    fn close(&mut self, stream: usize, partition: &str, mut buffer: PartitionBuffer, how: Close) {
        self.open_count -= 1;
        self.queue.extend(buffer.seal(&self.spill, &mut self.writers, stream, partition));
        self.queue.extend(buffer.writer.map(|writer| Work::Close(writer, how)));
    }

    pub fn has_queue(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Waits until the first work in the queue has its memory, and starts it. It is safe to cancel.
    pub async fn advance(&mut self) {
        let size = match self.queue.front() {
            Some(Work::EncodeEarly(early)) => early.chunk.bytes.size(),
            Some(Work::Encode { batch, .. }) => batch.encoding_size(&self.plan),
            Some(Work::Release(_)) => usize::MAX,
            Some(Work::Close(..) | Work::File { .. }) | None => 0,
        };
        let permit = self.semaphore.acquire(size.max(LEAST_CHARGE)).await;
        match self.queue.pop_front() {
            Some(Work::EncodeEarly(early)) => early.encode(permit),
            Some(Work::Encode { writer, .. }) if writer.has_stopped() => {}
            Some(Work::Encode { mut batch, writer, sealed }) => {
                let counts = std::mem::take(&mut batch.counts);
                writer.send(Command::Append { batch: batch.encode(self.plan.clone()), counts, sealed }, permit);
            }
            Some(Work::Close(writer, how)) => writer.send(Command::Close(how), permit),
            Some(Work::File { stream, file, checkpoint }) => self.writers.store_file(stream, file, checkpoint, permit),
            Some(Work::Release(line)) => drop(line),
            None => {}
        }
    }
}

impl PartitionBuffer {
    fn seal(&mut self, spill: &Arc<SpillPool>, writers: &mut Writers, stream: usize, partition: &str) -> Option<Work> {
        if self.batch.len == 0 {
            return None;
        }
        let writer = self.writer.get_or_insert_with(|| writers.start(stream, partition)).clone();
        Some(Work::Encode {
            batch: std::mem::replace(&mut self.batch, Batch::new(spill, stream)),
            writer,
            sealed: Instant::now(),
        })
    }
}
