//! Where objects are kept: a bucket, or a folder that stands in for one.

mod checksum;
mod download;
pub mod gcs;
pub mod local;
mod payload;
mod upload;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
pub use checksum::{Checksum, Checksummer};
use chrono::{DateTime, Utc};
pub use download::{ReadAhead, download, read_exactly, replaced};
pub use payload::{FileRange, Guard, Payload, stopped, unreadable};
pub use upload::{LEAST_PART_SIZE, Upload, Uploader};

use crate::error::Result;

pub type Metadata = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct Attributes {
    pub content_type: &'static str,
    /// ASCII only.
    pub metadata: Metadata,
}

#[derive(Clone, Debug)]
pub struct UploadId {
    pub key: String,
    pub id: String,
}

#[derive(Clone, Debug)]
pub struct Part {
    /// From 1.
    pub number: u32,
    pub etag: String,
    pub checksum: Checksum,
}

#[derive(Debug)]
pub struct ObjectInfo {
    pub size: u64,
    /// GCS leaves it out under a customer-managed key.
    pub crc32c: Option<u32>,
    pub etag: Option<String>,
    /// Whether it is stored with `Content-Encoding: gzip`.
    pub is_gzip_encoded: bool,
    pub metadata: Metadata,
}

/// An object as a listing shows it.
#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub size: u64,
    pub modified: Option<DateTime<Utc>>,
    /// Only GCS itself tells it.
    pub generation: Option<u64>,
    /// Opaque. It pins a read to this version.
    pub etag: Option<String>,
}

#[derive(Debug, Default)]
pub struct Page {
    pub entries: Vec<Entry>,
    pub next: Option<String>,
}

/// A write that returns `Ok` is stored and verified. Each call retries by itself.
#[async_trait]
pub trait Store: Send + Sync {
    /// How a person would name the key.
    fn locate(&self, key: &str) -> String;

    async fn put(&self, key: &str, attributes: &Attributes, payload: &Payload) -> Result<()>;

    async fn start_upload(&self, key: &str, attributes: &Attributes) -> Result<UploadId>;

    /// `offset` is where the part starts in the object.
    async fn put_part(&self, upload: &UploadId, number: u32, offset: u64, payload: &Payload) -> Result<Part>;

    async fn complete_upload(&self, upload: &UploadId, parts: &[Part]) -> Result<()>;

    async fn abort_upload(&self, upload: &UploadId) -> Result<()>;

    /// `page` is the `next` of the page before.
    async fn list(&self, prefix: &str, page: Option<&str>) -> Result<Page>;

    async fn head(&self, key: &str) -> Result<Option<ObjectInfo>>;

    /// The stored bytes of a range that is not empty, or fewer if the object ends first; `None` if there is no object.
    /// It fails if the object no longer has this `etag`.
    async fn read(&self, key: &str, etag: Option<&str>, range: Range<u64>) -> Result<Option<Bytes>>;

    /// All the stored bytes, verified; `None` if there is no object with this `etag`.
    async fn read_whole(&self, key: &str, etag: Option<&str>) -> Result<Option<(ObjectInfo, Bytes)>>;

    /// Returns false, and copies nothing, if the object is no longer the version that was listed.
    async fn copy_version(&self, from: &Entry, to: &str) -> Result<bool>;

    /// Returns false, and deletes nothing, if the object is no longer the version that was listed.
    async fn delete_version(&self, entry: &Entry) -> Result<bool>;

    /// An object that is already gone is no error.
    async fn delete(&self, key: &str) -> Result<()>;
}

/// Which store a config names.
pub enum StoreConfig {
    Bucket(Box<gcs::Bucket>, gcs::Credential),
    Folder(PathBuf),
}

impl StoreConfig {
    pub fn open(&self, policy: gcs::RetryPolicy) -> Result<Arc<dyn Store>> {
        Ok(match self {
            Self::Bucket(bucket, credential) => {
                Arc::new(gcs::GcsStore::new((**bucket).clone(), credential.clone(), policy)?)
            }
            Self::Folder(folder) => Arc::new(local::LocalStore::new(folder.clone())),
        })
    }
}

/// Walks every page of a listing.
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

pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes))
}
