//! Which spellings each column type takes, and what becomes of the rest.

use super::prelude::*;
use crate::support::read::{date, double, time, timestamp};

fn nulled(field: &str, reason: &str) -> Value {
    json!({"field": field, "change": "NULLED", "reason": format!("DESTINATION_{reason}")})
}

fn original(field: &str, text: &str) -> Value {
    json!({"field": field, "change": "ORIGINAL", "reason": text})
}

fn changes(row: &Value) -> &Value {
    &row["_airbyte_meta"]["changes"]
}

/// Asserts what each valid JSON text is stored as, and that each invalid one is nulled and kept.
#[track_caller]
fn assert_column(schema: Value, valid: &[(&str, Value)], invalid: &[&str]) {
    let users = stream("users").columns(json!({"v": schema}));
    let texts = valid.iter().map(|(text, _)| text).chain(invalid);
    let records: Vec<_> = texts.map(|text| users.raw_record(&format!(r#"{{"v":{text}}}"#))).collect();
    for format in typed_formats() {
        let out = destination(format);
        out.sync(&users, records.clone());
        let rows = out.rows();
        assert_eq!(rows.len(), records.len());
        for (row, (text, expected)) in rows.iter().zip(valid) {
            let member = row["v"]["type"].as_str().map_or(&row["v"], |member| &row["v"][member]);
            assert_eq!((member, changes(row)), (expected, &json!([])), "{text}");
        }
        for (row, text) in rows[valid.len()..].iter().zip(invalid) {
            assert_eq!((&row["v"], &changes(row)[1]), (&Value::Null, &original("v", text)), "{text}");
        }
    }
}

#[test]
fn integers_are_whole_and_fit_64_bits() {
    assert_column(
        json!({"type": "integer"}),
        &[
            ("9223372036854775807", json!(i64::MAX)),
            ("-9223372036854775808", json!(i64::MIN)),
            ("9007199254740993.0", json!(9_007_199_254_740_993_i64)),
            ("12e2", json!(1200)),
            ("1500E-2", json!(15)),
            ("-0", json!(0)),
            (r#""+042""#, json!(42)),
            (r#""\u0031""#, json!(1)),
            ("null", Value::Null),
        ],
        &[
            "9223372036854775808",
            "1e19",
            "1e999999999",
            "2.5",
            "1e-1",
            r#""2.0""#,
            r#"" 2""#,
            r#""""#,
            r#""-""#,
            "true",
            "[2]",
        ],
    );
}

#[test]
fn numbers_take_decimal_text_and_the_three_special_values() {
    assert_column(
        json!({"type": "number"}),
        &[
            ("0.1", double(0.1)),
            ("12", double(12.0)),
            ("1.7976931348623157e308", double(f64::MAX)),
            (r#"".25""#, double(0.25)),
            (r#""3.""#, double(3.0)),
            (r#""0E-9""#, double(0.0)),
            (r#""NaN""#, double(f64::NAN)),
            (r#""Infinity""#, double(f64::INFINITY)),
            (r#""-Infinity""#, double(f64::NEG_INFINITY)),
        ],
        &["1e309", r#""-1e309""#, r#""2,5""#, r#""0x10""#, r#""2 ""#, r#""""#, r#"".""#, "false", "{}"],
    );
}

#[test]
fn booleans_take_their_words_in_any_case() {
    let valid = [("true", json!(true)), (r#""True""#, json!(true)), (r#""fALSE""#, json!(false))];
    assert_column(json!({"type": "boolean"}), &valid, &["1", "0", r#""yes""#, r#""""#]);
}

#[test]
fn strings_take_anything() {
    assert_column(
        json!({"type": "string"}),
        &[
            (r#""\"\\\/\b\f\n\r\t\u0000""#, json!("\"\\/\u{8}\u{c}\n\r\t\0")),
            (r#""\ud83e\udd80 \ufffd\u0041""#, json!("🦀 \u{fffd}A")),
            ("2.50", json!("2.50")),
            ("false", json!("false")),
            (r#"{"a":[1,null]}"#, json!(r#"{"a":[1,null]}"#)),
        ],
        &[],
    );
}

#[test]
fn dates_are_never_guessed() {
    assert_column(
        json!({"type": "string", "format": "date"}),
        &[
            (r#""2000-02-29""#, date("2000-02-29")),
            (r#""1969.7.4""#, date("1969-07-04")),
            (r#""2025 Jun 09""#, date("2025-06-09")),
            (r#""9 June 2025""#, date("2025-06-09")),
            (r#""Sept 9, 2025""#, date("2025-09-09")),
            (r#""0001-01-01""#, date("0001-01-01")),
            (r#""2025-06-09T00:00:00-11:00""#, date("2025-06-09")),
        ],
        &[
            r#""1900-02-29""#,
            r#""25-06-09""#,
            r#""2025-13-01""#,
            r#""20250609""#,
            r#""06/09/2025""#,
            r#""0000-01-01""#,
            "20000",
        ],
    );
}

#[test]
fn timestamps_with_a_zone_are_moved_to_utc() {
    let nine = || timestamp("2025-06-09T09:00:00");
    assert_column(
        json!({"type": "string", "format": "date-time"}),
        &[
            (r#""2025-06-09T09:00""#, nine()),
            (r#""2025-06-09t09:00:00z""#, nine()),
            (r#""2025-06-09 11:00:00+02""#, nine()),
            (r#""2025-06-09T05:30-03:30""#, nine()),
            (r#""2025-06-09T10:00:00 GMT+01:00""#, nine()),
            (r#""2025-06-09T09:00:00 GMT""#, nine()),
            (r#""2025-06-09T11:00:00 Europe/Oslo""#, nine()),
            (r#""2025-06-09T09:00:00.12Z""#, timestamp("2025-06-09T09:00:00.12")),
            (r#""1969-12-31T23:59:59.999999000Z""#, timestamp("1969-12-31T23:59:59.999999")),
            (r#""2025-06-09T24:00:00Z""#, timestamp("2025-06-10T00:00:00")),
            (r#""2025-06-09""#, timestamp("2025-06-09T00:00:00")),
        ],
        &[
            r#""2025-06-09T09:00:00 PST""#,
            r#""2025-06-09T09:00:60Z""#,
            r#""2025-06-09T09:00:00+25:00""#,
            r#""2025-06-31T09:00:00Z""#,
            r#""2025-06-09T09:00:00Z and more""#,
            "1749459600",
        ],
    );
}

#[test]
fn times_with_a_zone_wrap_around_midnight() {
    assert_column(
        json!({"type": "string", "format": "time"}),
        &[
            (r#""07:05""#, time("07:05:00")),
            (r#""00:30:00.5+01:00""#, time("23:30:00.5")),
            (r#""23:00-02""#, time("01:00:00")),
        ],
        &[r#""7:05:00""#, r#""07:60""#, r#""07:05:00 PM""#, r#""07:05:00 PST""#],
    );
}

#[test]
fn columns_without_a_zone_keep_the_wall_time() {
    let local = |format, kind| json!({"type": "string", "format": format, "airbyte_type": kind});
    assert_column(local("time", "time_without_timezone"), &[(r#""07:05:00+09:00""#, time("07:05:00"))], &[]);
    let valid = [(r#""2025-06-09T09:00:00+09:00""#, timestamp("2025-06-09T09:00:00"))];
    assert_column(local("date-time", "timestamp_without_timezone"), &valid, &[]);
}

#[test]
fn a_value_that_is_stored_less_exactly_says_so_and_keeps_its_original() {
    let formatted = |format| json!({"type": "string", "format": format});
    let columns = json!({"n": {"type": "number"}, "d": formatted("date"), "t": formatted("time"), "ts": formatted("date-time"), "s": {"type": "string"}, "any": {}});
    let (first, last) = (timestamp("0001-01-01T00:00:00"), timestamp("9999-12-31T23:59:59.999999"));
    let cases = [
        ("n", "80000000000000.01", double(80_000_000_000_000.02)),
        ("n", r#""9007199254740993""#, double(9_007_199_254_740_992.0)),
        ("n", "1e-400", double(0.0)),
        ("d", r#""2025-06-09T23:59:59-11:00""#, date("2025-06-09")),
        ("d", r#""infinity""#, date("9999-12-31")),
        ("d", r#""5874897-12-31""#, date("9999-12-31")),
        ("d", r#""0044-03-15 BC""#, date("0001-01-01")),
        ("t", r#""07:05:00.0000001""#, time("07:05:00")),
        ("t", r#""24:00:00""#, time("00:00:00")),
        ("s", r#""\ud83e\udd80 \ud83e. \udd80\ud83e\u0041""#, json!("🦀 \u{fffd}. \u{fffd}\u{fffd}A")),
        ("any", r#""\ud83e""#, json!("\u{fffd}")),
        ("ts", r#""2200-01-01 12:00 Europe/Paris""#, timestamp("2200-01-01T11:00:00")),
        ("ts", r#""1969-12-31T23:59:59.999999999Z""#, timestamp("1969-12-31T23:59:59.999999")),
        ("ts", r#""9999-12-31T23:59:59-05:00""#, last.clone()),
        ("ts", r#""+999999999-01-01T00:00:00Z""#, last),
        ("ts", r#""0001-01-01T00:00:00+01:00""#, first.clone()),
        ("ts", r#""-0044-03-15T00:00:00""#, first.clone()),
        ("ts", r#""-Infinity""#, first),
    ];
    let users = stream("users").columns(columns);
    let records: Vec<_> =
        cases.iter().map(|(field, text, _)| users.raw_record(&format!(r#"{{"{field}":{text}}}"#))).collect();
    for (format, policy) in typed_formats().into_iter().zip(["keep", "fail"]).chain([(parquet(), "null")]) {
        let out = destination(format).with("on_invalid_value", policy);
        assert_mentions(
            &out.sync(&users, records.clone()).warning_about("`n`"),
            &["3 values", "double", "column_types"],
        );
        assert_eq!(out.rows().len(), cases.len());
        for (row, (field, text, stored)) in out.rows().iter().zip(&cases) {
            let truncated =
                json!({"field": field, "change": "TRUNCATED", "reason": "DESTINATION_FIELD_SIZE_LIMITATION"});
            let expected =
                if policy == "null" { json!([truncated]) } else { json!([truncated, original(field, text)]) };
            assert_eq!((&row[field], changes(row)), (stored, &expected), "{text}");
        }
    }
}

#[test]
fn bare_nan_and_infinity_are_taken_as_those_strings_in_every_format() {
    let users = stream("users").columns(json!({"x": {"type": "number"}, "list": {}}));
    let records =
        ["1", "NaN", "-Infinity", "2"].map(|x| users.raw_record(&format!(r#"{{"x": {x}, "list": [{x}, "NaN"]}}"#)));
    for (format, extension) in every_format() {
        let out = destination(format);
        out.sync(&users, records.to_vec());
        let rows = out.rows();
        let is_typed = matches!(extension, ".avro" | ".parquet");
        let expected =
            if is_typed { [double(f64::NAN), double(f64::NEG_INFINITY)] } else { [json!("NaN"), json!("-Infinity")] };
        assert_eq!((rows.len(), [1, 2].map(|row| read::column(&rows[row], "x").clone())), (4, expected));
        let list = read::column(&rows[1], "list");
        assert_eq!(list.as_str().map_or(list.to_string(), String::from), r#"["NaN","NaN"]"#);
    }
}

#[test]
fn half_a_surrogate_pair_is_noted_in_every_format_that_replaces_it() {
    let users = stream("users").columns(json!({"a": {"type": "string"}, "b": {"type": ["string", "integer"]}}));
    for format in [flat(csv()), avro(), parquet()] {
        let out = destination(format);
        let outcome = out.sync(&users, users.raw_record(r#"{"b":"\ud83d!","a":"\ud83d\ude42"}"#));
        assert_mentions(&outcome.warning_about("`b`"), &["1 value", "surrogate"]);
        let truncated = json!({"field": "b", "change": "TRUNCATED", "reason": "DESTINATION_FIELD_SIZE_LIMITATION"});
        assert_eq!(changes(&out.rows()[0]), &json!([truncated, original("b", r#""\ud83d!""#)]));
    }
}

#[test]
fn a_nested_field_that_is_not_declared_is_kept_and_a_top_level_one_is_not() {
    let record = orders().raw_record(r#"{"hidden":"private","lines":[{},{"tax": {"a": 1},"unit count":2}]}"#);
    for format in typed_formats() {
        for (policy, expected) in [("keep", json!([original("lines.[1].tax", r#"{"a":1}"#)])), ("null", json!([]))] {
            let out = destination(format.clone()).with("on_invalid_value", policy);
            assert_mentions(&out.sync(&orders(), record.clone()).warning_about("declare"), &["hidden", "lines.[].tax"]);
            assert_eq!(changes(&out.rows()[0]), &expected);
        }
    }
}

#[test]
fn a_null_column_takes_no_value() {
    assert_column(json!({"type": "null"}), &[("null", Value::Null)], &["0", r#""""#, "{}"]);
}

#[test]
fn a_union_prefers_the_values_own_kind_and_then_any_faithful_option() {
    let valid = [("4", json!(4)), (r#""4""#, json!("4")), ("4.5", json!("4.5")), ("4.0", json!(4))];
    assert_column(json!({"type": ["integer", "string"]}), &valid, &[]);
    let dated = ["Date", "TimestampWithoutTimezone"]
        .map(|name| json!({"$ref": format!("WellKnownTypes.json#/definitions/{name}")}));
    let valid = [(r#""2025-06-09""#, date("2025-06-09")), (r#""2025-06-09T09:00Z""#, timestamp("2025-06-09T09:00:00"))];
    assert_column(json!({"anyOf": dated}), &valid, &[]);
    let valid = [(r#""2025-06-09""#, date("2025-06-09")), (r#""soon""#, json!("soon"))];
    assert_column(json!({"oneOf": [{"type": "string", "format": "date"}, {"type": "string"}]}), &valid, &[]);
    let valid =
        [("4", json!(4)), ("4.5", double(4.5)), ("10000000000000000000", double(1e19)), (r#""true""#, json!(true))];
    assert_column(json!({"type": ["number", "integer", "boolean"]}), &valid, &[r#""four""#, "[]"]);
}

fn orders() -> Stream {
    let line = json!({"type": "object", "properties": {"unit count": {"type": "integer"}}});
    stream("orders").columns(json!({"id": {"type": "integer"}, "lines": {"type": "array", "items": line}}))
}

fn order_with_bad_values() -> String {
    orders().raw_record(r#"{"lines":[{"unit count":1},{"unit count":"private"},7],"id":99999999999999999999}"#)
}

#[test]
fn only_the_bad_member_is_nulled_and_its_path_uses_the_sources_names() {
    let from_source = json!({"field": "id", "change": "TRUNCATED", "reason": "SOURCE_RETRIEVAL_ERROR"});
    let record =
        order_with_bad_values().replace(r#""data":"#, &format!(r#""meta":{{"changes":[{from_source}]}},"data":"#));
    for format in typed_formats() {
        let out = destination(format);
        out.sync(&orders(), record.clone());
        let row = &out.rows()[0];
        assert_eq!(row["lines"], json!([{"unit_count": 1}, {"unit_count": null}, null]));
        let expected = json!([
            from_source,
            nulled("lines.[1].unit count", "SERIALIZATION_ERROR"),
            original("lines.[1].unit count", r#""private""#),
            nulled("lines.[2]", "SERIALIZATION_ERROR"),
            original("lines.[2]", "7"),
            nulled("id", "FIELD_SIZE_LIMITATION"),
            original("id", "99999999999999999999"),
        ]);
        assert_eq!(changes(row), &expected);
    }
}

#[test]
fn invalid_values_are_counted_in_one_warning_a_field_without_their_content() {
    for format in typed_formats() {
        let outcome = destination(format).sync(&orders(), vec![order_with_bad_values(); 137]);
        assert_mentions(&outcome.warning_about("unit count"), &["orders", "137", "integer"]);
        assert!(!outcome.printed("private"));
    }
}

#[test]
fn the_null_policy_keeps_nothing_of_an_invalid_value() {
    for format in typed_formats() {
        let out = destination(format).with("on_invalid_value", "null");
        out.sync(&orders(), order_with_bad_values());
        let row = &out.rows()[0];
        assert_eq!(changes(row).as_array().unwrap().len(), 3);
        assert!(!row.to_string().contains("private"));
    }
}

#[test]
fn the_fail_policy_names_the_place_and_saves_the_state_before_it() {
    let orders = orders();
    let bad = orders.record(json!({"lines": [{"unit count": "private"}]}));
    for format in typed_formats() {
        let out = destination(format).with("on_invalid_value", "fail");
        let outcome = out.write(&[&orders], input![orders.rows(0..215), orders.state(1), bad, orders.state(2)]);
        assert_mentions(&outcome.failed(CONFIG_ERROR), &["orders", "unit count", "integer", "217"]);
        assert!(!outcome.printed("private"));
        assert_eq!((outcome.cursors(), out.ids()), (vec![1], range(0..215)));
    }
}

#[test]
fn text_formats_check_no_value() {
    for format in [jsonl(), flat(csv())] {
        let out = destination(format).with("on_invalid_value", "fail");
        out.sync(&orders(), order_with_bad_values());
        assert!(out.only_text().contains("private"));
        assert_eq!(changes(&out.rows()[0]), &json!([]));
    }
}
