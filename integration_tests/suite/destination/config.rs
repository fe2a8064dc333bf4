//! Configs of both upstream generations, and ours.

use super::prelude::*;
use crate::support::gcs::{ACCESS_ID, SECRET};

#[track_caller]
fn assert_spec_accepts(config: &Value) {
    crate::support::assert_valid(super::commands::spec()["connectionSpecification"].take(), config);
}

/// Writes one row, and gives the key.
#[track_caller]
fn key_written(out: &Destination) -> String {
    let users = stream("users");
    out.sync(&users, users.rows(0..1));
    assert_eq!(out.ids(), [0]);
    out.only_object().0
}

#[test]
fn configs_of_upstream_0_4_load_and_fit_the_spec() {
    let avro_with = |codec| json!({"format_type": "Avro", "compression_codec": {"codec": codec}, "part_size_mb": 5});
    for (format, extension) in [
        (json!({"format_type": "CSV", "part_size_mb": 5}), ".csv.gz"),
        (json!({"format_type": "JSONL"}), ".jsonl.gz"),
        (avro_with("Deflate"), ".avro"),
        (avro_with("xz"), ".avro"),
        (avro_with("zstandard"), ".avro"),
        (parquet(), ".parquet"),
    ] {
        let out = destination(format).with("gcs_bucket_path", "old/${NAMESPACE}").with("gcs_bucket_region", "us-west1");
        assert_spec_accepts(&out.config);
        let key = key_written(&out);
        assert!(key.starts_with("old/app/app/users/") && key.ends_with(&format!("_0{extension}")), "{key}");
    }
}

#[test]
fn a_config_with_every_field_loads_and_fits_the_spec() {
    let parquet = json!({
        "format_type": "Parquet", "compression_codec": "ZSTD", "block_size_mb": 128, "max_padding_size_mb": 8,
        "page_size_kb": 1024, "dictionary_page_size_kb": 1024, "dictionary_encoding": true,
    });
    let zstandard = json!({"codec": "zstandard", "compression_level": -5, "include_checksum": true});
    for format in [parquet, avro().with("compression_codec", zstandard), flat(csv()).with("delimiter", ",")] {
        let out = destination(format)
            .with("gcs_bucket_region", "a-region-that-opens-next-year1")
            .with("gcs_path_format", "${NAMESPACE}/${STREAM_NAME}/${YEAR}_${MONTH}_${DAY}_${EPOCH}_")
            .with("file_name_pattern", "{part_number}{format_extension}")
            .with("max_object_size_mb", 1)
            .with("checkpoint_interval_seconds", 1)
            .with("on_invalid_value", "null")
            .with("stream_overrides", json!([{"stream": "other", "gcs_path_format": "elsewhere/"}]))
            .with("a_field_of_a_later_version", json!({"nested": [1]}));
        assert_spec_accepts(&out.config);
        assert!(key_written(&out).starts_with("out/app/users/"));
    }
}

#[test]
fn null_and_blank_mean_the_default() {
    let texts = ["gcs_bucket_region", "gcs_path_format", "file_name_pattern", "on_invalid_value", "format.flattening"];
    let others = ["max_object_size_mb", "checkpoint_interval_seconds", "stream_overrides", "format.compression"];
    for nothing in [Value::Null, json!(""), json!("  ")] {
        let out = texts.iter().fold(destination(csv()), |out, field| out.with(field, nothing.clone()));
        let out = others.iter().fold(out, |out, field| out.with(field, Value::Null));
        assert_matches(&key_written(&out), r"out/app/users/\d{4}_\d\d_\d\d_\d{13}_0\.csv\.gz");
    }
}

#[test]
fn any_region_text_is_accepted() {
    for region in ["US", "Europe West (Paris)", "東京/1"] {
        destination(jsonl()).with("gcs_bucket_region", region).check().connected();
    }
}

