//! Spreads a file's rows over jobs on the CPU pool, and queues their output in order.
//!
//! Each job has a short queue of chunks, and the jobs themselves are queued. So memory is bounded, and a slow reader of
//! stdout stops every stage.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use super::template::RecordTemplate;
use super::warnings::Warnings;
use super::writer::{Chunk, JOB_MEMORY, RecordWriter, output_stopped};
use crate::error::{Error, Result};
use crate::machine::workers;
use crate::memory::{EagerPurge, MIB};
use crate::runtime::catch;

/// More jobs than this gain nothing, since one thread feeds them and one prints their records.
const MAX_JOBS: usize = 12;
/// What a job of this size frees goes back to the system at once, since its buffers are seldom used again.
const HUGE_JOB: usize = 16 * MIB;

/// What the output thread receives, in order.
pub enum Step {
    /// The records of one job, with the file's name for errors.
    Chunks(Arc<str>, Receiver<Result<Chunk>>),
    FileEnd,
    Failure(Error),
}

/// Where a format puts the rows of one file.
pub struct RecordSink<'a> {
    template: Arc<RecordTemplate>,
    label: Arc<str>,
    steps: &'a SyncSender<Step>,
    /// The writer that the calling thread is using, if any.
    inline: Option<RecordWriter>,
}

pub fn steps() -> (SyncSender<Step>, Receiver<Step>) {
    sync_channel((2 * workers()).clamp(4, MAX_JOBS))
}

impl<'a> RecordSink<'a> {
    pub fn new(template: Arc<RecordTemplate>, label: &str, steps: &'a SyncSender<Step>) -> Self {
        Self { template, label: label.into(), steps, inline: None }
    }

    pub fn template(&self) -> Arc<RecordTemplate> {
        self.template.clone()
    }

    /// Has the next rows written on another core. It blocks while the queue of jobs is full.
    ///
    /// A job should write about a megabyte. One that writes much more pauses until the output reaches it.
    /// `memory` is what the job needs besides. A job over `JOB_MEMORY` runs on this thread, so that they cannot pile up.
    pub fn spawn(
        &mut self,
        memory: usize,
        job: impl FnOnce(&mut RecordWriter) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        if memory > JOB_MEMORY {
            let _purge = (memory > HUGE_JOB).then(EagerPurge::start);
            return job(self.writer()?);
        }
        let mut writer = self.open()?;
        // Jobs start in order, so the one that the output waits for always has a thread.
        rayon::spawn(move || {
            let result = catch(|| job(&mut writer));
            writer.close(result);
        });
        Ok(())
    }

    /// Passes on a warning about the file, even if it has no rows.
    pub fn warn(&mut self, add: impl FnOnce(&mut Warnings)) -> Result<()> {
        let mut writer = self.open()?;
        add(writer.warnings());
        writer.close(Ok(()));
        Ok(())
    }

    /// For writing the next rows on this thread. It first waits until the jobs before them are done.
    pub fn writer(&mut self) -> Result<&mut RecordWriter> {
        let writer = self.inline.take().map_or_else(|| self.open(), Ok)?;
        let writer = self.inline.insert(writer);
        writer.wait_for_turn()?;
        Ok(writer)
    }

    fn open(&mut self) -> Result<RecordWriter> {
        self.close_inline();
        let (writer, chunks) = RecordWriter::new(self.template.clone());
        self.steps.send(Step::Chunks(self.label.clone(), chunks)).map_err(output_stopped)?;
        Ok(writer)
    }

    fn close_inline(&mut self) {
        if let Some(writer) = self.inline.take() {
            writer.close(Ok(()));
        }
    }
}

impl Drop for RecordSink<'_> {
    fn drop(&mut self) {
        self.close_inline();
    }
}
