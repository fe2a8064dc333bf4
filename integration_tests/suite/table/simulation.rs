//! Random syncs of one table, with failed sources, kills, request faults, retries and a second writer.
//!
//! The model is a map from key to cursor. Each version of the table must hold what the model holds after the runs that
//! have committed so far, and no file may be deleted while the latest version needs it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use super::prelude::*;
use crate::support::destination::Destination;
use crate::support::gcs::Objects;
use crate::support::process::{Process, Signal};
use crate::support::seeds::{for_each_seed, one_in, pick};
use crate::support::wait_until;

type Model = BTreeMap<u64, u64>;

#[derive(Clone, Copy)]
struct Change {
    id: u64,
    v: u64,
    deletes: bool,
}

/// What a run's commit does to the model.
struct Effect {
    replaces: bool,
    changes: Vec<Change>,
}

#[derive(Default)]
struct Watch {
    /// Every object that the bucket has ever held.
    archive: Objects,
    /// A version's number, and the keys that it needs.
    needed: (u64, BTreeSet<String>),
    wrongly_deleted: Vec<String>,
}

struct Simulation {
    rng: Rng,
    tables: Destination,
    watch: Arc<Mutex<Watch>>,
    /// By sync id.
    effects: Vec<Effect>,
    /// The runs whose rows must be in the table by now.
    acknowledged: BTreeSet<u64>,
    generation: u64,
    clock: u64,
}

