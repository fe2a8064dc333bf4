use super::prelude::*;
use crate::support::sockets::{covering, in_partition};

#[test]
fn the_cursor_decides_then_the_time_of_emission_then_the_order_of_arrival_across_blocks_and_partitions() {
    let tables = tables().with("stream_overrides", json!([{"stream": "items", "partition_by": ["bucket(3, part)"]}]));
    let stream = deduplicated(items().with("stream.json_schema.properties.part", json!({"type": "integer"})));
    let padding = "x".repeat(2000);
    let tied: Vec<_> = (0..4000)
        .map(|part| stream.record(json!({"id": 3 + part % 2, "v": 1, "part": part, "note": padding})))
        .collect();
    let early = |part: u8| {
        stream.record(json!({"id": 2, "part": part})).with("record.emitted_at", EMITTED_AT - i64::from(part))
    };
    let by_cursor = [(9, 1), (10, 2), (-1, 3)].map(|(v, part)| stream.record(json!({"id": 1, "v": v, "part": part})));
    tables.sync(&stream, [by_cursor.into(), vec![early(1), early(2)], tied].concat());
    assert_eq!(tables.select(&["id", "part"]), json!([[1, 2], [2, 1], [3, 3998], [4, 3999]]));
}

#[test]
fn a_cursor_is_compared_by_the_catalogs_type_even_in_a_column_of_text() {
    let tables = tables();
    tables.put(
        &deduplicated(items().with("stream.json_schema.properties.v.type", "string")),
        json!([{"id": 1, "v": "9"}]),
    );
    tables.put(&deduplicated(items()), json!([{"id": 1, "v": 10}, {"id": 1, "v": 8}]));
    assert_eq!(tables.select(&["v"]), json!(["10"]));
}

#[test]
fn a_delete_counts_even_if_its_time_is_invalid_or_not_selected() {
    let path = "stream.json_schema.properties._ab_cdc_deleted_at";
    for stream in [items().with(path, json!({"type": "string", "format": "date-time"})), items().without(path)] {
        let (tables, stream) = (tables(), deduplicated(stream));
        tables.put(&stream, json!([{"id": 1, "v": 1}, {"id": 2, "v": 1, "_ab_cdc_deleted_at": null}]));
        tables.put(&stream, json!([{"id": 1, "v": 2, "_ab_cdc_deleted_at": "now"}]));
        assert_eq!((tables.select(&["id"]), tables.leftovers()), (json!([2]), vec![]));
    }
}

#[test]
fn under_a_log_cursor_a_run_beats_earlier_runs_but_competes_with_its_own_commits() {
    let stream = deduplicated(items().with("stream.json_schema.properties._ab_cdc_lsn", json!({"type": "number"})));
    let (tables, stream) =
        (tables().with("checkpoint_interval_seconds", 1), stream.with("cursor_field", json!(["_ab_cdc_lsn"])));
    tables.put(&stream, json!([{"id": 1, "_ab_cdc_lsn": 900, "v": 0}]));
    let mut run = tables.start(&[&stream]);
    run.send(input![stream.record(json!({"id": 1, "_ab_cdc_lsn": 5, "v": 1})), stream.state(1)]);
    run.wait_for_states(1);
    run.send(input![stream.record(json!({"id": 1, "_ab_cdc_lsn": 4, "v": 2})), stream.complete()]);
    run.finish().succeeded();
    assert_eq!(tables.select(&["v"]), json!([1]));
}

#[test]
fn an_appended_log_of_changes_becomes_its_current_state() {
    let tables = tables();
    tables.put(&deduplicated(items()), json!([{"id": 1, "v": 1}, {"id": 2, "v": 1}]));
    tables.put(&items(), json!([{"id": 1, "v": 3}, {"id": 1, "v": 2}, {"id": 2, "v": 2, "_ab_cdc_deleted_at": "now"}]));
    tables.put(&deduplicated(items()), json!([]));
    assert_eq!(tables.select(&["id", "v"]), json!([[1, 3]]));
}

