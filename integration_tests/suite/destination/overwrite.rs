//! When a stream has ended well, and what is deleted then.

use super::prelude::*;

pub const OLD: &str = "out/app/users/2019_12_31_1577750400000_0.jsonl";
const NO_RECORDS: Vec<Value> = Vec::new();

/// A bucket in which an earlier sync of `users` left one untagged object.
pub fn with_old_object() -> Destination {
    let out = destination(jsonl());
    out.gcs.put(OLD, "{\"id\":999}\n", &[]);
    out
}

pub fn has_old(out: &Destination) -> bool {
    out.gcs.objects().contains_key(OLD)
}

pub fn custom_overwrite() -> Stream {
    stream("users").without_ids().mode("overwrite")
}

fn pyairbyte_overwrite() -> Stream {
    stream("users").with_constant_ids().mode("overwrite")
}

#[test]
fn a_truncate_deletes_the_generations_below_its_minimum() {
    let out = destination(jsonl()).with_plain_keys();
    for (part, generation) in ["0", "4", "not a number", "5", "6", "7", "8"].into_iter().enumerate() {
        out.gcs.put(&format!("out/users/{part}.jsonl"), "", &[("ab-generation-id", generation)]);
    }
    let users = stream("users").ids(7, 5, 31);
    let outcome = out.sync(&users, users.rows(0..1));
    assert_eq!(out.gcs.keys(), [3, 4, 5, 6, 7].map(|part| format!("out/users/{part}.jsonl")));
    assert_mentions(&outcome.warning_about("generation"), &["users"]);
}

#[test]
fn a_truncate_deletes_every_form_of_the_streams_keys_and_nothing_else() {
    let out = destination(gzipped(csv()));
    let mine = ["0.csv", "1.csv.gz", "2-1.csv.gz", "3.csv.gz-2"].map(|name| format!("2019_12_31_1577750400000_{name}"));
    let mut others = [
        "out/app/users/2019_12_31_1577750400000_0.csv.bak",
        "out/app/users/2019_12_31_1577750400000_0.parquet",
        "out/app/users/2019_12_31_1577750400000_0xcsv",
        "out/app/users/archive/2019_12_31_1577750400000_0.csv",
        "out/app/users/notes & <plans>.csv",
        "out/app/users2/2019_12_31_1577750400000_0.csv",
        "outer/app/users/2019_12_31_1577750400000_0.csv",
    ];
    mine.iter().for_each(|name| out.gcs.put(&format!("out/app/users/{name}"), "", &[]));
    others.iter().for_each(|key| out.gcs.put(key, "", &[]));
    let outcome = out.sync(&stream("users").truncating(), NO_RECORDS);
    others.sort_unstable();
    assert_eq!(out.gcs.keys(), others);
    assert_eq!(outcome.warnings().len(), 1, "{:?}", outcome.warnings());
    assert!(out.gcs.calls_of(Op::List).iter().all(|call| call.key.starts_with("out/app/users/")));
}

#[test]
fn template_text_is_never_read_as_a_pattern() {
    let out = destination(jsonl()).with("gcs_bucket_path", "a+ (b) [c]").with("gcs_path_format", "${YEAR}/v1.0/");
    out.gcs.put("a+ (b) [c]/2019/v1.0/0.jsonl", "", &[]);
    out.gcs.put("a+ (b) [c]/2019/v1x0/0.jsonl", "", &[]);
    out.sync(&stream("users").truncating(), NO_RECORDS);
    assert_eq!(out.gcs.keys(), ["a+ (b) [c]/2019/v1x0/0.jsonl"]);
}

#[test]
fn every_variable_matches_the_values_of_earlier_syncs() {
    let out = destination(jsonl())
        .with("gcs_path_format", "${YEAR}${MONTH}${DAY}/${HOUR}${MINUTE}${SECOND}${MILLISECOND}/${UUID}/")
        .with("file_name_pattern", "{date}_{date:yyyy_MM}_{timestamp}_{sync_id}_{part_number}{format_extension}");
    let uuid = uuid::Uuid::new_v4();
    out.gcs.put(&format!("out/20191231/2359590999/{uuid}/2019_12_31_2019_12_1577750400000_4_12.jsonl"), "", &[]);
    out.sync(&stream("users").truncating(), NO_RECORDS);
    assert!(out.gcs.keys().is_empty());
}

#[test]
fn another_syncs_folder_is_kept_as_history() {
    let out = destination(jsonl()).with("gcs_path_format", "${STREAM_NAME}/${SYNC_ID}/");
    for sync in [3, 31, 310] {
        out.gcs.put(&format!("out/users/{sync}/0.jsonl"), "", &[("ab-generation-id", "6")]);
    }
    let outcome = out.sync(&stream("users").truncating(), NO_RECORDS);
    assert_eq!(out.gcs.keys(), ["out/users/3/0.jsonl", "out/users/310/0.jsonl"]);
    assert_mentions(&outcome.warning_about("users"), &["2"]);
}

