//! Refusals, faults and signals.

use super::prelude::*;

#[test]
fn a_wrong_bucket_or_credential_ends_the_run_without_waiting_for_files() {
    for (key, value, cause) in [("gcsBucket", "other", "does not exist"), ("hmacSecret", "wrong", "secret is wrong")] {
        let mover = mover().with(key, value);
        assert_mentions(&assert_ends(mover.start().finish(), 1), &[cause]);
        assert_mentions(&mover.log(), &[cause]);
    }
}

#[test]
fn a_credential_that_stops_working_ends_the_run() {
    let mover = mover();
    let running = mover.start();
    wait_until("the run has begun", || mover.log().contains("Left mover.cfg"));
    mover.gcs.script(|_| Some(Fault::Status(401, "KeyInactive")));
    mover.save("a", "1");
    assert_mentions(&assert_ends(running.finish(), 1), &["KeyInactive"]);
    assert_eq!(mover.left(), ["a"]);
}

#[test]
fn an_account_that_may_not_write_does_not_try_every_file() {
    let mover = mover();
    mover.gcs.deny("storage.objects.create");
    for number in 0..300 {
        mover.save(&number.to_string(), "x");
    }
    assert_mentions(&assert_ends(mover.run(), 1), &["Gave up", "storage.objects.create"]);
    assert!(mover.left().len() == 300 && mover.gcs.calls_of(Op::Put).len() < 150);
}

#[test]
fn failed_files_hold_back_the_marker_but_not_the_others() {
    let mover = mover();
    mover.gcs.script(|call| (call.op == Op::Put && call.key == "refused").then_some(Fault::DENIED));
    let errors = assert_ends(mover.save("refused", "1").save("two\nlines", "2").save("good", "3").run(), 1);
    assert_mentions(errors.lines().last().unwrap(), &["refused", "lines"]);
    assert_eq!(mover.gcs.keys(), ["good"]);
    assert_eq!(mover.left(), ["refused", "two\nlines"]);
    assert!(mover.path(MARKER).exists());
}

#[test]
fn a_lost_reply_or_a_damaged_body_is_outlasted_with_no_right_to_overwrite_and_no_checksums() {
    let cases = [(Op::Put, MIB), (Op::Complete, 16 * MIB)];
    concurrently(cases, |(op, size)| {
        let mover = mover();
        mover.gcs.deny("storage.objects.delete");
        mover.gcs.hide_checksums();
        mover.gcs.fail(if op == Op::Put { op } else { Op::Part }, 1, Fault::CorruptBody);
        mover.gcs.fail(op, 1, Fault::LostReply);
        assert_ends(mover.save("a", noise(size)).run(), 0);
        assert!(mover.object("a") == noise(size) && mover.left().is_empty());
    });
}

#[test]
fn a_signal_aborts_open_uploads_and_keeps_the_file() {
    concurrently([Signal::TERM, Signal::INT], |signal| {
        let mover = mover();
        mover.gcs.always_fail(Op::Part, Fault::Stall);
        let mut running = mover.save("big", vec![0; 16 * MIB]).save(MARKER, "").start();
        wait_until("a part is in flight", || !mover.gcs.calls_of(Op::Part).is_empty());
        running.signal(signal);
        assert_mentions(&assert_ends(running.finish(), 1), &["signal"]);
        assert!(mover.gcs.open_uploads().is_empty() && mover.gcs.keys().is_empty());
        assert_eq!(mover.left(), ["big"]);
    });
}

#[test]
fn a_failed_file_stops_holding_back_the_marker_once_it_is_stored_under_another_name() {
    for (renames, code) in [(true, 0), (false, 1)] {
        let mover = mover();
        mover.gcs.put("a", "old", &[]);
        let mut writer = mover.append_to("open");
        let running = mover.save("a", "new").save(MARKER, "").start();
        wait_until("the file has failed", || mover.log().contains("other content"));
        match renames {
            true => std::fs::rename(mover.path("a"), mover.path("b")).unwrap(),
            false => std::fs::remove_file(mover.save("b", "new").path("a")).unwrap(),
        }
        writer.write_all(b"1").unwrap();
        drop(writer);
        assert_ends(running.finish(), code);
        assert_eq!((mover.object("b"), mover.gcs.objects().contains_key(MARKER)), (b"new".to_vec(), renames));
    }
}
