//! The config, checked in full before any request is made. `source/spec.json` describes the same fields.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, TimeDelta};
use serde_json::{Value, json};

use super::filter::{Filter, Shard};
use super::format::raw::Raw;
use super::format::{self, Format};
use super::record::Policy;
use super::schema::{self, Columns, Kind};
use crate::error::Result;
use crate::protocol::settings::Settings;
use crate::schema::temporal;
use crate::store::StoreConfig;
use crate::store::gcs::{Bucket, Credential, Endpoint};

pub struct Config {
    pub place: StoreConfig,
    pub bucket: String,
    /// Whether `_ab_source_file_url` is an HTTPS URL, as it is upstream under a service account.
    pub has_https_urls: bool,
    pub is_raw: bool,
    pub scan_interval: Duration,
    pub streams: Vec<Stream>,
    /// For a config from before there were streams: the folder whose CSV files are one each.
    pub legacy_prefix: Option<String>,
    /// Also those of streams that no longer back up.
    backup_folders: Vec<String>,
}

pub struct Stream {
    pub name: String,
    pub filter: Filter,
    pub format: Arc<dyn Format>,
    pub policy: Policy,
    pub schema: Schema,
    pub primary_key: Option<String>,
    pub parses_partitions: bool,
    /// The extra columns are among them.
    pub read_columns: Option<Vec<String>>,
    pub extra_columns: Vec<(String, String)>,
    pub starts_at_latest: bool,
    /// How far back a file that arrives late is sure to be found.
    pub lateness: TimeDelta,
    pub after_sync: AfterSync,
}

pub enum Schema {
    /// From this many of the newest files.
    Newest(usize),
    FirstFound,
    Given(Columns),
    None,
}

#[derive(Clone, PartialEq, Eq)]
pub enum AfterSync {
    Keep,
    Delete,
    /// `folder` ends in a slash.
    Backup {
        folder: String,
        retention: Option<TimeDelta>,
    },
}

