//! States as they are saved. `docs/source.md` gives the format, which every later release must read.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::upstream::UpstreamHistory;
use crate::error::{Error, Result};
use crate::protocol::{output, parse_json, read_text};

const VERSION: u64 = 1;

/// By the name of their stream.
pub type States = HashMap<String, Value>;

pub enum SavedState {
    OwnState(OwnState),
    Upstream(UpstreamHistory),
}

pub struct OwnState {
    /// Sorted.
    pub ids: Vec<u64>,
    pub buckets: Vec<HistoryBucket>,
    /// No file up to this version is known to have been read.
    pub passed_over_until: u64,
    /// That of the full refresh that may resume from this state.
    pub sync_id: Option<i64>,
}

/// Stands for the files after those of the bucket before, up to a time and id. The saved state calls it a fold.
pub struct HistoryBucket {
    pub last: (i64, u64),
    pub count: u64,
    pub sum: u64,
}

/// Large numbers are text, since some programs that pass a state on read numbers as doubles.
#[derive(Serialize, Deserialize)]
struct StateJson {
    version: u64,
    files: String,
    #[serde(rename = "folds")]
    buckets: String,
    passed_over_until: String,
    sync_id: Option<String>,
}

pub fn read_states(path: &Path) -> Result<States> {
    let shape = "It must be a list of the `state` parts of the STATE messages that an earlier sync printed.";
    let text = read_text(path, "state")?;
    if text.trim().is_empty() {
        output::warn(&format!("The state file {} is empty, so no file counts as read.", path.display()));
        return Ok(States::new());
    }
    let saved: Value = parse_json(&text, path, "state", shape)?;
    let messages = match saved {
        Value::Null => Vec::new(),
        Value::Array(messages) => messages,
        Value::Object(_) if saved["type"].is_string() => vec![saved],
        // From before the protocol had a state for each stream.
        Value::Object(by_stream) => return Ok(by_stream.into_iter().collect()),
        _ => vec![saved],
    };
    let entry = |message: &Value| {
        let stream = &message.get("state").unwrap_or(message)["stream"];
        let name = stream["stream_descriptor"]["name"].as_str();
        let unusable = || Error::config(format!("The state file {} cannot be used. {shape}", path.display()));
        Ok((name.ok_or_else(unusable)?.into(), stream["stream_state"].clone()))
    };
    messages.iter().map(entry).collect()
}

impl SavedState {
    pub fn decode(stream: &str, state: &Value) -> Result<Option<Self>> {
        let damaged = || {
            Error::config(format!(
                "The state of stream `{stream}` is damaged or is another connector's. Restore it, or clear it to read every file again."
            ))
        };
        match (state.get("version"), state.get("history")) {
            (Some(version), _) if version.as_u64() > Some(VERSION) => Err(Error::config(format!(
                "The state of stream `{stream}` was written by a newer release of source-gcs. Upgrade to it."
            ))),
            (Some(_), _) => OwnState::decode(state).map(Self::OwnState).map(Some).ok_or_else(damaged),
            (_, Some(history)) => UpstreamHistory::decode(history).map(Self::Upstream).map(Some).ok_or_else(damaged),
            _ if state.is_null() || *state == json!({}) || state.get("__ab_no_cursor_state_message").is_some() => {
                Ok(None)
            }
            _ => Err(damaged()),
        }
    }
}

impl OwnState {
    pub fn encode(&self) -> Value {
        let buckets =
            self.buckets.iter().flat_map(|bucket| [bucket.last.0 as u64, bucket.last.1, bucket.count, bucket.sum]);
        json!(StateJson {
            version: VERSION,
            files: pack(self.ids.iter().copied()),
            buckets: pack(buckets),
            passed_over_until: self.passed_over_until.to_string(),
            sync_id: self.sync_id.map(|id| id.to_string()),
        })
    }

    fn decode(state: &Value) -> Option<Self> {
        let written = StateJson::deserialize(state).ok()?;
        let buckets = unpack(&written.buckets)?;
        let (buckets, []) = buckets.as_chunks() else { return None };
        Some(Self {
            ids: unpack(&written.files).filter(|ids| ids.is_sorted())?,
            buckets: buckets
                .iter()
                .map(|&[time, id, count, sum]| HistoryBucket { last: (time as i64, id), count, sum })
                .collect(),
            passed_over_until: written.passed_over_until.parse().ok()?,
            sync_id: written.sync_id.and_then(|id| id.parse().ok()),
        })
    }
}

fn pack(numbers: impl Iterator<Item = u64>) -> String {
    BASE64_STANDARD.encode(numbers.flat_map(u64::to_be_bytes).collect::<Vec<_>>())
}

fn unpack(text: &str) -> Option<Vec<u64>> {
    let bytes = BASE64_STANDARD.decode(text).ok()?;
    let (numbers, []) = bytes.as_chunks() else { return None };
    Some(numbers.iter().copied().map(u64::from_be_bytes).collect())
}
