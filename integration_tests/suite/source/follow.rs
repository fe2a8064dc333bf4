//! `read --follow` scans until a signal.

use super::prelude::*;

fn follow(source: &mut Source, catalog: &[Stream]) -> Process {
    source.config["scan_interval_seconds"] = 1.into();
    let mut command = source.read_command(catalog, &[]);
    command.arg("--follow");
    Process::start(command)
}

fn follow_all(source: &mut Source) -> Process {
    follow(source, &source.open_catalog())
}

fn stop(mut run: Process) -> Outcome {
    run.signal(Signal::TERM);
    run.finish()
}

/// Returns when a scan that began after this call has ended.
fn wait_for_a_scan(source: &Source) {
    let listings = source.requested(Op::List).len();
    wait_until("two more scans begin", || source.requested(Op::List).len() >= listings + 2);
}

#[test]
fn new_files_are_read_once_and_a_signal_completes_the_stream() {
    concurrently([Signal::TERM, Signal::INT], |signal| {
        let mut source = seeded(&["in/a.csv"]);
        let mut run = follow_all(&mut source);
        run.wait_for_states(1);
        source.seed(&["in/b.csv"]);
        run.wait_for_states(2);
        wait_for_a_scan(&source);
        run.signal(signal);
        let outcome = run.finish();
        assert_eq!(outcome.ids(), ["in/a.csv", "in/b.csv"]);
        assert_eq!(
            outcome.story("items"),
            ["STARTED", "RUNNING", "RECORD", "STATE", "RECORD", "STATE", "STATE", "COMPLETE"]
        );
        assert_eq!(source.read_after(&outcome).ids(), NONE);
    });
}

#[test]
fn a_file_is_deleted_only_once_the_state_file_lists_it() {
    let mut source = seeded(&["in/a.csv"]).set("post_sync_action", "delete");
    let mut run = follow_all(&mut source);
    run.wait_for_states(1);
    source.seed(&["in/b.csv"]);
    run.wait_for_states(2);
    source.out.save("state.json", "[{\"type\":");
    wait_for_a_scan(&source);
    assert_eq!(source.requested(Op::Delete), NONE);

    source.save_states(&run.states()[..1]);
    wait_until("a file is deleted", || source.gcs().keys().len() < 2);
    let outcome = stop(run);
    assert_eq!((outcome.ids().len(), source.gcs().keys()), (2, vec!["in/b.csv".into()]));
    assert_mentions(&outcome.warnings()[0], &["state.json"]);
}

#[test]
fn a_passing_failure_is_tried_again_and_a_lasting_one_ends_only_its_stream() {
    let mut source = seeded(&["in/a.csv"]).and_stream("other", "other/*");
    source.put("other/bad.csv", "id\n1,2\n");
    replace_at(&source, Op::Get, 1, "in/a.csv", "id\nreplaced\n");
    let run = follow_all(&mut source);
    wait_until("the new version is read", || run.records().len() == 1);
    let outcome = stop(run);
    assert_mentions(&outcome.failed(CONFIG_ERROR), &["other/bad.csv"]);
    outcome.warning_about("next scan");
    assert_eq!(outcome.ids_sent(), ["replaced"]);
    assert_eq!(outcome.story("items").last().unwrap(), "COMPLETE");
}

#[test]
fn it_ends_by_itself_when_no_stream_is_left() {
    let mut source = source("csv");
    source.gcs().deny("storage.objects.list");
    follow_all(&mut source).finish().failed(CONFIG_ERROR);
}

#[test]
fn start_mode_latest_is_saved_at_once() {
    let mut source = seeded(&["in/old.csv"]).set("start_mode", "latest");
    let mut run = follow_all(&mut source);
    run.wait_for_states(1);
    source.seed(&["in/new.csv"]);
    run.wait_for_states(2);
    assert_eq!(stop(run).ids(), ["in/new.csv"]);
}

#[test]
fn a_signal_in_the_first_scan_completes_an_incremental_stream_and_fails_a_full_refresh() {
    concurrently([(incremental("items"), "COMPLETE"), (full_refresh("items"), "ERROR")], |(stream, ending)| {
        let mut source = seeded(&["in/a.csv", "in/b.csv"]);
        spoil(&source, Op::Get, "in/b.csv", Fault::Stall);
        let run = follow(&mut source, &[stream]);
        wait_until("the first file is read", || run.records().len() == 1);
        let outcome = stop(run);
        assert_eq!(outcome.story("items").last().unwrap(), ending);
        assert!(!outcome.printed("next scan"));
        source.gcs().heal();
        assert_eq!(source.read_after(&outcome).ids(), ["in/b.csv"]);
    });
}
