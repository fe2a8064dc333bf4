//! The transfer of one file: store it or find it stored, and only then remove it.

use std::sync::Arc;

use indicatif::DecimalBytes;
use tokio::task::spawn_blocking;

use super::config::{Config, MARKER};
use super::file::{Candidate, LocalFile};
use super::folder_lock::FolderLock;
use super::log::Log;
use super::progress::Progress;
use super::send::Sender;
use super::writers::Writers;
use super::{compare, removal};
use crate::error::{Error, Result};
use crate::store::gcs::{GcsStore, RetryPolicy};
use crate::store::{Guard, Store, StoreError, unreadable};

/// What all files of a run share.
pub struct Mover {
    pub config: Arc<Config>,
    pub gcs: Arc<GcsStore>,
    pub sender: Sender,
    pub writers: Arc<Writers>,
    pub log: Arc<Log>,
    pub progress: Progress,
    folder_lock: FolderLock,
}

pub enum Outcome {
    Stored {
        was_sent: bool,
        is_kept: bool,
    },
    /// It changed or went. A later scan finds what has become of it.
    Changed,
}

impl Mover {
    pub fn new(config: Config) -> Result<Self> {
        let (log, config) = (Arc::new(Log::open(&config.log_file)?), Arc::new(config));
        let gcs = GcsStore::new(config.bucket.clone(), config.credential.clone(), RetryPolicy::UNATTENDED)
            .inspect_err(|error| log.record("ERROR", &error.message))?;
        let gcs = Arc::new(gcs.with_request_limit(config.first_threads, config.max_threads));
        let sender = Sender::new(gcs.clone(), config.clone(), log.clone());
        let writers = Arc::new(Writers::in_folder(&config.folder));
        let folder_lock = FolderLock::share(&config.folder);
        Ok(Self { config, gcs, sender, writers, log, progress: Progress::start(), folder_lock })
    }

    /// Fails if the bucket or the credential is wrong. Returns whether the marker is in the bucket.
    pub async fn probe(&self, store: &dyn Store) -> Result<bool> {
        // The reply to a HEAD has no body, and so could not tell a missing bucket from a missing object.
        Ok(store.read(&format!("{}{MARKER}", self.config.prefix), None, 0..1).await?.is_some())
    }

    /// `may_exist` is false only if a listing has shown that the key is free.
    pub async fn transfer(&self, found: &Candidate, object_name: &str, may_exist: bool) -> Result<Outcome> {
        let key = &format!("{}{object_name}", self.config.prefix);
        let (path, version, writers) = (self.config.folder.join(&found.name), found.version, self.writers.clone());
        let open = move || LocalFile::open(path, version, &writers).map(|file| file.filter(LocalFile::is_unchanged));
        let Some(file) = spawn_blocking(open).await?.map_err(unreadable)?.map(Arc::new) else {
            return Ok(Outcome::Changed);
        };
        let was_sent = match self.store(&file, key, may_exist, self.config.compresses(&found.name)).await {
            Err(_) if !file.is_unchanged() => return Ok(Outcome::Changed),
            stored => stored?,
        };
        let (name, size, object) = (found.name.display(), DecimalBytes(version.content.size), self.gcs.locate(key));
        self.log.info(&match was_sent {
            true => format!("Stored {name} ({size}) as {object}."),
            false => format!("Found {name} ({size}) already stored as {object}."),
        });
        let is_needed_by_another_mover = found.name == MARKER && !self.folder_lock.leave();
        if !self.config.remove || is_needed_by_another_mover {
            return Ok(if file.is_unchanged() {
                Outcome::Stored { was_sent, is_kept: true }
            } else {
                Outcome::Changed
            });
        }
        match spawn_blocking(move || removal::remove(&file)).await? {
            Ok(true) => Ok(Outcome::Stored { was_sent, is_kept: false }),
            Ok(false) => Ok(Outcome::Changed),
            Err(error) => {
                self.log.warn(&format!(
                    "{name} is stored, but cannot be removed: {error}. Check the folder's permissions."
                ));
                Ok(Outcome::Stored { was_sent, is_kept: true })
            }
        }
    }

    /// Returns whether it had to be sent.
    async fn store(&self, file: &Arc<LocalFile>, key: &str, may_exist: bool, gzip: bool) -> Result<bool> {
        if may_exist && self.is_stored(file, key, gzip).await? {
            return Ok(false);
        }
        let watched = file.clone();
        let guard: Guard = Arc::new(move || match watched.is_unchanged() {
            true => Ok(()),
            false => Err(Error::system("It was opened for writing while it was sent. Run again.")),
        });
        let sent = match gzip {
            true => self.sender.send_gzip(key, file.content(), guard).await,
            false => self.sender.send_plain(key, file.content(), guard).await,
        };
        match sent {
            // Another writer was quicker. GCS answers that with a refusal if the account may not replace objects.
            Err(StoreError::PreconditionFailed | StoreError::Denied(_)) if self.is_stored(file, key, gzip).await? => {
                Ok(false)
            }
            sent => Ok(sent.map(|()| true)?),
        }
    }

    /// Returns false if the key is free, and fails if its object has other content.
    async fn is_stored(&self, file: &LocalFile, key: &str, gzip: bool) -> Result<bool> {
        let store = &self.sender.uploader.store;
        let Some(object) = store.head(key).await? else { return Ok(false) };
        match compare::holds(store, key, &object, file.content(), gzip).await? {
            true => Ok(true),
            false => Err(Error::system(format!(
                "{} exists with other content. Both are kept: delete the object or rename the file, and run again.",
                store.locate(key)
            ))),
        }
    }
}
