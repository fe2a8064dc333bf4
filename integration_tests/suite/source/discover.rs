//! The catalog, and where a schema comes from.

use super::prelude::*;

/// The first stream's columns, without the two about the file.
fn columns(source: &Source) -> Value {
    let properties = source.discover().remove(0).0["stream"]["json_schema"]["properties"].take();
    assert_eq!(properties["_ab_source_file_url"], json!({"type": "string"}));
    properties.without("_ab_source_file_url").without("_ab_source_file_last_modified")
}

fn names(source: &Source) -> Vec<String> {
    columns(source).as_object().unwrap().keys().cloned().collect()
}

/// Twelve files with a column each. The higher the number, the older the file.
fn with_twelve_files() -> Source {
    let source = source("csv");
    for number in 10..22 {
        source.put(&format!("in/{number}.csv"), format!("c{number}\nx\n"));
        source.age(&format!("in/{number}.csv"), number);
    }
    source
}

#[test]
fn a_stream_is_described_as_upstream_describes_it() {
    let stream = seeded(&["in/a.csv"]).set("primary_key", "id").discover().remove(0).0["stream"].take();
    let expected = json!({
        "name": "items", "supported_sync_modes": ["full_refresh", "incremental"], "source_defined_cursor": true,
        "default_cursor_field": ["_ab_source_file_last_modified"], "is_resumable": true, "is_file_based": false,
        "source_defined_primary_key": [["id"]],
    });
    assert_eq!(stream.without("json_schema"), expected);
}

#[test]
fn the_schema_comes_from_the_ten_newest_files_or_as_many_as_are_asked_for() {
    let source = with_twelve_files();
    assert_eq!(names(&source), (10..20).rev().map(|number| format!("c{number}")).collect::<Vec<_>>());
    assert_eq!(source.requested(Op::Get).len(), 10);
    assert_eq!(names(&source.set("recent_n_files_to_read_for_schema_discovery", 2)), ["c11", "c10"]);
}

#[test]
fn the_first_found_file_is_the_one_whose_name_sorts_first() {
    let source = with_twelve_files().set("use_first_found_file_for_schema_discovery", true);
    source.age("in/10.csv", 15);
    assert_eq!(names(&source), ["c10"]);
}

#[test]
fn the_types_of_several_files_widen() {
    let source = source("jsonl");
    source.put("in/a", r#"{"n": 1, "t": true, "only_null": null}"#);
    source.put("in/b", r#"{"n": 1.5, "t": "x", "list": [1]}"#);
    let types = columns(&source).as_object().unwrap().values().map(|column| column["type"].clone()).collect::<Value>();
    assert_eq!(types, json!([["null", "number"], ["null", "string"], ["null", "string"], ["null", "array"]]));
}

#[test]
fn an_input_schema_is_taken_as_it_is_and_no_file_is_read() {
    let given = r#"{"a": "INTEGER", "b": "float", "c": "date", "d": "timestamp", "e": "timestamp_with_timezone"}"#;
    let source = seeded(&["in/a.csv"]).set("input_schema", given);
    let timestamp =
        |zone| json!({"type": "string", "format": "date-time", "airbyte_type": format!("timestamp_{zone}_timezone")});
    let expected = json!({
        "a": {"type": "integer"}, "b": {"type": "number"}, "c": {"type": "string", "format": "date"},
        "d": timestamp("without"), "e": timestamp("with"),
    });
    assert_eq!(columns(&source), expected);
    assert_eq!(source.requested(Op::Get), NONE);
}

#[test]
fn a_schemaless_stream_and_one_that_had_no_files_wrap_each_row() {
    for source in [seeded(&["in/a.csv"]).set("schemaless", true), source("csv")] {
        assert_eq!(columns(&source), json!({"data": {"type": "object"}}));
        let catalog = source.discover();
        source.seed(&["in/a.csv"]);
        assert_eq!(source.read_with(&catalog, &[]).rows(), [json!({"data": {"id": "in/a.csv"}})]);
    }
}

#[test]
fn a_file_that_cannot_be_parsed_is_left_out_with_a_warning_unless_all_are() {
    let source = source("jsonl");
    source.put("in/bad.jsonl", &b"\xff\xfe\x00"[..]);
    assert_mentions(&source.run(&["discover"]).failed(CONFIG_ERROR), &["in/bad.jsonl"]);
    source.put("in/good.jsonl", r#"{"id": 1}"#);
    assert_eq!(names(&source), ["id"]);
    source.run(&["discover"]).warning_about("in/bad.jsonl");
}

#[test]
fn a_file_that_is_replaced_meanwhile_does_not_narrow_the_schema() {
    let source = seeded(&["in/a.csv", "in/b.csv"]);
    replace_at(&source, Op::Get, 1, "in/b.csv", "id,more\n1,2\n");
    assert_mentions(&source.run(&["discover"]).failed(TRANSIENT_ERROR), &["in/b.csv"]);
}

#[test]
fn only_the_start_of_a_large_file_is_downloaded() {
    let source = source("csv");
    source.put("in/a.csv", large_csv().0.repeat(4));
    assert_eq!(names(&source), ["id", "note"]);
    assert!(source.requested(Op::Get).len() <= 2);
}

#[test]
fn every_shard_discovers_the_same_schema() {
    let mut source = with_twelve_files();
    let whole = columns(&source);
    for index in 0..3 {
        source = source.with("shard_count", 3).with("shard_index", index);
        assert_eq!(columns(&source), whole);
    }
}
