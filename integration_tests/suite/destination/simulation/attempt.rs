//! One run of the destination: what the source sends, and what goes wrong.

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::scenario::{Caller, Scenario, Scope, Weight};
use super::watch::{Ledger, Watch};
use crate::destination::prelude::*;
use crate::support::gcs::{Call, FakeGcs};
use crate::support::outcome::Outcome;
use crate::support::process::Feed;
use crate::support::seeds::{one_in, pick};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Success,
    EarlyEnd,
    BadLine,
    /// The bucket starts refusing every request but aborts.
    Refusal,
    Signalled(Signal),
}

impl Ending {
    pub fn random(rng: &mut Rng) -> Self {
        let [term, kill] = [Signal::TERM, Signal::KILL].map(Self::Signalled);
        *pick(rng, &[Self::EarlyEnd, Self::EarlyEnd, Self::BadLine, Self::Refusal, term, term, kill, kill])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Record {
        table: usize,
        id: u64,
    },
    /// Of one table, or of all.
    State(Option<usize>),
    Complete(usize),
}

pub struct Attempt {
    pub scenario: Scenario,
    pub number: u64,
    pub ending: Ending,
    /// What the source gets to send. A state's cursor is its index here.
    pub events: Vec<Event>,
    closes_input: bool,
}

impl Attempt {
    pub fn plan(rng: &mut Rng, scenario: &Scenario, number: u64, cursors: &[u64], ending: Ending) -> Arc<Self> {
        let mut events = whole_sync(rng, scenario, cursors);
        let is_whole = match ending {
            Ending::Success | Ending::Refusal => true,
            Ending::EarlyEnd | Ending::BadLine => false,
            Ending::Signalled(_) => rng.bool(),
        };
        if !is_whole {
            // Late cuts are the telling ones.
            events.truncate(rng.usize(..events.len()).max(rng.usize(..events.len())));
        }
        let closes_input = is_whole || ending == Ending::EarlyEnd;
        Arc::new(Self { scenario: scenario.clone(), number, ending, events, closes_input })
    }

    /// The table and id of each record before a state in its scope.
    pub fn covered_by(&self, state: usize) -> impl Iterator<Item = (usize, u64)> {
        let Event::State(scope) = self.events[state] else { panic!("event {state} is no state") };
        self.events[..state].iter().filter_map(move |event| match *event {
            Event::Record { table, id } if scope.is_none_or(|only| only == table) => Some((table, id)),
            _ => None,
        })
    }

    /// Runs it under watch, and moves `cursors` to the last echoed states.
    pub fn run(self: Arc<Self>, rng: &mut Rng, out: &Destination, ledger: &Ledger, cursors: &mut [u64]) {
        let watch = Watch::start(self.clone(), ledger, &out.gcs);
        self.script_faults(rng, &out.gcs);
        let outcome = self.perform(rng, out, &watch);
        out.release_sockets(self.scenario.sockets);
        out.gcs.settle();
        out.gcs.heal();
        watch.conclude(&outcome, &out.gcs);
        for state in outcome.cursors() {
            for (table, id) in self.covered_by(state as usize) {
                cursors[table] = if self.scenario.tables[table].starts_over { 0 } else { id + 1 };
            }
        }
    }

    fn script_faults(&self, rng: &mut Rng, gcs: &FakeGcs) {
        let mut allowed =
            if self.ending == Ending::Refusal { rng.usize(..4 * self.scenario.tables.len()) } else { usize::MAX };
        let (odds, mut rng) = (*pick(rng, &[5, 12, 1000]), rng.fork());
        gcs.script(move |call: &Call| {
            if allowed == 0 && call.op != Op::Abort {
                return Some(Fault::DENIED);
            }
            allowed = allowed.saturating_sub(1);
            passing_fault(&mut rng, odds, call)
        });
    }

