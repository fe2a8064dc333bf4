//! Deletes or backs up the files that an earlier sync delivered.
//!
//! Only the state that a run is given shows that the destination stored a file's records, so only that state counts.

use chrono::{TimeDelta, Utc};
use futures_util::stream::{self, StreamExt};
use hashbrown::HashSet;

use super::config::{PostSyncAction, StreamConfig};
use super::listing;
use super::state::{FileStatus, Progress};
use crate::error::{Error, Result};
use crate::protocol::output;
use crate::store::{Entry, Store};

const AT_ONCE: usize = 32;

/// `delivered` has, for each stream of the sync, its files as the saved state classifies them.
///
/// A failure loses nothing and the next run tries again, so it is a warning.
pub async fn run(store: &dyn Store, delivered: &[(&StreamConfig, Progress)]) {
    // A file that several streams read must wait for all of them.
    let mut awaited = HashSet::new();
    for (_, progress) in delivered {
        let files = progress.files.iter().zip(&progress.statuses);
        awaited.extend(files.filter(|(_, status)| **status != FileStatus::Read).map(|(file, _)| &file.key));
    }
    // Backups go first, so that another stream's delete does not take their files away.
    let mut acting: Vec<_> = delivered.iter().filter(|(stream, _)| stream.post_sync != PostSyncAction::Keep).collect();
    acting.sort_by_key(|(stream, _)| stream.post_sync == PostSyncAction::Delete);
    for (stream, progress) in acting {
        let files = progress.with_status(FileStatus::Read).map(|(_, file)| &**file);
        let files: Vec<_> = files.filter(|file| awaited.insert(&file.key)).collect();
        match &stream.post_sync {
            PostSyncAction::Backup { folder, retention } => {
                report(stream, "moved to the backup", files.iter().map(|file| back_up(store, folder, file))).await;
                if let Some(retention) = retention {
                    expire(store, stream, folder, *retention).await;
                }
            }
            _ => report(stream, "deleted", files.iter().map(|file| delete(store, file))).await,
        }
    }
}

/// Each action tells whether it was done: one whose file was replaced meanwhile is not.
async fn report(stream: &StreamConfig, verb: &str, actions: impl Iterator<Item = impl Future<Output = Result<bool>>>) {
    let (mut results, mut done, mut failures) = (stream::iter(actions).buffer_unordered(AT_ONCE), 0, Vec::new());
    // After so many failures the rest would fail too.
    while failures.len() < AT_ONCE
        && let Some(result) = results.next().await
    {
        match result {
            Ok(was_done) => done += u64::from(was_done),
            Err(error) => failures.push(error),
        }
    }
    if done > 0 {
        output::info(&format!("Stream `{}`: {done} file(s) were {verb}.", stream.name));
    }
    if let Some(error) = failures.first() {
        output::warn(&format!(
            "Stream `{}`: some files could not be {verb}, and are left for the next run. {error}",
            stream.name
        ));
    }
}

async fn delete(store: &dyn Store, file: &Entry) -> Result<bool> {
    Ok(store.delete_version(&file.key, &file.version()).await?)
}

async fn back_up(store: &dyn Store, folder: &str, file: &Entry) -> Result<bool> {
    let key = format!("{folder}{}.v{}", file.key, listing::version(file));
    let original = store.head(&file.key).await?.filter(|original| original.etag == file.etag);
    let Some(original) = original else { return Ok(false) };
    if !store.copy_version(file, &key).await? {
        return Ok(false);
    }
    match store.head(&key).await? {
        Some(copy) if copy.size == original.size && copy.crc32c.zip(original.crc32c).is_none_or(|(a, b)| a == b) => {
            delete(store, file).await
        }
        _ => Err(Error::transient(format!("The copy of {} differs from it.", store.locate(&file.key)))),
    }
}

/// The name of the file that a key is a backup of. `None` unless the key ends in a version as `back_up` writes it.
///
/// A version is a time in microseconds, and so is a generation in practice. A person's own `report.v2` has far fewer digits.
fn original_name<'a>(folder: &str, key: &'a str) -> Option<&'a str> {
    let (name, version) = key.strip_prefix(folder)?.rsplit_once(".v")?;
    (version.len() == 16 && version.bytes().all(|byte| byte.is_ascii_digit())).then_some(name)
}

/// Deletes only what this stream can have written: backups of files that its filters take.
async fn expire(store: &dyn Store, stream: &StreamConfig, folder: &str, retention: TimeDelta) {
    let is_expired = |entry: &Entry| {
        original_name(folder, &entry.key).is_some_and(|name| stream.filter.takes_name(name))
            && entry.modified.is_some_and(|modified| modified < Utc::now() - retention)
    };
    let verb = "deleted from the backup";
    match listing::under(store, folder, is_expired).await {
        Ok(expired) => report(stream, verb, expired.iter().map(|backup| delete(store, backup))).await,
        Err(error) => report(stream, verb, [async { Err(error) }].into_iter()).await,
    }
}
