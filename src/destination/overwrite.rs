//! Deletes what an overwrite replaces. `decide` is the only place that says an object may go.

use futures_util::{StreamExt, TryStreamExt, stream};

use super::ending::Clearing;
use super::job::Job;
use super::key::Fit;
use crate::error::Result;
use crate::protocol::output;
use crate::store::{Listing, Metadata};

pub const GENERATION_TAG: &str = "ab-generation-id";
pub const STREAM_TAG: &str = "ab-stream";
pub const MODE_TAG: &str = "ab-mode";
const PARALLEL_REQUESTS: usize = 32;

/// An object under the stream's prefix that this run did not write.
#[derive(Clone, Copy, Debug)]
struct Found {
    fit: Fit,
    owner: Owner,
    generation: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Owner {
    ThisStream,
    /// No tag says whose it is, and no other stream's templates fit it.
    Untagged,
    MaybeAnother,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fate {
    Delete,
    Keep,
    /// Kept, though a reader of the folder may take it for the stream's.
    NotOurs,
    /// Kept, since it may belong to another connection.
    Newer,
}

fn decide(clearing: Clearing, object: Found) -> Fate {
    match (object.fit, object.owner) {
        (Fit::Fits, Owner::ThisStream | Owner::Untagged) | (Fit::InFolder, Owner::ThisStream) => match clearing {
            Clearing::OlderGenerations { current, .. } if object.generation > current => Fate::Newer,
            Clearing::OlderGenerations { minimum, .. } if object.generation < minimum => Fate::Delete,
            Clearing::Everything | Clearing::EverythingIfAppended => Fate::Delete,
            _ => Fate::Keep,
        },
        (Fit::Fits | Fit::History, _) => Fate::NotOurs,
        (Fit::InFolder | Fit::Foreign, _) => Fate::Keep,
    }
}

/// Call it only once all of the stream's new objects are stored. Returns how many objects it deleted.
pub async fn clear(job: &Job, index: usize, clearing: Clearing) -> Result<usize> {
    let stream = &job.streams[index];
    let withhold = || {
        output::warn(&format!(
            "Stream `{}` overwrites, but had no records and no sign of being cleared or empty, so its objects were kept. \
             If it is empty now, delete them by hand.",
            stream.name
        ));
        Ok(0)
    };
    match clearing {
        Clearing::Nothing => return Ok(0),
        Clearing::Withheld => return withhold(),
        _ => {}
    }
    let (mut doomed, mut not_ours, mut newer, mut was_appended) = (Vec::new(), 0, 0, false);
    let mut listing = Listing::new(job.store(), stream.keys.prefix());
    while let Some(mut keys) = listing.next_keys().await? {
        keys.retain(|key| !job.names.was_written(key));
        let mut examined = stream::iter(keys).map(|key| examine(job, index, key)).buffer_unordered(PARALLEL_REQUESTS);
        while let Some(examined) = examined.try_next().await? {
            let Some((key, object, appended)) = examined else { continue };
            match decide(clearing, object) {
                Fate::Delete => {
                    doomed.push(key);
                    was_appended |= appended;
                }
                Fate::Keep => {}
                Fate::NotOurs => not_ours += 1,
                Fate::Newer => newer += 1,
            }
        }
    }
    if clearing == Clearing::EverythingIfAppended && !was_appended {
        return withhold();
    }
    let place = job.store().locate(stream.keys.common_folder());
    if not_ours > 0 {
        output::warn(&format!(
            "The overwrite of stream `{}` left {not_ours} object(s) under {place} that have another format, lie in another \
             sync's folder or may belong to another stream. Delete them by hand if they are stale.",
            stream.name
        ));
    }
    if newer > 0 {
        output::warn(&format!(
            "The overwrite of stream `{}` left {newer} object(s) under {place} of a later generation than this sync's. They \
             may belong to another or an earlier connection; delete them by hand if they are stale.",
            stream.name
        ));
    }
    let count = doomed.len();
    stream::iter(doomed)
        .map(Ok)
        .try_for_each_concurrent(PARALLEL_REQUESTS, |key| async move { job.store().delete(&key).await })
        .await?;
    Ok(count)
}

/// The object and whether it is tagged as appended; `None` if it has gone.
async fn examine(job: &Job, index: usize, key: String) -> Result<Option<(String, Found, bool)>> {
    let stream = &job.streams[index];
    let fit = match stream.keys.fit(&key) {
        Fit::InFolder if !stream.takes_files => Fit::Foreign,
        fit => fit,
    };
    let mut tags = Metadata::new();
    if matches!(fit, Fit::Fits | Fit::InFolder) {
        let Some(object) = job.store().head(&key).await? else { return Ok(None) };
        tags = object.metadata;
    }
    let fits_another =
        || job.streams.iter().enumerate().any(|(other, stream)| other != index && stream.keys.fit(&key) == Fit::Fits);
    let owner = match tags.get(STREAM_TAG) {
        tag @ Some(_) if tag == stream.attributes.metadata.get(STREAM_TAG) => Owner::ThisStream,
        None if fit == Fit::Fits && !fits_another() => Owner::Untagged,
        _ => Owner::MaybeAnother,
    };
    let generation = tags.get(GENERATION_TAG).and_then(|id| id.parse().ok()).unwrap_or(0);
    let appended = tags.get(MODE_TAG).is_some_and(|mode| mode == "append");
    Ok(Some((key, Found { fit, owner, generation }, appended)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_streams_own_older_objects_are_deleted() {
        let mut deleted = Vec::new();
        for fit in [Fit::Fits, Fit::History, Fit::InFolder, Fit::Foreign] {
            for owner in [Owner::ThisStream, Owner::Untagged, Owner::MaybeAnother] {
                for generation in 4..=6 {
                    let object = Found { fit, owner, generation };
                    assert_ne!(decide(Clearing::Nothing, object), Fate::Delete);
                    assert_ne!(decide(Clearing::Withheld, object), Fate::Delete);
                    if decide(Clearing::OlderGenerations { current: 5, minimum: 5 }, object) == Fate::Delete {
                        deleted.push((fit, owner, generation));
                    }
                }
            }
        }
        assert_eq!(
            deleted,
            [(Fit::Fits, Owner::ThisStream, 4), (Fit::Fits, Owner::Untagged, 4), (Fit::InFolder, Owner::ThisStream, 4)]
        );
    }
}
