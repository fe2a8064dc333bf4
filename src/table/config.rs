//! The config, checked in full before any request is made. `iceberg/spec.json` describes the same fields.

use std::path::PathBuf;
use std::sync::Arc;

use chrono::TimeDelta;
use parquet::basic::{Compression, GzipLevel, ZstdLevel};
use serde_json::Value;

use super::catalog::{Catalog, FolderCatalog, RestCatalog, RestConfig};
use super::handle::Warehouse;
use super::partition::PartitionBy;
use super::storage::Storage;
use crate::destination::plan::Config;
use crate::destination::services::Services;
use crate::error::Result;
use crate::protocol::catalog::StreamName;
use crate::protocol::output;
use crate::protocol::settings::Settings;
use crate::store::StoreConfig;
use crate::store::gcs::RetryPolicy;

pub const SPEC: &str = include_str!("../../iceberg/spec.json");
/// Longer than any table lasts, and short enough to count in milliseconds.
const MAX_RETENTION_DAYS: i64 = 1_000_000;

pub struct TableConfig {
    /// The settings that tables share with plain objects.
    pub shared: Config,
    /// `None` if the tables live in the bucket alone.
    rest: Option<RestConfig>,
    default_namespace: String,
    codec: Compression,
    retention: TimeDelta,
    /// For each of `stream_overrides`.
    partition_by: Vec<Option<Vec<PartitionBy>>>,
}

impl TableConfig {
    pub fn new(value: &Value, local_dir: Option<PathBuf>) -> Result<Self> {
        let root = Settings::root(value)?;
        let codecs = [
            ("ZSTD", Compression::ZSTD(ZstdLevel::default())),
            ("SNAPPY", Compression::SNAPPY),
            ("GZIP", Compression::GZIP(GzipLevel::default())),
            ("UNCOMPRESSED", Compression::UNCOMPRESSED),
        ];
        let codec = root.choice("compression_codec", &codecs)?.unwrap_or(codecs[0].1);
        if root.text("gcs_bucket_path")?.is_some_and(|path| path.contains("${")) {
            return Err(root.invalid("gcs_bucket_path", "cannot hold a variable, since a table stays in one place"));
        }
        let config = Config::for_tables(value, local_dir, SPEC)?;
        let catalog = root.section("catalog")?;
        let kind = catalog.choice("catalog_type", &["NONE", "BIGLAKE", "REST"].map(|kind| (kind, kind)))?;
        let rest = match (kind, &config.store) {
            (None, _) if catalog.get("uri").or(catalog.get("catalog_name")).is_some() => {
                catalog.require("catalog_type", None)?
            }
            (Some("BIGLAKE"), StoreConfig::Bucket(_, credential)) => Some(RestConfig::biglake(&catalog, credential)?),
            (Some("REST"), StoreConfig::Bucket(..)) => Some(RestConfig::other(&catalog)?),
            (Some("BIGLAKE" | "REST"), StoreConfig::Folder(_)) => {
                output::info("With --local-dir the catalog is not used, and the tables live in the folder alone.");
                None
            }
            _ => None,
        };
        let days = root.integer("snapshot_retention_days", 0..=i64::MAX)?.unwrap_or(7);
        Ok(Self {
            shared: config,
            rest,
            default_namespace: root.text("default_namespace")?.unwrap_or("default").into(),
            codec,
            retention: TimeDelta::days(days.min(MAX_RETENTION_DAYS)),
            partition_by: root.sections("stream_overrides")?.iter().map(partition_by).collect::<Result<_>>()?,
        })
    }

    pub fn has_catalog(&self) -> bool {
        self.rest.is_some()
    }

    pub fn with_namespace(&self, stream: &StreamName) -> StreamName {
        let namespace = if stream.namespace.is_empty() { &self.default_namespace } else { &stream.namespace };
        StreamName { namespace: namespace.clone(), name: stream.name.clone() }
    }

    pub fn partition_by(&self, names: [&StreamName; 2]) -> &[PartitionBy] {
        self.shared
            .override_places(names)
            .into_iter()
            .find_map(|place| self.partition_by[place].as_deref())
            .unwrap_or_default()
    }

    pub async fn connect(&self, services: Services, policy: RetryPolicy) -> Result<Arc<Warehouse>> {
        let config = &self.shared;
        let storage = Arc::new(Storage::new(&config.store, services)?);
        let catalog: Box<dyn Catalog> = match &self.rest {
            Some(rest) => Box::new(RestCatalog::connect(rest, policy).await?),
            None => {
                let folders = config.base_folder().split('/').filter(|folder| !folder.is_empty());
                Box::new(FolderCatalog::new(storage.clone(), folders.flat_map(|folder| [folder, "/"]).collect()))
            }
        };
        let (codec, retention) = (self.codec, self.retention);
        Ok(Warehouse { storage, catalog, codec, retention, target_file_size: config.max_object_size }.into())
    }
}

fn partition_by(settings: &Settings) -> Result<Option<Vec<PartitionBy>>> {
    let parse = |text: &String| {
        let forms = "a field, or year(c), month(c), day(c), hour(c), bucket(N, c) or truncate(N, c), with N from 1 up";
        PartitionBy::parse(text)
            .ok_or_else(|| settings.invalid("partition_by", format!("has `{text:.100}`. Each entry must be {forms}")))
    };
    settings.texts("partition_by")?.map(|texts| texts.iter().map(parse).collect()).transpose()
}
