//! The store as table metadata sees it: files have URIs in place of keys.

use std::path::Path;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::destination::services::Services;
use crate::error::{Error, Result};
use crate::store::{self, Attributes, Entry, Listing, Metadata, Payload, Precondition, StoreConfig};

/// How many small requests one step of one table sends at a time.
pub const PARALLEL_REQUESTS: usize = 16;

pub struct Storage {
    pub services: Services,
    /// What comes before a key in its URI.
    root: String,
}

impl Storage {
    pub fn new(config: &StoreConfig, services: Services) -> Result<Self> {
        let root = match config {
            StoreConfig::Bucket(bucket, _) => format!("gs://{}/", bucket.name),
            StoreConfig::Folder(folder) => format!("file://{}/", real_path(folder)?.trim_end_matches('/')),
        };
        Ok(Self { services, root })
    }

    pub fn uri(&self, key: &str) -> String {
        format!("{}{key}", self.root)
    }

    /// The key of a URI, if it lies in this store.
    pub fn key_in_store<'a>(&self, uri: &'a str) -> Option<&'a str> {
        // Hadoop spells a local path `file:/a`, or just `/a`.
        let local = |folder| uri.strip_prefix("file:").unwrap_or(uri).strip_prefix(folder);
        uri.strip_prefix(&self.root).or_else(|| local(self.root.strip_prefix("file://")?))
    }

    pub fn key<'a>(&self, uri: &'a str) -> Result<&'a str> {
        self.key_in_store(uri).ok_or_else(|| {
            let bucket = uri.strip_prefix("gs://").and_then(|path| path.split('/').next());
            let remedy = match bucket {
                Some(bucket) => format!("It lies in the bucket `{bucket}`, so set `gcs_bucket_name` to that"),
                None => "Keep the table and all its files there".into(),
            };
            Error::config(format!("A table uses {uri}, which is not under {}. {remedy}.", self.root))
        })
    }

    pub async fn read(&self, uri: &str) -> Result<Bytes> {
        let found = self.services.store.read_whole(self.key(uri)?, None).await?;
        found.map(|(_, bytes)| bytes).ok_or_else(|| missing(uri))
    }

    pub async fn put(&self, key: &str, bytes: Bytes, only_if: &Precondition) -> store::Result<()> {
        let payload = Payload::new(vec![bytes]);
        self.services.store.put(key, &attributes(key), &payload, only_if).await.map(drop)
    }

    pub async fn list(&self, prefix: &str, is_wanted: impl Fn(&Entry) -> bool) -> Result<Vec<Entry>> {
        let (mut listing, mut entries) = (Listing::new(&*self.services.store, prefix), Vec::new());
        while let Some(page) = listing.next_entries().await? {
            entries.extend(page.into_iter().filter(&is_wanted));
        }
        Ok(entries)
    }

    pub async fn delete(&self, keys: Vec<String>) -> Result<()> {
        in_parallel(keys.iter().map(|key| async { Ok(self.services.store.delete(key).await?) })).await.map(drop)
    }
}

/// Runs a few of the jobs at a time, and gives their results in order.
pub fn in_parallel<T, F: Future<Output = Result<T>>, I: IntoIterator<Item = F>>(
    jobs: I,
) -> impl Future<Output = Result<Vec<T>>> + use<T, F, I> {
    stream::iter(jobs.into_iter().collect::<Vec<_>>()).buffered(PARALLEL_REQUESTS).try_collect()
}

pub fn attributes(key: &str) -> Attributes {
    let content_type = match key.rsplit('.').next() {
        Some("parquet") => "application/vnd.apache.parquet",
        Some("avro") => "application/avro",
        Some("json") => "application/json",
        _ => "text/plain",
    };
    Attributes { content_type, metadata: Metadata::new() }
}

pub fn missing(uri: &str) -> Error {
    Error::transient(format!(
        "A table needs {uri}, which is not there. Run the sync again. If that fails too, check for a lifecycle rule or a \
         job that deletes the table's files, and restore the file or drop the table."
    ))
}

fn real_path(folder: &Path) -> Result<String> {
    let path = std::fs::create_dir_all(folder).and_then(|()| folder.canonicalize()).map_err(|error| error.to_string());
    let text = path.and_then(|path| path.into_os_string().into_string().map_err(|_| "its path is not UTF-8".into()));
    text.map_err(|why| {
        Error::config(format!("Cannot use {}: {why}. Choose a folder that you may read and write.", folder.display()))
    })
}