#[test]
fn in_a_shared_folder_only_objects_tagged_with_the_stream_go() {
    let out = destination(jsonl()).with("gcs_path_format", "shared/");
    let (users, orders) = (stream("users").truncating(), stream("orders"));
    out.gcs.put("out/shared/0.jsonl", "", &[]);
    for (part, name) in [(1, "users"), (2, "orders"), (3, "not in this catalog")] {
        out.gcs.put(&format!("out/shared/{part}.jsonl"), "", &[("ab-stream", &stream_tag("app", name))]);
    }
    out.write(&[&users, &orders], input![users.complete(), orders.complete()]).succeeded();
    assert_eq!(out.gcs.keys(), [0, 2, 3].map(|part| format!("out/shared/{part}.jsonl")));
}

#[test]
fn a_stream_whose_name_extends_anothers_keeps_its_untagged_objects() {
    let out = destination(jsonl()).with("gcs_path_format", "${STREAM_NAME}");
    let (log, log2) = (stream("log").truncating(), stream("log2"));
    out.gcs.put("out/log0.jsonl", "", &[]);
    out.gcs.put("out/log20.jsonl", "", &[]);
    out.write(&[&log, &log2], input![log.complete(), log2.complete()]).succeeded();
    assert_eq!(out.gcs.keys(), ["out/log20.jsonl"]);
}

#[test]
fn a_clear_follows_every_page_of_the_listing() {
    let out = destination(jsonl()).with_plain_keys();
    (0..100).for_each(|part| out.gcs.put(&format!("out/users/{part}.jsonl"), "", &[]));
    let cleared = global_state(0).with("state.global.shared_state", Value::Null);
    assert_eq!(out.sync(&stream("users").truncating(), cleared).states().len(), 1);
    assert!(out.gcs.keys().is_empty());
}

#[test]
fn a_retried_truncate_keeps_what_its_first_attempt_saved() {
    let (out, users) = (with_old_object(), stream("users").truncating());
    out.write(&[&users], input![users.rows(0..2), users.state(2)]).failed(TRANSIENT_ERROR);
    assert_eq!(out.ids(), [999, 0, 1]);
    out.sync(&users, users.rows(2..4));
    assert_eq!(out.ids(), range(0..4));
}

#[test]
fn nothing_is_deleted_until_the_new_objects_are_stored() {
    for users in [stream("users").truncating(), pyairbyte_overwrite()] {
        let out = with_old_object();
        out.gcs.script(|call| call.op.stores().then_some(Fault::DENIED));
        out.write(&[&users], input![users.rows(0..1), users.complete()]).failed(CONFIG_ERROR);
        assert!(has_old(&out));
    }
}

#[test]
fn an_object_whose_tags_cannot_be_read_or_that_cannot_be_deleted_fails_the_run() {
    for permission in ["storage.objects.get", "storage.objects.delete"] {
        let (out, users) = (with_old_object(), stream("users").truncating());
        out.gcs.deny(permission);
        let message = out.write(&[&users], input![users.complete()]).failed(CONFIG_ERROR);
        assert_mentions(&message, &[permission]);
        assert!(has_old(&out));
    }
}

#[test]
fn an_object_that_vanishes_meanwhile_counts_as_deleted() {
    for op in [Op::Head, Op::Delete] {
        let out = with_old_object();
        out.gcs.always_fail(op, Fault::Status(404, "NoSuchKey"));
        out.sync(&stream("users").truncating(), NO_RECORDS);
        assert_eq!(out.gcs.calls_of(op).len(), 1);
    }
}

#[test]
fn a_stream_that_did_not_end_well_keeps_its_objects_while_the_others_finish() {
    let orders = stream("orders").truncating();
    for users in [stream("users").truncating(), pyairbyte_overwrite(), custom_overwrite()] {
        for ending in [users.status("RUNNING"), users.status("INCOMPLETE")] {
            let out = with_old_object();
            out.gcs.put(&OLD.replace("users", "orders"), "{\"id\":999}\n", &[]);
            let input = input![users.rows(0..1), users.state(1), ending, orders.rows(0..2), orders.complete()];
            let message = out.write(&[&users, &orders], input).failed(TRANSIENT_ERROR);
            assert!(
                message.contains("users") && message.contains("COMPLETE") && !message.contains("orders"),
                "{message}"
            );
            assert!(has_old(&out));
            assert_eq!(out.ids_under("out/app/orders/"), [0, 1]);
        }
    }
}

