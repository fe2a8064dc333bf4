use super::prelude::*;
use crate::support::assert_valid;

#[test]
fn the_spec_accepts_a_config_and_check_leaves_nothing() {
    let tables = tables().with("catalog.catalog_type", "NONE");
    let spec = tables.run(&["spec"]).messages("SPEC", "spec").remove(0);
    assert_valid(spec["connectionSpecification"].clone(), &tables.config);
    let check = tables.check();
    check.connected();
    assert_eq!((check.warnings(), tables.gcs.keys(), tables.gcs.open_uploads()), (vec![], vec![], vec![]));
}

#[test]
fn a_state_waits_for_its_commit_which_comes_when_the_stream_ends_or_the_interval_has_passed() {
    for (interval, end) in [(300, vec![items().complete()]), (1, vec![])] {
        let tables = tables().with("checkpoint_interval_seconds", interval);
        let mut run = tables.start(&[&items()]);
        run.send(input![items().rows(0..3), items().state(1), end]);
        run.wait_for_states(1);
        assert_eq!(tables.select(&["id"]), json!([0, 1, 2]));
        assert_eq!(tables.gcs.objects()[&format!("{FOLDER}metadata/version-hint.text")].data, "1");
        run.send(input![items().complete()]);
        run.finish().succeeded();
        assert_eq!(tables.table().snapshots().len(), 1);
    }
}

#[test]
fn a_failed_run_commits_what_a_state_waits_for_and_removes_the_rest() {
    let (tables, other) = (tables().with("max_object_size_mb", 1), stream("other"));
    let outcome =
        tables.write(&[&items(), &other], input![items().rows(0..2), items().state(1), other.heavy_rows(0..64)]);
    outcome.failed(TRANSIENT_ERROR);
    assert_eq!((outcome.cursors(), tables.select(&["id"]), tables.leftovers()), (vec![1], json!([0, 1]), vec![]));
}

#[test]
fn an_overwrite_replaces_the_rows_and_columns_only_once_it_is_confirmed() {
    let tables = tables();
    tables.put(&items(), json!([{"id": 1, "v": 1}]));
    let next = stream("items").columns(json!({"id": {"type": "string"}})).mode("overwrite").without_ids();
    let unconfirmed = tables.write(&[&next], input![next.record(json!({"id": "a"})), next.state(1)]);
    assert_mentions(&unconfirmed.failed(CONFIG_ERROR), &["unconfirmed_overwrite"]);
    assert_eq!(
        (unconfirmed.cursors(), tables.select(&["id", "v"]), tables.leftovers()),
        (vec![], json!([[1, 1]]), vec![])
    );
    tables.put(&next, json!([{"id": "b"}]));
    assert_eq!((tables.select(&["id"]), tables.table().column("v")), (json!(["b"]), &Value::Null));
    tables.put(&next, json!([]));
    assert_eq!(tables.select(&["id"]), json!([]));
}

#[test]
fn of_two_overwrites_that_overlap_the_later_one_stays() {
    let (tables, overwrite) = (tables(), items().mode("overwrite").without_ids());
    let mut earlier = tables.start(&[&overwrite]);
    earlier.send_and_wait(input![overwrite.rows(0..2)]);
    tables.put(&overwrite, json!([{"id": 7}]));
    earlier.send(input![overwrite.complete()]);
    assert_mentions(&earlier.finish().failed(TRANSIENT_ERROR), &["later run"]);
    assert_eq!((tables.select(&["id"]), tables.leftovers()), (json!([7]), vec![]));
}

#[test]
fn a_refreshs_rows_and_deletes_wait_out_of_sight_for_the_run_that_decides_on_them() {
    let deleted = json!({"id": 1, "v": 5, "_ab_cdc_deleted_at": "now"});
    let cases = [
        ((8, 8), json!([[3, 5], [4, 1]])),
        ((9, 9), json!([[3, 1], [4, 1]])),
        ((8, 0), json!([[2, 1], [3, 5], [4, 1]])),
    ];
    for ((generation, minimum), expected) in cases {
        let (tables, refresh) = (tables().with("snapshot_retention_days", 0), deduplicated(items()).ids(8, 8, 32));
        tables.put(&deduplicated(items()), json!([{"id": 1, "v": 1}, {"id": 2, "v": 1}]));
        let attempt =
            input![refresh.record(json!({"id": 3, "v": 5})), refresh.record(deleted.clone()), refresh.state(1)];
        let outcome = tables.write(&[&refresh], attempt);
        outcome.failed(TRANSIENT_ERROR);
        assert_eq!((outcome.cursors(), tables.select(&["id"])), (vec![1], json!([1, 2])));
        tables.put(&refresh.ids(generation, minimum, 33), json!([{"id": 3, "v": 1}, {"id": 4, "v": 1}]));
        assert_eq!((tables.select(&["id", "v"]), tables.leftovers()), (expected, vec![]), "{generation}, {minimum}");
        assert_eq!(tables.table().metadata["refs"].as_object().unwrap().len(), 1);
    }
}

