//! One table, as all the steps of a run share it.

use std::sync::Arc;

use chrono::TimeDelta;
use iceberg::spec::{DataFile, MappedField};
use parquet::basic::Compression;

use super::catalog::{Catalog, Head, TableName};
use super::files::{NewFiles, ParquetFile};
use super::snapshot::ManifestCache;
use super::storage::Storage;
use crate::error::Result;

/// What all the tables of a run share.
pub struct Warehouse {
    pub storage: Arc<Storage>,
    pub catalog: Box<dyn Catalog>,
    pub codec: Compression,
    pub retention: TimeDelta,
    pub target_file_size: u64,
}

pub struct Table {
    pub name: TableName,
    pub warehouse: Arc<Warehouse>,
    pub storage: Arc<Storage>,
    pub new_files: NewFiles,
    pub manifests: ManifestCache,
    /// For the summary of each snapshot.
    pub sync_id: i64,
    pub generation_id: i64,
    name_mapping: Vec<Arc<MappedField>>,
}

impl Table {
    pub fn new(
        warehouse: &Arc<Warehouse>,
        name: TableName,
        head: &Head,
        sync_id: i64,
        generation_id: i64,
    ) -> Result<Self> {
        let storage = warehouse.storage.clone();
        let folder = storage.key(&format!("{}/", head.metadata.location().trim_end_matches('/')))?.into();
        let mapping = head.property("schema.name-mapping.default").and_then(|json| serde_json::from_str(json).ok());
        Ok(Self {
            name,
            warehouse: warehouse.clone(),
            new_files: NewFiles::new(folder),
            manifests: ManifestCache::new(storage.clone()),
            storage,
            sync_id,
            generation_id,
            name_mapping: mapping.unwrap_or_default(),
        })
    }

    pub async fn open_file(&self, file: &DataFile) -> Result<Arc<ParquetFile>> {
        ParquetFile::open(&self.storage, file, &self.name_mapping).await
    }
}
