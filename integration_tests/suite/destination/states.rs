//! When states are echoed, and with what.

use super::prelude::*;

fn counts(states: &[Value], pointer: &str) -> Vec<u64> {
    states.iter().map(|state| state.pointer(pointer).and_then(Value::as_f64).unwrap() as u64).collect()
}

const COVERED: &str = "/destinationStats/recordCount";
const COMMITTED: &str = "/committedRecordsCount";

#[test]
fn a_state_keeps_every_field_and_gains_our_own_counts() {
    let (out, users) = (destination(jsonl()), stream("users"));
    let state = users
        .state(1)
        .with("state.id", 41)
        .with("state.partition_id", "no meaning on stdin")
        .with("state.sourceStats.recordCount", 999.0)
        .with("state.stream.from_the_future", json!([null]));
    let sent = state.clone().with("state.destinationStats.recordCount", 5.0).with("state.committedRecordsCount", 5);
    let outcome = out.sync(&users, vec![users.rows(0..2), vec![sent]]);
    let bytes: usize = users.rows(0..2).iter().map(|record| record.to_string().len()).sum();
    let expected = state.with("state.destinationStats.recordCount", 2.0).with("state.committedRecordsCount", 2);
    assert_eq!(outcome.states(), [expected.with("state.committedBytesCount", bytes)["state"].take()]);
    assert_eq!(outcome.stdout.concat().matches("destinationStats").count(), 1);
}

