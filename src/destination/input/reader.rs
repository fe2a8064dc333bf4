//! Reads stdin or the sockets in blocks of whole lines, and starts each block's parsing.
//!
//! A protobuf frame counts as a line here.

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::Stream;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::block::ParsedBlock;
use super::block_size::BlockSize;
use super::file_reference::FileKeys;
use super::framing::Boundaries;
use super::parse::{parse, parse_rest};
use super::splice::{SplicedBytes, Splicer};
use crate::destination::plan::SyncPlan;
use crate::error::{Error, Result};
use crate::format::RawId;
use crate::memory::{ByteSemaphore, EagerPurge, KIB, MIB, Permit, SpillPool};
use crate::runtime::compute;

const MAX_LINE: usize = 256 * MIB;
/// A line is held as input, as a row, encoded and in a request, and the rest of the budget needs room too.
const LINE_SHARE_OF_MEMORY: usize = 6;
/// How long a block that is not full waits for more. Small blocks cost more for each byte.
const LINGER: Duration = Duration::from_millis(10);
/// How often a reader that has nothing to do looks whether it should stop.
const STOP_POLL: Duration = Duration::from_millis(50);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15 * 60);

pub enum Input<B = ParsedBlock> {
    Block {
        channel: usize,
        block: B,
        permit: Permit,
        /// Set for a long line. No other is read until this is dropped.
        long_line: Option<LongLine>,
    },
    /// The channel was read to its end, or could not be.
    End(Result<()>),
}

/// The right to hold a line that is longer than the budget allows for.
pub struct LongLine {
    // Fields are dropped in this order, so the next line's purging is not ended by this one's.
    _purge: EagerPurge,
    _turn: Permit,
}

/// The start of a line that is longer than a block, in pieces, so that growing it copies nothing.
#[derive(Default)]
struct PartialLine {
    pieces: Vec<Vec<u8>>,
    len: usize,
    long_line: Option<LongLine>,
}

type Sender = mpsc::UnboundedSender<Input<oneshot::Receiver<ParsedBlock>>>;

/// Each channel's blocks come in order. After `stop`, the whole lines that were read still come. A `pipe` is read in
/// place of stdin.
pub fn start(
    plan: &Arc<SyncPlan>,
    spill: &Arc<SpillPool>,
    pipe: Option<Arc<OwnedFd>>,
    stop: &CancellationToken,
) -> impl Stream<Item = Input> + use<> {
    let (sender, receiver) = mpsc::unbounded_channel();
    let (semaphore, long_lines) = (ByteSemaphore::new(plan.budget.input), ByteSemaphore::new(1));
    let (spare, file_keys) = (Arc::<Mutex<_>>::default(), Arc::<FileKeys>::default());
    // Each channel fills two buffers that no permit covers.
    let block_size = Arc::new(BlockSize::new((plan.budget.input / plan.channels.count().max(4)).clamp(32 * KIB, MIB)));
    for channel in 0..plan.channels.count() {
        let reader = Reader {
            plan: plan.clone(),
            file_keys: file_keys.clone(),
            spill: spill.clone(),
            channel,
            pipe: pipe.clone(),
            semaphore: semaphore.clone(),
            long_lines: long_lines.clone(),
            block_size: block_size.clone(),
            spare: spare.clone(),
            sender: sender.clone(),
            stop: stop.clone(),
            runtime: Handle::current(),
        };
        if let Err(error) = std::thread::Builder::new().name("input".into()).spawn(move || reader.run()) {
            let error = Error::system(format!("Cannot start a thread: {error}. Raise the process limits."));
            let _ = sender.send(Input::End(Err(error)));
        }
    }
    let blocks = OrderedBlocks { receiver, unfinished: None, plan: plan.clone(), file_keys };
    futures_util::stream::unfold(blocks, async |mut blocks| Some((blocks.next().await?, blocks)))
}

/// Waits for each block's parsing in turn.
struct OrderedBlocks {
    receiver: mpsc::UnboundedReceiver<Input<oneshot::Receiver<ParsedBlock>>>,
    /// The rest of the last block, which comes before any other.
    unfinished: Option<Input<oneshot::Receiver<ParsedBlock>>>,
    plan: Arc<SyncPlan>,
    file_keys: Arc<FileKeys>,
}

