//! The forms of input that are accepted, and those that fail the run.

use super::prelude::*;

#[test]
fn input_saved_on_windows_is_accepted() {
    let users = stream("users");
    let [first, second] = &users.rows(0..2)[..] else { unreachable!() };
    let text = format!("\u{feff}{first}\r\n\r\n \t\r\n{second}\r\n{}", users.complete());
    for (format, _) in every_format() {
        let out = destination(format);
        out.write(&[&users], text.clone().into_bytes()).succeeded();
        assert_eq!(out.ids(), [0, 1]);
    }
}

#[test]
fn any_key_order_spacing_and_escaping_is_accepted() {
    let users = stream("users");
    let lines = input![
        r#"{"record":{"data":{"id":0},"emitted_at":1,"namespace":"app","stream":"users"},"type":"RECORD"}"#,
        "\t{ \"type\" : \"RECORD\" , \"record\" : { \"stream\" : \"users\" , \"data\" : {\r\"id\" :\t1 } } } ",
        r#"{"t\u0079pe":"RECORD","record":{"stream":"\u0075sers","namespace":"app","data":{"\u0069d":2}}}"#,
        r#"{"log":null,"state":null,"type":"RECORD","record":{"stream":"users","meta":null,"data":{"id":3},"file_reference":null}}"#,
        r#"{"new":{"type":"STATE"},"type":"RECORD","record":{"new":[{"data":1}],"stream":"users","data":{"id":4,"stream":"x"}}}"#,
        users.complete(),
    ];
    for (format, _) in every_format() {
        let out = destination(format);
        out.write(&[&users], lines.clone()).succeeded();
        assert_eq!(out.ids(), range(0..5));
    }
}

#[test]
fn a_line_that_arrives_in_pieces_is_one_message() {
    let (out, users) = (destination(jsonl()), stream("users"));
    let mut run = out.start(&[&users]);
    let lines = [b"\xef\xbb\xbf".to_vec(), input![users.record(json!({"id": 0, "note": "🦀🦀"})), users.complete()]];
    for piece in lines.concat().chunks(2) {
        run.send_and_wait(piece.to_vec());
    }
    run.finish().succeeded();
    assert_eq!(read::column(&out.rows()[0], "note"), "🦀🦀");
}

#[test]
fn messages_that_are_not_for_a_destination_are_skipped() {
    let (out, users) = (destination(jsonl()), stream("users"));
    let others = vec![
        json!({"type": "LOG", "log": {"level": "INFO", "message": "from the source"}}),
        json!({"type": "CONTROL", "control": {"type": "CONNECTOR_CONFIG"}}),
        json!({"type": "TRACE", "trace": {"type": "ESTIMATE", "estimate": {"name": "users"}}}),
        json!({"type": "NOT_INVENTED_YET", "record": {"stream": "users", "data": {"id": 9}}}),
        users.status("STARTED"),
        users.status("RUNNING"),
    ];
    assert!(!out.sync(&users, vec![others, users.rows(0..1)]).printed("from the source"));
    assert_eq!(out.ids(), [0]);
}

#[test]
fn null_empty_and_missing_namespaces_are_the_same() {
    let [null, empty] = [Value::Null, json!("")].map(|namespace| stream("users").namespace(namespace));
    let records = input![null.rows(0..1), empty.rows(1..2), null.record(json!({"id": 2})).without("record.namespace")];
    let in_app = stream("users");
    for (listed, other) in [(&null, &empty), (&empty, &null)] {
        let out = destination(jsonl());
        let ending = input![other.state(1), other.complete(), in_app.complete()];
        assert_eq!(out.write(&[&in_app, listed], [records.clone(), ending].concat()).succeeded().cursors(), [1]);
        assert_eq!(out.ids_under("out/users/"), [0, 1, 2]);
    }
}

#[test]
fn a_missing_namespace_is_filled_in_only_when_one_stream_has_the_name() {
    let (users, bare) = (stream("users"), stream("users").namespace(Value::Null));
    let (out, lines) = (destination(jsonl()), input![bare.rows(0..1), bare.complete()]);
    out.write(&[&users], lines.clone()).succeeded();
    assert_eq!(out.ids_under("out/app/users/"), [0]);
    out.write(&[&users, &users.clone().namespace("other")], lines).failed(SYSTEM_ERROR);
}

