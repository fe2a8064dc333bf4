//! A thin client of the GCS XML API, which is the only one that HMAC keys can use.

mod credential;
mod endpoint;
mod refusal;
mod request;
mod retry;
mod sign;
mod token;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use bytes::Bytes;
use chrono::DateTime;
pub use credential::Credential;
pub use endpoint::Bucket;
use percent_encoding::percent_decode_str;
use quick_xml::escape::escape;
pub use request::encode_path;
pub use retry::RetryPolicy;
use serde::Deserialize;
use tokio::sync::Semaphore;

use self::request::{Client, Operation, Reply, Request};
use super::{Attributes, Checksum, Checksummer, Entry, ObjectInfo, Page, Part, Payload, Store, UploadId, replaced};
use crate::error::{Error, Result};

pub struct GcsStore {
    client: Client,
    /// Whether replies carry a CRC32C. Where they do not, parts are sent with an MD5, which costs far more.
    reports_crc: AtomicBool,
}

impl GcsStore {
    pub fn new(bucket: Bucket, credential: Credential, policy: RetryPolicy) -> Result<Self> {
        Ok(Self { client: Client::new(bucket, credential, policy)?, reports_crc: AtomicBool::new(true) })
    }

    pub fn with_request_limit(mut self, in_flight: usize) -> Self {
        self.client.slots = Semaphore::new(in_flight);
        self
    }

    /// Counts every attempt.
    pub fn bytes_sent(&self) -> u64 {
        self.client.bytes_sent.load(Relaxed)
    }

    /// Whether the object is there with this size and, if GCS tells it, this CRC32C.
    async fn holds(&self, key: &str, expected: Checksum, needs_crc: bool) -> Result<bool> {
        let matches = |object: ObjectInfo| {
            object.size == expected.size && object.crc32c.map_or(!needs_crc, |crc| crc == expected.crc32c)
        };
        Ok(self.head(key).await?.is_some_and(matches))
    }

    async fn remove(&self, request: Request<'_>) -> Result<()> {
        let reply = self.client.send(&request, &mut self.client.retry(&request)).await?;
        if reply.is_missing() { Ok(()) } else { self.client.accept(&request, reply).map(drop) }
    }

    /// `None` if the object is gone, or is no longer the version that the request names.
    fn unless_changed(&self, request: &Request, reply: Reply) -> Result<Option<Reply>> {
        if reply.is_missing() || reply.status == 412 { Ok(None) } else { self.client.accept(request, reply).map(Some) }
    }

    async fn act_on_version(&self, request: Request<'_>) -> Result<bool> {
        let reply = self.client.send(&request, &mut self.client.retry(&request)).await?;
        Ok(self.unless_changed(&request, reply)?.is_some())
    }

    /// Deletes an object whose checksum is not that of the bytes that were sent.
    async fn discard_damaged(&self, key: &str) -> Result<()> {
        self.delete(key).await?;
        Err(Error::transient("GCS stored an object with the wrong checksum, so it was deleted. Run again."))
    }
}

#[async_trait]
impl Store for GcsStore {
    fn locate(&self, key: &str) -> String {
        format!("gs://{}/{key}", self.client.bucket.name)
    }

    async fn put(&self, key: &str, attributes: &Attributes, payload: &Payload) -> Result<()> {
        // With an MD5, GCS refuses a damaged body, and so a damaged object never becomes visible.
        let request = Request::new(Operation::Put, key).attributes(attributes).body(payload).with_md5().await?;
        let mut retry = self.client.retry(&request);
        let reply = self.client.send(&request, &mut retry).await?;
        // An account that may not overwrite is refused when an attempt whose reply was lost had landed.
        if reply.status == 403 && retry.has_retried() && self.holds(key, payload.checksum, true).await.unwrap_or(false)
        {
            return Ok(());
        }
        match self.client.accept(&request, reply)?.crc32c() {
            Some(crc) if crc != payload.checksum.crc32c => self.discard_damaged(key).await,
            _ => Ok(()),
        }
    }

    async fn start_upload(&self, key: &str, attributes: &Attributes) -> Result<UploadId> {
        #[derive(Deserialize)]
        struct Started {
            #[serde(rename = "UploadId")]
            id: String,
        }
        let request = Request::new(Operation::StartUpload, key).query("uploads", "").attributes(attributes);
        let Started { id } = self.client.fetch_xml(&request).await?;
        Ok(UploadId { key: key.into(), id })
    }

    async fn put_part(&self, upload: &UploadId, number: u32, _offset: u64, payload: &Payload) -> Result<Part> {
        let mut request = Request::of_upload(Operation::PutPart, upload).query("partNumber", number).body(payload);
        let mut retry = self.client.retry(&request);
        loop {
            if !self.reports_crc.load(Relaxed) {
                request = request.with_md5().await?;
            }
            let reply = self.client.accept(&request, self.client.send(&request, &mut retry).await?)?;
            let crc = reply.crc32c();
            self.reports_crc.store(crc.is_some(), Relaxed);
            match reply.header("etag") {
                Some(etag) if crc.map_or(request.has_md5(), |crc| crc == payload.checksum.crc32c) => {
                    return Ok(Part { number, etag: etag.into(), checksum: payload.checksum });
                }
                _ => retry.pause("the part could not be verified").await?,
            }
        }
    }

