//! A task for each open partition, which appends its batches in order to one object after another.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use hashbrown::{HashMap, HashSet};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::object::{ObjectFactory, OpenObject, Report};
use crate::destination::checkpoint::{CheckpointCounts, CheckpointId};
use crate::destination::commit::Committer;
use crate::destination::input::StagedFile;
use crate::destination::plan::SyncPlan;
use crate::destination::services::Services;
use crate::error::Result;
use crate::format::EncodedBatch;
use crate::memory::{MIB, Permit};
use crate::runtime::catch_panic;

pub enum Command {
    Append { batch: BoxFuture<'static, Result<EncodedBatch>>, counts: CheckpointCounts, sealed: Instant },
    Close(Close),
}

#[derive(Clone)]
pub enum Close {
    Complete,
    /// As `Complete`, for the last objects of a stream.
    EndOfStream,
    /// Complete the object only if it holds one of these checkpoints.
    IfAwaited(Arc<HashSet<CheckpointId>>),
}

/// Starts the tasks. Dropping it stops them, which aborts their uploads.
pub struct Writers {
    context: Arc<Context>,
    /// Ends when the latest task for a partition or a file's key has. The next one waits for it, to keep the order.
    turns: HashMap<(Option<usize>, Box<str>), oneshot::Receiver<()>>,
    _stop: DropGuard,
}

struct Context {
    plan: Arc<SyncPlan>,
    objects: ObjectFactory,
    tasks: TaskTracker,
    /// By stream.
    abandoned: Vec<CancellationToken>,
    reports: mpsc::UnboundedSender<Result<Report>>,
}

/// The handle of one partition's task.
#[derive(Clone)]
pub struct Writer {
    commands: mpsc::UnboundedSender<(Command, Permit)>,
    last_roll: Arc<Mutex<Option<Instant>>>,
}

impl Writers {
    /// The receiver gets a report for each object that is stored, and the error of each task that fails.
    pub fn new(
        plan: &Arc<SyncPlan>,
        services: &Services,
        committer: Arc<dyn Committer>,
    ) -> (Self, mpsc::UnboundedReceiver<Result<Report>>) {
        let ((reports, receiver), stop) = (mpsc::unbounded_channel(), CancellationToken::new());
        let abandoned = plan.streams.iter().map(|_| stop.child_token()).collect();
        let objects = ObjectFactory::new(plan, services, committer);
        let context = Context { plan: plan.clone(), objects, tasks: TaskTracker::new(), abandoned, reports };
        (Self { context: context.into(), turns: HashMap::new(), _stop: stop.drop_guard() }, receiver)
    }

    pub fn is_all_or_nothing(&self, stream: usize) -> bool {
        self.context.objects.committer.is_all_or_nothing(stream)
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

    pub fn store_file(&mut self, stream: usize, file: StagedFile, checkpoint: CheckpointId, permit: Permit) {
        let (context, turn) = (self.context.clone(), self.take_turn(None, &file.key));
        self.context.spawn(stream, async move {
            let _held = (turn.await, permit);
            context.objects.store_file(stream, file, checkpoint).await.map(Some)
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
    pub fn send(&self, command: Command, permit: Permit) {
        // A writer that has stopped has reported why.
        let _ = self.commands.send((command, permit));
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
    fn spawn(&self, stream: usize, task: impl Future<Output = Result<Option<Report>>> + Send + 'static) {
        let (abandoned, reports) = (self.abandoned[stream].clone(), self.reports.clone());
        let task = catch_panic(Box::pin(task));
        self.tasks.spawn(async move {
            if let Some(report) = abandoned.run_until_cancelled(task).await.and_then(Result::transpose) {
                let _ = reports.send(report);
            }
        });
    }

    async fn write(
        self: &Arc<Self>,
        stream: usize,
        partition: &str,
        mut commands: mpsc::UnboundedReceiver<(Command, Permit)>,
        last_roll: &Mutex<Option<Instant>>,
    ) -> Result<()> {
        let target_size = self.plan.max_object_size;
        let largest = target_size + (target_size / 4).max(MIB as u64);
        let mut open: Option<OpenObject> = None;
        while let Some((command, permit)) = commands.recv().await {
            let (batch, counts, sealed) = match command {
                Command::Append { batch, counts, sealed } => (batch.await?, counts, sealed),
                Command::Close(how) => {
                    let is_wanted = |object: &OpenObject| match &how {
                        Close::Complete | Close::EndOfStream => true,
                        Close::IfAwaited(awaited) => {
                            object.counts.iter().any(|(checkpoint, _)| awaited.contains(checkpoint))
                        }
                    };
                    return self
                        .complete(open.filter(is_wanted), matches!(how, Close::EndOfStream), Some(permit))
                        .await;
                }
            };
            self.complete(open.take_if(|object| object.weight + batch.weight() > largest), false, None).await?;
            let object = match &mut open {
                Some(object) => object,
                None => open.insert(self.objects.open(stream, partition).await?),
            };
            self.objects.append(object, batch, counts).await?;
            if object.is_full(target_size) {
                *last_roll.lock() = Some(sealed);
                self.complete(open.take(), false, None).await?;
            }
        }
        Ok(())
    }

    /// Returns once the last bytes are on their way, so that the next object need not wait for this one. Holding
    /// `permit` until the object is stored bounds the number of small objects that wait for a slow bucket.
    async fn complete(
        self: &Arc<Self>,
        object: Option<OpenObject>,
        ends_stream: bool,
        permit: Option<Permit>,
    ) -> Result<()> {
        let Some(object) = object else { return Ok(()) };
        let (stream, context) = (object.stream, self.clone());
        let closed = self.objects.close(object, ends_stream).await?;
        self.spawn(stream, async move {
            let _permit = permit;
            context.objects.hand_over(closed).await.map(Some)
        });
        Ok(())
    }
}