fn apply(model: &mut Model, Effect { replaces, changes }: &Effect) {
    if *replaces {
        model.clear();
    }
    let mut changes = changes.clone();
    changes.sort_by_key(|change| change.v);
    for Change { id, v, deletes } in changes {
        match model.get(&id) {
            Some(stored) if *stored > v => None,
            _ if deletes => model.remove(&id),
            _ => model.insert(id, v),
        };
    }
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let partition_by = if rng.bool() { json!(["bucket(2, v)"]) } else { json!([]) };
        let tables = tables()
            .with("snapshot_retention_days", *pick(&mut rng, &[0, 0, 7]))
            .with("stream_overrides", json!([{"stream": "items", "partition_by": partition_by}]));
        let (watch, view, mut faults) = (Arc::<Mutex<Watch>>::default(), tables.gcs.viewer(), rng.fork());
        let watcher = watch.clone();
        tables.gcs.script(move |call| {
            if call.op == Op::Delete {
                let Watch { archive, needed, wrongly_deleted } = &mut *watcher.lock();
                archive.extend(view());
                if let Some(latest) = Version::numbers(archive, FOLDER).pop_last().filter(|latest| *latest != needed.0)
                {
                    *needed = (latest, Version::at(archive.clone(), FOLDER, latest).needed_keys());
                }
                wrongly_deleted.extend(needed.1.get(&call.key).cloned());
            }
            match if is_commit(call) { faults.u8(..12) } else { faults.u8(..120) } {
                0..3 => Some(*pick(&mut faults, &Fault::PASSING)),
                3 => Some(Fault::DENIED),
                _ => None,
            }
        });
        Self { rng, tables, watch, effects: Vec::new(), acknowledged: BTreeSet::new(), generation: 1, clock: 0 }
    }

    /// Cursors are distinct. Unless they must rise, some are older than stored ones.
    fn changes(&mut self, must_rise: bool) -> Vec<Change> {
        let change = |_| {
            self.clock += 1;
            let age = if must_rise { 0 } else { self.rng.u64(..20) };
            Change {
                id: self.rng.u64(..12),
                v: (self.clock + 20 - age) * 1000 + self.clock,
                deletes: one_in(&mut self.rng, 4),
            }
        };
        (0..8).map(change).collect()
    }

    /// Sends the changes and a state. Returns the process, its sync id, and the COMPLETE that it may get.
    fn start(&mut self, stream: Stream, sent: &[Change], mut effect: Effect) -> (Process, u64, Value) {
        let sync_id = self.effects.len() as u64;
        // A row of its own makes every run change the table.
        let own = Change { id: 100, v: u64::from(u32::MAX) + sync_id, deletes: false };
        effect.changes.push(own);
        self.effects.push(effect);
        let (stream, catalog) = (stream.with("sync_id", sync_id), format!("catalog{sync_id}.json"));
        let record = |change: &Change| {
            stream
                .record(json!({"id": change.id, "v": change.v, "_ab_cdc_deleted_at": change.deletes.then_some("now")}))
        };
        self.tables.save(&catalog, json!({"streams": [stream.0]}).to_string());
        let program = env!("CARGO_BIN_EXE_destination-gcs-iceberg");
        let process = Process::start(
            self.tables.command_of(program, &["write", "--config", "config.json", "--catalog", &catalog]),
        );
        process.send(input![sent.iter().chain([&own]).map(record).collect::<Vec<_>>(), stream.state(1)]);
        (process, sync_id, stream.complete())
    }

    /// Returns whether the state was echoed, and whether the run succeeded.
    fn end(&mut self, mut process: Process, complete: Option<Value>) -> (bool, bool) {
        process.send(input![complete.into_iter().collect::<Vec<_>>()]);
        process.close_stdin();
        if one_in(&mut self.rng, 4) {
            let last_call = self.tables.gcs.calls().len() + self.rng.usize(..25);
            wait_until("it is time for the kill", || process.has_ended() || self.tables.gcs.calls().len() >= last_call);
            process.signal(*pick(&mut self.rng, &[Signal::KILL, Signal::KILL, Signal::TERM]));
        }
        let outcome = process.wait();
        assert!(!outcome.printed("system_error"), "{outcome:?}");
        (!outcome.cursors().is_empty(), outcome.code == Some(0))
    }

    fn merge(&mut self, writers: usize) {
        let start = |_| {
            let changes = self.changes(false);
            self.start(
                deduplicated(items()).ids(self.generation, 0, 0),
                &changes.clone(),
                Effect { replaces: false, changes },
            )
        };
        let runs: Vec<_> = (0..writers).map(start).collect();
        runs.iter().skip(1).for_each(|(process, _, complete)| process.send(input![complete]));
        for (process, sync_id, complete) in runs {
            let complete = (!one_in(&mut self.rng, 4)).then_some(complete);
            if self.end(process, complete).0 {
                self.acknowledged.insert(sync_id);
            }
        }
    }

    /// Each attempt goes on from the last state that was echoed, until one succeeds.
    fn refresh(&mut self) {
        self.generation += 1;
        let (changes, mut saved) = (self.changes(true), 0);
        loop {
            let (stream, is_whole) = (deduplicated(items()).ids(self.generation, self.generation, 0), self.rng.bool());
            let end = if is_whole { changes.len() } else { self.rng.usize(saved..=changes.len()) };
            let (process, sync_id, complete) =
                self.start(stream, &changes[saved..end], Effect { replaces: true, changes: changes.clone() });
            match self.end(process, is_whole.then_some(complete)) {
                (_, true) => return self.acknowledged.extend([sync_id]),
                (true, false) => saved = end,
                (false, false) => {}
            }
        }
    }

    fn judge(self) {
        self.tables.gcs.settle();
        let Watch { mut archive, wrongly_deleted, .. } = std::mem::take(&mut *self.watch.lock());
        assert_eq!(wrongly_deleted, [] as [String; 0]);
        archive.extend(self.tables.gcs.objects());
        let (mut model, mut committed, mut last) = (Model::new(), BTreeSet::new(), Value::Null);
        for number in Version::numbers(&archive, FOLDER) {
            let version = Version::at(archive.clone(), FOLDER, number);
            let Some(snapshot) = version.current().filter(|snapshot| **snapshot != last) else { continue };
            if snapshot["summary"]["operation"] != "replace" {
                let sync_id: u64 = snapshot["summary"]["airbyte.sync-id"].as_str().unwrap().parse().unwrap();
                assert!(committed.insert(sync_id), "run {sync_id} committed twice");
                apply(&mut model, &self.effects[sync_id as usize]);
            }
            assert_eq!(version.select(&["id", "v"]), json!(Vec::from_iter(&model)), "version {number}");
            last = snapshot.clone();
        }
        assert!(self.acknowledged.is_subset(&committed), "{:?} {committed:?}", self.acknowledged);
        assert!(
            committed.is_empty()
                || self.tables.table().needed_keys().iter().all(|key| self.tables.gcs.keys().contains(key))
        );
    }
}

#[test]
fn every_version_is_a_state_of_the_model_and_no_needed_file_is_deleted() {
    for_each_seed("TABLE_SEEDS", 6, 3, |seed| {
        let mut simulation = Simulation::new(seed);
        simulation.tables.save("config.json", simulation.tables.config.to_string());
        for _ in 0..8 {
            match simulation.rng.u8(..5) {
                0 => simulation.refresh(),
                1 | 2 => simulation.merge(2),
                _ => simulation.merge(1),
            }
        }
        simulation.judge();
    });
}
