//! Airbyte's socket mode, with JSONL framing.

use super::prelude::*;
use crate::support::outcome::Outcome;
use crate::support::sockets::{covering, in_partition};

/// Sends each input on a socket of its own, and closes them. Stdin stays open, and unused.
fn write_over_sockets(out: &Destination, streams: &[&Stream], inputs: [Vec<u8>; 2]) -> Outcome {
    for (index, input) in inputs.into_iter().enumerate() {
        out.listen(index).send(input);
    }
    out.start(streams).wait()
}

fn sorted_ids(out: &Destination) -> Vec<u64> {
    let mut ids = out.ids();
    ids.sort_unstable();
    ids
}

#[test]
fn states_come_back_in_order_of_id_whatever_socket_and_order_they_came_in() {
    let users = stream("users");
    for (format, _) in every_format() {
        let out = destination(format).with_sockets(2);
        let inputs = [
            input![covering(users.state(30), 3, "c", 0), "", in_partition("a", users.rows(0..2)), users.complete()],
            input![
                covering(users.state(20), 2, "b", 3),
                in_partition("b", users.rows(3..6)),
                covering(users.state(10), 1, "a", 3),
                in_partition("a", users.rows(2..3)),
            ],
        ];
        let outcome = write_over_sockets(&out, &[&users], inputs);
        assert_eq!(outcome.succeeded().cursors(), [10, 20, 30]);
        let totals: Vec<_> = outcome.states().iter().map(|state| state["committedRecordsCount"].clone()).collect();
        assert_eq!(totals, [3, 6, 6]);
        assert_eq!(sorted_ids(&out), range(0..6));
    }
}

#[test]
fn a_state_waits_for_its_partitions_records_on_another_socket() {
    let (out, users) = (destination(jsonl()).with("checkpoint_interval_seconds", 1).with_sockets(2), stream("users"));
    let sockets = [out.listen(0), out.listen(1)];
    let mut run = out.start(&[&users]);
    sockets[0].send(input![in_partition("a", users.rows(0..1)), covering(users.state(1), 1, "a", 2)]);
    wait_until("the first record is stored", || !out.gcs.keys().is_empty());
    linger();
    assert!(run.states().is_empty());
    sockets[1].send(input![in_partition("a", users.rows(1..2))]);
    run.wait_for_states(1);
    assert_eq!(sorted_ids(&out), [0, 1]);
}

#[test]
fn a_global_state_adds_up_its_own_and_its_entries_partitions() {
    let (out, users, orders) = (destination(jsonl()).with_sockets(2), stream("users"), stream("orders"));
    let entry = |stream: &Stream| stream.state(1)["state"]["stream"].take();
    let snapshot = entry(&users).with("id", 1).with("partition_id", "snapshot");
    let entries = json!([snapshot, entry(&orders), entry(&stream("deselected"))]);
    let state = covering(global_state(1).with("state.global.stream_states", entries), 1, "log", 6);
    let inputs = [
        input![state, in_partition("log", users.rows(0..1)), in_partition("log", orders.rows(0..2)), orders.complete()],
        input![in_partition("snapshot", users.rows(1..4)), users.complete()],
    ];
    let echoed = write_over_sockets(&out, &[&users, &orders], inputs).succeeded().states().remove(0);
    let entries = &echoed["global"]["stream_states"];
    assert_eq!([&echoed, &entries[0], &entries[1]].map(|counted| &counted["committedRecordsCount"]), [6, 4, 2]);
    assert_eq!((entries[0].get("id"), entries[0].get("partition_id")), (None, None));
    assert_eq!(entries[2], entry(&stream("deselected")));
}

#[test]
fn a_state_that_can_never_be_matched_fails_the_run_instead_of_hanging() {
    let users = stream("users");
    for (id, count) in [(2, 3), (3, 2)] {
        let out = destination(jsonl()).with_sockets(2);
        let first = input![in_partition("a", users.rows(0..1)), covering(users.state(1), 1, "a", 1)];
        let second =
            input![in_partition("b", users.rows(1..3)), covering(users.state(2), id, "b", count), users.complete()];
        let outcome = write_over_sockets(&out, &[&users], [first, second]);
        assert_eq!((outcome.code, outcome.cursors()), (Some(1), vec![1]));
    }
}

#[test]
fn complete_binds_only_its_own_socket_and_deletion_waits_for_all_to_close() {
    let (out, users) = (destination(jsonl()).with_plain_keys().with_sockets(2), stream("users").truncating());
    out.gcs.put("out/users/0.jsonl", "{\"id\":999}\n", &[]);
    let (first, second) = (out.listen(0), out.listen(1));
    let mut run = out.start(&[&users]);
    first.send(input![covering(users.state(1), 1, "a", 0), users.complete()]);
    drop(first);
    run.wait_for_states(1);
    linger();
    assert_eq!(out.ids(), [999]);
    second.send(input![in_partition("b", users.rows(0..2))]);
    drop(second);
    run.wait().succeeded();
    assert_eq!(out.ids(), [0, 1]);
}

