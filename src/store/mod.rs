//! Where objects are kept: a bucket, or a folder that stands in for one.

pub mod gcs;
pub mod local;
mod upload;

use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;
use crc_fast::{CrcAlgorithm, Digest};
pub use upload::{Upload, Uploader};

use crate::error::Result;

pub type Metadata = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct Attributes {
    pub content_type: &'static str,
    /// ASCII only.
    pub metadata: Metadata,
}

/// What stored bytes are checked against.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fingerprint {
    pub size: u64,
    pub crc32c: u32,
}

/// The body of one request.
pub struct Payload {
    pieces: Vec<Bytes>,
    pub fingerprint: Fingerprint,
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
    pub fingerprint: Fingerprint,
}

#[derive(Debug)]
pub struct ObjectInfo {
    pub size: u64,
    /// GCS leaves it out under a customer-managed key.
    pub crc32c: Option<u32>,
    pub metadata: Metadata,
}

#[derive(Debug, Default)]
pub struct Page {
    pub keys: Vec<String>,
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

    /// An object that is already gone is no error.
    async fn delete(&self, key: &str) -> Result<()>;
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

    pub async fn next_keys(&mut self) -> Result<Option<Vec<String>>> {
        let Some(page) = self.page.take() else { return Ok(None) };
        let Page { keys, next } = self.store.list(self.prefix, page.as_deref()).await?;
        self.page = next.map(Some);
        Ok(Some(keys))
    }
}

impl Payload {
    pub fn new(pieces: Vec<Bytes>) -> Self {
        let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
        pieces.iter().for_each(|piece| digest.update(piece));
        let size = pieces.iter().map(|piece| piece.len() as u64).sum();
        Self { pieces, fingerprint: Fingerprint { size, crc32c: digest.finalize() as u32 } }
    }
}

impl Fingerprint {
    /// That of the parts laid end to end.
    pub fn of_parts(parts: &[Part]) -> Self {
        parts.iter().fold(Self::default(), |front, Part { fingerprint: back, .. }| Self {
            size: front.size + back.size,
            crc32c: crc_fast::checksum_combine(
                CrcAlgorithm::Crc32Iscsi,
                front.crc32c.into(),
                back.crc32c.into(),
                back.size,
            ) as u32,
        })
    }
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes))
}
