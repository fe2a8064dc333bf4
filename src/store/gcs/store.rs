//! The store's operations, as requests to GCS.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use async_trait::async_trait;
use bytes::Bytes;
use quick_xml::escape::escape;
use serde::Deserialize;
use tokio::sync::OnceCell;

use super::client::Client;
use super::credential::Credential;
use super::endpoint::Bucket;
use super::limit::RequestLimit;
use super::listing;
use super::reply::Reply;
use super::request::{Operation, Request, WRITE_ID_TAG};
use super::retry::{Retry, RetryPolicy};
use crate::error::Error;
use crate::store::checksum::{Checksum, Checksummer};
use crate::store::error::{Result, StoreError};
use crate::store::interface::{Attributes, Entry, ObjectInfo, Page, Part, Precondition, Store, UploadId, Version};
use crate::store::payload::Payload;

/// An MD5 of this many bytes takes about as long as the request that finds out whether a CRC32C will do.
const MD5_BYTES_BEFORE_ASKING: u64 = 8 << 20;

pub struct GcsStore {
    client: Client,
    /// Whether replies carry a CRC32C. Where they do not, parts are sent with an MD5, which costs far more.
    reports_crc: AtomicBool,
    speaks_google_dialect: OnceCell<bool>,
    /// The bytes of all objects that went in one request.
    put_bytes: AtomicU64,
}

impl GcsStore {
    pub fn new(bucket: Bucket, credential: Credential, policy: RetryPolicy) -> crate::error::Result<Self> {
        let client = Client::new(bucket, credential, policy)?;
        Ok(Self {
            client,
            reports_crc: AtomicBool::new(true),
            speaks_google_dialect: OnceCell::new(),
            put_bytes: AtomicU64::new(0),
        })
    }

    /// Starts at `least` requests in flight, and allows up to `most` while the link keeps up.
    pub fn with_request_limit(mut self, least: usize, most: usize) -> Self {
        self.client.limit = RequestLimit::new(least, most);
        self
    }

    /// Counts every attempt.
    pub fn bytes_sent(&self) -> u64 {
        self.client.bytes_sent.load(Relaxed)
    }

    /// Whether the server takes HMAC signatures in Google's dialect, as GCS does and S3 servers do not.
    ///
    /// It is asked once, with a read of `key`: a server that refuses a write may hang up before its reason can be read.
    pub async fn speaks_google_dialect(&self, key: &str) -> Result<bool> {
        let ask = async || {
            let read = async |in_google_dialect| {
                self.client
                    .call(&Request::new(Operation::Get, key).range(0..1).in_google_dialect(in_google_dialect))
                    .await
            };
            let is_refused = |reply: &Reply| matches!(reply.status, 400 | 401 | 403 | 501);
            if !self.client.uses_hmac() || !is_refused(&read(true).await?) {
                return Ok(true);
            }
            // The dialect was the cause only if the other one works. GCS, which marks its replies, would ignore that
            // one's preconditions.
            let reply = read(false).await?;
            Ok(is_refused(&reply) || reply.header("x-guploader-uploadid").is_some())
        };
        self.speaks_google_dialect.get_or_try_init(ask).await.copied()
    }

    /// The object under `key`, if there `is_doubt` whether a write took effect and it is that write's.
    async fn find_own(&self, is_doubt: bool, key: &str, write_id: &str) -> Result<Option<ObjectInfo>> {
        let object = if is_doubt { self.head(key).await? } else { None };
        Ok(object.filter(|object| object.metadata.get(WRITE_ID_TAG).is_some_and(|id| id == write_id)))
    }

    /// Sends a put or a copy. Returns the version that it made, and that version's CRC32C if GCS tells it.
    async fn write(&self, request: &Request<'_>, write_id: &str, retry: &mut Retry) -> Result<(Version, Option<u32>)> {
        loop {
            let reply = self.client.send(request, retry).await?;
            // An attempt whose reply was lost makes the next one fail its precondition, or need the right to replace.
            let may_be_own = retry.has_retried() && matches!(reply.status, 403 | 412);
            match self.find_own(may_be_own, request.key, write_id).await {
                Ok(Some(object)) => return Ok((object.version(), object.crc32c)),
                Err(error) if reply.status == 412 => return Err(error),
                _ => {}
            }
            let is_conflict = match request.precondition {
                Precondition::None => false,
                // GCS may check the right to replace an object before it checks the precondition.
                Precondition::Absent if reply.status == 403 => matches!(self.head(request.key).await, Ok(Some(_))),
                Precondition::Absent => reply.status == 412,
                Precondition::Version(_) => reply.status == 412 || reply.is_missing(),
            };
            if is_conflict {
                return Err(StoreError::PreconditionFailed);
            }
            let reply = self.client.accept(request, reply)?;
            if request.operation != Operation::Copy || reply.is_document("CopyObjectResult") {
                return Ok((reply.version(), reply.crc32c()));
            }
            retry.pause("the reply did not confirm the copy").await?;
        }
    }

