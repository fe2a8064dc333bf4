//! The config, checked in full before any request is made. `spec.json` describes the same fields.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use super::mode::UnconfirmedOverwrite;
use super::template::Template;
use super::unknown_fields::unknown_fields;
use crate::error::Result;
use crate::format::codec::Codec;
use crate::format::{Format, OnInvalid, ParquetOptions, ValueRules};
use crate::memory::{KIB, MIB};
use crate::protocol::catalog::StreamName;
use crate::protocol::output;
use crate::protocol::settings::Settings;
use crate::schema::{ColumnTypes, DecimalType, Scalar};
use crate::store::StoreConfig;
use crate::store::gcs::{Bucket, Credential, Endpoint};

pub const SPEC: &str = include_str!("../../../spec.json");
/// Only `check` stores under it. Tables name their own files.
const TABLE_PATH_FORMAT: &str = "${NAMESPACE_EXACT}/${STREAM_NAME_EXACT}/${UUID}_";
const DEFAULT_PATH_FORMAT: &str = "${NAMESPACE}/${STREAM_NAME}/${YEAR}_${MONTH}_${DAY}_${EPOCH}_";
const DEFAULT_FILE_NAME: &str = "{part_number}{format_extension}";

pub struct Config {
    pub store: StoreConfig,
    pub format: Format,
    pub is_for_tables: bool,
    template: Template,
    overrides: Vec<Override>,
    pub max_object_size: u64,
    pub checkpoint_interval: Duration,
    pub on_invalid: OnInvalid,
    pub unconfirmed_overwrite: UnconfirmedOverwrite,
    /// `None` is a double.
    number_type: Option<DecimalType>,
    unknown_fields: Vec<String>,
    /// Ends with `/`.
    pub manifest_folder: Option<String>,
}

struct Override {
    stream: String,
    namespace: Option<String>,
    /// `None` if it sets only column types.
    template: Option<Template>,
    column_types: Vec<(String, Scalar)>,
}

impl Config {
    pub fn new(value: &Value, local_dir: Option<PathBuf>) -> Result<Self> {
        Self::read(value, local_dir, SPEC, false)
    }

    /// The settings that the connector for tables shares with this one. `spec` is that connector's.
    pub fn for_tables(value: &Value, local_dir: Option<PathBuf>, spec: &str) -> Result<Self> {
        Self::read(value, local_dir, spec, true)
    }

    fn read(value: &Value, local_dir: Option<PathBuf>, spec: &str, is_for_tables: bool) -> Result<Self> {
        let root = Settings::root(value)?;
        let store = match local_dir {
            Some(folder) => StoreConfig::Folder(folder),
            None => {
                let bucket = Bucket::new(
                    root.required_text("gcs_bucket_name")?,
                    root.parsed("gcs_endpoint", Endpoint::parse)?,
                    root.text("gcs_bucket_region")?,
                )?;
                StoreConfig::Bucket(bucket.into(), credential(&root.section("credential")?)?)
            }
        };
        let format = match is_for_tables {
            true => Format::Parquet(parquet_options(&root, ZSTD)?),
            false => format(&root.section("format")?)?,
        };
        let template = |own: &Settings| {
            let pattern = |name| Ok::<_, crate::error::Error>(own.text(name)?.or(root.text(name)?));
            let (path_format, file_name) = match is_for_tables {
                true => (Some(TABLE_PATH_FORMAT), None),
                false => (pattern("gcs_path_format")?, pattern("file_name_pattern")?),
            };
            let bucket_path = root.text("gcs_bucket_path")?.unwrap_or_default();
            Template::parse(
                bucket_path,
                path_format.unwrap_or(DEFAULT_PATH_FORMAT),
                file_name.unwrap_or(DEFAULT_FILE_NAME),
            )
        };
        let read_override = |own: Settings| {
            let namespace = own.text("namespace")?.map(String::from);
            let column_types = own.sections("column_types")?.iter().map(column_type).collect::<Result<Vec<_>>>()?;
            let sets_path =
                column_types.is_empty() || own.get("gcs_path_format").or(own.get("file_name_pattern")).is_some();
            let template = sets_path.then(|| template(&own)).transpose()?;
            Ok(Override { stream: own.required_text("stream")?.into(), namespace, template, column_types })
        };
        let policies = [("keep", OnInvalid::Keep), ("null", OnInvalid::Null), ("fail", OnInvalid::Fail)];
        Ok(Self {
            store,
            format,
            is_for_tables,
            template: template(&root)?,
            overrides: root.sections("stream_overrides")?.into_iter().map(read_override).collect::<Result<_>>()?,
            // GCS's largest object is 5 TiB.
            max_object_size: size(&root, "max_object_size_mb", 200, MIB)?.min(4 << 40) as u64,
            checkpoint_interval: Duration::from_secs(
                root.integer("checkpoint_interval_seconds", 1..=i64::MAX)?.unwrap_or(300) as u64,
            ),
            number_type: number_type(&root)?,
            unknown_fields: unknown_fields(value, spec),
            on_invalid: root.choice("on_invalid_value", &policies)?.unwrap_or(OnInvalid::Keep),
            unconfirmed_overwrite: root
                .choice("unconfirmed_overwrite", &UnconfirmedOverwrite::NAMES)?
                .unwrap_or_default(),
            manifest_folder: if is_for_tables { None } else { root.parsed("manifest_path", folder)? },
        })
    }

