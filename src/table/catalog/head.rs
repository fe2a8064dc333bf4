//! One version of a table's metadata.

use std::collections::BTreeMap;

use iceberg::spec::{SnapshotReference, TableMetadata};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::{Error, Result};

pub struct Head {
    pub metadata: TableMetadata,
    /// The branches and tags, which the library does not list.
    pub refs: BTreeMap<String, SnapshotReference>,
    /// The URI of its file. A table that is yet to be created has none.
    pub location: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Outline {
    format_version: u8,
    refs: Option<BTreeMap<String, SnapshotReference>>,
}

impl Head {
    pub fn parse(json: &[u8], location: String) -> Result<Self> {
        let refs = refs(json, &location)?;
        let metadata = serde_json::from_slice(json).map_err(|error| unreadable(&location, &error))?;
        Ok(Self { metadata, refs, location: Some(location) })
    }

    /// For metadata that was just stored as `json`.
    pub fn stored(metadata: TableMetadata, json: &[u8], location: String) -> Result<Self> {
        Ok(Self { metadata, refs: refs(json, &location)?, location: Some(location) })
    }

    pub fn property(&self, name: &str) -> Option<&str> {
        self.metadata.properties().get(name).map(String::as_str)
    }

    pub fn number_property(&self, name: &str) -> Option<i64> {
        self.property(name)?.parse().ok()
    }

    /// Whether files may be deleted. A table that shares its files with another turns that off.
    pub fn owns_its_files(&self) -> bool {
        !self.property("gc.enabled").is_some_and(|value| value.eq_ignore_ascii_case("false"))
    }
}

fn refs(json: &[u8], location: &str) -> Result<BTreeMap<String, SnapshotReference>> {
    match serde_json::from_slice(json).map_err(|error| unreadable(location, &error))? {
        Outline { format_version: 2, refs } => Ok(refs.unwrap_or_default()),
        Outline { format_version, .. } => Err(Error::config(format!(
            "The table at {location} has Iceberg's format version {format_version} (v{format_version}), and only version \
             2 can be changed safely. Upgrade a table of version 1 with another engine, or write to another namespace."
        ))),
    }
}

fn unreadable(location: &str, error: &serde_json::Error) -> Error {
    Error::config(format!(
        "{location} is not table metadata that this connector can read: {:.200}. Repair or drop the table.",
        error.to_string()
    ))
}

/// The library lists snapshots in any order, and readers show them in the order of the file.
pub fn to_json(metadata: &TableMetadata) -> Result<Vec<u8>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Place {
        sequence_number: i64,
    }
    let sorted = || {
        let json = serde_json::to_string(metadata)?;
        let mut fields: IndexMap<&str, &RawValue> = serde_json::from_str(&json)?;
        let mut snapshots: Vec<&RawValue> =
            serde_json::from_str(fields.get("snapshots").map_or("[]", |raw| raw.get()))?;
        snapshots.sort_by_cached_key(|raw| serde_json::from_str(raw.get()).map_or(0, |at: Place| at.sequence_number));
        let snapshots = serde_json::value::to_raw_value(&snapshots)?;
        fields.insert("snapshots", &snapshots);
        serde_json::to_vec(&fields)
    };
    sorted().map_err(|error| Error::system(format!("Cannot write a table's metadata: {error}. Please report this.")))
}
