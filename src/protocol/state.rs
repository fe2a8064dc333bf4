//! STATE and stream status messages, as a destination reads and echoes them.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};

use super::catalog::{Descriptor, StreamIndex};
use crate::error::Error;
use crate::json::{Cursor, Member};

/// An object whose values keep their text.
type RawObject = IndexMap<String, Box<RawValue>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Stream(usize),
    Global,
    /// LEGACY or untyped. Like a global state, it covers all streams.
    Legacy,
}

/// A stream's state that holds nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blank {
    /// Null or absent, as in Airbyte's Clear.
    Null,
    /// `{}`, which Airbyte sends for a full refresh that has no state of its own.
    EmptyObject,
}

#[derive(Debug)]
pub struct State {
    pub scope: Scope,
    /// The streams whose own state, in this message, is blank.
    pub blanks: Vec<(usize, Blank)>,
    /// What socket mode matches records by.
    pub id: Option<u64>,
    pub partition_id: Option<String>,
    pub source_records: Option<u64>,
    pub stream_partitions: Vec<(usize, String)>,
    /// The state as it came, less the members that the echo sets and its closing brace.
    opening: String,
}

/// Records and their input bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    pub records: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Status {
    Complete,
    Incomplete,
    #[serde(other)]
    UnderWay,
}

pub enum Trace {
    Status(usize, Status),
    /// With the stream that it names.
    Error(Error, Option<usize>),
    Other,
}

#[derive(Debug)]
pub enum Unusable {
    Malformed,
    UnknownStream(Descriptor),
}

/// A state's members. PyAirbyte repeats some, which serde would refuse.
struct Members<'a>(Vec<Member<'a>>);

#[derive(Deserialize)]
struct Stats {
    #[serde(rename = "recordCount")]
    record_count: Option<f64>,
}

#[derive(Deserialize)]
struct Global<'a> {
    #[serde(borrow)]
    stream_states: Option<Vec<Entry<'a>>>,
}

#[derive(Deserialize)]
struct Entry<'a> {
    stream_descriptor: Descriptor,
    #[serde(borrow)]
    stream_state: Option<&'a RawValue>,
    partition_id: Option<String>,
}

impl Entry<'_> {
    fn blank(&self) -> Option<Blank> {
        let Some(state) = self.stream_state else { return Some(Blank::Null) };
        state.get().bytes().filter(|byte| *byte > b' ').eq(*b"{}").then_some(Blank::EmptyObject)
    }
}

impl std::ops::AddAssign for Count {
    fn add_assign(&mut self, other: Self) {
        self.records += other.records;
        self.bytes += other.bytes;
    }
}

impl State {
    pub fn parse(text: &[u8], streams: &StreamIndex) -> Result<Self, Unusable> {
        let members = Members::of(text).ok_or(Unusable::Malformed)?;
        let (mut blanks, mut stream_partitions) = (Vec::new(), Vec::new());
        let scope = match members.get::<String>("type")?.as_deref() {
            Some("STREAM") => {
                let entry: Entry = members.get("stream")?.ok_or(Unusable::Malformed)?;
                let blank = entry.blank();
                let stream = locate(entry.stream_descriptor, streams)?;
                blanks.extend(blank.map(|blank| (stream, blank)));
                Scope::Stream(stream)
            }
            Some("GLOBAL") => {
                let global: Option<Global> = members.get("global")?.or(members.get("global_")?);
                for entry in global.and_then(|global| global.stream_states).unwrap_or_default() {
                    let Some(stream) = streams.find_described(&entry.stream_descriptor) else { continue };
                    blanks.extend(entry.blank().map(|blank| (stream, blank)));
                    stream_partitions.extend(entry.partition_id.map(|partition| (stream, partition)));
                }
                Scope::Global
            }
            _ => Scope::Legacy,
        };
        // Only socket mode needs these, and it refuses a state that lacks them.
        let stats: Option<Stats> = members.get("sourceStats").unwrap_or_default();
        Ok(Self {
            scope,
            blanks,
            id: members.get("id").unwrap_or_default(),
            partition_id: members.get("partition_id").unwrap_or_default(),
            source_records: stats.and_then(|stats| Some(stats.record_count? as u64)),
            stream_partitions,
            opening: members.opening(),
        })
    }

    pub fn size(&self) -> usize {
        self.opening.len()
    }

    /// Appends the message that says: the `records` since the last state are stored, which makes `total` in all.
    pub fn write_echo(&self, records: u64, total: Count, out: &mut String) {
        use std::fmt::Write;
        let comma = if self.opening.len() > 1 { "," } else { "" };
        let _ = writeln!(
            out,
            r#"{{"type":"STATE","state":{}{comma}"destinationStats":{{"recordCount":{records}.0}},"committedRecordsCount":{},"committedBytesCount":{}}}}}"#,
            self.opening, total.records, total.bytes
        );
    }