    /// The folder that all streams share: the bucket path, up to its first variable.
    pub fn base_folder(&self) -> &str {
        &self.template.base_folder
    }

    /// What follows `base_folder` in the bucket path.
    pub fn variable_folders(&self) -> &str {
        &self.template.variable_folders
    }

    pub fn is_local(&self) -> bool {
        matches!(self.store, StoreConfig::Folder(_))
    }

    /// Warns of settings that work as written, but probably not as meant.
    pub fn warn_of_likely_mistakes(&self) {
        if !self.unknown_fields.is_empty() {
            output::warn(&format!(
                "The config has fields that this connector does not know, and ignores: {}.",
                output::list(&self.unknown_fields)
            ));
        }
        let sets_types = self.number_type.is_some() || self.overrides.iter().any(|rule| !rule.column_types.is_empty());
        if sets_types && self.format.target().is_none() {
            output::warn(
                "`number_type` and `column_types` apply only to Avro and Parquet. JSONL and CSV keep each value's text.",
            );
        }
        let mut templates = [&self.template].into_iter().chain(self.overrides.iter().flat_map(|rule| &rule.template));
        if let Some(name) = templates.find_map(Template::misspelled_variable) {
            output::warn(&format!(
                "The path holds `{name}` as plain text. Its variables are written like ${{STREAM_NAME}}; those like {{date}} work only in `file_name_pattern`."
            ));
        }
        let codecs = match self.format {
            Format::Avro(codec) if !codec.loads_in_bigquery() => "snappy, Deflate or zstandard",
            Format::Parquet(options) if !options.codec.loads_in_bigquery() => "SNAPPY, GZIP, ZSTD or LZ4_RAW",
            _ => return,
        };
        output::warn(&format!(
            "BigQuery does not list this codec among those that it loads. For BigQuery, choose {codecs}."
        ));
    }

    pub fn warn_of_unused_overrides(&self, streams: &[StreamName]) {
        for rule in self.overrides.iter().filter(|rule| !streams.iter().any(|stream| rule.matches(stream))) {
            output::warn(&format!(
                "`stream_overrides` names `{}`, which matches no stream of this sync. Check its name and namespace.",
                rule.stream
            ));
        }
    }

    pub fn template_for(&self, names: [&StreamName; 2]) -> &Template {
        self.overrides_for(names).into_iter().find_map(|rule| rule.template.as_ref()).unwrap_or(&self.template)
    }

