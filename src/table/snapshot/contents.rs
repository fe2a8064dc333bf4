//! Reads which files a snapshot consists of: <https://iceberg.apache.org/spec/#manifests>.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use iceberg::spec::{DataContentType, DataFile, FormatVersion, ManifestFile, ManifestList, SchemaRef, Snapshot};
use parking_lot::Mutex;

use crate::error::Result;
use crate::runtime::{compute, stopped};
use crate::table::storage::{Storage, in_parallel};

/// A data file or delete file, with what its manifest knows of it.
#[derive(Clone)]
pub struct TableFile {
    pub file: Arc<DataFile>,
    pub spec_id: i32,
    /// Deletes with this sequence number or a higher one apply to it.
    pub sequence: i64,
    pub file_sequence: i64,
    pub snapshot_id: i64,
}

pub struct Manifest {
    pub schema: SchemaRef,
    /// Those that are live.
    pub files: Vec<TableFile>,
}

#[derive(Default)]
pub struct Contents {
    pub manifests: Vec<(ManifestFile, Arc<Manifest>)>,
}

pub struct ManifestCache {
    storage: Arc<Storage>,
    lists: Mutex<HashMap<String, Vec<ManifestFile>>>,
    manifests: Mutex<HashMap<String, Arc<Manifest>>>,
}

impl TableFile {
    /// A file that no snapshot has yet, and so no delete applies to.
    pub fn new(file: impl Into<Arc<DataFile>>, spec_id: i32) -> Self {
        Self { file: file.into(), spec_id, sequence: i64::MAX, file_sequence: i64::MAX, snapshot_id: 0 }
    }

    pub fn path(&self) -> &str {
        self.file.file_path()
    }

    pub fn is_data(&self) -> bool {
        self.file.content_type() == DataContentType::Data
    }
}

impl Contents {
    pub fn files(&self) -> impl Iterator<Item = &TableFile> {
        self.manifests.iter().flat_map(|(_, manifest)| &manifest.files)
    }
}

impl ManifestCache {
    pub fn new(storage: Arc<Storage>) -> Self {
        Self { storage, lists: Mutex::default(), manifests: Mutex::default() }
    }

    pub async fn contents(&self, snapshot: Option<&Arc<Snapshot>>) -> Result<Contents> {
        let Some(snapshot) = snapshot else { return Ok(Contents::default()) };
        let listed = self.list(snapshot).await?;
        let manifests = in_parallel(listed.iter().map(|listed| self.manifest(listed))).await?;
        let contents = Contents { manifests: listed.into_iter().zip(manifests).collect() };
        self.remember(snapshot.manifest_list(), &contents);
        Ok(contents)
    }

    pub fn remember(&self, list_uri: &str, contents: &Contents) {
        self.lists
            .lock()
            .insert(list_uri.into(), contents.manifests.iter().map(|(listed, _)| listed.clone()).collect());
        let by_path =
            contents.manifests.iter().map(|(listed, manifest)| (listed.manifest_path.clone(), manifest.clone()));
        self.manifests.lock().extend(by_path);
    }

    /// Forgets all that this snapshot does not use.
    pub fn keep_only(&self, snapshot: Option<&Arc<Snapshot>>) {
        let mut lists = self.lists.lock();
        lists.retain(|uri, _| snapshot.is_some_and(|snapshot| snapshot.manifest_list() == uri));
        let used: HashSet<_> = lists.values().flatten().map(|listed| &listed.manifest_path).collect();
        self.manifests.lock().retain(|path, _| used.contains(path));
    }

    pub async fn list(&self, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
        if let Some(known) = self.lists.lock().get(snapshot.manifest_list()) {
            return Ok(known.clone());
        }
        let bytes = self.storage.read(snapshot.manifest_list()).await?;
        let parse = move || ManifestList::parse_with_version(&bytes, FormatVersion::V2);
        Ok(compute(parse).await.map_err(stopped)??.consume_entries().into_iter().collect())
    }

    pub async fn manifest(&self, listed: &ManifestFile) -> Result<Arc<Manifest>> {
        if let Some(known) = self.manifests.lock().get(&listed.manifest_path) {
            return Ok(known.clone());
        }
        let bytes = self.storage.read(&listed.manifest_path).await?;
        let parsed = compute(move || iceberg::spec::Manifest::parse_avro(&bytes)).await.map_err(stopped)??;
        let (entries, metadata) = parsed.into_parts();
        let live = entries.into_iter().filter(|entry| entry.is_alive()).map(Arc::unwrap_or_clone);
        // An entry inherits what it leaves out: <https://iceberg.apache.org/spec/#sequence-number-inheritance>.
        let files = live.map(|entry| TableFile {
            spec_id: listed.partition_spec_id,
            sequence: entry.sequence_number.unwrap_or(listed.sequence_number),
            file_sequence: entry.file_sequence_number.unwrap_or(listed.sequence_number),
            snapshot_id: entry.snapshot_id.unwrap_or(listed.added_snapshot_id),
            file: entry.data_file.into(),
        });
        Ok(Manifest { schema: metadata.schema, files: files.collect() }.into())
    }
}
