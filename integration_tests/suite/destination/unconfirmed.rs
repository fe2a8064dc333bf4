//! Overwrites whose input has no stream statuses, as Airbyte sends it to a plain custom connector.

use super::overwrite::{custom_overwrite, has_old, with_old_object};
use super::prelude::*;

fn accepting_the_risk() -> Destination {
    with_old_object().with("unconfirmed_overwrite", "replace")
}

fn state_of(value: Value) -> Value {
    custom_overwrite().state(0).with("state.stream.stream_state", value)
}

fn global_null() -> Value {
    global_state(0).with("state.global.stream_states", json!([state_of(Value::Null)["state"]["stream"]]))
}

#[test]
fn by_default_no_input_but_a_clear_replaces_anything() {
    let (users, orders) = (custom_overwrite(), stream("orders").without_ids());
    for input in [
        Vec::new(),
        input![users.rows(0..2), users.state(1)],
        input![global_state(1), users.rows(0..2)],
        input![users.rows(0..2), legacy_state(1)],
        input![state_of(json!({}))],
        input![state_of(Value::Null), users.state(5)],
        input![global_null(), global_state(5)],
        input![state_of(Value::Null), orders.rows(0..1)],
        input![orders.rows(0..1), global_null()],
    ] {
        let out = with_old_object();
        let outcome = out.write(&[&users, &orders], input);
        assert_mentions(
            &outcome.failed(CONFIG_ERROR),
            &["users", "supportsRefreshes", "COMPLETE", "unconfirmed_overwrite"],
        );
        assert_eq!((out.ids_under("out/app/users/"), outcome.states().len()), (vec![999], 0));
    }
}

#[test]
fn a_clear_empties_the_stream_unless_the_source_failed_or_the_sync_was_aborted() {
    let error = json!({"type": "TRACE", "trace": {"type": "ERROR", "error": {"message": "down"}}});
    for state in [state_of(Value::Null), state_of(Value::Null).without("state.stream.stream_state"), global_null()] {
        let out = with_old_object().env("WORKER_JOB_ID", "9");
        out.write(&[&custom_overwrite()], input![state, error]).failed(TRANSIENT_ERROR);
        let marker = out.save("TERMINATED", "");
        assert_mentions(&out.write(&[&custom_overwrite()], input![state]).failed(TRANSIENT_ERROR), &["aborted"]);
        assert!(has_old(&out));
        std::fs::remove_file(marker).unwrap();
        assert_eq!(out.write(&[&custom_overwrite()], input![state]).succeeded().states().len(), 1);
        assert!(out.gcs.keys().is_empty());
    }
}

#[test]
fn a_first_write_by_hand_ends_with_its_input() {
    let (out, users) = (destination(jsonl()), custom_overwrite());
    assert_eq!(out.write(&[&users], input![users.rows(0..2), users.state(1)]).succeeded().cursors(), [1]);
    assert_eq!(out.ids(), [0, 1]);
}

#[test]
fn under_the_platform_the_first_record_is_refused_even_with_nothing_to_replace() {
    let (out, users) = (destination(jsonl()).env("WORKER_JOB_ID", "9"), custom_overwrite());
    let run = out.start(&[&users]);
    run.send(input![users.rows(0..1)]);
    assert_mentions(&run.wait().failed(CONFIG_ERROR), &["supportsRefreshes"]);
    assert!(out.gcs.keys().is_empty());
}

#[test]
fn under_the_platform_a_folder_for_each_job_is_appended_to_and_rows_carry_the_jobs_id() {
    let out = destination(jsonl()).with("gcs_path_format", "${SYNC_ID}/").env("WORKER_JOB_ID", "9");
    let users = custom_overwrite();
    for attempt in 0..2 {
        out.write(&[&users], input![users.rows(attempt..attempt + 1), users.state(1)]).succeeded();
    }
    assert_eq!(out.ids_under("out/9/"), [0, 1]);
    assert!(out.rows().iter().all(|row| row["_airbyte_meta"]["sync_id"] == 9));
}

