//! What is saved, and what the source gets back.

use super::prelude::*;
use super::rig::STATE_FOLDER;

fn other() -> Stream {
    log().with("stream.name", "other")
}

/// A GLOBAL state with an entry for each of these streams.
fn global(position: u64, streams: &[Stream]) -> Value {
    let entries: Vec<_> = streams.iter().map(|stream| stream.state(position)["state"]["stream"].take()).collect();
    global_state(position).with("state.global.stream_states", entries)
}

/// Every later release must read this.
const VERSION_1: &str = r#"{
  "version": 1,
  "sync_id": 4102444800000,
  "running": false,
  "source_sends_statuses": true,
  "shared": {
    "global": {"lsn":123456789012345678901234567890}
  },
  "streams": [
    {
      "namespace": "app",
      "name": "log",
      "mode": "append",
      "refreshing": false,
      "shares_state": true,
      "state": {"stream_descriptor":{"name":"log","namespace":"app"},"stream_state":{"at":1.10}}
    },
    {
      "namespace": "app",
      "name": "items",
      "mode": "overwrite",
      "refreshing": false,
      "shares_state": false,
      "state": null
    }
  ]
}
"#;

#[test]
fn version_1_of_the_state_is_read_and_written_to_the_letter() {
    let sync = sync();
    sync.gcs.put(&format!("{STATE_FOLDER}default/state-000000000007.json"), VERSION_1, &[]);
    let mut run = sync.start(&[]);
    let given = run.given_text("state").unwrap();
    assert_mentions(&given, &[r#""type":"GLOBAL""#, "123456789012345678901234567890", r#"{"at":1.10}"#]);
    let state = given.trim_matches(['[', ']']);
    assert_succeeds(
        run.send(input![format!(r#"{{"type":"STATE","state":{state}}}"#), log().complete(), items().complete()])
            .exit(0),
    );

    let saved: Vec<_> = sync.gcs.objects().into_iter().filter(|(key, _)| key.starts_with(STATE_FOLDER)).collect();
    assert_eq!(saved.len(), 1);
    assert_eq!(std::str::from_utf8(&saved[0].1.data).unwrap(), VERSION_1.replace("4102444800000", "4102444800001"));
}

#[test]
fn a_damaged_or_newer_state_is_named_and_left_alone() {
    let newer = VERSION_1.replace(r#""version": 1"#, r#""version": 2"#);
    for (text, cause) in [
        ("", "damaged"),
        ("{}", "damaged"),
        (r#"{"version":1}"#, "damaged"),
        (&VERSION_1[..200], "damaged"),
        (&newer, "version 2"),
    ] {
        let (sync, key) = (sync(), format!("{STATE_FOLDER}default/state-000000000007.json"));
        sync.gcs.put(&key, text.to_owned(), &[]);
        let before = sync.versions();
        assert_fails(sync.once(&[], input![log().rows(0..1)]), &[&key, cause]);
        assert_eq!(sync.versions(), before);
    }
}

#[test]
fn a_checkpoint_is_saved_while_the_source_runs_and_an_overwrites_state_never() {
    let sync = sync();
    let run = sync.start(&[]).send(input![log().rows(0..2), log().state(2), log().rows(2..3), items().state(9)]);
    wait_until("the state is saved", || sync.saved_state()["streams"][0]["state"]["stream_state"]["cursor"] == 2);
    assert_succeeds(run.exit(0));
    assert_eq!(sync.next_state(&[]), json!([log().state(2)["state"]]));
}

#[test]
fn a_stream_that_is_left_out_keeps_its_state() {
    let sync = sync();
    sync.offer(&[log(), other()]);
    assert_succeeds(sync.once(&[], input![log().state(1), other().state(2)]));
    assert_eq!(sync.next_state(&["--streams", "other"]), json!([other().state(2)["state"]]));
    assert_succeeds(sync.once(&["--streams", "other"], input![other().state(3)]));
    assert_eq!(sync.next_state(&[]), json!([log().state(1)["state"], other().state(3)["state"]]));
}

#[test]
fn a_shared_position_is_never_moved_past_a_stream_that_is_left_out() {
    for (state, given) in [(global(5, &[log(), other()]), None), (legacy_state(5), Some(json!({"cursor": 5})))] {
        let sync = sync();
        sync.offer(&[log(), other(), items()]);
        assert_succeeds(sync.once(&[], input![state]));
        assert_fails(sync.once(&["--streams", "log"], vec![]), &["`app.other`", "--name"]);
        assert_eq!(sync.next_state(&["--streams", "log,other"]), given.unwrap_or(json!([state["state"]])));
        assert_eq!(sync.next_state(&["--full-refresh"]), Value::Null);

        sync.offer(&[stream("of_another_source")]);
        assert_fails(sync.once(&[], vec![]), &["--name"]);
    }
}

#[test]
fn a_legacy_state_loses_the_keys_of_streams_that_are_read_in_full() {
    let sync = sync();
    assert_succeeds(sync.once(&[], input![legacy_state(0).with("state.data", json!({"log": 1, "items": 2}))]));
    assert_eq!(sync.next_state(&[]), json!({"log": 1}));
}

#[test]
fn bucket_paths_that_differ_only_after_a_variable_have_states_of_their_own() {
    let mut sync = sync();
    let mut with_path = |region: &str, output| {
        sync.destination.config["gcs_bucket_path"] = json!(format!("out/${{STREAM_NAME}}/{region}"));
        let given = sync.next_state(&[]);
        assert_succeeds(sync.once(&[], output));
        given
    };
    assert_eq!(with_path("eu", input![log().state(1)]), Value::Null);
    assert_eq!(with_path("us", input![log().state(2)]), Value::Null);
    assert_eq!(with_path("eu/", vec![]), json!([log().state(1)["state"]]));
}

#[test]
fn a_global_state_loses_only_the_entries_of_streams_that_start_from_nothing() {
    let sync = sync();
    sync.offer(&[log(), other(), items()]);
    assert_succeeds(sync.once(&[], input![global(5, &[log(), other(), items()])]));
    assert_eq!(sync.next_state(&[]), json!([global(5, &[log(), other()])["state"]]));

    // The source drops one stream, and learns to read another incrementally.
    let items = log().with("stream.name", "items");
    sync.offer(&[log(), items.clone()]);
    assert_eq!(sync.next_state(&[]), json!([global(5, &[log()])["state"]]));
    assert_succeeds(sync.once(&[], input![global(6, &[log(), items.clone(), other()])]));

    sync.offer(&[log(), items.clone(), other()]);
    assert_eq!(sync.next_state(&[]), json!([global(6, &[log(), items])["state"]]));
}

#[test]
fn one_stream_is_not_refreshed_from_a_state_that_has_no_entry_for_it() {
    for state in [legacy_state(5), global_state(5)] {
        let sync = sync();
        assert_succeeds(sync.once(&[], input![items().rows(0..2), state]));
        sync.offer(&[log(), log().with("stream.name", "items")]);
        assert_fails(sync.once(&[], input![items().rows(2..3)]), &["--full-refresh"]);
        assert_eq!(sync.stored("items"), [0, 1]);
    }
}

#[test]
fn a_refresh_whose_global_state_was_held_back_is_done_again() {
    let sync = sync();
    assert_succeeds(sync.once(&[], input![log().rows(0..1), global(1, &[log()])]));
    let output = input![log().rows(0..2), log().complete(), global(2, &[log()]), items().status("INCOMPLETE")];
    assert_fails(sync.once(&["--full-refresh"], output), &["`app.items`"]);
    assert_eq!(sync.next_state(&[]), Value::Null);
    assert_succeeds(sync.once(&[], input![log().rows(0..3), global(3, &[log()])]));
    assert_eq!(sync.stored("log"), [0, 1, 2]);
}
