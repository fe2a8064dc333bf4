//! Which streams are read, and what confirms an overwrite.

use super::prelude::*;

/// Rows 0 and 1 of both streams.
fn filled() -> Sync {
    let sync = sync();
    assert_succeeds(sync.once(&[], input![log().rows(0..2), log().state(2), items().rows(0..2)]));
    sync
}

#[test]
fn only_a_stream_with_a_cursor_of_the_sources_own_is_appended_to() {
    let (sync, no_cursor) = (sync(), |name| log().with("stream.name", name).without("stream.source_defined_cursor"));
    sync.offer(&[
        log(),
        items(),
        no_cursor("plain"),
        no_cursor("dated").with("stream.default_cursor_field", json!(["at"])),
    ]);
    let mut run = sync.start(&[]);
    let describe = |entry: &Value| json!([entry["sync_mode"], entry["destination_sync_mode"], entry["cursor_field"]]);
    let (append, overwrite) = (json!(["incremental", "append", []]), json!(["full_refresh", "overwrite", []]));
    assert_eq!(
        run.given("catalog")["streams"].as_array().unwrap().iter().map(describe).collect::<Vec<_>>(),
        [append, overwrite.clone(), overwrite, json!(["incremental", "append", ["at"]])]
    );
    assert_eq!(run.given("state"), Value::Null);
}

#[test]
fn the_summary_counts_each_stream_and_each_run_has_a_new_id_in_its_rows() {
    let sync = filled();
    let summary = assert_succeeds(sync.once(&["--streams", " app.items"], input![items().rows(0..3)]));
    let bytes = sync.gcs.objects().iter().find(|(key, _)| key.contains("/items/")).unwrap().1.data.len();
    let expected = json!({"namespace": "app", "name": "items", "mode": "overwrite", "refreshed": false, "finished": true,
        "rows_read": 3, "objects_added": 1, "bytes_added": bytes, "objects_deleted": 1});
    assert_eq!(summary["streams"], json!([expected]));
    let sync_id = |stream| sync.rows_under(&format!("out/app/{stream}/"))[0]["_airbyte_meta"]["sync_id"].as_i64();
    assert!(sync_id("log") < sync_id("items") && sync_id("items") == summary["sync_id"].as_i64());
}

#[test]
fn a_stream_that_completed_is_replaced_whatever_became_of_the_others() {
    for code in [0, 1] {
        let sync = filled();
        let summary = assert_fails(
            sync.start(&[]).send(input![items().rows(5..6), items().complete()]).exit(code),
            &["`app.log`"],
        );
        assert_eq!((sync.stored("items"), &summary["streams"][1]["finished"]), (vec![5], &json!(true)));
    }
}

#[test]
fn a_stream_that_was_skipped_or_cut_short_keeps_its_rows() {
    let error = json!({"type": "TRACE", "trace": {"type": "ERROR", "error": {"message": "The key has expired."}}});
    let error_of_items =
        error.clone().with("trace.error.stream_descriptor", json!({"namespace": "app", "name": "items"}));
    let cases = [
        (input![log().complete()], 0, "without completing"),
        (input![items().rows(5..6), items().status("INCOMPLETE"), log().complete()], 0, "INCOMPLETE"),
        (input![items().rows(5..6), items().state(6)], 3, "code 3"),
        (input![items().rows(5..6), error], 0, "The key has expired"),
        (input![items().rows(5..6), error_of_items, items().complete(), log().complete()], 0, "The key has expired"),
        (
            input![items().rows(5..6), json!({"type": "LOG", "log": {"level": "ERROR", "message": "401"}})],
            0,
            "logged an error",
        ),
        (input![items().rows(5..6), "Starting up", items().complete()], 0, "Line 2"),
    ];
    concurrently(cases, |(output, code, cause)| {
        let sync = filled();
        assert_fails(sync.start(&[]).send(output).exit(code), &[cause]);
        assert_eq!(sync.stored("items"), [0, 1]);
    });
}

#[test]
fn silence_empties_a_stream_only_if_the_source_has_never_sent_a_status() {
    let sync = filled();
    assert_succeeds(sync.once(&[], vec![]));
    assert_eq!((sync.stored("log"), sync.stored("items")), (vec![0, 1], vec![]));

    assert_succeeds(sync.once(&[], input![items().rows(0..2), items().complete(), log().complete()]));
    assert_fails(sync.once(&[], vec![]), &["without completing"]);
    assert_fails(sync.once(&[], input![items().state(1)]), &["without completing"]);
    assert_eq!(sync.stored("items"), [0, 1]);
}

#[test]
fn a_refresh_that_fails_changes_nothing_and_one_that_succeeds_is_built_on() {
    let sync = filled();
    let mut run = sync.start(&["--full-refresh"]).send(input![log().rows(7..8), log().state(8)]);
    assert_eq!(
        (run.given("state"), &run.given("catalog")["streams"][0]["sync_mode"]),
        (Value::Null, &json!("incremental"))
    );
    assert_fails(run.exit(1), &[]);
    assert_eq!((sync.stored("log"), sync.next_state(&[])), (vec![0, 1], json!([log().state(2)["state"]])));

    assert_succeeds(sync.once(&["--full-refresh", "--streams", "log"], input![log().rows(7..8), log().state(8)]));
    assert_eq!((sync.stored("log"), sync.next_state(&[])), (vec![7], json!([log().state(8)["state"]])));
    assert_eq!(sync.stored("items"), [0, 1]);
}