    async fn complete(&self, upload: &UploadId, parts: &[Part], only_if: Precondition) -> Result<()> {
        let entry = |part: &Part| {
            format!("<Part><PartNumber>{}</PartNumber><ETag>{}</ETag></Part>", part.number, escape(&part.etag))
        };
        let list = format!(
            "<CompleteMultipartUpload>{}</CompleteMultipartUpload>",
            parts.iter().map(entry).collect::<String>()
        );
        let (payload, expected) =
            (Payload::new(vec![list.into()]), Checksum::concat(parts.iter().map(|part| part.checksum)));
        let request = Request::of_upload(Operation::CompleteUpload, upload).body(&payload).only_if(only_if);
        let mut retry = self.client.retry(&request);
        loop {
            let reply = self.client.send(&request, &mut retry).await?;
            // The upload is gone if an attempt whose reply was lost completed it.
            let may_have_completed = (reply.is_missing() || reply.status == 412) && retry.has_retried();
            let crc32c = match self.find_own(may_have_completed, &upload.key, &upload.write_id).await? {
                Some(object) => object.crc32c,
                None if reply.status == 412 => return Err(StoreError::PreconditionFailed),
                None => match self.client.accept(&request, reply)? {
                    reply if reply.is_document("CompleteMultipartUploadResult") => reply.crc32c(),
                    _ => {
                        retry.pause("the reply did not confirm the object").await?;
                        continue;
                    }
                },
            };
            if crc32c.is_none_or(|crc32c| crc32c == expected.crc32c) {
                return Ok(());
            }
            self.delete(&upload.key).await?;
            return Err(Error::transient(
                "GCS stored an object with the wrong checksum, so it was deleted. Run again.",
            )
            .into());
        }
    }

    /// For S3 servers. MinIO ignores a precondition on a copy, but heeds it on an upload whose one part is a copy.
    async fn copy_as_part(&self, from: &str, to: &str, attributes: &Attributes) -> Result<()> {
        #[derive(Deserialize)]
        struct Copied {
            #[serde(rename = "ETag")]
            etag: String,
        }
        let upload = self.start_upload(to, attributes).await?;
        let copy = async {
            let request = Request::of_upload(Operation::PutPart, &upload).query("partNumber", 1);
            let Copied { etag } = self.client.fetch_xml(&request.copying(from, Version::default())).await?;
            // The checksum is compared only where a reply has a CRC32C, and an S3 server's has none.
            self.complete(&upload, &[Part { number: 1, etag, checksum: Checksum::default() }], Precondition::Absent)
                .await
        };
        let copied = copy.await;
        if copied.is_err() {
            self.abort_upload(&upload).await?;
        }
        copied
    }

    async fn remove(&self, request: Request<'_>) -> Result<()> {
        let reply = self.client.call(&request).await?;
        if reply.is_missing() { Ok(()) } else { self.client.accept(&request, reply).map(drop) }
    }

    /// `None` if the object is gone, or is no longer the version that the request names.
    fn unless_changed(&self, request: &Request, reply: Reply) -> Result<Option<Reply>> {
        if reply.is_missing() || reply.status == 412 { Ok(None) } else { self.client.accept(request, reply).map(Some) }
    }

    async fn act_on_version(&self, request: Request<'_>) -> Result<bool> {
        let reply = self.client.call(&request).await?;
        Ok(self.unless_changed(&request, reply)?.is_some())
    }
}

fn new_write_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

#[async_trait]
impl Store for GcsStore {
    fn locate(&self, key: &str) -> String {
        format!("gs://{}/{key}", self.client.bucket.name)
    }

    fn delay(&self) -> Option<String> {
        self.client.delays.longest()
    }

    async fn put(
        &self,
        key: &str,
        attributes: &Attributes,
        payload: &Payload,
        only_if: &Precondition,
    ) -> Result<Version> {
        let size = payload.checksum.size;
        let is_md5_costly =
            !payload.needs_md5 && self.put_bytes.fetch_add(size, Relaxed) + size > MD5_BYTES_BEFORE_ASKING;
        let is_google = (*only_if == Precondition::Absent || is_md5_costly) && self.speaks_google_dialect(key).await?;
        let (mut only_if, mut damaged) = (only_if.clone(), None);
        let mut retry = self.client.retry(&Request::new(Operation::Put, key));
        let attempts = async {
            loop {
                let write_id = new_write_id();
                let request =
                    Request::new(Operation::Put, key).attributes(attributes).write_id(&write_id).body(payload);
                let request = request.only_if(only_if).in_google_dialect(is_google);
                // GCS refuses a body that does not match its checksum, so that a damaged one never becomes visible.
                let request =
                    if is_google && !payload.needs_md5 { request.with_crc32c() } else { request.with_md5().await? };
                let (version, crc32c) = self.write(&request, &write_id, &mut retry).await?;
                if crc32c.is_none_or(|crc32c| crc32c == payload.checksum.crc32c) {
                    return Ok(version);
                }
                only_if = Precondition::Version(damaged.insert(version).clone());
                retry.pause("the stored object has the wrong checksum").await?;
            }
        };
        let stored = attempts.await;
        if let (Err(_), Some(version)) = (&stored, &damaged) {
            self.delete_version(key, version).await?;
        }
        stored
    }

