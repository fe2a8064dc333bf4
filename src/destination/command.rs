//! The `write` command.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::connector::Connector;
use super::plan::{Channels, SyncPlan};
use super::platform::{self, Airbyte};
use super::run::run;
use super::services::Services;
use crate::error::Result;
use crate::protocol::catalog::Catalog;
use crate::protocol::{output, stdout};
use crate::runtime::{self, unless_stopped};
use crate::store::gcs::RetryPolicy;

/// How long a stopped run waits for a reader of stdout that does not read.
const LAST_OUTPUT_TIME: Duration = Duration::from_secs(3);

pub async fn write<C: Connector>(config: &Path, catalog: &Path, local_dir: Option<PathBuf>) -> Result<ExitCode> {
    let stop = runtime::stop_signal()?;
    runtime::stop_on_panic(&stop);
    // A full stdout must not keep the run from answering a signal.
    stdout::write_in_background()?;
    let result = runtime::catch_panic(write_input::<C>(config, catalog, local_dir, stop.clone())).await;
    let result = runtime::panic_error().map_or(result, Err).inspect_err(output::report_error);
    let given_up = async {
        stop.cancelled().await;
        tokio::time::sleep(LAST_OUTPUT_TIME).await;
    };
    let is_written = tokio::select! {
        () = stdout::flushed() => stdout::ensure_open().is_ok(),
        () = given_up => false,
    };
    Ok(if result.is_ok() && is_written { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn write_input<C: Connector>(
    config_file: &Path,
    catalog: &Path,
    local_dir: Option<PathBuf>,
    stop: CancellationToken,
) -> Result<()> {
    let connector = C::read(config_file, local_dir)?;
    let config = connector.config();
    let (catalog, channels) = (Catalog::read(catalog)?, Channels::from_env()?);
    let names = catalog.streams.iter().map(|configured| configured.stream.full_name());
    config.warn_of_unused_overrides(&names.flat_map(|name| [channels.map(&name), name]).collect::<Vec<_>>());
    let plan = SyncPlan::new(config, catalog, channels, platform::job_id())?;
    let services = Services::new(config.store.open(RetryPolicy::UNATTENDED)?, &plan.budget);
    let (plan, committer) = unless_stopped(&stop, connector.open(plan, &services)).await?;
    run(plan, services, committer, Arc::new(Airbyte::new(config_file)), stop).await.result
}
