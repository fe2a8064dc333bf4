//! A file is deleted or moved only when the state that a run is given shows that this version was delivered.

use super::prelude::*;

fn deleting(keys: &[&str]) -> Source {
    seeded(keys).set("post_sync_action", "delete")
}

fn backing_up(keys: &[&str]) -> Source {
    seeded(keys).set("globs", json!(["**"])).set("post_sync_action", "backup").set("backup_path", "/done/")
}

/// Syncs several times, each with the state of the one before, and gives the last.
fn sync_again(source: &Source, first: Outcome, times: usize) -> Outcome {
    (0..times).fold(first, |last, _| source.read_after(last.succeeded()))
}

#[test]
fn a_file_is_deleted_by_the_run_that_is_given_its_state() {
    let source = deleting(&["in/a.csv", "in/b.csv", "other.csv"]);
    let first = source.read();
    assert_eq!((source.read().ids().len(), source.gcs().keys().len()), (2, 3));
    source.seed(&["in/b.csv", "in/c.csv"]);
    let second = source.read_after(&first);
    assert_eq!(second.ids(), ["in/b.csv", "in/c.csv"]);
    assert_eq!(source.gcs().keys(), ["in/b.csv", "in/c.csv", "other.csv"]);
    assert!(second.printed("1 file(s) were deleted"));
}

#[test]
fn a_backup_has_the_files_bytes_under_its_generation_and_is_never_read() {
    let source = backing_up(&["in/a.csv"]).and_stream("all", "**");
    let second = sync_again(&source, source.read(), 1);
    source.put("in/a.csv", "id\nagain\n");
    let third = source.read_after(&second);
    assert_eq!(third.ids(), ["again", "again"]);
    assert_eq!(sync_again(&source, third, 2).ids(), NONE);
    let backups: Vec<_> = source.gcs().objects().into_iter().map(|(key, object)| (key, object.data)).collect();
    assert_eq!(
        backups,
        [("done/in/a.csv.v1".into(), "id\nin/a.csv\n".into()), ("done/in/a.csv.v3".into(), "id\nagain\n".into())]
    );
}

#[test]
fn backups_are_still_no_input_after_the_action_has_changed() {
    let source = backing_up(&["done/in/a.csv.v1", "in/b.csv"]).set("post_sync_action", "delete");
    assert_eq!(source.read().ids(), ["in/b.csv"]);
}

#[test]
fn a_file_that_is_replaced_between_the_listing_and_any_step_stays_and_is_read() {
    let keys = &["in/a.csv"];
    let steps = [(backing_up(keys), Op::Head), (backing_up(keys), Op::Copy), (backing_up(keys), Op::Delete)];
    concurrently(steps.into_iter().chain([(deleting(keys), Op::Delete)]), |(source, op)| {
        let first = source.read();
        replace_at(&source, op, 1, "in/a.csv", "id\nreplaced\n");
        let second = source.read_after(&first);
        assert_eq!(second.warnings(), NONE);
        let objects = source.gcs().objects();
        assert!(objects.iter().all(|(key, object)| (object.data == "id\nreplaced\n") == (key == "in/a.csv")), "{op:?}");
        assert_eq!(source.read_after(&second).ids(), ["replaced"]);
    });
}

#[test]
fn a_delete_whose_reply_is_lost_does_not_take_the_next_version() {
    let source = deleting(&["in/a.csv"]);
    let first = source.read();
    replace_at(&source, Op::Delete, 2, "in/a.csv", "id\nreplaced\n");
    source.gcs().fail(Op::Delete, 1, Fault::LostReply);
    assert_eq!(sync_again(&source, first, 2).ids(), ["replaced"]);
}

#[test]
fn a_step_that_fails_is_a_warning_and_the_next_run_makes_it_good() {
    let faults = [(Op::Copy, Fault::DENIED), (Op::Copy, Fault::ErrorIn200), (Op::Delete, Fault::DENIED)];
    concurrently(faults, |(op, fault)| {
        let source = backing_up(&["in/a.csv"]);
        let first = source.read();
        source.gcs().fail(op, 1, fault);
        let second = source.read_after(&first);
        second.succeeded().warning_about("left for the next run");
        assert!(source.gcs().keys().contains(&"in/a.csv".into()));
        assert_eq!(source.read_after(&second).ids(), NONE);
        assert_eq!(source.gcs().keys(), ["done/in/a.csv.v1"]);
    });
}

#[test]
fn a_file_stays_if_its_copy_differs() {
    let source = backing_up(&["in/a.csv"]);
    let (first, bucket) = (source.read(), source.gcs().bucket());
    source.gcs().script(move |call| {
        (call.op == Op::Head && call.key.starts_with("done/"))
            .then(|| bucket.put(&call.key, "id\nin/b.csv\n"))
            .and(None)
    });
    source.read_after(&first).warning_about("differs");
    assert_eq!(source.requested(Op::Delete), NONE);
}

