//! The main loop: scan the folder, start the transfers of what is ready, and store the marker once nothing is left.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::sync::Arc;
use std::time::Duration;

use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, sleep_until};

use super::config::MARKER;
use super::failures::Failures;
use super::file::Candidate;
use super::lookup::Lookup;
use super::scan::{Scan, Scanner};
use super::transfer::{Mover, Outcome};
use crate::error::{Error, Failure, Result};
use crate::store::Store;
use crate::store::gcs::{GcsStore, RetryPolicy};

const SCAN_INTERVAL: Duration = Duration::from_millis(200);
/// A huge folder is scanned less often, so that scanning takes a small share of one core.
const INTERVAL_PER_SCAN_TIME: u32 = 10;
/// After this many in a row, it is the account that is refused and not the files.
const MAX_REFUSALS: u32 = 25;
/// Failed files are remembered by name, so this bounds memory.
const MAX_FAILURES: usize = 50_000;

pub struct Watcher {
    mover: Arc<Mover>,
    lookup: Lookup,
    transfers: JoinSet<(Candidate, Result<Outcome>)>,
    in_transfer: HashSet<OsString>,
    /// Files that the next scan must pass over, since they are kept or have failed.
    finished: Vec<Candidate>,
    failures: Failures,
    refusals_in_a_row: u32,
}

impl Watcher {
    pub fn new(mover: &Arc<Mover>) -> Self {
        let (lookup, transfers, in_transfer, finished, failures, refusals_in_a_row) = Default::default();
        Self { mover: mover.clone(), lookup, transfers, in_transfer, finished, failures, refusals_in_a_row }
    }

    pub async fn run(mut self) -> Result<()> {
        self.check_bucket().await?;
        let mut scanner = Scanner::new(self.mover.config.clone(), self.mover.writers.clone(), self.mover.log.clone());
        loop {
            self.finished.drain(..).for_each(|file| scanner.finish(&file));
            let (began, in_transfer) = (Instant::now(), self.in_transfer.clone());
            let scan;
            (scan, scanner) = spawn_blocking(move || (scanner.scan(&in_transfer), scanner)).await?;
            let next_scan = Instant::now() + SCAN_INTERVAL.max(began.elapsed() * INTERVAL_PER_SCAN_TIME);
            let Scan { ready, being_written, deferred, stranded, marker } = scan?;
            {
                let mut counts = self.mover.progress.counts();
                counts.queued = (ready.len() + self.in_transfer.len()) as u64 + deferred;
                (counts.being_written, counts.has_marker) = (being_written, marker.is_some());
            }
            for (file, why) in stranded {
                let message = format!("A mover set it aside and cannot put it back: {why}. Rename it or delete it.");
                self.fail(file, &Error::system(message))?;
            }
            let is_idle = ready.is_empty() && self.in_transfer.is_empty();
            if let Some(marker) = marker.filter(|_| is_idle && being_written + deferred == 0)
                && self.store_marker(&marker).await?
            {
                return Ok(());
            }
            if is_idle {
                sleep_until(next_scan).await;
            }
            self.start_transfers(ready).await?;
            while let Ok(Some(ended)) = tokio::time::timeout_at(next_scan, self.transfers.join_next()).await {
                self.record(ended?).await?;
            }
        }
    }

    async fn check_bucket(&self) -> Result<()> {
        let Mover { config, log, gcs, .. } = &*self.mover;
        let (verb, place) = (if config.remove { "Moving" } else { "Copying" }, gcs.locate(&config.prefix));
        log.announce(&format!("{verb} the files of {} to {place} until {MARKER} appears.", config.folder.display()));
        // Whoever has just started the mover should not wait minutes to hear of a wrong endpoint.
        let store = GcsStore::new(config.bucket.clone(), config.credential.clone(), RetryPolicy::INTERACTIVE)?;
        if self.mover.probe(&store).await? {
            log.warn(&format!(
                "{place}{MARKER} exists already, so a loader may start before this run's files are stored."
            ));
        }
        Ok(())
    }

