//! What a state covers, and what the next sync makes of it.

use std::time::{Duration, SystemTime};

use chrono::DateTime;

use super::prelude::*;

#[test]
fn a_sync_reads_what_is_new_or_rewritten_whatever_its_time() {
    let source = seeded(&["in/a.csv", "in/b.csv", "in/c.csv"]);
    let first = source.read();
    let second = source.read_after(&first);
    assert_eq!((first.ids().len(), second.ids().len()), (3, 0));

    source.seed(&["in/b.csv", "in/late.csv"]);
    source.age("in/late.csv", 400);
    source.gcs().bucket().remove("in/c.csv");
    let third = source.read_after(&second);
    assert_eq!(third.ids(), ["in/late.csv", "in/b.csv"]);
    assert_eq!(source.read_after(&third).ids(), NONE);
}

#[test]
fn a_change_of_metadata_reads_nothing_again() {
    let source = seeded(&["in/a.csv"]);
    let first = source.read();
    source.stamp("in/a.csv", SystemTime::now() + Duration::from_secs(60));
    assert_eq!(source.read_after(&first).ids(), NONE);
}

#[test]
fn a_state_covers_the_files_before_a_failure_and_not_the_one_that_failed() {
    let source = seeded(&["in/a.csv"]);
    source.put("in/b.csv", "id\nhalf\ntoo,wide\n");
    source.seed(&["in/c.csv"]);
    let failed = source.read();
    assert_mentions(&failed.failed(CONFIG_ERROR), &["gs://test-bucket/in/b.csv", "line 3"]);
    assert_eq!(failed.story("items"), ["STARTED", "RUNNING", "RECORD", "RECORD", "STATE", "INCOMPLETE", "ERROR"]);
    assert_eq!(source.set("validation_policy", "Skip Record").read_after(&failed).ids(), ["half", "in/c.csv"]);
}

#[test]
fn a_long_sync_saves_its_progress_and_never_ahead_of_its_records() {
    let source = seeded(&["in/a.csv", "in/b.csv", "in/c.csv"]);
    spoil(&source, Op::Get, "in/b.csv", Fault::Delay(Duration::from_millis(10_200)));
    let outcome = source.read();
    assert_eq!(
        outcome.story("items"),
        ["STARTED", "RUNNING", "RECORD", "RECORD", "STATE", "RECORD", "STATE", "COMPLETE"]
    );
    let states = outcome.states();
    assert_eq!(states.iter().map(|state| &state["sourceStats"]["recordCount"]).collect::<Vec<_>>(), [2.0, 1.0]);
    source.gcs().heal();
    assert_eq!(source.read_with(&source.open_catalog(), &states[..1]).ids(), ["in/b.csv", "in/c.csv"]);
}

#[test]
fn upstreams_state_is_honoured_in_both_forms_of_url() {
    let time = "2026-01-02T03:04:05.678000Z";
    for base in ["gs://test-bucket/in/k=1", "https://storage.googleapis.com/test-bucket/in/k%3D1"] {
        let source = seeded(&["in/k=1/known", "in/k=1/new", "in/k=1/rewritten"]);
        ["in/k=1/known", "in/k=1/new"]
            .iter()
            .for_each(|key| source.stamp(key, DateTime::parse_from_rfc3339(time).unwrap()));
        let state = upstream_state(json!({format!("{base}/known"): time, format!("{base}/rewritten"): time}));
        let first = source.read_with(&source.open_catalog(), &[state]);
        assert_eq!(first.ids(), ["in/k=1/new", "in/k=1/rewritten"]);
        assert_eq!(source.read_after(&first).ids(), NONE);
    }
}

