//! What a request asks for, and the URL and headers that say it.

use std::collections::BTreeMap;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, Url};

use super::endpoint::Bucket;
use super::sign::Dialect;
use crate::error::{Error, Result};
use crate::store::interface::{Attributes, Precondition, UploadId, Version};
use crate::store::payload::Payload;

/// GCS checks the signature against the path as it was sent, and fails on other characters that are left bare.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const ENCODED_IN_PATH: &AsciiSet = &ENCODED.remove(b'/');
/// <https://cloud.google.com/storage/docs/naming-objects>
const MAX_KEY_BYTES: usize = 1024;
/// The metadata by which a writer recognises its own object after a reply was lost.
pub const WRITE_ID_TAG: &str = "write-id";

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
    write_id: Option<&'a str>,
    pub body: Option<&'a Payload>,
    md5: Option<String>,
    crc32c: Option<u32>,
    pub range: Option<Range<u64>>,
    /// The version that a read must find.
    pub etag: Option<&'a str>,
    pub precondition: Precondition,
    /// The key that a copy reads, and the version that it must find.
    source: Option<(&'a str, Version)>,
    /// Whether an HMAC key signs it in Google's dialect, the only one in which GCS heeds a precondition.
    pub wants_google_dialect: bool,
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
            crc32c: None,
            range: None,
            etag: None,
            write_id: None,
            precondition: Precondition::None,
            source: None,
            wants_google_dialect: false,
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

    /// Reads only this version. The generation is preferred, since it is not known that GCS accepts the listed ETag of
    /// a composite or customer-encrypted object in `If-Match`.
    pub fn reading(self, version: Option<&'a Version>) -> Self {
        match version {
            Some(Version { generation: Some(generation), .. }) => self.query("generation", generation),
            _ => Self { etag: version.and_then(|version| version.etag.as_deref()), ..self },
        }
    }

    pub fn write_id(self, write_id: &'a str) -> Self {
        Self { write_id: Some(write_id), ..self }
    }

    pub fn only_if(mut self, precondition: Precondition) -> Self {
        self.wants_google_dialect |= matches!(precondition, Precondition::Version(Version { generation: Some(_), .. }));
        Self { precondition, ..self }
    }

    pub fn copying(mut self, key: &'a str, version: Version) -> Self {
        self.wants_google_dialect |= version.generation.is_some();
        Self { source: Some((key, version)), ..self }
    }

    pub fn in_google_dialect(mut self, is_wanted: bool) -> Self {
        self.wants_google_dialect |= is_wanted;
        self
    }

    pub async fn with_md5(mut self) -> Result<Self> {
        if let Some(body) = self.body {
            self.md5 = Some(BASE64_STANDARD.encode(body.md5().await?));
        }
        Ok(self)
    }

    /// Only GCS checks it, and only in Google's dialect.
    pub fn with_crc32c(self) -> Self {
        Self { crc32c: self.body.map(|body| body.checksum.crc32c), wants_google_dialect: true, ..self }
    }

    pub fn has_md5(&self) -> bool {
        self.md5.is_some()
    }

    pub fn url(&self, bucket: &Bucket) -> Result<Url> {
        let key = self.key;
        // URLs fold dot segments away, so such a request would go to another key.
        if key.len() > MAX_KEY_BYTES
            || key.contains(['\r', '\n'])
            || key.split('/').any(|segment| matches!(segment, "." | ".."))
        {
            return Err(Error::config(format!(
                "An object's name is over {MAX_KEY_BYTES} bytes, or has a line break or a `.` or `..` folder, and cannot be used with GCS. Change the path."
            )));
        }
        let mut url = bucket.endpoint.clone();
        let slash = if key.is_empty() { "" } else { "/" };
        let path = format!("{}/{}{slash}{}", url.path().trim_end_matches('/'), bucket.name, encode_path(key));
        url.set_path(&path);
        let pair = |(name, value): (&&str, &String)| match value.as_str() {
            "" => name.to_string(),
            value => format!("{name}={}", utf8_percent_encode(value, ENCODED)),
        };
        let query = self.query.iter().map(pair).collect::<Vec<_>>().join("&");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        Ok(url)
    }

    /// The headers that are signed.
    pub fn headers(&self, bucket: &Bucket, dialect: Dialect) -> BTreeMap<String, String> {
        let prefix = dialect.prefix;
        let mut headers = BTreeMap::new();
        headers.extend(self.md5.clone().map(|md5| ("content-md5".into(), md5)));
        let hash = |crc32c: u32| format!("crc32c={}", BASE64_STANDARD.encode(crc32c.to_be_bytes()));
        headers.extend(self.crc32c.map(|crc32c| ("x-goog-hash".into(), hash(crc32c))));
        if let Some(Attributes { content_type, metadata }) = self.attributes {
            headers.insert("content-type".into(), content_type.to_string());
            headers.extend(metadata.iter().map(|(name, value)| (format!("{prefix}-meta-{name}"), value.clone())));
        }
        headers.extend(self.write_id.map(|id| (format!("{prefix}-meta-{WRITE_ID_TAG}"), id.into())));
        // GCS heeds only generations, where 0 means absent. S3 servers have none, and heed the standard headers.
        // https://cloud.google.com/storage/docs/xml-api/put-object
        let if_generation = |generation: u64| (format!("{prefix}-if-generation-match"), generation.to_string());
        headers.extend(match &self.precondition {
            Precondition::None => None,
            Precondition::Absent if dialect == Dialect::GOOGLE => Some(if_generation(0)),
            Precondition::Absent => Some(("if-none-match".into(), "*".into())),
            Precondition::Version(Version { generation: Some(generation), .. }) => Some(if_generation(*generation)),
            Precondition::Version(Version { etag, .. }) => etag.clone().map(|etag| ("if-match".into(), etag)),
        });
        if let Some((key, Version { generation, etag })) = &self.source {
            let source = format!("{prefix}-copy-source");
            headers.extend(match generation {
                Some(generation) => Some((format!("{source}-if-generation-match"), generation.to_string())),
                None => etag.clone().map(|etag| (format!("{source}-if-match"), etag)),
            });
            headers.insert(source, format!("{}/{}", bucket.name, encode_path(key)));
        }
        headers
    }
}
