use super::prelude::*;
use super::rest_server::{CLIENT_SECRET, CommitFault, RestServer};
use crate::support::destination::Destination;
use crate::support::tokens::TokenServer;

fn rest() -> (Destination, RestServer) {
    let rest = RestServer::start("ware/house");
    let catalog = json!({"catalog_type": "REST", "uri": rest.server.url(), "client_id": "airbyte", "client_secret": CLIENT_SECRET});
    (tables().with("catalog", catalog), rest)
}

fn biglake() -> (Destination, RestServer, TokenServer) {
    let (tables, rest) = (tables(), RestServer::start("projects/acme/catalogs/lake"));
    let tokens = TokenServer::start(&tables.gcs);
    let catalog =
        json!({"catalog_type": "BIGLAKE", "gcp_project_id": "acme", "catalog_name": "lake", "uri": rest.server.url()});
    let tables = tables.with("catalog", catalog).with("credential", json!({"credential_type": "APPLICATION_DEFAULT"}));
    (tables.env("GCE_METADATA_HOST", tokens.host()), rest, tokens)
}

#[test]
fn biglake_takes_a_merge_and_a_change_of_type_in_the_folder_and_with_the_ids_that_it_chose() {
    let (tables, rest, _tokens) = biglake();
    tables.put(&deduplicated(items()), json!([{"id": 1, "v": 1, "note": "a"}, {"id": 2, "v": 1, "note": "b"}]));
    let changed = deduplicated(items().with("stream.json_schema.properties.v.type", "number"));
    tables.put(&changed, json!([{"id": 2, "v": 1.5, "note": "c"}]));
    assert_eq!(rest.table(&tables.gcs).select(&["id", "v", "note"]), json!([[1, 1.0, "a"], [2, 1.5, "c"]]));
    assert!(rest.catalog.0.lock().callers.iter().all(|(_, project)| project == "acme"));
}

#[test]
fn a_token_that_expires_during_a_sync_is_renewed() {
    let (google, biglake, _tokens) = biglake();
    for (tables, rest) in [rest(), (google, biglake)] {
        let mut run = tables.start(&[&items()]);
        run.send_and_wait(input![items().rows(0..2)]);
        rest.expire_tokens();
        run.send(input![items().complete()]);
        run.finish().succeeded();
        assert_eq!(rest.table(&tables.gcs).select(&["id"]), json!([0, 1]));
    }
}

#[test]
fn a_commit_is_made_once_whatever_becomes_of_its_reply() {
    let (tables, rest) = rest();
    for (id, fault) in
        [CommitFault::LostReply, CommitFault::MadeButFailed, CommitFault::Conflict].into_iter().enumerate()
    {
        rest.catalog.0.lock().commit_faults.push_back(fault);
        tables.put(&items(), json!([{"id": id}]));
    }
    let table = rest.table(&tables.gcs);
    assert_eq!((table.select(&["id"]), table.snapshots().len()), (json!([0, 1, 2]), 3));
    assert_eq!(table.needed_keys(), tables.gcs.keys().into_iter().collect());
}

#[test]
fn a_tag_that_is_made_during_a_sync_keeps_its_snapshot() {
    let ((tables, rest), overwrite) = (rest(), items().mode("overwrite").without_ids());
    let tables = tables.with("snapshot_retention_days", 0);
    tables.put(&overwrite, json!([{"id": 0}]));
    let mut run = tables.start(&[&overwrite]);
    run.send_and_wait(input![overwrite.rows(1..2)]);
    let metadata = rest.table(&tables.gcs).metadata;
    let tagged = metadata["current-snapshot-id"].clone();
    let metadata = metadata.with("refs.audit", json!({"snapshot-id": tagged, "type": "tag"}));
    rest.catalog.0.lock().tables.insert("app/items".into(), serde_json::from_value(metadata).unwrap());
    run.send(input![overwrite.complete()]);
    run.finish().succeeded();
    let mut table = rest.table(&tables.gcs);
    assert_eq!(table.select(&["id"]), json!([1]));
    table.metadata["current-snapshot-id"] = table.metadata["refs"]["audit"]["snapshot-id"].clone();
    assert_eq!(table.select(&["id"]), json!([0]));
}

#[test]
fn check_leaves_no_table_namespace_or_file_and_names_a_bucket_that_is_not_the_configs() {
    let (tables, rest) = rest();
    tables.check().connected();
    rest.catalog.0.lock().bucket = Some("elsewhere");
    assert_mentions(&tables.check().not_connected(), &["`elsewhere`"]);
    let state = rest.catalog.0.lock();
    assert_eq!((state.tables.len(), state.namespaces.len(), tables.gcs.keys()), (0, 0, vec![]));
}

#[test]
fn a_refused_login_names_its_remedy_and_no_secret() {
    let (tables, rest) = rest();
    let tables = tables.with("catalog.client_secret", "wrong-secret");
    let check = tables.check();
    assert!(check.not_connected().contains("client_secret") && !check.printed("wrong-secret"));
    rest.catalog.0.lock().expired_tokens.insert("old-token".into());
    let check =
        tables.without("catalog.client_id").without("catalog.client_secret").with("catalog.token", "old-token").check();
    assert!(check.not_connected().contains("credential") && !check.printed("old-token"));
}

#[test]
fn a_rest_catalog_never_gets_the_google_token_and_biglake_takes_no_hmac_key() {
    let (google, biglake, _tokens) = biglake();
    let (with_hmac, rest) = rest();
    google.with("catalog", with_hmac.config["catalog"].clone()).check().connected();
    assert!(rest.catalog.0.lock().callers.iter().all(|(token, _)| token.starts_with("token-")));
    let catalog = json!({"catalog_type": "BIGLAKE", "gcp_project_id": "acme", "catalog_name": "lake", "uri": biglake.server.url()});
    assert_mentions(&with_hmac.with("catalog", catalog).check().not_connected(), &["HMAC"]);
}