impl OrderedBlocks {
    async fn next(&mut self) -> Option<Input> {
        let next = match self.unfinished.take() {
            Some(rest) => rest,
            None => self.receiver.recv().await?,
        };
        let (channel, mut block, permit, long_line) = match next {
            Input::Block { channel, block, permit, long_line } => (channel, block.await.ok()?, permit, long_line),
            Input::End(result) => return Some(Input::End(result)),
        };
        let Some(rest) = block.rest.take() else { return Some(Input::Block { channel, block, permit, long_line }) };
        let (plan, file_keys) = (self.plan.clone(), self.file_keys.clone());
        let raw_id = block.raw_id;
        let parsing = compute(move || parse_rest(&plan, &file_keys, &rest, raw_id));
        self.unfinished = Some(Input::Block { channel, block: parsing, permit, long_line });
        Some(Input::Block { channel, block, permit: Permit::default(), long_line: None })
    }
}

enum Filled {
    Buffer,
    /// These bytes follow the buffer's.
    Spliced(SplicedBytes),
    End,
}

struct Reader {
    plan: Arc<SyncPlan>,
    file_keys: Arc<FileKeys>,
    spill: Arc<SpillPool>,
    channel: usize,
    pipe: Option<Arc<OwnedFd>>,
    semaphore: ByteSemaphore,
    /// Admits one at a time.
    long_lines: ByteSemaphore,
    block_size: Arc<BlockSize>,
    /// The buffers of parsed blocks, which are still in the cache.
    spare: Arc<Mutex<Vec<Vec<u8>>>>,
    sender: Sender,
    stop: CancellationToken,
    runtime: Handle,
}

impl Reader {
    fn run(self) {
        let result = match (self.plan.channels.sockets.get(self.channel), &self.pipe) {
            (Some(path), _) => self.connect(path).and_then(|socket| self.read(socket.as_fd())),
            (None, Some(pipe)) => self.read(pipe.as_fd()),
            (None, None) => {
                if io::stdin().is_terminal() {
                    crate::terminal::tell(
                        "Reading Airbyte messages from the terminal. Pipe a source in instead, or end with Ctrl-D.",
                    );
                }
                self.read(io::stdin().as_fd())
            }
        };
        if !self.stop.is_cancelled() {
            let channel = self.plan.channels.describe(self.channel);
            let failed = |error| {
                Error::transient(format!("Cannot read {channel}: {error}. Check the source, and run the sync again."))
            };
            let _ = self.sender.send(Input::End(result.map_err(failed)));
        }
    }

