//! `gcs-mover`: stores a folder's files as they become ready, and `DATA.DONE` after all of them.

mod compare;
mod compress;
mod config;
mod file;
mod folder;
mod log;
mod lookup;
mod progress;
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
use self::watch::Watch;
use crate::error::{Error, Result};
use crate::runtime;

/// The extractor writes it last, and a loader waits for it in the bucket.
const MARKER: &str = "DATA.DONE";

pub async fn run(config_file: &Path) -> Result<()> {
    let stop = runtime::stop_signal()?;
    allow_many_files();
    let mover = Arc::new(Mover::new(Config::read(config_file)?)?);
    let result = tokio::select! {
        result = Watch::new(&mover).run() => result,
        never = mover.progress.show(&mover.gcs) => match never {},
        () = stop.cancelled() => {
            Err(Error::transient("Stopped by a signal. Files that were not stored are kept; run again to go on."))
        }
    };
    if let Some(warning) = mover.sender.uploader.settle().await {
        mover.log.warn(&warning);
    }
    mover.log.announce(&mover.progress.conclude(&mover.gcs));
    result.inspect_err(|error| mover.log.record("ERROR", &error.message))
}

/// A high `maxThreads` needs more than the usual 1,024 descriptors. Where this is refused, lower ones still work.
fn allow_many_files() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}