    async fn complete_upload(&self, upload: &UploadId, parts: &[Part]) -> Result<()> {
        let entry = |part: &Part| {
            format!("<Part><PartNumber>{}</PartNumber><ETag>{}</ETag></Part>", part.number, escape(&part.etag))
        };
        let list = format!(
            "<CompleteMultipartUpload>{}</CompleteMultipartUpload>",
            parts.iter().map(entry).collect::<String>()
        );
        let (payload, expected) = (Payload::new(vec![list.into()]), Checksum::of_parts(parts));
        let request = Request::of_upload(Operation::CompleteUpload, upload).body(&payload);
        let mut retry = self.client.retry(&request);
        loop {
            let reply = self.client.send(&request, &mut retry).await?;
            // The upload is gone if an attempt whose reply was lost completed it.
            if reply.is_missing() && retry.has_retried() && self.holds(&upload.key, expected, false).await? {
                return Ok(());
            }
            let reply = self.client.accept(&request, reply)?;
            if memchr::memmem::find(&reply.body, b"</CompleteMultipartUploadResult>").is_none() {
                retry.pause("the reply did not confirm the object").await?;
            } else if reply.crc32c().is_some_and(|crc| crc != expected.crc32c) {
                return self.discard_damaged(&upload.key).await;
            } else {
                return Ok(());
            }
        }
    }

    async fn abort_upload(&self, upload: &UploadId) -> Result<()> {
        self.remove(Request::of_upload(Operation::AbortUpload, upload)).await
    }

    async fn list(&self, prefix: &str, page: Option<&str>) -> Result<Page> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Listed {
            /// Required, so that no other document passes for an empty listing.
            is_truncated: bool,
            next_continuation_token: Option<String>,
            encoding_type: Option<String>,
            #[serde(default)]
            contents: Vec<Content>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Content {
            key: String,
            size: u64,
            last_modified: Option<String>,
            generation: Option<u64>,
            e_tag: Option<String>,
        }
        // XML cannot carry every key, so they are asked for encoded.
        let mut request = Request::new(Operation::List, "")
            .query("list-type", 2)
            .query("encoding-type", "url")
            .query("prefix", prefix);
        if let Some(page) = page {
            request = request.query("continuation-token", page);
        }
        let listed: Listed = self.client.fetch_xml(&request).await?;
        let decode = |key: String| match listed.encoding_type {
            Some(_) => percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned(),
            None => key,
        };
        let next = listed.next_continuation_token.filter(|token| !token.is_empty());
        if listed.is_truncated && next.is_none() {
            return Err(Error::config(
                "The server cut a listing short and gave no way to continue it. Check `gcs_endpoint`.",
            ));
        }
        let entry = |Content { key, size, last_modified, generation, e_tag }| {
            let modified = last_modified.and_then(|time| Some(DateTime::parse_from_rfc3339(&time).ok()?.to_utc()));
            Entry { key: decode(key), size, modified, generation, etag: e_tag }
        };
        Ok(Page { entries: listed.contents.into_iter().map(entry).collect(), next })
    }

    async fn head(&self, key: &str) -> Result<Option<ObjectInfo>> {
        let request = Request::new(Operation::Head, key);
        let reply = self.client.send(&request, &mut self.client.retry(&request)).await?;
        if reply.is_missing() {
            return Ok(None);
        }
        Ok(Some(self.client.accept(&request, reply)?.object()))
    }

    async fn read(&self, key: &str, etag: Option<&str>, range: Range<u64>) -> Result<Option<Bytes>> {
        let request = Request::new(Operation::Get, key).range(range.clone()).if_match(etag);
        let reply = self.client.send(&request, &mut self.client.retry(&request)).await?;
        let within = |body: &Bytes, offset: u64| offset.min(body.len() as u64) as usize;
        match reply.status {
            _ if reply.is_missing() => Ok(None),
            412 => Err(replaced()),
            416 => Ok(Some(Bytes::new())),
            // A server may ignore the range.
            200 => Ok(Some(reply.body.slice(within(&reply.body, range.start)..within(&reply.body, range.end)))),
            _ => Ok(Some(self.client.accept(&request, reply)?.body)),
        }
    }

    async fn read_whole(&self, key: &str, etag: Option<&str>) -> Result<Option<(ObjectInfo, Bytes)>> {
        let request = Request::new(Operation::Get, key).if_match(etag);
        let mut retry = self.client.retry(&request);
        loop {
            let Some(reply) = self.unless_changed(&request, self.client.send(&request, &mut retry).await?)? else {
                return Ok(None);
            };
            let (object, mut checksummer) = (reply.object(), Checksummer::default());
            checksummer.update(&reply.body);
            if object.crc32c.is_none_or(|crc| crc == checksummer.finish().crc32c) {
                return Ok(Some((object, reply.body)));
            }
            retry.pause("the download does not match its CRC32C").await?;
        }
    }

    async fn copy_version(&self, from: &Entry, to: &str) -> Result<bool> {
        self.act_on_version(Request::new(Operation::Copy, to).of_version(from)).await
    }

    async fn delete_version(&self, entry: &Entry) -> Result<bool> {
        // Not every store that lacks generations heeds an ETag on a delete.
        if entry.generation.is_none() && self.head(&entry.key).await?.is_none_or(|now| now.etag != entry.etag) {
            return Ok(false);
        }
        self.act_on_version(Request::new(Operation::Delete, &entry.key).of_version(entry)).await
    }

    async fn delete(&self, key: &str) -> Result<()> {
        self.remove(Request::new(Operation::Delete, key)).await
    }
}
