//! An overwrite with no generations shows nothing and acknowledges nothing until its stream has ended well.

use super::overwrite::{OLD, custom_overwrite, with_old_object};
use super::prelude::*;

#[test]
fn full_objects_wait_as_uploads_and_appear_only_after_the_confirmation() {
    concurrently([None, Some(Signal::TERM), Some(Signal::KILL)], |signal| {
        let (out, users) = (with_old_object().with("max_object_size_mb", 1), custom_overwrite());
        let mut run = out.start(&[&users]);
        run.send_and_wait(input![users.state(0), users.heavy_rows(0..60), users.state(1)]);
        wait_until("two objects are uploaded", || out.gcs.open_uploads().iter().sum::<usize>() >= 2);
        assert_eq!((out.gcs.keys(), run.states().len()), (vec![OLD.into()], 0));
        let Some(signal) = signal else {
            run.send(input![users.complete()]);
            assert_eq!(run.finish().succeeded().cursors(), [0, 1]);
            return assert_eq!((out.ids(), out.gcs.open_uploads()), (range(0..60), vec![]));
        };
        run.signal(signal);
        assert_eq!((run.wait().cursors(), out.gcs.keys()), (vec![], vec![OLD.into()]));
        assert!(signal == Signal::KILL || out.gcs.open_uploads().is_empty());
    });
}

#[test]
fn a_global_state_waits_for_the_overwrite_while_another_streams_own_state_does_not() {
    let (users, orders) = (custom_overwrite(), stream("orders").without_ids());
    let out = with_old_object();
    let input = input![orders.rows(0..1), orders.state(1), users.rows(0..1), global_state(2), orders.complete()];
    let outcome = out.write(&[&users, &orders], input);
    outcome.failed(TRANSIENT_ERROR);
    assert_eq!((outcome.cursors(), out.ids_under("out/app/users/")), (vec![1], vec![999]));
}

#[test]
fn held_states_past_the_memory_for_states_all_come_back_in_order() {
    let (out, users) = (destination(jsonl()), custom_overwrite());
    let padded = |cursor| users.state(cursor).with("state.padding", heavy_note(cursor));
    let messages: Vec<_> = (0..900).map(|id| vec![users.rows(id..id + 1).remove(0), padded(id)]).collect();
    let outcome = out.sync(&users, messages);
    assert_eq!((outcome.cursors(), out.gcs.keys().len()), (range(0..900), 1));
    assert!(outcome.states().iter().all(|state| state["destinationStats"]["recordCount"] == 1.0));
}

#[test]
fn a_failure_while_publishing_keeps_the_old_copy_and_echoes_nothing() {
    let (out, users) = (with_old_object().with("max_object_size_mb", 1), custom_overwrite());
    let mut faults = [None].into_iter().chain(std::iter::repeat(Some(Fault::DENIED)));
    out.gcs.script(move |call| if call.op.stores() { faults.next()? } else { None });
    let outcome = out.write(&[&users], input![users.heavy_rows(0..60), users.state(1), users.complete()]);
    outcome.failed(CONFIG_ERROR);
    assert_eq!((outcome.cursors(), out.gcs.open_uploads()), (vec![], vec![]));
    assert!(out.gcs.keys().contains(&OLD.into()));
}