    /// The source makes the socket, and may start much later.
    fn connect(&self, path: &Path) -> io::Result<UnixStream> {
        let started = Instant::now();
        loop {
            match UnixStream::connect(path) {
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused)
                        && started.elapsed() < CONNECT_TIMEOUT
                        && !self.stop.is_cancelled() =>
                {
                    std::thread::sleep((started.elapsed() / 4).clamp(Duration::from_millis(1), STOP_POLL));
                }
                result => return result,
            }
        }
    }

    fn read(&self, source: BorrowedFd) -> io::Result<()> {
        let mut splicer = Splicer::of(source);
        let max_line = self.plan.budget.limit.map_or(MAX_LINE, |limit| MAX_LINE.min(limit / LINE_SHARE_OF_MEMORY));
        let mut buffer = self.empty_buffer();
        let mut partial = PartialLine::default();
        let mut boundaries = Boundaries::new(self.plan.channels.serialization, max_line);
        loop {
            let mut next = self.empty_buffer();
            let filled = self.fill(source, &mut splicer, &mut boundaries, &mut buffer)?;
            let ended = matches!(filled, Filled::End);
            match filled {
                // Only stdin can be spliced, and it always carries JSONL, whose last line's end needs no earlier bytes.
                Filled::Spliced(mut spliced) => match memchr::memrchr(b'\n', &spliced.tail) {
                    Some(last) if partial.pieces.is_empty() => {
                        boundaries.scan(&spliced.tail[last..]);
                        next.extend(spliced.tail.drain(last + 1..));
                        self.dispatch(PartialLine::default(), std::mem::replace(&mut buffer, next), Some(spliced));
                        continue;
                    }
                    _ => {
                        let before = buffer.len();
                        spliced.append_to(&mut buffer)?;
                        boundaries.scan(&buffer[before..]);
                    }
                },
                Filled::Buffer => {}
                Filled::End => boundaries.finish(&mut buffer),
            }
            match buffer.len().saturating_sub(boundaries.unfinished) {
                0 => self.extend(&mut partial, buffer),
                whole => {
                    next.extend_from_slice(&buffer[whole..]);
                    buffer.truncate(whole);
                    self.dispatch(std::mem::take(&mut partial), buffer, None);
                }
            }
            buffer = next;
            if boundaries.is_too_long {
                self.refuse(too_long(max_line));
            } else if ended && boundaries.unfinished > 0 {
                self.refuse("is cut short, since the socket closed in it. Check the source's log".into());
            }
            if ended || boundaries.is_too_long || self.stop.is_cancelled() {
                return Ok(());
            }
        }
    }

    fn empty_buffer(&self) -> Vec<u8> {
        let size = self.block_size.get();
        self.spare.lock().pop().filter(|spare| spare.capacity() == size).unwrap_or_else(|| Vec::with_capacity(size))
    }

    /// Reads until the buffer is full, or holds a whole line and has lingered.
    fn fill(
        &self,
        source: BorrowedFd,
        splicer: &mut Splicer,
        boundaries: &mut Boundaries,
        buffer: &mut Vec<u8>,
    ) -> io::Result<Filled> {
        let mut first_line_at = None;
        while buffer.len() < buffer.capacity() && !boundaries.is_too_long && !self.stop.is_cancelled() {
            let wait = first_line_at.map_or(STOP_POLL, |at: Instant| LINGER.saturating_sub(at.elapsed()));
            let ready = rustix::event::poll(&mut [PollFd::new(&source, PollFlags::IN)], wait.try_into().ok().as_ref());
            let before = buffer.len();
            if let Some(spliced) = splicer.take(source, buffer.capacity() - before)? {
                return Ok(Filled::Spliced(spliced));
            }
            match ready.and_then(|ready| {
                if ready == 0 {
                    Err(Errno::AGAIN)
                } else {
                    rustix::io::read(source, rustix::buffer::spare_capacity(buffer))
                }
            }) {
                Ok(0) => return Ok(Filled::End),
                Ok(_) if boundaries.scan(&buffer[before..]) => first_line_at = first_line_at.or(Some(Instant::now())),
                Ok(_) | Err(Errno::AGAIN | Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
            if wait.is_zero() {
                break;
            }
        }
        Ok(Filled::Buffer)
    }

    /// Blocks while this is a long line and another one is in the pipeline.
    fn extend(&self, partial: &mut PartialLine, piece: Vec<u8>) {
        let before = partial.len;
        partial.len += piece.len();
        partial.pieces.push(piece);
        if partial.len > self.plan.budget.long_line && partial.long_line.is_none() {
            let turn = self.runtime.block_on(self.long_lines.acquire(1));
            partial.long_line = Some(LongLine { _purge: EagerPurge::start(), _turn: turn });
        }
        // From here on, the line and a full budget together might not fit in the container.
        let crowded = self.plan.budget.limit.map(|limit| limit / LINE_SHARE_OF_MEMORY / 4);
        if crowded.is_some_and(|crowded| (before..partial.len).contains(&crowded)) {
            self.spill.spill_down_to(0);
        }
    }

    fn dispatch(&self, partial: PartialLine, mut lines: Vec<u8>, spliced: Option<SplicedBytes>) {
        let size = partial.len + lines.capacity();
        // A block is small only when its rows will be large.
        let permit = self.runtime.block_on(self.semaphore.acquire(size.max(self.block_size.full)));
        let spare = partial.pieces.is_empty().then(|| self.spare.clone());
        if !partial.pieces.is_empty() {
            let mut whole = Vec::with_capacity(size);
            partial.pieces.into_iter().chain([lines]).for_each(|piece| whole.extend(piece));
            lines = whole;
        }
        let (plan, file_keys, block_size) = (self.plan.clone(), self.file_keys.clone(), self.block_size.clone());
        // Made here and not on the pool, so that raw ids rise with the order of the input. Tables break ties by them.
        let raw_id = RawId::default();
        let parse_block = move || {
            let block = match spliced.map_or(Ok(()), |spliced| spliced.append_to(&mut lines)) {
                Ok(()) => parse(&plan, &file_keys, &lines, raw_id),
                Err(error) => ParsedBlock::refused(format!("cannot be read: {error}. Run the sync again")),
            };
            block_size.observe(lines.len(), &block);
            lines.clear();
            spare.inspect(|spare| spare.lock().push(lines));
            block
        };
        self.send(compute(parse_block), permit, partial.long_line);
    }

    fn refuse(&self, problem: String) {
        let permit = self.runtime.block_on(self.semaphore.acquire(0));
        self.send(compute(|| ParsedBlock::refused(problem)), permit, None);
    }

    fn send(&self, block: oneshot::Receiver<ParsedBlock>, permit: Permit, long_line: Option<LongLine>) {
        let _ = self.sender.send(Input::Block { channel: self.channel, block, permit, long_line });
    }
}

fn too_long(max_line: usize) -> String {
    match max_line {
        MAX_LINE => "is longer than the limit of 256 MiB. Deselect its largest field in the source".into(),
        _ => format!(
            "is longer than {} MiB, which is all that this container's memory allows. Give it {LINE_SHARE_OF_MEMORY} times \
             the line's length; the limit for any line is 256 MiB",
            max_line / MIB
        ),
    }
}