#[test]
fn incomplete_is_not_undone_by_a_later_complete() {
    let (out, users) = (with_old_object(), stream("users").truncating());
    out.write(&[&users], input![users.status("INCOMPLETE"), users.complete()]).failed(TRANSIENT_ERROR);
    assert!(has_old(&out));
}

#[test]
fn appends_delete_nothing_whoever_calls() {
    let users = || stream("users");
    for users in [users(), users().without_ids(), users().with_constant_ids(), users().ids(0, 0, 1)] {
        let out = with_old_object();
        assert_eq!(out.sync(&users, users.rows(0..1)).warnings(), [""; 0]);
        assert_eq!(out.ids(), [999, 0]);
    }
}

#[test]
fn append_dedup_appends_with_one_warning() {
    let (out, users) = (with_old_object(), stream("users").mode("append_dedup").with("primary_key", json!([["id"]])));
    out.sync(&users, vec![users.rows(0..1); 2]).warning_about("dedup");
    assert_eq!(out.ids(), [999, 0, 0]);
}

#[test]
fn a_custom_connectors_append_ends_with_its_input() {
    let (out, users) = (destination(jsonl()), stream("users").without_ids());
    out.write(&[&users], input![users.rows(0..2)]).succeeded();
    assert_eq!(out.ids(), [0, 1]);
    out.write(&[&users], input![users.status("STARTED"), users.rows(2..3)]).failed(TRANSIENT_ERROR);
}

#[test]
fn an_overwrite_with_no_usable_ids_replaces_every_earlier_run() {
    for users in [pyairbyte_overwrite(), custom_overwrite(), stream("users").mode("overwrite")] {
        let out = destination(jsonl()).with_plain_keys().with("file_name_pattern", "all{format_extension}");
        for run in 0..3 {
            out.sync(&users, users.rows(run..run + 1));
            assert_eq!(out.ids(), [run]);
        }
        out.sync(&users, NO_RECORDS);
        assert!(out.gcs.keys().is_empty());
    }
}

#[test]
fn pyairbytes_replace_appends_only_when_the_stream_is_really_incremental() {
    for (supported, expected) in [("incremental", vec![999, 0]), ("full_refresh", vec![0])] {
        let users = pyairbyte_overwrite()
            .with("sync_mode", "incremental")
            .with("stream.supported_sync_modes", json!([supported]));
        let out = with_old_object();
        let outcome = out.sync(&users, users.rows(0..1));
        assert_eq!(out.ids(), expected);
        assert_eq!(outcome.printed("force_full_refresh=True"), supported == "incremental");
    }
}

#[test]
fn an_incremental_overwrite_is_refused_before_any_request() {
    let (out, users) = (with_old_object(), custom_overwrite().with("sync_mode", "incremental"));
    let message = out.write(&[&users], input![users.rows(0..1), users.complete()]).failed(CONFIG_ERROR);
    assert_mentions(&message, &["users", "incremental", "full_refresh"]);
    assert!(out.gcs.calls().is_empty());
}

#[test]
fn the_ids_of_the_platforms_first_job_are_real() {
    let (out, users) = (with_old_object().env("WORKER_JOB_ID", "1"), stream("users").with_constant_ids());
    out.sync(&users, users.rows(0..1));
    assert_eq!(out.ids(), [0]);
}

#[test]
fn objects_of_the_first_release_are_replaced() {
    for users in [custom_overwrite(), stream("users").truncating()] {
        let (out, tag) = (destination(jsonl()), stream_tag("app", "users"));
        out.gcs.put(OLD, "", &[("ab-generation-id", "0"), ("ab-stream", &tag), ("ab-mode", "append")]);
        out.gcs.put(&OLD.replace("_0.", "_1."), "", &[("ab-generation-id", "1"), ("ab-stream", &tag)]);
        out.sync(&users, users.rows(0..1));
        assert_eq!((out.gcs.keys().len(), out.ids()), (1, vec![0]));
    }
}

#[test]
fn a_sources_error_fails_the_run_in_its_own_words_and_keeps_the_progress() {
    let error = |body: Value| json!({"type": "TRACE", "trace": {"type": "ERROR", "error": body}});
    let users = stream("users").without_ids();
    for (body, failure_type) in [
        (json!({"message": "The key expired", "failure_type": "config_error"}), CONFIG_ERROR),
        (json!({"message": "The key expired", "failure_type": "system_error"}), SYSTEM_ERROR),
        (json!({"message": "The key expired", "failure_type": 7}), TRANSIENT_ERROR),
    ] {
        for ending in [NO_RECORDS, vec![users.complete()]] {
            let outcome = destination(jsonl())
                .write(&[&users], input![users.rows(0..1), users.state(1), error(body.clone()), ending]);
            assert_mentions(&outcome.failed(failure_type), &["The key expired"]);
            assert_eq!(outcome.cursors(), [1]);
        }
    }
}