#[test]
fn staged_rows_are_converted_when_the_catalog_has_changed_between_attempts() {
    let (tables, refresh) = (tables(), items().ids(8, 8, 32));
    tables.put(&items(), json!([{"id": 1}]));
    let first = refresh.clone().columns(json!({"id": {"type": "integer"}, "a": {"type": "integer"}}));
    tables.write(&[&first], input![first.record(json!({"id": 2, "a": 5})), first.state(1)]).failed(TRANSIENT_ERROR);
    let second = refresh.columns(json!({"id": {"type": "string"}, "b": {"type": "boolean"}}));
    tables.put(&second, json!([{"id": "x", "b": true}]));
    assert_eq!(tables.select(&["id", "a", "b"]), json!([["2", 5, null], ["x", null, true]]));
}

#[test]
fn a_refresh_leaves_the_rows_of_a_later_generation_also_in_a_file_that_it_shares() {
    let tables = tables();
    for id in 0..10 {
        tables.put(&items().ids(if id < 8 { 1 } else { 9 }, 0, 1), json!([{"id": id}]));
    }
    assert_eq!(tables.table().live_files().len(), 1);
    tables.put(&items().ids(5, 5, 2), json!([{"id": 20}])).warning_about("later generation");
    assert_eq!(tables.select(&["id"]), json!([8, 9, 20]));
}

#[test]
fn streams_that_would_share_a_table_are_refused_in_one_sync_and_across_syncs() {
    let (tables, [spaced, joined]) = (tables(), ["a b", "a_b"].map(stream));
    assert_mentions(&tables.write(&[&spaced, &joined], Vec::new()).failed(CONFIG_ERROR), &["a b", "a_b"]);
    assert!(tables.gcs.keys().is_empty());
    tables.sync(&spaced, spaced.rows(0..1));
    assert_mentions(&tables.write(&[&joined], input![joined.complete()]).failed(CONFIG_ERROR), &["a b", "a_b"]);
}

#[test]
fn a_table_of_another_format_version_or_place_is_left_alone() {
    for (path, value, word) in [("format-version", json!(3), "version 3"), ("location", json!("gs://other/t"), "moved")]
    {
        let tables = tables();
        tables.put(&items(), json!([{"id": 1}]));
        tables.gcs.put(
            &format!("{FOLDER}metadata/v2.metadata.json"),
            tables.table().metadata.with(path, value).to_string(),
            &[],
        );
        let before = tables.gcs.keys();
        assert_mentions(
            &tables.write(&[&items()], input![items().rows(0..1), items().complete()]).failed(CONFIG_ERROR),
            &[word],
        );
        assert_eq!(tables.gcs.keys(), before);
    }
}

#[test]
fn a_resumed_attempt_at_an_overwrite_keeps_what_its_own_job_has_stored() {
    let (mut tables, overwrite) = (tables(), items().mode("overwrite").without_ids().with("stream.is_resumable", true));
    for (job, id, expected) in [("5", 1, json!([1])), ("5", 2, json!([1, 2])), ("6", 3, json!([3]))] {
        tables = tables.env("WORKER_JOB_ID", job);
        let run = input![overwrite.status("STARTED"), overwrite.record(json!({"id": id})), overwrite.complete()];
        tables.write(&[&overwrite], run).succeeded();
        assert_eq!(tables.select(&["id"]), expected);
    }
}

#[test]
fn sync_deduplicates_an_incremental_stream_with_a_key_also_in_a_refresh() {
    let (tables, stream) = (tables(), items().with("stream.supported_sync_modes", json!(["incremental"])));
    let stream = stream
        .with("stream.default_cursor_field", json!(["v"]))
        .with("stream.source_defined_primary_key", json!([["id"]]));
    tables.save("source.json", "{}");
    tables.save("discover", input![json!({"type": "CATALOG", "catalog": {"streams": [stream.0["stream"]]}})]);
    let sync = |options: &[&str], rows: &[(u8, u8)]| {
        let records: Vec<_> = rows.iter().map(|(id, v)| stream.record(json!({"id": id, "v": v}))).collect();
        tables.save("read", input![records, stream.state(1), stream.complete()]);
        let (files, source) =
            (["sync", "--config", "config.json", "--source-config", "source.json"], ["--", "/bin/sh", "-c", "cat $0"]);
        let outcome = tables.run(&[&files, options, &source].concat());
        (outcome.code, tables.select(&["id", "v"]))
    };
    assert_eq!(sync(&[], &[(1, 1), (2, 1)]), (Some(0), json!([[1, 1], [2, 1]])));
    assert_eq!(sync(&[], &[(2, 2)]), (Some(0), json!([[1, 1], [2, 2]])));
    assert_eq!(sync(&["--full-refresh"], &[(3, 2), (3, 1)]), (Some(0), json!([[3, 2]])));
    assert_eq!(sync(&["--full-refresh", "--name", "other"], &[(4, 1)]), (Some(1), json!([[3, 2]])));
}
