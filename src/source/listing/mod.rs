//! Lists the files of streams.

mod filter;
mod glob;
mod version;

use std::sync::Arc;

use futures_util::stream::{self, StreamExt};

pub use self::filter::{Filter, Shard, partitions};
pub use self::version::{hash, time, timestamp, version};
use crate::error::Result;
use crate::store::{Entry, Listing, Store};

const LISTINGS_AT_ONCE: usize = 32;

/// In the order of time, and then of name.
pub type Files = Vec<Arc<Entry>>;

/// The files that each filter takes, in all shards, but none under the `excluded` folders. No object is listed twice.
///
/// Access may be granted by folder, so a listing that fails is a failure only for the filters that need it.
pub async fn list(store: &dyn Store, filters: &[&Filter], excluded: &[String]) -> Vec<Result<Files>> {
    let mut prefixes: Vec<_> = filters.iter().flat_map(|filter| filter.prefixes()).collect();
    prefixes.sort_unstable();
    prefixes.dedup_by(|longer, shorter| longer.starts_with(*shorter));
    let is_wanted = |entry: &Entry| {
        filters.iter().any(|filter| filter.takes(entry)) && !excluded.iter().any(|folder| entry.key.starts_with(folder))
    };
    let listings: Vec<_> = prefixes.iter().map(|prefix| under(store, prefix, is_wanted)).collect();
    let mut listings = stream::iter(listings).buffered(LISTINGS_AT_ONCE).zip(stream::iter(&prefixes));
    let (mut all, mut failures) = (Files::new(), vec![None; filters.len()]);
    while failures.iter().any(Option::is_none)
        && let Some((listing, prefix)) = listings.next().await
    {
        match listing {
            Ok(files) => all.extend(files),
            Err(error) => {
                let needs_it = |filter: &Filter| filter.prefixes().iter().any(|own| own.starts_with(prefix));
                let affected = filters.iter().zip(&mut failures).filter(|(filter, _)| needs_it(filter));
                affected.for_each(|(_, failure)| *failure = Some(error.clone()));
            }
        }
    }
    all.sort_unstable_by(|a, b| (a.modified, &a.key).cmp(&(b.modified, &b.key)));
    let own = |filter: &Filter| all.iter().filter(|entry| filter.takes(entry)).cloned().collect();
    filters.iter().zip(failures).map(|(filter, failure)| failure.map_or_else(|| Ok(own(filter)), Err)).collect()
}

/// The wanted objects under one prefix, in the order of their names.
pub async fn under(store: &dyn Store, prefix: &str, is_wanted: impl Fn(&Entry) -> bool) -> Result<Files> {
    let (mut listing, mut files) = (Listing::new(store, prefix), Vec::new());
    while let Some(entries) = listing.next_entries().await? {
        files.extend(entries.into_iter().filter(&is_wanted).map(Arc::new));
    }
    Ok(files)
}
