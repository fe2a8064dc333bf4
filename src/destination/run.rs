//! The sequencer: the one place that sees the input in order. It routes rows, echoes states and ends the run.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use hashbrown::HashSet;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, Interval, MissedTickBehavior};
use tokio_util::sync::CancellationToken;

use super::block::{Block, Event, Run};
use super::ending::{Clearing, Missing, Mode, RunSigns, StreamSigns, judge};
use super::files::StagedFile;
use super::input::{self, Input};
use super::job::Job;
use super::lane::Lanes;
use super::ledger::Ledger;
use super::overwrite;
use super::refusal::Refusal;
use super::summary::Summary;
use super::writer::{Stored, Writers};
use crate::error::{Error, Result};
use crate::protocol::output;
use crate::protocol::state::{Scope, State, Status};

const TICK: Duration = Duration::from_millis(200);
/// How long a failed run spends on saving its progress. The platform kills it after 60 s.
const SALVAGE_TIME: Duration = Duration::from_secs(45);
const PARALLEL_OVERWRITES: usize = 4;

struct Sequencer {
    job: Arc<Job>,
    lanes: Lanes,
    reports: UnboundedReceiver<Result<Stored>>,
    ledger: Ledger,
    summary: Summary,
    ticks: Interval,
    stream_signs: Vec<StreamSigns>,
    run_signs: RunSigns,
    /// Counts events, to tell which of two came later.
    position: u64,
    /// By channel: the lines so far, and the streams that it has completed.
    channels: Vec<(u64, HashSet<usize>)>,
    globally_cleared: Vec<usize>,
    signal: CancellationToken,
    stop_reading: CancellationToken,
    /// The first one.
    failure: Option<Error>,
    salvage_deadline: Option<Instant>,
    /// Whether the deadline also binds streams that ended well, as it does when the fault is not the input's.
    is_urgent: bool,
}

pub async fn run(job: Arc<Job>, signal: CancellationToken) -> Result<()> {
    let (writers, reports) = Writers::new(&job);
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut sequencer = Sequencer {
        lanes: Lanes::new(&job, writers),
        reports,
        ledger: Ledger::new(job.streams.len(), job.channels.are_sockets(), job.budget.states),
        summary: Summary::new(&job),
        ticks,
        stream_signs: vec![StreamSigns::default(); job.streams.len()],
        run_signs: RunSigns::default(),
        position: 0,
        channels: vec![Default::default(); job.channels.count()],
        globally_cleared: Vec::new(),
        stop_reading: signal.child_token(),
        signal,
        failure: None,
        salvage_deadline: None,
        is_urgent: false,
        job,
    };
    sequencer.read(input::start(&sequencer.job, &sequencer.stop_reading)).await;
    let endings = sequencer.judge_streams();
    sequencer.store_the_rest(&endings).await;
    sequencer.clear_old_objects(&endings).await;
    sequencer.conclude().await
}

impl Sequencer {
    async fn read(&mut self, input: impl Stream<Item = Input>) {
        let mut input = pin!(input);
        let mut open_channels = self.job.channels.count();
        while open_channels > 0 && !self.is_out_of_time() {
            // After a failure, little input is left, and waiting for the bucket could use up the time to save it.
            let accepts = self.failure.is_some() || !(self.lanes.has_queue() || self.ledger.is_overfull());
            tokio::select! {
                biased;
                () = self.attend() => {}
                next = input.next(), if accepts => match next {
                    Some(Input::Block { channel, block, room: _room }) => {
                        if let Err(error) = self.sequence(channel, block) {
                            return self.fail(error);
                        }
                    }
                    Some(Input::End(Ok(()))) => open_channels -= 1,
                    Some(Input::End(Err(error))) => self.fail(error),
                    None => break,
                }
            }
            self.echo_states();
        }
        self.run_signs.input_ended = open_channels == 0 && !self.signal.is_cancelled();
    }

    /// Handles the next thing that is not input. It is safe to cancel.
    async fn attend(&mut self) {
        tokio::select! {
            biased;
            () = self.signal.cancelled(), if !self.is_urgent => self.fail_urgently(stopped()),
            Some(report) = self.reports.recv() => self.record(report),
            () = self.lanes.advance(), if self.lanes.has_queue() => {}
            _ = self.ticks.tick() => {
                if self.failure.is_none() {
                    self.lanes.complete_overdue();
                }
                self.summary.show_progress();
            }
        }
    }

    fn record(&mut self, report: Result<Stored>) {
        match report {
            Ok(Stored { stream, claims, size }) => {
                self.ledger.credit(stream, &claims);
                self.summary.add_object(stream, size);
            }
            Err(error) => self.fail_urgently(error),
        }
    }

