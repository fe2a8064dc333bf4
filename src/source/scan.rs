//! Reads files into chunks of records: one thread walks the files, the pool parses, and the caller takes the result.

use std::ops::ControlFlow::{self, Continue};
use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use indexmap::IndexMap;
use tokio::runtime::Handle;

use super::config::StreamConfig;
use super::context::Source;
use super::fetch::{DownloadQueue, Object};
use super::listing;
use super::record::{self, Chunk, RecordSink, RecordTemplate, Selection, Step};
use crate::error::{Error, Result};
use crate::store::Entry;
use crate::store::gcs::encode_path;

pub enum Event<'a> {
    /// With the name of their file.
    Records(&'a str, Box<Chunk>),
    /// Every record of the next file has been given.
    FileEnd,
}

pub struct Scan<'a> {
    pub source: &'a Source,
    pub stream: &'a StreamConfig,
    pub selection: Arc<Selection>,
    /// The bytes to download ahead.
    pub ahead: usize,
}

impl Scan<'_> {
    /// Events come in the order of the files and their rows, until `take` breaks or one fails.
    pub fn run(&self, files: &[Arc<Entry>], mut take: impl FnMut(Event) -> Result<ControlFlow<()>>) -> Result<()> {
        let stop = self.source.stop.child_token();
        let objects: Vec<_> = files.iter().map(|entry| self.source.object(entry, &stop)).collect();
        let mut queue = DownloadQueue::new(&objects, self.stream.format.access(), self.ahead);
        let ((sender, steps), runtime) = (record::steps(), Handle::current());
        std::thread::scope(|scope| {
            let objects = &objects;
            let walk = move || {
                let _context = runtime.enter();
                for object in objects {
                    let step = self.read(&mut queue, object, &sender).map_or_else(Step::Failure, |()| Step::FileEnd);
                    let is_failure = matches!(step, Step::Failure(_));
                    if sender.send(step).is_err() || is_failure {
                        return;
                    }
                }
            };

            let walker = std::thread::Builder::new().name("walk".into()).stack_size(crate::runtime::STACK_SIZE);
            walker.spawn_scoped(scope, walk).map_err(crate::runtime::no_threads)?;
            // The scope waits for the walker, which may be waiting for a file that is no longer wanted.
            let _release_walker = stop.drop_guard();
            let mut done = 0;
            for step in steps {
                match step {
                    Step::Chunks(label, chunks) => {
                        for chunk in chunks {
                            let chunk = chunk.map_err(|error| objects[done].explain(&label, error))?;
                            if take(Event::Records(&label, chunk.into()))?.is_break() {
                                return Ok(());
                            }
                        }
                    }
                    Step::FileEnd if take(Event::FileEnd)?.is_break() => break,
                    Step::FileEnd => done += 1,
                    Step::Failure(error) => return Err::<_, Error>(error),
                }
            }
            Ok(())
        })
    }

    fn read(&self, queue: &mut DownloadQueue, object: &Arc<Object>, steps: &SyncSender<Step>) -> Result<()> {
        let (config, key) = (&self.source.config, &object.entry.key);
        let url = match config.has_https_urls {
            true => format!("https://storage.googleapis.com/{}/{}", config.bucket, encode_path(key)),
            false => object.uri.clone(),
        };
        let partitions = listing::partitions(key).filter(|_| self.stream.parses_partitions);
        let extra = self.stream.extra_columns.iter().map(|(name, value)| (name.clone(), Some(value.clone())));
        let constants: IndexMap<_, _> = partitions.chain(extra).collect();
        let file = [listing::timestamp(&object.entry), url];
        let template = Arc::new(RecordTemplate::new(&self.stream.name, self.selection.clone(), file, constants));
        queue.read_next(&mut |label, input| {
            self.stream.format.read(input, &mut RecordSink::new(template.clone(), label, steps)).map(Continue)
        })
    }
}
