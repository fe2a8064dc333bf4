//! What a failed run saves for its retry, and what it cleans up.

use super::prelude::*;
use crate::support::outcome::Outcome;

#[derive(Clone, Copy, Debug)]
enum Ending {
    EarlyEnd,
    CutLine,
    BadLine,
    Sigterm,
}

impl Ending {
    const ALL: [Self; 4] = [Self::EarlyEnd, Self::CutLine, Self::BadLine, Self::Sigterm];

    fn inflict_on(self, mut run: Process) -> Outcome {
        match self {
            Self::EarlyEnd => run.close_stdin(),
            Self::CutLine => {
                run.send(br#"{"type":"RECORD","rec"#.to_vec());
                run.close_stdin();
            }
            Self::BadLine => run.send(input!["not a message"]),
            Self::Sigterm => run.signal(Signal::TERM),
        }
        let outcome = run.wait();
        // A cut last line is both an early end and malformed input.
        let blames_input =
            matches!(self, Self::BadLine) || matches!(self, Self::CutLine) && outcome.printed(SYSTEM_ERROR);
        outcome.failed(if blames_input { SYSTEM_ERROR } else { TRANSIENT_ERROR });
        outcome
    }
}

#[test]
fn a_failed_run_stores_what_its_last_state_covers_and_no_object_that_none_waits_on() {
    let (users, orders) = (stream("users"), stream("orders"));
    concurrently(Ending::ALL, |ending| {
        for (format, _) in every_format() {
            let out = destination(format).with_plain_keys();
            let mut run = out.start(&[&users, &orders]);
            run.send_and_wait(input![
                users.rows(0..3),
                users.state(1),
                orders.rows(0..3),
                users.rows(3..5),
                users.state(2)
            ]);
            assert_eq!(ending.inflict_on(run).cursors(), [1, 2], "{ending:?}");
            assert_eq!((out.ids_under("out/users/"), out.ids_under("out/orders/")), (range(0..5), vec![]));
        }
    });
}

/// Starts a write, and returns once it has a multipart upload under way.
fn start_uploading(out: &Destination, users: &Stream, command: std::process::Command) -> Process {
    let mut run = Process::start(command);
    run.send_and_wait(input![users.heavy_rows(0..ROWS_FOR_PARTS)]);
    wait_until("a part is stored", || out.gcs.open_uploads().iter().any(|parts| *parts > 0));
    run
}

#[test]
fn a_failed_run_aborts_the_uploads_that_no_state_waits_on() {
    concurrently([Ending::EarlyEnd, Ending::BadLine, Ending::Sigterm], |ending| {
        let (out, users) = (destination(jsonl()), stream("users"));
        let outcome = ending.inflict_on(start_uploading(&out, &users, out.write_command(&[&users])));
        assert_eq!((outcome.cursors(), out.gcs.keys(), out.gcs.open_uploads()), (vec![], vec![], vec![]), "{ending:?}");
    });
}

#[test]
fn a_failed_run_completes_an_upload_that_a_state_waits_on() {
    let (out, users) = (destination(avro()), stream("users"));
    let mut run = start_uploading(&out, &users, out.write_command(&[&users]));
    run.send_and_wait(input![users.state(1)]);
    assert_eq!(Ending::Sigterm.inflict_on(run).cursors(), [1]);
    assert_eq!((out.ids(), out.gcs.open_uploads()), (range(0..ROWS_FOR_PARTS), vec![]));
}

#[test]
fn a_closed_stdout_ends_the_run_quietly_and_leaves_no_upload() {
    let (out, users, orders) = (destination(jsonl()), stream("users"), stream("orders"));
    let (reader, writer) = std::io::pipe().unwrap();
    let mut command = out.write_command(&[&users, &orders]);
    command.stdout(writer);
    let run = start_uploading(&out, &users, command);
    drop(reader);
    run.send(input![orders.state(1)]);
    let outcome = run.wait();
    assert_eq!((outcome.code, outcome.stderr.as_str(), out.gcs.open_uploads()), (Some(1), "", vec![]));
}

#[test]
fn a_refused_request_ends_the_run_without_waiting_for_the_input() {
    concurrently([Op::Initiate, Op::Part, Op::Complete], |op| {
        let (out, users) = (destination(jsonl()), stream("users"));
        out.gcs.always_fail(op, Fault::DENIED);
        let run = out.start(&[&users]);
        run.send(input![users.rows(0..1), users.state(1), users.heavy_rows(0..ROWS_FOR_PARTS), users.complete()]);
        let outcome = run.wait();
        assert_mentions(&outcome.failed(CONFIG_ERROR), &["GCS"]);
        assert_eq!((outcome.cursors(), out.gcs.keys(), out.gcs.open_uploads()), (vec![], vec![], vec![]), "{op:?}");
    });
}

#[test]
fn one_streams_refusal_does_not_cost_another_its_state() {
    let (out, users, orders) = (destination(jsonl()).with_plain_keys(), stream("users"), stream("orders"));
    out.gcs.script(|call| (call.op.stores() && call.key.contains("orders")).then_some(Fault::DENIED));
    let run = out.start(&[&users, &orders]);
    run.send(input![users.rows(0..2), users.state(1), orders.rows(0..2), orders.state(2), orders.complete()]);
    let outcome = run.wait();
    outcome.failed(CONFIG_ERROR);
    assert_eq!((outcome.cursors(), out.ids_under("out/users/")), (vec![1], vec![0, 1]));
}

#[test]
fn a_failure_never_deletes_a_completed_object() {
    let users = stream("users").truncating();
    let out = destination(jsonl()).with("max_object_size_mb", 1);
    let mut run = out.start(&[&users]);
    run.send_and_wait(input![users.heavy_rows(0..40)]);
    wait_until("an object is completed", || !out.gcs.keys().is_empty());
    let completed = out.gcs.keys();
    assert!(Ending::Sigterm.inflict_on(run).states().is_empty());
    assert!(completed.iter().all(|key| out.gcs.keys().contains(key)));
}

#[test]
fn an_early_end_names_every_unfinished_stream_and_the_missing_message() {
    let (users, orders) = (stream("users"), stream("orders"));
    let message = destination(jsonl()).write(&[&users, &orders], Vec::new()).failed(TRANSIENT_ERROR);
    assert_mentions(&message, &["users", "orders", "COMPLETE"]);
}

#[test]
fn a_signal_is_answered_while_stdout_is_full() {
    let (out, users, orders) = (destination(jsonl()), stream("users"), stream("orders"));
    let (mut command, (_reader, writer)) = (out.write_command(&[&users, &orders]), std::io::pipe().unwrap());
    command.stdout(writer);
    let mut run = start_uploading(&out, &users, command);
    run.send(input![
        (0..200).map(|cursor| orders.state(cursor).with("state.padding", heavy_note(0))).collect::<Vec<_>>()
    ]);
    linger();
    run.signal(Signal::TERM);
    assert_eq!((run.wait().code, out.gcs.open_uploads()), (Some(1), vec![]));
}

#[test]
fn a_run_that_is_stopped_during_a_retry_names_what_it_waited_for() {
    let (out, users) = (destination(jsonl()), stream("users"));
    out.gcs.always_fail(Op::Put, Fault::UNAVAILABLE);
    let mut run = out.start(&[&users]);
    run.send(input![users.rows(0..1), users.state(1), users.complete()]);
    wait_until("it retries", || out.gcs.calls_of(Op::Put).len() > 1);
    run.signal(Signal::TERM);
    linger();
    out.gcs.heal();
    let outcome = run.wait();
    assert_mentions(&outcome.failed(TRANSIENT_ERROR), &["SIGTERM", "store an object", "503"]);
    assert_eq!(outcome.cursors(), [1]);
}
