//! `destination-gcs` with a bucket, a config and a working folder of its own.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::gcs::{ACCESS_ID, BUCKET, FakeGcs, Object, SECRET};
use super::messages::{Stream, With};
use super::outcome::Outcome;
use super::process::{Process, isolated};
use super::read;

pub struct Destination {
    pub gcs: FakeGcs,
    pub config: Value,
    program: &'static str,
    folder: TempDir,
    environment: Vec<(String, OsString)>,
}

/// Changes the config.
impl With for Destination {
    fn with(self, path: &str, value: impl Into<Value>) -> Self {
        Self { config: self.config.with(path, value), ..self }
    }

    fn without(self, path: &str) -> Self {
        Self { config: self.config.without(path), ..self }
    }
}

/// Writes under `out/` with an HMAC key.
pub fn destination(format: Value) -> Destination {
    let gcs = FakeGcs::start();
    let config = json!({
        "credential": {"credential_type": "HMAC_KEY", "hmac_key_access_id": ACCESS_ID, "hmac_key_secret": SECRET},
        "gcs_bucket_name": BUCKET,
        "gcs_bucket_path": "out",
        "gcs_endpoint": gcs.endpoint(),
        "format": format,
    });
    let program = env!("CARGO_BIN_EXE_destination-gcs");
    Destination { gcs, config, program, folder: TempDir::new().unwrap(), environment: Vec::new() }
}

impl Destination {
    /// Leaves the time out of keys, which become `out/<stream>/<part><extension>`.
    pub fn with_plain_keys(self) -> Self {
        self.with("gcs_path_format", "${STREAM_NAME}/")
    }

    /// Runs another destination.
    pub fn program(self, program: &'static str) -> Self {
        Self { program, ..self }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.push((name.to_owned(), value.as_ref().to_owned()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Saves a file in the working folder, which is also the home folder.
    pub fn save(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// A command that finds the config in `config.json`.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.save("config.json", self.config.to_string());
        self.command_of(self.program, arguments)
    }

    /// Another program, in the same folder and environment.
    pub fn command_of(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = isolated(program, self.folder.path(), &self.gcs.endpoint());
        command.args(arguments).envs(self.environment.iter().cloned());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        Process::start(self.command(arguments)).finish()
    }

    pub fn check(&self) -> Outcome {
        self.run(&["check", "--config", "config.json"])
    }

    pub fn save_catalog(&self, streams: &[&Stream]) {
        let streams: Vec<_> = streams.iter().map(|stream| &stream.0).collect();
        self.save("catalog.json", json!({"streams": streams}).to_string());
    }

    pub fn write_command(&self, streams: &[&Stream]) -> Command {
        self.save_catalog(streams);
        self.command(&["write", "--config", "config.json", "--catalog", "catalog.json"])
    }

    /// Starts a write whose input stays open.
    pub fn start(&self, streams: &[&Stream]) -> Process {
        Process::start(self.write_command(streams))
    }

    pub fn write(&self, streams: &[&Stream], input: Vec<u8>) -> Outcome {
        let process = self.start(streams);
        process.send(input);
        process.finish()
    }

    /// Sends the records and COMPLETE, and asserts success.
    #[track_caller]
    pub fn sync(&self, stream: &Stream, records: impl super::messages::Lines) -> Synced {
        let outcome = self.write(&[stream], input![records, stream.complete()]);
        outcome.succeeded();
        Synced(outcome)
    }

    /// Asserts that the bucket holds one object, and gives it with its key.
    #[track_caller]
    pub fn only_object(&self) -> (String, Object) {
        assert_eq!(self.gcs.keys().len(), 1, "{:?}", self.gcs.keys());
        self.gcs.objects().pop_first().unwrap()
    }

    #[track_caller]
    pub fn only_text(&self) -> String {
        let (key, object) = self.only_object();
        read::text(&key, &object.data)
    }

    /// The rows of the objects under a prefix, in order of part number.
    pub fn rows_under(&self, prefix: &str) -> Vec<Value> {
        let mut objects: Vec<_> = self.gcs.objects().into_iter().filter(|(key, _)| key.starts_with(prefix)).collect();
        objects.sort_by_key(|(key, _)| key.len());
        objects.iter().flat_map(|(key, object)| read::rows(key, &object.data)).collect()
    }

    pub fn rows(&self) -> Vec<Value> {
        self.rows_under("")
    }

    pub fn ids_under(&self, prefix: &str) -> Vec<u64> {
        self.rows_under(prefix).iter().map(|row| read::integer(row, "id")).collect()
    }

    pub fn ids(&self) -> Vec<u64> {
        self.ids_under("")
    }
}

/// The outcome of a run whose success is already asserted, and which a test may therefore ignore.
pub struct Synced(Outcome);

impl std::ops::Deref for Synced {
    type Target = Outcome;

    fn deref(&self) -> &Outcome {
        &self.0
    }
}
