//! Random histories of overwrites under the default settings, with sources that fail, retries that resume, and runs that
//! overlap. They are judged by one rule, which knows nothing of tags, statuses or the order of requests:
//!
//! At every moment, the bucket holds every row of the last sync that succeeded, or of one that did not end before that began.

use std::collections::HashSet;
use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;

use super::attempt::passing_fault;
use super::watch::is_temporary;
use crate::destination::prelude::*;
use crate::support::gcs::Objects;
use crate::support::seeds::{for_each_seed, one_in, pick};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Caller {
    /// Passes on ids and statuses.
    Platform,
    /// Passes on only records and states.
    PlatformWithoutRefreshes,
    /// Passes on everything, and has no ids.
    Pipe,
    /// As `Pipe`, for a source that sends no statuses.
    PipeWithoutStatuses,
}

/// One reading of the source's table, whose rows carry its number.
#[derive(Clone, Copy, Debug)]
struct Job {
    number: u64,
    rows: u64,
    caller: Caller,
    /// Jobs of one round run at the same time.
    round: u64,
}

#[test]
fn after_any_history_the_last_confirmed_copy_or_a_later_whole_one_is_in_the_bucket() {
    for_each_seed("SIMULATION_SEEDS", 40, 8, |seed| {
        let mut rng = Rng::with_seed(seed);
        let path = *pick(&mut rng, &["${EPOCH}_", "", "${FIELD:bin}/", "${FIELD:bin}/${UUID}/"]);
        let out = destination(jsonl()).with("gcs_path_format", format!("t/{path}"));
        let callers: &[_] = match rng.u8(..3) {
            0 => &[Caller::Platform],
            _ => &[
                Caller::Pipe,
                Caller::Pipe,
                Caller::Pipe,
                Caller::PipeWithoutStatuses,
                Caller::PlatformWithoutRefreshes,
            ],
        };
        let (moments, view) = (Arc::new(Mutex::new(Vec::new())), out.gcs.viewer());
        let (seen, mut fault_rng, odds) = (moments.clone(), rng.fork(), *pick(&mut rng, &[8, 25, 1000]));
        out.gcs.script(move |call| {
            seen.lock().push(view());
            passing_fault(&mut fault_rng, odds, call)
        });
        let (mut jobs, mut last_success) = (Vec::<Job>::new(), None);
        for round in 0..rng.u64(2..5) {
            let first = jobs.len();
            for _ in 0..rng.u8(1..3) {
                jobs.push(Job {
                    number: jobs.len() as u64 + 2,
                    rows: rng.u64(1..12),
                    caller: *pick(&mut rng, callers),
                    round,
                });
            }
            let (succeeded, is_alone) = (Mutex::new(false), jobs.len() == first + 1);
            let started: Vec<_> = jobs[first..].iter().map(|job| (*job, rng.fork())).collect();
            let commands = Mutex::new(());
            concurrently(started, |(job, mut rng)| {
                let has_succeeded = job.run(&mut rng, &out, is_alone, &commands);
                *succeeded.lock() |= has_succeeded;
            });
            out.gcs.settle();
            let during = std::mem::take(&mut *moments.lock());
            during.iter().for_each(|objects| assert_has_copy(objects, &jobs, last_success));
            last_success = succeeded.into_inner().then_some(round).or(last_success);
            assert_has_copy(&out.gcs.objects(), &jobs, last_success);
        }
    });
}

fn assert_has_copy(objects: &Objects, jobs: &[Job], since_round: Option<u64>) {
    let Some(round) = since_round else { return };
    let rows =
        objects.iter().filter(|(key, _)| !is_temporary(key)).flat_map(|(key, object)| read::rows(key, &object.data));
    let rows: HashSet<_> = rows.map(|row| (read::integer(&row, "job"), read::integer(&row, "id"))).collect();
    let is_whole = |job: &Job| (0..job.rows).all(|id| rows.contains(&(job.number, id)));
    assert!(
        jobs.iter().any(|job| job.round >= round && is_whole(job)),
        "since round {round} of {jobs:?}: only {rows:?}"
    );
}

impl Job {
    /// Returns whether the source read its whole table, and the destination then exited with 0.
    fn run(self, rng: &mut Rng, out: &Destination, is_alone: bool, commands: &Mutex<()>) -> bool {
        let table = stream("t").with("stream.is_resumable", true);
        let table = match self.caller {
            Caller::Platform => table.ids(self.number, self.number, self.number),
            _ => table.without_ids().mode("overwrite"),
        };
        // A platform runs one job of a connection at a time, and resumes it from its last echoed state.
        let has_job_id = self.caller != Caller::PipeWithoutStatuses && (self.caller != Caller::Pipe || is_alone);
        let catalog = format!("catalog-{}.json", self.number);
        out.save(&catalog, json!({"streams": [table.0]}).to_string());
        let mut cursor = 0;
        for _ in 0..3 {
            let config = format!("config-{}.json", self.number);
            out.save(&config, out.config.to_string());
            let mut command = out.command_of(
                env!("CARGO_BIN_EXE_destination-gcs"),
                &["write", "--config", &config, "--catalog", &catalog],
            );
            command.envs(has_job_id.then(|| ("WORKER_JOB_ID", self.number.to_string())));
            let mut run = {
                // Keys with `${EPOCH}` take it that no two runs start in the same millisecond.
                let _one_at_a_time = commands.lock();
                let mut run = Process::start(command);
                run.send_and_wait(input![""]);
                sleep(Duration::from_millis(2));
                run
            };
            let fails_at = one_in(rng, 3).then(|| rng.u64(cursor..=self.rows)).filter(|row| *row < self.rows);
            sleep(Duration::from_millis(rng.u64(..60)));
            run.send(self.messages(rng, &table, cursor, fails_at));
            run.close_stdin();
            if one_in(rng, 4) {
                sleep(Duration::from_millis(rng.u64(..200)));
                run.signal(*pick(rng, &[Signal::TERM, Signal::KILL]));
            }
            let outcome = run.wait();
            if outcome.code == Some(0) && fails_at.is_none() {
                return true;
            }
            cursor = outcome.cursors().pop().filter(|_| has_job_id).unwrap_or(cursor);
        }
        false
    }

    /// A source that fails sends a last state all the same, as Airbyte's CDK does.
    fn messages(self, rng: &mut Rng, table: &Stream, from: u64, fails_at: Option<u64>) -> Vec<u8> {
        let has_statuses = matches!(self.caller, Caller::Platform | Caller::Pipe);
        let end = fails_at.unwrap_or(self.rows);
        let mut messages = Vec::from_iter(has_statuses.then(|| table.status("STARTED")));
        for id in from..end {
            // Now and then an object is large enough to wait in parts.
            let note = if one_in(rng, 40) { heavy_note(id).repeat(2) } else { String::new() };
            messages.push(table.record(json!({"job": self.number, "id": id, "bin": id % 3, "note": note})));
            messages.extend(one_in(rng, 3).then(|| table.state(id + 1)));
        }
        messages.push(table.state(end));
        match fails_at {
            None if has_statuses => messages.push(table.complete()),
            Some(_) if has_statuses && rng.bool() => messages.push(table.status("INCOMPLETE")),
            _ => {}
        }
        input![messages]
    }
}