#[test]
fn a_key_or_cursor_that_its_column_cannot_hold_is_refused_without_being_quoted() {
    let nested = items()
        .with("stream.json_schema.properties.o", json!({"type": "object", "properties": {"k": {"type": "integer"}}}));
    let nested = deduplicated(nested).with("primary_key", json!([["id"], ["o", "k"]]));
    for (row, field) in
        [(json!({"id": "secret"}), "`id`"), (json!({"v": "secret"}), "`v`"), (json!({"o": "secret"}), "`o.k`")]
    {
        let outcome = tables().write(&[&nested], input![nested.record(row), nested.complete()]);
        assert_mentions(&outcome.failed(CONFIG_ERROR), &["Line 1", field, "column_types"]);
        assert!(!outcome.printed("secret"));
    }
    let lacking = deduplicated(items()).with("primary_key", json!([["sku"]]));
    assert_mentions(&tables().write(&[&lacking], Vec::new()).failed(CONFIG_ERROR), &["sku"]);
}

#[test]
fn a_change_of_type_that_would_merge_stored_keys_is_refused() {
    let (tables, stream) = (tables(), deduplicated(items().with("stream.json_schema.properties.id.type", "string")));
    tables.put(&stream, json!([{"id": "7"}, {"id": "7.0"}]));
    let tables = tables
        .with("stream_overrides", json!([{"stream": "items", "column_types": [{"column": "id", "type": "double"}]}]));
    assert_mentions(&tables.write(&[&stream], input![stream.complete()]).failed(CONFIG_ERROR), &["`id`"]);
    assert_eq!((tables.select(&["id"]), tables.leftovers()), (json!(["7", "7.0"]), vec![]));
}

fn with_type(field: &str, schema: Value) -> Stream {
    items().with(&format!("stream.json_schema.properties.{field}"), schema)
}

#[test]
fn a_key_or_cursor_becomes_text_only_if_it_has_one_spelling() {
    let (moment, number) = (json!({"type": "string", "format": "date-time"}), json!({"type": "number"}));
    let cases = [
        ("id", moment.clone(), json!("2024-03-05T12:00:00.000000Z"), true),
        ("id", number, json!(7.0), true),
        ("v", moment, json!("2024-03-05 10:00:00"), true),
        ("id", json!({"type": "integer"}), json!(7), false),
    ];
    crate::support::concurrently(cases, |(field, schema, value, is_refused)| {
        let (tables, row) = (tables(), json!({"id": 1, "v": 1}).with(field, value));
        tables.put(&deduplicated(with_type(field, schema)), json!([row]));
        let text = deduplicated(with_type(field, json!({"type": "string"})));
        let outcome = tables.write(&[&text], input![text.record(row), text.complete()]);
        match is_refused {
            true => assert_mentions(&outcome.failed(CONFIG_ERROR), &[&format!("`{field}`"), "column_types"]),
            false => drop(outcome.succeeded()),
        }
        assert_eq!(tables.table().rows().len(), 1);
    });
}

#[test]
fn a_decimal_key_still_matches_once_the_catalog_calls_it_an_integer() {
    let tables = tables().with("number_type", "decimal(38,9)");
    tables.put(&deduplicated(with_type("id", json!({"type": "number"}))), json!([{"id": 7, "v": 1}]));
    tables.put(&deduplicated(items()), json!([{"id": 7, "v": 2}]));
    assert_eq!(tables.select(&["v"]), json!([2]));
}

#[test]
fn the_numbers_of_a_union_cursor_are_compared_by_their_value() {
    for other in ["number", "string"] {
        let (tables, stream) = (tables(), deduplicated(with_type("v", json!({"type": ["integer", other]}))));
        tables.put(&stream, json!([{"id": 1, "v": 9, "note": "old"}]));
        tables.put(&stream, json!([{"id": 1, "v": 10, "note": "new"}, {"id": 1, "v": 8, "note": "late"}]));
        assert_eq!(tables.select(&["note"]), json!(["new"]));
    }
}

