//! A reply, and what its headers and body say.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use reqwest::header::HeaderMap;
use serde::Deserialize;

use crate::store::interface::{Metadata, ObjectInfo, Version};

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// The body of an error reply. Google's front end sends HTML instead, which reads as an empty one.
/// <https://cloud.google.com/storage/docs/xml-api/reference-status>
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct ErrorBody {
    pub code: String,
    pub message: String,
    /// Often holds the real reason.
    pub details: String,
}

impl ErrorBody {
    pub fn of(reply: &Reply) -> Self {
        quick_xml::de::from_reader(&*reply.body).unwrap_or_default()
    }

    /// Leaves out the key, which can hold values from records.
    pub fn quote(&self, status: u16, key: &str) -> String {
        let reason = if self.details.is_empty() { &self.message } else { &self.details };
        let reason = if key.contains('/') { reason.replace(key, "…") } else { reason.clone() };
        let reason: String = reason.trim_end_matches('.').chars().take(400).collect();
        let colon = if reason.is_empty() { "" } else { ": " };
        format!("{}{colon}{reason}", format!("HTTP {status} {}", self.code).trim_end())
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

    pub fn version(&self) -> Version {
        let generation = self.header("x-goog-generation").and_then(|generation| generation.parse().ok());
        Version { generation, etag: self.header("etag").map(String::from) }
    }

    /// Whether it is about another generation than the wanted one, as from an emulator that ignores the request's.
    pub fn is_other_than(&self, wanted: Option<&Version>) -> bool {
        let wanted = wanted.and_then(|version| version.generation);
        wanted.zip(self.version().generation).is_some_and(|(wanted, found)| wanted != found)
    }

    /// Whether the body is this XML document. A server that has already sent status 200 puts an error there instead.
    pub fn is_document(&self, root: &str) -> bool {
        memchr::memmem::find(&self.body, format!("</{root}>").as_bytes()).is_some()
    }

    /// What a reply to HEAD, or to a GET of the whole object, says of it.
    pub fn object(&self) -> ObjectInfo {
        let stored = |name: &str| self.header(&format!("x-goog-stored-{name}")).or(self.header(name));
        let Version { generation, etag } = self.version();
        ObjectInfo {
            size: stored("content-length").and_then(|size| size.parse().ok()).unwrap_or(0),
            crc32c: self.crc32c(),
            generation,
            etag,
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
