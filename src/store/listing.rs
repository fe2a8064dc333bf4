//! Walks every page of a listing.

use super::error::Result;
use super::interface::{Entry, Page, Store};

pub struct Listing<'a> {
    store: &'a dyn Store,
    prefix: &'a str,
    /// `None` after the last page.
    page: Option<Option<String>>,
}

impl<'a> Listing<'a> {
    pub fn new(store: &'a dyn Store, prefix: &'a str) -> Self {
        Self { store, prefix, page: Some(None) }
    }

    pub async fn next_entries(&mut self) -> Result<Option<Vec<Entry>>> {
        let Some(page) = self.page.take() else { return Ok(None) };
        let Page { entries, next } = self.store.list(self.prefix, page.as_deref()).await?;
        self.page = next.map(Some);
        Ok(Some(entries))
    }

    pub async fn next_keys(&mut self) -> Result<Option<Vec<String>>> {
        Ok(self.next_entries().await?.map(|entries| entries.into_iter().map(|entry| entry.key).collect()))
    }

    pub fn has_ended(&self) -> bool {
        self.page.is_none()
    }
}
