//! Which files a stream has read: the saved state, and the progress of a scan.
//!
//! Each state is made afresh from a listing, so files that are gone take no room in it.

mod saved;
mod status;
mod upstream;

use std::sync::Arc;

use chrono::{TimeDelta, Utc};
pub use saved::{States, read_states};
use serde_json::Value;

use self::saved::{HistoryBucket, OwnState, SavedState};
pub use self::status::FileStatus;
use super::listing::{self, Files};
use crate::error::Result;
use crate::store::Entry;

/// These two limits keep a state under 1 MiB.
const MAX_LISTED: usize = 80_000;
const MAX_BUCKETS: usize = 2_000;

/// The state that a stream starts from, if it has one.
#[derive(Default)]
pub struct History(Option<SavedState>);

/// A file's time, its id, and its index in the listing.
type Key = (i64, u64, usize);

/// A listing, and what has been read of it.
pub struct Progress {
    pub files: Files,
    pub statuses: Vec<FileStatus>,
    /// One for each file, sorted.
    keys: Vec<Key>,
    passed_over_until: u64,
}

fn id(entry: &Entry) -> u64 {
    // A time alone is too coarse to tell two versions apart.
    let etag = entry.etag.as_deref().filter(|_| entry.generation.is_none()).unwrap_or_default();
    listing::hash(&format!("{}\n{}{etag}", entry.key, listing::version(entry)))
}

fn sum(keys: &[Key]) -> u64 {
    keys.iter().fold(0, |sum, (_, id, _)| sum.wrapping_add(*id))
}

impl History {
    pub fn new(stream: &str, state: Option<&Value>) -> Result<Self> {
        state.map_or(Ok(None), |state| SavedState::decode(stream, state)).map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Whether an earlier attempt of this same sync wrote the state. A full refresh resumes from no other.
    pub fn is_of_sync(&self, sync_id: Option<i64>) -> bool {
        matches!(&self.0, Some(SavedState::OwnState(own)) if sync_id.is_some() && own.sync_id == sync_id)
    }

    /// Where the state cannot tell whether a file was read, it is read if it is younger than `lateness`.
    pub fn classify(&self, files: Files, lateness: TimeDelta) -> Progress {
        let mut keys: Vec<_> = files.iter().enumerate().map(|(at, file)| (listing::time(file), id(file), at)).collect();
        keys.sort_unstable();
        let recent = (Utc::now() - lateness).timestamp_micros();
        let mut progress =
            Progress { statuses: vec![FileStatus::Unread; files.len()], files, keys, passed_over_until: 0 };
        match &self.0 {
            None => {}
            Some(SavedState::Upstream(history)) => {
                progress.statuses = progress.files.iter().map(|file| history.classify(file, recent)).collect();
            }
            Some(SavedState::OwnState(own)) => progress.apply(own, recent),
        }
        progress
    }
}

impl Progress {
    fn apply(&mut self, own: &OwnState, recent: i64) {
        let (listed, unlisted): (Vec<Key>, Vec<Key>) =
            self.keys.iter().partition(|(_, id, _)| own.ids.binary_search(id).is_ok());
        listed.iter().for_each(|(.., at)| self.statuses[*at] = FileStatus::Read);
        let mut rest = &unlisted[..];
        for bucket in &own.buckets {
            let members;
            (members, rest) = rest.split_at(rest.partition_point(|(time, id, _)| (*time, *id) <= bucket.last));
            let status = match members.len() as u64 {
                count if count == bucket.count && sum(members) == bucket.sum => FileStatus::Read,
                // Some of the bucket's files are gone, so a newcomer among them cannot be noticed.
                count if count < bucket.count && bucket.last.0 < recent => FileStatus::PassedOver,
                _ => FileStatus::Unread,
            };
            members.iter().for_each(|(.., at)| self.statuses[*at] = status);
        }
        self.passed_over_until = own.passed_over_until;
        for (status, file) in self.statuses.iter_mut().zip(&self.files) {
            if *status == FileStatus::Read && listing::version(file) <= own.passed_over_until {
                *status = FileStatus::PassedOver;
            }
        }
    }

    pub fn pass_over_all(&mut self) {
        self.statuses.fill(FileStatus::PassedOver);
    }

    /// The files that have this status, with their indexes in `files`.
    pub fn with_status(&self, status: FileStatus) -> impl Iterator<Item = (usize, &Arc<Entry>)> {
        self.files.iter().enumerate().filter(move |(at, _)| self.statuses[*at] == status)
    }

    /// The newest files are listed one by one. Older ones are grouped by time into buckets, each a count and a sum.
    pub fn state(&self, sync_id: Option<i64>) -> Value {
        self.own(sync_id, MAX_LISTED).encode()
    }

    fn own(&self, sync_id: Option<i64>, max_listed: usize) -> OwnState {
        let read: Vec<_> =
            self.keys.iter().copied().filter(|(.., at)| self.statuses[*at] != FileStatus::Unread).collect();
        let (old, new) = read.split_at(read.len().saturating_sub(max_listed));
        let mut ids: Vec<_> = new.iter().map(|(_, id, _)| *id).collect();
        ids.sort_unstable();
        let bucket = |members: &[Key]| {
            let (time, id, _) = members[members.len() - 1];
            HistoryBucket { last: (time, id), count: members.len() as u64, sum: sum(members) }
        };
        let passed_over = self.with_status(FileStatus::PassedOver).map(|(_, file)| listing::version(file));
        OwnState {
            ids,
            buckets: old.chunks(old.len().div_ceil(MAX_BUCKETS).max(1)).map(bucket).collect(),
            passed_over_until: passed_over.fold(self.passed_over_until, u64::max),
            sync_id,
        }
    }
}

#[cfg(test)]
mod tests;
