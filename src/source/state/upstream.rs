//! The state of Airbyte's own source: the URLs and times of the last 10,000 files.

use chrono::DateTime;
use hashbrown::HashMap;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::status::FileStatus;
use crate::source::listing;
use crate::store::Entry;

const CAPACITY: usize = 10_000;

pub struct UpstreamHistory {
    /// By the object's name.
    times: HashMap<String, i64>,
    /// The oldest entry, if entries before it may have been dropped.
    horizon: Option<(i64, String)>,
}

impl UpstreamHistory {
    pub fn decode(history: &Value) -> Option<Self> {
        let (history, mut times) = (history.as_object()?, HashMap::new());
        for (url, time) in history {
            let time = DateTime::parse_from_rfc3339(time.as_str()?).ok()?.timestamp_micros();
            // A change of login leaves a file under both forms of URL.
            let known = times.entry(object_name(url)).or_insert(time);
            *known = time.max(*known);
        }
        let oldest = times.iter().map(|(name, time)| (*time, name.clone())).min();
        Some(Self { times, horizon: oldest.filter(|_| history.len() >= CAPACITY) })
    }

    pub fn classify(&self, file: &Entry, recent: i64) -> FileStatus {
        let time = listing::time(file);
        let exact = self.times.get(&file.key);
        // Upstream cuts a URL at its first `?`, even one that is part of the name. That entry may be another file's.
        let known = exact.or_else(|| self.times.get(file.key.split_once('?')?.0));
        match (known, &self.horizon) {
            (Some(known), _) if time <= *known => exact.map_or(FileStatus::PassedOver, |_| FileStatus::ReadByUpstream),
            (None, Some((oldest, name))) if (time == *oldest && file.key <= *name) || time < recent.min(*oldest) => {
                FileStatus::PassedOver
            }
            _ => FileStatus::Unread,
        }
    }
}

fn object_name(url: &str) -> String {
    let after_slashes = |text: &str, count: usize| text.splitn(count + 1, '/').last().unwrap_or_default().to_owned();
    match url.split_once("://") {
        Some(("gs", rest)) => after_slashes(rest, 1),
        Some((_, rest)) => {
            let path = after_slashes(rest.split('?').next().unwrap_or(rest), 2);
            percent_decode_str(&path).decode_utf8_lossy().into_owned()
        }
        None => url.into(),
    }
}
