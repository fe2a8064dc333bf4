//! Runs that overlap neither replace nor delete each other's only copy.

use super::overwrite::custom_overwrite;
use super::prelude::*;

/// Returns once the run has looked at what is in the bucket.
fn start_overwrite(out: &Destination, id: u64) -> Process {
    let lists = out.gcs.calls_of(Op::List).len();
    let mut run = out.start(&[&custom_overwrite()]);
    run.send_and_wait(input![custom_overwrite().rows(id..id + 1)]);
    wait_until("it has listed", || out.gcs.calls_of(Op::List).len() > lists);
    linger();
    run
}

fn confirm(run: Process) -> crate::support::outcome::Outcome {
    run.send(input![custom_overwrite().state(1), custom_overwrite().complete()]);
    run.finish()
}

#[test]
fn an_overwrite_that_ends_after_a_later_one_drops_its_own_copy() {
    concurrently([destination(jsonl()), destination(jsonl()).with_plain_keys()], |out| {
        let (earlier, later) = (start_overwrite(&out, 1), start_overwrite(&out, 2));
        confirm(later).succeeded();
        let outcome = confirm(earlier);
        assert_mentions(&outcome.failed(TRANSIENT_ERROR), &["users", "later run"]);
        assert_eq!((out.ids(), outcome.cursors()), (vec![2], vec![]));
    });
}

#[test]
fn an_overwrite_that_is_overtaken_while_it_publishes_deletes_its_own_objects() {
    let out = destination(jsonl());
    let (earlier, later) = (start_overwrite(&out, 1), start_overwrite(&out, 2));
    out.gcs.fail(Op::Put, 1, Fault::Stall);
    std::thread::scope(|scope| {
        let earlier = scope.spawn(|| confirm(earlier));
        wait_until("the earlier run publishes", || !out.gcs.calls_of(Op::Put).is_empty());
        confirm(later).succeeded();
        out.gcs.heal();
        earlier.join().unwrap().failed(TRANSIENT_ERROR);
    });
    assert_eq!(out.ids(), [2]);
}

#[test]
fn a_confirmed_copy_is_not_dropped_for_a_later_one_that_nothing_confirmed() {
    let out = destination(jsonl());
    let (earlier, later) = (start_overwrite(&out, 1), start_overwrite(&out, 2));
    later.finish().succeeded();
    confirm(earlier).succeeded().warning_about("overlapped");
    assert_eq!(out.ids(), [1, 2]);
}

#[test]
fn a_copy_that_was_there_first_is_the_earlier_one_whatever_its_clock_said() {
    let (out, users) = (destination(jsonl()).with_plain_keys(), custom_overwrite());
    let tag = stream_tag("app", "users");
    let tags =
        [("ab-stream", &tag[..]), ("ab-run", "9000000000000000-00000000000000ff"), ("ab-published-last", "true")];
    out.gcs.put("out/users/0.jsonl", "", &tags);
    for id in 1..3 {
        out.sync(&users, users.rows(id..id + 1));
        assert_eq!((out.gcs.keys().len(), out.ids()), (1, vec![id]));
    }
}

#[test]
fn an_object_that_takes_an_old_ones_key_meanwhile_is_not_deleted() {
    let (out, users) = (destination(jsonl()).with_plain_keys(), custom_overwrite());
    out.gcs.put("out/users/0.jsonl", "", &[]);
    let bucket = out.gcs.bucket();
    out.gcs.script(move |call| {
        (call.op == Op::Delete).then(|| bucket.put(&call.key, "{\"id\":7}\n"));
        None
    });
    out.sync(&users, users.rows(0..1));
    assert_eq!(out.ids(), [7, 0]);
}

#[test]
fn a_name_that_another_run_takes_first_is_left_to_it_even_after_a_lost_reply() {
    concurrently([(1, Op::Put), (90, Op::Copy)], |(rows, op)| {
        let (out, users) = (destination(jsonl()).with_plain_keys(), stream("users"));
        let (bucket, mut attempts) = (out.gcs.bucket(), 0);
        out.gcs.script(move |call| {
            attempts += u32::from(call.op == op);
            (call.op == op && attempts == 1).then(|| bucket.put(&call.key, "{\"id\":999}\n"));
            (call.op == op && attempts % 2 == 1).then_some(Fault::LostReply)
        });
        out.sync(&users, users.heavy_rows(0..rows));
        assert_eq!(out.gcs.keys(), ["out/users/0-1.jsonl", "out/users/0.jsonl"]);
        assert_eq!(out.ids(), [vec![999], range(0..rows)].concat());
        assert_eq!(out.gcs.objects()["out/users/0-1.jsonl"].metadata["ab-generation-id"], "7");
    });
}

#[test]
fn an_object_under_one_part_whose_name_holds_the_runs_time_costs_one_request() {
    let (out, users) = (destination(jsonl()), stream("users"));
    out.sync(&users, users.heavy_rows(0..70));
    assert_eq!(out.gcs.calls().iter().map(|call| call.op).collect::<Vec<_>>(), [Op::Put]);
}

#[test]
fn what_a_killed_run_left_in_the_dot_folder_is_swept_once_it_is_old() {
    let (out, users) = (destination(jsonl()).with_plain_keys(), stream("users"));
    out.gcs.always_fail(Op::Copy, Fault::Stall);
    let mut run = out.start(&[&users]);
    run.send(input![users.heavy_rows(0..90), users.complete()]);
    wait_until("it copies", || !out.gcs.calls_of(Op::Copy).is_empty());
    run.signal(Signal::KILL);
    let (left, _) = out.only_object();
    assert_matches(&left, r"out/\.uploads/[0-9a-f]{32}");
    out.gcs.put("out/.uploads/notes", "", &[]);
    for (age, count) in [(60, 2), (3600, 1)] {
        let modified = std::time::SystemTime::now() - std::time::Duration::from_secs(age);
        for key in [&left[..], "out/.uploads/notes"] {
            out.gcs.bucket().edit(key, |object| object.modified = modified.into());
        }
        out.sync(&users, users.rows(0..1));
        assert_eq!(out.gcs.keys().iter().filter(|key| key.contains(".uploads")).count(), count);
    }
}
