//! Everything about a run that is settled before its first record.

use std::cell::LazyCell;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;

use super::channel::Channels;
use super::config::Config;
use super::ending::Mode;
use super::key::Keys;
use super::naming::Names;
use super::overwrite::{GENERATION_TAG, MODE_TAG, STREAM_TAG};
use super::rewrite::CacheNames;
use super::template::{Template, Token};
use crate::error::{Error, Result};
use crate::format::{BatchSizes, OnInvalid, StreamEncoder};
use crate::memory::{Budget, KIB, SpillPool};
use crate::protocol::catalog::{Catalog, ConfiguredStream, StreamIndex, StreamName};
use crate::protocol::output;
use crate::store::gcs::RetryPolicy;
use crate::store::{Attributes, Metadata, Store, Uploader, sha256_hex};

pub struct Job {
    pub streams: Vec<Stream>,
    pub index: StreamIndex,
    pub channels: Channels,
    pub budget: Budget,
    pub spill: Arc<SpillPool>,
    pub uploader: Arc<Uploader>,
    pub names: Names,
    pub max_object_size: u64,
    pub checkpoint_interval: Duration,
    pub on_invalid: OnInvalid,
}

pub struct Stream {
    /// As messages spell it.
    pub name: StreamName,
    pub mode: Mode,
    pub is_resumable: bool,
    pub takes_files: bool,
    pub is_partitioned: bool,
    pub cache_names: Option<CacheNames>,
    pub layout: StreamEncoder,
    pub sizes: BatchSizes,
    pub keys: Keys,
    pub attributes: Arc<Attributes>,
}

impl Job {
    pub fn new(config: &Config, catalog: Catalog, channels: Channels, policy: RetryPolicy) -> Result<Arc<Self>> {
        let index = StreamIndex::new(&catalog)?;
        let start = chrono::Utc::now();
        let mut named = Vec::new();
        for configured in &catalog.streams {
            let source = configured.stream.full_name();
            let mapped = channels.map(&source);
            let template = config.template_for([&source, &mapped]);
            let keys = Keys::new(template, &mapped, configured.sync_id.unwrap_or(0), config.format, start);
            let keys = if config.is_local() { keys.on_disk() } else { keys };
            named.push(Named { source, mapped, template, keys });
        }
        refuse_look_alikes(&named)?;
        config.warn_of_slips();

        let budget = Budget::for_this_machine(
            named.len() > 1 || named.iter().any(|stream| stream.keys.fields().next().is_some()),
        );
        // A batch can grow fourfold when it is encoded, and an object may run over by only a quarter.
        let largest_batch = (config.max_object_size as usize / 6).min(budget.encoding / 5 * 4).max(256 * KIB);
        let streams = catalog
            .streams
            .into_iter()
            .zip(named)
            .map(|(configured, named)| Stream::new(config, configured, named, largest_batch));
        let streams: Vec<_> = streams.collect::<Result<_>>()?;
        let spill = SpillPool::new(budget.held);
        Ok(Arc::new(Self {
            names: Names::new(streams.len()),
            uploader: Uploader::new(config.place.open(policy)?, spill.clone(), budget.uploading),
            streams,
            index,
            channels,
            budget,
            spill,
            max_object_size: config.max_object_size,
            checkpoint_interval: config.checkpoint_interval,
            on_invalid: config.on_invalid,
        }))
    }

    pub fn store(&self) -> &dyn Store {
        &*self.uploader.store
    }
}

struct Named<'a> {
    source: StreamName,
    mapped: StreamName,
    template: &'a Template,
    keys: Keys,
}

impl Stream {
    fn new(config: &Config, mut configured: ConfiguredStream, named: Named, largest_batch: usize) -> Result<Self> {
        let Named { source, mapped, keys, .. } = named;
        let (mode, warning) = Mode::of(&configured);
        if let Some(warning) = warning {
            output::warn(&format!("Stream `{source}` {warning}"));
        }
        warn_of_undeclared_partitions(&source, &configured, &keys);
        let mut metadata = Metadata::from([
            (GENERATION_TAG.into(), configured.generation_id.unwrap_or(0).to_string()),
            (STREAM_TAG.into(), sha256_hex(format!("{}\0{}", mapped.namespace, mapped.name).as_bytes())),
        ]);
        metadata.extend((mode == Mode::Append).then(|| (MODE_TAG.into(), "append".into())));
        (configured.stream.namespace, configured.stream.name) = (Some(mapped.namespace), mapped.name);
        let partition_fields: Vec<_> = keys.fields().map(|field| field.name.as_str()).collect();
        let layout = StreamEncoder::new(config.format, &configured, config.on_invalid, &partition_fields)?;
        Ok(Self {
            name: source,
            mode,
            is_resumable: configured.stream.is_resumable == Some(true),
            takes_files: configured.include_files == Some(true),
            is_partitioned: !partition_fields.is_empty(),
            cache_names: configured
                .is_from_pyairbyte()
                .then(|| CacheNames::new(crate::schema::property_names(&configured))),
            sizes: layout.batch_sizes(largest_batch),
            layout,
            keys,
            attributes: Arc::new(Attributes { content_type: config.format.content_type(), metadata }),
        })
    }
}

/// Streams may share keys only where the template leaves out the variable that would part them.
fn refuse_look_alikes(streams: &[Named]) -> Result<()> {
    let mut by_outline = HashMap::new();
    for stream in streams {
        let first: &Named = by_outline.entry((stream.keys.outline(), &stream.template.path)).or_insert(stream);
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

/// A field that no record has sends them all to the default partition.
fn warn_of_undeclared_partitions(stream: &StreamName, configured: &ConfiguredStream, keys: &Keys) {
    let declared = LazyCell::new(|| crate::schema::property_names(configured));
    for field in keys.fields() {
        if !declared.is_empty() && !declared.contains(&field.name) {
            output::warn(&format!(
                "Stream `{stream}` is partitioned by `{}`, which its schema does not declare; rows without it go to the default \
                 partition. Check the name, and write any date format as in ${{FIELD:created_at:%Y-%m-%d}}.",
                field.name
            ));
        }
    }
}
