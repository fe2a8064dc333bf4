//! The rules, checked at the moment of each echo and each delete, and again when the attempt has ended.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::attempt::{Attempt, Ending, Event};
use super::scenario::{BYSTANDER, Caller, OLD};
use crate::destination::prelude::*;
use crate::support::gcs::{FakeGcs, Objects};
use crate::support::outcome::{Outcome, cursor_of, states_in};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Row {
    pub table: usize,
    pub id: u64,
    pub attempt: u64,
}

/// The rows in the bucket. Each version of an object is read once.
#[derive(Clone)]
pub struct Ledger {
    view: Arc<dyn Fn() -> Objects + Send + Sync>,
    rows_by_generation: Arc<Mutex<HashMap<u64, Vec<Row>>>>,
}

impl Ledger {
    pub fn of(gcs: &FakeGcs) -> Self {
        Self { view: Arc::new(gcs.viewer()), rows_by_generation: Arc::default() }
    }

    pub fn rows(&self) -> Vec<Row> {
        self.rows_in(&(self.view)())
    }

    fn rows_in(&self, objects: &Objects) -> Vec<Row> {
        let row = |row: &Value| {
            let [table, id, attempt] = ["table", "id", "attempt"].map(|name| read::integer(row, name));
            Row { table: table as usize, id, attempt }
        };
        let mut known = self.rows_by_generation.lock();
        let readable = objects.iter().filter(|(key, object)| {
            !is_temporary(key) && !object.damaged && object.data != OLD && object.data != BYSTANDER
        });
        let rows = readable.flat_map(|(key, object)| {
            known
                .entry(object.generation)
                .or_insert_with(|| read::rows(key, &object.data).iter().map(row).collect())
                .clone()
        });
        rows.collect()
    }
}

/// Readers pass over dot-folders.
pub fn is_temporary(key: &str) -> bool {
    key.contains("/.")
}

/// The bucket and the input at one moment. It is judged later, so that looking takes no time.
struct Moment {
    objects: Objects,
    events_sent: usize,
    input_closed: bool,
}

#[derive(Default)]
struct Sightings {
    events_sent: usize,
    input_closed: bool,
    lines: Vec<(String, Moment)>,
    deletes: Vec<(String, Moment)>,
}

pub struct Watch {
    attempt: Arc<Attempt>,
    ledger: Ledger,
    objects_before: Objects,
    open_parts_before: usize,
    sightings: Mutex<Sightings>,
}

impl Watch {
    pub fn start(attempt: Arc<Attempt>, ledger: &Ledger, gcs: &FakeGcs) -> Arc<Self> {
        let watch = Arc::new(Self {
            attempt,
            ledger: ledger.clone(),
            objects_before: gcs.objects(),
            open_parts_before: gcs.open_uploads().iter().sum(),
            sightings: Mutex::default(),
        });
        let observer = watch.clone();
        gcs.script(move |call| {
            if call.op == Op::Delete && !is_temporary(&call.key) {
                let moment = observer.moment();
                observer.sightings.lock().deletes.push((call.key.clone(), moment));
            }
            None
        });
        watch
    }

    fn moment(&self) -> Moment {
        let objects = (self.ledger.view)();
        let Sightings { events_sent, input_closed, .. } = *self.sightings.lock();
        Moment { objects, events_sent, input_closed }
    }

    pub fn on_output(&self, line: &str) {
        let moment = self.moment();
        self.sightings.lock().lines.push((line.to_owned(), moment));
    }

    pub fn on_sending(&self, event: usize) {
        self.sightings.lock().events_sent = event + 1;
    }

    pub fn on_closing(&self) {
        self.sightings.lock().input_closed = true;
    }

    pub fn conclude(&self, outcome: &Outcome, gcs: &FakeGcs) {
        let Sightings { lines, deletes, .. } = std::mem::take(&mut *self.sightings.lock());
        let verdict = (|| {
            lines.iter().try_for_each(|(line, moment)| self.check_echo(line, moment))?;
            deletes.iter().try_for_each(|(key, moment)| self.check_delete(key, moment))?;
            self.check_echo_order(outcome)?;
            self.check_bucket(gcs, &deletes)
        })();
        let Attempt { number, ending, scenario, .. } = &*self.attempt;
        if let Err(fault) = verdict.and_then(|()| self.check_exit(outcome)) {
            panic!("{fault}\nattempt {number}, {ending:?}: {scenario:?}\nlast output: {:?}", outcome.stdout.last());
        }
    }

    fn require_stored(&self, mut records: impl Iterator<Item = (usize, u64)>, moment: &Moment) -> Result<(), String> {
        let stored: HashSet<_> = self.ledger.rows_in(&moment.objects).into_iter().collect();
        match records.find(|&(table, id)| !stored.contains(&Row { table, id, attempt: self.attempt.number })) {
            Some((table, id)) => Err(format!("row {id} of table {table} was not stored")),
            None => Ok(()),
        }
    }