#[test]
fn a_record_after_complete_on_the_same_socket_fails_the_run() {
    let (out, users) = (destination(jsonl()).with_sockets(2), stream("users"));
    let inputs = [input![users.complete(), in_partition("a", users.rows(0..1))], Vec::new()];
    assert_mentions(&write_over_sockets(&out, &[&users], inputs).failed(SYSTEM_ERROR), &["COMPLETE"]);
}

#[test]
fn sockets_that_close_with_no_complete_save_their_state_and_delete_nothing() {
    let (out, users) = (destination(jsonl()).with_plain_keys().with_sockets(2), stream("users").truncating());
    out.gcs.put("out/users/0.jsonl", "{\"id\":999}\n", &[]);
    let inputs = [input![in_partition("a", users.rows(0..2))], input![covering(users.state(1), 1, "a", 2)]];
    let outcome = write_over_sockets(&out, &[&users], inputs);
    assert_mentions(&outcome.failed(TRANSIENT_ERROR), &["users"]);
    assert_eq!((outcome.cursors(), out.ids()), (vec![1], vec![999, 0, 1]));
}

#[test]
fn paths_and_tags_use_mapped_names_while_messages_keep_the_sources() {
    let users = stream("users");
    let custom = |format| json!({"namespaceDefinitionType": "customformat", "namespaceFormat": format});
    for (mapping, namespace, name) in [
        (
            json!({"namespaceDefinitionType": "source", "namespaceFormat": null, "streamPrefix": "raw_"}),
            "app",
            "raw_users",
        ),
        (json!({"namespaceDefinitionType": "destination", "streamPrefix": " "}), "", "users"),
        (custom("eu_${SOURCE_NAMESPACE}"), "eu_app", "users"),
        (custom(" "), "", "users"),
    ] {
        let out = destination(jsonl()).with("gcs_path_format", "${NAMESPACE}+${STREAM_NAME}/").with_sockets(2);
        out.save("mapping.json", mapping.to_string());
        let input = input![in_partition("a", users.rows(0..1)), covering(users.state(1), 1, "a", 1), users.complete()];
        let outcome = write_over_sockets(&out, &[&users], [input, Vec::new()]);
        assert_eq!(outcome.succeeded().states()[0]["stream"]["stream_descriptor"], users.descriptor());
        let (key, object) = out.only_object();
        assert_eq!(key, format!("out/{namespace}+{name}/0.jsonl"));
        assert_eq!(object.metadata["ab-stream"], stream_tag(namespace, name));
        let progress = outcome.messages("RECORD", "record").remove(0);
        assert_eq!([&progress["namespace"], &progress["stream"]], ["app", "users"]);
        assert!(progress["isDummyStatsMessage"] == true && progress["emittedRecordsCount"].is_u64());
    }
}

#[test]
fn the_destination_waits_for_a_source_that_starts_late() {
    let (out, users) = (destination(jsonl()).with_sockets(1), stream("users"));
    let run = out.start(&[&users]);
    linger();
    out.listen(0).send(input![in_partition("a", users.rows(0..1)), users.complete()]);
    run.wait().succeeded();
    assert_eq!(out.ids(), [0]);
}

#[test]
fn an_unknown_serialization_and_protobuf_on_stdin_are_config_errors() {
    for (out, name) in [(destination(jsonl()).with_sockets(1), "FLATBUFFERS"), (destination(jsonl()), "PROTOBUF")] {
        let run = out.env("DATA_CHANNEL_FORMAT", name);
        assert_mentions(&run.start(&[&stream("users")]).wait().failed(CONFIG_ERROR), &[name]);
    }
}

#[test]
fn missing_records_keep_the_old_objects_also_when_another_stream_fails() {
    let (users, orders) = (stream("users").truncating(), stream("orders"));
    let out = destination(jsonl()).with_plain_keys().with_sockets(2);
    let old = stream("users").ids(1, 0, 7);
    write_over_sockets(&out, &[&old], [input![in_partition("a", old.rows(0..1)), old.complete()], Vec::new()])
        .succeeded();
    out.release_sockets(2);
    let short = input![in_partition("a", users.rows(1..2)), covering(users.state(1), 1, "a", 1000), users.complete()];
    write_over_sockets(&out, &[&users, &orders], [short, Vec::new()]).failed("transient_error");
    assert_eq!(sorted_ids(&out), [0, 1]);
}
