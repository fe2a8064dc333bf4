//! `sync` with a source whose output the test writes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use rustix::fs::{CWD, Mode};
use serde_json::{Value, json};

use crate::support::destination::{Destination, destination};
use crate::support::formats::jsonl;
use crate::support::gcs::{Objects, SECRET};
use crate::support::messages::{Stream, With, stream};
use crate::support::outcome::Outcome;
use crate::support::process::Process;
use crate::support::{assert_mentions, read, wait_until};

pub const STATE_FOLDER: &str = "out/_airbyte_sync/";

/// `read` copies the files that it is given to the folder `$1`, prints what comes through the FIFO there, and exits with
/// the code that the test left. The FIFO is first opened for writing too, so that opening it never blocks.
const SOURCE: &str = r#"
[ "$2" = discover ] && exec cat discovered.jsonl
exec 3<> "$1/output" 4< "$1/output" 3>&-
cp "$4" "$6" ${8:+"$8"} "$1" && touch "$1/started" && cat <&4 && exit "$(cat "$1/code")"
"#;

/// The source reads it incrementally.
pub fn log() -> Stream {
    let modes = json!(["full_refresh", "incremental"]);
    stream("log").with("stream.supported_sync_modes", modes).with("stream.source_defined_cursor", true)
}

/// The source can only read it in full.
pub fn items() -> Stream {
    stream("items")
}

pub struct Sync {
    pub destination: Destination,
    runs: AtomicUsize,
}

pub struct Run {
    pub process: Process,
    folder: PathBuf,
    output: File,
}

/// Its source offers `log` and `items`.
pub fn sync() -> Sync {
    let destination = destination(jsonl()).with("checkpoint_interval_seconds", 1).with("manifest_path", "manifests");
    destination.save("source.json", r#"{"token": "first"}"#);
    let sync = Sync { destination, runs: AtomicUsize::new(0) };
    sync.offer(&[log(), items()]);
    sync
}

impl std::ops::Deref for Sync {
    type Target = Destination;

    fn deref(&self) -> &Destination {
        &self.destination
    }
}

impl Sync {
    pub fn offer(&self, streams: &[Stream]) {
        let streams: Vec<_> = streams.iter().map(|stream| &stream.0["stream"]).collect();
        self.save("discovered.jsonl", input![json!({"type": "CATALOG", "catalog": {"streams": streams}})]);
    }

    pub fn start_with(&self, options: &[&str], source: &[&str]) -> Process {
        let files = ["sync", "--config", "config.json", "--source-config", "source.json"];
        Process::start(self.command(&[&files, options, &["--"], source].concat()))
    }

    /// The source runs this shell script for `read`.
    pub fn start_script(&self, options: &[&str], script: &str) -> Process {
        let script = format!("[ \"$1\" = discover ] && exec cat discovered.jsonl\n{script}");
        self.start_with(options, &["/bin/sh", "-c", &script, "source"])
    }

    pub fn start(&self, options: &[&str]) -> Run {
        let folder = self.path(&format!("run-{}", self.runs.fetch_add(1, SeqCst)));
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("code"), "1").unwrap();
        rustix::fs::mkfifoat(CWD, folder.join("output"), Mode::RWXU).unwrap();
        let output = File::options().read(true).write(true).open(folder.join("output")).unwrap();
        let process = self.start_with(options, &["/bin/sh", "-c", SOURCE, "source", folder.to_str().unwrap()]);
        Run { process, folder, output }
    }

    /// Runs a source that prints this and exits with 0.
    pub fn once(&self, options: &[&str], output: Vec<u8>) -> Outcome {
        self.start(options).send(output).exit(0)
    }

    /// The state that a run with these options gives its source. The source then fails.
    pub fn next_state(&self, options: &[&str]) -> Value {
        let mut run = self.start(options);
        let state = run.given("state");
        assert_fails(run.exit(1), &["code 1"]);
        state
    }

    pub fn stored(&self, stream: &str) -> Vec<u64> {
        ids_in(&self.gcs.objects(), stream)
    }

    pub fn saved_state(&self) -> Value {
        saved_state_in(&self.gcs.objects())
    }

    /// Makes it seem, by the bucket's clock, as if the state had been saved this long ago.
    pub fn age_state(&self, seconds: u64) {
        self.gcs.backdate(STATE_FOLDER, Duration::from_secs(seconds));
    }

    /// Tells whether any object was added, replaced or deleted.
    pub fn versions(&self) -> BTreeMap<String, u64> {
        self.gcs.objects().into_iter().map(|(key, object)| (key, object.generation)).collect()
    }
}

impl Run {
    pub fn has_source(&self) -> bool {
        self.folder.join("started").exists()
    }

    /// The source's `config`, `catalog` or `state` file, or null if it got none.
    pub fn given(&mut self, name: &str) -> Value {
        self.given_text(name).map_or(Value::Null, |text| serde_json::from_str(&text).unwrap())
    }

    pub fn given_text(&mut self, name: &str) -> Option<String> {
        self.wait_for_source();
        fs::read_to_string(self.folder.join(format!("{name}.json"))).ok()
    }

    pub fn wait_for_source(&mut self) {
        wait_until("the source has started", || self.has_source() || self.process.has_ended());
    }

    /// At most what a pipe holds.
    pub fn send(mut self, lines: Vec<u8>) -> Self {
        self.output.write_all(&lines).unwrap();
        self
    }

    /// Lets the source exit, and does not wait for the sync.
    pub fn end_source(mut self, code: u8) -> Process {
        self.wait_for_source();
        fs::write(self.folder.join("code"), code.to_string()).unwrap();
        self.process
    }

    pub fn exit(self, code: u8) -> Outcome {
        self.end_source(code).finish()
    }
}

/// Sorted.
pub fn ids_in(objects: &Objects, stream: &str) -> Vec<u64> {
    let objects = objects.iter().filter(|(key, _)| key.starts_with(&format!("out/app/{stream}/")));
    let rows = objects.flat_map(|(key, object)| read::rows(key, &object.data));
    let mut ids: Vec<_> = rows.map(|row| read::integer(&row, "id")).collect();
    ids.sort_unstable();
    ids
}

pub fn saved_state_in(objects: &Objects) -> Value {
    let latest = objects.iter().rfind(|(key, _)| key.starts_with(&format!("{STATE_FOLDER}default/state-")));
    latest.map_or(Value::Null, |(_, object)| serde_json::from_slice(&object.data).unwrap())
}

/// In the order of their names.
pub fn manifests_in(objects: &Objects) -> Vec<Value> {
    let manifests = objects.iter().filter(|(key, _)| key.starts_with("manifests/"));
    manifests.map(|(_, object)| serde_json::from_slice(&object.data).unwrap()).collect()
}

/// Returns the summary.
#[track_caller]
fn assert_ends(outcome: &Outcome, code: i32) -> Value {
    assert_eq!((outcome.code, outcome.stdout.len(), outcome.printed(SECRET)), (Some(code), 1, false), "{outcome:#?}");
    let summary: Value = serde_json::from_str(&outcome.stdout[0]).unwrap();
    assert_eq!(summary["succeeded"], code == 0);
    summary
}

#[track_caller]
pub fn assert_succeeds(outcome: Outcome) -> Value {
    assert_ends(&outcome, 0)
}

#[track_caller]
pub fn assert_fails(outcome: Outcome, causes: &[&str]) -> Value {
    let summary = assert_ends(&outcome, 1);
    assert_mentions(&outcome.stderr, causes);
    assert_mentions(&outcome.stderr, &[summary["error"]["message"].as_str().unwrap()]);
    summary
}