    fn check_echo(&self, line: &str, moment: &Moment) -> Result<(), String> {
        states_in(&[line.to_owned()]).iter().map(cursor_of).try_for_each(|state| {
            let covered = self.attempt.covered_by(state as usize);
            self.require_stored(covered, moment)
                .map_err(|fault| format!("state {state} ran ahead of the bucket: {fault}"))
        })
    }

    fn check_delete(&self, key: &str, moment: &Moment) -> Result<(), String> {
        let scenario = &self.attempt.scenario;
        let Some(object) = moment.objects.get(key).filter(|object| !object.damaged) else { return Ok(()) };
        let table = scenario.table_of(key);
        let is_stale = match scenario.caller {
            Caller::Platform => object.data == OLD,
            _ => object.data != BYSTANDER && self.objects_before.contains_key(key),
        };
        if !scenario.tables[table].replaces || !is_stale {
            return Err(format!("{key} was deleted, though no overwrite replaces it"));
        }
        if !self.has_ended_well(table, moment) {
            return Err(format!("{key} was deleted, though its stream had not ended well"));
        }
        let records = self.attempt.events[..moment.events_sent].iter().filter_map(|event| match *event {
            Event::Record { table: owner, id } if owner == table => Some((table, id)),
            _ => None,
        });
        self.require_stored(records, moment).map_err(|fault| format!("{key} was deleted too soon: {fault}"))
    }

    fn has_ended_well(&self, table: usize, moment: &Moment) -> bool {
        let (scenario, sent) = (&self.attempt.scenario, &self.attempt.events[..moment.events_sent]);
        if scenario.caller == Caller::Platform || sent.iter().any(|event| matches!(event, Event::Complete(_))) {
            return sent.contains(&Event::Complete(table)) && (scenario.sockets == 0 || moment.input_closed);
        }
        let last_record =
            sent.iter().rposition(|event| matches!(event, Event::Record { table: owner, .. } if *owner == table));
        let is_own_state = |event: &Event| [Event::State(None), Event::State(Some(table))].contains(event);
        moment.input_closed && last_record.is_some_and(|last| sent[last..].iter().any(is_own_state))
    }

    /// Within a scope, echoes are the states sent, in order; and all of them, unless something stood in the way.
    fn check_echo_order(&self, outcome: &Outcome) -> Result<(), String> {
        let Attempt { events, scenario, ending, .. } = &*self.attempt;
        let can_save_all = match ending {
            Ending::Success => true,
            Ending::EarlyEnd => !scenario.tables.iter().any(|table| table.starts_over),
            Ending::BadLine => scenario.sockets <= 1 && !scenario.tables.iter().any(|table| table.starts_over),
            Ending::Refusal | Ending::Signalled(_) => false,
        };
        let cursors = outcome.cursors();
        for scope in (0..scenario.tables.len()).map(Some).chain([None]) {
            let in_scope = |index: &u64| events[*index as usize] == Event::State(scope);
            let sent: Vec<_> = (0..events.len() as u64).filter(in_scope).collect();
            let echoed: Vec<_> = cursors.iter().copied().filter(in_scope).collect();
            if !sent.starts_with(&echoed) || (can_save_all && sent != echoed) {
                return Err(format!("of the states {sent:?}, {echoed:?} were echoed"));
            }
        }
        Ok(())
    }

    fn check_bucket(&self, gcs: &FakeGcs, deletes: &[(String, Moment)]) -> Result<(), String> {
        let (objects, ending) = (gcs.objects(), self.attempt.ending);
        for (key, before) in &self.objects_before {
            let is_unchanged = objects.get(key).is_some_and(|now| now.generation == before.generation);
            if !is_unchanged && !deletes.iter().any(|(deleted, _)| deleted == key) {
                return Err(format!("{key} was written over"));
            }
        }
        let rows = self.ledger.rows_in(&objects);
        let is_newly_damaged = objects.iter().any(|(key, now)| now.damaged && !self.objects_before.contains_key(key));
        let could_clean_up = ending != Ending::Signalled(Signal::KILL);
        if rows.iter().collect::<HashSet<_>>().len() < rows.len() {
            Err("one attempt stored a row twice".into())
        } else if could_clean_up && ending != Ending::Refusal && is_newly_damaged {
            Err("a damaged object was left".into())
        } else if could_clean_up && gcs.open_uploads().iter().sum::<usize>() > self.open_parts_before {
            Err("uploaded parts were left".into())
        } else {
            Ok(())
        }
    }

    fn check_exit(&self, outcome: &Outcome) -> Result<(), String> {
        let is_fitting = match self.attempt.ending {
            Ending::Success => outcome.code == Some(0),
            Ending::BadLine => outcome.code == Some(1),
            Ending::EarlyEnd if self.attempt.scenario.caller == Caller::Platform => outcome.code == Some(1),
            Ending::EarlyEnd | Ending::Refusal => matches!(outcome.code, Some(0 | 1)),
            Ending::Signalled(_) => matches!(outcome.code, None | Some(0 | 1)),
        };
        if is_fitting && outcome.stderr.is_empty() {
            Ok(())
        } else {
            Err(format!("exit {:?} {}", outcome.code, outcome.stderr))
        }
    }
}
