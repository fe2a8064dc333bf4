//! A seeded simulation: a random sync suffers request faults and kills, and is retried from its last echoed state.
//!
//! No row may go missing, no echoed state may run ahead of the bucket, and no old object may go unless its stream
//! ended well. `SIMULATION_SEEDS=N` runs more seeds. A seed fixes the scenario, but not how threads interleave.

mod attempt;
mod history;
mod scenario;
mod watch;

use fastrand::Rng;

use crate::support::seeds::for_each_seed;
use attempt::{Attempt, Ending};
use scenario::Scenario;
use watch::Ledger;

#[test]
fn faults_and_kills_lose_no_row_and_no_old_object() {
    for_each_seed("SIMULATION_SEEDS", 40, 8, |seed| {
        let mut rng = Rng::with_seed(seed);
        let scenario = Scenario::generate(&mut rng);
        let out = scenario.destination(&mut rng);
        let ledger = Ledger::of(&out.gcs);
        let mut cursors = vec![0; scenario.tables.len()];
        let failures = rng.u64(1..4);
        for number in 0..=failures {
            let ending = if number < failures { Ending::random(&mut rng) } else { Ending::Success };
            Attempt::plan(&mut rng, &scenario, number, &cursors, ending).run(&mut rng, &out, &ledger, &mut cursors);
        }
        assert_synced(&scenario, &ledger, &out.gcs.keys(), failures);
    });
}

fn assert_synced(scenario: &Scenario, ledger: &Ledger, keys: &[String], last_attempt: u64) {
    let rows = ledger.rows();
    for (index, table) in scenario.tables.iter().enumerate() {
        let own = || rows.iter().filter(|row| row.table == index);
        let missing: Vec<_> = (0..table.rows).filter(|id| !own().any(|row| row.id == *id)).collect();
        assert!(missing.is_empty(), "table {index} lacks rows {missing:?}: {scenario:?}");
        let leftovers = own().filter(|row| table.starts_over && row.attempt != last_attempt).count();
        assert_eq!(leftovers, 0, "table {index} keeps rows of failed attempts: {scenario:?}");
        assert_eq!(keys.contains(&scenario.old_key(index)), !table.replaces, "table {index}: {scenario:?}");
    }
}
