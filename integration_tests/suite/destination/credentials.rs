//! Each kind of OAuth credential, against token servers on loopback.

use super::prelude::*;
use crate::support::loopback::header;
use crate::support::tokens::{REFRESH_TOKEN, SUBJECT_TOKEN, TokenServer};

const GCLOUD_FILE: &str = ".config/gcloud/application_default_credentials.json";

/// A destination on Application Default Credentials, whose metadata server is the token server.
fn with_token_server() -> (Destination, TokenServer) {
    let out =
        destination(jsonl()).with_plain_keys().with("credential", json!({"credential_type": "APPLICATION_DEFAULT"}));
    let tokens = TokenServer::start(&out.gcs);
    (out.env("GCE_METADATA_HOST", tokens.host()), tokens)
}

fn with_key_text(out: Destination, kind: &str, file: &Value) -> Destination {
    out.with("credential", json!({"credential_type": kind, "credentials_json": format!("{file:#}")}))
}

fn external_account(out: &Destination, tokens: &TokenServer) -> Value {
    tokens.external_account_file(&out.save("identity.jwt", SUBJECT_TOKEN))
}

/// Checks and overwrites, and asserts that every request bore a token with this start, and only Google's headers.
#[track_caller]
fn assert_works_with(out: &Destination, token_start: &str) {
    let users = stream("users").truncating();
    out.check().connected();
    out.gcs.put("out/users/0.jsonl", "", &[("ab-generation-id", "6")]);
    out.gcs.put("out/users/1.jsonl", "", &[("ab-generation-id", "7")]);
    assert!(!out.sync(&users, users.rows(0..2)).printed(token_start));
    assert_eq!(out.gcs.keys(), ["out/users/1.jsonl", "out/users/2.jsonl"]);
    assert_eq!(out.gcs.objects()["out/users/2.jsonl"].metadata["ab-generation-id"], "7");
    for call in out.gcs.calls() {
        assert!(header(&call.headers, "authorization").starts_with(&format!("Bearer {token_start}")), "{call:?}");
        assert!(call.headers.keys().all(|name| !name.as_str().starts_with("x-amz-")), "{call:?}");
    }
}

/// How the header of a self-signed token starts: `{"` in Base64.
const JWT: &str = "eyJ";

#[test]
fn a_service_account_signs_its_own_tokens() {
    let (out, tokens) = with_token_server();
    assert_works_with(&with_key_text(out, "SERVICE_ACCOUNT", &tokens.service_account_file()), JWT);
}

#[test]
fn a_federated_identity_is_exchanged_for_a_token() {
    let (out, tokens) = with_token_server();
    let file = external_account(&out, &tokens);
    assert_works_with(&with_key_text(out, "WORKLOAD_IDENTITY_FEDERATION", &file), "sts-token");
}

#[test]
fn a_federated_identity_can_impersonate_a_service_account() {
    let (out, tokens) = with_token_server();
    let file = external_account(&out, &tokens).with("service_account_impersonation_url", tokens.impersonation_url());
    assert_works_with(&with_key_text(out, "WORKLOAD_IDENTITY_FEDERATION", &file), "impersonated-token");
}

#[test]
fn default_credentials_come_first_from_the_file_that_the_environment_names() {
    let (out, tokens) = with_token_server();
    out.save(GCLOUD_FILE, tokens.user_file().to_string());
    let key_file = out.save("key.json", tokens.service_account_file().to_string());
    assert_works_with(&out.env("GOOGLE_APPLICATION_CREDENTIALS", key_file), JWT);
}

#[test]
fn default_credentials_come_next_from_gclouds_file() {
    let (out, tokens) = with_token_server();
    out.save(GCLOUD_FILE, tokens.user_file().with("quota_project_id", "billed-project").to_string());
    assert_works_with(&out, "oauth-token");
}

#[test]
fn default_credentials_come_last_from_the_metadata_server() {
    let (out, tokens) = with_token_server();
    assert_works_with(&out, "metadata-token");
    assert_eq!(tokens.issued(), 2, "one token serves a whole run");
}

#[test]
fn a_token_that_is_revoked_midway_is_replaced() {
    let (users, orders) = (stream("users"), stream("orders"));
    for is_federated in [false, true] {
        let (out, tokens) = with_token_server();
        let file = external_account(&out, &tokens);
        let out = if is_federated { with_key_text(out, "WORKLOAD_IDENTITY_FEDERATION", &file) } else { out };
        let mut run = out.start(&[&users, &orders]);
        run.send(input![users.rows(0..1), users.state(1), users.complete()]);
        run.wait_for_states(1);
        tokens.revoke_all();
        run.send(input![orders.rows(0..1), orders.complete()]);
        run.finish().succeeded();
        assert_eq!((out.gcs.keys().len(), tokens.issued()), (2, 2));
    }
}

#[track_caller]
fn assert_config_error(out: &Destination, secret: &str) -> String {
    let users = stream("users");
    let (check, write) = (out.check(), out.write(&[&users], input![users.rows(0..1), users.complete()]));
    assert!(!check.printed(secret) && !write.printed(secret));
    check.not_connected();
    write.failed(CONFIG_ERROR)
}

#[test]
fn tokens_that_the_bucket_keeps_refusing_are_a_config_error() {
    let (out, _tokens) = with_token_server();
    out.gcs.accept_tokens(|_| false);
    assert_mentions(&assert_config_error(&out, "metadata-token"), &["GCS"]);
}

#[test]
fn a_login_that_the_token_service_refuses_is_a_config_error() {
    let (out, tokens) = with_token_server();
    out.save(GCLOUD_FILE, tokens.user_file().with("refresh_token", format!("{REFRESH_TOKEN}-expired")).to_string());
    assert_config_error(&out, REFRESH_TOKEN);
    assert!(out.gcs.calls().is_empty());
}

#[test]
fn a_broken_key_file_is_a_config_error_that_does_not_quote_it() {
    let (mut out, tokens) = with_token_server();
    let key_file = tokens.service_account_file();
    for file in
        [json!("confidential"), key_file.clone().with("private_key", "confidential"), key_file.without("client_email")]
    {
        out = with_key_text(out, "SERVICE_ACCOUNT", &file);
        assert_config_error(&out, "confidential");
    }
}

#[test]
fn a_config_cannot_run_a_program() {
    let (out, tokens) = with_token_server();
    let marker = out.path("it-ran");
    let source = json!({"executable": {"command": format!("/usr/bin/touch {}", marker.display())}});
    let file = external_account(&out, &tokens).with("credential_source", source);
    let out =
        with_key_text(out, "WORKLOAD_IDENTITY_FEDERATION", &file).env("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES", "1");
    assert_mentions(&assert_config_error(&out, SUBJECT_TOKEN), &["executable"]);
    assert!(!marker.exists());
}
