//! A task for each lane, which appends its pieces in order to one object after another.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::BoxFuture;
use hashbrown::{HashMap, HashSet};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::files::StagedFile;
use super::job::Job;
use super::ledger::{Claims, Ticket};
use crate::error::Result;
use crate::format::{EncodedBatch, Framer};
use crate::memory::{KIB, MIB, Permit};
use crate::store::Upload;

/// A single request needs an MD5, so that a damaged object never shows. A part is checked by its CRC32C before it can,
/// and from this size on that saves more than two further requests cost.
const LEAST_IN_PARTS: u64 = 128 * KIB as u64;

pub enum Command {
    Append { piece: BoxFuture<'static, Result<EncodedBatch>>, claims: Claims, sealed: Instant },
    Close(Close),
}

#[derive(Clone)]
pub enum Close {
    Complete,
    /// Complete the object only if it holds one of these tickets.
    IfAwaited(Arc<HashSet<Ticket>>),
}

/// A completed object or file.
pub struct Stored {
    pub stream: usize,
    pub claims: Claims,
    pub size: u64,
}

pub struct Writers {
    context: Arc<Context>,
    /// Ends when the latest task that writes to a partition or a file's key has. The next one waits for it, to keep the order.
    turns: HashMap<(Option<usize>, Box<str>), oneshot::Receiver<()>>,
}

struct Context {
    job: Arc<Job>,
    tasks: TaskTracker,
    /// By stream.
    abandoned: Vec<CancellationToken>,
    reports: mpsc::UnboundedSender<Result<Stored>>,
}

#[derive(Clone)]
pub struct Writer {
    commands: mpsc::UnboundedSender<(Command, Permit)>,
    last_roll: Arc<Mutex<Option<Instant>>>,
}

struct Object {
    upload: Upload,
    framer: Framer,
    /// About the size that it would have if it were completed now.
    weight: u64,
    claims: Claims,
}

impl Writers {
    pub fn new(job: &Arc<Job>) -> (Self, mpsc::UnboundedReceiver<Result<Stored>>) {
        let (reports, receiver) = mpsc::unbounded_channel();
        let abandoned = job.streams.iter().map(|_| CancellationToken::new()).collect();
        let context = Context { job: job.clone(), tasks: TaskTracker::new(), abandoned, reports };
        (Self { context: context.into(), turns: HashMap::new() }, receiver)
    }

    pub fn start(&mut self, stream: usize, partition: &str) -> Writer {
        let (commands, receiver) = mpsc::unbounded_channel();
        let writer = Writer { commands, last_roll: Arc::default() };
        let (context, last_roll, turn) =
            (self.context.clone(), writer.last_roll.clone(), self.take_turn(Some(stream), partition));
        let partition = partition.to_owned();
        self.context.spawn(stream, async move {
            let _turn = turn.await;
            context.write(stream, &partition, receiver, &last_roll).await.map(|()| None)
        });
        writer
    }

    pub fn store_file(&mut self, stream: usize, file: StagedFile, ticket: Ticket, room: Permit) {
        let (job, turn) = (self.context.job.clone(), self.take_turn(None, &file.key));
        self.context.spawn(stream, async move {
            let _held = (turn.await, room);
            Ok(Some(Stored { stream, claims: vec![(ticket, 1)], size: file.store(&job, stream).await? }))
        });
    }

    /// Resolves when it is the caller's turn, which lasts until the result is dropped.
    fn take_turn(&mut self, stream: Option<usize>, name: &str) -> impl Future<Output = oneshot::Sender<()>> + use<> {
        if self.turns.len() == self.turns.capacity() {
            self.turns.retain(|_, turn| turn.try_recv() == Err(oneshot::error::TryRecvError::Empty));
            self.turns.reserve(self.turns.len());
        }
        let (turn, ended) = oneshot::channel();
        let before = self.turns.insert((stream, name.into()), ended);
        async move {
            if let Some(before) = before {
                let _ = before.await;
            }
            turn
        }
    }

    /// Stops the stream's tasks, which aborts its open uploads.
    pub fn abandon(&self, stream: usize) {
        self.context.abandoned[stream].cancel();
    }

    /// Resolves when no task is left.
    pub fn finished(&self) -> impl Future<Output = ()> + use<> {
        let tasks = self.context.tasks.clone();
        async move {
            tasks.close();
            tasks.wait().await;
        }
    }
}

impl Writer {
    pub fn send(&self, command: Command, room: Permit) {
        // A writer that has stopped has reported why.
        let _ = self.commands.send((command, room));
    }

    pub fn has_stopped(&self) -> bool {
        self.commands.is_closed()
    }

    /// No row of the open object came before this.
    pub fn last_roll(&self) -> Option<Instant> {
        *self.last_roll.lock()
    }
}

impl Context {
    fn spawn(&self, stream: usize, task: impl Future<Output = Result<Option<Stored>>> + Send + 'static) {
        let (abandoned, reports) = (self.abandoned[stream].clone(), self.reports.clone());
        let task = Box::pin(task);
        self.tasks.spawn(async move {
            if let Some(report) = abandoned.run_until_cancelled(task).await.and_then(Result::transpose) {
                let _ = reports.send(report);
            }
        });
    }

    async fn write(
        &self,
        index: usize,
        partition: &str,
        mut commands: mpsc::UnboundedReceiver<(Command, Permit)>,
        last_roll: &Mutex<Option<Instant>>,
    ) -> Result<()> {
        let (job, stream) = (&self.job, &self.job.streams[index]);
        let largest = job.max_object_size + (job.max_object_size / 4).max(MIB as u64);
        let mut open: Option<Object> = None;
        while let Some((command, _room)) = commands.recv().await {
            let (piece, mut claims, sealed) = match command {
                Command::Append { piece, claims, sealed } => (piece.await?, claims, sealed),
                Command::Close(Close::Complete) => return self.complete(index, open).await,
                Command::Close(Close::IfAwaited(awaited)) => {
                    let is_awaited = |object: &Object| object.claims.iter().any(|(ticket, _)| awaited.contains(ticket));
                    return self.complete(index, open.filter(is_awaited)).await;
                }
            };
            self.complete(index, open.take_if(|object| object.weight + piece.weight() > largest)).await?;
            let object = match &mut open {
                Some(object) => object,
                None => {
                    let key = job.names.claim(job.store(), index, &stream.keys, partition).await?;
                    let upload = job.uploader.begin(key, stream.attributes.clone());
                    open.insert(Object { upload, framer: Framer::default(), weight: 0, claims: Vec::new() })
                }
            };
            object.weight += piece.weight();
            object.claims.append(&mut claims);
            for bytes in object.framer.add(&stream.layout, piece)? {
                object.upload.write(bytes).await?;
            }
            if object.weight >= job.max_object_size {
                *last_roll.lock() = Some(sealed);
                self.complete(index, open.take()).await?;
            }
        }
        Ok(())
    }

    /// Returns once the last bytes are on their way, so that the next object need not wait for this one.
    async fn complete(&self, stream: usize, object: Option<Object>) -> Result<()> {
        let Some(Object { mut upload, framer, claims, .. }) = object else { return Ok(()) };
        let body_size = framer.size();
        let trailer = framer.finish(&self.job.streams[stream].layout)?;
        let size = body_size + trailer.len() as u64;
        upload.write(trailer).await?;
        let storing = if size < LEAST_IN_PARTS { upload } else { upload.in_parts() }.close().await?;
        self.spawn(stream, async move {
            storing.await?.publish().await?;
            Ok(Some(Stored { stream, claims, size }))
        });
        Ok(())
    }
}
