//! Names the files that a run adds to a table, and remembers those that no commit has taken.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;

const PREFIX: &str = "airbyte-";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Data,
    /// Records that remove their key's row. They compete like rows, but are not added to the table.
    Tombstones,
    PositionDeletes,
    Manifest,
    ManifestList,
}

impl FileKind {
    const ALL: [Self; 5] = [Self::Data, Self::Tombstones, Self::PositionDeletes, Self::Manifest, Self::ManifestList];

    fn folder_and_suffix(self) -> (&'static str, &'static str) {
        match self {
            Self::Data => ("data", ".parquet"),
            Self::Tombstones => ("data", "-tombstones.parquet"),
            Self::PositionDeletes => ("data", "-deletes.parquet"),
            Self::Manifest => ("metadata", "-manifest.avro"),
            Self::ManifestList => ("metadata", "-snapshot.avro"),
        }
    }
}

/// The run and kind of a file that this connector has named. `path` is a key or a URI.
pub fn parse_name(path: &str) -> Option<(&str, FileKind)> {
    let (folder, name) = path.rsplit_once('/')?;
    let (run, rest) = name.strip_prefix(PREFIX)?.split_once('-')?;
    let suffix = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    let place = (folder.rsplit('/').next()?, suffix);
    let kind = FileKind::ALL.into_iter().find(|kind| kind.folder_and_suffix() == place)?;
    (run.len() == 32 && run.bytes().all(|byte| byte.is_ascii_hexdigit()) && suffix != rest).then_some((run, kind))
}

pub struct NewFiles {
    /// The table's own, with a `/` at its end.
    pub folder: String,
    run: String,
    count: AtomicU64,
    /// When each was named. A failed run deletes these, so a key leaves before a commit is sent that may take it.
    uncommitted: Mutex<BTreeMap<String, DateTime<Utc>>>,
}

impl NewFiles {
    pub fn new(folder: String) -> Self {
        let run = uuid::Uuid::new_v4().simple().to_string();
        Self { folder, run, count: AtomicU64::new(0), uncommitted: Mutex::default() }
    }

    pub fn new_key(&self, kind: FileKind) -> String {
        let (folder, suffix) = kind.folder_and_suffix();
        let key =
            format!("{}{folder}/{PREFIX}{}-{:05}{suffix}", self.folder, self.run, self.count.fetch_add(1, Relaxed));
        self.uncommitted.lock().insert(key.clone(), Utc::now());
        key
    }

    pub fn is_own(&self, path: &str) -> bool {
        parse_name(path).is_some_and(|(run, _)| run == self.run)
    }

    /// When an uncommitted file was begun.
    pub fn named_at(&self, key: &str) -> Option<DateTime<Utc>> {
        self.uncommitted.lock().get(key).copied()
    }

    /// Keeps these files from being deleted. `release` undoes that.
    pub fn protect<'a>(&self, keys: impl Iterator<Item = &'a str>) -> Vec<(String, DateTime<Utc>)> {
        let mut uncommitted = self.uncommitted.lock();
        keys.filter_map(|key| uncommitted.remove_entry(key)).collect()
    }

    pub fn release(&self, protected: Vec<(String, DateTime<Utc>)>) {
        self.uncommitted.lock().extend(protected);
    }

    pub fn take_uncommitted(&self) -> Vec<String> {
        std::mem::take(&mut *self.uncommitted.lock()).into_keys().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_names_in_their_own_folder_are_recognised() {
        let files = NewFiles::new("lake/shop/items/".into());
        for kind in FileKind::ALL {
            let key = files.new_key(kind);
            assert_eq!(parse_name(&key), Some((&*files.run, kind)));
            let copies =
                [format!("{key}.bak"), key.replace("airbyte-", "copy-"), key.replace("a/airbyte", "a/x/airbyte")];
            assert!(copies.iter().all(|copy| parse_name(copy).is_none()), "{copies:?}");
        }
    }
}
