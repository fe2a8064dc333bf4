//! `check` does to two small objects all that `write` will do to real ones.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::block;
use super::channel::Channels;
use super::config::Config;
use super::job::Job;
use super::overwrite::STREAM_TAG;
use crate::error::{Error, Result};
use crate::format::{Chunk, Framer};
use crate::memory::SpillBuffer;
use crate::protocol::catalog::{Catalog, ConfiguredStream};
use crate::store::Listing;
use crate::store::gcs::RetryPolicy;

const STREAM: &str = "_connection_check";
/// For the trial, and then for removing what it left. Together they stay under 30 s.
const TRIAL_TIME: Duration = Duration::from_secs(20);
const TIDY_TIME: Duration = Duration::from_secs(7);

pub async fn check(config: &Path, local_dir: Option<PathBuf>) -> Result<()> {
    let config = Config::read(config, local_dir)?;
    let mut configured = ConfiguredStream::default();
    configured.stream.name = STREAM.into();
    let job = Job::new(&config, Catalog { streams: vec![configured] }, Channels::default(), RetryPolicy::INTERACTIVE)?;
    // No template fits this name, so no reader or overwrite takes it for data.
    let key = format!("{}{STREAM}_{}", job.streams[0].keys.folder(""), uuid::Uuid::new_v4().simple());
    let mut written = Vec::new();
    let timed_out =
        |_| Err(Error::transient("GCS did not answer in time. Check the network, the proxy and `gcs_endpoint`."));
    let trial = tokio::time::timeout(TRIAL_TIME, try_out(&job, &key, &mut written)).await.unwrap_or_else(timed_out);
    let tidy = async {
        let deleting = futures_util::future::try_join_all(written.iter().map(|key| job.store().delete(key)));
        Ok(tokio::join!(deleting, job.uploader.settle()).0.map(drop)?)
    };
    trial.and(tokio::time::timeout(TIDY_TIME, tidy).await.unwrap_or_else(timed_out))
}

async fn try_out(job: &Job, key: &str, written: &mut Vec<String>) -> Result<()> {
    let (store, stream) = (job.store(), &job.streams[0]);
    let mut rows = SpillBuffer::new(&job.spill);
    let sample = format!(r#"{{"type":"RECORD","record":{{"stream":"{STREAM}","data":{{"ok":true}}}}}}"#) + "\n";
    rows.push(block::parse(job, sample.as_bytes()).rows);
    let mut framer = Framer::default();
    let mut bytes = framer
        .add(&stream.layout, stream.layout.encode(None, vec![Chunk { bytes: rows.take(), rows: 1, number: 0 }])?)?;
    bytes.push(framer.finish(&stream.layout)?);

    // An upload that is aborted at once shows that a failed sync can clean up after itself.
    store.abort_upload(&store.start_upload(key, &stream.attributes).await?).await?;
    for (key, in_parts) in [(key.to_owned(), true), (format!("{key}_whole"), false)] {
        let upload = job.uploader.begin(key.clone(), stream.attributes.clone());
        let mut upload = if in_parts { upload.in_parts() } else { upload };
        upload.write(bytes.concat().into()).await?;
        written.push(key);
        upload.finish().await?;
    }

    let mut listing = Listing::new(store, key);
    let mut is_listed = false;
    while let Some(keys) = listing.next_keys().await? {
        is_listed |= keys.iter().any(|listed| listed == key);
    }
    let has_tag = store.head(key).await?.is_some_and(|object| object.metadata.contains_key(STREAM_TAG));
    if is_listed && has_tag {
        return Ok(());
    }
    Err(Error::config(
        "The test object was stored, but is not listed or has lost its metadata. Check `gcs_endpoint` and any proxy.",
    ))
}
