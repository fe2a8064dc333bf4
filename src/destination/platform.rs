//! Whoever runs the destination, and saves the states that it echoes.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;

use crate::error::{Error, Result};
use crate::memory::MIB;
use crate::protocol::stdout;

/// Input pauses while more than this waits to be written to stdout.
const MAX_UNWRITTEN: usize = 4 * MIB;

/// What a platform knows of how the source ended.
pub enum SourceExit {
    Unknown,
    /// It exited with 0 by itself.
    Succeeded {
        usually_sends_statuses: bool,
        /// It sent a LOG of the level ERROR or FATAL.
        logged_error: bool,
    },
    Failed(Error),
}

/// The provided methods suit a platform that runs the source elsewhere, and tells nothing of it.
#[async_trait]
pub trait Platform: Send + Sync {
    /// Takes whole STATE messages, one to a line, whose records are committed. It must not block.
    fn acknowledge(&self, echoes: &[u8]);

    /// Whether the run should wait before it acknowledges more.
    fn is_busy(&self) -> bool;

    /// Fails if the sync has been called off.
    fn ensure_running(&self) -> Result<()>;

    /// The pipe to read in place of stdin.
    fn input(&self) -> Option<Arc<OwnedFd>> {
        None
    }

    /// Called for each block of input.
    fn note_input(&self) {}

    /// Takes a message of the source that is meant for the platform: a LOG, a CONTROL or an ERROR trace.
    fn relay(&self, _message: &[u8]) {}

    /// Called once no more input is read.
    async fn end_input(&self, _was_read_to_end: bool) -> SourceExit {
        SourceExit::Unknown
    }

    /// Called before these all-or-nothing streams are published. An error calls that off.
    async fn prepare_to_replace(&self, _streams: &[usize]) -> Result<()> {
        Ok(())
    }
}

/// Airbyte, PyAirbyte or a shell pipe, all of which read states from stdout.
pub struct Airbyte {
    /// The file that Airbyte creates when it aborts a sync.
    terminated: PathBuf,
}

impl Airbyte {
    pub fn new(config_file: &Path) -> Self {
        Self { terminated: config_file.with_file_name("TERMINATED") }
    }
}

impl Platform for Airbyte {
    fn acknowledge(&self, echoes: &[u8]) {
        stdout::write_lines(echoes);
    }

    fn is_busy(&self) -> bool {
        stdout::unwritten() > MAX_UNWRITTEN
    }

    fn ensure_running(&self) -> Result<()> {
        if self.terminated.exists() {
            let file = self.terminated.display();
            return Err(Error::transient(format!(
                "Airbyte has aborted the sync, as {file} shows. Run the sync again."
            )));
        }
        stdout::ensure_open()
    }
}

/// The id of the job, which is the same in each of its attempts. Only the Airbyte platform sets it.
pub fn job_id() -> Option<i64> {
    let id = std::env::var("WORKER_JOB_ID").ok().filter(|id| !id.trim().is_empty())?;
    Some(id.trim().parse().unwrap_or(0))
}
