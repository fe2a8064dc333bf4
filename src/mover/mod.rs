//! `gcs-mover`: stores a folder's files as they become ready, and `DATA.DONE` after all of them.

mod compare;
mod compress;
mod config;
mod failures;
mod file;
mod folder_lock;
mod log;
mod lookup;
mod progress;
mod removal;
mod scan;
mod send;
mod settings;
mod transfer;
mod watch;
mod writers;

use std::path::Path;
use std::sync::Arc;

pub use log::report_error;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::config::Config;
use self::transfer::Mover;
use self::watch::Watcher;
use crate::error::{Error, Result};
use crate::runtime;

pub async fn run(config_file: &Path) -> Result<()> {
    let stop = runtime::stop_signal()?;
    raise_open_file_limit();
    let mover = Arc::new(Mover::new(Config::read(config_file)?)?);
    let result = tokio::select! {
        result = Watcher::new(&mover).run() => result,
        never = mover.progress.show(&mover.gcs) => match never {},
        () = stop.cancelled() => {
            Err(Error::transient("Stopped by a signal. Files that were not stored are kept; run again to go on."))
        }
    };
    if let Some(warning) = mover.sender.uploader.settle().await {
        mover.log.warn(&warning);
    }
    mover.log.announce(&mover.progress.finish(&mover.gcs));
    result.inspect_err(|error| mover.log.record("ERROR", &error.message))
}

/// A high `maxThreads` needs more than the usual 1,024 descriptors. Where this is refused, lower ones still work.
fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}
