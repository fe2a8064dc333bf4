//! `check` rehearses a write.

use super::prelude::*;
use crate::support::gcs::ACCESS_ID;

#[test]
fn check_uses_every_kind_of_request_under_the_bucket_path_and_leaves_nothing() {
    for (format, extension) in every_format() {
        let out = destination(format);
        out.check().connected();
        for op in [Op::Initiate, Op::Part, Op::Complete, Op::List, Op::Head, Op::Delete] {
            assert!(!out.gcs.calls_of(op).is_empty(), "{extension}: no {op:?}");
        }
        assert!(out.gcs.calls().iter().all(|call| call.key.starts_with("out/")), "{:#?}", out.gcs.calls());
        assert_eq!((out.gcs.keys(), out.gcs.open_uploads()), (vec![], vec![]));
    }
}

#[test]
fn check_touches_no_existing_object() {
    let out = destination(jsonl()).with("gcs_path_format", "fixed/").with("file_name_pattern", "name.jsonl");
    out.gcs.put("out/fixed/name.jsonl", "precious", &[]);
    out.check().connected();
    assert_eq!(out.only_text(), "precious");
}

#[test]
fn check_names_the_permission_that_is_missing() {
    for permission in [
        "storage.objects.create",
        "storage.objects.get",
        "storage.objects.list",
        "storage.objects.delete",
        "storage.multipartUploads.create",
    ] {
        let out = destination(parquet());
        out.gcs.deny(permission);
        assert_mentions(&out.check().not_connected(), &[permission]);
        assert!(out.gcs.keys().is_empty() || permission.ends_with("delete"), "{permission}: {:?}", out.gcs.keys());
    }
}

#[test]
fn a_check_that_fails_midway_aborts_its_upload() {
    for op in [Op::Part, Op::Complete] {
        let out = destination(jsonl());
        out.gcs.always_fail(op, Fault::DENIED);
        out.check().not_connected();
        assert_eq!((out.gcs.keys(), out.gcs.open_uploads()), (vec![], vec![]));
    }
}

#[test]
fn check_outlasts_one_failure_of_each_request() {
    let out = destination(jsonl());
    for op in [Op::Initiate, Op::Part, Op::Complete, Op::List, Op::Head, Op::Delete] {
        out.gcs.fail(op, 1, Fault::UNAVAILABLE);
    }
    out.check().connected();
    assert!(out.gcs.keys().is_empty());
}

#[test]
fn a_wrong_bucket_or_key_is_named_by_check_and_write_alike() {
    let users = stream("users");
    for (field, value, cause) in [
        ("gcs_bucket_name", "misspelt-bucket", "misspelt-bucket"),
        ("credential.hmac_key_secret", "not-the-secret", "HMAC"),
        ("credential.hmac_key_access_id", &ACCESS_ID[1..], "HMAC"),
    ] {
        let out = destination(jsonl()).with(field, value);
        let (check, write) = (out.check(), out.write(&[&users], input![users.rows(0..1), users.complete()]));
        assert_mentions(&check.not_connected(), &[cause]);
        assert_mentions(&write.failed(CONFIG_ERROR), &[cause]);
        assert!(!check.printed("not-the-secret") && !write.printed("not-the-secret"));
    }
}

/// One test for all three, since each waits out the real limit of about 30 seconds.
#[test]
fn check_gives_up_on_a_silent_bucket_where_write_sends_the_request_again() {
    concurrently([None, Some(Fault::Stall), Some(Fault::UNAVAILABLE)], |lasting_fault| {
        let (out, users) = (destination(jsonl()), stream("users"));
        if let Some(fault) = lasting_fault {
            out.gcs.script(move |_| Some(fault));
            assert_mentions(&out.check().not_connected(), &["GCS"]);
        } else {
            out.gcs.fail(Op::Put, 1, Fault::Stall);
            out.sync(&users, users.rows(0..1));
            assert_eq!((out.ids(), out.gcs.calls_of(Op::Put).len()), (vec![0], 2));
        }
    });
}
