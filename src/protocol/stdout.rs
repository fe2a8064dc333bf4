//! Writes whole lines to stdout: at once, or from a thread of their own for a program that must not block.

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{OnceLock, mpsc};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::sync::Notify;

use crate::error::{Error, Result};
use crate::{runtime, terminal};

static WRITE_FAILED: AtomicBool = AtomicBool::new(false);
static QUEUE: OnceLock<mpsc::Sender<Vec<u8>>> = OnceLock::new();
static QUEUED_BYTES: AtomicUsize = AtomicUsize::new(0);
static QUEUE_EMPTIED: Notify = Notify::const_new();

/// A failure is remembered for `ensure_open`.
pub fn write_lines(lines: &[u8]) {
    let Some(queue) = QUEUE.get() else { return write_now(lines) };
    QUEUED_BYTES.fetch_add(lines.len(), SeqCst);
    let _ = queue.send(lines.to_vec());
}

fn write_now(lines: &[u8]) {
    let write = || {
        let mut stdout = std::io::stdout().lock();
        WRITE_FAILED.fetch_or(stdout.write_all(lines).and_then(|()| stdout.flush()).is_err(), SeqCst);
    };
    if terminal::is_present() && std::io::stdout().is_terminal() { terminal::around_progress(write) } else { write() }
}

/// Makes `write_lines` return at once. The caller keeps `unwritten` small, and awaits `flushed` before it exits.
pub fn write_in_background() -> Result<()> {
    let (queue, batches) = mpsc::channel::<Vec<u8>>();
    let write_all = move || {
        for lines in batches {
            write_now(&lines);
            if QUEUED_BYTES.fetch_sub(lines.len(), SeqCst) == lines.len() {
                QUEUE_EMPTIED.notify_one();
            }
        }
    };
    std::thread::Builder::new().name("stdout".into()).spawn(write_all).map_err(runtime::no_threads)?;
    let _ = QUEUE.set(queue);
    Ok(())
}

pub fn unwritten() -> usize {
    QUEUED_BYTES.load(SeqCst)
}

pub async fn flushed() {
    while unwritten() > 0 {
        QUEUE_EMPTIED.notified().await;
    }
}

/// Fails if the reader of stdout has gone, even if nothing has been written since.
pub fn ensure_open() -> Result<()> {
    let stdout = std::io::stdout();
    let mut polled = [PollFd::new(&stdout, PollFlags::empty())];
    let has_hung_up = poll(&mut polled, Some(&Timespec::default())).is_ok()
        && polled[0].revents().intersects(PollFlags::ERR | PollFlags::HUP);
    if has_hung_up || WRITE_FAILED.load(SeqCst) {
        return Err(Error::transient(
            "The reader of stdout has gone, so progress cannot be reported. Run the sync again.",
        ));
    }
    Ok(())
}
