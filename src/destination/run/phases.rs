//! A run from start to end: read the input, store the rest, commit each stream, and clean up.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::sequencer::Sequencer;
use super::summary::StreamTotals;
use crate::destination::commit::{Committer, Evidence, RunEvidence, StreamCommit, Unfinished, unfinished_error};
use crate::destination::input;
use crate::destination::plan::SyncPlan;
use crate::destination::platform::Platform;
use crate::destination::services::Services;
use crate::error::{Error, Result};
use crate::protocol::output;
use crate::runtime::catch_panic;

const SWEEP_TIME: Duration = Duration::from_secs(10);

pub struct Outcome {
    pub result: Result<()>,
    pub streams: Vec<StreamTotals>,
    pub run: RunEvidence,
    /// By stream.
    pub evidence: Vec<Evidence>,
}

/// `signal` stops the run, which then saves what a retry can use.
pub async fn run(
    plan: Arc<SyncPlan>,
    services: Services,
    committer: Arc<dyn Committer>,
    platform: Arc<dyn Platform>,
    signal: CancellationToken,
) -> Outcome {
    let mut sequencer = Sequencer::new(plan, services, committer, platform, signal);
    read_input(&mut sequencer).await;
    let ending = async {
        store_the_rest(&mut sequencer).await;
        commit_last_batches(&mut sequencer).await;
        commit_streams(&mut sequencer).await;
        while !sequencer.echo_states() && !sequencer.shutdown.is_overdue(true) {
            sequencer.handle_next_event().await;
        }
        if sequencer.shutdown.is_running() {
            let committer = sequencer.committer.clone();
            while_attending(&mut sequencer, committer.finish()).await.unwrap_or(Ok(()))?;
        }
        Ok(())
    };
    catch_panic(ending).await.unwrap_or_else(|error| sequencer.fail(error));
    clean_up(sequencer).await
}

/// Goes on with the run's other work meanwhile. Returns `None` if the run is out of time first.
async fn while_attending<T>(run: &mut Sequencer, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    while !run.shutdown.is_overdue(true) {
        tokio::select! {
            biased;
            () = run.handle_next_event() => drop(run.echo_states()),
            output = &mut work => return Some(output),
        }
    }
    None
}

async fn read_input(run: &mut Sequencer) {
    let input = input::start(&run.plan, &run.services.spill, run.platform.input(), &run.stop_reading);
    let has_ended = catch_panic(run.read(input).map(Ok)).await.map_err(|error| run.fail(error)).unwrap_or(false);
    let platform = run.platform.clone();
    if let Some(exit) = while_attending(run, platform.end_input(has_ended)).await {
        run.observer.add_source_exit(exit);
    }
    run.notice_abort();
    let input_ended = has_ended && !run.observer.run.was_aborted;
    let unmatched = run.states.unmatched_state().filter(|_| input_ended);
    run.observer.run.input_ended = input_ended;
    run.observer.run.may_lack_records = run.plan.channels.are_sockets() && (!input_ended || unmatched.is_some());

    let outcome =
        |stream: usize| Some((&run.plan.streams[stream].name, run.observer.evidence(stream).outcome().err()?));
    let unfinished: Vec<_> = (0..run.plan.streams.len()).filter_map(outcome).collect();
    let unmatched = unmatched.filter(|_| unfinished.iter().all(|(_, cause)| *cause == Unfinished::MayLackRecords)).map(|id| {
        Error::system(format!(
            "STATE {id} could not be confirmed: an earlier id never came, or its partition's records do not add up to its \
             `sourceStats.recordCount`. Check the source, and run the sync again."
        ))
    });
    if let Some(error) = unmatched.or_else(|| unfinished_error(&unfinished, run.observer.source_error.as_ref())) {
        run.fail(error);
    }
}

/// Completes every object of the streams that ended well. Of the others it saves only what a state waits on.
async fn store_the_rest(run: &mut Sequencer) {
    let ended_well: Vec<_> =
        (0..run.plan.streams.len()).map(|stream| run.observer.evidence(stream).outcome().is_ok()).collect();
    for (stream, _) in ended_well.iter().enumerate().filter(|(_, ended_well)| !**ended_well) {
        if run.committer.is_all_or_nothing(stream) {
            run.buffers.writers.abandon(stream);
        }
        let awaited = run.states.awaited(stream);
        if run.committer.commits_in_batches() && !awaited.is_empty() {
            run.buffers.flush(stream);
        }
        run.buffers.salvage(stream, awaited);
    }
    (0..ended_well.len()).filter(|stream| ended_well[*stream]).for_each(|stream| run.buffers.end_stream(stream));
    loop {
        let (finished, has_queue) = (run.buffers.writers.finished(), run.buffers.has_queue());
        tokio::select! {
            biased;
            () = run.handle_next_event() => drop(run.echo_states()),
            () = finished, if !has_queue => break,
        }
        if run.shutdown.is_overdue(false) {
            let overdue = (0..ended_well.len()).filter(|stream| run.shutdown.is_overdue(ended_well[*stream]));
            overdue.for_each(|stream| run.buffers.writers.abandon(stream));
        }
    }
    run.take_reports();
    run.echo_states();
}

