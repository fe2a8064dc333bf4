//! The one path that every request takes: build, authorise, send, watch for stalls, and try again.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::StreamExt;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::HeaderMap;
use reqwest::{Method, Url};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::endpoint::may_receive_tokens;
use super::refusal::{self, ErrorBody, causes};
use super::retry::Retry;
use super::sign::{AWS, Dialect, GOOGLE, Signer};
use super::token::Tokens;
use super::{Bucket, Credential, RetryPolicy};
use crate::error::{Error, Result};
use crate::store::{Attributes, Entry, Metadata, ObjectInfo, Payload, UploadId};

/// GCS checks the signature against the path as it was sent, and fails on other characters that are left bare.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const ENCODED_IN_PATH: &AsciiSet = &ENCODED.remove(b'/');
const MAX_KEY_BYTES: usize = 1024;
/// The most memory that a reply gets on the word of its length.
const MAX_RESERVED: u64 = 8 << 20;
const MAX_TOKEN_RENEWALS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Put,
    StartUpload,
    PutPart,
    CompleteUpload,
    AbortUpload,
    List,
    Head,
    Get,
    Copy,
    Delete,
}

pub struct Request<'a> {
    pub operation: Operation,
    pub key: &'a str,
    query: BTreeMap<&'static str, String>,
    attributes: Option<&'a Attributes>,
    body: Option<&'a Payload>,
    md5: Option<String>,
    range: Option<Range<u64>>,
    etag: Option<&'a str>,
    /// The object that is deleted or copied, which must still be this version.
    version: Option<&'a Entry>,
}

pub struct Reply {
    pub status: u16,
    headers: HeaderMap,
    pub body: Bytes,
}

pub struct Client {
    http: reqwest::Client,
    pub bucket: Bucket,
    login: Login,
    policy: RetryPolicy,
    /// One for each request in flight. A request that waits to try again holds none.
    pub slots: Semaphore,
    pub bytes_sent: Arc<AtomicU64>,
}

/// How far an attempt has come.
struct Progress {
    at: Instant,
    /// When the last of the body went. The wait for a slow refusal must count against the retries.
    sent_at: Instant,
    /// Why the body broke off.
    failure: Option<Error>,
}

enum Login {
    Hmac { access_id: String, secret: SecretString },
    Bearer(Tokens),
}

pub fn encode_path(key: &str) -> impl std::fmt::Display {
    utf8_percent_encode(key, ENCODED_IN_PATH)
}

impl Operation {
    /// The method, what it does, and the permission that it needs.
    pub fn facts(self) -> (Method, &'static str, &'static str) {
        match self {
            Self::Put => (Method::PUT, "store an object", "storage.objects.create"),
            Self::StartUpload => {
                (Method::POST, "start an upload", "storage.multipartUploads.create and storage.objects.create")
            }
            Self::PutPart => {
                (Method::PUT, "upload a part", "storage.multipartUploads.create and storage.objects.create")
            }
            Self::CompleteUpload => {
                (Method::POST, "complete an upload", "storage.multipartUploads.create and storage.objects.create")
            }
            Self::AbortUpload => (Method::DELETE, "abort an upload", "storage.multipartUploads.abort"),
            Self::List => (Method::GET, "list objects", "storage.objects.list"),
            Self::Head => (Method::HEAD, "read an object's metadata", "storage.objects.get"),
            Self::Get => (Method::GET, "read an object", "storage.objects.get"),
            Self::Copy => (Method::PUT, "copy an object", "storage.objects.get and storage.objects.create"),
            Self::Delete => (Method::DELETE, "delete an object", "storage.objects.delete"),
        }
    }
}

impl<'a> Request<'a> {
    pub fn new(operation: Operation, key: &'a str) -> Self {
        Self {
            operation,
            key,
            query: BTreeMap::new(),
            attributes: None,
            body: None,
            md5: None,
            range: None,
            etag: None,
            version: None,
        }
    }

    pub fn of_upload(operation: Operation, upload: &'a UploadId) -> Self {
        Self::new(operation, &upload.key).query("uploadId", &upload.id)
    }

    pub fn query(mut self, name: &'static str, value: impl ToString) -> Self {
        self.query.insert(name, value.to_string());
        self
    }

