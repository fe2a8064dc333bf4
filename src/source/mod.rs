//! `source-gcs`: objects in, Airbyte messages out. `docs/source-architecture.md` follows a file through the stages.
//!
//! The format libraries block, so all of this runs on threads that may block. Only requests run as tasks.
//!
//! `fetch`, `format` and `record` are public for the fuzz targets, which run a format on bytes in memory.

mod config;
mod context;
mod discover;
pub mod fetch;
pub mod format;
mod listing;
mod post_sync;
mod preview;
mod read;
pub mod record;
mod scan;
mod state;
mod sync;

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use self::config::Config;
use self::context::Source;
use self::fetch::unless_stopped;
use crate::error::Result;
use crate::protocol::read_json;
use crate::store::gcs::RetryPolicy;

/// Where the config and the files are.
pub struct Target {
    pub config: PathBuf,
    pub local_dir: Option<PathBuf>,
}

pub async fn check(target: Target) -> Result<()> {
    with_source(target, RetryPolicy::INTERACTIVE, CancellationToken::new(), preview::check).await
}

pub async fn discover(target: Target) -> Result<()> {
    with_source(target, RetryPolicy::UNATTENDED, CancellationToken::new(), discover::run).await
}

pub async fn preview(target: Target, stream: Option<String>) -> Result<()> {
    let work = move |source: &Source| preview::preview(source, stream.as_deref());
    with_source(target, RetryPolicy::INTERACTIVE, CancellationToken::new(), work).await
}

pub async fn read(target: Target, catalog: PathBuf, state: Option<PathBuf>, follows: bool) -> Result<ExitCode> {
    let work =
        move |source: &Source| read::run(source, read::Options { catalog: &catalog, state: state.as_deref(), follows });
    with_source(target, RetryPolicy::UNATTENDED, crate::runtime::stop_signal()?, work).await
}

async fn with_source<T: Send + 'static>(
    target: Target,
    policy: RetryPolicy,
    stop: CancellationToken,
    work: impl FnOnce(&Source) -> Result<T> + Send + 'static,
) -> Result<T> {
    let value: Value = read_json(&target.config, "config", "Run `spec` to see its fields.")?;
    let mut config = Config::new(&value, target.local_dir)?;
    let store = config.place.open(policy)?;
    if let Some(prefix) = &config.legacy_prefix {
        let files = unless_stopped(&stop, listing::under(&*store, prefix, |entry| entry.size > 0)).await?;
        config.add_legacy_streams(&value, files.iter().map(|file| file.key.as_str()))?;
    }
    tokio::task::spawn_blocking(move || work(&Source { config, store, stop })).await?
}