#[test]
fn blanks_around_a_pasted_hmac_key_are_ignored() {
    let out = destination(jsonl()).with("credential.hmac_key_access_id", format!(" {ACCESS_ID}\t"));
    out.with("credential.hmac_key_secret", format!("{SECRET}\n")).check().connected();
}

#[test]
fn an_endpoint_may_end_with_a_slash() {
    let out = destination(jsonl());
    let endpoint = format!("{}/", out.gcs.endpoint());
    out.with("gcs_endpoint", endpoint).check().connected();
}

#[track_caller]
fn assert_refused(out: &Destination, cause: &[&str]) {
    let users = stream("users");
    assert_mentions(&out.check().not_connected(), cause);
    assert_mentions(&out.write(&[&users], input![users.rows(0..1), users.complete()]).failed(CONFIG_ERROR), cause);
    assert!(out.gcs.calls().is_empty(), "{cause:?}: the bucket was used");
}

#[test]
fn a_bad_value_is_named_before_the_bucket_is_used() {
    let deflate = json!({"codec": "Deflate", "compression_level": 99});
    let cases: [(&str, Value, &[&str]); 16] = [
        ("gcs_bucket_name", json!(""), &["gcs_bucket_name"]),
        ("max_object_size_mb", json!(0), &["max_object_size_mb"]),
        ("max_object_size_mb", json!("large"), &["max_object_size_mb"]),
        ("checkpoint_interval_seconds", json!(-1), &["checkpoint_interval_seconds"]),
        ("on_invalid_value", json!("drop"), &["on_invalid_value", "keep"]),
        ("credential.credential_type", json!("PASSWORD"), &["HMAC_KEY"]),
        ("format.format_type", json!("ORC"), &["Parquet"]),
        ("format.delimiter", json!("||"), &["delimiter"]),
        ("format.delimiter", json!("\""), &["delimiter"]),
        ("format", parquet().with("compression_codec", "LZO"), &["compression_codec", "SNAPPY", "ZSTD", "LZ4_RAW"]),
        ("format", avro().with("compression_codec", deflate), &["compression_level"]),
        ("gcs_path_format", json!("${TABLE}/"), &["TABLE", "STREAM_NAME", "EPOCH"]),
        ("gcs_path_format", json!("${STREAM_NAME}/./"), &["gcs_path_format"]),
        ("gcs_bucket_path", json!("../up"), &["gcs_bucket_path"]),
        ("file_name_pattern", json!("{part}.csv"), &["{part}", "part_number"]),
        ("stream_overrides", json!([{"stream": "users", "gcs_path_format": "${TABLE}/"}]), &["TABLE"]),
    ];
    for (field, value, cause) in cases {
        assert_refused(&destination(csv()).with(field, value), cause);
    }
}

#[test]
fn a_missing_field_is_named() {
    for field in ["gcs_bucket_name", "format", "credential", "credential.hmac_key_secret"] {
        assert_refused(&destination(csv()).without(field), &[field.rsplit('.').next().unwrap()]);
    }
}

#[test]
fn a_secret_in_the_wrong_place_is_not_printed() {
    assert_refused(&destination(csv()).with("credential", SECRET), &["credential"]);
}

#[test]
fn one_warning_names_each_unknown_field_with_the_nearest_known_one() {
    let out = destination(parquet().with("compression", "ZSTD").with("part_size_mb", 5))
        .with("on_invalid_values", "private")
        .with("__injected_by_the_platform", true)
        .with("stream_overrides", json!([{"stream": "users", "colum_types": []}]));
    let outcome = out.sync(&stream("users"), stream("users").rows(0..1));
    let expected = [
        "`format.compression` (nearest: `compression_codec`)",
        "`on_invalid_values` (nearest: `on_invalid_value`)",
        "`stream_overrides[0].colum_types` (nearest: `column_types`)",
    ];
    assert_mentions(&outcome.warning_about("does not know"), &expected);
    assert!(["private", "part_size_mb", "__injected", "hmac"].iter().all(|text| !outcome.printed(text)));
}
