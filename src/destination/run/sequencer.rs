//! The one place that sees the input in order. It routes rows to their partitions, and echoes states.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Interval, MissedTickBehavior};
use tokio_util::sync::CancellationToken;

use super::batch_commits::BatchCommits;
use super::observer::Observer;
use super::shutdown::{SALVAGE_TIME, Shutdown};
use super::summary::Summary;
use crate::destination::checkpoint::{ById, InOrder, StateTracker};
use crate::destination::commit::{CommittedObject, Committer, Objection};
use crate::destination::input::{Event, Input, LineError, ParsedBlock, RowSpan, StagedFile};
use crate::destination::plan::{Mode, SyncPlan, UnconfirmedOverwrite};
use crate::destination::platform::Platform;
use crate::destination::services::Services;
use crate::destination::write::{PartitionBuffers, Report, Writers};
use crate::error::{Error, Result};
use crate::protocol::state::{Scope, State};
use crate::{runtime, terminal};

const TICK: Duration = Duration::from_millis(200);
/// How often a busy platform is asked whether it can take more echoes.
const BUSY_POLL: Duration = Duration::from_millis(5);

pub struct Sequencer {
    pub plan: Arc<SyncPlan>,
    pub services: Services,
    pub committer: Arc<dyn Committer>,
    pub platform: Arc<dyn Platform>,
    pub buffers: PartitionBuffers,
    reports: UnboundedReceiver<Result<Report>>,
    pub batch_commits: BatchCommits,
    pub states: Box<dyn StateTracker>,
    pub observer: Observer,
    pub summary: Summary,
    pub shutdown: Shutdown,
    ticks: Interval,
    /// By channel: the lines of the blocks before the current one.
    lines_read: Vec<u64>,
    /// Cancelled by the next SIGTERM or SIGINT, or by a panic.
    signal: CancellationToken,
    was_signalled: bool,
    pub stop_reading: CancellationToken,
}