#[test]
fn a_cursor_keeps_its_exact_text() {
    let (out, users) = (destination(jsonl()), stream("users"));
    let cursor = r#"{"lsn":340282366920938463463374607431768211455,"at":1.10,"a":"\ud800"}"#;
    let outcome =
        out.write(&[&users], input![users.state(1).to_string().replace(r#"{"cursor":1}"#, cursor), users.complete()]);
    assert!(outcome.code == Some(0) && outcome.printed(cursor), "{outcome:?}");
}

#[test]
fn stream_states_count_their_own_stream() {
    let (out, users, orders) = (destination(jsonl()), stream("users"), stream("orders"));
    let first = input![users.state(1), users.rows(0..3), orders.rows(0..5), users.state(2), users.rows(3..4)];
    let rest = input![users.state(3), users.complete(), users.state(4), orders.complete()];
    let states = out.write(&[&users, &orders], [first, rest].concat()).succeeded().states();
    assert_eq!(counts(&states, "/stream/stream_state/cursor"), [1, 2, 3, 4]);
    assert_eq!((counts(&states, COVERED), counts(&states, COMMITTED)), (vec![0, 3, 1, 0], vec![0, 3, 4, 4]));
}

fn untyped_state(cursor: u64) -> Value {
    legacy_state(cursor).without("state.type")
}

#[test]
fn global_legacy_and_untyped_states_count_every_stream() {
    let (users, orders) = (stream("users"), stream("orders"));
    for state in [global_state, legacy_state, untyped_state] {
        let input =
            input![users.rows(0..2), orders.rows(0..3), state(1), orders.rows(3..4), state(2), users.rows(2..3)];
        let out = destination(jsonl());
        let outcome = out.write(&[&users, &orders], [input, input![users.complete(), orders.complete()]].concat());
        let states = outcome.succeeded().states();
        assert_eq!(outcome.cursors(), [1, 2]);
        assert_eq!((counts(&states, COVERED), counts(&states, COMMITTED)), (vec![5, 1], vec![5, 6]));
        assert_eq!(states[0].get("type"), state(1)["state"].get("type"));
        assert_eq!(out.rows().len(), 7);
    }
}

#[test]
fn a_global_state_keeps_entries_for_streams_outside_the_catalog() {
    let entries = json!([stream("deselected").state(1)["state"]["stream"]]);
    let state =
        global_state(1).with("state.global.stream_states", entries).with("state.global.shared_state", Value::Null);
    let outcome = destination(jsonl()).sync(&stream("users"), state.clone());
    assert_eq!(outcome.states()[0]["global"], state["state"]["global"]);
}

#[test]
fn a_state_waits_until_the_bucket_has_its_records() {
    let (out, users) = (destination(jsonl()), stream("users"));
    out.gcs.script(|call| call.op.stores().then_some(Fault::Stall));
    let mut run = out.start(&[&users]);
    run.send(input![users.rows(0..3), users.state(1), users.complete()]);
    wait_until("the object is on its way", || out.gcs.calls().iter().any(|call| call.op.stores()));
    linger();
    assert!(run.states().is_empty());
    out.gcs.heal();
    run.wait_for_states(1);
    assert_eq!(out.ids(), [0, 1, 2]);
    run.finish().succeeded();
}

#[test]
fn a_state_waits_for_an_earlier_object_that_a_later_one_overtook() {
    let (out, users) = (destination(jsonl()).with_plain_keys().with("max_object_size_mb", 1), stream("users"));
    out.gcs.script(|call| (call.op.stores() && call.key.ends_with("/0.jsonl")).then_some(Fault::Stall));
    let mut run = out.start(&[&users]);
    run.send_and_wait(input![users.heavy_rows(0..40), users.state(1), users.complete()]);
    linger();
    assert!(run.states().is_empty());
    out.gcs.heal();
    assert_eq!(run.finish().succeeded().cursors(), [1]);
}

#[test]
fn a_state_that_waits_on_nothing_is_echoed_at_once() {
    let (out, users, orders) = (destination(jsonl()), stream("users"), stream("orders"));
    let mut run = out.start(&[&users, &orders]);
    run.send(input![orders.rows(0..3), users.state(1)]);
    run.wait_for_states(1);
    assert!(out.gcs.keys().is_empty(), "a state must not cut a small object");
}

#[test]
fn a_global_state_waits_for_every_stream() {
    let (out, users, orders) = (destination(jsonl()), stream("users"), stream("orders"));
    let mut run = out.start(&[&users, &orders]);
    run.send(input![users.rows(0..1), orders.rows(0..1), global_state(1), users.complete()]);
    wait_until("the finished stream is stored", || out.gcs.keys().len() == 1);
    linger();
    assert!(run.states().is_empty());
    run.send(input![orders.complete()]);
    run.wait_for_states(1);
}

#[test]
fn a_full_object_frees_its_states_while_the_stream_goes_on() {
    concurrently(every_format(), |(format, _)| {
        let (out, users) = (destination(format).with("max_object_size_mb", 1), stream("users"));
        let mut run = out.start(&[&users]);
        run.send(input![users.heavy_rows(0..4), users.state(1), users.heavy_rows(4..48)]);
        run.wait_for_states(1);
        assert_eq!(out.ids()[..4], [0, 1, 2, 3]);
    });
}

#[test]
fn the_timer_completes_an_object_while_the_input_is_idle() {
    concurrently(every_format(), |(format, _)| {
        let (out, users) = (destination(format).with("checkpoint_interval_seconds", 1), stream("users"));
        let mut run = out.start(&[&users]);
        run.send(input![users.rows(0..2), users.state(1)]);
        run.wait_for_states(1);
        assert_eq!(out.ids(), [0, 1]);
        run.send(input![users.rows(2..3), users.complete()]);
        run.finish().succeeded();
        assert_eq!((out.ids(), out.gcs.keys().len()), (vec![0, 1, 2], 2));
    });
}

#[test]
fn states_that_pile_up_complete_the_object_that_they_wait_on() {
    let (out, users) = (destination(jsonl()), stream("users"));
    let state = users.state(1).with("state.stream.stream_state.padding", "x".repeat(MIB)).to_string();
    let run = out.start(&[&users]);
    run.send(input![users.rows(0..1), vec![state; 17]]);
    wait_until("the object is completed", || !out.gcs.keys().is_empty());
    assert_eq!(out.ids(), [0]);
}

#[test]
fn a_state_after_every_record_comes_back_once_and_in_order() {
    let (out, users) = (destination(parquet()), stream("users"));
    let messages: Vec<_> = (0..2000).map(|id| vec![users.record(json!({"id": id})), users.state(id)]).collect();
    assert_eq!(out.sync(&users, messages).cursors(), range(0..2000));
    assert_eq!(out.gcs.keys().len(), 1);
}
