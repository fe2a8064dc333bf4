//! Requests outlast passing faults, and every stored byte is verified.

use super::prelude::*;

/// Writes an object large enough to go in parts, and asserts that it arrived whole and left nothing open.
fn upload_in_parts(out: &Destination) {
    let users = stream("users");
    assert_eq!(
        out.sync(&users, vec![users.heavy_rows(0..ROWS_FOR_PARTS), vec![users.state(1).to_string()]]).cursors(),
        [1]
    );
    let (_, object) = out.only_object();
    assert!(object.parts > 1 && !object.damaged);
    assert_eq!(object.metadata["ab-generation-id"], "7");
    assert_eq!(out.ids(), range(0..ROWS_FOR_PARTS));
    // The id of an upload whose first reply was lost is unknown, so it cannot be aborted; it holds no part.
    assert_eq!(out.gcs.open_uploads().iter().sum::<usize>(), 0);
}

#[test]
fn each_request_of_an_overwrite_outlasts_each_passing_fault() {
    concurrently(Fault::PASSING, |fault| {
        let (out, users) = (destination(jsonl()).with_plain_keys(), stream("users").truncating());
        out.gcs.put("out/users/0.jsonl", "", &[]);
        for op in [Op::List, Op::Put, Op::Head, Op::Delete] {
            out.gcs.fail(op, 2, fault);
        }
        out.sync(&users, users.rows(0..3));
        assert_eq!((out.gcs.keys(), out.ids()), (vec!["out/users/1.jsonl".into()], vec![0, 1, 2]), "{fault:?}");
    });
}

#[test]
fn each_request_of_a_multipart_upload_outlasts_passing_faults() {
    let out = destination(avro());
    for op in [Op::Initiate, Op::Part, Op::Complete] {
        for fault in [Fault::Status(429, "SlowDown"), Fault::Reset, Fault::LostReply] {
            out.gcs.fail(op, 1, fault);
        }
    }
    upload_in_parts(&out);
}

#[test]
fn an_error_inside_a_200_reply_to_complete_is_no_success() {
    let out = destination(avro());
    out.gcs.fail(Op::Complete, 1, Fault::ErrorIn200);
    upload_in_parts(&out);
}

#[test]
fn a_lost_reply_to_complete_is_settled_by_looking_at_the_object() {
    concurrently([false, true], |hides_checksums| {
        let out = destination(avro());
        if hides_checksums {
            out.gcs.hide_checksums();
        }
        out.gcs.forget_completed_uploads();
        out.gcs.fail(Op::Complete, 1, Fault::LostReply);
        upload_in_parts(&out);
    });
}

#[test]
fn an_upload_that_the_bucket_lost_is_not_taken_for_completed() {
    let (out, users) = (destination(jsonl()), stream("users"));
    out.gcs.always_fail(Op::Complete, Fault::Status(404, "NoSuchUpload"));
    let outcome = out.write(&[&users], input![users.heavy_rows(0..ROWS_FOR_PARTS), users.state(1), users.complete()]);
    assert_eq!((outcome.code, outcome.cursors()), (Some(1), vec![]));
}

#[test]
fn a_damaged_part_is_sent_again_whether_or_not_replies_carry_checksums() {
    concurrently([false, true], |hides_checksums| {
        let out = destination(avro());
        if hides_checksums {
            out.gcs.hide_checksums();
        }
        out.gcs.fail(Op::Part, 3, Fault::CorruptBody);
        upload_in_parts(&out);
    });
}

#[test]
fn a_damaged_small_object_is_sent_again_whether_or_not_replies_carry_checksums() {
    for (hides_checksums, intact_first) in [(false, 0), (false, 1), (true, 0), (true, 1)] {
        let (out, users, orders) = (destination(jsonl()), stream("users"), stream("orders"));
        if hides_checksums {
            out.gcs.hide_checksums();
        }
        let mut faults = [vec![None; intact_first], vec![Some(Fault::CorruptBody); 2]].concat().into_iter();
        out.gcs.script(move |call| if call.op == Op::Put { faults.next()? } else { None });
        let mut run = out.start(&[&users, &orders]);
        run.send(input![users.rows(0..2), users.state(1), users.complete()]);
        run.wait_for_states(1);
        run.send(input![orders.rows(0..2), orders.complete()]);
        run.finish().succeeded();
        assert!(out.gcs.objects().values().all(|object| !object.damaged));
        assert_eq!(out.ids(), [0, 1, 0, 1]);
    }
}

#[test]
fn an_object_whose_stored_checksum_is_wrong_does_not_stay() {
    let (out, users) = (destination(jsonl()), stream("users"));
    out.gcs.fail(Op::Put, 1, Fault::CorruptStorage);
    out.gcs.always_fail(Op::Put, Fault::DENIED);
    let outcome = out.write(&[&users], input![users.rows(0..9), users.state(1), users.complete()]);
    assert_eq!((outcome.code, outcome.cursors(), out.gcs.keys()), (Some(1), vec![], vec![]));
}

#[test]
fn an_object_that_was_stored_damaged_is_repaired_in_place() {
    let (out, users) = (destination(jsonl()).with_plain_keys(), stream("users"));
    out.gcs.fail(Op::Put, 1, Fault::CorruptStorage);
    out.sync(&users, users.rows(0..9));
    assert_eq!((out.gcs.keys(), out.ids()), (vec!["out/users/0.jsonl".into()], range(0..9)));
}

#[test]
fn a_refusal_comes_with_the_advice_that_fits_its_cause() {
    let users = stream("users");
    for (fault, advice) in [
        (Fault::DENIED, "storage.objects.delete to replace"),
        (Fault::Status(400, "CloudKmsKeyDisabled"), "Enable the key"),
    ] {
        let out = destination(jsonl());
        out.gcs.always_fail(Op::Put, fault);
        assert_mentions(
            &out.write(&[&users], input![users.rows(0..1), users.complete()]).failed(CONFIG_ERROR),
            &[advice],
        );
    }
}

#[test]
fn every_single_request_carries_a_checksum_that_the_bucket_checks() {
    let out = destination(jsonl()).with("max_object_size_mb", 1);
    out.gcs.hide_checksums();
    let mut is_damaged = false;
    out.gcs.script(move |call| {
        is_damaged ^= call.op == Op::Put;
        (call.op == Op::Put && is_damaged).then_some(Fault::CorruptBody)
    });
    let users = stream("users");
    out.sync(&users, users.heavy_rows(0..200));
    assert!(out.gcs.objects().values().all(|object| !object.damaged));
    let carried = |name| out.gcs.calls_of(Op::Put).iter().any(|call| call.headers.contains_key(name));
    assert!(carried("content-md5") && carried("x-goog-hash"));
}