impl AfterSync {
    /// Whether the retention of one could delete backups that the other is to keep.
    fn clashes_with(&self, other: &Self) -> bool {
        let (Self::Backup { folder, retention }, Self::Backup { folder: theirs, retention: their_retention }) =
            (self, other)
        else {
            return false;
        };
        retention != their_retention && (folder.starts_with(theirs) || theirs.starts_with(folder))
    }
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
                let (kinds, own) = (["Service", "Client", "HMAC", "Default"], root.section("credentials")?);
                (own.choice("auth_type", &kinds.map(|kind| (kind, kind)))?, own)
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
        let name = own.required_text("name")?.to_owned();
        if self.streams.iter().any(|stream| stream.name == name) {
            return Err(own.invalid("name", "is that of an earlier stream. Give each stream its own"));
        }
        let format_settings = own.section("format")?;
        let format: Arc<dyn Format> = match self.is_raw {
            true => Arc::new(Raw {
                stream: name.clone(),
                bucket: self.bucket.clone(),
                keeps_folders: root.section("delivery_method")?.flag("preserve_directory_structure")?.unwrap_or(true),
            }),
            false => format::from_settings(&format_settings)?,
        };
        let is_parquet =
            format_settings.text("filetype")?.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("parquet"));
        let policies = [
            ("Emit Record", Policy::Emit),
            ("Skip Record", Policy::Skip),
            ("Wait for Discover", Policy::WaitForDiscover),
        ];
        let constant = |column: &Settings| {
            Ok((column.required_text("name")?.into(), column.verbatim("value")?.unwrap_or_default().into()))
        };
        let extra_columns: Vec<(String, _)> =
            own.sections("extra_columns")?.iter().map(constant).collect::<Result<_>>()?;
        let with_extras = |names| [names, extra_columns.iter().map(|(name, _)| name.clone()).collect()].concat();
        let after_sync = after_sync(own)?;
        self.backup_folders.extend(backup_folder(own)?);
        if let Some(other) = self.streams.iter().find(|stream| stream.after_sync.clashes_with(&after_sync)) {
            let problem = format!(
                "overlaps that of stream `{}`, whose `backup_retention_days` differs. Give each a folder of its own",
                other.name
            );
            return Err(own.invalid("backup_path", problem));
        }
        self.streams.push(Stream {
            filter: Filter::new(own, start_date(root)?, shard(root)?)?,
            policy: own.choice("validation_policy", &policies)?.unwrap_or(Policy::Emit),
            schema: schema_source(own)?,
            primary_key: own.text("primary_key")?.or(format.primary_key()).map(String::from),
            parses_partitions: own.flag("parse_partitions")?.unwrap_or(is_parquet),
            read_columns: own.texts("read_columns")?.filter(|names| !names.is_empty()).map(with_extras),
            extra_columns,
            starts_at_latest: own.choice("start_mode", &[("earliest", false), ("latest", true)])?.unwrap_or(false),
            lateness: days(own, "days_to_sync_if_history_is_full")?.unwrap_or(TimeDelta::days(3)),
            after_sync,
            name,
            format,
        });
        Ok(())
    }

    /// Whether the object is some stream's backup, and so no input.
    pub fn is_backup(&self, key: &str) -> bool {
        self.backup_folders.iter().any(|folder| key.starts_with(folder))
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

/// Zero means the default.
fn days(settings: &Settings, name: &str) -> Result<Option<TimeDelta>> {
    Ok(settings.integer(name, 0..=1_000_000)?.filter(|days| *days > 0).map(TimeDelta::days))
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

fn schema_source(own: &Settings) -> Result<Schema> {
    const FIRST: &str = "use_first_found_file_for_schema_discovery";
    let newest = own.integer("recent_n_files_to_read_for_schema_discovery", 1..=i64::MAX)?;
    match (input_schema(own)?, own.flag("schemaless")?.unwrap_or(false), own.flag(FIRST)?.unwrap_or(false)) {
        (None, false, false) => Ok(Schema::Newest(newest.map_or(10, |count| count as usize))),
        (None, false, true) if newest.is_none() => Ok(Schema::FirstFound),
        (Some(columns), false, false) => Ok(Schema::Given(columns)),
        (None, true, false) => Ok(Schema::None),
        (_, _, true) => Err(own.invalid(FIRST, "cannot be set along with another way to get the schema")),
        _ => Err(own.invalid("schemaless", "cannot be set along with `input_schema`")),
    }
}

fn input_schema(own: &Settings) -> Result<Option<Columns>> {
    let Some(text) = own.json_text("input_schema")? else { return Ok(None) };
    let invalid = |problem: &str| own.invalid("input_schema", problem);
    let types: indexmap::IndexMap<String, String> = serde_json::from_str(&text)
        .map_err(|_| invalid(r#"must be a JSON object of column names and types, such as {"id": "integer"}"#))?;
    let column = |(name, given): (String, String)| {
        let schema = match given.trim().to_ascii_lowercase().as_str() {
            "float" => Some(Kind::Number.schema()),
            "date" => Some(schema::date()),
            "timestamp" => Some(schema::timestamp(false)),
            "timestamp_with_timezone" => Some(schema::timestamp(true)),
            given => Kind::NAMES.iter().find(|(name, _)| *name == given).map(|(_, kind)| kind.schema()),
        };
        let types =
            "null, boolean, integer, number, float, string, object, array, date, timestamp or timestamp_with_timezone";
        schema
            .map(|schema| (name.clone(), schema))
            .ok_or_else(|| invalid(&format!("must give `{name}` the type {types}")))
    };
    Ok(Some(types.into_iter().map(column).collect::<Result<Columns>>()?).filter(|columns| !columns.is_empty()))
}

fn backup_folder(own: &Settings) -> Result<Option<String>> {
    match own.text("backup_path")?.map(|path| path.trim().trim_matches('/')) {
        Some(folder) if folder.is_empty() || folder.contains("://") => {
            Err(own.invalid("backup_path", "must be a folder in the same bucket, such as `archive`"))
        }
        folder => Ok(folder.map(|folder| format!("{folder}/"))),
    }
}

fn after_sync(own: &Settings) -> Result<AfterSync> {
    Ok(match own.choice("post_sync_action", &["none", "delete", "backup"].map(|action| (action, action)))? {
        Some("delete") => AfterSync::Delete,
        Some("backup") => AfterSync::Backup {
            folder: own.require("backup_path", backup_folder(own)?)?,
            retention: days(own, "backup_retention_days")?,
        },
        _ => AfterSync::Keep,
    })
}