    pub fn value_rules_for(&self, names: [&StreamName; 2]) -> ValueRules {
        let by_path = self.overrides_for(names).into_iter().rev().flat_map(|rule| rule.column_types.clone()).collect();
        ValueRules { on_invalid: self.on_invalid, column_types: ColumnTypes { number: self.number_type, by_path } }
    }

    fn overrides_for(&self, names: [&StreamName; 2]) -> Vec<&Override> {
        self.override_places(names).into_iter().map(|place| &self.overrides[place]).collect()
    }

    /// The places in `stream_overrides` of those that match. The one that wins comes first: one that names the namespace
    /// wins over one that does not.
    pub fn override_places(&self, names: [&StreamName; 2]) -> Vec<usize> {
        let matches = |place: &usize| names.iter().any(|name| self.overrides[*place].matches(name));
        let mut places: Vec<_> = (0..self.overrides.len()).filter(matches).collect();
        places.sort_by_key(|place| self.overrides[*place].namespace.is_none());
        places
    }
}

impl Override {
    fn matches(&self, stream: &StreamName) -> bool {
        self.stream == stream.name && self.namespace.as_ref().is_none_or(|namespace| *namespace == stream.namespace)
    }
}

const DECIMAL_SYNTAX: &str = "decimal(P,S), with P from 1 to 38 digits and S of them after the point";

fn number_type(root: &Settings) -> Result<Option<DecimalType>> {
    let text = root.text("number_type")?.unwrap_or("double");
    match ColumnTypes::parse_type(text) {
        Some(Scalar::Double) => Ok(None),
        Some(Scalar::Decimal(decimal)) => Ok(Some(decimal)),
        _ => Err(root.invalid("number_type", format!("is `{text:.100}`. It must be double, or {DECIMAL_SYNTAX}"))),
    }
}

fn column_type(entry: &Settings) -> Result<(String, Scalar)> {
    let (column, text) = (entry.required_text("column")?, entry.required_text("type")?);
    let types = ColumnTypes::NAMED.map(|(name, _)| name).join(", ");
    let invalid = || entry.invalid("type", format!("is `{text:.100}`. It must be {types}, or {DECIMAL_SYNTAX}"));
    Ok((column.into(), ColumnTypes::parse_type(text).ok_or_else(invalid)?))
}

fn size(settings: &Settings, name: &str, default: i64, unit: usize) -> Result<usize> {
    Ok((settings.integer(name, 1..=i64::MAX)?.unwrap_or(default) as usize).saturating_mul(unit))
}

fn folder(text: &str) -> Result<String, String> {
    let segments: Vec<_> = text.trim().split('/').filter(|segment| !segment.is_empty()).collect();
    let has_dots = segments.iter().any(|segment| matches!(*segment, "." | ".."));
    if segments.is_empty()
        || has_dots
        || text.contains("://")
        || text.contains("${")
        || text.trim().contains(char::is_control)
    {
        return Err(
            "must be a folder in the bucket, such as `manifests`, with no `gs://`, `.`, `..` or variable".into()
        );
    }
    Ok(segments.join("/") + "/")
}

fn credential(settings: &Settings) -> Result<Credential> {
    let from_file = |kind| Credential::from_setting(settings, "credentials_json", kind);
    let kinds =
        ["HMAC_KEY", "SERVICE_ACCOUNT", "WORKLOAD_IDENTITY_FEDERATION", "APPLICATION_DEFAULT"].map(|kind| (kind, kind));
    match settings.choice("credential_type", &kinds)? {
        Some("SERVICE_ACCOUNT") => from_file("service_account"),
        Some("WORKLOAD_IDENTITY_FEDERATION") => from_file("external_account"),
        Some("APPLICATION_DEFAULT") => Ok(Credential::ApplicationDefault),
        None if settings.get("hmac_key_access_id").is_none() => settings.require("credential_type", None),
        _ => {
            Credential::hmac(settings.required_text("hmac_key_access_id")?, settings.required_text("hmac_key_secret")?)
        }
    }
}

/// Reads the settings that go with one choice. A list of these cannot name a choice and then fail to handle it.
type Read<T> = fn(&Settings) -> Result<T>;

