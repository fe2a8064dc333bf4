//! `check` and `preview`, which both read a stream's first records.

use std::io::Write;
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use comfy_table::{ContentArrangement, Table, presets};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::config::StreamConfig;
use super::context::Source;
use super::fetch::{DownloadQueue, read_up_to};
use super::record::{FILE_COLUMNS, Selection};
use super::scan::{Event, Scan};
use super::{discover, listing};
use crate::error::{Error, Result};
use crate::protocol::output::list;
use crate::store::Entry;

const SHOWN: usize = 10;
const MAX_CELL: usize = 40;

type Row = IndexMap<String, Box<RawValue>>;

pub fn check(source: &Source) -> Result<()> {
    let streams: Vec<_> = source.config.streams.iter().collect();
    if streams.is_empty() {
        return Err(Error::config("No object under `gcs_path` has `csv` in its name. Check the path."));
    }
    streams.iter().zip(source.list(&streams)).try_for_each(|(stream, files)| {
        let files = files?;
        let newest = &files[files.len().checked_sub(1).ok_or_else(|| no_files(stream))?..];
        if source.config.is_raw {
            let object = source.object(&newest[0], &source.stop);
            let mut queue =
                DownloadQueue::new(std::slice::from_ref(&object), stream.format.access(), DownloadQueue::SAMPLE_READ);
            return queue.read_next(&mut |_, input| {
                read_up_to(&mut input.content.stream()?, 1, &mut Vec::new()).map(|_| Break(()))
            });
        }
        first_rows(source, stream, &Value::Null, newest, 1).map(drop)
    })
}

pub fn preview(source: &Source, only: Option<&str>) -> Result<()> {
    let all = &source.config.streams;
    let streams: Vec<_> = all.iter().filter(|stream| only.is_none_or(|name| name == stream.name)).collect();
    if let (Some(name), []) = (only, &streams[..]) {
        let names: Vec<_> = all.iter().map(|stream| format!("`{}`", stream.name)).collect();
        return Err(Error::config(format!("The config has no stream `{name}`. It has {}.", list(&names))));
    }
    streams.iter().zip(source.list(&streams)).try_for_each(|(stream, files)| {
        let mut files = files?;
        if files.is_empty() {
            return Err(no_files(stream));
        }
        let schema = discover::json_schema(source, stream, &files, show_warning);
        files.retain(|file| stream.filter.is_in_shard(file));
        let bytes = indicatif::BinaryBytes(files.iter().map(|file| file.size).sum());
        let describe = |file: &Arc<Entry>| vec![file.key.clone(), file.size.to_string(), listing::timestamp(file)];
        let title = format!("Stream `{}`: {} file(s), {bytes}", stream.name, files.len());
        show(&title, &["file", "bytes", "modified"], files.iter().take(SHOWN).map(describe));

        let schema = schema?;
        let columns = schema["properties"].as_object().into_iter().flatten();
        let columns: Vec<_> = columns.filter(|(name, _)| !FILE_COLUMNS.contains(&name.as_str())).collect();
        show(
            "Schema",
            &["column", "type"],
            columns.iter().map(|(name, schema)| vec![name.to_string(), type_name(schema)]),
        );
        if !source.config.is_raw {
            let names: Vec<_> = columns.iter().map(|(name, _)| name.as_str()).collect();
            let cells =
                |row: Row| names.iter().map(|name| row.get(*name).map_or(String::new(), |value| cell(value))).collect();
            show("First rows", &names, first_rows(source, stream, &schema, &files, SHOWN)?.into_iter().map(cells));
        }
        Ok(())
    })
}

fn no_files(stream: &StreamConfig) -> Error {
    Error::config(format!(
        "No file matches stream `{}`. Check its `globs`, which cover the whole name without the bucket (`*` stops at `/`, `**` does not), its other filters and `start_date`.",
        stream.name
    ))
}

fn first_rows(
    source: &Source,
    stream: &StreamConfig,
    schema: &Value,
    files: &[Arc<Entry>],
    count: usize,
) -> Result<Vec<Row>> {
    #[derive(Deserialize)]
    struct Message {
        record: Record,
    }
    #[derive(Deserialize)]
    struct Record {
        data: Row,
    }
    let mut rows = Vec::new();
    let scan = Scan {
        source,
        stream,
        selection: Selection::new(stream.selection_options(), schema).into(),
        ahead: DownloadQueue::SAMPLE_READ,
    };
    scan.run(files, |event| {
        if let Event::Records(_, chunk) = event {
            for message in
                serde_json::Deserializer::from_slice(&chunk.lines).into_iter::<Message>().take(count - rows.len())
            {
                let unreadable =
                    |_| Error::config(format!("A column of stream `{}` has a name that is no text.", stream.name));
                rows.push(message.map_err(unreadable)?.record.data);
            }
        }
        Ok(if rows.len() < count { Continue(()) } else { Break(()) })
    })?;
    Ok(rows)
}

fn type_name(schema: &Value) -> String {
    let options = schema["oneOf"].as_array().or(schema["type"].as_array());
    let names: Vec<_> = match (schema["format"].as_str().or(schema["type"].as_str()), options) {
        (Some(name), _) => vec![name.into()],
        (_, Some(options)) => {
            options.iter().map(|one| one.as_str().map_or_else(|| type_name(one), String::from)).collect()
        }
        _ => vec!["any".into()],
    };
    names.iter().filter(|name| names.len() == 1 || *name != "null").cloned().collect::<Vec<_>>().join(" or ")
}

/// As JSON, so that `"007"` and `7` look different.
fn cell(value: &RawValue) -> String {
    match value.get().char_indices().nth(MAX_CELL) {
        Some((end, _)) => format!("{}…", &value.get()[..end]),
        None => value.get().into(),
    }
}

fn show_warning(warning: &str) {
    drop(writeln!(std::io::stdout(), "{}\n", harmless(warning)));
}

/// A file's text must not drive the terminal.
fn harmless(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

fn show(title: &str, header: &[&str], rows: impl Iterator<Item = Vec<String>>) {
    let mut table = Table::new();
    table.load_preset(presets::UTF8_FULL_CONDENSED).set_content_arrangement(ContentArrangement::Dynamic);
    table.set_header(header.iter().map(|name| harmless(name)));
    table.add_rows(rows.map(|row| row.iter().map(|cell| harmless(cell)).collect::<Vec<_>>()));
    // A reader that has seen enough, such as `head`, is no failure.
    drop(writeln!(std::io::stdout(), "{title}\n{table}\n"));
}