/// Waits for the batches that are being committed. A stream that did not end well gets one more, if a state waits for it.
async fn commit_last_batches(run: &mut Sequencer) {
    let streams = 0..run.plan.streams.len();
    let is_unfinished = |stream: &usize| run.observer.evidence(*stream).delete_policy().is_none();
    let unfinished: Vec<_> = streams.filter(is_unfinished).filter(|_| run.committer.commits_in_batches()).collect();
    while !run.shutdown.is_overdue(true) {
        for &stream in &unfinished {
            if run.shutdown.is_overdue(false) {
                run.batch_commits.abandon(stream);
            } else if !run.states.awaited(stream).is_empty() {
                run.batch_commits.request(stream);
                run.batch_commits.begin_if_ready(stream);
            }
        }
        if !run.batch_commits.is_running() {
            break;
        }
        run.handle_next_event().await;
        run.echo_states();
    }
}

/// Publishes what was held back and deletes what it replaces, for each stream whose evidence allows that.
async fn commit_streams(run: &mut Sequencer) {
    run.notice_abort();
    let (committer, streams) = (run.committer.clone(), 0..run.plan.streams.len());
    let mut uncommitted: BTreeSet<_> = streams.clone().filter(|stream| committer.is_all_or_nothing(*stream)).collect();
    let evidence = streams.map(|stream| (stream, run.observer.evidence(stream)));
    let ready: Vec<_> = evidence.filter(|(_, evidence)| evidence.delete_policy().is_some()).collect();
    let replaced: Vec<_> =
        ready.iter().map(|(stream, _)| *stream).filter(|stream| uncommitted.contains(stream)).collect();
    let (platform, prepared) = (run.platform.clone(), OnceCell::new());
    let commit = async |stream, evidence| -> Result<StreamCommit> {
        if committer.is_all_or_nothing(stream) {
            prepared.get_or_try_init(|| platform.prepare_to_replace(&replaced)).await?;
        }
        let commit = committer.end_stream(stream, evidence).await?;
        committer.delete(&commit.obsolete).await.map(|()| commit)
    };
    let commits = stream::iter(ready).map(async |(stream, evidence)| (stream, commit(stream, evidence).await));
    let mut commits = pin!(commits.buffer_unordered(committer.parallel_commits()));
    while !run.shutdown.is_overdue(true) {
        tokio::select! {
            biased;
            () = run.handle_next_event() => {}
            next = commits.next() => match next {
                Some((stream, Ok(StreamCommit { committed, obsolete }))) => {
                    uncommitted.remove(&stream);
                    run.summary.finish_stream(stream, obsolete.len());
                    run.add_committed(committed);
                    run.states.lift_hold(stream);
                }
                Some((_, Err(error))) => run.fail(error),
                None => break,
            }
        }
        run.echo_states();
    }
    uncommitted.into_iter().for_each(|stream| run.summary.drop_objects(stream));
}

async fn clean_up(run: Sequencer) -> Outcome {
    let Sequencer { plan, services, committer, buffers, batch_commits, summary, shutdown, observer, .. } = run;
    // This aborts the uploads that are still open or held back.
    drop((buffers, batch_commits));
    // What this misses, a later run finds.
    let _ = tokio::time::timeout(SWEEP_TIME, committer.discard()).await;
    drop(committer);
    if let Some(warning) = services.uploader.settle().await {
        output::warn(&warning);
    }
    let shared_keys = plan.streams.iter().map(|stream| &stream.keys).find(|keys| !keys.has_own_keys());
    if let Some(keys) = shared_keys.filter(|_| shutdown.is_running()) {
        let _ = tokio::time::timeout(SWEEP_TIME, services.uploader.sweep(keys.base_folder())).await;
    }
    summary.report(shutdown.is_running());
    Outcome {
        result: shutdown.into_result(),
        streams: summary.streams,
        run: observer.run,
        evidence: (0..plan.streams.len()).map(|stream| observer.evidence(stream)).collect(),
    }
}
