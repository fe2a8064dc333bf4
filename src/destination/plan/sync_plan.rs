//! Everything about a run that is settled before its first record.

use std::cell::LazyCell;
use std::time::Duration;

use hashbrown::HashMap;

use super::channels::{Channels, Serialization};
use super::config::Config;
use super::keys::KeyTemplate;
use super::mode::{Caller, Mode, UnconfirmedOverwrite};
use super::partition::EXTRACTED_AT;
use super::pyairbyte::CacheNames;
use super::template::{Template, Token};
use crate::error::{Error, Result};
use crate::format::{BatchSizes, OnInvalid, StreamEncoder};
use crate::json::path_heads;
use crate::memory::{Budget, KIB};
use crate::protocol::catalog::{Catalog, ConfiguredStream, StreamIndex, StreamName};
use crate::protocol::output;
use chrono::{DateTime, Utc};

pub struct SyncPlan {
    pub streams: Vec<StreamPlan>,
    pub index: StreamIndex,
    pub channels: Channels,
    pub budget: Budget,
    pub started: DateTime<Utc>,
    /// Set only under the Airbyte platform.
    pub job_id: Option<i64>,
    pub sync_id: i64,
    pub manifest_folder: Option<String>,
    pub content_type: &'static str,
    pub unconfirmed_overwrite: UnconfirmedOverwrite,
    pub max_object_size: u64,
    pub checkpoint_interval: Duration,
    pub on_invalid: OnInvalid,
}

pub struct StreamPlan {
    /// As messages spell it.
    pub name: StreamName,
    /// After the namespace mapping.
    pub destination_name: StreamName,
    /// The `--name` of a sync, which keeps its objects apart from those of other syncs of the same stream.
    pub sync_name: Option<String>,
    pub mode: Mode,
    pub generation_id: i64,
    pub is_resumable: bool,
    pub takes_files: bool,
    pub is_partitioned: bool,
    pub cache_names: Option<CacheNames>,
    pub encoder: StreamEncoder,
    pub sizes: BatchSizes,
    pub keys: KeyTemplate,
    /// Its entry in the catalog, kept only until its table has been opened.
    pub configured: Option<Box<ConfiguredStream>>,
}

impl SyncPlan {
    pub fn new(config: &Config, catalog: Catalog, channels: Channels, job_id: Option<i64>) -> Result<Self> {
        let index = StreamIndex::new(&catalog)?;
        let started = Utc::now();
        let sync_id = catalog.streams.iter().find_map(|stream| stream.sync_id).or(job_id).unwrap_or(0);
        let mut named = Vec::new();
        for configured in &catalog.streams {
            let source = configured.stream.full_name();
            let mapped = channels.map(&source);
            let template = config.template_for([&source, &mapped]);
            let keys =
                KeyTemplate::new(template, &mapped, configured.sync_id.or(job_id).unwrap_or(0), config.format, started);
            let keys = if config.is_local() { keys.on_disk() } else { keys };
            named.push(NamedStream { source, mapped, template, keys });
        }
        refuse_look_alikes(&named)?;
        config.warn_of_likely_mistakes();

        let budget = Budget::for_this_machine(
            named.len() > 1 || named.iter().any(|stream| stream.keys.fields().next().is_some()),
        );
        // A batch can grow fourfold when it is encoded, and an object may run over by only a quarter.
        let largest_batch = (config.max_object_size as usize / 6).min(budget.encoding / 5 * 4).max(256 * KIB);
        let streams = catalog
            .streams
            .into_iter()
            .zip(named)
            .map(|(configured, named)| StreamPlan::new(config, configured, named, largest_batch, job_id));
        let mut streams: Vec<_> = streams.collect::<Result<_>>()?;
        if channels.serialization == Serialization::Protobuf {
            streams.iter_mut().for_each(|stream| stream.encoder.expect_frames());
        }
        Ok(Self {
            streams,
            index,
            channels,
            budget,
            started,
            job_id,
            sync_id,
            manifest_folder: config.manifest_folder.clone(),
            content_type: config.format.content_type(),
            unconfirmed_overwrite: config.unconfirmed_overwrite,
            max_object_size: config.max_object_size,
            checkpoint_interval: config.checkpoint_interval,
            on_invalid: config.on_invalid,
        })
    }
}

