//! What a row looks like in each format.

use super::prelude::*;

const METADATA: [&str; 4] = ["_airbyte_raw_id", "_airbyte_extracted_at", "_airbyte_meta", "_airbyte_generation_id"];
const CSV_HEADER: &str = r#""_airbyte_raw_id","_airbyte_extracted_at","_airbyte_meta","_airbyte_generation_id""#;
const CSV_METADATA: &str = r#""ID",1750000000123,"{""sync_id"":31,""changes"":[]}",7"#;
const JSON_METADATA: &str = concat!(
    r#""_airbyte_raw_id":"ID","_airbyte_extracted_at":1750000000123,"#,
    r#""_airbyte_meta":{"sync_id":31,"changes":[]},"_airbyte_generation_id":7"#
);

/// The object that these `data` texts make, with `ID` for each raw id.
fn text_of(format: Value, stream: &Stream, data: &[&str]) -> String {
    let out = destination(format);
    out.sync(stream, data.iter().map(|data| stream.raw_record(data)).collect::<Vec<_>>());
    regex_lite::Regex::new("[0-9a-f]{8}-[0-9a-f-]{27}").unwrap().replace_all(&out.only_text(), "ID").into_owned()
}

const EXACT: &str = r#"{"z":1.50,"id":123456789012345678901234567890,"e":1E+400,"n":-0.0,"deep":{"t":"é\n\"q\""}}"#;

#[test]
fn jsonl_keeps_the_records_text() {
    let expected =
        format!("{{{JSON_METADATA},\"_airbyte_data\":{EXACT}}}\n{{{JSON_METADATA},\"_airbyte_data\":{{}}}}\n");
    for format in [jsonl(), gzipped(jsonl())] {
        assert_eq!(text_of(format, &stream("users"), &[EXACT, "{}"]), expected);
    }
}

#[test]
fn flat_jsonl_keeps_the_records_own_fields_after_the_metadata() {
    let expected = format!("{{{JSON_METADATA},{}\n{{{JSON_METADATA}}}\n", &EXACT[1..]);
    for users in [stream("users"), stream("users").columns(json!({}))] {
        assert_eq!(text_of(flat(jsonl()), &users, &[EXACT, "{ }"]), expected);
    }
}

#[test]
fn csv_holds_the_records_text_in_one_cell() {
    let expected = format!("{CSV_HEADER},\"_airbyte_data\"\r\n{CSV_METADATA},\"{}\"\r\n", EXACT.replace('"', "\"\""));
    assert_eq!(text_of(csv(), &stream("users"), &[EXACT]), expected);
    assert_eq!(text_of(flat(csv()), &stream("users").schema(json!({"type": "object"})), &[EXACT]), expected);
}

