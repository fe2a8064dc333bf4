//! What every store offers.

use std::collections::BTreeMap;
use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, Utc};

use super::checksum::Checksum;
use super::error::Result;
use super::payload::Payload;

pub type Metadata = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct Attributes {
    pub content_type: &'static str,
    /// ASCII only.
    pub metadata: Metadata,
}

/// A multipart upload that has been started.
#[derive(Clone, Debug)]
pub struct UploadId {
    pub key: String,
    pub id: String,
    /// A random value that tells the upload's object, and its copies, from any other writer's.
    pub write_id: String,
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
    pub generation: Option<u64>,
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
    /// Opaque.
    pub etag: Option<String>,
}

#[derive(Debug, Default)]
pub struct Page {
    pub entries: Vec<Entry>,
    pub next: Option<String>,
}

/// One version of an object. GCS tells versions apart by generation, and other stores by ETag.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Version {
    pub generation: Option<u64>,
    pub etag: Option<String>,
}

/// What must be under a key for a write to go ahead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Precondition {
    None,
    Absent,
    Version(Version),
}

impl ObjectInfo {
    pub fn version(&self) -> Version {
        Version { generation: self.generation, etag: self.etag.clone() }
    }
}

impl Entry {
    pub fn version(&self) -> Version {
        Version { generation: self.generation, etag: self.etag.clone() }
    }
}

/// A write that returns `Ok` is stored and verified. Each call retries by itself.
#[async_trait]
pub trait Store: Send + Sync {
    /// How a person would name the key.
    fn locate(&self, key: &str) -> String;

    /// What the request that has been failing for longest is waiting for, if any is being retried.
    fn delay(&self) -> Option<String> {
        None
    }

    /// Stores an object in one request, or fails with `PreconditionFailed`.
    async fn put(
        &self,
        key: &str,
        attributes: &Attributes,
        payload: &Payload,
        only_if: &Precondition,
    ) -> Result<Version>;

    async fn start_upload(&self, key: &str, attributes: &Attributes) -> Result<UploadId>;

    /// `offset` is where the part starts in the object.
    async fn put_part(&self, upload: &UploadId, number: u32, offset: u64, payload: &Payload) -> Result<Part>;

    /// Replaces any object under the upload's key: GCS ignores preconditions on multipart uploads.
    async fn complete_upload(&self, upload: &UploadId, parts: &[Part]) -> Result<()>;

    /// Copies a completed upload, which has these attributes, to a key that must be free. Fails with
    /// `PreconditionFailed` if it is not.
    async fn copy_if_absent(&self, upload: &UploadId, attributes: &Attributes, to: &str) -> Result<()>;

    async fn abort_upload(&self, upload: &UploadId) -> Result<()>;

    /// `page` is the `next` of the page before.
    async fn list(&self, prefix: &str, page: Option<&str>) -> Result<Page>;

    async fn head(&self, key: &str) -> Result<Option<ObjectInfo>>;

    /// The stored bytes of a range that is not empty, or fewer if the object ends first; `None` if there is no object.
    /// If a version is given, it fails with `Changed` once that has been replaced or deleted.
    async fn read(&self, key: &str, version: Option<&Version>, range: Range<u64>) -> Result<Option<Bytes>>;

    /// All the stored bytes, verified; `None` if there is no object of this version.
    async fn read_whole(&self, key: &str, version: Option<&Version>) -> Result<Option<(ObjectInfo, Bytes)>>;

    /// Returns false, and copies nothing, if the object is no longer the version that was listed.
    async fn copy_version(&self, from: &Entry, to: &str) -> Result<bool>;

    /// Returns false, and deletes nothing, if the object is no longer this version.
    async fn delete_version(&self, key: &str, version: &Version) -> Result<bool>;

    /// An object that is already gone is no error.
    async fn delete(&self, key: &str) -> Result<()>;
}
