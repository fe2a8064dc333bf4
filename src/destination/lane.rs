//! Gathers rows into batches, in one lane for each stream and partition that has an open object.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use hashbrown::{HashMap, HashSet};

use super::batch::{Batch, EarlyChunk};
use super::block::Run;
use super::files::StagedFile;
use super::job::Job;
use super::ledger::Ticket;
use super::writer::{Close, Command, Writer, Writers};
use crate::memory::{ByteSemaphore, KIB, MIB};

const MAX_OPEN_PARTITIONS: usize = 1000;
/// What small work is charged at the semaphore, which bounds how much of it is under way.
const LEAST_CHARGE: usize = 256 * KIB;

pub struct Lanes {
    job: Arc<Job>,
    pub writers: Writers,
    /// By stream and partition.
    open: Vec<HashMap<String, Lane>>,
    open_count: usize,
    clock: u64,
    /// Work that waits for room. Input pauses while there is any.
    queue: VecDeque<Work>,
    semaphore: ByteSemaphore,
}

struct Lane {
    batch: Batch,
    opened: Instant,
    last_written: u64,
    /// Started with the first batch.
    writer: Option<Writer>,
}

enum Work {
    RowGroupBuilder(EarlyChunk),
    Encode { batch: Batch, writer: Writer, sealed: Instant },
    Close(Writer, Close),
    File { stream: usize, file: StagedFile, ticket: Ticket },
}

impl Lanes {
    pub fn new(job: &Arc<Job>, writers: Writers) -> Self {
        let open = job.streams.iter().map(|_| HashMap::new()).collect();
        Self {
            job: job.clone(),
            writers,
            open,
            open_count: 0,
            clock: 0,
            queue: VecDeque::new(),
            semaphore: ByteSemaphore::new(job.budget.encoding),
        }
    }

    /// `rows` are the block's.
    pub fn append(&mut self, run: &Run, partition: &str, rows: &Bytes, ticket: Ticket) {
        let (stream, len) = (run.stream, run.rows.len());
        let sizes = self.job.streams[stream].sizes;
        let lane = match self.open[stream].get_mut(partition) {
            Some(lane) => lane,
            None => {
                self.make_way(stream);
                self.open_count += 1;
                let lane = Lane {
                    batch: Batch::new(&self.job, stream),
                    opened: Instant::now(),
                    last_written: 0,
                    writer: None,
                };
                self.open[stream].entry_ref(partition).or_insert(lane)
            }
        };
        self.clock += 1;
        lane.last_written = self.clock;
        if lane.batch.len + len > sizes.batch {
            self.queue.extend(lane.seal(&self.job, &mut self.writers, stream, partition));
        }
        lane.batch.append(&self.job, run, rows, ticket);
        if lane.batch.len >= sizes.batch {
            self.queue.extend(lane.seal(&self.job, &mut self.writers, stream, partition));
        } else {
            // Only a lane that is alone starts a draft, so there is never more than one that is open.
            for chunk in lane.batch.take_early_chunks(&self.job, self.open_count == 1) {
                self.queue.push_back(Work::RowGroupBuilder(chunk));
            }
        }
    }

    pub fn add_file(&mut self, stream: usize, file: StagedFile, ticket: Ticket) {
        self.queue.push_back(Work::File { stream, file, ticket });
    }

    fn make_way(&mut self, stream: usize) {
        if self.open[stream].len() >= MAX_OPEN_PARTITIONS {
            self.complete_stalest(stream..stream + 1);
        } else if self.open_count >= self.job.budget.open_objects.max(self.open.len()) {
            self.complete_stalest(0..self.open.len());
        }
    }

    /// Returns the bytes of rows that this frees.
    fn complete_stalest(&mut self, streams: std::ops::Range<usize>) -> Option<usize> {
        let lanes =
            streams.flat_map(|stream| self.open[stream].iter().map(move |(partition, lane)| (stream, partition, lane)));
        let (stream, partition, _) = lanes.min_by_key(|(.., lane)| lane.last_written)?;
        let partition = partition.clone();
        let lane = self.open[stream].remove(&partition)?;
        let freed = lane.batch.len;
        self.close(stream, &partition, lane, Close::Complete);
        Some(freed)
    }

