//! Picks the key of each new object. A listing finds names that are free; only publishing proves it.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::RandomState;
use hashbrown::{HashMap, HashSet};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};

use crate::destination::plan::{KeyTemplate, SyncPlan};
use crate::error::Result;
use crate::store::{Listing, Store};

const PARALLEL_LISTINGS: usize = 32;

/// Holds hashes, not names, so that a million objects take little memory. A collision only skips a name.
pub struct KeyAllocator {
    plan: Arc<SyncPlan>,
    store: Arc<dyn Store>,
    hasher: RandomState,
    /// By stream.
    listed: Vec<OnceCell<()>>,
    listings: Semaphore,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    taken: HashSet<u64>,
    /// By folder.
    next_part: HashMap<u64, u64>,
    /// The last `-N` that was tried, by the key without one.
    last_suffix: HashMap<u64, u64>,
}

/// An object's folder and part number. Under a taken name it keeps both, so that rows stay in the order of the parts.
pub struct Slot {
    stream: usize,
    folder: String,
    part: u64,
}

impl KeyAllocator {
    pub fn new(plan: Arc<SyncPlan>, store: Arc<dyn Store>) -> Self {
        let listed = std::iter::repeat_with(OnceCell::new).take(plan.streams.len()).collect();
        let listings = Semaphore::new(PARALLEL_LISTINGS);
        Self { plan, store, hasher: RandomState::default(), listed, listings, known: Mutex::default() }
    }

    pub async fn next_slot(&self, stream: usize, partition: &str) -> Result<Slot> {
        let keys = &self.plan.streams[stream].keys;
        if !keys.has_own_folders() {
            self.listed[stream].get_or_try_init(|| self.list(keys)).await?;
        }
        let folder = keys.folder(partition);
        let mut known = self.known.lock();
        let next_part = known.next_part.entry(self.hasher.hash_one(&*folder)).or_default();
        Ok(Slot { stream, folder, part: std::mem::replace(next_part, next_part.saturating_add(1)) })
    }

    /// Each call gives another key.
    pub fn next_key(&self, Slot { stream, folder, part }: &Slot) -> String {
        let with_suffix = |suffix| format!("{folder}{}", self.plan.streams[*stream].keys.file_name(*part, suffix));
        let mut key = with_suffix(0);
        let (plain, mut known) = (self.hasher.hash_one(&*key), self.known.lock());
        while !known.taken.insert(self.hasher.hash_one(&*key)) {
            let suffix = known.last_suffix.entry(plain).or_default();
            *suffix += 1;
            key = with_suffix(*suffix);
        }
        key
    }

    async fn list(&self, keys: &KeyTemplate) -> Result<()> {
        let _permit = self.listings.acquire().await;
        let prefix = keys.run_prefix();
        let mut listing = Listing::new(&*self.store, &prefix);
        while let Some(page) = listing.next_keys().await? {
            for key in page {
                let numbered = keys.part_number(&key);
                let mut known = self.known.lock();
                known.taken.insert(self.hasher.hash_one(&*key));
                if let Some((folder, part)) = numbered {
                    let next = known.next_part.entry(self.hasher.hash_one(folder)).or_default();
                    *next = part.saturating_add(1).max(*next);
                }
            }
        }
        Ok(())
    }
}
