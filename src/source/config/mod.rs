//! The config, checked in full before any request is made. `source/spec.json` describes the same fields.

mod stream;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chrono::DateTime;
use serde_json::{Value, json};

use self::stream::backup_folder;
pub use self::stream::{PostSyncAction, SchemaSource, StreamConfig};
use super::format::{self, Format, Raw};
use super::listing::{Filter, Shard};
use crate::error::Result;
use crate::protocol::settings::Settings;
use crate::schema::temporal;
use crate::store::StoreConfig;
use crate::store::gcs::{Bucket, Credential, Endpoint};

pub struct Config {
    pub place: StoreConfig,
    pub bucket: String,
    /// Whether `_ab_source_file_url` is an HTTPS URL, as it is in Airbyte's connector under a service account.
    pub has_https_urls: bool,
    /// Whether files are delivered whole, by file transfer.
    pub is_raw: bool,
    pub scan_interval: Duration,
    pub streams: Vec<StreamConfig>,
    /// Airbyte's first configs list no streams. They name a folder, and each CSV file in it is a stream.
    pub legacy_prefix: Option<String>,
    /// Nothing under these is input. A stream's `backup_path` counts even if it no longer backs up.
    pub backup_folders: Vec<String>,
}

impl Config {
    pub fn new(value: &Value, local_dir: Option<PathBuf>) -> Result<Self> {
        let root = Settings::root(value)?;
        let is_legacy = root.get("streams").is_none() && root.get("gcs_bucket").is_some();
        let name = root.text(if is_legacy { "gcs_bucket" } else { "bucket" })?;
        let name = root.require("bucket", name.or(local_dir.as_ref().map(|_| "local")))?;
        let bucket = Bucket::new(name, root.parsed("gcs_endpoint", Endpoint::parse)?, None)?;
        let login = match root.get("credentials") {
            None if root.get("service_account").is_some() => (Some("Service"), root.clone()),
            _ => {
                let (types, own) = (["Service", "Client", "HMAC", "Default"], root.section("credentials")?);
                (own.choice("auth_type", &types.map(|kind| (kind, kind)))?, own)
            }
        };
        let delivery = root.section("delivery_method")?;
        let methods = [("use_records_transfer", false), ("use_file_transfer", true)];
        let mut config = Self {
            bucket: bucket.name.clone(),
            has_https_urls: login.0 == Some("Service"),
            is_raw: delivery.choice("delivery_type", &methods)?.unwrap_or(false),
            place: match local_dir {
                Some(folder) => StoreConfig::Folder(folder),
                None => StoreConfig::Bucket(bucket.into(), credential(login.0, &login.1)?),
            },
            scan_interval: Duration::from_secs(root.integer("scan_interval_seconds", 1..=86_400)?.unwrap_or(10) as u64),
            streams: Vec::new(),
            backup_folders: Vec::new(),
            legacy_prefix: is_legacy
                .then(|| root.text("gcs_path").map(|path| path.unwrap_or("").into()))
                .transpose()?,
        };
        let streams = root.sections("streams")?;
        root.require("streams", (is_legacy || !streams.is_empty()).then_some(()))?;
        streams.iter().try_for_each(|own| config.add_stream(&root, own))?;
        Ok(config)
    }

    /// `names` are those of the objects under `legacy_prefix`.
    pub fn add_legacy_streams<'a>(&mut self, value: &Value, names: impl Iterator<Item = &'a str>) -> Result<()> {
        let mut streams = indexmap::IndexMap::<_, Vec<_>>::new();
        for key in names.filter(|key| key.to_ascii_lowercase().contains("csv")) {
            streams.entry(key.rsplit('/').next().unwrap_or(key).replace(".csv", "")).or_default().push(key);
        }
        streams.into_iter().try_for_each(|(name, keys)| {
            let stream = json!({"name": name, "object_names": keys, "format": {"filetype": "csv"}});
            self.add_stream(&Settings::root(value)?, &Settings::root(&stream)?)
        })
    }

    fn add_stream(&mut self, root: &Settings, own: &Settings) -> Result<()> {
        let name = own.required_text("name")?;
        if self.streams.iter().any(|stream| stream.name == name) {
            return Err(own.invalid("name", "is that of an earlier stream. Give each stream its own"));
        }
        let format: Arc<dyn Format> = match self.is_raw {
            true => Arc::new(Raw {
                stream: name.into(),
                bucket: self.bucket.clone(),
                keeps_folders: root.section("delivery_method")?.flag("preserve_directory_structure")?.unwrap_or(true),
            }),
            false => format::from_settings(&own.section("format")?)?,
        };
        let stream = StreamConfig::new(own, Filter::new(own, start_date(root)?, shard(root)?)?, format)?;
        if let Some(other) = self.streams.iter().find(|other| other.post_sync.clashes_with(&stream.post_sync)) {
            let problem = format!(
                "overlaps that of stream `{}`, whose `backup_retention_days` differs. Give each a folder of its own",
                other.name
            );
            return Err(own.invalid("backup_path", problem));
        }
        self.backup_folders.extend(backup_folder(own)?);
        self.streams.push(stream);
        Ok(())
    }
}

fn credential(kind: Option<&str>, settings: &Settings) -> Result<Credential> {
    match settings.require("auth_type", kind)? {
        "Service" => Credential::from_setting(settings, "service_account", "service_account"),
        "Client" => {
            let mut file = json!({"type": "authorized_user"});
            for name in ["client_id", "client_secret", "refresh_token"] {
                file[name] = settings.required_text(name)?.trim().into();
            }
            Ok(Credential::User { file, access_token: settings.text("access_token")?.map(|token| token.trim().into()) })
        }
        "HMAC" => {
            Credential::hmac(settings.required_text("hmac_key_access_id")?, settings.required_text("hmac_key_secret")?)
        }
        _ => Ok(Credential::ApplicationDefault),
    }
}

fn start_date(root: &Settings) -> Result<Option<DateTime<chrono::Utc>>> {
    let parse = |text: &str| {
        let moment = temporal::moment(text.trim().as_bytes()).filter(|_| text.trim().get(4..5) == Some("-"));
        let time = moment.and_then(|moment| DateTime::from_timestamp_micros(moment.micros(true)?));
        time.ok_or_else(|| root.invalid("start_date", "must be a date such as 2026-01-31 or 2026-01-31T08:00:00Z"))
    };
    root.text("start_date")?.map(parse).transpose()
}

fn shard(root: &Settings) -> Result<Shard> {
    let count = root.integer("shard_count", 1..=i64::MAX)?;
    let index = root.integer("shard_index", 0..=count.unwrap_or(i64::MAX) - 1)?;
    match (index, count) {
        (Some(1..), None) => Err(root.invalid("shard_count", "must be set along with `shard_index`")),
        (None, Some(2..)) => Err(root.invalid("shard_index", "must be set along with `shard_count`, from 0 up")),
        _ => Ok(Shard { index: index.unwrap_or(0) as u64, count: count.unwrap_or(1) as u64 }),
    }
}
