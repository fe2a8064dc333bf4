//! The saved state in the bucket: numbered objects, of which the highest counts.
//!
//! A save creates the next number if it is absent, so only one of two runs can follow a given state. One object that is
//! replaced would do the same, but GCS allows only one write a second to a name. <https://cloud.google.com/storage/docs/quotas>

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::state::SavedState;
use crate::error::{Error, Result};
use crate::store::{Attributes, Entry, Guard, Listing, Metadata, Payload, Precondition, Store, StoreError};

const CLOCK_PREFIX: &str = "clock-";

pub struct StateFolder {
    store: Arc<dyn Store>,
    /// Ends with `/`.
    folder: String,
}

pub struct Latest {
    pub number: u64,
    pub state: SavedState,
    entry: Entry,
}

impl StateFolder {
    pub fn new(store: Arc<dyn Store>, folder: String) -> Self {
        Self { store, folder }
    }

    pub fn location(&self) -> String {
        self.store.locate(&self.folder)
    }

    fn key(&self, number: u64) -> String {
        format!("{}state-{number:012}.json", self.folder)
    }

    fn number(&self, entry: &Entry) -> Option<u64> {
        let digits = entry.key.strip_prefix(&self.folder)?.strip_prefix("state-")?.strip_suffix(".json")?;
        digits.parse().ok().filter(|_| digits.len() == 12)
    }

    async fn list(&self) -> Result<Vec<Entry>> {
        let (mut listing, mut entries) = (Listing::new(&*self.store, &self.folder), Vec::new());
        while let Some(page) = listing.next_entries().await? {
            entries.extend(page);
        }
        Ok(entries)
    }

    pub async fn latest(&self) -> Result<Option<Latest>> {
        loop {
            let numbered = self.list().await?.into_iter().filter_map(|entry| Some((self.number(&entry)?, entry)));
            let Some((number, entry)) = numbered.max_by_key(|(number, _)| *number) else { return Ok(None) };
            // It is gone if a run has saved again since the listing.
            if let Some((_, bytes)) = self.store.read_whole(&entry.key, None).await? {
                let state = SavedState::parse(&bytes, &self.store.locate(&entry.key))?;
                return Ok(Some(Latest { number, state, entry }));
            }
        }
    }

    /// How long ago a state was saved. The store tells both times, so that no two machines' clocks have to agree.
    pub async fn age(&self, latest: &Latest) -> Result<Duration> {
        let key = format!("{}{CLOCK_PREFIX}{}", self.folder, uuid::Uuid::new_v4().simple());
        self.put(&key, "{}".into(), None).await?;
        let now = self.list().await?.into_iter().find(|entry| entry.key == key).and_then(|entry| entry.modified);
        self.store.delete(&key).await?;
        Ok(now.zip(latest.entry.modified).and_then(|(now, saved)| (now - saved).to_std().ok()).unwrap_or_default())
    }

    /// Numbers start at 1. Returns false if another run has saved this number or a higher one.
    pub async fn save(&self, number: u64, state: &SavedState, guard: Guard) -> Result<bool> {
        let text = serde_json::to_string_pretty(state)
            .map_err(|error| Error::system(format!("Cannot write the state: {error}.")))?;
        match self.put(&self.key(number), text + "\n", Some(guard)).await {
            Err(StoreError::PreconditionFailed) => return Ok(false),
            saved => saved?,
        }
        // The number is also free if another run has used it, gone on, and deleted it. The listing shows that.
        let previous = self.key(number - 1);
        let (entries, _) = tokio::join!(self.list(), self.store.delete(&previous));
        let entries = entries?;
        let highest = entries.iter().filter_map(|entry| self.number(entry)).max().unwrap_or(number);
        let is_outdated = |entry: &&Entry| match self.number(entry) {
            Some(number) => number < highest && entry.key != previous,
            None => entry.key.strip_prefix(&self.folder).is_some_and(|name| name.starts_with(CLOCK_PREFIX)),
        };
        // If a delete fails, the outdated object does no harm, and the next save tries again.
        join_all(entries.iter().filter(is_outdated).map(|entry| self.store.delete(&entry.key))).await;
        Ok(highest == number)
    }

    async fn put(&self, key: &str, json: String, guard: Option<Guard>) -> Result<(), StoreError> {
        let attributes = Attributes { content_type: "application/json", metadata: Metadata::new() };
        let payload = Payload::new(vec![json.into()]).guarded_by(guard);
        self.store.put(key, &attributes, &payload, &Precondition::Absent).await.map(drop)
    }
}