#[test]
fn flat_csv_quotes_by_json_kind_and_tells_null_from_empty() {
    let users = stream("users").columns(json!({"z \"last\"": {"type": "integer"}, "a": {"type": "string"}}));
    let (data, cells): (Vec<_>, Vec<_>) = [
        (r#"{"a":1e3,"z \"last\"":"5"}"#, r#""5",1e3"#),
        (r#"{"a":"","z \"last\"":null}"#, r#","""#),
        (r#"{"undeclared":1}"#, ","),
        (r#"{"a":"x,\"y\"\r\n\\ \u00e9\ud83e\udd80"}"#, ",\"x,\"\"y\"\"\r\n\\ é🦀\""),
        (r#"{"a":true}"#, r#","true""#),
        (r#"{"a":{"k":[1.10,"s"]}}"#, r#","{""k"":[1.10,""s""]}""#),
        (r#"{"a":"first","a":"last"}"#, r#","last""#),
    ]
    .into_iter()
    .map(|(data, cells)| (data, format!("{CSV_METADATA},{cells}\r\n")))
    .unzip();
    let expected = format!("{CSV_HEADER},\"z \"\"last\"\"\",\"a\"\r\n{}", cells.concat());
    assert_eq!(text_of(flat(csv()), &users, &data), expected);
}

#[test]
fn the_csv_delimiter_parts_cells_and_nothing_within_them() {
    for delimiter in [";", "\t", "|", "§"] {
        let text = text_of(flat(csv()).with("delimiter", delimiter), &stream("users"), &[r#"{"id":1,"note":"a,b"}"#]);
        let row = [r#""ID""#, "1750000000123", r#""{""sync_id"":31,""changes"":[]}""#, "7", "1", r#""a,b""#];
        let header = format!(r#"{CSV_HEADER},"id","note""#).replace(',', delimiter);
        assert_eq!(text, format!("{header}\r\n{}\r\n", row.join(delimiter)));
    }
}

#[test]
fn every_row_starts_with_the_four_metadata_fields() {
    let users = stream("users");
    let change = json!({"field": "note", "change": "TRUNCATED", "reason": "SOURCE_FIELD_SIZE_LIMITATION"});
    for (format, _) in every_format() {
        let out = destination(format);
        let changed = users.record(json!({"id": 0})).with("record.meta.changes", json!([change]));
        out.sync(&users, vec![changed, users.record(json!({"id": 1}))]);
        let rows = out.rows();
        for (row, changes) in rows.iter().zip([json!([change]), json!([])]) {
            assert_eq!(read::field_names(row)[..4], METADATA);
            assert_matches(
                row[METADATA[0]].as_str().unwrap(),
                "[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f-]{16}",
            );
            assert_eq!(row[METADATA[1]], EMITTED_AT);
            assert_eq!(row[METADATA[2]], json!({"sync_id": 31, "changes": changes}));
            assert_eq!(row[METADATA[3]], 7);
        }
        assert_ne!(rows[0][METADATA[0]], rows[1][METADATA[0]]);
    }
}

#[test]
fn a_source_field_named_like_metadata_gets_a_suffix() {
    let each = |value: Value| METADATA.iter().map(|name| (*name, value.clone())).collect::<Value>();
    let users = stream("users").columns(each(json!({"type": "string"})));
    for format in [flat(jsonl()), flat(csv()), avro(), parquet()] {
        let out = destination(format);
        out.sync(&users, users.record(each(json!("mine"))));
        let row = &out.rows()[0];
        for name in METADATA {
            assert!(row[name] != "mine" && row[format!("{name}_1")] == "mine", "{row}");
        }
    }
}

#[test]
fn fields_that_the_catalog_leaves_out_get_no_column_and_are_named_once() {
    let users =
        stream("users").columns(json!({"home": {"type": "object", "properties": {"city": {"type": "string"}}}}));
    let record = users.record(json!({"salary": "confidential", "home": {"city": "Oslo", "street": "confidential"}}));
    for (format, is_typed) in [(avro(), true), (parquet(), true), (flat(csv()), false)] {
        let out = destination(format);
        let outcome = out.sync(&users, vec![record.clone(); 3]);
        let warning = outcome.warning_about("salary");
        assert!(warning.contains("users") && warning.contains("street") == is_typed, "{warning}");
        assert!(!outcome.printed("confidential"));
        let row = &out.rows()[0];
        assert_eq!(read::field_names(row)[4..], ["home"]);
        assert_eq!(row["home"].to_string().contains("street"), !is_typed);
        assert!(!row.to_string().contains("salary"));
    }
}

#[test]
fn objects_roll_at_the_size_limit_and_keep_rows_in_order() {
    concurrently(every_format(), |(format, extension)| {
        let (out, users) = (destination(format).with_plain_keys().with("max_object_size_mb", 1), stream("users"));
        out.sync(&users, users.heavy_rows(0..64));
        let objects = out.gcs.objects();
        let sizes: Vec<_> =
            (0..objects.len()).map(|part| objects[&format!("out/users/{part}{extension}")].data.len()).collect();
        let (last, full) = sizes.split_last().unwrap();
        let is_full = |size| (MIB / 2..=2 * MIB).contains(size);
        assert!(!full.is_empty() && full.iter().all(is_full) && *last <= 2 * MIB, "{extension}: {sizes:?}");
        assert_eq!(out.ids(), range(0..64));
    });
}

#[test]
fn many_small_rows_keep_their_order_and_get_distinct_ids() {
    let users = stream("users");
    let records = input![users.rows(0..12_000), users.complete()];
    concurrently([gzipped(flat(csv())), avro(), parquet()], |format| {
        let out = destination(format);
        out.write(&[&users], records.clone()).succeeded();
        let (key, object) = out.only_object();
        let rows = read::rows(&key, &object.data);
        assert!(rows.iter().map(|row| read::integer(row, "id")).eq(0..12_000));
        let raw_ids: std::collections::HashSet<_> = rows.iter().map(|row| &row[METADATA[0]]).collect();
        assert_eq!(raw_ids.len(), rows.len());
    });
}

#[test]
fn interleaved_streams_make_one_object_each_and_an_empty_one_makes_none() {
    let streams: Vec<_> = (0..40).map(|index| stream(&format!("s{index}"))).collect();
    let records: Vec<_> =
        (0..5).flat_map(|id| streams[1..].iter().map(move |stream| stream.rows(id..id + 1))).collect();
    let input = input![records, streams.iter().map(Stream::complete).collect::<Vec<_>>()];
    for (format, _) in every_format() {
        let out = destination(format).with_plain_keys();
        out.write(&streams.iter().collect::<Vec<_>>(), input.clone()).succeeded();
        assert_eq!(out.gcs.keys().len(), 39);
        assert!((1..40).all(|index| out.ids_under(&format!("out/s{index}/")) == range(0..5)));
    }
}