    pub fn attributes(self, attributes: &'a Attributes) -> Self {
        Self { attributes: Some(attributes), ..self }
    }

    pub fn body(self, body: &'a Payload) -> Self {
        Self { body: Some(body), ..self }
    }

    pub fn range(self, range: Range<u64>) -> Self {
        Self { range: Some(range), ..self }
    }

    pub fn if_match(self, etag: Option<&'a str>) -> Self {
        Self { etag, ..self }
    }

    pub fn of_version(self, version: &'a Entry) -> Self {
        Self { version: Some(version), ..self }
    }

    pub async fn with_md5(mut self) -> Result<Self> {
        if let Some(body) = self.body {
            self.md5 = Some(BASE64_STANDARD.encode(body.md5().await?));
        }
        Ok(self)
    }

    pub fn has_md5(&self) -> bool {
        self.md5.is_some()
    }
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn crc32c(&self) -> Option<u32> {
        let mut hashes = self
            .headers
            .get_all("x-goog-hash")
            .iter()
            .filter_map(|line| line.to_str().ok())
            .flat_map(|line| line.split(','));
        let encoded = hashes.find_map(|hash| hash.trim().strip_prefix("crc32c="))?;
        Some(u32::from_be_bytes(BASE64_STANDARD.decode(encoded).ok()?.try_into().ok()?))
    }

    /// What a reply to HEAD, or to a GET of the whole object, says of it.
    pub fn object(&self) -> ObjectInfo {
        let stored = |name: &str| self.header(&format!("x-goog-stored-{name}")).or(self.header(name));
        ObjectInfo {
            size: stored("content-length").and_then(|size| size.parse().ok()).unwrap_or(0),
            crc32c: self.crc32c(),
            etag: self.header("etag").map(String::from),
            is_gzip_encoded: stored("content-encoding").is_some_and(|encoding| encoding.eq_ignore_ascii_case("gzip")),
            metadata: self.metadata(),
        }
    }

    fn metadata(&self) -> Metadata {
        let entries = self.headers.iter().filter_map(|(name, value)| {
            let name = ["x-amz-meta-", "x-goog-meta-"].iter().find_map(|prefix| name.as_str().strip_prefix(prefix))?;
            Some((name.to_owned(), String::from_utf8_lossy(value.as_bytes()).into_owned()))
        });
        entries.collect()
    }

    /// Whether the object or the upload is not there, though the bucket is.
    pub fn is_missing(&self) -> bool {
        self.status == 404 && ErrorBody::of(self).code != "NoSuchBucket"
    }
}

