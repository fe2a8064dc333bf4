//! Checks version 4 signatures in Google's dialect, which `s3s` does not know.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac::{HMAC_SHA256, Key, sign};
use bytes::Bytes;
use hyper::{HeaderMap, Request};

use super::{ACCESS_ID, SECRET};
use crate::support::loopback::header;

const ALGORITHM: &str = "GOOG4-HMAC-SHA256";

pub fn is_used(headers: &HeaderMap) -> bool {
    header(headers, "authorization").starts_with(ALGORITHM)
}

pub fn is_valid(request: &Request<Bytes>) -> bool {
    let value = |name: &str| header(request.headers(), name);
    let field = |name| value("authorization").split([' ', ',']).find_map(|part| part.strip_prefix(name)).unwrap_or("");
    let (signed, time) = (field("SignedHeaders="), value("x-goog-date"));
    let scope = format!("{}/auto/storage/goog4_request", time.get(..8).unwrap_or(""));
    let mut extensions = request.headers().keys().filter(|name| name.as_str().starts_with("x-goog-"));
    let signs_extensions = extensions.all(|name| signed.split(';').any(|one| name == one));

    let headers: String = signed.split(';').map(|name| format!("{name}:{}\n", value(name))).collect();
    let (method, path, query) = (request.method(), request.uri().path(), request.uri().query().unwrap_or(""));
    let canonical = format!("{method}\n{path}\n{query}\n{headers}\n{signed}\n{}", value("x-goog-content-sha256"));
    let text = format!("{ALGORITHM}\n{time}\n{scope}\n{}", hex::encode(digest(&SHA256, canonical.as_bytes())));
    let mut signature = format!("GOOG4{SECRET}").into_bytes();
    for step in scope.split('/').chain([text.as_str()]) {
        signature = sign(&Key::new(HMAC_SHA256, &signature), step.as_bytes()).as_ref().to_vec();
    }
    signs_extensions
        && field("Credential=") == format!("{ACCESS_ID}/{scope}")
        && field("Signature=") == hex::encode(signature)
}
