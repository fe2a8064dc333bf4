//! Where objects go, and what they are tagged with.

use super::prelude::*;

/// Writes one row to each stream, and gives every key in the bucket.
#[track_caller]
fn keys_after(out: &Destination, streams: &[&Stream]) -> Vec<String> {
    let messages: Vec<_> =
        streams.iter().map(|stream| vec![stream.record(json!({"id": 1})), stream.complete()]).collect();
    out.write(streams, input![messages]).succeeded();
    out.gcs.keys()
}

#[test]
fn paths_join_as_upstream_joins_them() {
    for (bucket_path, path_format, namespace, key) in [
        ("out/", "${NAMESPACE}/${STREAM_NAME}/", json!("app"), "out/app/users/0.csv"),
        ("out", "${NAMESPACE}/${STREAM_NAME}/", Value::Null, "out/users/0.csv"),
        ("out", "${NAMESPACE}/${STREAM_NAME}/", json!(""), "out/users/0.csv"),
        ("", "${NAMESPACE}/${STREAM_NAME}/", Value::Null, "/users/0.csv"),
        ("", "${STREAM_NAME}/", Value::Null, "users/0.csv"),
        ("/out//deep", "/${STREAM_NAME}//", json!("app"), "/out/deep/users/0.csv"),
        ("out", "${STREAM_NAME}", json!("app"), "out/users0.csv"),
        ("db-${NAMESPACE}", "sync=${SYNC_ID}/", json!("app"), "db-app/sync=31/0.csv"),
        ("a+b (c) [d]", "é&<x>%20?#/{date}/", json!("app"), "a+b (c) [d]/é&<x>%20?#/{date}/0.csv"),
    ] {
        let out = destination(csv()).with("gcs_bucket_path", bucket_path).with("gcs_path_format", path_format);
        assert_eq!(keys_after(&out, &[&stream("users").namespace(namespace)]), [key]);
    }
}

#[test]
fn time_variables_tell_one_instant_in_utc() {
    let out = destination(csv())
        .with("gcs_path_format", "${EPOCH}/${YEAR}-${MONTH}-${DAY}T${HOUR}.${MINUTE}.${SECOND}.${MILLISECOND}/")
        .with("file_name_pattern", "{date}/{date:yyyy_MM}")
        .env("TZ", "FAR-14");
    let before = chrono::Utc::now().timestamp_millis();
    let key = keys_after(&out, &[&stream("users")]).remove(0);
    let epoch = key.split('/').nth(1).unwrap().parse().unwrap();
    assert!((before..=chrono::Utc::now().timestamp_millis()).contains(&epoch));
    let start = chrono::DateTime::from_timestamp_millis(epoch).unwrap();
    assert_eq!(key, format!("out/{epoch}/{}", start.format("%Y-%m-%dT%H.%M.%S.0%3f/%Y_%m_%d/%Y_%m")));
}

#[test]
fn each_object_gets_one_fresh_uuid() {
    let out = destination(jsonl())
        .with("gcs_path_format", "${UUID}/${UUID}/")
        .with("file_name_pattern", "{sync_id}_{timestamp}{format_extension}")
        .with("max_object_size_mb", 1);
    let users = stream("users");
    out.sync(&users, users.heavy_rows(0..40));
    let mut folders = Vec::new();
    for key in out.gcs.keys() {
        let uuid = key[4..40].to_owned();
        assert_eq!(uuid::Uuid::parse_str(&uuid).unwrap().get_version_num(), 4);
        assert_matches(&key, &format!(r"out/{uuid}/{uuid}/31_\d{{13}}\.jsonl"));
        assert!(!folders.contains(&uuid));
        folders.push(uuid);
    }
    assert!(folders.len() > 1);
}

#[test]
fn names_are_made_safe_as_upstream_makes_them() {
    for (name, folder) in [
        ("Crème  brûlée", "Creme__brulee"),
        ("größe", "gro_e"),
        ("🦀ﬂ②", "_fl2"),
        ("50%#[x]", "50___x_"),
        ("a/b!*'()&$@=;:+,?-.c", "a/b!*'()&$@=;:+,?-.c"),
        ("${YEAR}", "$_YEAR_"),
        ("..", "__"),
        ("a/./../b", "a/_/__/b"),
    ] {
        assert_eq!(
            keys_after(&destination(csv()).with_plain_keys(), &[&stream(name)]),
            [format!("out/{folder}/0.csv")]
        );
    }
}

#[test]
fn exact_names_escape_only_what_would_break_a_path_or_a_glob() {
    let out = destination(csv()).with("gcs_path_format", "${NAMESPACE_EXACT}/${STREAM_NAME_EXACT}/");
    let streams = [&stream("売上 é+").namespace(".."), &stream("/%#[]*?\n").namespace("my db")];
    assert_eq!(keys_after(&out, &streams), ["out/__/売上 é+/0.csv", "out/my db/%2F%25%23%5B%5D%2A%3F%0A/0.csv"]);
}

#[test]
fn names_that_render_alike_are_refused_with_both_remedies() {
    for (one, other) in [("line items", "line_items"), ("売上", "在庫")] {
        let (out, streams) = (destination(csv()), [&stream(one), &stream(other)]);
        let message = out.write(&streams, input![streams[0].rows(0..1)]).failed(CONFIG_ERROR);
        assert_mentions(&message, &[one, other, "stream_overrides", "STREAM_NAME_EXACT"]);
        assert!(out.gcs.keys().is_empty());
        let out = out.with("stream_overrides", json!([{"stream": one, "gcs_path_format": "apart/"}]));
        assert_eq!(keys_after(&out, &streams).len(), 2);
    }
}

