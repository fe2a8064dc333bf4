//! `check` passes only if a `read` would get a first record.

use super::prelude::*;

#[test]
fn it_reads_only_the_newest_file_of_each_stream_and_prints_no_record() {
    let source = seeded(&["in/new.csv", "in/old.csv", "other/a.csv"]).and_stream("other", "other/*");
    source.age("in/old.csv", 1);
    let outcome = source.check();
    outcome.connected();
    assert_eq!(outcome.stdout.len(), 1);
    assert_eq!(source.requested(Op::Get), ["in/new.csv", "other/a.csv"]);
}

#[test]
fn a_stream_without_a_file_fails_it() {
    let message = seeded(&["in/a.csv"]).and_stream("other", "other/*").check().not_connected();
    assert_mentions(&message, &["`other`", "globs"]);
}

#[test]
fn a_file_that_cannot_be_parsed_fails_it_unless_files_go_raw() {
    let source = source("jsonl");
    source.put("in/a.jsonl", "confidential\n");
    let outcome = source.check();
    assert_mentions(&outcome.not_connected(), &["gs://test-bucket/in/a.jsonl", "line 1"]);
    assert!(!outcome.printed("confidential"));
    source.with("delivery_method.delivery_type", "use_file_transfer").check().connected();
}

#[test]
fn it_names_a_missing_bucket_or_permission() {
    assert_mentions(&source("csv").with("bucket", "absent").check().not_connected(), &["absent", "does not exist"]);
    for method in ["use_records_transfer", "use_file_transfer"] {
        for permission in ["storage.objects.list", "storage.objects.get"] {
            let source = seeded(&["in/a.csv"]).with("delivery_method.delivery_type", method);
            source.gcs().deny(permission);
            assert_mentions(&source.check().not_connected(), &[permission]);
        }
    }
}

#[test]
fn an_account_that_may_only_read_is_enough() {
    let source = seeded(&["in/a.csv"]);
    ["storage.objects.create", "storage.objects.delete"]
        .into_iter()
        .for_each(|permission| source.gcs().deny(permission));
    source.check().connected();
    assert_eq!(source.read_discovered().ids(), ["in/a.csv"]);
    assert!(source.gcs().calls().iter().all(|call| matches!(call.op, Op::List | Op::Get)));
}
