//! Seeded histories of a sync whose runs fail, are killed or are paused. `SYNC_SEEDS` and `PAUSE_SEEDS` set how many.
//!
//! The source's `log` only grows. Its `items` change with each run, and have ids from 100 times their edition.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;

use super::prelude::*;
use super::rig::{ids_in, manifests_in, saved_state_in};
use crate::support::gcs::Objects;
use crate::support::outcome::cursor_of;
use crate::support::process::Process;
use crate::support::seeds::{for_each_seed, one_in, pick};

const ITEMS: u64 = 4;

struct History {
    sync: Sync,
    rng: Rng,
    is_global: bool,
    sends_statuses: bool,
    log_length: u64,
    edition: u64,
    /// The edition of the last run that succeeded, or 0.
    confirmed: Arc<AtomicU64>,
    violations: Arc<Mutex<BTreeSet<String>>>,
}

/// What must hold at every instant.
fn check(objects: &Objects, confirmed: u64) -> Result<(), String> {
    let state = saved_state_in(objects);
    let saved = state["streams"][0]["state"]["stream_state"]["cursor"].as_u64().unwrap_or(0);
    let saved = saved.max(state["shared"]["global"]["cursor"].as_u64().unwrap_or(0));
    for (view, objects) in [("the bucket", objects), ("the loader", &loaded(objects)?)] {
        let (log, items) = (ids_in(objects, "log"), ids_in(objects, "items"));
        if let Some(id) = (0..saved).find(|id| !log.contains(id)) {
            return Err(format!("the state is at {saved}, but {view} lacks row {id}"));
        }
        let is_whole = |edition: u64| (0..ITEMS).all(|item| items.contains(&(edition * 100 + item)));
        if confirmed > 0 && !(confirmed..confirmed + 20).any(is_whole) {
            return Err(format!("{view} has no whole edition from {confirmed} on: {items:?}"));
        }
    }
    Ok(())
}

/// The objects that a loader has, which follows the manifests and never lists the data.
fn loaded(objects: &Objects) -> Result<Objects, String> {
    let (mut keys, mut ever_added) = (HashSet::new(), HashSet::new());
    for entry in manifests_in(objects).iter().flat_map(|manifest| manifest["streams"].as_array().unwrap()) {
        for key in entry["added"].as_array().unwrap().iter().map(|object| object["key"].as_str().unwrap().to_owned()) {
            if !ever_added.insert(key.clone()) {
                return Err(format!("{key} was added twice"));
            }
            keys.insert(key);
        }
        for key in entry["deleted"].as_array().unwrap() {
            keys.remove(key.as_str().unwrap());
        }
    }
    let fetch =
        |key: String| objects.get(&key).map(|object| (key.clone(), object.clone())).ok_or(format!("{key} is gone"));
    keys.into_iter().map(fetch).collect()
}

impl History {
    fn new(seed: u64) -> Self {
        let (mut rng, mut sync) = (Rng::with_seed(seed), sync());
        if rng.bool() {
            sync.destination.config["gcs_path_format"] = json!("${NAMESPACE}/${STREAM_NAME}/${FIELD:note}/${UUID}_");
        }
        let (is_global, sends_statuses, (confirmed, violations)) = (rng.bool(), rng.bool(), Default::default());
        let history = Self { sync, rng, is_global, sends_statuses, log_length: 0, edition: 0, confirmed, violations };
        history.watch();
        history
    }

    /// Checks the bucket before each request.
    fn watch(&self) {
        let (bucket, confirmed, violations) = (self.sync.gcs.viewer(), self.confirmed.clone(), self.violations.clone());
        self.sync.gcs.script(move |_| {
            let confirmed = confirmed.load(SeqCst);
            violations.lock().extend(check(&bucket(), confirmed).err());
            None
        });
    }

    /// What the source prints for the state that it was given. If it `fails`, that stops at a random line.
    fn output(&mut self, state: &Value, fails: bool) -> Vec<u8> {
        (self.log_length, self.edition) = (self.log_length + self.rng.u64(..6), self.edition + 1);
        let (mut lines, first_item) = (Vec::new(), self.edition * 100);
        for id in state.get(0).map_or(0, cursor_of)..self.log_length {
            lines.extend(log().rows(id..id + 1));
            if self.rng.bool() || id + 1 == self.log_length {
                let entry = log().state(id + 1);
                let global = global_state(id + 1).with("state.global.stream_states", json!([entry["state"]["stream"]]));
                lines.push(if self.is_global { global } else { entry });
            }
        }
        lines.extend(self.sends_statuses.then(|| log().complete()));
        lines.extend(items().rows(first_item..first_item + ITEMS));
        lines.extend(self.sends_statuses.then(|| items().complete()));
        if fails {
            lines.truncate(self.rng.usize(..=lines.len()));
        }
        input![lines]
    }