    async fn start_transfers(&mut self, ready: Vec<Candidate>) -> Result<()> {
        let mover = self.mover.clone();
        let files = self.by_object_name(ready)?;
        let names: Vec<_> = files.iter().map(|(name, _)| name.as_str()).collect();
        let existing = self.lookup.existing(&*mover.gcs, &mover.config, &mover.log, &names).await;
        let mut files: Vec<_> = files.into_iter().enumerate().collect();
        // GCS spreads its load by ranges of names, so names in order would all meet one server.
        // https://cloud.google.com/storage/docs/request-rate
        fastrand::shuffle(&mut files);
        // With more files than requests, reading and hashing overlap sending.
        let max_transfers = (mover.config.max_threads * 3).div_ceil(2);
        for (position, (name, file)) in files {
            while self.transfers.len() >= max_transfers
                && let Some(ended) = self.transfers.join_next().await
            {
                self.record(ended?).await?;
            }
            let (mover, may_exist) = (mover.clone(), existing.as_ref().is_none_or(|found| found.contains(&position)));
            self.in_transfer.insert(file.name.clone());
            self.transfers.spawn(async move {
                let result = mover.transfer(&file, &name, may_exist).await;
                (file, result)
            });
        }
        Ok(())
    }

    /// Pairs the files that can start now with the names of their objects, and sorts them by those.
    fn by_object_name(&mut self, ready: Vec<Candidate>) -> Result<Vec<(String, Candidate)>> {
        let config = self.mover.config.clone();
        let mut files = Vec::with_capacity(ready.len());
        for file in ready {
            match config.object_name(&file.name) {
                Some(name) => files.push((name, file)),
                None => self.fail(
                    file,
                    &Error::system("An object's name must be UTF-8, with no line break. Rename the file."),
                )?,
            }
        }
        // Under gzip, two files can have one object name. The second waits, and then meets the first one's object.
        let busy: HashSet<_> = self.in_transfer.iter().filter_map(|name| config.object_name(name)).collect();
        files.retain(|(name, _)| !busy.contains(name));
        files.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        files.dedup_by(|(a, _), (b, _)| a == b);
        Ok(files)
    }

    /// Records how a transfer ended. It fails if no other file could be stored either.
    async fn record(&mut self, (file, result): (Candidate, Result<Outcome>)) -> Result<()> {
        let mover = self.mover.clone();
        self.in_transfer.remove(&file.name);
        mover.progress.counts().queued -= 1;
        match result {
            Ok(Outcome::Stored { was_sent, is_kept }) => {
                self.refusals_in_a_row = 0;
                self.failures.clear(&mover.config.folder, &file);
                self.finished.extend(is_kept.then_some(file));
                let mut counts = mover.progress.counts();
                *(if was_sent { &mut counts.stored } else { &mut counts.found_stored }) += 1;
                counts.failed = self.failures.count() as u64;
            }
            Ok(Outcome::Changed) => {
                mover.log.info(&format!("{} changed on its way, and is looked at again.", file.name.display()))
            }
            Err(error) => {
                self.fail(file, &error)?;
                self.refusals_in_a_row += u32::from(error.failure == Failure::Config);
                if self.refusals_in_a_row == MAX_REFUSALS {
                    return Err(Error::config(format!("Gave up after {MAX_REFUSALS} refusals in a row. {error}")));
                }
                if error.failure != Failure::System {
                    mover.probe(&*mover.gcs).await?;
                }
            }
        }
        Ok(())
    }

    fn fail(&mut self, file: Candidate, error: &Error) -> Result<()> {
        self.mover.log.error(&not_stored(&file.name, error));
        self.failures.add(&self.mover.config.folder, &file);
        self.mover.progress.counts().failed = self.failures.count() as u64;
        self.finished.push(file);
        match self.failures.count() {
            ..MAX_FAILURES => Ok(()),
            count => Err(Error::system(format!("Gave up after {count} files failed. The log gives each one's cause."))),
        }
    }

    /// Returns false if the marker has changed since the scan.
    async fn store_marker(&self, marker: &Candidate) -> Result<bool> {
        if self.failures.count() > 0 {
            let names = self.failures.names();
            return Err(Error::system(format!("{MARKER} is held back, since these files failed: {names}.")));
        }
        // A loader that lists the prefix must not meet the temporary objects of big files.
        self.mover.sender.uploader.settle().await;
        let outcome = self.mover.transfer(marker, MARKER, true).await;
        let outcome = outcome.map_err(|error| Error { message: not_stored(&marker.name, &error), ..error })?;
        Ok(matches!(outcome, Outcome::Stored { .. }))
    }
}

fn not_stored(name: &OsStr, error: &Error) -> String {
    format!("{} was not stored. {error}", name.display())
}