    /// Completes objects while neither memory nor disk has room.
    pub fn relieve(&mut self) {
        let mut freed = 0;
        while self.job.spill.is_full() && freed < 4 * MIB {
            let Some(bytes) = self.complete_stalest(0..self.open.len()) else { break };
            freed += bytes.max(16 * KIB);
        }
    }

    pub fn complete_stream(&mut self, stream: usize) {
        self.close_where(stream, Close::Complete, |_| true);
    }

    /// Completes the objects that have been open for the checkpoint interval.
    pub fn complete_overdue(&mut self) {
        let (now, interval) = (Instant::now(), self.job.checkpoint_interval);
        let is_overdue = |lane: &Lane| {
            let rolled = lane.writer.as_ref().and_then(Writer::last_roll);
            now.saturating_duration_since(rolled.unwrap_or(lane.opened)) >= interval
        };
        (0..self.open.len()).for_each(|stream| self.close_where(stream, Close::Complete, is_overdue));
    }

    /// Completes the stream's objects that hold an awaited ticket, and drops the others.
    pub fn salvage(&mut self, stream: usize, awaited: &Arc<HashSet<Ticket>>) {
        let may_be_awaited =
            |lane: &Lane| lane.writer.is_some() || lane.batch.claims.iter().any(|(ticket, _)| awaited.contains(ticket));
        self.close_where(stream, Close::IfAwaited(awaited.clone()), may_be_awaited);
        self.open[stream].clear();
    }

    fn close_where(&mut self, stream: usize, how: Close, chosen: impl Fn(&Lane) -> bool) {
        let lanes: Vec<_> = self.open[stream].extract_if(|_, lane| chosen(lane)).collect();
        lanes.into_iter().for_each(|(partition, lane)| self.close(stream, &partition, lane, how.clone()));
    }

    fn close(&mut self, stream: usize, partition: &str, mut lane: Lane, how: Close) {
        self.open_count -= 1;
        self.queue.extend(lane.seal(&self.job, &mut self.writers, stream, partition));
        self.queue.extend(lane.writer.map(|writer| Work::Close(writer, how)));
    }

    pub fn has_queue(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Waits until the first work in the queue has room, and starts it. It is safe to cancel.
    pub async fn advance(&mut self) {
        let size = match self.queue.front() {
            Some(Work::RowGroupBuilder(early)) => early.chunk.bytes.size(),
            Some(Work::Encode { batch, .. }) => batch.len,
            _ => 0,
        };
        let room = self.semaphore.acquire(size.max(LEAST_CHARGE)).await;
        match self.queue.pop_front() {
            Some(Work::RowGroupBuilder(early)) => early.encode(self.job.clone(), room),
            Some(Work::Encode { writer, .. }) if writer.has_stopped() => {}
            Some(Work::Encode { mut batch, writer, sealed }) => {
                let claims = std::mem::take(&mut batch.claims);
                writer.send(Command::Append { piece: batch.encode(self.job.clone()), claims, sealed }, room);
            }
            Some(Work::Close(writer, how)) => writer.send(Command::Close(how), room),
            Some(Work::File { stream, file, ticket }) => self.writers.store_file(stream, file, ticket, room),
            None => {}
        }
    }
}

impl Lane {
    fn seal(&mut self, job: &Job, writers: &mut Writers, stream: usize, partition: &str) -> Option<Work> {
        if self.batch.len == 0 {
            return None;
        }
        let writer = self.writer.get_or_insert_with(|| writers.start(stream, partition)).clone();
        Some(Work::Encode {
            batch: std::mem::replace(&mut self.batch, Batch::new(job, stream)),
            writer,
            sealed: Instant::now(),
        })
    }
}