#[test]
fn emitted_at_may_be_in_another_unit_or_missing() {
    let (out, users) = (destination(parquet()), stream("users"));
    let at = |time: Value| users.record(json!({})).with("record.emitted_at", time);
    let before = chrono::Utc::now().timestamp_millis();
    let times = [
        json!(99_999_999_999_i64),
        json!(100_000_000_000_i64),
        json!(1.75e12),
        json!(1.75e15),
        json!(1.75e18),
        Value::Null,
    ];
    out.sync(&users, vec![times.map(at).to_vec(), vec![at(Value::Null).without("record.emitted_at")]]);
    let stored: Vec<_> = out.rows().iter().map(|row| row["_airbyte_extracted_at"].as_i64().unwrap()).collect();
    assert_eq!(stored[..2], [99_999_999_999_000, 100_000_000_000]);
    assert_eq!(stored[2..5], [1_750_000_000_000; 3]);
    assert!(stored[5..].iter().all(|time| (before..=chrono::Utc::now().timestamp_millis()).contains(time)));
}

#[test]
fn pyairbytes_global_state_is_echoed_under_its_own_key() {
    let global = global_state(1)["state"]["global"].take();
    let state = json!({"type": "GLOBAL", "stream": null, "global_": global, "data": null, "sourceStats": null});
    let users = stream("users").with_constant_ids();
    // PyAirbyte can write this key twice.
    let state = state.to_string().replacen('{', r#"{"global_":null,"#, 1);
    let message = format!(r#"{{"type":"STATE","record":null,"state":{state}}}"#);
    let outcome = destination(jsonl()).write(&[&users], input![users.rows(0..2), message, users.complete()]);
    let echoed = outcome.succeeded().states().remove(0);
    assert_eq!((&echoed["global_"], &echoed["destinationStats"]["recordCount"]), (&global, &json!(2.0)));
}

#[test]
fn only_pyairbytes_lower_cased_keys_fill_absent_columns() {
    let text = json!({"type": "string"});
    let users = stream("users").columns(json!({"FirstName": text, "2nd-Name": text, "City": text}));
    let data = json!({"firstname": "a", "_2nd_name": "b", "City": "c", "city": "not this", "_airbyte_raw_id": "x"});
    for format in [avro(), parquet(), flat(csv())] {
        let columns = |users: &Stream| {
            let out = destination(format.clone());
            let outcome = out.sync(users, users.record(data.clone()));
            let cells =
                out.rows()[0].as_object().unwrap().values().skip(4).filter_map(Value::as_str).collect::<String>();
            (cells, outcome.printed("_airbyte_raw_id"))
        };
        assert_eq!(columns(&users.clone().with_constant_ids()), ("abc".into(), false));
        assert_eq!(columns(&users), ("c".into(), true));
    }
}

fn nested(depth: usize) -> String {
    format!(r#"{{"id":0,"note":{}{}}}"#, "[".repeat(depth), "]".repeat(depth))
}

#[test]
fn a_bad_line_is_named_by_number_and_nothing_after_it_counts() {
    let users = stream("users");
    let with_data = |data| users.raw_record(data).into_bytes();
    let mut not_utf8 = with_data(r#"{"note":"private?"}"#);
    *not_utf8.iter_mut().find(|byte| **byte == b'?').unwrap() = 0xe9;
    let bad_lines = [
        b"private text".to_vec(),
        br#"["private"]"#.to_vec(),
        [with_data("{}"), b" private".to_vec()].concat(),
        br#"{"type":"RECORD","private":1}"#.to_vec(),
        not_utf8,
        with_data(r#""private""#),
        with_data("null"),
        with_data(r#"{"note":"private",}"#),
        with_data(r#"{"note":"private\x"}"#),
        with_data("{\"note\":\"private\ttab\"}"),
        with_data(r#"{"undeclared":[01],"note":"private"}"#),
        with_data(r#"{"undeclared":{"a":tru},"note":"private"}"#),
        with_data(r#"{"id":nan,"note":"private"}"#),
        with_data(&nested(100_000)),
        stream("unlisted").record(json!({"note": "private"})).to_string().into_bytes(),
    ];
    let before = input![users.rows(0..3), users.state(1), "\n".repeat(408)];
    let after = input!["", users.rows(3..5), users.state(2), users.complete()];
    concurrently([jsonl(), flat(jsonl()), flat(csv()), avro(), parquet()], |format| {
        for line in &bad_lines {
            let out = destination(format.clone());
            let outcome = out.write(&[&users], [&before[..], line, &after].concat());
            assert_eq!(outcome.cursors(), [1], "{format}: {:.200}", String::from_utf8_lossy(line));
            assert_mentions(&outcome.failed(SYSTEM_ERROR), &["414"]);
            assert!(!outcome.printed("private"));
            assert_eq!(out.ids(), [0, 1, 2]);
        }
    });
}

#[test]
fn line_numbers_hold_deep_into_the_input() {
    let (out, users) = (destination(jsonl()), stream("users"));
    let outcome = out.write(&[&users], input![users.heavy_rows(0..77), "\n".repeat(699), "oops", "oops again"]);
    assert_mentions(&outcome.failed(SYSTEM_ERROR), &["778"]);
}

#[test]
fn a_record_after_complete_fails_the_run() {
    let (out, users) = (destination(jsonl()), stream("users"));
    let outcome = out.write(&[&users], input![users.rows(0..55), users.complete(), users.rows(55..56)]);
    assert_mentions(&outcome.failed(SYSTEM_ERROR), &["57", "users", "COMPLETE"]);
    assert!(!out.ids().contains(&55));
}

#[test]
fn nesting_is_taken_up_to_the_limit_which_a_refusal_names() {
    let users = stream("users");
    for (format, _) in every_format() {
        let out = destination(format);
        out.sync(&users, users.raw_record(&nested(250)));
        assert_eq!(out.gcs.keys().len(), 1);
        assert_mentions(&out.write(&[&users], input![users.raw_record(&nested(257))]).failed(SYSTEM_ERROR), &["256"]);
    }
}

#[test]
fn a_record_far_larger_than_an_object_is_stored_whole() {
    let (users, note) = (stream("users"), "n".repeat(6 * MIB));
    let huge = users.raw_record(&format!(r#"{{"id":1,"note":"{note}"}}"#));
    concurrently([flat(csv()), avro(), parquet()], |format| {
        let out = destination(format).with("max_object_size_mb", 1);
        out.write(&[&users], input![users.rows(0..1), huge, users.rows(2..3), users.complete()]).succeeded();
        let rows = out.rows();
        assert!(rows.len() == 3 && rows[1]["note"] == note);
    });
}

#[test]
fn a_line_over_the_limit_is_refused_before_it_ends() {
    let (out, users) = (destination(jsonl()), stream("users"));
    let run = out.start(&[&users]);
    run.send(input![users.rows(0..1), users.state(1)]);
    run.send(br#"{"type":"RECORD","record":{"stream":"users","data":{"note":""#.to_vec());
    run.send(vec![b'x'; 270 * MIB]);
    let outcome = run.wait();
    assert_mentions(&outcome.failed(SYSTEM_ERROR), &["256 MiB", "3"]);
    assert_eq!(outcome.cursors(), [1]);
}

#[test]
fn a_null_in_the_sources_changes_is_no_reason_to_refuse_a_record() {
    let (out, users) = (destination(jsonl()), stream("users"));
    let changes = json!([{"field": null, "change": "NULLED", "reason": "why"}]);
    let record = users.record(json!({"id": 1})).with("record.meta", json!({"changes": changes}));
    out.write(&[&users], input![record, users.complete()]).succeeded();
    assert_eq!(out.rows()[0]["_airbyte_meta"]["changes"], json!([{"field": "", "change": "NULLED", "reason": "why"}]));
}

#[test]
fn lines_of_an_unknown_type_are_counted_in_a_warning() {
    let (out, users) = (destination(jsonl()), stream("users"));
    let outcome = out.write(&[&users], input![json!({"type": "kettle"}), json!({"type": "LOG"}), users.complete()]);
    assert_mentions(&outcome.succeeded().warning_about("RECORD"), &["1 line"]);
    assert!(!outcome.printed("kettle"));
}
