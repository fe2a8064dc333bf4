//! One run at a time.

use super::prelude::*;

#[test]
fn a_second_run_ends_at_once_unless_it_has_another_name() {
    let sync = sync();
    let mut first = sync.start(&[]);
    first.wait_for_source();
    let second = sync.start(&[]);
    assert_fails(second.process.finish(), &["Another run", "--name"]);
    assert_succeeds(sync.once(&["--name", "other"], vec![]));
    assert_succeeds(first.exit(0));
    assert_succeeds(sync.once(&[], vec![]));
}

#[test]
fn of_runs_that_start_together_one_reads_the_source() {
    let sync = sync();
    sync.gcs.always_fail(Op::Put, Fault::Stall);
    // All have read the config before the next start writes it again.
    let start = |count| {
        let run = sync.start(&[]);
        wait_until("the run asks for the lease", || sync.gcs.calls_of(Op::Put).len() >= count);
        run
    };
    let mut runs = [1, 2, 3].map(start);
    sync.gcs.heal();
    runs.iter_mut().for_each(|run| run.wait_for_source());
    assert_eq!(runs.iter().filter(|run| run.has_source()).count(), 1);
    let mut codes = runs.map(|run| run.exit(0).code);
    codes.sort();
    assert_eq!(codes, [Some(0), Some(1), Some(1)]);
}

#[test]
fn a_killed_run_holds_up_the_next_for_a_minute_by_the_buckets_clock() {
    let sync = sync();
    let mut killed = sync.start(&[]);
    killed.wait_for_source();
    drop(killed);
    sync.gcs.settle();
    sync.age_state(41);
    assert_fails(sync.once(&[], vec![]), &["Another run"]);
    sync.age_state(60);
    assert_succeeds(sync.once(&[], vec![]));
}

#[test]
fn a_run_that_was_taken_over_replaces_and_saves_nothing_even_if_its_clock_stood_still() {
    let sync = sync();
    let mut paused = sync.start(&[]);
    paused.wait_for_source();
    paused.process.signal(Signal::STOP);
    linger();
    sync.age_state(60);
    assert_succeeds(sync.once(&[], input![log().state(7), items().rows(0..2)]));
    let before = sync.versions();
    paused.process.signal(Signal::CONT);
    assert_fails(paused.send(input![log().state(3), items().rows(5..6)]).exit(0), &["Another run"]);
    assert_eq!(sync.versions(), before);
}
