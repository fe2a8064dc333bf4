//! Which objects are a stream's files.

use chrono::DateTime;

use super::prelude::*;

const KEYS: [&str; 8] = [
    "in/.hidden.csv",
    "in/a.csv",
    "in/b.tsv",
    "in/y=1/m=1/c.csv",
    "in/y=1/m=10/d.csv",
    "in/y=2/m=1/e.csv",
    "inner/f.csv",
    "out/g.csv",
];

#[test]
fn a_file_must_pass_every_filter_that_is_set() {
    let mut source = seeded(&KEYS);
    for (filters, initials) in [
        (json!({}), ".abcdefg"),
        (json!({"globs": ["in/*"]}), ".ab"),
        (json!({"globs": ["in/*.csv", "in/a*", "**/a.csv"]}), ".a"),
        (json!({"globs": ["?n*/[a-f].{csv,tsv}"]}), "abf"),
        (json!({"globs": ["out/*", "**/m=1/*"]}), "ceg"),
        (json!({"globs": ["*.csv"]}), ""),
        (json!({"legacy_prefix": "in"}), ".abcdef"),
        (json!({"legacy_prefix": "in/y", "globs": ["in/**", "out/**"]}), "cde"),
        (json!({"object_names": ["in/a.csv", "in/b", "out/g.csv", "absent"]}), "ag"),
        (json!({"object_names": ["in/a.csv", "out/g.csv"], "globs": ["in/**"]}), "a"),
        (json!({"path_regex": r"in/.\..sv|g\.csv"}), "ab"),
        (json!({"read_partitions": ["m=1"]}), "ce"),
        (json!({"read_partitions": ["m=1", "m=10", "y=1"]}), "cd"),
        (json!({"read_partitions": ["y=2/m=1"]}), "e"),
    ] {
        source = source.with("streams", json!([filters])).set("name", "items").set("format.filetype", "csv");
        let initial = |id: &String| id.rsplit('/').next().unwrap().chars().next().unwrap();
        assert_eq!(source.read().ids().iter().map(initial).collect::<String>(), initials, "{filters}");
    }
}

#[test]
fn markers_placeholders_and_empty_objects_are_no_files() {
    let source = seeded(&["in/a.csv", "in/_SUCCESS", "in/folder/"]);
    source.put("in/empty.csv", "");
    assert_eq!(source.read().ids(), ["in/a.csv"]);
    assert_eq!(source.requested(Op::Get), ["in/a.csv"]);
}

#[test]
fn any_name_can_be_listed_and_read() {
    let keys = ["in//a", "in/100% é+ü &<>#?.csv", "in/a%2Fb", "in/a\\b", "in/tab\u{1}", "in/🙂 "];
    let source = source("text");
    keys.iter().for_each(|key| source.put(key, *key));
    assert_eq!(source.read().rows(), keys.map(|key| json!({"line": key})));
}

#[test]
fn start_date_keeps_the_files_from_that_moment_on_however_it_is_spelt() {
    let mut source = seeded(&["in/before.csv", "in/at.csv"]);
    source.stamp("in/before.csv", DateTime::parse_from_rfc3339("2026-01-30T23:59:59.999Z").unwrap());
    source.stamp("in/at.csv", DateTime::parse_from_rfc3339("2026-01-31T00:00:00Z").unwrap());
    for date in ["2026-01-31", "2026-01-31T00:00:00", "2026-01-31T00:00:00.000000Z", "2026-01-31T02:00:00+02:00"] {
        source = source.with("start_date", date);
        let outcome = source.read();
        assert_eq!(outcome.ids(), ["in/at.csv"], "{date}");
        assert_eq!(outcome.records()[0]["data"]["_ab_source_file_last_modified"], "2026-01-31T00:00:00.000000Z");
    }
}

#[test]
fn files_are_read_in_the_order_of_time_and_then_of_name() {
    let source = seeded(&["in/a.csv", "in/c.csv", "in/b.csv"]);
    ["in/c.csv", "in/b.csv"].iter().for_each(|key| source.stamp(key, std::time::UNIX_EPOCH));
    spoil(&source, Op::Get, "in/b.csv", Fault::Delay(std::time::Duration::from_millis(100)));
    assert_eq!(source.read().ids(), ["in/b.csv", "in/c.csv", "in/a.csv"]);
}

#[test]
fn shards_share_the_files_in_a_way_that_never_changes() {
    let mut source = seeded(&KEYS).set("globs", json!(["**"])).with("shard_count", 3);
    for index in 0..3 {
        let hash = |key: &str| aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, key.as_bytes());
        let is_own = |key: &&str| u64::from_be_bytes(hash(key).as_ref()[..8].try_into().unwrap()) % 3 == index;
        source = source.with("shard_index", index);
        assert_eq!(source.read().ids(), KEYS.into_iter().filter(is_own).collect::<Vec<_>>());
    }
    assert_eq!(source.requested(Op::Get), KEYS);
}

#[test]
fn each_prefix_is_listed_once_for_all_streams() {
    let source = seeded(&KEYS).set("globs", json!(["in/y=1/**", "in/*.csv", "in/a*"]));
    let source = source.and_stream("b", "in/b*").and_stream("c", "out/{g,h}.csv");
    assert_eq!(source.read().ids().len(), 6);
    assert_eq!(source.requested(Op::List), ["in/", "out/"]);
}
