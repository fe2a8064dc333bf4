//! The layer before `s3s`: GCS's two header dialects, its refusals, and scripted faults.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use futures_util::stream::{self, StreamExt};
use hyper::{HeaderMap, Request, Response, header::HeaderName};
use md5::{Digest, Md5};
use parking_lot::Mutex;
use regex_lite::Regex;
use s3s::auth::{S3Auth, SecretKey};
use s3s::dto::StreamingBlob;
use s3s::service::{S3Service, S3ServiceBuilder};
use s3s::{Body, S3Result};

use super::bucket::{Bucket, Damaged, Generations, crc32c};
use super::faults::Script;
use super::{ACCESS_ID, BUCKET, Call, Fault, Op, SECRET, goog4};
use crate::support::loopback::{Handler, HangUp, Reply, header, reply};

type TokenCheck = Box<dyn Fn(&str) -> bool + Send>;

#[derive(Default)]
pub(super) struct Settings {
    pub hides_checksums: bool,
    pub denied: Vec<&'static str>,
    pub accepts_token: Option<TokenCheck>,
}

pub(super) struct Front {
    pub bucket: Bucket,
    pub settings: Mutex<Settings>,
    pub script: Script,
    pub calls: Mutex<Vec<Call>>,
    signed: S3Service,
    /// For requests whose Bearer token or GOOG4 signature was checked here.
    trusting: S3Service,
}

struct HmacKeys;

#[async_trait::async_trait]
impl S3Auth for HmacKeys {
    // GCS answers an unknown access id just as it does a wrong secret.
    async fn get_secret_key(&self, access_id: &str) -> S3Result<SecretKey> {
        Ok(if access_id == ACCESS_ID { SECRET } else { "matches no signature" }.into())
    }
}

impl Front {
    pub fn new(bucket: Bucket) -> Self {
        let mut signed = S3ServiceBuilder::new(bucket.clone());
        signed.set_auth(HmacKeys);
        Self {
            signed: signed.build(),
            trusting: S3ServiceBuilder::new(bucket.clone()).build(),
            bucket,
            settings: Mutex::default(),
            script: Script::default(),
            calls: Mutex::default(),
        }
    }

    fn refuse_access(&self, call: &Call) -> Option<Response<Body>> {
        let settings = self.settings.lock();
        let replaces = call.op.stores() && self.bucket.lock().objects.contains_key(&call.key);
        let mut needed = call.op.permissions().iter().copied().chain(replaces.then_some("storage.objects.delete"));
        let is_valid = |token| settings.accepts_token.as_ref().is_some_and(|accepts| accepts(token));
        if bearer_token(call).is_some_and(|token| !is_valid(token)) {
            Some(error(401, "AuthenticationRequired", "The token is not valid."))
        } else if call.op == Op::Other {
            Some(error(403, "AccessDenied", "The role does not cover this request."))
        } else if call.bucket != BUCKET {
            Some(error(404, "NoSuchBucket", "There is no such bucket."))
        } else {
            let missing = needed.find(|permission| settings.denied.contains(permission))?;
            Some(error(403, "AccessDenied", &format!("The account does not have {missing} access.")))
        }
    }

    async fn serve(&self, call: &Call, request: Request<Bytes>) -> Response<Body> {
        let mut request = request.map(Body::from);
        let mut response = if bearer_token(call).is_some() || goog4::is_used(&call.headers) {
            let generation = |name| header(&call.headers, name).parse().ok();
            request.extensions_mut().insert(Generations {
                target: generation("x-goog-if-generation-match"),
                source: generation("x-goog-copy-source-if-generation-match"),
            });
            let headers = request.headers_mut();
            headers.remove("authorization");
            // Under Bearer, GCS drops `x-amz-` headers in silence.
            rename_headers(headers, "x-amz-", "x-dropped-");
            rename_headers(headers, "x-goog-", "x-amz-");
            let mut response = self.trusting.call(request).await.unwrap();
            rename_headers(response.headers_mut(), "x-amz-meta-", "x-goog-meta-");
            response
        } else {
            self.signed.call(request).await.unwrap()
        };
        if self.settings.lock().hides_checksums {
            response.headers_mut().remove("x-goog-hash");
        }
        if call.op == Op::List { add_generations(response).await } else { response }
    }
}

#[async_trait::async_trait]
impl Handler for Front {
    async fn handle(&self, mut request: Request<Bytes>) -> Reply {
        let call = Call::of(&request);
        self.calls.lock().push(call.clone());
        let fault = self.script.play(&call).await;
        match fault {
            Some(Fault::Status(status, code)) => return Ok(error(status, code, "A scripted fault.")),
            Some(Fault::ErrorIn200) => return Ok(error(200, "InternalError", "A scripted fault.")),
            Some(Fault::Reset) => return Err(HangUp),
            Some(Fault::CorruptBody) => corrupt(&mut request),
            _ => {}
        }
        let refusal = refuse_form(&call, &request).or_else(|| self.refuse_access(&call));
        if let Some(refusal) = refusal.or_else(|| refuse_digest(&request)) {
            return Ok(refusal);
        }
        if fault == Some(Fault::CorruptStorage) {
            corrupt(&mut request);
        }
        let response = self.serve(&call, request).await;
        match fault {
            Some(Fault::LostReply) => Err(HangUp),
            Some(Fault::CorruptReply) => Ok(change_body(response, |body| flip_a_bit(&body).into()).await),
            Some(Fault::CutReply) => Ok(cut(response).await),
            _ => Ok(response),
        }
    }
}

