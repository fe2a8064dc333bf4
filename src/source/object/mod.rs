//! Gets the bytes of listed objects to a format: downloaded ahead, verified, unpacked and decoded.

mod decode;
mod feed;
mod input;
mod parts;
mod ranges;
mod unpack;

use std::sync::{Arc, OnceLock};

pub use decode::{Decoded, encoding};
pub use feed::Feed;
pub use input::{Input, no_temporary_file, read_buffered, read_up_to};
pub use parts::Part;
pub use ranges::{RangeReader, Ranges};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
pub use unpack::for_each_file;

use super::stop::unless_stopped;
use crate::error::{Error, Result};
use crate::store::{Entry, Store};

/// The version of an object that was listed.
pub struct Object {
    pub entry: Arc<Entry>,
    /// As `gs://bucket/name`.
    pub uri: String,
    store: Arc<dyn Store>,
    runtime: Handle,
    stop: CancellationToken,
    /// Libraries wrap or hide the errors of what they read from, so a failed download is also kept here.
    failure: OnceLock<Error>,
}

impl Object {
    pub fn new(store: &Arc<dyn Store>, bucket: &str, entry: &Arc<Entry>, stop: &CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            entry: entry.clone(),
            uri: format!("gs://{bucket}/{}", entry.key),
            store: store.clone(),
            runtime: Handle::current(),
            stop: stop.clone(),
            failure: OnceLock::new(),
        })
    }

    /// Names the file, and puts a failed download in place of what a format made of it.
    pub fn explain(&self, label: &str, error: Error) -> Error {
        let Error { failure, message } = self.failure.get().cloned().unwrap_or(error);
        Error { failure, message: format!("Cannot read {label}: {message}") }
    }

    fn wait<T>(&self, download: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime
            .block_on(unless_stopped(&self.stop, download))
            .inspect_err(|error| drop(self.failure.set(error.clone())))
    }
}
