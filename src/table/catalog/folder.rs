//! Tables that live in the bucket alone: <https://iceberg.apache.org/spec/#file-system-tables>.
//!
//! The current version is the highest `metadata/v<N>.metadata.json`, and a commit creates the next only if it is absent.
//! `metadata/version-hint.text` repeats N for readers that do not list.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{TimeDelta, Utc};
use iceberg::spec::{FormatVersion, Schema, SortOrder, TableMetadataBuilder, UnboundPartitionSpec};
use parking_lot::Mutex;

use super::head::Head;
use super::interface::{Catalog, Change, Outcome, TableName};
use crate::error::{Error, Failure, Result};
use crate::store::{Entry, Precondition, StoreError};
use crate::table::storage::Storage;

/// A version file stays until its successor is this old. A writer that paused could otherwise create it again.
const KEEP_SUPERSEDED: TimeDelta = TimeDelta::days(3);
const MAX_VERSIONS_REMOVED: usize = 1000;

pub struct FolderCatalog {
    storage: Arc<Storage>,
    /// Empty, or ending in `/`.
    bucket_path: String,
    /// The version files that the last listing of each table showed to be old enough to go.
    outdated: Mutex<HashMap<TableName, Vec<String>>>,
}

impl FolderCatalog {
    pub fn new(storage: Arc<Storage>, bucket_path: String) -> Self {
        Self { storage, bucket_path, outdated: Mutex::default() }
    }

    fn folder(&self, TableName { namespace, name }: &TableName) -> String {
        format!("{}{namespace}/{name}", self.bucket_path)
    }

    fn version_key(&self, name: &TableName, number: u64) -> String {
        format!("{}/metadata/v{number}.metadata.json", self.folder(name))
    }

    /// The number and key of the highest version.
    async fn latest(&self, name: &TableName) -> Result<Option<(u64, String)>> {
        let prefix = format!("{}/metadata/v", self.folder(name));
        let entries = self.storage.list(&prefix, |entry| !entry.key[prefix.len()..].contains('/')).await?;
        let mut versions: BTreeMap<u64, Entry> =
            entries.into_iter().filter_map(|entry| Some((version_number(&entry.key)?, entry))).collect();
        let is_old = |entry: &Entry| entry.modified.is_some_and(|time| Utc::now() - time > KEEP_SUPERSEDED);
        let outdated = versions.values().zip(versions.values().skip(1)).filter(|(_, successor)| is_old(successor));
        let outdated = outdated.take(MAX_VERSIONS_REMOVED).map(|(entry, _)| entry.key.clone()).collect();
        self.outdated.lock().insert(name.clone(), outdated);
        Ok(versions.pop_last().map(|(number, entry)| (number, entry.key)))
    }

    async fn read(&self, name: &TableName, key: &str) -> Result<Arc<Head>> {
        let uri = self.storage.uri(key);
        let mut json = self.storage.read(&uri).await?;
        let mut inflated = Vec::new();
        if key.contains(".gz") && flate2::read::MultiGzDecoder::new(&*json).read_to_end(&mut inflated).is_ok() {
            json = inflated.into();
        }
        let (head, folder) = (Head::parse(&json, uri)?, self.folder(name));
        let location = head.metadata.location();
        // A copy still names the files of its original, which upkeep would delete.
        if self.storage.key_in_store(location).map(|key| key.trim_end_matches('/')) != Some(&folder) {
            return Err(Error::config(format!(
                "The table at {} says that it lies at {location}, so it was moved or copied. Iceberg's paths are \
                 absolute: move it back, or write to another path.",
                self.storage.uri(&folder)
            )));
        }
        Ok(head.into())
    }
}

/// Iceberg's Java library may also write a version with gzip.
fn version_number(key: &str) -> Option<u64> {
    let (digits, extension) = key.rsplit('/').next()?.strip_prefix('v')?.split_once('.')?;
    let is_version = matches!(extension, "metadata.json" | "gz.metadata.json" | "metadata.json.gz");
    digits.parse().ok().filter(|_| is_version)
}

fn number_of(head: &Head) -> u64 {
    head.location.as_deref().and_then(version_number).unwrap_or(0)
}

#[async_trait]
impl Catalog for FolderCatalog {
    async fn open(&self, name: &TableName, schema: Schema) -> Result<Arc<Head>> {
        if let Some((_, key)) = self.latest(name).await? {
            return self.read(name, &key).await;
        }
        let (spec, order) = (UnboundPartitionSpec::builder().build(), SortOrder::unsorted_order());
        let location = self.storage.uri(&self.folder(name));
        let builder = TableMetadataBuilder::new(schema, spec, order, location, FormatVersion::V2, HashMap::new())?;
        Ok(Head { metadata: builder.build()?.metadata, refs: BTreeMap::new(), location: None }.into())
    }

    async fn reload(&self, name: &TableName, known: &Arc<Head>) -> Result<Arc<Head>> {
        match self.latest(name).await? {
            Some((number, key)) if number != number_of(known) => self.read(name, &key).await,
            None if known.location.is_some() => {
                Err(Error::transient(format!("Table `{name}` was dropped during the sync. Refresh the stream.")))
            }
            _ => Ok(known.clone()),
        }
    }

    async fn commit(&self, name: &TableName, base: &Head, Change { metadata, json, .. }: Change) -> Outcome {
        match self.latest(name).await {
            Ok(latest) if latest.as_ref().map_or(0, |(number, _)| *number) == number_of(base) => {}
            Ok(_) => return Outcome::Conflict,
            Err(error) => return Outcome::Refused(error),
        }
        let (key, json) = (self.version_key(name, number_of(base) + 1), bytes::Bytes::from(json));
        match self.storage.put(&key, json.clone(), &Precondition::Absent).await {
            Ok(()) => Head::stored(metadata, &json, self.storage.uri(&key))
                .map_or_else(Outcome::Unknown, |head| Outcome::Committed(head.into())),
            Err(StoreError::PreconditionFailed) => Outcome::Conflict,
            Err(error) => match Error::from(error) {
                error if error.failure == Failure::Config => Outcome::Refused(error),
                error => Outcome::Unknown(error),
            },
        }
    }

    async fn announce(&self, name: &TableName, head: &Head) -> Result<()> {
        let (key, mut number) = (format!("{}/metadata/version-hint.text", self.folder(name)), number_of(head));
        while number > 0 {
            let hint = self.storage.services.store.read_whole(&key, None).await?;
            let text = hint.as_ref().and_then(|(_, bytes)| str::from_utf8(bytes).ok()).unwrap_or_default();
            if text.trim().parse().is_ok_and(|hinted: u64| hinted > number) {
                // Either another writer is ahead, or the hint names a version that is not there.
                number = self.latest(name).await?.map_or(0, |(latest, _)| latest);
            }
            // pyiceberg misreads anything but digits, a last line feed included.
            let digits = number.to_string();
            if text == digits {
                break;
            }
            let unchanged = hint.map_or(Precondition::Absent, |(info, _)| Precondition::Version(info.version()));
            match self.storage.put(&key, digits.into(), &unchanged).await {
                Err(StoreError::PreconditionFailed) => {}
                stored => return Ok(stored?),
            }
        }
        Ok(())
    }

    async fn remove_old_versions(&self, name: &TableName) -> Result<()> {
        let outdated = self.outdated.lock().remove(name);
        self.storage.delete(outdated.unwrap_or_default()).await
    }
}
