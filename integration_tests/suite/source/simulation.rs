//! Random syncs, with faults, kills, lost states and files that change in their midst.
//!
//! Each row names its file's version. A row is delivered when a state after it has been saved, as on the platform.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use super::prelude::*;
use crate::support::gcs::Bucket;
use crate::support::seeds::{for_each_seed, one_in, pick};

const KEYS: [&str; 8] = ["in/a", "in/b", "in/c", "in/d", "in/s1", "in/s2", "in/s3", "in/s4"];
const ROUNDS: usize = 6;

#[derive(Clone, Debug)]
struct Version {
    content: String,
    ids: Vec<String>,
}

/// The program that fills the bucket.
struct Producer {
    rng: Rng,
    bucket: Bucket,
    written: usize,
    /// What it last wrote under each key.
    current: BTreeMap<&'static str, Version>,
    /// The versions that it found gone.
    taken: Vec<(&'static str, Version)>,
}

impl Producer {
    fn note_taken(&mut self, key: &'static str) {
        self.taken.extend(self.current.remove(key).map(|version| (key, version)));
    }

    fn write(&mut self, key: &'static str) {
        self.written += 1;
        let ids: Vec<_> = (0..self.rng.usize(1..4)).map(|row| format!("{key} {} {row}", self.written)).collect();
        let version = Version { content: format!("id\n{}\n", ids.join("\n")), ids };
        if self.bucket.put(key, version.content.clone()).is_none() {
            self.note_taken(key);
        }
        self.current.insert(key, version);
    }

    fn change_something(&mut self) {
        let key = *pick(&mut self.rng, &KEYS);
        if !one_in(&mut self.rng, 5) {
            self.write(key);
        } else if self.bucket.remove(key).is_some() {
            self.current.remove(key);
        }
    }

    /// Spoils some requests, and changes files at the worst moments.
    fn meddle(&mut self, op: Op, key: &str) -> Option<Fault> {
        match KEYS.iter().find(|known| key.contains(*known)) {
            Some(key) if one_in(&mut self.rng, if op == Op::Get { 12 } else { 4 }) => self.write(key),
            _ if one_in(&mut self.rng, 10) => self.change_something(),
            _ => {}
        }
        let spoilt_reply = if op == Op::Get { Fault::CorruptReply } else { Fault::LostReply };
        let faults = [Fault::UNAVAILABLE, Fault::Reset, Fault::LostReply, Fault::CutReply, Fault::DENIED, spoilt_reply];
        one_in(&mut self.rng, 8).then(|| *pick(&mut self.rng, &faults))
    }
}

/// The destination and the platform's record of states.
#[derive(Default)]
struct Platform {
    states: BTreeMap<String, Value>,
    /// By stream and id.
    delivered: HashSet<(String, String)>,
}

impl Platform {
    fn command(&self, source: &Source) -> std::process::Command {
        source.read_command(&source.open_catalog(), &self.states.values().cloned().collect::<Vec<_>>())
    }

    fn take(&mut self, lines: &[String]) {
        let mut pending = Vec::new();
        // A kill can cut the last line.
        for message in lines.iter().filter_map(|line| line.parse::<Value>().ok()) {
            let record = &message["record"];
            if let (Some(stream), Some(id)) = (record["stream"].as_str(), record["data"]["id"].as_str()) {
                pending.push((stream.to_owned(), id.to_owned()));
            } else if let Some(name) = message["state"]["stream"]["stream_descriptor"]["name"].as_str() {
                self.delivered.extend(pending.extract_if(.., |(stream, _)| stream == name));
                self.states.insert(name.into(), message["state"].clone());
            }
        }
    }

    fn has(&self, key: &str, version: &Version) -> bool {
        let streams = ["items"].into_iter().chain(key.starts_with("in/s").then_some("shared"));
        let mut rows = streams.flat_map(|stream| version.ids.iter().map(|id| (stream.to_owned(), id.clone())));
        rows.all(|row| self.delivered.contains(&row))
    }
}

fn simulate(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let action = *pick(&mut rng, &["none", "delete", "backup"]);
    let source =
        source("csv").set("post_sync_action", action).set("backup_path", "in/done").and_stream("shared", "in/s*");
    let (bucket, current) = (source.gcs().bucket(), BTreeMap::new());
    let producer = Arc::new(Mutex::new(Producer { rng: rng.fork(), bucket, written: 0, current, taken: Vec::new() }));
    let mut platform = Platform::default();
    // Before a run's own output counts, since only earlier runs can have justified its deletes.
    let assert_nothing_lost = |platform: &Platform| {
        source.gcs().settle();
        let (mut producer, objects) = (producer.lock(), source.gcs().objects());
        KEYS.into_iter().filter(|key| !objects.contains_key(*key)).for_each(|key| producer.note_taken(key));
        for (key, version) in producer.taken.drain(..) {
            assert!(action != "none" && platform.has(key, &version), "{version:?} was deleted before it was delivered");
            let is_backed_up = objects.values().any(|object| object.data == version.content);
            assert_eq!(is_backed_up, action == "backup", "{version:?}");
        }
    };

    for _ in 0..ROUNDS {
        (0..rng.usize(1..8)).for_each(|_| producer.lock().change_something());
        let meddler = producer.clone();
        source.gcs().script(move |call| meddler.lock().meddle(call.op, &call.key));
        let requests = source.gcs().calls().len() + rng.usize(1..10);
        let mut run = Process::start(platform.command(&source));
        if one_in(&mut rng, 3) {
            wait_until("it is under way", || source.gcs().calls().len() >= requests || run.has_ended());
            run.signal(*pick(&mut rng, &[Signal::KILL, Signal::TERM]));
        }
        let outcome = run.finish();
        assert!(outcome.stderr.is_empty() && !outcome.printed("system_error"), "{outcome:#?}");
        assert_nothing_lost(&platform);
        source.gcs().heal();
        let stored = if one_in(&mut rng, 3) { rng.usize(..=outcome.stdout.len()) } else { outcome.stdout.len() };
        platform.take(&outcome.stdout[..stored]);
    }

    for is_last in [false, true] {
        let outcome = Process::start(platform.command(&source)).finish();
        assert!(outcome.ids().is_empty() || !is_last, "a quiet bucket was read again");
        assert_nothing_lost(&platform);
        platform.take(&outcome.stdout);
        assert!(producer.lock().current.iter().all(|(key, version)| platform.has(key, version)), "a file was missed");
    }
    assert!(action == "none" || producer.lock().current.is_empty(), "a delivered file was left");
}

#[test]
fn every_version_that_stays_is_delivered_and_nothing_undelivered_is_deleted() {
    for_each_seed("SIMULATION_SEEDS", 24, 6, simulate);
}
