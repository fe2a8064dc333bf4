//! Which objects are a stream's files, and what their names say.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use percent_encoding::percent_decode_str;
use regex::Regex;

use super::glob;
use super::version::hash;
use crate::error::Result;
use crate::protocol::settings::Settings;
use crate::store::Entry;

/// How Hive, Spark and the destination name the folder of rows without a value.
const NO_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

#[derive(Clone, Copy)]
pub struct Shard {
    pub index: u64,
    pub count: u64,
}

pub struct Filter {
    /// Each with the text that all its matches start with.
    globs: Vec<(Regex, String)>,
    prefix: String,
    names: BTreeSet<String>,
    regex: Option<Regex>,
    partitions: BTreeMap<String, BTreeSet<String>>,
    start: Option<DateTime<Utc>>,
    shard: Shard,
}

impl Filter {
    pub fn new(settings: &Settings, start: Option<DateTime<Utc>>, shard: Shard) -> Result<Self> {
        let texts = |name| {
            let mut texts = settings.texts(name)?.unwrap_or_default();
            let is_given = !texts.is_empty();
            texts.retain(|text| !text.trim().is_empty());
            // An unset variable in a template must not come to mean the whole bucket.
            match is_given && texts.is_empty() {
                true => Err(settings.invalid(name, "has only blanks. Fill it in, or leave it out")),
                false => Ok(texts.into_iter()),
            }
        };
        let glob = |text: String| match glob::compile(text.trim()) {
            Some(regex) => Ok((regex, glob::prefix(text.trim()).into())),
            None => Err(settings.invalid("globs", format!("has `{text}`, whose `[…]` or `{{…}}` is not well formed"))),
        };
        let regex = |text: &str| {
            // It is first compiled alone, so that an unbalanced bracket cannot reach past the anchors.
            Regex::new(text).and_then(|_| Regex::new(&format!("^(?:{text})$"))).map_err(|error| {
                let error = error.to_string();
                settings
                    .invalid("path_regex", format!("is no regular expression ({})", error.lines().last().unwrap_or("")))
            })
        };
        let mut partitions = BTreeMap::<_, BTreeSet<_>>::new();
        for wanted in texts("read_partitions")? {
            for segment in wanted.trim().trim_matches('/').split('/') {
                let problem = || settings.invalid("read_partitions", "must list folders such as `month=1`");
                let (key, value) = partition(segment).ok_or_else(problem)?;
                partitions.entry(key.into_owned()).or_default().insert(value.into_owned());
            }
        }
        Ok(Self {
            globs: texts("globs")?.map(glob).collect::<Result<_>>()?,
            prefix: settings.text("legacy_prefix")?.unwrap_or_default().into(),
            names: texts("object_names")?.collect(),
            regex: settings.text("path_regex")?.map(regex).transpose()?,
            partitions,
            start,
            shard,
        })
    }

    /// Every file starts with one of these.
    pub fn prefixes(&self) -> Vec<&str> {
        let prefixes: Vec<&str> = match (&self.names, &self.globs[..]) {
            (names, _) if !names.is_empty() => names.iter().map(String::as_str).collect(),
            (_, []) => vec![""],
            (_, globs) => globs.iter().map(|(_, prefix)| prefix.as_str()).collect(),
        };
        let narrow = |prefix| match prefix {
            _ if self.prefix.starts_with(prefix) => Some(self.prefix.as_str()),
            _ => Some(prefix).filter(|prefix: &&str| prefix.starts_with(&self.prefix)),
        };
        prefixes.into_iter().filter_map(narrow).collect()
    }

    pub fn takes(&self, entry: &Entry) -> bool {
        let is_recent = self.start.is_none_or(|start| entry.modified.is_none_or(|modified| modified >= start));
        entry.size > 0 && is_recent && self.takes_name(&entry.key)
    }

    pub fn takes_name(&self, key: &str) -> bool {
        let has_partition = |(name, values): (&String, &BTreeSet<String>)| {
            segments(key).any(|(key, value)| key == *name && values.contains(&*value))
        };
        !matches!(key.rsplit('/').next(), Some("" | "_SUCCESS"))
            && key.starts_with(&self.prefix)
            && (self.globs.is_empty() || self.globs.iter().any(|(glob, _)| glob.is_match(key)))
            && (self.names.is_empty() || self.names.contains(key))
            && self.regex.as_ref().is_none_or(|regex| regex.is_match(key))
            && self.partitions.iter().all(has_partition)
    }

    /// This is no part of `takes`, since all shards must discover the same schema.
    pub fn is_in_shard(&self, entry: &Entry) -> bool {
        self.shard.count == 1 || hash(&entry.key) % self.shard.count == self.shard.index
    }
}

fn partition(segment: &str) -> Option<(Cow<'_, str>, Cow<'_, str>)> {
    let decode = |text| percent_decode_str(text).decode_utf8().unwrap_or(Cow::Borrowed(text));
    segment.split_once('=').filter(|(key, _)| !key.is_empty()).map(|(key, value)| (decode(key), decode(value)))
}

fn segments(key: &str) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    key.rsplit_once('/').into_iter().flat_map(|(folders, _)| folders.split('/')).filter_map(partition)
}

/// The `key=value` folders of an object.
pub fn partitions(key: &str) -> impl Iterator<Item = (String, Option<String>)> {
    segments(key).map(|(key, value)| (key.into_owned(), (value != NO_PARTITION).then(|| value.into_owned())))
}
