//! Supervises a process of the source, so that no behaviour of it can hang the run.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};

/// How long a source may take to exit after it has closed its stdout, or to close it after it has exited.
const EXIT_TIME: Duration = Duration::from_secs(10);
/// How long a source has between SIGTERM and SIGKILL. Cloud Run gives this process itself ten seconds.
const TERMINATION_TIME: Duration = Duration::from_secs(5);
/// How long killed processes may take to close their stdout.
const KILL_TIME: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
const POLL_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// We ended it, because the run was stopping.
    Stopped,
    /// We ended it, because it printed nothing for this long.
    Silent(Duration),
    /// We ended it, because it closed its stdout and ran on, or exited and left a child that kept its stdout open.
    Lingered,
}

/// Dropping it stops the process.
pub struct Process {
    pub stdout: Arc<OwnedFd>,
    pub activity: Activity,
    stop: CancellationToken,
    exit: watch::Receiver<Option<Exit>>,
}

/// When the process last printed something.
#[derive(Clone)]
pub struct Activity(Arc<Mutex<Instant>>);

struct Supervisor {
    child: Child,
    stdout: Arc<OwnedFd>,
    activity: Activity,
    max_silence: Duration,
    stop: CancellationToken,
}

impl Exit {
    /// The error's message completes "The source failed: ".
    pub fn check(self) -> Result<()> {
        Err(Error::transient(match self {
            Self::Code(0) => return Ok(()),
            Self::Code(code) => {
                format!("it exited with code {code}. Check its config, and any message of its own above")
            }
            Self::Signal(signal) => format!("it was ended by signal {signal}. Check that it has enough memory"),
            Self::Stopped => "it was stopped by SIGTERM or SIGINT. Run the sync again".into(),
            Self::Silent(time) => format!(
                "it printed nothing for {} s, and was stopped. If it is only slow, raise `--source-timeout`",
                time.as_secs()
            ),
            Self::Lingered => format!(
                "{} s after it had ended its output or exited, a process of it was still running, and was stopped. A \
                 script that starts a source must wait for it, and leave nothing running",
                EXIT_TIME.as_secs()
            ),
        }))
    }
}

impl Activity {
    /// Whoever reads the process's stdout calls this when something has come.
    pub fn note(&self) {
        *self.0.lock() = Instant::now();
    }
}

impl Process {
    pub fn start(mut command: Command, max_silence: Duration, stop: &CancellationToken) -> io::Result<Self> {
        let (stdout, writer) = io::pipe()?;
        // In a process group of its own, it can be ended together with its children.
        let child = command.stdin(Stdio::null()).stdout(writer).process_group(0).spawn()?;
        let (stdout, activity) = (Arc::new(OwnedFd::from(stdout)), Activity(Arc::new(Mutex::new(Instant::now()))));
        let (stop, (sender, exit)) = (stop.child_token(), watch::channel(None));
        let supervisor =
            Supervisor { child, stdout: stdout.clone(), activity: activity.clone(), max_silence, stop: stop.clone() };
        std::thread::Builder::new().name("source".into()).spawn(move || sender.send(Some(supervisor.run())))?;
        Ok(Self { stdout, activity, stop, exit })
    }

    /// The exit, if the process has ended but its stdout will stay open, since a child of it has left the group.
    pub fn abandoned(&self) -> Option<Exit> {
        self.exit.borrow().filter(|_| !is_closed(&self.stdout, &Timespec::default()))
    }

    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// Waits until the process and its children are gone.
    pub async fn exit(&self) -> Exit {
        self.exit.clone().wait_for(Option::is_some).await.ok().and_then(|exit| *exit).unwrap_or(Exit::Stopped)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Supervisor {
    fn run(mut self) -> Exit {
        let interruption = self.watch();
        let group = Pid::from_child(&self.child);
        if interruption.is_some() {
            let (_, asked) = (kill_process_group(group, Signal::TERM), Instant::now());
            while !self.has_exited() && asked.elapsed() < TERMINATION_TIME {
                sleep(Duration::from_millis(5));
            }
            let _ = kill_process_group(group, Signal::KILL);
            is_closed(&self.stdout, &KILL_TIME);
        }
        let status = self.child.wait();
        let own_exit = |status: ExitStatus| status.code().map(Exit::Code).or(status.signal().map(Exit::Signal));
        interruption.or(status.ok().and_then(own_exit)).unwrap_or(Exit::Stopped)
    }

    /// Returns why the process must be ended, or `None` once it has ended by itself.
    fn watch(&self) -> Option<Exit> {
        let mut half_ended = None;
        loop {
            let (is_closed, has_exited) = (is_closed(&self.stdout, &POLL_INTERVAL), self.has_exited());
            if is_closed && has_exited {
                return None;
            }
            if self.stop.is_cancelled() {
                return Some(Exit::Stopped);
            }
            if is_closed || has_exited {
                let waited = half_ended.get_or_insert_with(Instant::now).elapsed();
                if waited > EXIT_TIME {
                    return Some(Exit::Lingered);
                }
                sleep((waited / 4).clamp(Duration::from_micros(200), Duration::from_millis(50)));
            }
            // While output waits in the pipe, it is this process that is slow.
            if rustix::io::ioctl_fionread(&self.stdout).is_ok_and(|unread| unread > 0) {
                self.activity.note();
            } else if self.activity.0.lock().elapsed() > self.max_silence {
                return Some(Exit::Silent(self.max_silence));
            }
        }
    }

    /// The process is not reaped, so that its id cannot go to another group before the last signal is sent.
    fn has_exited(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        !matches!(waitid(WaitId::Pid(Pid::from_child(&self.child)), options), Ok(None))
    }
}

/// Waits for the last writer of a pipe to close it. That shows even while output is still unread.
fn is_closed(pipe: &OwnedFd, timeout: &Timespec) -> bool {
    let mut pipe = [PollFd::new(pipe, PollFlags::HUP)];
    rustix::io::retry_on_intr(|| poll(&mut pipe, Some(timeout))).is_ok() && pipe[0].revents().contains(PollFlags::HUP)
}