struct NamedStream<'a> {
    source: StreamName,
    mapped: StreamName,
    template: &'a Template,
    keys: KeyTemplate,
}

impl StreamPlan {
    fn new(
        config: &Config,
        mut configured: ConfiguredStream,
        named: NamedStream,
        largest_batch: usize,
        job_id: Option<i64>,
    ) -> Result<Self> {
        let NamedStream { source, mapped, keys, .. } = named;
        let caller = Caller::of(&configured, job_id);
        let mode = Mode::of(&configured, caller, config.unconfirmed_overwrite, &keys)?;
        if configured.deduplicates() && !configured.overwrites() && !config.is_for_tables {
            output::warn(&format!(
                "Stream `{source}` asks for `append_dedup`, but objects cannot be deduplicated, so its records are appended. \
                 For one row for each key, use destination-gcs-iceberg."
            ));
        }
        warn_of_undeclared_partitions(&source, &configured, &keys);
        // Rows and schemas carry the names and the id that the destination goes by.
        (configured.stream.namespace, configured.stream.name) = (Some(mapped.namespace.clone()), mapped.name.clone());
        configured.sync_id = configured.sync_id.or(job_id);
        let partition_fields: Vec<_> = keys.fields().flat_map(|field| path_heads(&field.name)).collect();
        let rules = config.value_rules_for([&source, &mapped]);
        let encoder = StreamEncoder::new(config.format, &configured, rules, &partition_fields)?;
        log_renames(&source, &encoder);
        Ok(Self {
            name: source,
            destination_name: mapped,
            sync_name: None,
            mode,
            generation_id: configured.generation_id.unwrap_or(0),
            is_resumable: configured.stream.is_resumable == Some(true),
            takes_files: configured.include_files == Some(true),
            is_partitioned: !partition_fields.is_empty(),
            cache_names: (caller == Caller::PyAirbyte)
                .then(|| CacheNames::new(crate::schema::property_names(&configured))),
            sizes: encoder.batch_sizes(largest_batch),
            encoder,
            keys,
            configured: config.is_for_tables.then(|| configured.into()),
        })
    }
}

/// Streams may share keys only where the template leaves out the variable that would part them.
fn refuse_look_alikes(streams: &[NamedStream]) -> Result<()> {
    let mut by_outline = HashMap::new();
    for stream in streams {
        let first: &NamedStream = by_outline.entry((stream.keys.outline(), &stream.template.path)).or_insert(stream);
        let should_part = |token: &Token| match token {
            Token::Namespace { .. } => first.mapped.namespace != stream.mapped.namespace,
            Token::StreamName { .. } => first.mapped.name != stream.mapped.name,
            _ => false,
        };
        if stream.template.path.iter().any(should_part) {
            return Err(Error::config(format!(
                "Streams `{}` and `{}` would both be stored under `{}`. Give one its own path in `stream_overrides`, or use \
                 ${{STREAM_NAME_EXACT}} and ${{NAMESPACE_EXACT}} in `gcs_path_format`.",
                first.source,
                stream.source,
                stream.keys.prefix()
            )));
        }
    }
    Ok(())
}

fn log_renames(stream: &StreamName, encoder: &StreamEncoder) {
    let renames: Vec<_> = encoder.renames().iter().map(|(field, column)| format!("`{field}` as `{column}`")).collect();
    if !renames.is_empty() {
        output::info(&format!(
            "Stream `{stream}` has fields whose column names collide. It stores {}.",
            output::list(&renames)
        ));
    }
}

/// A field that no record has sends them all to the default partition.
fn warn_of_undeclared_partitions(stream: &StreamName, configured: &ConfiguredStream, keys: &KeyTemplate) {
    let declared = LazyCell::new(|| crate::schema::property_names(configured));
    for field in keys.fields() {
        if !declared.is_empty()
            && field.name != EXTRACTED_AT
            && !path_heads(&field.name).any(|head| declared.iter().any(|name| name == head))
        {
            output::warn(&format!(
                "Stream `{stream}` is partitioned by `{}`, which its schema does not declare; rows without it go to the default \
                 partition. Check the name, and write any date format as in ${{FIELD:created_at:%Y-%m-%d}}.",
                field.name
            ));
        }
    }
}
