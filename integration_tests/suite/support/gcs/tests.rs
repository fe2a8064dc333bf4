//! A bucket that forgave everything would let the other tests pass for nothing.

use reqwest::{Client, Method};

use super::{BUCKET, FakeGcs};
use crate::support::loopback::RUNTIME;

fn bucket_with_digits() -> FakeGcs {
    let gcs = FakeGcs::start();
    gcs.accept_tokens(|token| token == "valid");
    gcs.put("digits", "0123456789", &[("origin", "test")]);
    gcs
}

fn send(gcs: &FakeGcs, method: Method, key: &str, headers: &[(&str, &str)]) -> (u16, String) {
    RUNTIME.block_on(async {
        let client = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let request = client.request(method, format!("{}/{BUCKET}/{key}", gcs.endpoint())).bearer_auth("valid");
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let response = request.send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    })
}

const EMPTY: (&str, &str) = ("content-length", "0");

#[test]
fn a_range_is_served_only_from_the_version_that_was_asked_for() {
    let gcs = bucket_with_digits();
    let headers = [("range", "bytes=2-4"), ("if-match", "\"v1\"")];
    assert_eq!(send(&gcs, Method::GET, "digits", &headers), (206, "234".into()));
    gcs.put("digits", "9876543210", &[]);
    assert_eq!(send(&gcs, Method::GET, "digits", &headers).0, 412);
}

#[test]
fn a_copy_has_the_bytes_and_metadata_of_its_source() {
    let gcs = bucket_with_digits();
    assert_eq!(send(&gcs, Method::PUT, "copy", &[EMPTY, ("x-goog-copy-source", &format!("/{BUCKET}/digits"))]).0, 200);
    let copy = &gcs.objects()["copy"];
    assert_eq!((&copy.data[..], copy.metadata["origin"].as_str()), (&b"0123456789"[..], "test"));
}

#[test]
fn a_delete_heeds_googles_generation_and_no_other_precondition() {
    for (precondition, status) in
        [("x-goog-if-generation-match", 412), ("x-amz-if-generation-match", 204), ("if-match", 204)]
    {
        let gcs = bucket_with_digits();
        assert_eq!(send(&gcs, Method::DELETE, "digits", &[(precondition, "7")]).0, status);
        assert_eq!(gcs.keys().is_empty(), status == 204);
    }
}

#[test]
fn the_bucket_refuses_what_gcs_refuses() {
    let gcs = bucket_with_digits();
    assert_eq!(send(&gcs, Method::POST, "new?uploads", &[]).0, 411);
    assert_eq!(send(&gcs, Method::PUT, "new", &[EMPTY, ("x-amz-meta-a", "1"), ("x-goog-meta-b", "2")]).0, 400);
    assert_eq!(send(&gcs, Method::PUT, "new", &[EMPTY, ("content-md5", "AAAAAAAAAAAAAAAAAAAAAA==")]).0, 400);
    assert_eq!(send(&gcs, Method::DELETE, "new", &[]).0, 404);
    gcs.deny("storage.objects.delete");
    assert_eq!(send(&gcs, Method::PUT, "digits", &[EMPTY]).0, 403);
    assert_eq!(gcs.keys(), ["digits"]);
}

#[test]
fn amz_metadata_is_dropped_in_silence_under_bearer() {
    let gcs = bucket_with_digits();
    assert_eq!(send(&gcs, Method::PUT, "/new", &[EMPTY, ("x-amz-meta-a", "1")]).0, 200);
    assert!(gcs.objects()["/new"].metadata.is_empty());
}
