//! Which files a stream has read: the saved state, and the progress of a scan.
//!
//! Each state is made afresh from a listing, so files that are gone take no room in it.

mod saved;
mod upstream;

use std::sync::Arc;

use chrono::{TimeDelta, Utc};
pub use saved::{States, read_states};
use serde_json::Value;

use self::saved::{Fold, Own, Saved};
use super::files::{self, Files};
use crate::error::Result;
use crate::store::Entry;

/// With the folds, this keeps a state under 1 MiB.
const MAX_LISTED: usize = 80_000;
const MAX_FOLDS: usize = 2_000;

/// What a state says about a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Unread,
    /// The state lists it at this generation.
    Read,
    /// Upstream's state lists it, but with no generation.
    ReadByUpstream,
    /// It is taken as read, but may never have been. Such a file must not be deleted.
    PassedOver,
}

#[derive(Default)]
pub struct History(Option<Saved>);

/// A file's time, id and place in its listing.
type Key = (i64, u64, usize);

/// A listing, and what has been read of it.
pub struct Progress {
    pub files: Files,
    pub standings: Vec<Standing>,
    /// Sorted.
    keys: Vec<Key>,
    passed_over_until: u64,
}

fn id(entry: &Entry) -> u64 {
    // A time alone is too coarse to tell two versions apart.
    let etag = entry.etag.as_deref().filter(|_| entry.generation.is_none()).unwrap_or_default();
    files::hash(&format!("{}\n{}{etag}", entry.key, files::version(entry)))
}

fn sum(keys: &[Key]) -> u64 {
    keys.iter().fold(0, |sum, (_, id, _)| sum.wrapping_add(*id))
}

impl History {
    pub fn new(stream: &str, state: Option<&Value>) -> Result<Self> {
        state.map_or(Ok(None), |state| Saved::decode(stream, state)).map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Whether an earlier attempt of this same sync wrote the state. A full refresh resumes from no other.
    pub fn is_of_sync(&self, sync_id: Option<i64>) -> bool {
        matches!(&self.0, Some(Saved::Own(own)) if sync_id.is_some() && own.sync_id == sync_id)
    }

    /// Where the state cannot tell whether a file was read, it is read if it is younger than `lateness`.
    pub fn judge(&self, files: Files, lateness: TimeDelta) -> Progress {
        let mut keys: Vec<_> = files.iter().enumerate().map(|(at, file)| (files::time(file), id(file), at)).collect();
        keys.sort_unstable();
        let recent = (Utc::now() - lateness).timestamp_micros();
        let mut progress =
            Progress { standings: vec![Standing::Unread; files.len()], files, keys, passed_over_until: 0 };
        match &self.0 {
            None => {}
            Some(Saved::Upstream(history)) => {
                progress.standings = progress.files.iter().map(|file| history.judge(file, recent)).collect();
            }
            Some(Saved::Own(own)) => progress.apply(own, recent),
        }
        progress
    }
}

impl Progress {
    fn apply(&mut self, own: &Own, recent: i64) {
        let (listed, unlisted): (Vec<Key>, Vec<Key>) =
            self.keys.iter().partition(|(_, id, _)| own.ids.binary_search(id).is_ok());
        listed.iter().for_each(|(.., at)| self.standings[*at] = Standing::Read);
        let mut rest = &unlisted[..];
        for fold in &own.folds {
            let members;
            (members, rest) = rest.split_at(rest.partition_point(|(time, id, _)| (*time, *id) <= fold.last));
            let standing = match members.len() as u64 {
                count if count == fold.count && sum(members) == fold.sum => Standing::Read,
                // Some are gone. Whether others came cannot be told.
                count if count < fold.count && fold.last.0 < recent => Standing::PassedOver,
                _ => Standing::Unread,
            };
            members.iter().for_each(|(.., at)| self.standings[*at] = standing);
        }
        self.passed_over_until = own.passed_over_until;
        for (standing, file) in self.standings.iter_mut().zip(&self.files) {
            if *standing == Standing::Read && files::version(file) <= own.passed_over_until {
                *standing = Standing::PassedOver;
            }
        }
    }

    pub fn pass_over_all(&mut self) {
        self.standings.fill(Standing::PassedOver);
    }

    /// With their places in `files`.
    pub fn with_standing(&self, standing: Standing) -> impl Iterator<Item = (usize, &Arc<Entry>)> {
        self.files.iter().enumerate().filter(move |(at, _)| self.standings[*at] == standing)
    }

    /// The newest files are listed one by one. Older ones are folded, by time, into counts and checksums.
    pub fn state(&self, sync_id: Option<i64>) -> Value {
        self.own(sync_id, MAX_LISTED).encode()
    }

    fn own(&self, sync_id: Option<i64>, max_listed: usize) -> Own {
        let read: Vec<_> =
            self.keys.iter().copied().filter(|(.., at)| self.standings[*at] != Standing::Unread).collect();
        let (old, new) = read.split_at(read.len().saturating_sub(max_listed));
        let mut ids: Vec<_> = new.iter().map(|(_, id, _)| *id).collect();
        ids.sort_unstable();
        let fold = |members: &[Key]| {
            let (time, id, _) = members[members.len() - 1];
            Fold { last: (time, id), count: members.len() as u64, sum: sum(members) }
        };
        let passed_over = self.with_standing(Standing::PassedOver).map(|(_, file)| files::version(file));
        Own {
            ids,
            folds: old.chunks(old.len().div_ceil(MAX_FOLDS).max(1)).map(fold).collect(),
            passed_over_until: passed_over.fold(self.passed_over_until, u64::max),
            sync_id,
        }
    }
}

#[cfg(test)]
mod tests;
