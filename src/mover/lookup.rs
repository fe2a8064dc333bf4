//! Learns from one listing which of many keys are free, which spares a request for each.

use std::collections::HashSet;

use super::transfer::Mover;
use crate::error::Failure;
use crate::store::Listing;

/// One page takes about as long as this many look-ups on one connection.
const PAGE_COST: usize = 4;

#[derive(Default)]
pub struct Lookup {
    is_refused: bool,
}

impl Lookup {
    /// Those of the sorted `keys` that may exist, or `None` if each must be looked up.
    pub async fn taken(&mut self, mover: &Mover, keys: &[&str]) -> Option<HashSet<String>> {
        if self.is_refused || keys.len() < PAGE_COST {
            return None;
        }
        let (first, last) = (keys.first()?, keys.last()?);
        let shared = first.chars().zip(last.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a).collect::<String>();
        let (mut listing, mut taken) = (Listing::new(&*mover.gcs, &shared), HashSet::new());
        // In a bucket full of other objects, the look-ups are quicker.
        for _ in 0..keys.len().div_ceil(PAGE_COST * mover.config.max_threads) {
            match listing.next_keys().await {
                Ok(page) => taken.extend(page?.into_iter().filter(|key| keys.binary_search(&key.as_str()).is_ok())),
                Err(error) => {
                    self.is_refused = error.failure != Failure::Transient;
                    mover.log.info(&format!("Files are looked up one by one. {error}"));
                    return None;
                }
            }
            if listing.has_ended() {
                return Some(taken);
            }
        }
        None
    }
}
