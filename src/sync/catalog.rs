//! Chooses the streams of a run and their modes, and writes the catalogs for the source and the destination.

use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::error::{Error, Result};
use crate::protocol::catalog::{Catalog, Stream, StreamName, SyncMode};
use crate::protocol::{output, parse_json};

/// A JSON object whose values keep their text, so that a schema reaches the source as it came.
type RawObject = IndexMap<String, Box<RawValue>>;

/// What a run does with the objects of earlier runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Append,
    Overwrite,
}

pub struct SyncStream {
    pub name: StreamName,
    pub mode: Mode,
    /// Whether the source reads on from a saved state.
    pub is_incremental: bool,
    /// Whether a table keeps one row for each of its keys.
    deduplicates: bool,
    /// Its entry in a configured catalog.
    configured: RawObject,
}

#[derive(Serialize, Deserialize)]
struct Streams<T> {
    streams: Vec<T>,
}

/// What decides the mode of a discovered stream.
#[derive(Deserialize)]
struct Keys {
    source_defined_cursor: Option<bool>,
    default_cursor_field: Option<Vec<String>>,
    source_defined_primary_key: Option<Vec<Vec<String>>>,
}

impl SyncStream {
    /// `stream` is an entry of the catalog that `discover` printed.
    pub fn discovered(stream: Box<RawValue>) -> serde_json::Result<Self> {
        let (described, keys): (Stream, Keys) =
            (serde_json::from_str(stream.get())?, serde_json::from_str(stream.get())?);
        let cursor = keys.default_cursor_field.unwrap_or_default();
        let is_incremental = described.supported_sync_modes.iter().flatten().any(|mode| *mode == SyncMode::Incremental)
            && (keys.source_defined_cursor == Some(true) || !cursor.is_empty());
        let mode = if is_incremental { Mode::Append } else { Mode::Overwrite };
        let mut configured = RawObject::from([("stream".into(), stream)]);
        set_modes(&mut configured, is_incremental, mode)?;
        configured.insert("cursor_field".into(), to_raw_value(&cursor)?);
        let key = keys.source_defined_primary_key.unwrap_or_default();
        configured.insert("primary_key".into(), to_raw_value(&key)?);
        let deduplicates = is_incremental && key.iter().any(|path| !path.is_empty());
        Ok(Self { name: described.full_name(), mode, is_incremental, deduplicates, configured })
    }
}

fn set_modes(configured: &mut RawObject, is_incremental: bool, mode: Mode) -> serde_json::Result<()> {
    configured.insert("sync_mode".into(), to_raw_value(if is_incremental { "incremental" } else { "full_refresh" })?);
    configured.insert("destination_sync_mode".into(), to_raw_value(&mode)?);
    Ok(())
}

pub fn from_discovery(catalog: &RawValue) -> Result<Vec<SyncStream>> {
    let remedy = "Narrow the source's config, or give a smaller catalog with `--catalog`";
    Catalog::check_size(catalog.get().len(), "The catalog that the source discovered", remedy)?;
    let read = || {
        let Streams { streams } = serde_json::from_str(catalog.get())?;
        streams.into_iter().map(SyncStream::discovered).collect::<serde_json::Result<Vec<_>>>()
    };
    match read() {
        Ok(streams) if streams.is_empty() => {
            Err(Error::config("The source found no streams. Check its config, and what its account may read."))
        }
        Ok(streams) => Ok(streams),
        Err(error) => Err(Error::system(format!(
            "The catalog that the source discovered cannot be used: {error}. Give one with `--catalog`."
        ))),
    }
}

/// Reads the configured catalog of `--catalog`, without its ids.
pub fn from_file(path: &Path) -> Result<Vec<SyncStream>> {
    let text = Catalog::read_text(path)?;
    let catalog = Catalog::parse(&text, path)?;
    let Streams::<RawObject> { streams } = parse_json(&text, path, "catalog", "Each stream must be an object.")?;
    let streams = catalog.streams.into_iter().zip(streams).map(|(entry, mut configured)| {
        let is_incremental = entry.sync_mode == Some(SyncMode::Incremental);
        let overwrites = entry.overwrites();
        let (name, mode) = (entry.stream.full_name(), if overwrites { Mode::Overwrite } else { Mode::Append });
        if is_incremental && overwrites {
            return Err(Error::config(format!(
                "Stream `{name}` is read incrementally and overwritten, which would leave only its newest rows. In the \
                 catalog, set its `sync_mode` to `full_refresh`, or its `destination_sync_mode` to `append`."
            )));
        }
        configured.retain(|key, _| !matches!(&**key, "generation_id" | "minimum_generation_id" | "sync_id"));
        Ok(SyncStream { name, mode, is_incremental, deduplicates: entry.deduplicates(), configured })
    });
    streams.collect()
}

/// Keeps the streams that `--streams` names, as `name` or as `namespace.name`.
pub fn select(mut streams: Vec<SyncStream>, wanted: &[String]) -> Result<Vec<SyncStream>> {
    let is_named = |stream: &SyncStream, wanted: &String| {
        [wanted.as_str(), wanted.trim()]
            .iter()
            .any(|text| stream.name.name == *text || stream.name.to_string() == *text)
    };
    if let Some(unknown) = wanted.iter().find(|wanted| !streams.iter().any(|stream| is_named(stream, wanted))) {
        let known: Vec<_> = streams.iter().map(|stream| format!("`{}`", stream.name)).collect();
        return Err(Error::config(format!(
            "`--streams` names `{unknown}`, which is not among the streams. Choose from {}.",
            output::list(&known)
        )));
    }
    streams.retain(|stream| wanted.is_empty() || wanted.iter().any(|wanted| is_named(stream, wanted)));
    Ok(streams)
}

pub fn for_source(streams: &[SyncStream]) -> serde_json::Result<String> {
    serde_json::to_string(&Streams { streams: streams.iter().map(|stream| &stream.configured).collect() })
}

/// To the destination, a stream that is refreshed is an overwrite.
pub fn for_destination(
    streams: &[SyncStream],
    is_refreshed: &[bool],
    sync_id: i64,
    is_for_tables: bool,
) -> serde_json::Result<Catalog> {
    let entry = |(stream, &is_refreshed): (&SyncStream, &bool)| {
        let mut configured = stream.configured.clone();
        configured.insert("sync_id".into(), to_raw_value(&sync_id)?);
        if is_refreshed {
            set_modes(&mut configured, false, Mode::Overwrite)?;
        }
        if is_for_tables && stream.deduplicates {
            let mode = if is_refreshed || stream.mode == Mode::Overwrite { "overwrite_dedup" } else { "append_dedup" };
            configured.insert("destination_sync_mode".into(), to_raw_value(mode)?);
        }
        serde_json::from_str(&serde_json::to_string(&configured)?)
    };
    Ok(Catalog { streams: streams.iter().zip(is_refreshed).map(entry).collect::<serde_json::Result<_>>()? })
}
