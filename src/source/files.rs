//! Lists the files of streams.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use futures_util::stream::{self, StreamExt};

use super::config::{Config, Stream};
use crate::error::Result;
use crate::store::{Entry, Listing, Store};

const LISTINGS_AT_ONCE: usize = 32;

/// In the order of time, and then of name.
pub type Files = Vec<Arc<Entry>>;

/// The files of each stream, in all shards. No object is listed twice.
///
/// Access may be granted by folder, so a listing that fails is a failure only of the streams that need it.
pub async fn list(store: &dyn Store, config: &Config, streams: &[&Stream]) -> Vec<Result<Files>> {
    let mut prefixes: Vec<_> = streams.iter().flat_map(|stream| stream.filter.prefixes()).collect();
    prefixes.sort_unstable();
    prefixes.dedup_by(|longer, shorter| longer.starts_with(*shorter));
    let is_wanted =
        |entry: &Entry| streams.iter().any(|stream| stream.filter.takes(entry)) && !config.is_backup(&entry.key);
    let listings: Vec<_> = prefixes.iter().map(|prefix| under(store, prefix, is_wanted)).collect();
    let mut listings = stream::iter(listings).buffered(LISTINGS_AT_ONCE).zip(stream::iter(&prefixes));
    let (mut all, mut failures) = (Files::new(), vec![None; streams.len()]);
    while failures.iter().any(Option::is_none)
        && let Some((listing, prefix)) = listings.next().await
    {
        match listing {
            Ok(files) => all.extend(files),
            Err(error) => {
                let needs_it = |stream: &Stream| stream.filter.prefixes().iter().any(|own| own.starts_with(prefix));
                let affected = streams.iter().zip(&mut failures).filter(|(stream, _)| needs_it(stream));
                affected.for_each(|(_, failure)| *failure = Some(error.clone()));
            }
        }
    }
    all.sort_unstable_by(|a, b| (a.modified, &a.key).cmp(&(b.modified, &b.key)));
    let own = |stream: &Stream| all.iter().filter(|entry| stream.filter.takes(entry)).cloned().collect();
    streams.iter().zip(failures).map(|(stream, failure)| failure.map_or_else(|| Ok(own(stream)), Err)).collect()
}

pub async fn under(store: &dyn Store, prefix: &str, is_wanted: impl Fn(&Entry) -> bool) -> Result<Files> {
    let (mut listing, mut files) = (Listing::new(store, prefix), Vec::new());
    while let Some(entries) = listing.next_entries().await? {
        files.extend(entries.into_iter().filter(&is_wanted).map(Arc::new));
    }
    Ok(files)
}

/// Shards and saved states depend on this, so it must never change.
pub fn hash(text: &str) -> u64 {
    digest(&SHA256, text.as_bytes()).as_ref().first_chunk().map_or(0, |start| u64::from_be_bytes(*start))
}

/// In microseconds.
pub fn time(entry: &Entry) -> i64 {
    entry.modified.unwrap_or_default().timestamp_micros()
}

pub fn timestamp(entry: &Entry) -> String {
    entry.modified.unwrap_or_default().to_rfc3339_opts(chrono::SecondsFormat::Micros, true)
}

/// The generation or, where a store has none, the time.
pub fn version(entry: &Entry) -> u64 {
    entry.generation.unwrap_or(time(entry) as u64)
}