    /// In socket mode the platform reads each stream's totals from its entry of a GLOBAL state.
    pub fn set_stream_totals(&mut self, streams: &StreamIndex, totals: &[Count]) -> Option<()> {
        let mut state: RawObject = serde_json::from_str(&format!("{}}}", self.opening)).ok()?;
        let mut global: RawObject = serde_json::from_str(state.get("global")?.get()).ok()?;
        let mut entries: Vec<RawObject> = serde_json::from_str(global.get("stream_states")?.get()).ok()?;
        for entry in &mut entries {
            let descriptor = serde_json::from_str(entry.get("stream_descriptor")?.get()).ok()?;
            let Some(stream) = streams.find_described(&descriptor) else { continue };
            entry.retain(|key, _| key != "id" && key != "partition_id");
            entry.insert("committedRecordsCount".into(), to_raw_value(&totals[stream].records).ok()?);
            entry.insert("committedBytesCount".into(), to_raw_value(&totals[stream].bytes).ok()?);
        }
        global.insert("stream_states".into(), to_raw_value(&entries).ok()?);
        state.insert("global".into(), to_raw_value(&global).ok()?);
        self.opening = Members::of(&serde_json::to_vec(&state).ok()?)?.opening();
        Some(())
    }
}

impl<'a> Members<'a> {
    fn of(state: &'a [u8]) -> Option<Self> {
        let (mut cursor, mut members) = (Cursor::new(state), Vec::new());
        (cursor.peek() == b'{').then(|| cursor.members(&mut members))?.ok()?;
        Some(Self(members))
    }

    fn get<T: Deserialize<'a>>(&self, name: &str) -> Result<Option<T>, Unusable> {
        let member = self.0.iter().rfind(|(key, value)| *key.decoded() == *name.as_bytes() && !value.is_null());
        member.map(|(_, value)| serde_json::from_slice(value.bytes).map_err(|_| Unusable::Malformed)).transpose()
    }

    fn opening(&self) -> String {
        let mut text =
            Vec::with_capacity(self.0.iter().map(|(key, value)| key.raw().len() + value.bytes.len() + 4).sum());
        text.push(b'{');
        for (key, value) in &self.0 {
            if !matches!(&*key.decoded(), b"destinationStats" | b"committedRecordsCount" | b"committedBytesCount") {
                text.extend_from_slice(if text.len() > 1 { b",\"" } else { b"\"" });
                text.extend_from_slice(key.raw());
                text.extend_from_slice(b"\":");
                value.write_compact(&mut text);
            }
        }
        String::from_utf8(text).unwrap_or_default()
    }
}

fn locate(descriptor: Descriptor, streams: &StreamIndex) -> Result<usize, Unusable> {
    streams.find_described(&descriptor).ok_or(Unusable::UnknownStream(descriptor))
}

pub fn parse_trace(trace: &[u8], streams: &StreamIndex) -> Result<Trace, Unusable> {
    #[derive(Deserialize)]
    struct Fields {
        #[serde(rename = "type")]
        kind: Option<String>,
        stream_status: Option<StreamStatus>,
        #[serde(default)]
        error: serde_json::Value,
    }
    #[derive(Deserialize)]
    struct StreamStatus {
        stream_descriptor: Descriptor,
        status: Status,
    }
    let trace: Fields = serde_json::from_slice(trace).map_err(|_| Unusable::Malformed)?;
    match trace.stream_status {
        _ if trace.kind.as_deref() == Some("ERROR") => {
            let descriptor = Descriptor::deserialize(&trace.error["stream_descriptor"]).ok();
            Ok(Trace::Error(source_error(&trace.error), descriptor.and_then(|named| streams.find_described(&named))))
        }
        Some(body) if trace.kind.is_none_or(|kind| kind == "STREAM_STATUS") => {
            Ok(Trace::Status(locate(body.stream_descriptor, streams)?, body.status))
        }
        _ => Ok(Trace::Other),
    }
}

/// An ERROR trace of any shape is a failure of the source.
pub fn source_error(body: &serde_json::Value) -> Error {
    const MAX_CHARACTERS: usize = 4000;
    let message: String =
        body["message"].as_str().unwrap_or("it gave no reason").chars().take(MAX_CHARACTERS).collect();
    match body["failure_type"].as_str() {
        Some("config_error") => Error::config(message),
        Some("system_error") => Error::system(message),
        _ => Error::transient(message),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_with_repeated_keys_is_read_and_echoed_as_it_came() {
        let streams =
            StreamIndex::new(&serde_json::from_str(r#"{"streams":[{"stream":{"name":"u"}}]}"#).unwrap()).unwrap();
        let members =
            r#"{"type":"GLOBAL","global_":{"stream_states":[{"stream_descriptor":{"name":"u"}}]},"global_":null"#;
        let state = State::parse(format!("{members}}}").as_bytes(), &streams).unwrap();
        let mut echo = String::new();
        state.write_echo(0, Count::default(), &mut echo);
        assert!(state.scope == Scope::Global && state.blanks == [(0, Blank::Null)] && echo.contains(members), "{echo}");
    }
}