    fn perform(&self, rng: &mut Rng, out: &Destination, watch: &Arc<Watch>) -> Outcome {
        let streams: Vec<_> = (0..self.scenario.tables.len()).map(|table| self.scenario.stream(table)).collect();
        let mut sockets: Vec<Feed> = (0..self.scenario.sockets).map(|index| out.listen(index)).collect();
        let observer = watch.clone();
        let command = out.write_command(&streams.iter().collect::<Vec<_>>());
        let mut run = Process::watched(command, move |line| observer.on_output(line));
        // COMPLETE binds its own socket, which is sound anywhere since no record of its stream follows.
        let send =
            |rng: &mut Rng, line| if sockets.is_empty() { run.send(line) } else { pick(rng, &sockets).send(line) };
        let timer_pause = self.scenario.has_timer.then(|| rng.usize(..=self.events.len()));
        for index in 0..self.events.len() {
            if timer_pause == Some(index) {
                sleep(Duration::from_millis(rng.u64(900..1300)));
            } else if one_in(rng, 25) {
                sleep(Duration::from_millis(rng.u64(..30)));
            }
            watch.on_sending(index);
            send(rng, self.line(index, &streams));
        }
        if self.ending == Ending::BadLine {
            send(rng, input!["{\"type\":"]);
        }
        if self.closes_input {
            watch.on_closing();
            sockets.clear();
            run.close_stdin();
        }
        if let Ending::Signalled(signal) = self.ending {
            let requests = out.gcs.calls().len() + rng.usize(1..8);
            let longest = if self.scenario.weight == Weight::Light { 400 } else { 2000 };
            let latest = Instant::now() + Duration::from_millis(rng.u64(..longest));
            wait_until("it is time to kill", || out.gcs.calls().len() >= requests || Instant::now() > latest);
            run.signal(signal);
        }
        run.wait()
    }

    /// Sockets match records to states by partition: the records that one state covers form one.
    fn partition(&self, index: usize, scope: Option<usize>) -> (u64, String) {
        let number = 1 + self.events[..index].iter().filter(|event| **event == Event::State(scope)).count() as u64;
        (number, format!("{scope:?}/{number}"))
    }

    fn line(&self, index: usize, streams: &[Stream]) -> Vec<u8> {
        match self.events[index] {
            Event::Record { table, id } => {
                let data =
                    json!({"table": table, "id": id, "attempt": self.number, "bin": id * id % 5, "note": "<note>"});
                let (_, partition) = self.partition(index, (self.scenario.scope == Scope::Stream).then_some(table));
                let record = streams[table].record(data).with("record.partition_id", partition).to_string();
                let (before, after) = record.split_once("<note>").unwrap();
                let note = if self.scenario.weight == Weight::Light { "" } else { heavy_note(id) };
                input![format!("{before}{note}{after}")]
            }
            Event::State(scope) => {
                let state = match (scope, self.scenario.scope) {
                    (Some(table), _) => streams[table].state(index as u64),
                    (None, Scope::Legacy) => legacy_state(index as u64),
                    (None, _) => global_state(index as u64),
                };
                let previous = self.events[..index].iter().rposition(|event| *event == Event::State(scope));
                let count = self.covered_by(index).count() - previous.map_or(0, |state| self.covered_by(state).count());
                let (id, partition) = self.partition(index, scope);
                input![crate::support::sockets::covering(state, id, &partition, count as u64)]
            }
            Event::Complete(table) => input![streams[table].complete()],
        }
    }
}

/// Spoils one request in `odds`, in a way that a retry can cure.
pub fn passing_fault(rng: &mut Rng, odds: u32, call: &Call) -> Option<Fault> {
    if !one_in(rng, odds) {
        // Slow stores leave time to catch a state or a delete that comes too soon.
        return call.op.stores().then(|| Fault::Delay(Duration::from_millis(rng.u64(..80))));
    }
    Some(match call.op {
        Op::Put | Op::Part if one_in(rng, 3) => Fault::CorruptBody,
        Op::Complete if one_in(rng, 3) => Fault::ErrorIn200,
        _ => *pick(rng, &Fault::PASSING),
    })
}

/// What a source that never fails would send from these cursors on.
fn whole_sync(rng: &mut Rng, scenario: &Scenario, cursors: &[u64]) -> Vec<Event> {
    let (mut events, mut completions) = (Vec::new(), Vec::new());
    let mut unread: Vec<_> =
        scenario.tables.iter().zip(cursors).map(|(table, from)| *from..table.rows).enumerate().collect();
    let (state_odds, completes_early) = (*pick(rng, &[2, 8, 30]), rng.bool());
    while !unread.is_empty() {
        let turn = rng.usize(..unread.len());
        let (table, next) = (unread[turn].0, unread[turn].1.next());
        events.extend(next.map(|id| Event::Record { table, id }));
        if next.is_none() || one_in(rng, state_odds) {
            events.push(Event::State((scenario.scope == Scope::Stream).then_some(table)));
        }
        if next.is_none() {
            unread.remove(turn);
            if scenario.caller != Caller::Custom {
                if completes_early { &mut events } else { &mut completions }.push(Event::Complete(table));
            }
        }
    }
    [events, completions].concat()
}
