//! Configs that are wrong, sparse or old.

use super::prelude::*;
use crate::support::tokens::TokenServer;

#[test]
fn a_wrong_config_is_refused_by_name_before_any_request() {
    let csv = || source("csv");
    let backed_up = |source: Source, folder: &str| source.set("post_sync_action", "backup").set("backup_path", folder);
    let first = "use_first_found_file_for_schema_discovery";
    for (source, word) in [
        (csv().without("bucket"), "`bucket`"),
        (csv().with("bucket", "lake/in"), "bucket name"),
        (csv().without("credentials"), "credentials.auth_type"),
        (csv().without("credentials.hmac_key_secret"), "hmac_key_secret"),
        (csv().with("streams", json!([])), "`streams`"),
        (csv().with("start_date", "31/01/2026"), "start_date"),
        (csv().with("start_date", "2026-02-30"), "start_date"),
        (csv().with("shard_count", 2), "shard_index"),
        (csv().with("shard_index", 1), "shard_count"),
        (csv().with("shard_index", 2).with("shard_count", 2), "from 0 to 1"),
        (csv().with("scan_interval_seconds", 0), "scan_interval_seconds"),
        (csv().and_stream("items", "other/*"), "streams[1].name"),
        (csv().set("format", json!({})), "streams[0].format.filetype"),
        (csv().set("globs", json!(["in/[a"])), "in/[a"),
        (csv().set("path_regex", "a)|(b"), "path_regex"),
        (csv().set("read_partitions", json!(["2026"])), "read_partitions"),
        (csv().set("validation_policy", "Ignore"), "Skip Record"),
        (csv().set("input_schema", "id: integer"), "input_schema"),
        (csv().set("input_schema", r#"{"id": "varchar"}"#), "`id`"),
        (csv().set("input_schema", r#"{"id": "string"}"#).set("schemaless", true), "schemaless"),
        (csv().set(first, true).set("schemaless", true), first),
        (csv().set(first, true).set("recent_n_files_to_read_for_schema_discovery", 2), first),
        (csv().set("post_sync_action", "backup"), "backup_path"),
        (backed_up(csv(), "/"), "backup_path"),
        (backed_up(csv(), "gs://other/done"), "same bucket"),
        (
            backed_up(backed_up(csv(), "done").set("backup_retention_days", 1).and_stream("b", "b/*"), "done/b"),
            "overlaps",
        ),
    ] {
        assert_mentions(&source.check().not_connected(), &[word]);
        assert_mentions(&source.read_with(&[incremental("items")], &[]).failed(CONFIG_ERROR), &[word]);
        assert!(source.gcs().calls().is_empty(), "{word}");
    }
}

#[test]
fn null_and_blank_fields_mean_their_defaults() {
    for blank in [json!(null), json!("")] {
        let mut source = seeded(&["a.csv"]).with("start_date", blank.clone()).with("delivery_method", blank.clone());
        for field in ["globs", "legacy_prefix", "input_schema", "primary_key", "validation_policy", "read_columns"] {
            source = source.set(field, blank.clone());
        }
        assert_eq!(source.read_discovered().ids(), ["a.csv"]);
    }
    assert_eq!(seeded(&["a.csv"]).set("globs", json!([])).read().ids(), ["a.csv"]);
}

fn with_top_level_key(source: Source) -> Source {
    let key = TokenServer::start(source.gcs()).service_account_file();
    source.without("credentials").with("service_account", key.to_string())
}

#[test]
fn a_service_account_may_stand_at_the_top_as_it_once_did() {
    let outcome = with_top_level_key(seeded(&["in/a.csv"])).read();
    assert_eq!(outcome.ids(), ["in/a.csv"]);
    assert!(outcome.printed("https://storage.googleapis.com/test-bucket/in/a.csv"));
}

#[test]
fn a_config_from_before_streams_makes_one_of_each_csv_file() {
    let source = with_top_level_key(seeded(&["in/users.csv", "in/old/users.csv", "in/a[1].csv", "in/b.txt", "c.csv"]));
    let source = source.without("streams").without("bucket").with("gcs_bucket", BUCKET).with("gcs_path", "in");
    let catalog = source.discover();
    assert_eq!(catalog.iter().map(Stream::name).collect::<Vec<_>>(), ["a[1]", "users"]);
    let mut ids = source.read_with(&catalog, &[]).ids();
    ids.sort_unstable();
    assert_eq!(ids, ["in/a[1].csv", "in/old/users.csv", "in/users.csv"]);
    assert_mentions(&source.with("gcs_path", "nothing").check().not_connected(), &["gcs_path"]);
}

#[test]
fn a_local_folder_needs_no_bucket_and_no_credential() {
    let source = source("csv").without("bucket").without("credentials");
    source.out.save("files/in/a.csv", "id\nlocal\n");
    assert_eq!(source.read_folder(&[]).ids(), ["local"]);
    assert!(source.gcs().calls().is_empty());
}
