//! What every command works with: the config, the store and the signal to stop.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::config::{Config, StreamConfig};
use super::fetch::{Object, unless_stopped};
use super::listing::{self, Files};
use crate::error::Result;
use crate::store::{Entry, Store};

pub struct Source {
    pub config: Config,
    pub store: Arc<dyn Store>,
    /// SIGTERM and SIGINT cancel it, but only under `read`.
    pub stop: CancellationToken,
}

impl Source {
    /// The files of each stream, in all shards.
    pub fn list(&self, streams: &[&StreamConfig]) -> Vec<Result<Files>> {
        let filters: Vec<_> = streams.iter().map(|stream| &stream.filter).collect();
        let listings =
            self.wait(async { Ok(listing::list(&*self.store, &filters, &self.config.backup_folders).await) });
        listings.unwrap_or_else(|error| vec![Err(error); streams.len()])
    }

    /// Blocks on requests, and gives up soon after a signal.
    pub fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        Handle::current().block_on(unless_stopped(&self.stop, work))
    }

    /// Its downloads are given up soon after `stop` is cancelled.
    pub fn object(&self, entry: &Arc<Entry>, stop: &CancellationToken) -> Arc<Object> {
        Object::new(&self.store, &self.config.bucket, entry, stop)
    }
}
