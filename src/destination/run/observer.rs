//! Gathers, from the input in its order, the evidence of how each stream ended.

use std::sync::Arc;

use hashbrown::HashSet;

use crate::destination::commit::{Evidence, RunEvidence, StreamEvidence};
use crate::destination::plan::SyncPlan;
use crate::destination::platform::SourceExit;
use crate::error::Error;
use crate::protocol::state::{Blank, Scope, State, Status};

pub struct Observer {
    plan: Arc<SyncPlan>,
    streams: Vec<StreamEvidence>,
    pub run: RunEvidence,
    /// The first ERROR trace.
    pub source_error: Option<Error>,
    /// Counts records and states, to tell which of two came later.
    position: u64,
    /// By channel: the streams whose COMPLETE came on it.
    completed: Vec<HashSet<usize>>,
    null_in_global_state: HashSet<usize>,
}

impl Observer {
    pub fn new(plan: &Arc<SyncPlan>) -> Self {
        Self {
            plan: plan.clone(),
            streams: vec![StreamEvidence::default(); plan.streams.len()],
            run: RunEvidence::default(),
            source_error: None,
            position: 0,
            completed: vec![HashSet::new(); plan.channels.count()],
            null_in_global_state: HashSet::new(),
        }
    }

    /// Notes `items` records and files. Returns false, and withdraws the COMPLETE, if one came before them on this channel.
    pub fn add_records(&mut self, channel: usize, stream: usize, items: u64) -> bool {
        let evidence = &mut self.streams[stream];
        if evidence.complete && self.completed[channel].contains(&stream) {
            evidence.complete = false;
            return false;
        }
        self.position += 1;
        evidence.last_record = self.position;
        evidence.unstored += items;
        self.run.has_records = true;
        true
    }

    pub fn add_stored(&mut self, stream: usize, items: u64) {
        self.streams[stream].unstored -= items;
    }

    pub fn add_state(&mut self, state: &State) {
        self.position += 1;
        match state.scope {
            Scope::Stream(stream) => {
                self.streams[stream].last_state = self.position;
                self.streams[stream].blank_state = state.blanks.first().map(|(_, blank)| *blank);
            }
            Scope::Global => {
                (self.run.last_shared_state, self.run.has_global_states) = (self.position, true);
                let nulls = state.blanks.iter().filter(|(_, blank)| *blank == Blank::Null);
                self.null_in_global_state = nulls.map(|(stream, _)| *stream).collect();
            }
            Scope::Legacy => self.run.last_shared_state = self.position,
        }
    }

    /// Returns whether the stream is now complete on every channel.
    pub fn add_status(&mut self, channel: usize, stream: usize, status: Status) -> bool {
        self.run.has_statuses = true;
        let evidence = &mut self.streams[stream];
        evidence.incomplete |= status == Status::Incomplete;
        if status == Status::Complete {
            evidence.complete = true;
            self.completed[channel].insert(stream);
        }
        !evidence.incomplete && self.completed.iter().all(|completed| completed.contains(&stream))
    }

    /// An error that names a stream counts as its INCOMPLETE, even if a COMPLETE comes too.
    pub fn add_source_error(&mut self, error: Error, stream: Option<usize>) {
        stream.inspect(|stream| self.streams[*stream].incomplete = true);
        self.run.has_source_error = true;
        self.source_error.get_or_insert(error);
    }

    pub fn add_source_exit(&mut self, exit: SourceExit) {
        match exit {
            SourceExit::Unknown => {}
            SourceExit::Failed(error) => self.add_source_error(error, None),
            SourceExit::Succeeded { usually_sends_statuses, logged_error } => {
                // A source that skips every stream sends no record and no status, which must not empty them.
                self.run.has_statuses |= usually_sends_statuses && !self.run.has_records;
                // Where the exit code is all the evidence, an error in the log puts it in doubt.
                self.run.source_succeeded = self.run.has_statuses || !logged_error;
            }
        }
    }

    pub fn evidence(&self, stream: usize) -> Evidence {
        let plan = &self.plan.streams[stream];
        let is_null_in_global_state = self.null_in_global_state.contains(&stream);
        Evidence {
            mode: plan.mode,
            unconfirmed: self.plan.unconfirmed_overwrite,
            is_resumable: plan.is_resumable,
            stream: StreamEvidence { is_null_in_global_state, ..self.streams[stream] },
            run: self.run,
        }
    }
}
