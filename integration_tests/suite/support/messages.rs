//! Builds catalogs and the messages that a source sends.

use std::ops::Range;

use serde_json::{Value, json};

pub const EMITTED_AT: i64 = 1_750_000_000_123;

/// Anything that can stand in a program's input, each item on its own line.
pub trait Lines {
    fn append_to(&self, input: &mut Vec<u8>);
}

impl Lines for Value {
    fn append_to(&self, input: &mut Vec<u8>) {
        self.to_string().append_to(input);
    }
}

impl Lines for str {
    fn append_to(&self, input: &mut Vec<u8>) {
        input.extend_from_slice(self.as_bytes());
        input.push(b'\n');
    }
}

impl Lines for String {
    fn append_to(&self, input: &mut Vec<u8>) {
        self.as_str().append_to(input);
    }
}

impl<T: Lines> Lines for Vec<T> {
    fn append_to(&self, input: &mut Vec<u8>) {
        self.iter().for_each(|line| line.append_to(input));
    }
}

/// Joins messages, lists of messages and raw lines into one input.
macro_rules! input {
    ($($lines:expr),+ $(,)?) => {{
        use $crate::support::messages::Lines;
        let mut input = Vec::new();
        $($lines.append_to(&mut input);)+
        input
    }};
}

pub trait With {
    /// Sets the member at a dotted path, such as `state.id`.
    fn with(self, path: &str, value: impl Into<Value>) -> Self;
    fn without(self, path: &str) -> Self;
}

fn member<'a>(root: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('.').filter(|name| !name.is_empty()).fold(root, |value, name| &mut value[name])
}

impl With for Value {
    fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        *member(&mut self, path) = value.into();
        self
    }

    fn without(mut self, path: &str) -> Self {
        let (parent, name) = path.rsplit_once('.').unwrap_or(("", path));
        member(&mut self, parent).as_object_mut().unwrap().shift_remove(name);
        self
    }
}

/// One entry of a configured catalog.
#[derive(Clone, Debug)]
pub struct Stream(pub Value);

impl With for Stream {
    fn with(self, path: &str, value: impl Into<Value>) -> Self {
        Self(self.0.with(path, value))
    }

    fn without(self, path: &str) -> Self {
        Self(self.0.without(path))
    }
}

/// A stream in namespace `app` with columns `id` and `note`, which the platform appends to in generation 7 of sync 31.
pub fn stream(name: &str) -> Stream {
    let stream = json!({"name": name, "namespace": "app", "supported_sync_modes": ["full_refresh"]});
    Stream(json!({"stream": stream, "sync_mode": "full_refresh", "destination_sync_mode": "append"}))
        .columns(json!({"id": {"type": "integer"}, "note": {"type": ["null", "string"]}}))
        .ids(7, 0, 31)
}

impl Stream {
    pub fn schema(self, schema: Value) -> Self {
        self.with("stream.json_schema", schema)
    }

    pub fn columns(self, properties: Value) -> Self {
        self.schema(json!({"type": "object", "properties": properties}))
    }

    pub fn namespace(self, namespace: impl Into<Value>) -> Self {
        self.with("stream.namespace", namespace)
    }

    pub fn mode(self, mode: &str) -> Self {
        self.with("destination_sync_mode", mode)
    }

    pub fn ids(self, generation: u64, minimum: u64, sync: u64) -> Self {
        self.with("generation_id", generation).with("minimum_generation_id", minimum).with("sync_id", sync)
    }

    /// As the platform asks for an overwrite.
    pub fn truncating(self) -> Self {
        self.ids(7, 7, 31)
    }

    /// As a custom connector sees it.
    pub fn without_ids(self) -> Self {
        self.without("generation_id").without("minimum_generation_id").without("sync_id")
    }

    /// As PyAirbyte sends it.
    pub fn with_constant_ids(self) -> Self {
        self.ids(1, 1, 1)
    }

    pub fn name(&self) -> &str {
        self.0["stream"]["name"].as_str().unwrap()
    }

    pub fn descriptor(&self) -> Value {
        json!({"name": self.name(), "namespace": self.0["stream"]["namespace"]})
    }

    pub fn record(&self, data: Value) -> Value {
        let namespace = &self.0["stream"]["namespace"];
        let record = json!({"stream": self.name(), "namespace": namespace, "data": data, "emitted_at": EMITTED_AT});
        json!({"type": "RECORD", "record": record})
    }

    /// A record whose `data` is exactly this text.
    pub fn raw_record(&self, data: &str) -> String {
        let frame = self.record(json!("<data>")).to_string();
        let (before, after) = frame.split_once("\"<data>\"").unwrap();
        [before, data, after].concat()
    }

    pub fn rows(&self, ids: Range<u64>) -> Vec<Value> {
        ids.map(|id| self.record(json!({"id": id, "note": format!("row {id}")}))).collect()
    }

    /// Rows of 64 KiB that compress poorly: sixteen make a MiB.
    pub fn heavy_rows(&self, ids: Range<u64>) -> Vec<String> {
        ids.map(|id| self.raw_record(&format!(r#"{{"id":{id},"note":"{}"}}"#, heavy_note(id)))).collect()
    }

    pub fn state(&self, cursor: u64) -> Value {
        let stream = json!({"stream_descriptor": self.descriptor(), "stream_state": {"cursor": cursor}});
        json!({"type": "STATE", "state": {"type": "STREAM", "stream": stream}})
    }

    pub fn status(&self, status: &str) -> Value {
        let status = json!({"stream_descriptor": self.descriptor(), "status": status});
        json!({"type": "TRACE", "trace": {"type": "STREAM_STATUS", "emitted_at": EMITTED_AT, "stream_status": status}})
    }

    pub fn complete(&self) -> Value {
        self.status("COMPLETE")
    }
}

pub fn heavy_note(id: u64) -> &'static str {
    static NOISE: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| super::noise(0, 4 << 20));
    &NOISE[(id as usize % 64) << 16..][..1 << 16]
}

pub fn global_state(cursor: u64) -> Value {
    let global = json!({"shared_state": {"cursor": cursor}, "stream_states": []});
    json!({"type": "STATE", "state": {"type": "GLOBAL", "global": global}})
}

pub fn legacy_state(cursor: u64) -> Value {
    json!({"type": "STATE", "state": {"type": "LEGACY", "data": {"cursor": cursor}}})
}