#[test]
fn namespaces_that_render_alike_are_refused() {
    let streams = [&stream("users").namespace("eu west"), &stream("users").namespace("eu_west")];
    let message = destination(csv()).write(&streams, Vec::new()).failed(CONFIG_ERROR);
    assert_mentions(&message, &["eu west", "eu_west", "NAMESPACE_EXACT"]);
}

#[test]
fn one_name_in_several_namespaces_stays_apart() {
    let out = destination(csv()).with("gcs_path_format", "${NAMESPACE}/${STREAM_NAME}/");
    let streams = [Value::Null, json!("a"), json!("b")].map(|namespace| stream("users").namespace(namespace));
    assert_eq!(keys_after(&out, &streams.each_ref()), ["out/a/users/0.csv", "out/b/users/0.csv", "out/users/0.csv"]);
}

#[test]
fn streams_that_share_a_folder_on_purpose_never_share_a_key() {
    let streams: Vec<_> = (0..12).map(|index| stream(&format!("s{index}"))).collect();
    for pattern in ["{part_number}{format_extension}", "all{format_extension}"] {
        let out = destination(csv()).with("gcs_path_format", "shared/").with("file_name_pattern", pattern);
        assert_eq!(keys_after(&out, &streams.iter().collect::<Vec<_>>()).len(), 12);
    }
}

#[test]
fn part_numbers_go_on_from_the_highest_on_any_page_of_the_listing() {
    let out = destination(csv()).with_plain_keys();
    for name in (0..30).map(|part| format!("{part}.csv")).chain(["98.csv".into(), "500.txt".into()]) {
        out.gcs.put(&format!("out/users/{name}"), "", &[]);
    }
    assert_eq!(keys_after(&out, &[&stream("users")]).last().unwrap(), "out/users/99.csv");
}

#[test]
fn a_taken_name_gets_a_number_before_its_extension() {
    let out = destination(gzipped(csv())).with_plain_keys().with("file_name_pattern", "latest{format_extension}");
    let users = stream("users");
    for run in 0..3 {
        out.sync(&users, users.rows(run..run + 1));
    }
    assert_eq!(out.gcs.keys(), ["out/users/latest-1.csv.gz", "out/users/latest-2.csv.gz", "out/users/latest.csv.gz"]);
    assert_eq!(out.ids(), [0, 1, 2]);
}

#[test]
fn no_key_is_written_twice_when_objects_roll_under_one_name() {
    let out = destination(jsonl()).with("file_name_pattern", "data{format_extension}").with("max_object_size_mb", 1);
    let users = stream("users");
    out.sync(&users, users.heavy_rows(0..50));
    assert_eq!(out.gcs.calls().iter().filter(|call| call.op.stores()).count(), out.gcs.keys().len());
    assert_eq!(out.ids(), range(0..50));
}

#[test]
fn an_override_applies_to_its_stream_and_namespace_only() {
    let overrides = json!([
        {"stream": "users", "namespace": "eu", "gcs_path_format": "private/"},
        {"stream": "orders", "file_name_pattern": "orders_{part_number}{format_extension}"},
    ]);
    let out =
        destination(csv()).with("gcs_path_format", "${NAMESPACE}/${STREAM_NAME}/").with("stream_overrides", overrides);
    let (users, orders) = (stream("users"), stream("orders"));
    let streams = [&users, &orders, &users.clone().namespace("eu"), &orders.clone().namespace("eu")];
    assert_eq!(
        keys_after(&out, &streams),
        ["out/app/orders/orders_0.csv", "out/app/users/0.csv", "out/eu/orders/orders_0.csv", "out/private/0.csv"]
    );
}

#[test]
fn objects_have_a_fitting_content_type_and_no_content_encoding() {
    for (format, extension) in every_format() {
        let out = destination(format).with_plain_keys();
        assert_eq!(keys_after(&out, &[&stream("users")]), [format!("out/users/0{extension}")]);
        let (_, object) = out.only_object();
        let expected = match extension {
            ".jsonl" => "json",
            gzipped if gzipped.ends_with(".gz") => "application/gzip",
            other => &other[1..],
        };
        assert_mentions(&object.content_type.unwrap(), &[expected]);
        assert_eq!(object.content_encoding, None);
    }
}

#[test]
fn objects_are_tagged_with_their_generation_and_stream_and_an_overwrites_with_its_run() {
    let users = || stream("usérs");
    for (users, generation, has_run) in [
        (users(), "7", false),
        (users().without_ids(), "0", false),
        (users().without_ids().mode("overwrite"), "0", true),
        (users().with_constant_ids(), "1", false),
    ] {
        let out = destination(csv());
        keys_after(&out, &[&users]);
        let tags = out.only_object().1.metadata;
        assert_eq!(tags["ab-generation-id"], generation);
        assert_eq!(tags["ab-stream"], stream_tag("app", "usérs"));
        assert_eq!([tags.contains_key("ab-run"), tags.contains_key("ab-published-last")], [has_run; 2]);
        tags.get("ab-run").inspect(|run| assert_matches(run, r"\d{16}-[0-9a-f]{16}"));
    }
}
