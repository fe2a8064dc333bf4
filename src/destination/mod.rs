//! `destination-gcs`: Airbyte messages in, objects out.

mod backlog;
mod batch;
mod block;
mod channel;
mod check;
mod config;
mod ending;
mod files;
mod findings;
mod input;
mod job;
mod key;
mod lane;
mod ledger;
mod naming;
mod overwrite;
mod refusal;
mod rewrite;
mod run;
mod summary;
mod template;
mod writer;

use std::path::{Path, PathBuf};

pub use check::check;

use self::channel::Channels;
use self::config::Config;
use self::job::Job;
use crate::error::Result;
use crate::protocol::catalog::Catalog;
use crate::store::gcs::RetryPolicy;

pub async fn write(config: &Path, catalog: &Path, local_dir: Option<PathBuf>) -> Result<()> {
    let stop = crate::runtime::stop_signal()?;
    let config = Config::read(config, local_dir)?;
    let (catalog, channels) = (Catalog::read(catalog)?, Channels::from_env()?);
    let names = catalog.streams.iter().map(|configured| configured.stream.full_name());
    config.warn_of_unused_overrides(&names.flat_map(|name| [channels.map(&name), name]).collect::<Vec<_>>());
    let job = Job::new(&config, catalog, channels, RetryPolicy::UNATTENDED)?;
    run::run(job, stop).await
}
