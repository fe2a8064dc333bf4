//! Picks names that are free. GCS ignores preconditions on these uploads, so it goes by a listing.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use hashbrown::{HashMap, HashSet};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};

use super::key::Keys;
use crate::error::Result;
use crate::store::{Listing, Store};

const PARALLEL_LISTINGS: usize = 32;

/// Holds hashes, not names, so that a million objects take little memory. A collision only skips a name or keeps an object.
pub struct Names {
    hasher: RandomState,
    /// By stream.
    listed: Vec<OnceCell<()>>,
    listings: Semaphore,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    existing: HashSet<u64>,
    written: HashSet<u64>,
    /// By folder.
    next_part: HashMap<u64, u64>,
    /// By plain name.
    last_clash: HashMap<u64, u64>,
}

impl Names {
    pub fn new(stream_count: usize) -> Self {
        let listed = std::iter::repeat_with(OnceCell::new).take(stream_count).collect();
        Self {
            hasher: RandomState::default(),
            listed,
            listings: Semaphore::new(PARALLEL_LISTINGS),
            known: Mutex::default(),
        }
    }

    /// The key for the next object of a partition.
    pub async fn claim(&self, store: &dyn Store, stream: usize, keys: &Keys, partition: &str) -> Result<String> {
        if !keys.is_random() {
            self.listed[stream].get_or_try_init(|| self.learn(store, keys)).await?;
        }
        let folder = keys.folder(partition);
        let mut known = self.known.lock();
        let next_part = known.next_part.entry(self.hasher.hash_one(&*folder)).or_default();
        let part = std::mem::replace(next_part, next_part.saturating_add(1));
        let mut key = format!("{folder}{}", keys.file_name(part, 0));
        let plain = self.hasher.hash_one(&*key);
        let mut hash = plain;
        while known.existing.contains(&hash) || !known.written.insert(hash) {
            let clash = known.last_clash.entry(plain).or_default();
            *clash += 1;
            key = format!("{folder}{}", keys.file_name(part, *clash));
            hash = self.hasher.hash_one(&*key);
        }
        Ok(key)
    }

    async fn learn(&self, store: &dyn Store, keys: &Keys) -> Result<()> {
        let _turn = self.listings.acquire().await;
        let prefix = keys.run_prefix();
        let mut listing = Listing::new(store, &prefix);
        while let Some(page) = listing.next_keys().await? {
            for key in page {
                let numbered = keys.part_number(&key);
                let mut known = self.known.lock();
                known.existing.insert(self.hasher.hash_one(&*key));
                if let Some((folder, part)) = numbered {
                    let next = known.next_part.entry(self.hasher.hash_one(folder)).or_default();
                    *next = part.saturating_add(1).max(*next);
                }
            }
        }
        Ok(())
    }

    /// Notes a key that was not claimed here.
    pub fn note_written(&self, key: &str) {
        self.known.lock().written.insert(self.hasher.hash_one(key));
    }

    pub fn was_written(&self, key: &str) -> bool {
        self.known.lock().written.contains(&self.hasher.hash_one(key))
    }
}