impl Client {
    pub fn new(bucket: Bucket, credential: Credential, policy: RetryPolicy) -> Result<Self> {
        let login = match credential {
            Credential::Hmac { access_id, secret } => Login::Hmac { access_id, secret },
            _ if !may_receive_tokens(&bucket.endpoint) => {
                return Err(Error::config(
                    "Google credentials are sent only to https://*.googleapis.com or to loopback. Change `gcs_endpoint`, or use an HMAC key.",
                ));
            }
            Credential::File(file) => Login::Bearer(Tokens::new(Some(file), None)?),
            Credential::User { file, access_token } => Login::Bearer(Tokens::new(Some(file), access_token)?),
            Credential::ApplicationDefault => Login::Bearer(Tokens::new(None, None)?),
        };
        // One HTTP/2 connection is several times slower than many of HTTP/1.1. A redirect would carry the token along.
        let mut http = reqwest::Client::builder()
            .http1_only()
            .no_gzip()
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("gcs-connector/", env!("CARGO_PKG_VERSION")));
        if bucket.endpoint.scheme() == "http" {
            // An emulator needs no root certificates, and the machine may have none.
            http = http.tls_certs_only([]);
        }
        let http = http.build().map_err(|error| refusal::untrusted(&causes(&error)))?;
        Ok(Self {
            http,
            bucket,
            login,
            policy,
            slots: Semaphore::new(Semaphore::MAX_PERMITS),
            bytes_sent: Arc::default(),
        })
    }

    pub fn retry(&self, request: &Request) -> Retry {
        let Bucket { name, endpoint, .. } = &self.bucket;
        Retry::new(
            format!("{} in GCS bucket `{name}` at {}", request.operation.facts().1, endpoint.authority()),
            self.policy,
        )
    }

    /// The reply if it tells of success, and otherwise the error that explains it.
    pub fn accept(&self, request: &Request, reply: Reply) -> Result<Reply> {
        match reply.status {
            200..300 => Ok(reply),
            _ => Err(refusal::explain(request, &reply, &self.bucket.name, matches!(self.login, Login::Hmac { .. }))),
        }
    }

    pub async fn fetch_xml<T: DeserializeOwned>(&self, request: &Request<'_>) -> Result<T> {
        let mut retry = self.retry(request);
        loop {
            let reply = self.accept(request, self.send(request, &mut retry).await?)?;
            match quick_xml::de::from_reader(&*reply.body) {
                Ok(document) => return Ok(document),
                Err(_) => retry.pause("the reply was not the XML that GCS sends").await?,
            }
        }
    }

    /// Tries until there is a reply that another attempt would not change.
    pub async fn send(&self, request: &Request<'_>, retry: &mut Retry) -> Result<Reply> {
        let url = self.url(request)?;
        let method = request.operation.facts().0;
        let mut renewals = 0;
        loop {
            let queued = Instant::now();
            // Taken before signing, since a signature expires.
            let slot = self.slots.acquire().await;
            retry.excuse(queued.elapsed());
            let mut headers = self.headers(request);
            let mut bearer = None;
            match &self.login {
                Login::Hmac { access_id, secret } => Signer {
                    access_id,
                    secret: secret.expose_secret(),
                    region: &self.bucket.region,
                    dialect: self.dialect(request),
                }
                .sign(method.as_str(), &url, &mut headers, chrono::Utc::now()),
                Login::Bearer(tokens) => match tokens.get(retry.policy.stall).await? {
                    Ok(token) => {
                        headers.insert("authorization".into(), format!("Bearer {}", token.text));
                        bearer = Some((tokens, token));
                    }
                    Err(why) => {
                        drop(slot);
                        retry.pause(&why).await?;
                        continue;
                    }
                },
            }
            let attempt = headers
                .into_iter()
                .fold(self.http.request(method.clone(), url.clone()), |to, (name, value)| to.header(name, value));
            let outcome = self.exchange(attempt, request, retry).await?;
            drop(slot);
            let why = match (outcome, bearer) {
                (Some(Ok(Reply { status: 401, .. })), Some((tokens, token))) if renewals < MAX_TOKEN_RENEWALS => {
                    renewals += 1;
                    tokens.revoke(&token)?;
                    "the token was refused".into()
                }
                (Some(Ok(reply)), _) => match refusal::passing_cause(request, &reply) {
                    Some(why) => why,
                    None => return Ok(reply),
                },
                (Some(Err(error)), _) => match causes(&error.without_url()) {
                    why if why.contains("certificate") => return Err(refusal::untrusted(&why)),
                    why => why,
                },
                (None, _) => {
                    // GCS may take minutes to put a large object together.
                    retry.policy.stall *= 1 + u32::from(request.operation == Operation::CompleteUpload);
                    "it stalled".into()
                }
            };
            retry.pause(&why).await?;
        }
    }

    fn url(&self, request: &Request) -> Result<Url> {
        let key = request.key;
        // URLs fold dot segments away, so such a request would go to another key.
        if key.len() > MAX_KEY_BYTES
            || key.contains(['\r', '\n'])
            || key.split('/').any(|segment| matches!(segment, "." | ".."))
        {
            return Err(Error::config(format!(
                "An object's name is over {MAX_KEY_BYTES} bytes, or has a line break or a `.` or `..` folder, and cannot be used with GCS. Change the path."
            )));
        }
        let mut url = self.bucket.endpoint.clone();
        let slash = if key.is_empty() { "" } else { "/" };
        let path = format!("{}/{}{slash}{}", url.path().trim_end_matches('/'), self.bucket.name, encode_path(key));
        url.set_path(&path);
        let pair = |(name, value): (&&str, &String)| match value.as_str() {
            "" => name.to_string(),
            value => format!("{name}={}", utf8_percent_encode(value, ENCODED)),
        };
        let query = request.query.iter().map(pair).collect::<Vec<_>>().join("&");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        Ok(url)
    }

    /// GCS refuses a mix of the two. It ignores Amazon's headers under a token, and Amazon's preconditions always.
    fn dialect(&self, request: &Request) -> Dialect {
        let has_generation = request.version.is_some_and(|version| version.generation.is_some());
        if matches!(self.login, Login::Hmac { .. }) && !has_generation { AWS } else { GOOGLE }
    }

    fn headers(&self, request: &Request) -> BTreeMap<String, String> {
        let prefix = self.dialect(request).prefix;
        let mut headers = BTreeMap::new();
        headers.extend(request.md5.clone().map(|md5| ("content-md5".into(), md5)));
        if let Some(Attributes { content_type, metadata }) = request.attributes {
            headers.insert("content-type".into(), content_type.to_string());
            headers.extend(metadata.iter().map(|(name, value)| (format!("{prefix}-meta-{name}"), value.clone())));
        }
        if let Some(Entry { key, generation, etag, .. }) = request.version {
            let is_copy = request.operation == Operation::Copy;
            let source = format!("{prefix}-copy-source");
            let precondition = match generation {
                Some(generation) if is_copy => Some((format!("{source}-if-generation-match"), generation.to_string())),
                Some(generation) => Some((format!("{prefix}-if-generation-match"), generation.to_string())),
                // Other stores have no generations, but heed an ETag.
                None => etag
                    .clone()
                    .map(|etag| (if is_copy { format!("{source}-if-match") } else { "if-match".into() }, etag)),
            };
            headers.extend(precondition);
            headers.extend(is_copy.then(|| (source, format!("{}/{}", self.bucket.name, encode_path(key)))));
        }
        headers
    }

    /// One attempt; `None` if it stalled. The outer error is the body's own, which no other attempt would cure.
    async fn exchange(
        &self,
        mut attempt: reqwest::RequestBuilder,
        request: &Request<'_>,
        retry: &mut Retry,
    ) -> Result<Option<reqwest::Result<Reply>>> {
        let began = Instant::now();
        let progress = Arc::new(Mutex::new(Progress { at: began, sent_at: began, failure: None }));
        if matches!(request.operation.facts().0, Method::PUT | Method::POST) {
            // GCS answers 411 without a length, even for an empty body.
            attempt = attempt.header("content-length", request.body.map_or(0, |body| body.checksum.size));
        }
        if let Some(Range { start, end }) = request.range {
            attempt = attempt.header("range", format!("bytes={start}-{}", end - 1));
        }
        if matches!(request.operation, Operation::Get | Operation::Head) {
            // Without this, GCS unpacks a gzip-encoded object and ignores a range. It must stay unsigned.
            attempt = attempt.header("accept-encoding", "gzip");
        }
        if let Some(etag) = request.etag {
            attempt = attempt.header("if-match", etag);
        }
        if let Some(body) = request.body {
            let (progress, bytes_sent) = (progress.clone(), self.bytes_sent.clone());
            attempt = attempt.body(reqwest::Body::wrap_stream(body.slices()?.inspect(move |slice| match slice {
                Ok(slice) => {
                    let (mut progress, now) = (progress.lock(), Instant::now());
                    (progress.at, progress.sent_at) = (now, now);
                    bytes_sent.fetch_add(slice.len() as u64, Relaxed);
                }
                Err(error) => progress.lock().failure = Some(error.clone()),
            })));
        }
        let mut exchange = std::pin::pin!(async {
            let mut response = attempt.send().await?;
            let (status, headers, mut body) =
                (response.status().as_u16(), std::mem::take(response.headers_mut()), Vec::new());
            body.reserve(response.content_length().unwrap_or(0).min(MAX_RESERVED) as usize);
            while let Some(chunk) = response.chunk().await? {
                progress.lock().at = Instant::now();
                body.extend_from_slice(&chunk);
            }
            Ok(Reply { status, headers, body: body.into() })
        });
        let outcome = loop {
            let last = progress.lock().at;
            match tokio::time::timeout_at(last + retry.policy.stall, &mut exchange).await {
                Ok(result) => break Some(result),
                Err(_) if progress.lock().at == last => break None,
                Err(_) => {}
            }
        };
        let mut progress = progress.lock();
        retry.excuse(progress.sent_at - began);
        progress.failure.take().map_or(Ok(outcome), Err)
    }
}
