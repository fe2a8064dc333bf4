//! Learns from one listing which of many objects are absent, which spares a request for each.

use std::collections::HashSet;

use super::config::Config;
use super::log::Log;
use crate::store::{Listing, Store, StoreError};

/// One page of a listing takes about as long as this many look-ups on one connection.
const PAGE_COST: usize = 4;

#[derive(Default)]
pub struct Lookup {
    is_refused: bool,
}

impl Lookup {
    /// Takes sorted names of objects below the prefix, and returns the positions of those that exist. Returns `None`
    /// if each must be looked up.
    pub async fn existing(
        &mut self,
        store: &dyn Store,
        config: &Config,
        log: &Log,
        names: &[&str],
    ) -> Option<HashSet<usize>> {
        if self.is_refused || names.len() < PAGE_COST {
            return None;
        }
        let shared = names.first()?.chars().zip(names.last()?.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a);
        let prefix: String = config.prefix.chars().chain(shared).collect();
        let position = |key: &String| names.binary_search(&key.strip_prefix(&config.prefix)?).ok();
        let (mut listing, mut existing) = (Listing::new(store, &prefix), HashSet::new());
        // In a bucket full of other objects, the look-ups are quicker.
        for _ in 0..names.len().div_ceil(PAGE_COST * config.max_threads) {
            match listing.next_keys().await {
                Ok(page) => existing.extend(page?.iter().filter_map(position)),
                Err(error) => {
                    self.is_refused = matches!(error, StoreError::Denied(_));
                    log.info(&format!("Files are looked up one by one. {error}"));
                    return None;
                }
            }
            if listing.has_ended() {
                return Some(existing);
            }
        }
        None
    }
}
