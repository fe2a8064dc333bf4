//! `number_type` and `column_types`.

use parquet::file::reader::FileReader;

use super::prelude::*;
use crate::support::read::{date, decimal, double, timestamp};

fn with_types(format: Value, types: &[(&str, &str)]) -> Destination {
    let types: Vec<_> = types.iter().map(|(column, kind)| json!({"column": column, "type": kind})).collect();
    destination(format).with("stream_overrides", json!([{"stream": "ledger", "column_types": types}]))
}

fn ledger() -> Stream {
    let number = json!({"type": "number"});
    let line = json!({"type": "object", "properties": {"net": number, "tax": number}});
    stream("ledger").columns(json!({
        "amount": number,
        "rate": number,
        "a.b": {"type": "string"},
        "a": {"type": "object", "properties": {"b": {"type": "string"}}},
        "lines": {"type": "array", "items": line},
        "shares": {"type": "array", "items": number},
        "at": {"type": "string"},
    }))
}

#[test]
fn a_decimal_of_each_width_holds_its_extremes_and_refuses_what_is_past_them() {
    for precision in [1, 9, 10, 18, 19, 38] {
        let (nines, most) = ("9".repeat(precision - 1), 10i128.pow(precision as u32) - 1);
        let cases = [
            (format!("\"{nines}.9\""), decimal(most), None),
            (format!("-9{nines}e-1"), decimal(-most), None),
            ("0".into(), decimal(0), None),
            ("-0.10".into(), decimal(-1), None),
            ("-0.25".into(), decimal(-3), Some("TRUNCATED")),
            (format!("\"{nines}.95\""), Value::Null, Some("NULLED")),
            ("\"NaN\"".into(), Value::Null, Some("NULLED")),
        ];
        let records: Vec<_> =
            cases.iter().map(|(text, ..)| ledger().raw_record(&format!(r#"{{"amount":{text}}}"#))).collect();
        for format in typed_formats() {
            let out = destination(format).with("number_type", format!("Decimal({precision}, 1)"));
            let outcome = out.sync(&ledger(), records.clone());
            assert_mentions(&outcome.warning_about("null"), &[&format!("decimal({precision},1)")]);
            let stored = |row: &Value| (row["amount"].clone(), row["_airbyte_meta"]["changes"][0]["change"].clone());
            let expected: Vec<_> = cases.iter().map(|(_, value, change)| (value.clone(), json!(change))).collect();
            assert_eq!(out.rows().iter().map(stored).collect::<Vec<_>>(), expected);
        }
    }
}

#[test]
fn a_path_reaches_nested_fields_and_items_and_wins_over_the_number_type() {
    let types =
        [("rate", "double"), ("a.b", "boolean"), ("lines.net", "integer"), ("shares.[]", "string"), ("at", "date")];
    let data = json!({
        "amount": 1.5, "rate": 0.5, "a.b": "true", "a": {"b": "true"},
        "lines": [{"net": 3, "tax": 0.25}], "shares": [0.5], "at": "4 Mar 2026",
    });
    let expected = json!({
        "amount": decimal(150), "rate": double(0.5), "a_b": true, "a": {"b": "true"},
        "lines": [{"net": 3, "tax": decimal(25)}], "shares": ["0.5"], "at": date("2026-03-04"),
    });
    for format in typed_formats() {
        let out = with_types(format, &types).with("number_type", "decimal(10,2)");
        out.sync(&ledger(), ledger().record(data.clone()));
        assert_eq!(out.rows()[0].as_object().unwrap().clone().into_iter().skip(4).collect::<Value>(), expected);
    }
}

#[test]
fn only_timestamptz_is_shifted_and_flagged_as_utc() {
    for (kind, clock, printed) in
        [("timestamptz", "07", "TIMESTAMP(MICROS,true)"), ("timestamp", "09", "TIMESTAMP(MICROS,false)")]
    {
        let out = with_types(parquet(), &[("at", kind)]);
        out.sync(&ledger(), ledger().record(json!({"at": "2026-03-04T09:00:00+02:00"})));
        assert_eq!(out.rows()[0]["at"], timestamp(&format!("2026-03-04T{clock}:00:00")));
        let (file, mut schema) = (read::parquet_file(&out.only_object().1.data), Vec::new());
        parquet::schema::printer::print_schema(&mut schema, file.metadata().file_metadata().schema());
        assert_mentions(str::from_utf8(&schema).unwrap(), &[printed]);
    }
}

#[test]
fn an_override_that_sets_only_types_leaves_the_path_of_another_in_force() {
    let types = json!({"stream": "ledger", "namespace": "app", "column_types": [{"column": "rate", "type": "string"}]});
    let out = destination(parquet())
        .with("stream_overrides", json!([types, {"stream": "ledger", "gcs_path_format": "own/"}]));
    out.sync(&ledger(), ledger().record(json!({"rate": 1})));
    assert_eq!(out.rows_under("out/own/")[0]["rate"], "1");
}

#[test]
fn a_bad_type_or_path_is_a_config_error_that_names_it() {
    for kind in ["money", "decimal", "decimal(39,2)", "decimal(2,3)", "decimal(0,0)"] {
        assert_mentions(
            &with_types(parquet(), &[("rate", kind)]).check().not_connected(),
            &["column_types[0].type", kind],
        );
    }
    assert_mentions(&destination(avro()).with("number_type", "integer").check().not_connected(), &["number_type"]);
    for path in ["Amount", "amount.x", "lines.gross", "a."] {
        let outcome = with_types(parquet(), &[(path, "string")]).write(&[&ledger()], input![ledger().complete()]);
        assert_mentions(&outcome.failed(CONFIG_ERROR), &["column_types", path, "ledger"]);
    }
}

#[test]
fn text_formats_say_that_they_ignore_types() {
    let outcome = with_types(jsonl(), &[("rate", "integer")]).sync(&ledger(), ledger().record(json!({})));
    assert_mentions(&outcome.warning_about("column_types"), &["Avro and Parquet"]);
}
