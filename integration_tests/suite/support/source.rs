//! `source-gcs` with a bucket, a config and a working folder of its own.

use std::ffi::OsStr;
use std::process::Command;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use serde_json::{Value, json};

use super::destination::{Destination, destination};
use super::formats::jsonl;
use super::gcs::{ACCESS_ID, BUCKET, FakeGcs, Op, SECRET};
use super::messages::{Stream, With};
use super::outcome::Outcome;
use super::process::Process;

pub struct Source {
    pub config: Value,
    /// Owns the bucket and the folder.
    pub out: Destination,
}

/// Changes the config.
impl With for Source {
    fn with(self, path: &str, value: impl Into<Value>) -> Self {
        Self { config: self.config.with(path, value), ..self }
    }

    fn without(self, path: &str) -> Self {
        Self { config: self.config.without(path), ..self }
    }
}

/// Reads `in/**` as the stream `items`, with an HMAC key.
pub fn source(filetype: &str) -> Source {
    let out = destination(jsonl()).with_plain_keys();
    let config = json!({
        "bucket": BUCKET,
        "gcs_endpoint": out.gcs.endpoint(),
        "credentials": {"auth_type": "HMAC", "hmac_key_access_id": ACCESS_ID, "hmac_key_secret": SECRET},
        "streams": [{"name": "items", "globs": ["in/**"], "format": {"filetype": filetype}}],
    });
    // No setting keeps the refresh of a user's token on this machine. Should a fault cause one, it ends at the bucket.
    let proxy = out.gcs.endpoint();
    Source { config, out: out.env("HTTPS_PROXY", proxy) }
}

/// An incremental stream of a catalog that names no columns, and so takes all.
pub fn incremental(name: &str) -> Stream {
    let stream = json!({"name": name, "json_schema": {}});
    Stream(json!({"stream": stream, "sync_mode": "incremental", "destination_sync_mode": "append"}))
}

impl Source {
    pub fn gcs(&self) -> &FakeGcs {
        &self.out.gcs
    }

    pub fn env(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        Self { out: self.out.env(name, value), ..self }
    }

    /// Changes the config's last stream.
    pub fn set(mut self, path: &str, value: impl Into<Value>) -> Self {
        let stream = self.config["streams"].as_array_mut().unwrap().last_mut().unwrap();
        *stream = stream.take().with(path, value);
        self
    }

    pub fn and_stream(mut self, name: &str, glob: &str) -> Self {
        let stream = json!({"name": name, "globs": [glob], "format": {"filetype": "csv"}});
        self.config["streams"].as_array_mut().unwrap().push(stream);
        self
    }

    pub fn put(&self, key: &str, data: impl Into<Bytes>) {
        self.gcs().put(key, data, &[]);
    }

    /// Stores CSV files of one row, whose `id` is the file's name.
    pub fn seed(&self, keys: &[&str]) {
        keys.iter().for_each(|key| self.put(key, format!("id\n{key}\n")));
    }

    pub fn stamp(&self, key: &str, time: impl Into<SystemTime>) {
        self.gcs().bucket().edit(key, |object| object.modified = time.into().into());
    }

    pub fn age(&self, key: &str, days: u64) {
        self.stamp(key, SystemTime::now() - Duration::from_secs(days * 86_400));
    }

    /// The keys of the requests of this kind so far, sorted.
    pub fn requested(&self, op: Op) -> Vec<String> {
        let mut keys: Vec<_> = self.gcs().calls_of(op).into_iter().map(|call| call.key).collect();
        keys.sort_unstable();
        keys
    }

    pub fn bare_command(&self, arguments: &[&str]) -> Command {
        self.out.command_of(env!("CARGO_BIN_EXE_source-gcs"), arguments)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        self.out.save("source.json", self.config.to_string());
        self.bare_command(&[arguments, &["--config", "source.json"]].concat())
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        Process::start(self.command(arguments)).finish()
    }

    pub fn check(&self) -> Outcome {
        self.run(&["check"])
    }

    /// The streams that `discover` gives, configured as incremental.
    #[track_caller]
    pub fn discover(&self) -> Vec<Stream> {
        let catalog = self.run(&["discover"]).succeeded().messages("CATALOG", "catalog").remove(0);
        let configure = |stream: &Value| incremental("").with("stream", stream.clone());
        catalog["streams"].as_array().unwrap().iter().map(configure).collect()
    }

    /// The config's streams, with no columns named.
    pub fn open_catalog(&self) -> Vec<Stream> {
        let streams = self.config["streams"].as_array().unwrap();
        streams.iter().map(|stream| incremental(stream["name"].as_str().unwrap())).collect()
    }

    /// A run that is under way never sees half of it.
    pub fn save_states(&self, states: &[Value]) {
        let draft = self.out.save("state.draft", json!(states).to_string());
        std::fs::rename(draft, self.out.path("state.json")).unwrap();
    }

    pub fn read_command(&self, catalog: &[Stream], states: &[Value]) -> Command {
        self.out.save_catalog(&catalog.iter().collect::<Vec<_>>());
        self.save_states(states);
        self.command(&["read", "--catalog", "catalog.json", "--state", "state.json"])
    }

    pub fn read_with(&self, catalog: &[Stream], states: &[Value]) -> Outcome {
        Process::start(self.read_command(catalog, states)).finish()
    }

    pub fn read(&self) -> Outcome {
        self.read_with(&self.open_catalog(), &[])
    }

    pub fn read_after(&self, earlier: &Outcome) -> Outcome {
        self.read_with(&self.open_catalog(), &earlier.states())
    }

    /// Reads the folder `files` in place of the bucket.
    pub fn read_folder(&self, states: &[Value]) -> Outcome {
        let mut command = self.read_command(&self.open_catalog(), states);
        command.args(["--local-dir", "files"]);
        Process::start(command).finish()
    }

    pub fn read_discovered(&self) -> Outcome {
        self.read_with(&self.discover(), &[])
    }
}

/// What a source printed.
impl Outcome {
    pub fn records(&self) -> Vec<Value> {
        self.messages("RECORD", "record")
    }

    /// Asserts success, and gives the records' data without the two columns about their file.
    #[track_caller]
    pub fn rows(&self) -> Vec<Value> {
        let row = |mut record: Value| {
            record["data"].take().without("_ab_source_file_url").without("_ab_source_file_last_modified")
        };
        self.succeeded().records().into_iter().map(row).collect()
    }

    /// However the run ended.
    pub fn ids_sent(&self) -> Vec<String> {
        self.records().iter().map(|record| record["data"]["id"].as_str().unwrap().to_owned()).collect()
    }

    /// Asserts success.
    #[track_caller]
    pub fn ids(&self) -> Vec<String> {
        self.succeeded().ids_sent()
    }

    /// The statuses, records, states and errors of a stream, in order.
    pub fn story(&self, stream: &str) -> Vec<String> {
        let event = |line: &String| {
            let message: Value = serde_json::from_str(line).unwrap();
            let (trace, state) = (&message["trace"], &message["state"]["stream"]);
            let is_about = |part: &Value| part["stream_descriptor"]["name"] == stream;
            let is_data = message["record"]["stream"] == stream || is_about(state);
            let kinds = [
                (is_data, &message["type"]),
                (is_about(&trace["stream_status"]), &trace["stream_status"]["status"]),
                (is_about(&trace["error"]), &trace["type"]),
            ];
            kinds.into_iter().find(|(holds, _)| *holds).and_then(|(_, kind)| kind.as_str()).map(String::from)
        };
        self.stdout.iter().filter_map(event).collect()
    }
}
