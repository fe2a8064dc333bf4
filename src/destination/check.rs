//! `check` does to two small objects all that `write` will do to real ones.

use std::sync::Arc;
use std::time::Duration;

use super::commit::{STREAM_TAG, Tags};
use super::input::{FileKeys, parse};
use super::plan::{Channels, Config, SyncPlan};
use super::services::Services;
use crate::error::{Error, Result};
use crate::format::{Chunk, Framer, RawId};
use crate::memory::SpillBuffer;
use crate::protocol::catalog::{Catalog, ConfiguredStream};
use crate::store::gcs::RetryPolicy;
use crate::store::{Attributes, Listing};

pub const STREAM: &str = "_connection_check";
/// For the trial, and then for removing what it left. Together they stay under 30 s.
pub const TRIAL_TIME: Duration = Duration::from_secs(20);
pub const CLEANUP_TIME: Duration = Duration::from_secs(7);

pub async fn check(config: &Config) -> Result<()> {
    let mut configured = ConfiguredStream::default();
    configured.stream.name = STREAM.into();
    let plan = SyncPlan::new(config, Catalog { streams: vec![configured] }, Channels::default(), None)?;
    let services = Services::new(config.store.open(RetryPolicy::INTERACTIVE)?, &plan.budget);
    // No template fits this name, so no reader or overwrite takes it for data.
    let key = format!("{}{STREAM}_{}", plan.streams[0].keys.folder(""), uuid::Uuid::new_v4().simple());
    let mut written = Vec::new();
    let timed_out =
        |_| Err(Error::transient("GCS did not answer in time. Check the network, the proxy and `gcs_endpoint`."));
    let trial =
        tokio::time::timeout(TRIAL_TIME, try_out(&plan, &services, &key, &mut written)).await.unwrap_or_else(timed_out);
    let clean_up = async {
        let deleting = futures_util::future::try_join_all(written.iter().map(|key| services.store.delete(key)));
        Ok(tokio::join!(deleting, services.uploader.settle()).0.map(drop)?)
    };
    trial.and(tokio::time::timeout(CLEANUP_TIME, clean_up).await.unwrap_or_else(timed_out))
}

async fn try_out(plan: &SyncPlan, services: &Services, key: &str, written: &mut Vec<String>) -> Result<()> {
    let (store, stream) = (&*services.store, &plan.streams[0]);
    let mut rows = SpillBuffer::new(&services.spill);
    let sample = format!(r#"{{"type":"RECORD","record":{{"stream":"{STREAM}","data":{{"ok":true}}}}}}"#) + "\n";
    rows.push(parse(plan, &FileKeys::default(), sample.as_bytes(), RawId::default()).rows);
    let mut framer = Framer::new(&services.spill);
    let mut bytes = framer
        .add(&stream.encoder, stream.encoder.encode(None, vec![Chunk { bytes: rows.take(), rows: 1, number: 0 }])?)?;
    bytes.push(framer.finish(&stream.encoder)?);

    let attributes = Arc::new(Attributes { content_type: plan.content_type, metadata: Tags::default().write(stream) });
    // An upload that is aborted at once shows that a failed sync can clean up after itself.
    store.abort_upload(&store.start_upload(key, &attributes).await?).await?;
    for (key, in_parts) in [(key.to_owned(), true), (format!("{key}_whole"), false)] {
        let upload = services.uploader.begin(key.clone(), attributes.clone());
        let upload = if stream.keys.has_own_keys() { upload } else { upload.if_absent(stream.keys.base_folder()) };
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
