//! One stream of a `read`: its records, states and statuses.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Value, json};

use super::config::{PostSyncAction, StreamConfig};
use super::context::Source;
use super::fetch::DownloadQueue;
use super::fetch::interrupted;
use super::listing::Files;
use super::record::{Selection, Warnings};
use super::scan::{Event, Scan};
use super::state::{FileStatus, History, Progress};
use crate::error::{Error, Result};
use crate::protocol::catalog::{ConfiguredStream, SyncMode};
use crate::protocol::output;

const STATE_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Status {
    Started,
    Running,
    Complete,
    Incomplete,
}

pub struct StreamSync<'a> {
    source: &'a Source,
    pub stream: &'a StreamConfig,
    pub is_incremental: bool,
    selection: Arc<Selection>,
    sync_id: Option<i64>,
    follows: bool,
    history: History,
    /// The progress of the last scan.
    progress: Option<Progress>,
    /// Whether some scan has read all its files.
    has_caught_up: bool,
    records: u64,
    files: u64,
    /// When the last state went out, and the counts of records and files then.
    checkpoint: (Instant, u64, u64),
}

pub fn report_status(stream: &str, status: Status) {
    let body = json!({"stream_descriptor": {"name": stream}, "status": status});
    output::send(&output::trace("STREAM_STATUS", "stream_status", body));
}

impl<'a> StreamSync<'a> {
    pub fn new(
        source: &'a Source,
        stream: &'a StreamConfig,
        configured: &ConfiguredStream,
        state: Option<&Value>,
        follows: bool,
    ) -> Result<Self> {
        let is_incremental = configured.sync_mode != Some(SyncMode::FullRefresh);
        let needs_history = [
            ("post_sync_action", stream.post_sync != PostSyncAction::Keep),
            ("start_mode", stream.starts_at_latest && !follows),
        ];
        if let Some((option, _)) = needs_history.iter().find(|(_, is_set)| *is_set && !is_incremental) {
            return Err(Error::config(format!(
                "Stream `{}` is a full refresh, which needs all its files each time. Make it incremental, or remove its `{option}`.",
                stream.name
            )));
        }
        let schema = configured.stream.json_schema.as_ref().map_or("null", |schema| schema.get());
        let too_deep = |_| {
            Error::config(format!(
                "The schema of stream `{}` is nested over 128 deep. Leave its deepest columns out with `read_columns`.",
                stream.name
            ))
        };
        let schema: Value = serde_json::from_str(schema).map_err(too_deep)?;
        // An incremental state covers files of earlier syncs, so no full refresh may resume from it.
        let sync_id = configured.sync_id.filter(|_| !is_incremental && !configured.has_pyairbyte_ids());
        let history = History::new(&stream.name, state)?;
        Ok(Self {
            source,
            stream,
            is_incremental,
            selection: Selection::new(stream.selection_options(), &schema).into(),
            sync_id,
            follows,
            history: if is_incremental || history.is_of_sync(sync_id) { history } else { History::default() },
            progress: None,
            has_caught_up: false,
            records: 0,
            files: 0,
            checkpoint: (Instant::now(), 0, 0),
        })
    }

    /// Reads those of the listed files that are new. Under `--follow`, a signal lets the file at hand be finished.
    pub fn read(&mut self, files: Files) -> Result<()> {
        self.stream.format.check_files(&files)?;
        let is_first = self.progress.is_none();
        if let Some(last) = self.progress.take() {
            self.history = History::new(&self.stream.name, Some(&last.state(self.sync_id)))?;
        }
        let mut progress = self.history.classify(files, self.stream.lateness);
        let starts_here = self.stream.starts_at_latest && self.history.is_empty();
        if starts_here {
            progress.pass_over_all();
        }
        let mut warnings = Warnings::default();
        let result = self.read_unread(&mut progress, &mut warnings);
        for warning in warnings.into_messages() {
            output::warn(&format!("Stream `{}`: {warning}", self.stream.name));
        }
        self.has_caught_up |= progress.with_status(FileStatus::Unread).next().is_none();
        if self.follows && (self.files > self.checkpoint.2 || (is_first && starts_here)) {
            self.send_state(&progress);
        }
        self.progress = Some(progress);
        result
    }

    fn read_unread(&mut self, progress: &mut Progress, warnings: &mut Warnings) -> Result<()> {
        let (places, unread): (Vec<_>, Files) =
            progress.with_status(FileStatus::Unread).map(|(at, file)| (at, file.clone())).unzip();
        let stop = &self.source.stop;
        if stop.is_cancelled() {
            return Ok(());
        }
        let scan = Scan {
            source: self.source,
            stream: self.stream,
            selection: self.selection.clone(),
            ahead: DownloadQueue::FULL_READ,
        };
        let mut places = places.into_iter();
        scan.run(&unread, |event| {
            let may_stop = !self.follows || matches!(event, Event::FileEnd);
            match event {
                Event::Records(file, chunk) => {
                    if self.records == 0 && chunk.records > 0 {
                        report_status(&self.stream.name, Status::Running);
                    }
                    output::send_lines(&chunk.lines);
                    self.records += chunk.records;
                    warnings.merge(file, chunk.warnings);
                }
                Event::FileEnd => {
                    places.next().into_iter().for_each(|at| progress.statuses[at] = FileStatus::Read);
                    self.files += 1;
                }
            }
            if self.files > self.checkpoint.2 && self.checkpoint.0.elapsed() >= STATE_INTERVAL {
                self.send_state(progress);
            }
            let (name, done) = (&self.stream.name, unread.len() - places.len());
            crate::terminal::show_progress(|| {
                format!("{name}: {} records, {done} of {} files", self.records, unread.len())
            });
            output::ensure_open().map(|()| if may_stop && stop.is_cancelled() { Break(()) } else { Continue(()) })
        })
    }

    /// Sends the last state, and returns how the stream ended.
    pub fn end(mut self, result: Result<()>) -> Result<()> {
        // COMPLETE lets a destination replace what it had, so a full refresh must have read everything.
        let is_whole = self.has_caught_up || (self.follows && self.is_incremental);
        let result = result.and_then(|()| if is_whole { Ok(()) } else { Err(interrupted()) });
        // No later attempt can resume from the state of such a full refresh, and a destination takes it for progress.
        let is_state_useless = result.is_err() && !self.is_incremental && self.sync_id.is_none();
        if let Some(progress) = self.progress.take() {
            if !is_state_useless {
                self.send_state(&progress);
            }
            output::info(&format!(
                "Stream `{}`: read {} record(s) from {} file(s).",
                self.stream.name, self.records, self.files
            ));
        }
        result
    }

    fn send_state(&mut self, progress: &Progress) {
        let stream =
            json!({"stream_descriptor": {"name": self.stream.name}, "stream_state": progress.state(self.sync_id)});
        let stats = json!({"recordCount": (self.records - self.checkpoint.1) as f64});
        output::send(&json!({"type": "STATE", "state": {"type": "STREAM", "stream": stream, "sourceStats": stats}}));
        self.checkpoint = (Instant::now(), self.records, self.files);
    }
}