async fn change_body(response: Response<Body>, change: impl FnOnce(Bytes) -> Body) -> Response<Body> {
    let (head, mut body) = response.into_parts();
    Response::from_parts(head, change(body.store_all_limited(usize::MAX).await.unwrap()))
}

/// S3's listings have none. This bucket's ETags spell them.
async fn add_generations(listing: Response<Body>) -> Response<Body> {
    static ETAG: LazyLock<Regex> = LazyLock::new(|| Regex::new("<ETag>[^v]+v([0-9]+)").unwrap());
    let add = |xml: Bytes| {
        ETAG.replace_all(str::from_utf8(&xml).unwrap(), "<Generation>$1</Generation>$0").into_owned().into()
    };
    change_body(listing, add).await
}

async fn cut(response: Response<Body>) -> Response<Body> {
    let half = |body: Bytes| {
        let pieces = [Ok(body.slice(..body.len() / 2)), Err(HangUp)];
        // The pause has the first half sent before the error ends the connection.
        let pause = |piece| async {
            tokio::task::yield_now().await;
            piece
        };
        StreamingBlob::wrap(stream::iter(pieces).then(pause)).into()
    };
    change_body(response, half).await
}

fn bearer_token(call: &Call) -> Option<&str> {
    header(&call.headers, "authorization").strip_prefix("Bearer ")
}

fn flip_a_bit(body: &[u8]) -> Bytes {
    let mut changed = body.to_vec();
    changed.get_mut(body.len() / 2).into_iter().for_each(|byte| *byte ^= 1);
    changed.into()
}

fn corrupt(request: &mut Request<Bytes>) {
    if !request.body().is_empty() {
        *request.body_mut() = flip_a_bit(request.body());
        request.extensions_mut().insert(Damaged);
    }
}

/// Refuses requests that S3 and MinIO would take.
fn refuse_form(call: &Call, request: &Request<Bytes>) -> Option<Response<Body>> {
    let uses = |prefix| call.headers.keys().any(|name| name.as_str().starts_with(prefix));
    let is_encoded = request.uri().path().bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~/%".contains(&byte));
    let breaks_signature = !is_encoded
        || uses("x-amz-checksum-")
        || header(&call.headers, "authorization").contains("accept-encoding")
        || header(&call.headers, "x-amz-content-sha256").starts_with("STREAMING")
        || (goog4::is_used(&call.headers) && !goog4::is_valid(request));
    if matches!(request.method().as_str(), "PUT" | "POST") && !call.headers.contains_key("content-length") {
        Some(reply(411, "text/html", "<html><title>Error 411 (Length Required)</title></html>".into()))
    } else if uses("x-amz-") && uses("x-goog-") {
        Some(error(400, "ExcessHeaderValues", "A request cannot have both x-amz and x-goog headers."))
    } else if bearer_token(call).is_none() && breaks_signature {
        Some(error(403, "SignatureDoesNotMatch", "The request changes on its way to the signature check."))
    } else if call.key.len() > 1024 || call.key.contains(['\r', '\n']) {
        Some(error(400, "InvalidObjectName", "The object's name is not valid."))
    } else {
        None
    }
}

fn refuse_digest(request: &Request<Bytes>) -> Option<Response<Body>> {
    let (md5, hash) = (header(request.headers(), "content-md5"), header(request.headers(), "x-goog-hash"));
    let is_wrong = (!md5.is_empty() && md5 != BASE64_STANDARD.encode(Md5::digest(request.body())))
        || (hash.contains("crc32c=") && !hash.contains(&crc32c(request.body())));
    is_wrong.then(|| error(400, "BadDigest", "The digest does not match the body."))
}

fn rename_headers(headers: &mut HeaderMap, from: &str, to: &str) {
    let rename = |name: &HeaderName| match name.as_str().strip_prefix(from) {
        Some(rest) => format!("{to}{rest}").parse().unwrap(),
        None => name.clone(),
    };
    *headers = headers.iter().map(|(name, value)| (rename(name), value.clone())).collect();
}

/// GCS puts the real reason in `Details`.
fn error(status: u16, code: &str, details: &str) -> Response<Body> {
    let fields = format!("<Code>{code}</Code><Message>Refused.</Message><Details>{details}</Details>");
    reply(status, "application/xml", format!("<?xml version='1.0' encoding='UTF-8'?><Error>{fields}</Error>"))
}
