//! `source-gcs`: objects in, Airbyte messages out.
//!
//! The format libraries block, so all of this runs on threads that may. Only requests run as tasks.

mod after_sync;
mod config;
mod discover;
mod files;
mod filter;
mod format;
mod glob;
mod object;
mod preview;
mod read;
mod record;
mod scan;
mod schema;
mod state;
mod stop;
mod sync;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use serde_json::Value;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use self::config::{Config, Stream};
use self::files::Files;
use self::object::Object;
use self::stop::unless_stopped;
use crate::error::Result;
use crate::protocol::read_json;
use crate::store::gcs::RetryPolicy;
use crate::store::{Entry, Store};

/// Where the config and the files are.
pub struct Target {
    pub config: PathBuf,
    pub local_dir: Option<PathBuf>,
}

struct Source {
    config: Config,
    store: Arc<dyn Store>,
    /// Only `read` has signals cancel it.
    stop: CancellationToken,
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
        let files = unless_stopped(&stop, files::under(&*store, prefix, |entry| entry.size > 0)).await?;
        config.add_legacy_streams(&value, files.iter().map(|file| file.key.as_str()))?;
    }
    tokio::task::spawn_blocking(move || work(&Source { config, store, stop })).await?
}

impl Source {
    fn list(&self, streams: &[&Stream]) -> Vec<Result<Files>> {
        let listings = self.wait(async { Ok(files::list(&*self.store, &self.config, streams).await) });
        listings.unwrap_or_else(|error| vec![Err(error); streams.len()])
    }

    fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        Handle::current().block_on(unless_stopped(&self.stop, work))
    }

    /// Its downloads are given up soon after `stop`.
    fn object(&self, entry: &Arc<Entry>, stop: &CancellationToken) -> Arc<Object> {
        Object::new(&self.store, &self.config.bucket, entry, stop)
    }
}
