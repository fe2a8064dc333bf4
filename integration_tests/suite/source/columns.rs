//! Which columns a record has, and what becomes of rows that do not fit the catalog.

use super::prelude::*;

/// The same row in a format with a header and in one without.
fn sources() -> [Source; 2] {
    [("csv", "a,b,c\n1,2,3\n"), ("jsonl", r#"{"a":"1","b":"2","c":"3"}"#)].map(|(filetype, content)| {
        let source = source(filetype);
        source.put("in/c=S%C3%A3o/k=a=b/n=__HIVE_DEFAULT_PARTITION__/x=1.txt", content);
        source
    })
}

#[test]
fn a_column_that_the_catalog_deselects_is_left_out_under_every_policy() {
    for mut source in sources() {
        let catalog = [source.discover().remove(0).without("stream.json_schema.properties.b")];
        for policy in ["Emit Record", "Skip Record", "Wait for Discover"] {
            source = source.set("validation_policy", policy);
            let outcome = source.read_with(&catalog, &[]);
            assert_eq!(outcome.rows(), [json!({"a": "1", "c": "3"})], "{policy}");
            assert_eq!(outcome.warnings(), NONE);
        }
    }
}

#[test]
fn read_columns_keeps_only_those_and_the_extra_ones() {
    for source in sources() {
        let extra = json!([{"name": "origin", "value": "a \"shop\""}, {"name": "c", "value": ""}]);
        let source = source.set("read_columns", json!(["a"])).set("extra_columns", extra);
        let expected = [json!({"a": "1", "origin": "a \"shop\"", "c": ""})];
        assert_eq!(source.discover()[0].0["stream"]["json_schema"]["discovered_columns"], json!(["a", "c", "origin"]));
        assert_eq!(source.read_discovered().rows(), expected);
        assert_eq!(source.read().rows(), expected);
        let misspelt = source.set("read_columns", json!(["z"])).run(&["discover"]);
        assert_mentions(&misspelt.failed(CONFIG_ERROR), &["`z`", "read_columns"]);
    }
}

#[test]
fn folders_become_columns_when_asked_and_replace_the_files_own() {
    for source in sources() {
        assert_eq!(source.read_discovered().rows(), [json!({"a": "1", "b": "2", "c": "3"})]);
        let rows = source.set("parse_partitions", true).read_discovered().rows();
        assert_eq!(rows, [json!({"a": "1", "b": "2", "c": "São", "k": "a=b", "n": null})]);
    }
}

#[test]
fn the_folders_of_every_file_count() {
    let source = seeded(&["in/y=1/a", "in/m=2/b"]).set("parse_partitions", true);
    let rows = source.set("recent_n_files_to_read_for_schema_discovery", 1).read_discovered().rows();
    assert!(rows.contains(&json!({"id": "in/y=1/a", "y": "1"})) && rows.contains(&json!({"id": "in/m=2/b", "m": "2"})));
}

/// Reads a file with a misfit between two rows that fit the schema.
fn read_with_misfit(policy: &str, misfit: &str) -> Outcome {
    let source = source("jsonl").set("validation_policy", policy);
    source.put("in/a", r#"{"note": "x", "n": 1}"#);
    let catalog = source.discover();
    source.put("in/a", format!("{{\"n\": 1}}\n{misfit}\n{{\"n\": null}}\n"));
    source.read_with(&catalog, &[])
}

const MISFITS: [(&str, &str); 2] =
    [(r#"{"note": "x", "n": "confidential"}"#, "`n`"), (r#"{"new": "confidential"}"#, "`new`")];

#[test]
fn emit_record_sends_a_misfit_as_it_is() {
    for (misfit, _) in MISFITS {
        assert_eq!(read_with_misfit("Emit Record", misfit).rows()[1], misfit.parse::<Value>().unwrap());
    }
}

#[test]
fn skip_record_leaves_out_just_the_misfit_and_says_so() {
    for (misfit, word) in MISFITS.into_iter().chain([(r#"{"n": confidential}"#, "JSON")]) {
        let outcome = read_with_misfit("Skip Record", misfit);
        assert_eq!(outcome.rows(), [json!({"n": 1}), json!({"n": null})]);
        assert_mentions(&outcome.warning_about("skipped"), &["1 bad row", "in/a", "line 2", word]);
        assert!(!outcome.printed("confidential"));
    }
}

#[test]
fn wait_for_discover_fails_at_the_misfit() {
    for (misfit, column) in MISFITS {
        let outcome = read_with_misfit("Wait for Discover", misfit);
        assert_mentions(&outcome.failed(CONFIG_ERROR), &["in/a", "line 2", column, "Refresh"]);
        assert_eq!(outcome.records().len(), 1);
        assert!(!outcome.printed("confidential"));
    }
}

#[test]
fn a_cell_that_does_not_fit_or_has_no_column_is_reported_without_its_content() {
    let source = source("csv").set("input_schema", r#"{"n": "integer"}"#);
    source.put("in/a.csv", "n,new\nconfidential,confidential\n");
    let outcome = source.read_discovered();
    assert_eq!(outcome.rows(), [json!({"n": "confidential"})]);
    outcome.warning_about("sent as text, in n");
    outcome.warning_about("left out: new");
    assert!(!outcome.warnings().concat().contains("confidential"));
}