impl Sequencer {
    pub fn new(
        plan: Arc<SyncPlan>,
        services: Services,
        committer: Arc<dyn Committer>,
        platform: Arc<dyn Platform>,
        signal: CancellationToken,
    ) -> Self {
        let (writers, reports) = Writers::new(&plan, &services, committer.clone());
        let count = plan.streams.len();
        let held = (0..count).filter(|stream| committer.is_all_or_nothing(*stream)).collect();
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            buffers: PartitionBuffers::new(&plan, services.spill.clone(), writers),
            reports,
            batch_commits: BatchCommits::new(&plan, committer.clone()),
            states: match plan.channels.are_sockets() {
                true => Box::new(ById::new(count, held, plan.budget.states)),
                false => Box::new(InOrder::new(count, held, plan.budget.states, services.spill.clone())),
            },
            observer: Observer::new(&plan),
            summary: Summary::new(&plan, services.store.clone()),
            shutdown: Shutdown::Running,
            ticks,
            lines_read: vec![0; plan.channels.count()],
            stop_reading: signal.child_token(),
            signal,
            was_signalled: false,
            plan,
            services,
            committer,
            platform,
        }
    }

    /// Returns whether every channel was read to its end.
    pub async fn read(&mut self, input: impl Stream<Item = Input>) -> bool {
        let mut input = pin!(input);
        let (mut open_channels, mut has_refused) = (self.plan.channels.count(), false);
        while open_channels > 0 && !self.shutdown.is_overdue(false) {
            let is_backed_up = self.buffers.has_queue()
                || self.states.is_overfull()
                || self.platform.is_busy()
                || self.batch_commits.is_gathering();
            // After a failure, little input is left, and waiting for the bucket could use up the time to save it.
            let accepts_input = !is_backed_up || !self.shutdown.is_running();
            tokio::select! {
                biased;
                () = self.handle_next_event() => {}
                next = input.next(), if accepts_input => match next {
                    Some(Input::Block { channel, block, permit: _permit, long_line }) => {
                        // After a refused line, the blocks that were already read count only for these messages.
                        block.relayed.iter().for_each(|message| self.platform.relay(message));
                        if has_refused {
                            continue;
                        }
                        if let Err(error) = self.sequence(channel, block) {
                            has_refused = true;
                            self.fail(error);
                        }
                        long_line.into_iter().for_each(|line| self.buffers.release_when_encoded(line));
                    }
                    Some(Input::End(Ok(()))) => open_channels -= 1,
                    Some(Input::End(Err(error))) => self.fail(error),
                    None => break,
                }
            }
            self.echo_states();
        }
        open_channels == 0 && !has_refused
    }

    /// Handles the next thing that is not input. It is safe to cancel.
    pub async fn handle_next_event(&mut self) {
        tokio::select! {
            biased;
            () = self.signal.cancelled() => self.answer_signal(),
            Some(report) = self.reports.recv() => self.take_report(report),
            Some(committed) = self.batch_commits.next() => match committed {
                Ok(objects) => self.add_committed(objects),
                Err(error) => self.abort(error),
            },
            () = self.buffers.advance(), if self.buffers.has_queue() => {}
            _ = self.ticks.tick() => {
                self.notice_abort();
                if self.shutdown.is_running() {
                    self.buffers.flush_overdue();
                    self.commit_due_batches();
                }
                self.summary.show_progress();
            }
            () = tokio::time::sleep(BUSY_POLL), if self.platform.is_busy() => {}
        }
    }

    fn commit_due_batches(&mut self) {
        // After the end of the input, each stream's last commit follows anyway.
        if !self.observer.run.input_ended {
            for stream in self.batch_commits.due(|stream| !self.states.awaited(stream).is_empty()) {
                self.flush(stream);
                self.batch_commits.begin_if_ready(stream);
            }
        }
    }

    /// Has the stream's records so far committed, for the states that wait on them.
    fn flush(&mut self, stream: usize) {
        self.buffers.flush(stream);
        self.batch_commits.request(stream);
    }

    /// Aborts the run if a signal has come, or the platform has called the sync off.
    pub fn notice_abort(&mut self) {
        if self.signal.is_cancelled() {
            self.answer_signal();
        }
        if let Err(error) = self.platform.ensure_running() {
            self.observer.run.was_aborted = true;
            self.abort(error);
        }
    }

    fn answer_signal(&mut self) {
        // A new token, to hear of a second signal.
        self.signal = runtime::stop_signal().unwrap_or_default();
        if std::mem::replace(&mut self.was_signalled, true) {
            // Supervisors may send two at once, so only a person can cut the saving short.
            if terminal::is_present() {
                self.shutdown.expire();
            }
            return;
        }
        let hint = if terminal::is_present() { "; press Ctrl-C to skip that" } else { "" };
        terminal::tell(&format!("Stopping. Saving the progress takes up to {} s{hint}.", SALVAGE_TIME.as_secs()));
        let delay = self.services.store.delay().map(|delay| format!(" while it was {delay}")).unwrap_or_default();
        let stopped = Error::transient(format!(
            "The run was stopped by SIGTERM or SIGINT{delay}. Run the sync again; it resumes from the last saved state."
        ));
        self.observer.run.was_aborted = true;
        self.abort(runtime::panic_error().unwrap_or(stopped));
    }

    /// Takes the reports that have come, without waiting for more.
    pub fn take_reports(&mut self) {
        while let Ok(report) = self.reports.try_recv() {
            self.take_report(report);
        }
    }

    fn take_report(&mut self, report: Result<Report>) {
        match report {
            Ok(Report { stream, items, size, committed }) => {
                self.observer.add_stored(stream, items);
                self.batch_commits.add_stored(stream, items);
                if !self.observer.run.input_ended {
                    self.batch_commits.begin_if_ready(stream);
                }
                self.summary.add_object(stream, size);
                self.add_committed(committed);
            }
            Err(error) => self.abort(error),
        }
    }

    pub fn add_committed(&mut self, objects: Vec<CommittedObject>) {
        objects.iter().for_each(|object| self.states.commit(object.stream, &object.counts));
    }

    /// Returns false if the platform is busy, so that some safe states may still be waiting.
    pub fn echo_states(&mut self) -> bool {
        while !self.platform.is_busy() {
            match self.states.take_echoes(&self.plan.index) {
                Ok(echoes) if echoes.is_empty() => return true,
                Ok(echoes) => self.platform.acknowledge(&echoes),
                Err(error) => self.abort(error),
            }
        }
        false
    }

    pub fn fail(&mut self, error: Error) {
        self.shutdown.fail(error);
        self.stop_reading.cancel();
    }

    fn abort(&mut self, error: Error) {
        self.shutdown.abort(error);
        self.stop_reading.cancel();
    }

    fn sequence(&mut self, channel: usize, mut block: ParsedBlock) -> Result<()> {
        self.platform.note_input();
        let mut file = None;
        for (line, event) in std::mem::take(&mut block.events) {
            let mut handled = Ok(());
            match event {
                Event::File(staged) => file = Some(*staged),
                Event::Rows(span) => {
                    self.refuse_hopeless_overwrite(span.stream)?;
                    handled = self.add_rows(channel, &span, &block, file.take());
                }
                Event::State(state) => handled = self.add_state(state),
                Event::SourceError(error, stream) => self.observer.add_source_error(error, stream),
                Event::Status(stream, status) => {
                    self.committer.expect_statuses();
                    if self.observer.add_status(channel, stream, status) {
                        self.buffers.end_stream(stream);
                        self.batch_commits.end_stream(stream);
                    }
                }
            }
            handled.map_err(|error| self.locate(error, channel, line))?;
        }
        self.summary.warnings.absorb(block.warnings);
        if let Some(error) = block.error {
            return Err(self.locate(error, channel, block.lines));
        }
        self.lines_read[channel] += u64::from(block.lines);
        self.buffers.complete_while_full();
        Ok(())
    }

    fn locate(&self, LineError { failure, problem }: LineError, channel: usize, line_in_block: u32) -> Error {
        let line = self.lines_read[channel] + u64::from(line_in_block) + 1;
        Error { failure, message: format!("{} {problem}.", self.plan.channels.describe_message(channel, line)) }
    }

    /// The platform never confirms such an overwrite. Refusing it at once shows that when the connection is set up.
    fn refuse_hopeless_overwrite(&self, stream: usize) -> Result<()> {
        let (plan, stream) = (&self.plan, &self.plan.streams[stream]);
        let is_hopeless = stream.mode == Mode::Overwrite
            && plan.job_id.is_some()
            && plan.unconfirmed_overwrite == UnconfirmedOverwrite::Refuse
            && !self.observer.run.has_statuses;
        if is_hopeless { Err(Objection::Unconfirmed.error(&stream.name)) } else { Ok(()) }
    }

    fn add_rows(
        &mut self,
        channel: usize,
        span: &RowSpan,
        block: &ParsedBlock,
        file: Option<StagedFile>,
    ) -> Result<(), LineError> {
        let (stream, files) = (span.stream, u64::from(file.is_some()));
        if !self.observer.add_records(channel, stream, span.count.records + files) {
            let name = &self.plan.streams[stream].name;
            return Err(format!(
                "is a record of stream `{name}` after its COMPLETE status. Move the status to the end"
            )
            .into());
        }
        let checkpoint = self.states.receive(stream, &block.labels[span.partition_id.clone()], span.count, files);
        if let Some(file) = file {
            self.buffers.add_file(stream, file, checkpoint);
        }
        self.buffers.append(span, &block.labels[span.partition.clone()], &block.rows, checkpoint);
        self.summary.add_records(stream, span.count);
        self.batch_commits.add_received(stream, span.count.records);
        Ok(())
    }

    fn add_state(&mut self, state: Box<State>) -> Result<(), LineError> {
        self.observer.add_state(&state);
        self.states.add_state(state)?;
        match self.states.scope_to_flush() {
            Some(Scope::Stream(stream)) => self.flush(stream),
            Some(Scope::Global | Scope::Legacy) => (0..self.plan.streams.len()).for_each(|stream| self.flush(stream)),
            None => {}
        }
        Ok(())
    }
}
