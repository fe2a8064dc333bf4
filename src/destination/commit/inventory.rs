//! Finds a stream's objects in the bucket, and reads their tags.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures_util::{StreamExt, TryStreamExt, stream};
use hashbrown::HashMap;
use tokio::sync::Semaphore;

use super::deletion::{FoundObject, Owner};
use super::tags::{self, Tags};
use crate::destination::plan::{KeyMatch, SyncPlan};
use crate::error::Result;
use crate::store::{Entry, Listing, Metadata, Store, Version};

/// At 30 ms a request this is about what a bucket takes at first. <https://cloud.google.com/storage/docs/request-rate>
pub const PARALLEL_REQUESTS: usize = 128;

/// The objects under a stream's prefix, by key.
pub type Inventory = HashMap<String, Item>;

#[derive(Clone)]
pub struct Item {
    pub object: FoundObject,
    /// The version that has these tags. Only it may be deleted, since the key can be given to a new object.
    pub version: Version,
    /// How the listing showed it, which tells a later listing whether its tags must be read again.
    listed: (Version, Option<DateTime<Utc>>),
}

pub struct Scanner {
    plan: Arc<SyncPlan>,
    store: Arc<dyn Store>,
    /// Shared by all streams.
    requests: Semaphore,
}

impl Scanner {
    pub fn new(plan: Arc<SyncPlan>, store: Arc<dyn Store>) -> Self {
        Self { plan, store, requests: Semaphore::new(PARALLEL_REQUESTS) }
    }

    /// `first` is the scan from when the run began, unless this is that scan. Keys for which `skip` holds are left out.
    pub async fn scan(
        &self,
        stream: usize,
        first: Option<&Inventory>,
        skip: impl Fn(&str) -> bool,
    ) -> Result<Inventory> {
        let mut inventory = Inventory::new();
        let mut listing = Listing::new(&*self.store, self.plan.streams[stream].keys.prefix());
        loop {
            let permit = self.requests.acquire().await;
            let Some(mut entries) = listing.next_entries().await? else { return Ok(inventory) };
            drop(permit);
            entries.retain(|entry| !skip(&entry.key));
            let items = stream::iter(entries).map(|entry| self.examine(stream, entry, first));
            let items: Vec<_> = items.buffer_unordered(PARALLEL_REQUESTS).try_collect().await?;
            inventory.extend(items.into_iter().flatten());
        }
    }

    /// `None` if the object has gone, or is plainly not the stream's.
    async fn examine(&self, index: usize, entry: Entry, first: Option<&Inventory>) -> Result<Option<(String, Item)>> {
        let (stream, listed) = (&self.plan.streams[index], (entry.version(), entry.modified));
        let earlier = first.and_then(|first| first.get(&entry.key));
        if let Some(item) = earlier.filter(|item| item.listed == listed) {
            return Ok(Some((entry.key, item.clone())));
        }
        let key_match = stream.keys.classify(&entry.key);
        let (version, metadata) = match key_match {
            KeyMatch::Foreign => return Ok(None),
            KeyMatch::File if !stream.takes_files => return Ok(None),
            KeyMatch::History => (entry.version(), Metadata::new()),
            KeyMatch::Records | KeyMatch::File => {
                let _permit = self.requests.acquire().await;
                let Some(object) = self.store.head(&entry.key).await? else { return Ok(None) };
                (object.version(), object.metadata)
            }
        };
        let fits_another = || {
            let mut others = self.plan.streams.iter().enumerate().filter(|(other, _)| *other != index);
            others.any(|(_, other)| other.keys.classify(&entry.key) == KeyMatch::Records)
        };
        let owner = match metadata.get(tags::STREAM) {
            Some(tag) if *tag == tags::stream_tag(stream) => Owner::ThisStream,
            None if key_match == KeyMatch::Records && !fits_another() => Owner::Untagged,
            _ => Owner::MaybeAnother,
        };
        let was_there_first = first.is_none() || earlier.is_some_and(|item| item.version == version);
        let object = FoundObject { key_match, owner, tags: Tags::read(&metadata), was_there_first };
        Ok(Some((entry.key, Item { object, version, listed })))
    }
}