#[test]
fn a_cursor_that_the_catalogs_type_cannot_hold_is_refused_even_in_a_column_of_text() {
    let (tables, stream) = (tables(), deduplicated(items()));
    tables.put(&deduplicated(with_type("v", json!({"type": "string"}))), json!([{"id": 1, "v": "5"}]));
    let outcome = tables.write(&[&stream], input![stream.record(json!({"id": 1, "v": 1e20})), stream.complete()]);
    assert_mentions(&outcome.failed(CONFIG_ERROR), &["`v`", "column_types"]);
}

#[test]
fn appended_rows_never_merge_for_a_key_that_they_hold_inexactly_or_not_at_all() {
    let (number, without_id) =
        (with_type("id", json!({"type": "number"})), items().without("stream.json_schema.properties.id"));
    let cases = [
        (number.clone(), number, json!([{"id": 9007199254740992_u64}, {"id": 9007199254740993_u64}])),
        (items(), items(), json!([{"id": "A1"}, {"id": "A2"}])),
        (items(), without_id, json!([{"v": 1}, {"v": 2}])),
    ];
    crate::support::concurrently(cases, |(keyed, appended, rows)| {
        let (tables, keyed) = (tables(), deduplicated(keyed));
        tables.put(&keyed, json!([{"id": 1}]));
        tables.put(&appended, rows);
        assert_mentions(&tables.write(&[&keyed], input![keyed.complete()]).failed(CONFIG_ERROR), &["`id`", "efresh"]);
        assert_eq!(tables.table().rows().len(), 3);
    });
}

#[test]
fn a_merge_reads_only_the_files_that_may_hold_its_keys() {
    let (tables, stream) = (tables(), deduplicated(items()));
    let mut files = Vec::new();
    for first in [0, 100, 200] {
        tables.sync(&stream, stream.rows(first..first + 50));
        let paths = tables.table().live_files().into_iter().map(|file| file["file_path"].as_str().unwrap().to_owned());
        files.extend(paths.filter(|path| !files.contains(path)).collect::<Vec<_>>());
    }
    let before = tables.gcs.calls().len();
    tables.put(&stream, json!([{"id": 5, "v": 1}, {"id": 205, "v": 1}]));
    let was_read =
        |path: &String| tables.gcs.calls()[before..].iter().any(|call| call.op == Op::Get && path.ends_with(&call.key));
    assert_eq!(files.iter().map(was_read).collect::<Vec<_>>(), [true, false, true]);
    assert_eq!(tables.table().rows().len(), 150);
}

#[test]
fn a_value_that_postgres_left_out_gets_one_warning() {
    let rows =
        json!([{"id": 1, "note": "__debezium_unavailable_value"}, {"id": 2, "note": "__debezium_unavailable_value"}]);
    tables().put(&deduplicated(items()), rows).warning_about("REPLICA IDENTITY FULL");
}

#[test]
fn records_on_several_sockets_compete_whatever_their_order() {
    let (tables, stream) = (tables().with_sockets(2), deduplicated(items()));
    let feeds = [tables.listen(0), tables.listen(1)];
    let run = tables.start(&[&stream]);
    let newer = vec![
        stream.record(json!({"id": 1, "v": 2})),
        stream.record(json!({"id": 2, "v": 2, "_ab_cdc_deleted_at": "now"})),
    ];
    let older = vec![stream.record(json!({"id": 1, "v": 1})), stream.record(json!({"id": 2, "v": 1}))];
    feeds[0].send(input![in_partition("p", newer), covering(stream.state(1), 1, "p", 4), stream.complete()]);
    feeds[1].send(input![in_partition("p", older), stream.complete()]);
    drop(feeds);
    assert_eq!(run.finish().succeeded().cursors(), [1]);
    assert_eq!(tables.select(&["id", "v"]), json!([[1, 2]]));
}
