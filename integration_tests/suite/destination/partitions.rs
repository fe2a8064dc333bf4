//! `${FIELD:...}` in paths.

use super::prelude::*;

fn partitioned(format: Value, folder: &str) -> Destination {
    destination(format).with("gcs_path_format", format!("${{STREAM_NAME}}/{folder}/"))
}

fn events() -> Stream {
    stream("events").columns(json!({"id": {"type": "integer"}, "key": {"type": "string"}}))
}

/// Asserts that a record with each JSON text as its `key` lands in the folder beside it.
#[track_caller]
fn assert_folders(template: &str, cases: &[(&str, &str)]) {
    let record = |(id, (key, _)): (usize, &(&str, &str))| events().raw_record(&format!(r#"{{"id":{id},"key":{key}}}"#));
    for format in [jsonl(), parquet()] {
        let out = partitioned(format, template);
        out.sync(&events(), cases.iter().enumerate().map(record).collect::<Vec<_>>());
        for (id, (key, folder)) in (0..).zip(cases) {
            assert!(out.ids_under(&format!("out/events/{folder}/0.")).contains(&id), "{key}: {:?}", out.gcs.keys());
        }
    }
}

#[test]
fn a_value_becomes_one_harmless_path_segment() {
    assert_folders(
        "${FIELD:key}",
        &[
            (r#""São Paulo""#, "São Paulo"),
            (r#""\u00e9\t""#, "é%09"),
            (r#""a/b%#[]*?""#, "a%2Fb%25%23%5B%5D%2A%3F"),
            (r#"".""#, "_"),
            (r#""..""#, "__"),
            (r#""${YEAR}""#, "$%7BYEAR}"),
            (r#""a\\b=c:\"'^""#, "a%5Cb%3Dc%3A%22%27%5E"),
            ("12", "12"),
            ("true", "true"),
            ("null", "__HIVE_DEFAULT_PARTITION__"),
            (r#""""#, "__HIVE_DEFAULT_PARTITION__"),
        ],
    );
}

#[test]
fn dates_and_timestamps_are_formatted_in_utc() {
    assert_folders(
        "day=${FIELD:key:%Y-%m-%d}/hour=${FIELD:key:%H}",
        &[
            (r#""2025-06-30""#, "day=2025-06-30/hour=00"),
            (r#""2025-06-30T22:15:00-04:00""#, "day=2025-07-01/hour=02"),
            (r#""2025-06-30 09:00:00.25""#, "day=2025-06-30/hour=09"),
            ("1751321700", "day=2025-06-30/hour=22"),
            ("1751321700000", "day=2025-06-30/hour=22"),
            ("-0.5", "day=1969-12-31/hour=23"),
            ("1751321700000000", "day=__HIVE_DEFAULT_PARTITION__/hour=__HIVE_DEFAULT_PARTITION__"),
            (r#""2025-06-31""#, "day=__HIVE_DEFAULT_PARTITION__/hour=__HIVE_DEFAULT_PARTITION__"),
        ],
    );
}

#[test]
fn each_partition_gets_one_object_with_its_rows_in_order_and_its_column_kept() {
    for (format, extension) in every_format() {
        let out = partitioned(format, "k=${FIELD:key}");
        let records: Vec<_> =
            (0..90).map(|id| events().record(json!({"key": format!("p{}", id % 3), "id": id}))).collect();
        out.sync(&events(), records);
        assert_eq!(out.gcs.keys(), [0, 1, 2].map(|partition| format!("out/events/k=p{partition}/0{extension}")));
        assert_eq!(out.ids_under("out/events/k=p1/"), (1..90).step_by(3).collect::<Vec<_>>());
        assert!(out.rows_under("out/events/k=p1/").iter().all(|row| read::column(row, "key") == "p1"));
    }
}

#[test]
fn a_bare_name_means_a_top_level_field() {
    let out = partitioned(jsonl(), "${FIELD:key}");
    out.sync(&events(), events().record(json!({"inner": {"key": "nested"}})));
    assert_eq!(out.gcs.keys(), ["out/events/__HIVE_DEFAULT_PARTITION__/0.jsonl"]);
}

#[test]
fn a_path_with_dots_reaches_a_nested_field_in_every_format() {
    let events =
        stream("events").columns(json!({"user": {"type": "object", "properties": {"login": {"type": "string"}}}}));
    let data =
        [json!({"user": {"login": "ann"}}), json!({"user.login": "bob", "user": {"login": "x"}}), json!({"user": 1})];
    for (format, extension) in every_format() {
        let out = partitioned(format, "${FIELD:user.login}");
        out.sync(&events, data.iter().map(|data| events.record(data.clone())).collect::<Vec<_>>());
        assert_eq!(
            out.gcs.keys(),
            ["__HIVE_DEFAULT_PARTITION__", "ann", "bob"].map(|name| format!("out/events/{name}/0{extension}"))
        );
    }
}

#[test]
fn the_time_of_extraction_can_be_the_partition() {
    let out = partitioned(parquet(), "${FIELD:_airbyte_extracted_at:%Y-%m-%d}");
    let record =
        json!({"type": "RECORD", "record": {"stream": "events", "emitted_at": 1_751_321_700_000_i64, "data": {}}});
    assert!(!out.sync(&events(), record.to_string()).printed("WARN"));
    assert_eq!(out.gcs.keys(), ["out/events/2025-06-30/0.parquet"]);
}

#[test]
fn one_warning_counts_the_values_that_are_no_date() {
    let records =
        [json!("private"), json!(true), json!(""), Value::Null].map(|key| events().record(json!({"key": key})));
    let outcome = partitioned(jsonl(), "${FIELD:key:%Y}/${FIELD:key:%m}").sync(&events(), records.to_vec());
    assert_mentions(&outcome.warning_about("default partition"), &["`key`", "2 values"]);
    assert!(!outcome.printed("private"));
}

#[test]
fn long_values_keep_the_folder_within_512_bytes_and_stay_apart() {
    let out = partitioned(jsonl(), "${FIELD:key}/${FIELD:key}");
    let keys = ["", "a", "aa"].map(|start| format!("{start}{}", "=".repeat(400)));
    let records = keys.iter().flat_map(|key| [1, 2].map(|end| events().record(json!({"key": format!("{key}{end}")}))));
    out.sync(&events(), records.collect::<Vec<_>>());
    assert_eq!(out.gcs.keys().len(), 6);
    for key in out.gcs.keys() {
        assert!(key.len() <= 512 + "0.jsonl".len(), "{key}");
        assert_matches(&key, "out/events/(a*(%3D)+~[0-9a-f]{16}/){2}0.jsonl");
    }
}

#[test]
fn an_overwrite_clears_partitions_that_an_earlier_version_escaped_less_or_cut_later() {
    let out = partitioned(jsonl(), "k=${FIELD:key}");
    for old in [r"a\b=c:'".to_owned(), "x".repeat(800)] {
        out.gcs.put(
            &format!("out/events/k={old}/0.jsonl"),
            "",
            &[("ab-generation-id", "7"), ("ab-stream", &stream_tag("app", "events"))],
        );
    }
    out.sync(&events().ids(8, 8, 32), events().record(json!({"key": "a=b"})));
    assert_eq!(out.gcs.keys(), ["out/events/k=a%3Db/0.jsonl"]);
}

#[test]
fn values_that_render_alike_lose_no_row() {
    let out = partitioned(jsonl(), "${FIELD:key}");
    let keys = [json!("_"), json!("."), json!(1), json!("1")];
    out.sync(&events(), (0..4).map(|id| events().record(json!({"id": id, "key": keys[id]}))).collect::<Vec<_>>());
    assert_eq!((out.ids_under("out/events/_/").len(), out.ids_under("out/events/1/").len()), (2, 2));
}

#[test]
fn more_partitions_than_may_be_open_lose_no_row() {
    let out = partitioned(jsonl(), "${FIELD:key}");
    let records: Vec<_> = (0..1150).map(|id| events().record(json!({"id": id, "key": id % 1100}))).collect();
    assert_eq!(out.sync(&events(), vec![records, vec![events().state(1)]]).cursors(), [1]);
    let mut ids = out.ids();
    ids.sort_unstable();
    assert_eq!(ids, range(0..1150));
}

#[test]
fn appends_go_on_numbering_within_each_partition() {
    let out = partitioned(jsonl(), "${FIELD:key}");
    let records = |keys: [&str; 2]| keys.map(|key| events().record(json!({"key": key}))).to_vec();
    out.sync(&events(), records(["a", "b"]));
    out.sync(&events(), records(["b", "c"]));
    assert_eq!(out.gcs.keys(), ["a/0", "b/0", "b/1", "c/0"].map(|name| format!("out/events/{name}.jsonl")));
}

#[test]
fn an_overwrite_clears_partitions_that_it_no_longer_writes() {
    let out = partitioned(jsonl(), "k=${FIELD:key}");
    let first: Vec<_> = [json!("a/é"), json!("b"), Value::Null].map(|key| events().record(json!({"key": key}))).into();
    out.sync(&events(), first);
    out.gcs.put("out/events/k=b/deeper/0.jsonl", "", &[]);
    out.sync(&events().ids(8, 8, 32), events().record(json!({"key": "c"})));
    assert_eq!(out.gcs.keys(), ["out/events/k=b/deeper/0.jsonl", "out/events/k=c/0.jsonl"]);
}

#[test]
fn a_bad_date_format_is_a_config_error() {
    assert_mentions(&partitioned(jsonl(), "${FIELD:key:%Q}").check().not_connected(), &["%Q"]);
}

#[test]
fn a_field_that_is_undeclared_or_repeated_parts_rows_alike_in_every_format() {
    let users = stream("users");
    for (format, _) in every_format().into_iter().chain([(flat(csv()), "")]) {
        let out = destination(format).with("gcs_path_format", "${FIELD:id}/${FIELD:extra}/");
        let outcome = out
            .write(&[&users], input![users.raw_record(r#"{"extra":"a","id":1,"extra":"b","id":2}"#), users.complete()]);
        assert_mentions(&outcome.succeeded().warning_about("partitioned"), &["extra"]);
        assert!(out.only_object().0.contains("/2/b/"));
    }
}