#[test]
fn a_file_that_two_streams_read_waits_for_both() {
    let source = deleting(&["in/a.csv", "in/shared.csv"]).and_stream("other", "in/s*");
    let states = source.read().states();
    let full = [incremental("items"), full_refresh("other")];
    let damaged = [states[0].clone(), states[1].clone().with("stream.stream_state.files", "?")];
    for (catalog, states) in
        [(&source.open_catalog()[..], &states[..1]), (&full, &states), (&source.open_catalog(), &damaged)]
    {
        drop(source.read_with(catalog, states));
        assert_eq!(source.gcs().keys(), ["in/shared.csv"]);
    }
    source.read_with(&source.open_catalog(), &states).succeeded();
    assert_eq!(source.gcs().keys(), NONE);
}

#[test]
fn a_file_waits_for_a_stream_whose_listing_failed() {
    let source = deleting(&["in/a.csv"]).and_stream("other", "in/a*");
    let states = source.read().states();
    source.gcs().fail(Op::List, 1, Fault::DENIED);
    drop(source.read_with(&source.open_catalog(), &states[..1]));
    assert_eq!(source.gcs().keys(), ["in/a.csv"]);
}

#[test]
fn one_streams_backup_comes_before_anothers_delete() {
    let source = deleting(&["in/a.csv"])
        .and_stream("other", "in/*")
        .set("post_sync_action", "backup")
        .set("backup_path", "done");
    sync_again(&source, source.read(), 1).succeeded();
    assert_eq!(source.gcs().keys(), ["done/in/a.csv.v1"]);
}

#[test]
fn a_file_that_was_passed_over_is_never_deleted() {
    let source = deleting(&["in/old.csv"]).set("start_mode", "latest");
    let first = source.read();
    source.seed(&["in/new.csv"]);
    sync_again(&source, first, 3).succeeded();
    assert_eq!(source.gcs().keys(), ["in/old.csv"]);
}

#[test]
fn upstreams_state_deletes_nothing_and_only_what_it_names_exactly_goes_later() {
    let source = deleting(&["in/a.csv", "in/a.csv?copy"]);
    let state = upstream_state(json!({"gs://test-bucket/in/a.csv": "2999-01-01T00:00:00.000000Z"}));
    let first = source.read_with(&source.open_catalog(), &[state]);
    assert_eq!((first.ids().len(), source.gcs().keys().len()), (0, 2));
    sync_again(&source, first, 2).succeeded();
    assert!(source.gcs().keys().contains(&"in/a.csv?copy".into()));
}

#[test]
fn a_shard_deletes_only_its_own_files() {
    let source = deleting(&["in/a", "in/b", "in/c", "in/d", "in/e", "in/f"]);
    let whole = source.read();
    let source = source.with("shard_count", 2).with("shard_index", 0);
    source.read_after(&whole).succeeded();
    let left = source.gcs().keys();
    assert!((1..6).contains(&left.len()));
    assert_eq!(source.with("shard_index", 1).read().ids(), left);
}

#[test]
fn retention_deletes_only_old_keys_that_the_stream_can_have_written() {
    const BACKUP: &str = "done/in/a.csv.v1767225600000000";
    let foreign =
        ["done/in/report.v2", "done/in/a.v20260101120000", "done/notes.txt", "done/other/a.v1767225600000000"];
    let source = backing_up(&foreign).set("globs", json!(["in/**"]));
    source.seed(&[BACKUP, "done/in/young.v1767225600000000", "doneness/in/a.v1767225600000000", "in/old.csv"]);
    source.gcs().keys().iter().for_each(|key| source.age(key, if key.contains("young") { 6 } else { 8 }));
    let first = source.read();
    assert_eq!(source.requested(Op::Delete), NONE);
    let source = source.set("backup_retention_days", 7);
    sync_again(&source, first, 2).succeeded();
    assert_eq!(source.requested(Op::Delete), [BACKUP, "in/old.csv"]);
}

#[test]
fn a_full_refresh_cannot_delete() {
    let source = deleting(&["in/a.csv"]);
    let outcome = source.read_with(&[full_refresh("items")], &source.read().states());
    assert_mentions(&outcome.failed(CONFIG_ERROR), &["post_sync_action", "incremental"]);
    assert_eq!(source.gcs().keys(), ["in/a.csv"]);
}

#[test]
fn files_in_a_local_folder_are_backed_up_too() {
    let source = backing_up(&[]);
    let file = source.out.save("files/in/a.csv", "id\n1\n");
    let second = source.read_folder(&source.read_folder(&[]).states());
    assert_eq!((second.ids().len(), file.exists()), (0, false));
    let backup = std::fs::read_dir(source.out.path("files/done/in")).unwrap().next().unwrap().unwrap();
    assert_eq!(std::fs::read(backup.path()).unwrap(), b"id\n1\n");
}
