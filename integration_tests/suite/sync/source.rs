//! Sources that fail, hang or update their config.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use super::prelude::*;

fn control(token: &str) -> Value {
    json!({"type": "CONTROL", "control": {"type": "CONNECTOR_CONFIG", "connectorConfig": {"config": {"token": token}}}})
}

#[test]
fn a_run_that_cannot_be_planned_names_the_cause_and_touches_nothing() {
    let error = r#"{"type":"TRACE","trace":{"type":"ERROR","error":{"message":"Wrong password."}}}"#;
    let cases: [(&[&str], &[&str], &[&str]); 6] = [
        (&[], &["no-such-source"], &["`no-such-source`", "PATH"]),
        (&[], &["/bin/echo"], &["no CATALOG", "1 line"]),
        (&[], &["/bin/sh", "-c", "echo Traceback >&2; exit 2"], &["Traceback", "discover", "code 2"]),
        (&[], &["/bin/sh", "-c", "echo \"$0\"", error], &["discover", "Wrong password"]),
        (&[], &["/bin/sh", "-c", "echo \"$0\"", r#"{"type":"CATALOG","catalog":{"streams":[]}}"#], &["no streams"]),
        (&["--streams", "log,itmes"], &["/bin/sh", "-c", "cat discovered.jsonl"], &["`itmes`", "`app.items`"]),
    ];
    let sync = sync();
    assert_succeeds(sync.once(&[], input![items().rows(0..1)]));
    let before = sync.versions();
    for (options, source, causes) in cases {
        assert_fails(sync.start_with(options, source).finish(), causes);
        assert_eq!(sync.versions(), before);
    }
}

#[test]
fn the_sources_files_lie_in_a_private_folder_that_goes_with_the_run() {
    let sync = sync();
    assert_succeeds(sync.start_script(&[], r#"[ "$3" = "{dir}/config.json" ] && ls -ld "{dir}" > listed"#).finish());
    let listed = fs::read_to_string(sync.path("listed")).unwrap();
    assert!(
        listed.starts_with("drwx------") && !fs::exists(listed.split_whitespace().last().unwrap()).unwrap(),
        "{listed}"
    );
}

#[test]
fn the_sources_warnings_and_errors_are_plain_lines_and_its_chatter_is_dropped() {
    let say = |level| json!({"type": "LOG", "log": {"level": level, "message": format!("at {level}")}});
    let outcome = sync().once(&[], input![say("INFO"), say("WARN"), say("ERROR")]);
    assert!(outcome.stderr.starts_with("source warning: at WARN\nsource error: at ERROR\nFinished"), "{outcome:?}");
}

#[test]
fn a_source_that_hangs_is_ended_and_confirms_nothing() {
    let cases: [(&[&str], &str, &str); 5] = [
        (&["--source-timeout", "2"], "trap 'exit 0' TERM; sleep 60 & wait", "--source-timeout"),
        (&["--source-timeout", "2"], "trap '' TERM; sleep 60", "--source-timeout"),
        (&[], "exec >&-; sleep 60", "still running"),
        (&[], "sleep 60 &", "still running"),
        (&[], "printf '{\"type\":\"REC'; kill -KILL $$", "signal 9"),
    ];
    concurrently(cases, |(options, script, cause)| {
        let sync = sync();
        assert_succeeds(sync.once(&[], input![items().rows(0..2)]));
        sync.save("output", input![log().rows(0..1), log().state(1), items().rows(5..6)]);
        assert_fails(sync.start_script(options, &format!("cat output; {script}")).finish(), &[cause]);
        assert_eq!((sync.stored("log"), sync.stored("items")), (vec![0], vec![0, 1]));
        assert_eq!(sync.next_state(&[]), json!([log().state(1)["state"]]));
    });
}

#[test]
fn a_signal_ends_the_source_saves_the_progress_and_frees_the_lease() {
    concurrently([(Signal::TERM, "''"), (Signal::INT, "'exit 0'")], |(signal, handler)| {
        let mut sync = sync();
        sync.destination.config["checkpoint_interval_seconds"] = json!(300);
        assert_succeeds(sync.once(&[], input![items().rows(0..2)]));
        sync.save("output", input![log().rows(0..1), log().state(1), items().rows(5..6), control("seen")]);
        let mut running =
            sync.start_script(&[], &format!("trap {handler} TERM; echo $$ > pid; cat output; sleep 60 & wait"));
        wait_until("the output is read", || fs::read_to_string(sync.path("source.json")).unwrap().contains("seen"));
        running.signal(signal);
        assert_fails(running.finish(), &["Stopping", "SIGTERM or SIGINT"]);
        let source =
            fs::read_to_string(sync.path("pid")).unwrap().trim().parse().ok().and_then(rustix::process::Pid::from_raw);
        assert!(rustix::process::test_kill_process(source.unwrap()).is_err());
        assert_eq!((sync.stored("items"), sync.next_state(&[])), (vec![0, 1], json!([log().state(1)["state"]])));
    });
}

#[test]
fn an_updated_config_is_saved_through_a_link_with_its_permissions_and_used_at_once() {
    let sync = sync();
    fs::rename(sync.path("source.json"), sync.path("real.json")).unwrap();
    fs::set_permissions(sync.path("real.json"), Permissions::from_mode(0o640)).unwrap();
    symlink("real.json", sync.path("source.json")).unwrap();
    let discovered = fs::read(sync.path("discovered.jsonl")).unwrap();
    sync.save("discovered.jsonl", [input![control("second")], discovered].concat());

    let mut run = sync.start(&[]);
    assert_eq!(run.given("config"), json!({"token": "second"}));
    let outcome = run
        .send(input![control("third-secret"), control("").with("control.connectorConfig.config", Value::Null)])
        .exit(1);
    assert!(!outcome.printed("third-secret"));
    assert_eq!(fs::read_to_string(sync.path("real.json")).unwrap().trim(), r#"{"token":"third-secret"}"#);
    assert_eq!(fs::metadata(sync.path("real.json")).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_config_that_is_updated_as_the_source_is_stopped_is_saved() {
    let sync = sync();
    sync.save("last-words", input![control("late")]);
    let script = "trap 'sleep 1; cat last-words; exit' TERM; echo stray; sleep 60 & wait";
    assert_fails(sync.start_script(&[], script).finish(), &["Line 1"]);
    assert_mentions(&fs::read_to_string(sync.path("source.json")).unwrap(), &["late"]);
}

#[test]
fn a_config_and_an_error_that_come_after_a_refused_line_are_not_lost() {
    let error = json!({"type": "TRACE", "trace": {"type": "ERROR", "error": {"message": "Wrong key."}}});
    // With many rows between them, the two lines are in different blocks.
    concurrently([0, 20_000], |rows| {
        let sync = sync();
        sync.save("output", input!["Logging in", log().rows(0..rows), control("second"), error]);
        assert_fails(sync.start_script(&[], "trap '' TERM; cat output").finish(), &["Line 1", "Wrong key."]);
        assert_mentions(&fs::read_to_string(sync.path("source.json")).unwrap(), &["second"]);
        assert_eq!(sync.stored("log"), [0; 0]);
    });
}

#[test]
fn a_config_that_cannot_be_saved_fails_the_run_after_its_rows_are_stored() {
    let sync = sync();
    let mut run = sync.start(&[]);
    run.wait_for_source();
    fs::remove_file(sync.path("source.json")).unwrap();
    let output = input![control("second"), log().rows(0..1), log().state(1), items().rows(0..1)];
    assert_fails(run.send(output).exit(0), &["source.json", "updated its config"]);
    assert_eq!((sync.stored("log"), sync.stored("items")), (vec![0], vec![0]));
    assert_eq!(sync.saved_state()["streams"][0]["state"]["stream_state"]["cursor"], 1);
}
