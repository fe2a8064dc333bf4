//! Turns rows into RECORD messages, on every core and in the order of the file.

mod batch;
mod notes;
mod selection;
mod shape;
pub mod value;

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

pub use batch::{Batch, Chunk, Place};
pub use notes::Notes;
pub use selection::{DISCOVERED_COLUMNS, Policy, Selection};
pub use shape::{Column, FILE_COLUMNS, Shape, Temporal};

use crate::error::{Error, Result};
use crate::memory::MIB;
use crate::runtime::{catch, cores};

/// The chunks that a job may be ahead of the output. With the jobs in flight, this bounds memory.
const CHUNKS_AHEAD: usize = 4;

const LARGE: usize = 3 * MIB;

/// What the output meets, in order.
pub enum Step {
    /// With the file's name for errors.
    Chunks(Arc<str>, Receiver<Result<Chunk>>),
    FileEnd,
    Failure(Error),
}

/// Where a format puts the rows of one file.
pub struct Records<'a> {
    shape: Arc<Shape>,
    label: Arc<str>,
    steps: &'a SyncSender<Step>,
    own: Option<Batch>,
}

pub fn steps() -> (SyncSender<Step>, Receiver<Step>) {
    sync_channel((2 * cores()).clamp(4, 20))
}

/// Nobody is shown this: the output has stopped for a reason of its own.
fn unwanted<T>(_: T) -> Error {
    Error::system("no more records are wanted.")
}

impl<'a> Records<'a> {
    pub fn new(shape: Arc<Shape>, label: &str, steps: &'a SyncSender<Step>) -> Self {
        Self { shape, label: label.into(), steps, own: None }
    }

    pub fn shape(&self) -> Arc<Shape> {
        self.shape.clone()
    }

    /// Has the next rows written on another core. It waits while enough jobs are ahead of the output.
    ///
    /// A job should write about a megabyte. One that writes more pauses until it is its turn.
    /// `held` is the memory that the job holds. One that holds much runs at once, so that such jobs do not pile up.
    pub fn spawn(&mut self, held: usize, job: impl FnOnce(&mut Batch) -> Result<()> + Send + 'static) -> Result<()> {
        if held > LARGE {
            return job(self.batch()?);
        }
        let mut batch = self.open()?;
        // Jobs start in order, so the one that the output waits for always has a thread.
        rayon::spawn(move || {
            let result = catch(|| job(&mut batch));
            batch.close(result);
        });
        Ok(())
    }

    /// For writing the next rows on this thread.
    pub fn batch(&mut self) -> Result<&mut Batch> {
        let batch = self.own.take().map_or_else(|| self.open(), Ok)?;
        Ok(self.own.insert(batch))
    }

    fn open(&mut self) -> Result<Batch> {
        self.close_own();
        let (sender, receiver) = sync_channel(CHUNKS_AHEAD);
        self.steps.send(Step::Chunks(self.label.clone(), receiver)).map_err(unwanted)?;
        Ok(Batch::new(self.shape.clone(), sender))
    }

    fn close_own(&mut self) {
        if let Some(batch) = self.own.take() {
            batch.close(Ok(()));
        }
    }
}

impl Drop for Records<'_> {
    fn drop(&mut self) {
        self.close_own();
    }
}
