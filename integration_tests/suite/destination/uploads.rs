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
fn a_damaged_object_that_cannot_be_repaired_is_deleted() {
    let (out, users, orders) = (destination(jsonl()), stream("users"), stream("orders"));
    let mut run = out.start(&[&users, &orders]);
    // A first object shows that replies carry checksums, after which a client may rely on them alone.
    run.send(input![users.rows(0..1), users.state(1), users.complete()]);
    run.wait_for_states(1);
    out.gcs.fail(Op::Put, 1, Fault::CorruptBody);
    out.gcs.always_fail(Op::Put, Fault::DENIED);
    run.send(input![orders.rows(0..9), orders.state(2), orders.complete()]);
    let outcome = run.finish();
    assert_eq!((outcome.code, outcome.cursors(), out.gcs.keys().len()), (Some(1), vec![1], 1));
}

#[test]
fn parts_go_up_side_by_side_and_a_stalled_bucket_stops_the_reading() {
    let (out, users) = (destination(jsonl()), stream("users"));
    out.gcs.always_fail(Op::Part, Fault::Stall);
    let run = out.start(&[&users]);
    let mebibyte = input![users.heavy_rows(0..16)];
    (0..300).for_each(|_| run.send(mebibyte.clone()));
    wait_until("two parts are in flight", || out.gcs.calls_of(Op::Part).len() >= 2);
    let mut unread = usize::MAX;
    wait_until("the reading stops", || {
        (0..3).for_each(|_| linger());
        std::mem::replace(&mut unread, run.unread()) == unread
    });
    assert!(unread > 44 * MIB, "it read more than it may hold");
}

/// One test for all three, since each waits out the real limit of about 30 seconds.
#[test]
fn write_sends_a_stalled_request_again_while_check_gives_up() {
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
