//! A sync from start to end: plan it, take the lease, run the source into the pipeline, and give the lease up.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::catalog::{self, SyncStream};
use super::fence::FencedCommitter;
use super::lease::{self, Lease, Vacancy};
use super::options::Options;
use super::platform::SyncPlatform;
use super::process::Exit;
use super::source::Source;
use super::state::{RunState, SavedState};
use super::state_folder::StateFolder;
use super::summary::Summary;
use crate::destination::Connector;
use crate::destination::commit::{Committer, Evidence};
use crate::destination::plan::{Channels, Config, Mode, SyncPlan};
use crate::destination::run;
use crate::destination::services::Services;
use crate::error::{Error, Result};
use crate::protocol::output;
use crate::runtime::unless_stopped;
use crate::store::gcs::RetryPolicy;
use crate::store::sha256_hex;
use crate::{runtime, terminal};

/// All that is settled before a run changes anything.
struct Run {
    source: Arc<Source>,
    streams: Vec<SyncStream>,
    /// By stream.
    is_refreshed: Vec<bool>,
    /// The text of the source's `--catalog` and `--state` files.
    source_catalog: String,
    source_state: Option<String>,
    plan: SyncPlan,
    services: Services,
}

pub async fn sync<C: Connector>(config: &Path, local_dir: Option<PathBuf>, options: Options) -> Result<ExitCode> {
    terminal::tell_always();
    let stop = runtime::stop_signal()?;
    runtime::stop_on_panic(&stop);
    let mut summary = Summary::start();
    let result = runtime::catch_panic(run_sync::<C>(config, local_dir, &options, &stop, &mut summary)).await;
    let result = runtime::panic_error().map_or(result, Err).inspect_err(output::report_error);
    output::send(&summary.into_json(&result));
    Ok(result.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

async fn run_sync<C: Connector>(
    config: &Path,
    local_dir: Option<PathBuf>,
    options: &Options,
    stop: &CancellationToken,
    summary: &mut Summary,
) -> Result<()> {
    let (connector, source) = (C::read(config, local_dir)?, Source::new(options, stop)?);
    let config = connector.config();
    let result = async {
        let folder = StateFolder::new(config.store.open(lease::RETRY_POLICY)?, state_folder(config, &options.name));
        let (vacancy, saved) = unless_stopped(stop, Vacancy::find(folder)).await?;
        let (run, state) = Run::plan(config, options, &source, saved).await?;
        let lease = Arc::new(vacancy.take(state).await?);
        summary.sync_id = Some(run.plan.sync_id);
        while_holding(&lease, run.transfer(&connector, &lease, stop, summary)).await
    };
    // The source may update its config in any of its commands, whatever becomes of the run.
    first_error(result.await, source.config.ensure_saved())
}

/// Bucket paths that differ only after a variable have one base folder, so a hash of the rest keeps their states apart.
fn state_folder(config: &Config, name: &str) -> String {
    match config.variable_folders() {
        "" => format!("{}_airbyte_sync/{name}/", config.base_folder()),
        rest => format!("{}_airbyte_sync/{name}@{:.8}/", config.base_folder(), sha256_hex(rest.as_bytes())),
    }
}

/// Keeps the lease until `work` has ended, and then gives it up.
async fn while_holding(lease: &Arc<Lease>, work: impl Future<Output = Result<()>>) -> Result<()> {
    let (lease, done) = (lease.clone(), CancellationToken::new());
    let is_done = done.clone();
    // In a task of its own, nothing in the pipeline delays a renewal.
    let holding = tokio::spawn(async move { lease.hold_until(&is_done).await });
    let result = runtime::catch_panic(work).await;
    done.cancel();
    first_error(result, holding.await?)
}

/// The second error is shown too, unless it is the same.
fn first_error(first: Result<()>, second: Result<()>) -> Result<()> {
    if let (Err(first), Err(second)) = (&first, &second)
        && first.message != second.message
    {
        output::report_error(second);
    }
    first.and(second)
}

impl Run {
    async fn plan(
        config: &Config,
        options: &Options,
        source: &Arc<Source>,
        mut saved: SavedState,
    ) -> Result<(Self, RunState)> {
        let offered = match &options.catalog {
            Some(path) => catalog::from_file(path)?,
            None => catalog::from_discovery(&source.discover().await?)?,
        };
        let discovered: Option<HashSet<_>> =
            options.catalog.is_none().then(|| offered.iter().map(|stream| stream.name.clone()).collect());
        config.warn_of_unused_overrides(&offered.iter().map(|stream| stream.name.clone()).collect::<Vec<_>>());
        let streams = catalog::select(offered, &options.streams)?;
        // The time, so that no id comes again after the state was deleted, or in a sync of another name.
        saved.sync_id = chrono::Utc::now().timestamp_millis().max(saved.sync_id.saturating_add(1));
        let is_dropped = |name: &_| discovered.as_ref().is_some_and(|discovered| !discovered.contains(name));
        let state = RunState::new(saved, &streams, options.full_refresh, is_dropped)?;
        let is_refreshed = state.refreshed();

        let unusable = |error| Error::system(format!("The catalog cannot be used: {error}. Check the source."));
        let catalog = catalog::for_destination(&streams, &is_refreshed, state.saved.sync_id, config.is_for_tables)
            .map_err(unusable)?;
        let mut plan = SyncPlan::new(config, catalog, Channels::default(), None)?;
        plan.streams.iter_mut().for_each(|stream| stream.sync_name = options.own_name().map(String::from));
        let run = Self {
            source: source.clone(),
            source_catalog: catalog::for_source(&streams).map_err(unusable)?,
            source_state: state.for_source().map_err(unusable)?,
            services: Services::new(config.store.open(RetryPolicy::UNATTENDED)?, &plan.budget),
            plan,
            streams,
            is_refreshed,
        };
        Ok((run, state))
    }

    async fn transfer(
        self,
        connector: &impl Connector,
        lease: &Arc<Lease>,
        stop: &CancellationToken,
        summary: &mut Summary,
    ) -> Result<()> {
        let Self { source, streams, is_refreshed, source_catalog, source_state, plan, services } = self;
        let (plan, committer) = unless_stopped(stop, connector.open(plan, &services)).await?;
        let process = source.read(&source_catalog, source_state.as_deref())?;
        drop((source_catalog, source_state));
        let platform = Arc::new(SyncPlatform::new(plan.clone(), source.clone(), process, lease.clone()));
        let committer = FencedCommitter { inner: committer, lease: lease.clone() };
        // The source's exit code confirms an overwrite as well as a status does.
        committer.expect_statuses();
        let outcome = run::run(plan, services, Arc::new(committer), platform.clone(), stop.clone()).await;

        lease.change().saved.source_sends_statuses |= outcome.run.has_statuses;
        for (index, totals) in outcome.streams.iter().enumerate() {
            summary.add_stream(&streams[index], is_refreshed[index], totals);
            if totals.is_finished {
                lease.change().finish_replacing(index, outcome.evidence[index].had_state(), outcome.result.is_ok());
            }
        }
        let is_unconfirmed = |evidence: &Evidence| evidence.mode == Mode::Overwrite && !evidence.run.has_statuses;
        if outcome.result.is_err() && outcome.evidence.iter().any(is_unconfirmed) && platform.has_logged_error() {
            terminal::tell("The source logged an error and sent no status, so its exit code confirms no overwrite.");
        }
        // If the pipeline stopped early, an updated config may still be in the pipe.
        platform.process.stop();
        let (exit, _) = source.read_to_end(&platform.process).await?;
        // A source that dies can leave half a line, of which the pipeline complains first.
        if let Some(error) = exit.check().err().filter(|_| exit != Exit::Stopped && !outcome.run.input_ended) {
            output::report_error(&Error { message: format!("The source failed: {error}."), ..error });
        }
        outcome.result
    }
}
