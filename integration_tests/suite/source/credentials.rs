//! The four logins, and the form of URL that each gives.

use super::prelude::*;
use crate::support::gcs::SECRET;
use crate::support::loopback::header;
use crate::support::tokens::{REFRESH_TOKEN, TokenServer};

const KEY: &str = "in/k=1/é +.csv";
const PLAIN_URL: &str = "gs://test-bucket/in/k=1/é +.csv";

/// Checks, reads and backs up. Asserts how every request was authorised, and that nothing of `secrets` was printed.
#[track_caller]
fn assert_works(source: Source, authorization: &str, url: &str, secrets: &[&str]) {
    let source = source.set("post_sync_action", "backup").set("backup_path", "done");
    source.seed(&[KEY]);
    let (check, first) = (source.check(), source.read_discovered());
    check.connected();
    assert_eq!(first.succeeded().records()[0]["data"]["_ab_source_file_url"], url);
    let second = source.read_after(&first);
    assert_eq!(second.ids(), NONE);
    assert_eq!(source.gcs().keys(), [format!("done/{KEY}.v1")]);
    for call in source.gcs().calls() {
        assert!(header(&call.headers, "authorization").contains(authorization), "{call:?}");
    }
    assert!(![check, first, second].iter().any(|outcome| secrets.iter().any(|secret| outcome.printed(secret))));
}

#[test]
fn an_hmac_key_signs_each_request() {
    assert_works(source("csv"), "4-HMAC-SHA256 ", PLAIN_URL, &[SECRET]);
}

#[test]
fn a_service_account_gives_encoded_https_urls() {
    let source = source("csv");
    let tokens = TokenServer::start(source.gcs());
    let login = json!({"auth_type": "Service", "service_account": tokens.service_account_file().to_string()});
    let url = "https://storage.googleapis.com/test-bucket/in/k%3D1/%C3%A9%20%2B.csv";
    assert_works(source.with("credentials", login), "Bearer eyJ", url, &["PRIVATE KEY", "eyJ"]);
}

#[test]
fn a_users_access_token_is_used_as_it_is_given() {
    let login = json!({
        "auth_type": "Client", "client_id": "test-client", "client_secret": "made-up-client-secret",
        "refresh_token": REFRESH_TOKEN, "access_token": "given-token",
    });
    let source = source("csv").with("credentials", login);
    source.gcs().accept_tokens(|token| token == "given-token");
    assert_works(source, "Bearer given-token", PLAIN_URL, &["given-token", "made-up-client-secret", REFRESH_TOKEN]);
}

#[test]
fn default_credentials_come_from_the_machine() {
    let source = source("csv").with("credentials", json!({"auth_type": "Default"}));
    let tokens = TokenServer::start(source.gcs());
    assert_works(
        source.env("GCE_METADATA_HOST", tokens.host()),
        "Bearer metadata-token",
        PLAIN_URL,
        &["metadata-token"],
    );
}

#[test]
fn a_wrong_secret_or_key_file_is_a_config_error_that_does_not_quote_it() {
    let key_file = json!({"type": "service_account", "private_key": "confidential"});
    for source in [
        source("csv").with("credentials.hmac_key_secret", "confidential"),
        source("csv").with("credentials", json!({"auth_type": "Service", "service_account": "confidential"})),
        source("csv").with("credentials", json!({"auth_type": "Service", "service_account": key_file.to_string()})),
    ] {
        let (check, read) = (source.check(), source.read());
        check.not_connected();
        read.failed(CONFIG_ERROR);
        assert!(!check.printed("confidential") && !read.printed("confidential"));
    }
}
