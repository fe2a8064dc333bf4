//! One page of a listing. <https://cloud.google.com/storage/docs/xml-api/get-bucket-list>

use chrono::DateTime;
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::client::Client;
use super::request::{Operation, Request};
use crate::error::Error;
use crate::store::error::Result;
use crate::store::interface::{Entry, Page};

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

pub async fn list(client: &Client, prefix: &str, page: Option<&str>) -> Result<Page> {
    // XML cannot carry every key, so they are asked for encoded.
    let mut request =
        Request::new(Operation::List, "").query("list-type", 2).query("encoding-type", "url").query("prefix", prefix);
    if let Some(page) = page {
        request = request.query("continuation-token", page);
    }
    let listed: Listed = client.fetch_xml(&request).await?;
    let decode = |key: String| match listed.encoding_type {
        Some(_) => percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned(),
        None => key,
    };
    let next = listed.next_continuation_token.filter(|token| !token.is_empty());
    if listed.is_truncated && next.is_none() {
        return Err(Error::config(
            "The server cut a listing short and gave no way to continue it. Check the endpoint.",
        )
        .into());
    }
    let entry = |Content { key, size, last_modified, generation, e_tag }| {
        let modified = last_modified.and_then(|time| Some(DateTime::parse_from_rfc3339(&time).ok()?.to_utc()));
        Entry { key: decode(key), size, modified, generation, etag: e_tag }
    };
    Ok(Page { entries: listed.contents.into_iter().map(entry).collect(), next })
}
