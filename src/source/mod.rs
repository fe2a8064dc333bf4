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
mod sync;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use serde_json::Value;
use tokio::runtime::Handle;

use self::config::{Config, Stream};
use self::files::Files;
use self::object::Object;
use crate::error::Result;
use crate::protocol::read_json;
use crate::store::gcs::Patience;
use crate::store::{Entry, Store};

/// Where the config and the files are.
pub struct Target {
    pub config: PathBuf,
    pub local_dir: Option<PathBuf>,
}

struct Source {
    config: Config,
    store: Arc<dyn Store>,
}

pub async fn check(target: Target) -> Result<()> {
    with_source(target, Patience::INTERACTIVE, preview::check).await
}

pub async fn discover(target: Target) -> Result<()> {
    with_source(target, Patience::UNATTENDED, discover::run).await
}

pub async fn preview(target: Target, stream: Option<String>) -> Result<()> {
    with_source(target, Patience::INTERACTIVE, move |source| preview::preview(source, stream.as_deref())).await
}

pub async fn read(target: Target, catalog: PathBuf, state: Option<PathBuf>, follows: bool) -> Result<ExitCode> {
    let stop = crate::process::stop_signal()?;
    let work = move |source: &Source| {
        read::run(source, read::Options { catalog: &catalog, state: state.as_deref(), follows }, &stop)
    };
    with_source(target, Patience::UNATTENDED, work).await
}

async fn with_source<T: Send + 'static>(
    target: Target,
    patience: Patience,
    work: impl FnOnce(&Source) -> Result<T> + Send + 'static,
) -> Result<T> {
    let value: Value = read_json(&target.config, "config", "Run `spec` to see its fields.")?;
    let mut config = Config::new(&value, target.local_dir)?;
    let store = config.place.open(patience)?;
    if let Some(prefix) = &config.legacy_prefix {
        let files = files::under(&*store, prefix, |entry| entry.size > 0).await?;
        config.add_legacy_streams(&value, files.iter().map(|file| file.key.as_str()))?;
    }
    tokio::task::spawn_blocking(move || work(&Source { config, store })).await?
}

impl Source {
    fn list(&self, streams: &[&Stream]) -> Result<Vec<Files>> {
        Handle::current().block_on(files::list(&*self.store, &self.config, streams))
    }

    fn object(&self, entry: &Arc<Entry>) -> Arc<Object> {
        Object::new(&self.store, &self.config.bucket, entry)
    }
}
