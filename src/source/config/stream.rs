//! The options of one stream.

use std::sync::Arc;

use chrono::TimeDelta;

use crate::error::Result;
use crate::protocol::settings::Settings;
use crate::source::format::Format;
use crate::source::listing::Filter;
use crate::source::record::schema::{self, Columns, JsonType};
use crate::source::record::{SelectionOptions, ValidationPolicy};

pub struct StreamConfig {
    pub name: String,
    pub filter: Filter,
    pub format: Arc<dyn Format>,
    pub policy: ValidationPolicy,
    pub schema: SchemaSource,
    pub primary_key: Option<String>,
    pub parses_partitions: bool,
    /// If set, it includes the columns that the config and the format add.
    pub read_columns: Option<Vec<String>>,
    pub extra_columns: Vec<(String, String)>,
    pub starts_at_latest: bool,
    /// How far back a file that arrives late is sure to be found.
    pub lateness: TimeDelta,
    pub post_sync: PostSyncAction,
}

/// Where discovery gets a stream's columns.
pub enum SchemaSource {
    /// Inferred from this many of the newest files.
    Newest(usize),
    /// Inferred from the first file by name.
    FirstFound,
    /// From `input_schema`.
    Given(Columns),
    /// The stream is schemaless.
    None,
}

#[derive(Clone, PartialEq, Eq)]
pub enum PostSyncAction {
    Keep,
    Delete,
    /// `folder` ends in a slash.
    Backup {
        folder: String,
        retention: Option<TimeDelta>,
    },
}

impl PostSyncAction {
    /// Whether the retention of one could delete backups that the other is to keep.
    pub(super) fn clashes_with(&self, other: &Self) -> bool {
        let (Self::Backup { folder, retention }, Self::Backup { folder: theirs, retention: their_retention }) =
            (self, other)
        else {
            return false;
        };
        retention != their_retention && (folder.starts_with(theirs) || theirs.starts_with(folder))
    }
}

impl StreamConfig {
    pub(super) fn new(own: &Settings, filter: Filter, format: Arc<dyn Format>) -> Result<Self> {
        let filetype = own.section("format")?.text("filetype")?;
        let is_parquet = filetype.is_some_and(|filetype| filetype.trim().eq_ignore_ascii_case("parquet"));
        let policies = [
            ("Emit Record", ValidationPolicy::Emit),
            ("Skip Record", ValidationPolicy::Skip),
            ("Wait for Discover", ValidationPolicy::WaitForDiscover),
        ];
        let constant = |column: &Settings| {
            Ok((column.required_text("name")?.into(), column.verbatim("value")?.unwrap_or_default().into()))
        };
        let extra_columns: Vec<(String, _)> =
            own.sections("extra_columns")?.iter().map(constant).collect::<Result<_>>()?;
        let added = extra_columns.iter().map(|(name, _)| name.as_str()).chain(format.added_column());
        let with_extras = |names| [names, added.map(String::from).collect()].concat();
        Ok(Self {
            name: own.required_text("name")?.into(),
            filter,
            policy: own.choice("validation_policy", &policies)?.unwrap_or(ValidationPolicy::Emit),
            schema: schema_source(own)?,
            primary_key: own.text("primary_key")?.or(format.primary_key()).map(String::from),
            parses_partitions: own.flag("parse_partitions")?.unwrap_or(is_parquet),
            read_columns: own.texts("read_columns")?.filter(|names| !names.is_empty()).map(with_extras),
            extra_columns,
            starts_at_latest: own.choice("start_mode", &[("earliest", false), ("latest", true)])?.unwrap_or(false),
            lateness: days(own, "days_to_sync_if_history_is_full")?.unwrap_or(TimeDelta::days(3)),
            post_sync: post_sync(own)?,
            format,
        })
    }

    pub fn selection_options(&self) -> SelectionOptions<'_> {
        SelectionOptions {
            policy: self.policy,
            is_schemaless: matches!(self.schema, SchemaSource::None),
            is_typed_by_user: matches!(self.schema, SchemaSource::Given(_)),
            read_columns: self.read_columns.as_deref(),
        }
    }
}

/// Zero means the default.
fn days(settings: &Settings, name: &str) -> Result<Option<TimeDelta>> {
    Ok(settings.integer(name, 0..=1_000_000)?.filter(|days| *days > 0).map(TimeDelta::days))
}

fn schema_source(own: &Settings) -> Result<SchemaSource> {
    const FIRST: &str = "use_first_found_file_for_schema_discovery";
    let newest = own.integer("recent_n_files_to_read_for_schema_discovery", 1..=i64::MAX)?;
    match (input_schema(own)?, own.flag("schemaless")?.unwrap_or(false), own.flag(FIRST)?.unwrap_or(false)) {
        (None, false, false) => Ok(SchemaSource::Newest(newest.map_or(10, |count| count as usize))),
        (None, false, true) if newest.is_none() => Ok(SchemaSource::FirstFound),
        (Some(columns), false, false) => Ok(SchemaSource::Given(columns)),
        (None, true, false) => Ok(SchemaSource::None),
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
            "float" => Some(JsonType::Number.schema()),
            "date" => Some(schema::date()),
            "timestamp" => Some(schema::timestamp(false)),
            "timestamp_with_timezone" => Some(schema::timestamp(true)),
            given => JsonType::NAMES.iter().find(|(name, _)| *name == given).map(|(_, kind)| kind.schema()),
        };
        let types =
            "null, boolean, integer, number, float, string, object, array, date, timestamp or timestamp_with_timezone";
        schema
            .map(|schema| (name.clone(), schema))
            .ok_or_else(|| invalid(&format!("must give `{name}` the type {types}")))
    };
    Ok(Some(types.into_iter().map(column).collect::<Result<Columns>>()?).filter(|columns| !columns.is_empty()))
}

pub(super) fn backup_folder(own: &Settings) -> Result<Option<String>> {
    match own.text("backup_path")?.map(|path| path.trim().trim_matches('/')) {
        Some(folder) if folder.is_empty() || folder.contains("://") => {
            Err(own.invalid("backup_path", "must be a folder in the same bucket, such as `archive`"))
        }
        folder => Ok(folder.map(|folder| format!("{folder}/"))),
    }
}

fn post_sync(own: &Settings) -> Result<PostSyncAction> {
    Ok(match own.choice("post_sync_action", &["none", "delete", "backup"].map(|action| (action, action)))? {
        Some("delete") => PostSyncAction::Delete,
        Some("backup") => PostSyncAction::Backup {
            folder: own.require("backup_path", backup_folder(own)?)?,
            retention: days(own, "backup_retention_days")?,
        },
        _ => PostSyncAction::Keep,
    })
}
