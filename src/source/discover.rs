//! The schemas of streams.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::config::{SchemaSource, StreamConfig};
use super::context::Source;
use super::fetch::DownloadQueue;
use super::format::Discovery;
use super::listing::{self, Files};
use super::record::schema::{Columns, JsonType, all_nullable, nullable};
use super::record::{DISCOVERED_COLUMNS, FILE_COLUMNS};
use crate::error::{Error, Failure, Result};
use crate::protocol::output;
use crate::store::Entry;

/// The members of an archive that are looked at.
const MAX_MEMBERS: usize = 10;

/// Shows a warning to the user.
type Warn = fn(&str);

pub fn run(source: &Source) -> Result<()> {
    let streams: Vec<_> = source.config.streams.iter().collect();
    let describe = |(stream, files): (&&StreamConfig, Result<Files>)| {
        let mut described = json!({
            "name": stream.name,
            "json_schema": json_schema(source, stream, &files?, output::warn)?,
            "supported_sync_modes": ["full_refresh", "incremental"],
            "source_defined_cursor": true,
            "default_cursor_field": [FILE_COLUMNS[0]],
            "is_resumable": true,
            "is_file_based": source.config.is_raw,
        });
        if let Some(key) = &stream.primary_key {
            described["source_defined_primary_key"] = json!([[key]]);
        }
        Ok(described)
    };
    let streams: Vec<_> = streams.iter().zip(source.list(&streams)).map(describe).collect::<Result<_>>()?;
    output::send(&json!({"type": "CATALOG", "catalog": {"streams": streams}}));
    Ok(())
}

pub fn json_schema(source: &Source, stream: &StreamConfig, files: &[Arc<Entry>], warn: Warn) -> Result<Value> {
    let object = |columns: Columns| json!({"type": "object", "properties": Map::from_iter(columns)});
    let file_columns = FILE_COLUMNS.map(|name| (name.into(), JsonType::String.schema()));
    let found = match (&stream.schema, stream.format.fixed_columns()) {
        (_, Some(fixed)) if source.config.is_raw => return Ok(object(all_nullable(fixed))),
        (SchemaSource::None, _) => None,
        (SchemaSource::Given(given), _) => Some(given.clone()),
        (_, Some(fixed)) => Some(all_nullable(fixed)),
        _ if files.is_empty() => None,
        (SchemaSource::Newest(count), _) => {
            Some(infer(source, stream, &files[files.len().saturating_sub(*count)..], warn)?)
        }
        (SchemaSource::FirstFound, _) => {
            let first = files.iter().min_by_key(|file| &file.key).cloned();
            Some(infer(source, stream, first.as_slice(), warn)?)
        }
    };
    let Some(mut columns) = found else {
        return Ok(object([("data".into(), JsonType::Object.schema())].into_iter().chain(file_columns).collect()));
    };
    let partitions = files.iter().filter(|_| stream.parses_partitions).flat_map(|file| listing::partitions(&file.key));
    columns.extend(partitions.map(|(name, _)| (name, nullable(JsonType::String.schema()))));
    columns.extend(stream.format.added_column().map(|name| (name.into(), nullable(JsonType::String.schema()))));
    if let Some(wanted) = &stream.read_columns {
        let is_added =
            |name: &str| FILE_COLUMNS.contains(&name) || stream.extra_columns.iter().any(|(extra, _)| extra == name);
        if let Some(missing) = wanted.iter().find(|name| !columns.contains_key(*name) && !is_added(name)) {
            return Err(Error::config(format!(
                "Stream `{}` has no column `{missing}`, which its `read_columns` names. Correct the name, or declare the column in `input_schema`.",
                stream.name
            )));
        }
        columns.retain(|name, _| wanted.contains(name));
    }
    columns.extend(stream.extra_columns.iter().map(|(name, _)| (name.clone(), nullable(JsonType::String.schema()))));
    columns.retain(|name, _| !FILE_COLUMNS.contains(&name.as_str()));
    let names: Vec<_> = columns.keys().cloned().collect();
    columns.extend(file_columns);
    let mut schema = object(columns);
    schema[DISCOVERED_COLUMNS] = names.into();
    Ok(schema)
}

/// A file that cannot be parsed is left out, since a sync will name it anyway.
fn infer(source: &Source, stream: &StreamConfig, files: &[Arc<Entry>], warn: Warn) -> Result<Columns> {
    let (mut discovery, mut failures) = (Discovery::default(), Vec::new());
    for file in files {
        let (object, mut members) = (source.object(file, &source.stop), 0);
        let mut queue = DownloadQueue::new(&[object], stream.format.access(), DownloadQueue::SAMPLE_READ);
        let result = queue.read_next(&mut |_, input| {
            let is_member = input.is_member;
            stream.format.discover(input, &mut discovery)?;
            members += 1;
            Ok(if is_member && members < MAX_MEMBERS { Continue(()) } else { Break(()) })
        });
        match result {
            Err(error) if error.failure != Failure::Config => return Err(error),
            result => failures.extend(result.err()),
        }
    }
    let is_wanted = |name: &str| stream.read_columns.as_ref().is_none_or(|wanted| wanted.iter().any(|own| own == name));
    let (columns, warnings) = discovery.finish(is_wanted);
    if columns.is_empty() {
        return Err(failures.into_iter().next().unwrap_or_else(|| {
            Error::config(format!(
                "The newest files of stream `{}` have no columns. Check its `globs` and `format`, or give it an `input_schema`.",
                stream.name
            ))
        }));
    }
    failures.iter().for_each(|error| warn(&format!("A file was left out of the schema. {error}")));
    warnings.iter().for_each(|warning| warn(&format!("Stream `{}`: {warning}", stream.name)));
    Ok(all_nullable(columns))
}
