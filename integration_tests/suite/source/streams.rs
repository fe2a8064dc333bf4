//! How streams begin and end, also when a read is cut short.

use std::io::{BufRead, BufReader};

use super::prelude::*;

#[test]
fn a_stream_starts_runs_saves_its_state_and_completes() {
    let outcome = seeded(&["in/a.csv", "in/b.csv"]).and_stream("empty", "none/*").read();
    assert_eq!(outcome.succeeded().story("items"), ["STARTED", "RUNNING", "RECORD", "RECORD", "STATE", "COMPLETE"]);
    assert_eq!(outcome.story("empty"), ["STARTED", "STATE", "COMPLETE"]);
    assert_eq!(outcome.states()[0]["sourceStats"]["recordCount"], 2.0);
    assert!(outcome.records().iter().all(|record| record["emitted_at"].is_i64()));
}

#[test]
fn a_stream_that_fails_lets_the_others_go_on() {
    let source = seeded(&["in/a.csv", "other/a.csv"]).and_stream("other", "other/*");
    spoil(&source, Op::Get, "in/a.csv", Fault::DENIED);
    let outcome = source.read();
    assert_mentions(&outcome.failed(CONFIG_ERROR), &["in/a.csv", "storage.objects.get"]);
    assert_eq!(outcome.story("items"), ["STARTED", "STATE", "INCOMPLETE", "ERROR"]);
    assert_eq!(outcome.story("other"), ["STARTED", "RUNNING", "RECORD", "STATE", "COMPLETE"]);
}

#[test]
fn a_listing_that_is_refused_fails_only_the_streams_that_need_it_and_keeps_their_state() {
    let source = seeded(&["in/a.csv", "other/a.csv"]).and_stream("other", "other/*");
    spoil(&source, Op::List, "in/", Fault::DENIED);
    let outcome = source.read();
    assert_eq!(outcome.story("items"), ["STARTED", "INCOMPLETE", "ERROR"]);
    assert_mentions(&outcome.failed(CONFIG_ERROR), &["storage.objects.list"]);
    assert_eq!(outcome.ids_sent(), ["other/a.csv"]);
}

#[test]
fn only_the_catalogs_streams_are_read_and_one_that_the_config_lacks_is_incomplete() {
    let source = seeded(&["in/a.csv", "other/a.csv"]).and_stream("other", "other/*");
    let outcome = source.read_with(&[incremental("gone"), incremental("other")], &[]);
    assert_eq!(outcome.ids(), ["other/a.csv"]);
    assert_eq!(outcome.story("gone"), ["INCOMPLETE"]);
    assert_eq!(source.requested(Op::List), ["other/"]);
}

#[test]
fn a_failure_does_not_wait_for_the_download_of_a_later_file() {
    let source = source("csv");
    source.put("in/a.csv", "id\n1\n2,3\n");
    source.seed(&["in/b.csv"]);
    spoil(&source, Op::Get, "in/b.csv", Fault::Stall);
    assert_mentions(&source.read().failed(CONFIG_ERROR), &["in/a.csv"]);
}

#[test]
fn a_signal_fails_the_sync_with_a_state_for_the_files_that_were_read_even_if_the_bucket_is_silent() {
    let cases = [
        (Signal::TERM, Op::Get, "in/b.csv", 1),
        (Signal::INT, Op::Get, "in/b.csv", 1),
        (Signal::TERM, Op::List, "in/", 0),
    ];
    concurrently(cases, |(signal, op, key, sent)| {
        let source = seeded(&["in/a.csv", "in/b.csv"]);
        spoil(&source, op, key, Fault::Stall);
        let mut run = Process::start(source.read_command(&source.open_catalog(), &[]));
        wait_until("it is stuck", || source.requested(op).contains(&key.into()) && run.records().len() == sent);
        linger();
        run.signal(signal);
        let outcome = run.finish();
        assert_mentions(&outcome.failed(TRANSIENT_ERROR), &["signal"]);
        assert!(outcome.story("items").ends_with(&["INCOMPLETE".into(), "ERROR".into()]));
        source.gcs().heal();
        assert_eq!(source.read_after(&outcome).ids(), ["in/a.csv", "in/b.csv"][sent..]);
    });
}

#[test]
fn a_closed_stdout_ends_the_read_without_the_rest_being_downloaded() {
    let source = source("csv");
    let content = bytes::Bytes::from(large_csv().0);
    (0..40).for_each(|index| source.put(&format!("in/{index}.csv"), content.clone()));
    let (reader, writer) = std::io::pipe().unwrap();
    let mut command = source.read_command(&source.open_catalog(), &[]);
    command.stdout(writer);
    let run = Process::start(command);
    assert!(BufReader::new(reader).lines().any(|line| line.unwrap().contains("RECORD")));
    let outcome = run.finish();
    assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(1), ""));
    assert!(source.requested(Op::Get).len() < 60);
}