#[test]
fn under_replace_a_state_after_the_last_record_ends_an_overwrite() {
    let users = custom_overwrite().with("stream.is_resumable", true);
    for state in [users.state(1), global_state(1), legacy_state(1)] {
        let out = accepting_the_risk();
        out.write(&[&users], input![users.rows(0..2), state]).succeeded();
        assert_eq!(out.ids(), [0, 1]);
    }
}

#[test]
fn under_replace_a_record_after_the_last_state_means_that_the_source_failed() {
    let (users, orders) = (custom_overwrite().with("stream.is_resumable", true), stream("orders").without_ids());
    for input in [
        input![users.rows(0..2)],
        input![users.rows(0..1), users.state(1), users.rows(1..2)],
        input![users.rows(0..1), global_state(1), users.rows(1..2)],
        input![users.rows(0..2), orders.state(1)],
    ] {
        let out = accepting_the_risk();
        assert_mentions(&out.write(&[&users, &orders], input).failed(TRANSIENT_ERROR), &["users", "STATE"]);
        assert_eq!(out.ids(), [999], "a retry starts over, so nothing of this run is worth keeping");
    }
}

#[test]
fn under_replace_beside_global_states_a_stream_that_cannot_resume_needs_no_state() {
    let (out, users) = (accepting_the_risk(), custom_overwrite());
    out.write(&[&users], input![global_state(1), users.rows(0..2)]).succeeded();
    assert_eq!(out.ids(), [0, 1]);
}

#[test]
fn under_replace_an_interrupted_run_deletes_nothing() {
    let users = custom_overwrite();
    let out = accepting_the_risk();
    out.write(&[&users], input![users.rows(0..1), users.state(1), "{broken"]).failed(SYSTEM_ERROR);
    let mut run = out.start(&[&users]);
    run.send_and_wait(input![users.rows(0..1), users.state(1)]);
    run.signal(Signal::TERM);
    run.wait().failed(TRANSIENT_ERROR);
    assert_eq!(out.ids(), [999]);
}

#[test]
fn under_replace_a_stream_with_no_records_is_emptied_only_by_a_blank_state() {
    let (users, orders) = (custom_overwrite(), stream("orders").without_ids());
    for (input, is_emptied) in [
        (input![state_of(Value::Null), orders.rows(0..1)], true),
        (input![state_of(json!({})), orders.rows(0..1)], true),
        (Vec::new(), false),
        (input![users.state(5)], false),
        (input![global_state(5)], false),
        (input![orders.rows(0..1), global_null()], false),
    ] {
        let out = accepting_the_risk();
        let warnings = out.write(&[&users, &orders], input).succeeded().warnings();
        assert_eq!((has_old(&out), warnings.len()), (!is_emptied, usize::from(!is_emptied)));
    }
}

#[test]
fn under_replace_a_resumed_attempt_keeps_its_own_jobs_objects() {
    for (is_resumable, expected) in [(true, vec![0, 1]), (false, vec![1])] {
        let users = custom_overwrite().with("stream.is_resumable", is_resumable);
        let out = accepting_the_risk().env("WORKER_JOB_ID", "9");
        for attempt in 0..2 {
            out.write(&[&users], input![users.rows(attempt..attempt + 1), users.state(1)]).succeeded();
        }
        assert_eq!(out.ids(), expected);
        let out = out.env("WORKER_JOB_ID", "10");
        out.write(&[&users], input![users.rows(2..3), users.state(1)]).succeeded();
        assert_eq!(out.ids(), [2]);
    }
}

#[test]
fn under_replace_nothing_goes_once_the_reader_of_stdout_has_gone() {
    let (out, users) = (accepting_the_risk(), custom_overwrite());
    let (mut command, (reader, writer)) = (out.write_command(&[&users]), std::io::pipe().unwrap());
    command.stdout(writer);
    let mut run = Process::start(command);
    run.send_and_wait(input![users.rows(0..1), users.state(1)]);
    drop(reader);
    assert_eq!((run.finish().code, out.ids()), (Some(1), vec![999]));
}
