//! Runs one of the package's programs, feeding and reading it from threads so that a test never blocks on a pipe.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use serde_json::Value;

use super::outcome::{Outcome, bodies, states_in};
use super::wait_until;

/// A command that sees nothing of this machine: no proxy, no credential, and only the given metadata server.
pub fn isolated(program: &str, folder: &Path, metadata_endpoint: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().current_dir(folder).env("HOME", folder).env("TMPDIR", folder);
    command.env("GCE_METADATA_HOST", metadata_endpoint.trim_start_matches("http://"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    command
}

/// Writes to a pipe or socket in the background, and closes it when dropped and drained.
pub struct Feed {
    queue: mpsc::Sender<Vec<u8>>,
    unwritten: Arc<AtomicUsize>,
}

impl Feed {
    pub fn new<W: Write>(open: impl FnOnce() -> W + Send + 'static) -> Self {
        let (queue, batches) = mpsc::channel::<Vec<u8>>();
        let unwritten = Arc::new(AtomicUsize::new(0));
        let remaining = unwritten.clone();
        thread::spawn(move || {
            let mut sink = open();
            for batch in batches {
                // A program that fails stops reading; its outcome tells the test.
                sink.write_all(&batch).ok();
                remaining.fetch_sub(batch.len(), SeqCst);
            }
        });
        Self { queue, unwritten }
    }

    pub fn send(&self, bytes: Vec<u8>) {
        self.unwritten.fetch_add(bytes.len(), SeqCst);
        self.queue.send(bytes).unwrap();
    }
}

/// A running program. It is killed if the test ends first.
pub struct Process {
    child: Child,
    stdin: Option<(Feed, std::os::fd::OwnedFd)>,
    stdout: Arc<Mutex<Vec<String>>>,
    reader: Option<JoinHandle<()>>,
    stderr: File,
}

impl Process {
    pub fn start(command: Command) -> Self {
        Self::watched(command, |_| {})
    }

    /// Calls `on_line` as soon as each line of stdout arrives.
    pub fn watched(mut command: Command, mut on_line: impl FnMut(&str) + Send + 'static) -> Self {
        let stderr = tempfile::tempfile().unwrap();
        let mut child = command.stderr(stderr.try_clone().unwrap()).spawn().unwrap();
        let stdin = child.stdin.take().map(|pipe| {
            let gauge = pipe.as_fd().try_clone_to_owned().unwrap();
            (Feed::new(|| pipe), gauge)
        });
        let stdout = Arc::<Mutex<Vec<String>>>::default();
        let lines = stdout.clone();
        let reader = child.stdout.take().map(|pipe| {
            thread::spawn(move || {
                for line in BufReader::new(pipe).lines().map(Result::unwrap) {
                    on_line(&line);
                    lines.lock().push(line);
                }
            })
        });
        Self { child, stdin, stdout, reader, stderr }
    }

    pub fn send(&self, bytes: Vec<u8>) {
        self.stdin.as_ref().expect("stdin is open").0.send(bytes);
    }

    /// How many of the bytes sent the program has yet to read, counting a batch in full until all of it is written.
    pub fn unread(&self) -> usize {
        let (feed, pipe) = self.stdin.as_ref().expect("stdin is open");
        feed.unwritten.load(SeqCst) + rustix::io::ioctl_fionread(pipe).unwrap() as usize
    }

    /// Returns when the program has read all of it, or has ended.
    pub fn send_and_wait(&mut self, bytes: Vec<u8>) {
        self.send(bytes);
        wait_until("the input is read", || self.unread() == 0 || self.has_ended());
    }

    pub fn close_stdin(&mut self) {
        self.stdin = None;
    }

    /// The states echoed so far.
    pub fn states(&self) -> Vec<Value> {
        states_in(&self.stdout.lock())
    }

    /// The records printed so far.
    pub fn records(&self) -> Vec<Value> {
        bodies(&self.stdout.lock(), "RECORD", "record")
    }

    #[track_caller]
    pub fn wait_for_states(&mut self, count: usize) {
        wait_until("the states are echoed", || self.states().len() >= count || self.has_ended());
        assert!(self.states().len() >= count, "it ended early: {:?}", self.stdout.lock());
    }

    #[cfg(target_os = "linux")]
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn signal(&mut self, signal: Signal) {
        if !self.has_ended() {
            kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
    }

    /// Ends the input and waits for the program.
    pub fn finish(mut self) -> Outcome {
        self.close_stdin();
        self.wait()
    }

    /// Waits for the program with its input still open.
    pub fn wait(mut self) -> Outcome {
        wait_until("the program ends", || self.has_ended());
        if let Some(reader) = self.reader.take() {
            reader.join().unwrap();
        }
        let mut stderr = String::new();
        self.stderr.rewind().unwrap();
        self.stderr.read_to_string(&mut stderr).unwrap();
        Outcome { code: self.child.wait().unwrap().code(), stdout: std::mem::take(&mut self.stdout.lock()), stderr }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
