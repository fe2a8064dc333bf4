//! `read`: the streams of a catalog, once or until a signal.

use std::path::Path;
use std::process::ExitCode;

use futures_util::FutureExt;
use tokio::runtime::Handle;

use super::config::{PostSyncAction, StreamConfig};
use super::context::Source;
use super::listing::Files;
use super::post_sync;
use super::state::{History, States, read_states};
use super::sync::{Status, StreamSync, report_status};
use crate::error::{Error, Failure, Result};
use crate::protocol::catalog::Catalog;
use crate::protocol::output;

pub struct Options<'a> {
    pub catalog: &'a Path,
    pub state: Option<&'a Path>,
    pub follows: bool,
}

struct Run<'a> {
    source: &'a Source,
    options: Options<'a>,
    syncs: Vec<StreamSync<'a>>,
    /// These streams may still want files that another one has read, so they keep those from being deleted.
    failed: Vec<&'a StreamConfig>,
}

/// A stream that fails reports its own error, and the others go on.
pub fn run(source: &Source, options: Options) -> Result<ExitCode> {
    let catalog = Catalog::read(options.catalog)?;
    let states = options.state.map(read_states).transpose()?.unwrap_or_default();
    let mut run = Run { source, options, syncs: Vec::new(), failed: Vec::new() };
    for configured in &catalog.streams {
        let name = &configured.stream.name;
        let Some(stream) = source.config.streams.iter().find(|stream| stream.name == *name) else {
            output::warn(&format!("The config has no stream `{name}`, which the catalog lists. Refresh the schema."));
            report_status(name, Status::Incomplete);
            continue;
        };
        report_status(name, Status::Started);
        match StreamSync::new(source, stream, configured, states.get(name), run.options.follows) {
            Ok(sync) => run.syncs.push(sync),
            Err(error) => run.fail(stream, error),
        }
    }
    crate::runtime::widen_pipe(std::io::stdout());
    run.scan(Some(states));
    while run.options.follows && !run.syncs.is_empty() && run.wait() {
        run.scan(None);
    }
    crate::terminal::end_progress();
    std::mem::take(&mut run.syncs).into_iter().for_each(|sync| run.end(sync, Ok(())));
    output::ensure_open()?;
    Ok(if run.failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl<'a> Run<'a> {
    /// Pauses between two scans, and returns whether to scan again.
    fn wait(&self) -> bool {
        let pause = tokio::time::timeout(self.source.config.scan_interval, self.source.stop.cancelled());
        Handle::current().block_on(pause).is_err() && output::ensure_open().is_ok()
    }

    /// `states` are those of the state file, if it was just read.
    fn scan(&mut self, states: Option<States>) {
        let streams = self.syncs.iter().map(|sync| sync.stream).chain(self.failed.iter().copied());
        let streams: Vec<_> = streams.collect();
        let mut listings = self.source.list(&streams);
        for (stream, files) in streams.iter().zip(&mut listings) {
            files.iter_mut().for_each(|files| files.retain(|file| stream.filter.is_in_shard(file)));
        }
        if let Err(error) = self.apply_post_sync_actions(states, &streams, &listings) {
            output::warn(&format!("Deleting and backing up are left for later. {error}"));
        }
        for (mut sync, files) in std::mem::take(&mut self.syncs).into_iter().zip(listings) {
            match files.and_then(|files| sync.read(files)) {
                Ok(()) if self.options.follows => self.syncs.push(sync),
                Err(error) if self.options.follows && error.failure == Failure::Transient => {
                    if !self.source.stop.is_cancelled() {
                        let name = &sync.stream.name;
                        output::warn(&format!("Stream `{name}` will be tried again at the next scan. {error}"));
                    }
                    self.syncs.push(sync);
                }
                result => self.end(sync, result),
            }
        }
    }

    fn apply_post_sync_actions(
        &self,
        states: Option<States>,
        streams: &[&StreamConfig],
        listings: &[Result<Files>],
    ) -> Result<()> {
        if self.syncs.iter().all(|sync| sync.stream.post_sync == PostSyncAction::Keep) {
            return Ok(());
        }
        let states = states.map_or_else(|| self.options.state.map_or(Ok(States::new()), read_states), Ok)?;
        let mut delivered = Vec::new();
        for (index, (stream, files)) in streams.iter().zip(listings).enumerate() {
            // A stream that has failed, or that reads everything each time, still needs all its files.
            let state =
                states.get(&stream.name).filter(|_| self.syncs.get(index).is_some_and(|sync| sync.is_incremental));
            delivered.push((*stream, History::new(&stream.name, state)?.classify(files.clone()?, stream.lateness)));
        }
        self.source.wait(post_sync::run(&*self.source.store, &delivered).map(Ok))
    }

    fn end(&mut self, sync: StreamSync<'a>, result: Result<()>) {
        let stream = sync.stream;
        match sync.end(result) {
            Ok(()) => report_status(&stream.name, Status::Complete),
            Err(error) => self.fail(stream, error),
        }
    }

    fn fail(&mut self, stream: &'a StreamConfig, error: Error) {
        report_status(&stream.name, Status::Incomplete);
        output::report_stream_error(&stream.name, &error);
        self.failed.push(stream);
    }
}