    async fn start_upload(&self, key: &str, attributes: &Attributes) -> Result<UploadId> {
        #[derive(Deserialize)]
        struct Started {
            #[serde(rename = "UploadId")]
            id: String,
        }
        let write_id = new_write_id();
        let request = Request::new(Operation::StartUpload, key).query("uploads", "").attributes(attributes);
        let Started { id } = self.client.fetch_xml(&request.write_id(&write_id)).await?;
        Ok(UploadId { key: key.into(), id, write_id })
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
        self.complete(upload, parts, Precondition::None).await
    }

    async fn copy_if_absent(&self, upload: &UploadId, attributes: &Attributes, to: &str) -> Result<()> {
        if !self.speaks_google_dialect(to).await? {
            return self.copy_as_part(&upload.key, to, attributes).await;
        }
        let request = Request::new(Operation::Copy, to).copying(&upload.key, Version::default());
        let request = request.only_if(Precondition::Absent).in_google_dialect(true);
        self.write(&request, &upload.write_id, &mut self.client.retry(&request)).await.map(drop)
    }

    async fn abort_upload(&self, upload: &UploadId) -> Result<()> {
        self.remove(Request::of_upload(Operation::AbortUpload, upload)).await
    }

    async fn list(&self, prefix: &str, page: Option<&str>) -> Result<Page> {
        listing::list(&self.client, prefix, page).await
    }

    async fn head(&self, key: &str) -> Result<Option<ObjectInfo>> {
        let request = Request::new(Operation::Head, key);
        let reply = self.client.call(&request).await?;
        if reply.is_missing() {
            return Ok(None);
        }
        Ok(Some(self.client.accept(&request, reply)?.object()))
    }

    async fn read(&self, key: &str, version: Option<&Version>, range: Range<u64>) -> Result<Option<Bytes>> {
        let request = Request::new(Operation::Get, key).range(range.clone()).reading(version);
        let reply = self.client.call(&request).await?;
        let within = |body: &Bytes, offset: u64| offset.min(body.len() as u64) as usize;
        match reply.status {
            _ if reply.is_missing() && version.is_none() => Ok(None),
            412 => Err(StoreError::Changed),
            _ if reply.is_missing() || reply.is_other_than(version) => Err(StoreError::Changed),
            416 => Ok(Some(Bytes::new())),
            // A server may ignore the range.
            200 => Ok(Some(reply.body.slice(within(&reply.body, range.start)..within(&reply.body, range.end)))),
            _ => Ok(Some(self.client.accept(&request, reply)?.body)),
        }
    }

    async fn read_whole(&self, key: &str, version: Option<&Version>) -> Result<Option<(ObjectInfo, Bytes)>> {
        let request = Request::new(Operation::Get, key).reading(version);
        let mut retry = self.client.retry(&request);
        loop {
            let reply = self.unless_changed(&request, self.client.send(&request, &mut retry).await?)?;
            let Some(reply) = reply.filter(|reply| !reply.is_other_than(version)) else { return Ok(None) };
            let (object, mut checksummer) = (reply.object(), Checksummer::default());
            checksummer.update(&reply.body);
            if object.crc32c.is_none_or(|crc| crc == checksummer.finish().crc32c) {
                return Ok(Some((object, reply.body)));
            }
            retry.pause("the download does not match its CRC32C").await?;
        }
    }

    async fn copy_version(&self, from: &Entry, to: &str) -> Result<bool> {
        self.act_on_version(Request::new(Operation::Copy, to).copying(&from.key, from.version())).await
    }

    async fn delete_version(&self, key: &str, version: &Version) -> Result<bool> {
        // Not every store that lacks generations heeds an ETag on a delete.
        if version.generation.is_none() && self.head(key).await?.is_none_or(|now| now.etag != version.etag) {
            return Ok(false);
        }
        self.act_on_version(Request::new(Operation::Delete, key).only_if(Precondition::Version(version.clone()))).await
    }

    async fn delete(&self, key: &str) -> Result<()> {
        self.remove(Request::new(Operation::Delete, key)).await
    }
}