#[test]
fn a_refresh_that_is_cut_short_while_it_publishes_is_done_again() {
    let sync = filled();
    sync.gcs.script(|call| (call.op == Op::Delete && call.key.contains("/log/")).then_some(Fault::DENIED));
    assert_fails(sync.once(&["--full-refresh"], input![log().rows(0..3), log().state(3)]), &["storage.objects.delete"]);
    sync.gcs.heal();
    assert_eq!((sync.stored("log"), sync.next_state(&[])), (vec![0, 0, 1, 1, 2], Value::Null));

    assert_succeeds(sync.once(&[], input![log().rows(0..4), log().state(4)]));
    assert_succeeds(sync.once(&[], input![log().rows(4..5), log().state(5)]));
    assert_eq!(sync.stored("log"), [0, 1, 2, 3, 4]);
}

#[test]
fn a_stream_whose_source_sends_no_state_is_refreshed_only_once() {
    for code in [0, 1] {
        let (sync, only_log) = (sync(), ["--streams", "log"]);
        assert_succeeds(sync.once(&only_log, input![log().rows(0..1), log().complete()]));
        let refresh = sync.start(&[&only_log[..], &["--full-refresh"]].concat());
        assert_eq!(refresh.send(input![log().rows(1..2), log().complete()]).exit(code).code, Some(code.into()));
        assert_succeeds(sync.once(&only_log, input![log().rows(2..3), log().complete()]));
        assert_eq!(sync.stored("log"), [1, 2]);
    }
}

#[test]
fn an_overwrite_that_never_took_place_is_no_reason_to_refresh() {
    let sync = sync();
    sync.sync(&log(), vec![log().record(json!({"id": 0}))]);
    sync.offer(&[stream("log")]);
    assert_fails(sync.start(&[]).exit(1), &["code 1"]);
    sync.offer(&[log()]);
    assert_succeeds(sync.once(&[], input![log().rows(1..2), log().state(2)]));
    assert_eq!(sync.stored("log"), [0, 1]);
}

#[test]
fn a_change_of_mode_never_deletes_history_unasked_or_repeats_rows() {
    let sync = filled();
    sync.offer(&[stream("log")]);
    let before = sync.versions();
    assert_fails(sync.once(&[], input![log().rows(5..6)]), &["`app.log`", "--full-refresh"]);
    assert_eq!(sync.versions(), before);
    assert_succeeds(sync.once(&["--full-refresh"], input![log().rows(5..6), log().state(6)]));
    assert_succeeds(sync.once(&[], input![log().rows(5..7)]));

    sync.offer(&[log()]);
    assert_eq!(sync.next_state(&[]), Value::Null);
    assert_succeeds(sync.once(&[], input![log().rows(5..8), log().state(8)]));
    assert_succeeds(sync.once(&[], input![log().rows(8..9), log().state(9)]));
    assert_eq!(sync.stored("log"), [5, 6, 7, 8]);
}

#[test]
fn a_given_catalog_sets_the_modes_but_not_the_ids() {
    let (sync, options) = (sync(), ["--catalog", "catalog.json"]);
    sync.save("discovered.jsonl", "not asked for");
    sync.save_catalog(&[&log().with("sync_mode", "incremental").truncating(), &items()]);
    for id in 0..2 {
        let output = input![log().rows(id..id + 1), log().state(id + 1), items().rows(0..1), items().state(1)];
        assert_succeeds(sync.once(&options, output));
    }
    assert_eq!((sync.stored("log"), sync.stored("items")), (vec![0, 1], vec![0, 0]));
    assert_eq!(sync.next_state(&options), json!([log().state(2)["state"]]));

    assert_succeeds(
        sync.once(&[&options[..], &["--full-refresh", "--streams", "items"]].concat(), input![items().rows(1..2)]),
    );
    assert_succeeds(sync.once(&options, input![items().rows(2..3)]));
    assert_eq!(sync.stored("items"), [1, 2]);

    sync.save_catalog(&[&log().with("sync_mode", "incremental").mode("overwrite")]);
    assert_fails(sync.once(&[&options[..], &["--full-refresh"]].concat(), vec![]), &["`app.log`", "full_refresh"]);
}

#[test]
fn a_given_catalog_that_would_not_fit_in_memory_is_refused_unread() {
    let sync = sync();
    std::fs::File::create(sync.path("catalog.json")).unwrap().set_len(129 << 20).unwrap();
    assert_fails(sync.once(&["--catalog", "catalog.json"], vec![]), &["catalog.json", "128 MiB"]);
}

#[test]
fn named_syncs_keep_their_own_objects_and_states() {
    let sync = filled();
    assert_eq!(sync.next_state(&["--name", "east"]), Value::Null);
    for id in [10, 11] {
        assert_succeeds(sync.once(&["--name", "east", "--full-refresh"], input![items().rows(id..id + 1)]));
    }
    assert_succeeds(sync.once(&[], input![items().rows(2..3)]));
    assert_eq!((sync.stored("log"), sync.stored("items")), (vec![0, 1], vec![2, 11]));
    assert_eq!(sync.start_with(&["--name", "../east"], &["true"]).finish().code, Some(2));
}

#[test]
fn a_local_folder_holds_the_state_too() {
    let (sync, options) = (sync(), ["--local-dir", "lake"]);
    assert_succeeds(sync.once(&options, input![log().rows(0..2), log().state(2)]));
    assert_eq!(sync.next_state(&options), json!([log().state(2)["state"]]));
    assert!(sync.gcs.calls().is_empty() && sync.path("lake/out/app/log").exists());
}