    fn echo_states(&mut self) {
        let mut echoes = String::new();
        self.ledger.release(&self.job.index, &mut echoes);
        if !echoes.is_empty() {
            output::send_lines(echoes.as_bytes());
        }
        output::ensure_open().unwrap_or_else(|error| self.fail_urgently(error));
    }

    fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
        self.salvage_deadline.get_or_insert(Instant::now() + SALVAGE_TIME);
        self.stop_reading.cancel();
    }

    fn fail_urgently(&mut self, error: Error) {
        self.is_urgent = true;
        self.fail(error);
    }

    fn is_out_of_time(&self) -> bool {
        self.salvage_deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    fn sequence(&mut self, channel: usize, mut block: Block) -> Result<()> {
        let mut file = None;
        for (line, event) in std::mem::take(&mut block.events) {
            self.position += 1;
            let handled = match event {
                Event::File(staged) => {
                    file = Some(*staged);
                    Ok(())
                }
                Event::Rows(run) => self.add_rows(channel, &run, &block, file.take()),
                Event::State(state) => self.add_state(state),
                Event::SourceError => {
                    self.run_signs.has_errors = true;
                    Ok(())
                }
                Event::Status(stream, status) => {
                    self.add_status(channel, stream, status);
                    Ok(())
                }
            };
            handled.map_err(|refusal| self.refuse(channel, line, refusal))?;
        }
        self.summary.findings.absorb(block.findings);
        if let Some(refusal) = block.refusal {
            return Err(self.refuse(channel, block.lines, refusal));
        }
        self.channels[channel].0 += u64::from(block.lines);
        self.lanes.relieve();
        Ok(())
    }

    fn refuse(&self, channel: usize, line_in_block: u32, Refusal { failure, problem }: Refusal) -> Error {
        let line = self.channels[channel].0 + u64::from(line_in_block) + 1;
        Error { failure, message: format!("Line {line} of {} {problem}.", self.job.channels.describe(channel)) }
    }

    fn add_rows(&mut self, channel: usize, run: &Run, block: &Block, file: Option<StagedFile>) -> Result<(), Refusal> {
        let signs = &mut self.stream_signs[run.stream];
        if signs.complete && self.channels[channel].1.contains(&run.stream) {
            signs.complete = false;
            let name = &self.job.streams[run.stream].name;
            return Err(format!(
                "is a record of stream `{name}` after its COMPLETE status. Move the status to the end"
            )
            .into());
        }
        (signs.has_records, signs.last_record, self.run_signs.has_records) = (true, self.position, true);
        let ticket =
            self.ledger.receive(run.stream, &block.labels[run.checkpoint.clone()], run.count, file.is_some().into());
        if let Some(file) = file {
            self.lanes.add_file(run.stream, file, ticket);
        }
        self.lanes.append(run, &block.labels[run.partition.clone()], &block.rows, ticket);
        self.summary.add_records(run.stream, run.count);
        Ok(())
    }

    fn add_state(&mut self, state: Box<State>) -> Result<(), Refusal> {
        match state.scope {
            Scope::Stream(stream) => {
                let signs = &mut self.stream_signs[stream];
                (signs.last_state, signs.own_state_cleared) = (self.position, !state.cleared.is_empty());
            }
            Scope::Global => {
                (self.run_signs.last_shared_state, self.run_signs.has_global_states) = (self.position, true);
                self.globally_cleared.clone_from(&state.cleared);
            }
            Scope::Legacy => self.run_signs.last_shared_state = self.position,
        }
        self.ledger.add_state(state)?;
        match self.ledger.hurry() {
            Some(Scope::Stream(stream)) => self.lanes.complete_stream(stream),
            Some(_) => (0..self.job.streams.len()).for_each(|stream| self.lanes.complete_stream(stream)),
            None => {}
        }
        Ok(())
    }

    fn add_status(&mut self, channel: usize, stream: usize, status: Status) {
        self.run_signs.has_statuses = true;
        let signs = &mut self.stream_signs[stream];
        signs.incomplete |= status == Status::Incomplete;
        if status == Status::Complete {
            signs.complete = true;
            self.channels[channel].1.insert(stream);
            if !signs.incomplete && self.channels.iter().all(|(_, completed)| completed.contains(&stream)) {
                self.lanes.complete_stream(stream);
            }
        }
    }

    /// Another socket may still hold records of a stream that one socket has completed.
    fn may_be_cut_short(&self) -> bool {
        self.job.channels.are_sockets() && !self.run_signs.input_ended
    }

    /// What may be cleared of each stream; `None` for those that did not end well.
    fn judge_streams(&mut self) -> Vec<Option<Clearing>> {
        if self.signal.is_cancelled() {
            self.fail_urgently(stopped());
        }
        self.globally_cleared.iter().for_each(|stream| self.stream_signs[*stream].global_state_cleared = true);
        let may_be_cut_short = self.may_be_cut_short();
        let mut unfinished = BTreeMap::<Missing, Vec<String>>::new();
        let streams = self.job.streams.iter().zip(&self.stream_signs);
        let endings: Vec<_> = streams
            .map(|(stream, signs)| {
                let ending = judge(stream.mode, stream.is_resumable, signs, &self.run_signs);
                let ending = ending
                    .inspect_err(|missing| unfinished.entry(*missing).or_default().push(format!("`{}`", stream.name)));
                ending.ok().filter(|_| !may_be_cut_short)
            })
            .collect();
        if !unfinished.is_empty() {
            let explain = |(missing, names): (Missing, Vec<String>)| {
                format!("For {}, {}.", output::list(&names), missing.explain())
            };
            let reasons: Vec<_> = unfinished.into_iter().map(explain).collect();
            self.fail(Error::transient(format!(
                "The input ended before some streams had finished, so none of their objects were deleted. Run the sync again. {}",
                reasons.join(" ")
            )));
        }
        endings
    }

    async fn store_the_rest(&mut self, endings: &[Option<Clearing>]) {
        let awaited = Arc::new(if self.failure.is_some() { self.ledger.awaited() } else { HashSet::new() });
        let (ended_well, failed): (Vec<_>, Vec<_>) = (0..endings.len()).partition(|stream| endings[*stream].is_some());
        for &stream in &failed {
            // The retry of such a stream starts over, so nothing of it is worth saving.
            if self.job.streams[stream].mode == Mode::Overwrite {
                self.lanes.writers.abandon(stream);
            }
            self.lanes.salvage(stream, &awaited);
        }
        ended_well.iter().for_each(|stream| self.lanes.complete_stream(*stream));
        loop {
            let (finished, has_queue) = (self.lanes.writers.finished(), self.lanes.has_queue());
            tokio::select! {
                biased;
                () = self.attend() => self.echo_states(),
                () = finished, if !has_queue => break,
            }
            if self.is_out_of_time() {
                failed
                    .iter()
                    .chain(ended_well.iter().filter(|_| self.is_urgent))
                    .for_each(|stream| self.lanes.writers.abandon(*stream));
            }
        }
        while let Ok(report) = self.reports.try_recv() {
            self.record(report);
        }
        self.echo_states();
        if let Some(state) = self.ledger.first_waiting().filter(|_| self.job.channels.are_sockets()) {
            self.fail(Error::system(format!(
                "STATE {} could not be confirmed: an earlier id never came, or its partition's records do not add up to its \
                 `sourceStats.recordCount`. Check the source, and run the sync again.",
                state.id.unwrap_or_default()
            )));
            // Records are missing, and they could be any stream's.
            self.run_signs.input_ended = false;
        }
    }

    async fn clear_old_objects(&mut self, endings: &[Option<Clearing>]) {
        if self.may_be_cut_short() {
            return;
        }
        let job = self.job.clone();
        let stored = endings.iter().enumerate().filter(|(stream, _)| self.ledger.is_all_stored(*stream));
        let chosen: Vec<_> = stored.filter_map(|(stream, clearing)| Some((stream, (*clearing)?))).collect();
        let replaces = |&(stream, clearing): &(usize, _)| {
            clearing == Clearing::Everything && self.stream_signs[stream].has_records
        };
        if !self.run_signs.has_statuses && chosen.iter().any(replaces) {
            output::warn(
                "No stream statuses came, as is usual for a custom connector, so a source that fails right after a state looks \
                 like one that finished, and its overwrite goes ahead. To rule that out, install this connector with \
                 `supportsRefreshes`; keep the bucket's soft delete on meanwhile.",
            );
        }
        let (summary, signal) = (&mut self.summary, &self.signal);
        let clearing = stream::iter(chosen)
            .map(async |(stream, clearing)| Ok((stream, overwrite::clear(&job, stream, clearing).await?)))
            .buffer_unordered(PARALLEL_OVERWRITES)
            .try_for_each(|(stream, count)| {
                summary.add_deleted(stream, count);
                std::future::ready(Ok(()))
            });
        let deadline = self.salvage_deadline.filter(|_| self.is_urgent);
        let given_up = async {
            match deadline {
                Some(deadline) => tokio::time::sleep_until(deadline).await,
                None => signal.cancelled().await,
            }
        };
        let result = tokio::select! {
            biased;
            () = given_up => Err(stopped()),
            result = clearing => result,
        };
        result.unwrap_or_else(|error| self.fail(error));
    }

    async fn conclude(self) -> Result<()> {
        let Self { job, lanes, summary, failure, .. } = self;
        drop(lanes);
        if let Some(warning) = job.uploader.settle().await {
            output::warn(&warning);
        }
        summary.report(failure.is_none());
        failure.map_or(Ok(()), Err)
    }
}

fn stopped() -> Error {
    Error::transient(
        "The run was stopped by SIGTERM or SIGINT. Run the sync again; it resumes from the last saved state.",
    )
}