    /// Starts a run, and plays its source unless `is_over` holds first.
    fn play(&mut self, fails: bool, is_over: impl Fn(&Sync) -> bool) -> Process {
        let mut run = self.sync.start(if one_in(&mut self.rng, 4) { &["--full-refresh"] } else { &[] });
        wait_until("the source starts", || run.has_source() || run.process.has_ended() || is_over(&self.sync));
        if !run.has_source() {
            return run.process;
        }
        let state = run.given("state");
        let mut process = run.send(self.output(&state, fails)).end_source(fails.into());
        wait_until("the run is over", || process.has_ended() || is_over(&self.sync));
        process
    }

    fn succeed(&mut self) {
        assert_succeeds(self.play(false, |_| false).finish());
        self.confirmed.store(self.edition, SeqCst);
        let objects = self.sync.gcs.objects();
        for objects in [&objects, &loaded(&objects).unwrap()] {
            assert_eq!(ids_in(objects, "log").into_iter().collect::<BTreeSet<_>>(), (0..self.log_length).collect());
            assert_eq!(ids_in(objects, "items"), (0..ITEMS).map(|item| self.edition * 100 + item).collect::<Vec<_>>());
        }
        assert_eq!(manifests_in(&objects).last().unwrap()["finished"], true);
        assert_eq!((check(&objects, self.edition), &*self.violations.lock()), (Ok(()), &BTreeSet::new()));
    }
}

#[test]
fn no_row_is_lost_and_no_state_runs_ahead_whenever_a_run_is_killed() {
    for_each_seed("SYNC_SEEDS", 24, 8, |seed| {
        let mut history = History::new(seed);
        let mut rng = history.rng.fork();
        history.sync.gcs.script(move |_| one_in(&mut rng, 12).then(|| *pick(&mut rng, &Fault::PASSING)));
        for _ in 0..history.rng.u8(3..8) {
            let (fails, last_call) =
                (one_in(&mut history.rng, 4), history.sync.gcs.calls().len() + history.rng.usize(2..50));
            let mut process = history.play(fails, |sync| sync.gcs.calls().len() >= last_call);
            process.signal(Signal::KILL);
            let outcome = process.finish();
            assert!(outcome.code.is_none_or(|code| code == i32::from(fails)), "{outcome:#?}");
            if outcome.code == Some(0) {
                history.confirmed.store(history.edition, SeqCst);
            }
            history.sync.gcs.settle();
            history.sync.age_state(60);
        }
        history.succeed();
    });
}

/// It takes the 40 seconds for which a lease is valid, so all seeds wait together.
#[test]
fn a_run_that_wakes_after_it_has_lost_its_lease_changes_nothing() {
    for_each_seed("PAUSE_SEEDS", 16, 16, |seed| {
        let mut history = History::new(seed);
        history.succeed();
        // With its requests stalled, the run is not paused in the instant between a check and a request.
        let mut calls_left = history.rng.usize(3..24);
        let last_call = history.sync.gcs.calls().len() + calls_left;
        history.sync.gcs.script(move |_| {
            calls_left = calls_left.saturating_sub(1);
            (calls_left == 0).then_some(Fault::Stall)
        });
        let mut paused = history.play(false, |sync| sync.gcs.calls().len() >= last_call);
        sleep(Duration::from_secs(2));
        paused.signal(Signal::STOP);
        let paused_at = Instant::now();
        history.sync.gcs.heal();
        history.watch();
        sleep(Duration::from_secs(2));

        history.sync.age_state(60);
        history.succeed();
        sleep(Duration::from_secs(41).saturating_sub(paused_at.elapsed()));
        let before = history.sync.versions();
        paused.signal(Signal::CONT);
        let outcome = paused.finish();
        assert_eq!(history.sync.versions(), before, "{outcome:#?}");
        history.succeed();
    });
}