#[test]
fn an_empty_state_is_none_and_a_damaged_or_newer_one_is_refused() {
    let source = seeded(&["in/a.csv"]);
    let own = source.read().states().remove(0);
    let read = |path: &str, value| source.read_with(&source.open_catalog(), &[own.clone().with(path, value)]);
    for empty in [json!(null), json!({}), json!({"__ab_no_cursor_state_message": true})] {
        assert_eq!(read("stream.stream_state", empty).ids(), ["in/a.csv"]);
    }
    for (path, value, word) in [
        ("stream.stream_state.version", json!(2), "newer release"),
        ("stream.stream_state.files", json!("AAAA"), "damaged"),
        ("stream.stream_state", json!({"cursor": 5}), "another connector"),
        ("stream", json!(null), "state.json"),
    ] {
        assert_mentions(&read(path, value).failed(CONFIG_ERROR), &[word]);
    }
}

#[test]
fn a_full_refresh_resumes_only_from_an_attempt_of_the_same_sync() {
    let sync = |id: Option<u64>| [full_refresh("items").with("sync_id", id)];
    let (rest, all) = (&["in/b.csv"][..], &["in/a.csv", "in/b.csv"][..]);
    let source = seeded(all);
    for (earlier, fails, next, expected) in [
        (sync(Some(5)), true, sync(Some(5)), rest),
        (sync(Some(5)), true, sync(Some(6)), all),
        (sync(Some(5)), false, sync(Some(6)), all),
        (sync(None), true, sync(None), all),
        (sync(None), false, sync(None), all),
        ([incremental("items")], true, sync(None), all),
        ([full_refresh("items").with_constant_ids()], false, [full_refresh("items").with_constant_ids()], all),
    ] {
        if fails {
            spoil(&source, Op::Get, "in/b.csv", Fault::DENIED);
        }
        let states = source.read_with(&earlier, &[]).states();
        source.gcs().heal();
        assert_eq!(source.read_with(&next, &states).ids(), expected, "{earlier:?} {fails} {next:?}");
    }
}

#[test]
fn a_failed_full_refresh_sends_a_last_state_only_if_it_can_be_resumed() {
    let source = seeded(&["in/a.csv", "in/b.csv"]);
    spoil(&source, Op::Get, "in/b.csv", Fault::DENIED);
    for (stream, states) in [
        (full_refresh("items").with("sync_id", 5), 1),
        (full_refresh("items").with("sync_id", None::<u64>), 0),
        (full_refresh("items").with_constant_ids(), 0),
    ] {
        let outcome = source.read_with(&[stream], &[]);
        assert_eq!((outcome.ids_sent(), outcome.states().len()), (vec!["in/a.csv".into()], states));
    }
}

#[test]
fn start_mode_latest_passes_over_only_what_the_first_sync_finds() {
    for present in [&["in/old.csv"][..], &[]] {
        let source = seeded(present).set("start_mode", "latest");
        let first = source.read();
        assert_eq!(first.ids(), NONE);
        source.seed(&["in/new.csv"]);
        assert_eq!(source.read_after(&first).ids(), ["in/new.csv"]);
        assert_mentions(&source.read_with(&[full_refresh("items")], &[]).failed(CONFIG_ERROR), &["start_mode"]);
    }
}

/// In a folder, since a debug build of the test's server would take minutes.
#[test]
fn fifty_thousand_files_are_read_once_with_a_state_under_a_mebibyte() {
    let source = source("text");
    let original = source.out.save("original", "x");
    let late = source.out.save("files/in/late", "late");
    std::fs::File::open(&late).unwrap().set_modified(SystemTime::now() - Duration::from_secs(2 * 86_400)).unwrap();
    std::fs::rename(&late, source.out.path("late")).unwrap();
    (0..50_000).for_each(|index| std::fs::hard_link(&original, late.with_file_name(index.to_string())).unwrap());
    let first = source.read_folder(&[]);
    assert_eq!(
        (first.code, first.stdout.iter().filter(|line| line.contains(r#""line":"x""#)).count()),
        (Some(0), 50_000)
    );
    assert!(first.stdout.iter().all(|line| line.len() < MIB));

    std::fs::rename(source.out.path("late"), late).unwrap();
    assert_eq!(source.read_folder(&first.states()).rows(), [json!({"line": "late"})]);
}
