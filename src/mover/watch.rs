//! The run: look, start what is ready, and end with the marker once nothing is left.

use std::collections::{BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::sync::Arc;
use std::time::Duration;

use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, sleep_until};

use super::MARKER;
use super::folder::{Folder, Found, Look};
use super::lookup::Lookup;
use super::transfer::{Mover, Outcome};
use crate::error::{Error, Failure, Result};
use crate::store::Store;
use crate::store::gcs::{GcsStore, RetryPolicy};

const PAUSE: Duration = Duration::from_millis(200);
/// A huge folder is looked through less often, so that looking takes a small share of one core.
const PAUSE_PER_LOOK_TIME: u32 = 10;
/// After this many in a row, it is the account that is refused and not the files.
const MOST_REFUSALS: u32 = 25;
const MOST_NAMED: usize = 20;

struct Ended {
    file: Found,
    result: Result<Outcome>,
}

pub struct Watch {
    mover: Arc<Mover>,
    lookup: Lookup,
    transfers: JoinSet<Ended>,
    under_way: HashSet<OsString>,
    /// Not yet made known to the folder.
    settled: Vec<Found>,
    failed: BTreeSet<OsString>,
    refusals: u32,
}

impl Watch {
    pub fn new(mover: &Arc<Mover>) -> Self {
        let (lookup, transfers, under_way, settled, failed, refusals) = Default::default();
        Self { mover: mover.clone(), lookup, transfers, under_way, settled, failed, refusals }
    }

    pub async fn run(mut self) -> Result<()> {
        self.begin().await?;
        let mut folder = Folder::new(&self.mover);
        loop {
            self.settled.drain(..).for_each(|file| folder.settle(&file));
            let (began, under_way) = (Instant::now(), self.under_way.clone());
            let look;
            (look, folder) = spawn_blocking(move || (folder.look(&under_way), folder)).await?;
            let next_look = Instant::now() + PAUSE.max(began.elapsed() * PAUSE_PER_LOOK_TIME);
            let Look { ready, being_written, put_off, marker } = look?;
            {
                let mut counts = self.mover.progress.counts();
                counts.queued = (ready.len() + self.under_way.len()) as u64 + put_off;
                (counts.being_written, counts.has_marker) = (being_written, marker.is_some());
            }
            let is_idle = ready.is_empty() && self.under_way.is_empty();
            if let Some(marker) = marker.filter(|_| is_idle && being_written + put_off == 0)
                && self.end(&marker).await?
            {
                return Ok(());
            }
            if is_idle {
                sleep_until(next_look).await;
            }
            self.start_all(ready).await?;
            while let Ok(Some(ended)) = tokio::time::timeout_at(next_look, self.transfers.join_next()).await {
                self.note(ended?).await?;
            }
        }
    }

    async fn begin(&self) -> Result<()> {
        let Mover { config, log, gcs, .. } = &*self.mover;
        let (verb, place) = (if config.remove { "Moving" } else { "Copying" }, gcs.locate(&config.prefix));
        log.announce(&format!("{verb} the files of {} to {place} until {MARKER} appears.", config.folder.display()));
        // Whoever has just started it should not wait minutes to hear of a wrong endpoint.
        let hasty = GcsStore::new(config.bucket.clone(), config.credential.clone(), RetryPolicy::INTERACTIVE)?;
        if self.mover.probe(&hasty).await? {
            log.warn(&format!(
                "{place}{MARKER} exists already, so a loader may start before this run's files are stored."
            ));
        }
        Ok(())
    }

    async fn start_all(&mut self, ready: Vec<Found>) -> Result<()> {
        let mover = self.mover.clone();
        let mut files = Vec::with_capacity(ready.len());
        for file in ready {
            match mover.config.key_of(&file.name) {
                Some(key) => files.push((key, file)),
                None => self
                    .fail(file, &Error::system("An object's name must be UTF-8, with no line break. Rename the file.")),
            }
        }
        // Under gzip, two files can have one key. The second must wait, and then meet the first one's object.
        let busy: HashSet<_> = self.under_way.iter().filter_map(|name| mover.config.key_of(name)).collect();
        files.retain(|(key, _)| !busy.contains(key));
        files.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        files.dedup_by(|(a, _), (b, _)| a == b);
        let taken = self.lookup.taken(&mover, &files.iter().map(|(key, _)| key.as_str()).collect::<Vec<_>>()).await;
        // GCS spreads its load by ranges of names, so names in order would all meet one server.
        fastrand::shuffle(&mut files);
        // Some more files than requests, so that reading and hashing overlap sending.
        let most_files = (mover.config.max_threads * 3).div_ceil(2);
        for (key, file) in files {
            while self.transfers.len() >= most_files
                && let Some(ended) = self.transfers.join_next().await
            {
                self.note(ended?).await?;
            }
            let (mover, may_exist) = (mover.clone(), taken.as_ref().is_none_or(|taken| taken.contains(&key)));
            self.under_way.insert(file.name.clone());
            self.transfers.spawn(async move { Ended { result: mover.transfer(&file, &key, may_exist).await, file } });
        }
        Ok(())
    }

    /// Fails if no other file could be stored either.
    async fn note(&mut self, Ended { file, result }: Ended) -> Result<()> {
        let mover = self.mover.clone();
        self.under_way.remove(&file.name);
        mover.progress.counts().queued -= 1;
        match result {
            Ok(Outcome::Stored { was_sent, is_kept }) => {
                self.refusals = 0;
                self.failed.remove(&file.name);
                self.settled.extend(is_kept.then_some(file));
                let mut counts = mover.progress.counts();
                *(if was_sent { &mut counts.stored } else { &mut counts.found_stored }) += 1;
                counts.failed = self.failed.len() as u64;
            }
            Ok(Outcome::Changed) => {
                mover.log.info(&format!("{} changed on its way, and is looked at again.", file.name.display()))
            }
            Err(error) => {
                self.fail(file, &error);
                self.refusals += u32::from(error.failure == Failure::Config);
                if self.refusals == MOST_REFUSALS {
                    return Err(Error::config(format!("Gave up after {MOST_REFUSALS} refusals in a row. {error}")));
                }
                if error.failure != Failure::System {
                    mover.probe(&*mover.gcs).await?;
                }
            }
        }
        Ok(())
    }

    fn fail(&mut self, file: Found, error: &Error) {
        self.mover.log.error(&not_stored(&file.name, error));
        self.failed.insert(file.name.clone());
        self.mover.progress.counts().failed = self.failed.len() as u64;
        self.settled.push(file);
    }

    /// Returns false if the marker has changed since the look.
    async fn end(&self, marker: &Found) -> Result<bool> {
        if !self.failed.is_empty() {
            let names: Vec<_> = self.failed.iter().take(MOST_NAMED).map(|name| name.to_string_lossy()).collect();
            let more = match self.failed.len() - names.len() {
                0 => String::new(),
                more => format!(" and {more} more, which the log names"),
            };
            return Err(Error::system(format!(
                "{MARKER} is held back, since these files failed: {}{more}.",
                names.join(", ")
            )));
        }
        let outcome = self.mover.transfer(marker, &format!("{}{MARKER}", self.mover.config.prefix), true).await;
        let outcome = outcome.map_err(|error| Error { message: not_stored(&marker.name, &error), ..error })?;
        Ok(matches!(outcome, Outcome::Stored { .. }))
    }
}

fn not_stored(name: &OsStr, error: &Error) -> String {
    format!("{} was not stored. {error}", name.display())
}