fn format(settings: &Settings) -> Result<Format> {
    let formats: [(&str, Read<Format>); 4] = [
        ("CSV", |own| Ok(Format::Csv { flat: is_flat(own)?, gzip: is_gzipped(own)?, delimiter: delimiter(own)? })),
        ("JSONL", |own| Ok(Format::Jsonl { flat: is_flat(own)?, gzip: is_gzipped(own)? })),
        ("Avro", |own| avro_codec(&own.section("compression_codec")?).map(Format::Avro)),
        ("Parquet", |own| parquet_options(own, Codec::None).map(Format::Parquet)),
    ];
    settings.require("format_type", settings.choice("format_type", &formats)?)?(settings)
}

fn is_flat(settings: &Settings) -> Result<bool> {
    Ok(settings.choice("flattening", &[("No flattening", false), ("Root level flattening", true)])?.unwrap_or(false))
}

fn is_gzipped(settings: &Settings) -> Result<bool> {
    let choices = [("No Compression", false), ("GZIP", true)];
    Ok(settings.section("compression")?.choice("compression_type", &choices)?.unwrap_or(true))
}

fn delimiter(settings: &Settings) -> Result<char> {
    // A form cannot take a tab, so its escape is accepted.
    let text = settings.verbatim("delimiter")?.map_or(",", |text| if text == "\\t" { "\t" } else { text });
    // Numbers are not quoted, so their characters cannot part cells.
    let is_usable = |c: &char| !c.is_ascii_digit() && !"\"\r\n.+-eE".contains(*c);
    let problem = "must be one character other than a quote, a line break or one that numbers hold";
    text.parse().ok().filter(is_usable).ok_or_else(|| settings.invalid("delimiter", problem))
}

fn avro_codec(settings: &Settings) -> Result<Codec> {
    fn level(settings: &Settings, range: RangeInclusive<i64>, default: i64) -> Result<i64> {
        Ok(settings.integer("compression_level", range)?.unwrap_or(default))
    }
    let codecs: [(&str, Read<Codec>); 6] = [
        ("no compression", |_| Ok(Codec::None)),
        // -1 is zlib's word for its default.
        ("Deflate", |own| Ok(Codec::Deflate { level: level(own, -1..=9, 0)?.try_into().unwrap_or(6) })),
        ("bzip2", |_| Ok(Codec::Bzip2)),
        ("xz", |own| Ok(Codec::Xz { level: level(own, 0..=9, 6)? as u32 })),
        ("zstandard", |own| {
            let checksum = own.flag("include_checksum")?.unwrap_or(false);
            Ok(Codec::Zstd { level: level(own, -131_072..=22, 3)? as i32, checksum })
        }),
        ("snappy", |_| Ok(Codec::Snappy)),
    ];
    settings.choice("codec", &codecs)?.map_or(Ok(Codec::None), |read| read(settings))
}

const ZSTD: Codec = Codec::Zstd { level: 1, checksum: false };

fn parquet_options(settings: &Settings, default_codec: Codec) -> Result<ParquetOptions> {
    let codecs = [
        ("UNCOMPRESSED", Codec::None),
        ("SNAPPY", Codec::Snappy),
        ("GZIP", Codec::Gzip),
        ("BROTLI", Codec::Brotli),
        ("LZ4", Codec::Lz4Hadoop),
        ("LZ4_RAW", Codec::Lz4Raw),
        ("ZSTD", ZSTD),
    ];
    let dictionary_size = size(settings, "dictionary_page_size_kb", 1024, KIB)?;
    Ok(ParquetOptions {
        codec: settings.choice("compression_codec", &codecs)?.unwrap_or(default_codec),
        row_group_size: size(settings, "block_size_mb", 128, MIB)?.min(128 * MIB),
        page_size: size(settings, "page_size_kb", 1024, KIB)?.min(128 * MIB),
        dictionary_size: settings.flag("dictionary_encoding")?.unwrap_or(true).then_some(dictionary_size),
    })
}
