//! The configured catalog, and how messages name its streams.

use std::fmt;
use std::path::Path;

use hashbrown::HashMap;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::machine;
use crate::memory::MIB;

/// Reading a catalog takes over twice its size in memory.
const MAX_SIZE: usize = 128 * MIB;
const SHARE_OF_MEMORY: usize = 5;

#[derive(Debug, Deserialize)]
pub struct Catalog {
    pub streams: Vec<ConfiguredStream>,
}

#[derive(Debug, Default, Deserialize)]
pub struct ConfiguredStream {
    pub stream: Stream,
    pub sync_mode: Option<SyncMode>,
    pub destination_sync_mode: Option<DestinationSyncMode>,
    /// Only tables read these two, so no other connector refuses a catalog for their form.
    pub primary_key: Option<Value>,
    pub cursor_field: Option<Value>,
    pub generation_id: Option<i64>,
    pub minimum_generation_id: Option<i64>,
    pub sync_id: Option<i64>,
    pub include_files: Option<bool>,
}

#[derive(Debug, Default, Deserialize)]
pub struct Stream {
    pub name: String,
    pub namespace: Option<String>,
    pub json_schema: Option<Box<RawValue>>,
    pub supported_sync_modes: Option<Vec<SyncMode>>,
    pub is_resumable: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SyncMode {
    FullRefresh,
    Incremental,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DestinationSyncMode {
    #[serde(alias = "update", alias = "soft_delete")]
    Append,
    Overwrite,
    AppendDedup,
    OverwriteDedup,
}

/// A stream's name. No namespace and an empty one are the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct StreamName {
    pub namespace: String,
    pub name: String,
}

/// A stream's name as messages spell it.
#[derive(Debug, Deserialize)]
pub struct Descriptor {
    pub name: String,
    pub namespace: Option<String>,
}

/// Finds a stream's place in the catalog.
pub struct StreamIndex(HashMap<Box<[u8]>, Vec<(String, usize)>>);

impl Catalog {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&Self::read_text(path)?, path)
    }

    pub fn read_text(path: &Path) -> Result<String> {
        let size = path.metadata().map_or(0, |file| file.len() as usize);
        Self::check_size(
            size,
            &format!("The catalog file {}", path.display()),
            "Split its streams among several syncs",
        )?;
        super::read_text(path, "catalog")
    }

    /// `subject` starts the error's first sentence.
    pub fn check_size(size: usize, subject: &str, remedy: &str) -> Result<()> {
        let most = machine::memory_limit().map_or(MAX_SIZE, |limit| MAX_SIZE.min(limit / SHARE_OF_MEMORY));
        if size > most {
            return Err(Error::config(format!(
                "{subject} is larger than {} MiB. The limit is 128 MiB, or a fifth of the container's memory. {remedy}.",
                most / MIB
            )));
        }
        Ok(())
    }

    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let shape = r#"It must be a configured catalog: {"streams":[{"stream":{"name":…,"json_schema":…},"destination_sync_mode":…}]}."#;
        let catalog: Self = super::parse_json(text, path, "catalog", shape)?;
        if catalog.streams.is_empty() {
            return Err(Error::config("The catalog has no streams. Select at least one."));
        }
        Ok(catalog)
    }
}

impl ConfiguredStream {
    pub fn overwrites(&self) -> bool {
        matches!(self.destination_sync_mode, Some(DestinationSyncMode::Overwrite | DestinationSyncMode::OverwriteDedup))
    }

    /// Whether it asks for one row for each key.
    pub fn deduplicates(&self) -> bool {
        matches!(
            self.destination_sync_mode,
            Some(DestinationSyncMode::AppendDedup | DestinationSyncMode::OverwriteDedup)
        )
    }

    /// PyAirbyte sends the ids 1, 1, 1 on every run.
    pub fn has_pyairbyte_ids(&self) -> bool {
        [self.generation_id, self.minimum_generation_id, self.sync_id] == [Some(1); 3]
    }
}

impl Stream {
    pub fn full_name(&self) -> StreamName {
        StreamName { namespace: self.namespace.clone().unwrap_or_default(), name: self.name.clone() }
    }
}

impl StreamName {
    pub fn namespace_if_any(&self) -> Option<&str> {
        Some(self.namespace.as_str()).filter(|namespace| !namespace.is_empty())
    }
}

impl fmt::Display for StreamName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() { f.write_str(&self.name) } else { write!(f, "{}.{}", self.namespace, self.name) }
    }
}

impl StreamIndex {
    pub fn new(catalog: &Catalog) -> Result<Self> {
        let mut by_name = HashMap::<Box<[u8]>, Vec<(String, usize)>>::new();
        for (index, configured) in catalog.streams.iter().enumerate() {
            let stream = configured.stream.full_name();
            let namesakes = by_name.entry(stream.name.as_bytes().into()).or_default();
            if namesakes.iter().any(|(namespace, _)| *namespace == stream.namespace) {
                return Err(Error::config(format!("The catalog lists stream `{stream}` twice. Remove one of them.")));
            }
            namesakes.push((stream.namespace, index));
        }
        Ok(Self(by_name))
    }

    /// PyAirbyte leaves namespaces out, so a bare name finds the only stream that has it.
    #[inline]
    pub fn find(&self, namespace: &[u8], name: &[u8]) -> Option<usize> {
        match self.0.get(name)?.as_slice() {
            [(_, only)] if namespace.is_empty() => Some(*only),
            namesakes => namesakes.iter().find(|(known, _)| known.as_bytes() == namespace).map(|(_, index)| *index),
        }
    }

    pub fn find_described(&self, descriptor: &Descriptor) -> Option<usize> {
        self.find(descriptor.namespace.as_deref().unwrap_or_default().as_bytes(), descriptor.name.as_bytes())
    }
}
