use super::prelude::*;

fn with_column(schema: Value) -> Stream {
    stream("items").columns(json!({"id": {"type": "integer"}, "c": schema}))
}

fn of_type(name: &str) -> Value {
    match name {
        "date" | "date-time" | "time" => json!({"type": "string", "format": name}),
        "object" => json!({"type": "object", "properties": {"a b": {"type": "integer"}}}),
        "array" => json!({"type": "array", "items": {"type": "number"}}),
        _ => json!({"type": name}),
    }
}

#[test]
fn a_changed_column_takes_the_narrowest_type_that_holds_old_and_new_values() {
    let cases = [
        ("integer", json!(3), "number", json!(0.5), "double", json!([3.0, 0.5])),
        ("integer", json!(9007199254740993_u64), "number", json!(0.5), "string", json!(["9007199254740993", "0.5"])),
        ("number", json!(0.5), "integer", json!(3), "double", json!([0.5, 3.0])),
        ("boolean", json!(true), "integer", json!(3), "string", json!(["true", "3"])),
        (
            "date-time",
            json!("2024-03-05T14:00:00.5+02:00"),
            "boolean",
            json!(false),
            "string",
            json!(["2024-03-05T12:00:00.500Z", "false"]),
        ),
        ("object", json!({"a b": 1}), "array", json!([2.5]), "string", json!([r#"{"a b":1}"#, "[2.5]"])),
        (
            "array",
            json!([1.5, null]),
            "time",
            json!("14:00:00+02:00"),
            "string",
            json!(["[1.5,null]", "12:00:00+00:00"]),
        ),
    ];
    crate::support::concurrently(cases, |(old_type, old, new_type, new, stored_type, expected)| {
        let tables = tables();
        tables.put(&with_column(of_type(old_type)), json!([{"id": 0, "c": old}]));
        tables.put(&with_column(of_type(new_type)), json!([{"id": 1, "c": new}]));
        assert_eq!(tables.table().column("c")["type"], stored_type);
        assert_eq!(tables.select(&["id", "c"]), json!([[0, expected[0]], [1, expected[1]]]));
    });
}

#[test]
fn a_date_becomes_a_timestamp_inside_a_list_too() {
    let (tables, list) = (tables(), |name| with_column(json!({"type": "array", "items": of_type(name)})));
    tables.put(&list("date"), json!([{"id": 0, "c": ["1970-01-02"]}]));
    tables.put(&list("date-time"), json!([{"id": 1, "c": ["1970-01-02T00:00:00Z"]}]));
    let rows = tables.select(&["c"]);
    assert_eq!((&tables.table().column("c")["type"]["element"], &rows[0]), (&json!("timestamptz"), &rows[1]));
}

#[test]
fn a_stored_value_that_a_chosen_type_cannot_hold_is_kept_in_its_rows_changes() {
    let (tables, stream) = (tables(), with_column(json!({"type": "array", "items": {"type": "string"}})));
    tables.put(&stream, json!([{"id": "x", "c": ["1", "many"]}, {"id": 2, "c": ["3"]}]));
    let tables = tables.with(
        "stream_overrides",
        json!([{"stream": "items", "column_types": [{"column": "c.[]", "type": "integer"}]}]),
    );
    tables.put(&stream, json!([]));
    let rows = tables.table().rows();
    assert_eq!([&rows[0]["c"], &rows[1]["c"]], [&json!([1, null]), &json!([3])]);
    let originals = |row: &Value| {
        let changes =
            row["_airbyte_meta"]["changes"].as_array().unwrap().iter().filter(|entry| entry["change"] == "ORIGINAL");
        changes.map(|entry| json!([entry["field"], entry["reason"]])).collect::<Value>()
    };
    assert_eq!(rows.iter().map(originals).collect::<Value>(), json!([[["id", "\"x\""], ["c.[1]", "\"many\""]], []]));
}

#[test]
fn a_deep_schema_gives_a_table_that_opens_again() {
    let nest = |(schema, value), _| (json!({"type": "object", "properties": {"o": schema}}), json!({"o": value}));
    let (tables, (schema, value)) = (tables(), (0..50).fold((of_type("integer"), json!(7)), nest));
    (0..2).for_each(|id| drop(tables.put(&with_column(schema.clone()), json!([{"id": id, "c": value}]))));
    let stored = tables.select(&["c"]);
    let innermost = (0..30).fold(&stored[1], |value, _| &value["o"]).as_str().unwrap();
    assert_eq!(innermost, format!("{}7{}", r#"{"o":"#.repeat(20), "}".repeat(20)));
}

#[test]
fn a_column_stays_its_fields_when_a_newcomer_has_a_like_name() {
    let (tables, number) = (tables(), json!({"type": "integer"}));
    tables.put(&stream("items").columns(json!({"a b": number})), json!([{"a b": 1}]));
    tables.put(&stream("items").columns(json!({"a_b": number})), json!([{"a_b": 2}]));
    tables.put(&stream("items").columns(json!({"a_b": number, "a b": number})), json!([{"a b": 3, "a_b": 4}]));
    let newcomer = tables.table().columns()[5]["name"].as_str().unwrap().to_owned();
    assert_eq!((newcomer.len(), tables.select(&["a_b", &newcomer])), (10, json!([[null, 2], [1, null], [3, 4]])));
}

#[test]
fn a_new_partitioning_applies_to_new_files_and_keys_still_match_across_them() {
    let (mut tables, stream) = (tables(), deduplicated(items()));
    for (v, partition_by) in
        [json!([]), json!(["truncate(1, note)"]), json!(["note", "day(_airbyte_extracted_at)"]), json!([])]
            .into_iter()
            .enumerate()
    {
        tables = tables.with("stream_overrides", json!([{"stream": "items", "partition_by": partition_by}]));
        tables.put(&stream, json!([{"id": v, "v": v, "note": "ab"}, {"id": v + 1, "v": v, "note": "ab"}]));
    }
    assert_eq!(tables.select(&["id", "v"]), json!([[0, 0], [1, 1], [2, 2], [3, 3], [4, 3]]));
    let partitions: Vec<_> =
        tables.table().live_files().into_iter().map(|file| file["partition"].to_string()).collect();
    assert_mentions(
        &partitions.concat(),
        &[r#"{"note_truncate1":"a"}"#, r#""note":"ab""#, r#""_airbyte_extracted_at_day":20254"#],
    );
}

#[test]
fn a_partition_column_that_goes_or_changes_its_type_stops_the_sync() {
    let tables = tables().with("stream_overrides", json!([{"stream": "items", "partition_by": ["c"]}]));
    tables.put(&with_column(of_type("integer")), json!([{"id": 1, "c": 1}]));
    for changed in [items(), with_column(of_type("string"))] {
        assert_mentions(
            &tables.write(&[&changed], input![changed.complete()]).failed(CONFIG_ERROR),
            &["`c`", "partition_by"],
        );
    }
    let tables = tables.without("stream_overrides");
    tables.put(&with_column(of_type("string")), json!([{"id": 2, "c": "x"}]));
    assert_eq!(tables.select(&["c"]), json!(["1", "x"]));
}

#[test]
fn two_runs_that_each_add_a_column_keep_their_values_apart() {
    let (tables, with) =
        (tables(), |name: &str| items().with(&format!("stream.json_schema.properties.{name}"), of_type("string")));
    tables.put(&items(), json!([]));
    let mut slow = tables.start(&[&with("a")]);
    slow.send_and_wait(input![items().record(json!({"id": 1, "a": "slow"}))]);
    tables.put(&with("b"), json!([{"id": 2, "b": "fast"}]));
    slow.send(input![items().complete()]);
    slow.finish().succeeded();
    assert_eq!(
        (tables.select(&["id", "a", "b"]), tables.leftovers()),
        (json!([[1, "slow", null], [2, null, "fast"]]), vec![])
    );
}
