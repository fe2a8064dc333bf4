//! The one path that every request takes: authorise, send, watch for stalls, and try again.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures_util::StreamExt;
use parking_lot::Mutex;
use reqwest::Method;
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::advice::{self, causes, is_untrusted_certificate};
use super::credential::Credential;
use super::endpoint::{Bucket, may_receive_tokens};
use super::limit::RequestLimit;
use super::reply::Reply;
use super::request::{Operation, Request};
use super::retry::{Delays, Retry, RetryPolicy};
use super::sign::{Dialect, Signer};
use super::token::Tokens;
use crate::error::Error;
use crate::store::error::Result;

/// The most memory that is reserved for a reply because of the length that it announces.
const MAX_RESERVED: u64 = 8 << 20;
const MAX_TOKEN_RENEWALS: u32 = 3;

pub struct Client {
    http: reqwest::Client,
    pub bucket: Bucket,
    login: Login,
    policy: RetryPolicy,
    /// A request that waits to try again does not count towards it.
    pub limit: RequestLimit,
    pub bytes_sent: Arc<AtomicU64>,
    pub delays: Delays,
}

/// How far an attempt has come.
struct Progress {
    at: Instant,
    /// When the last of the body went. The wait for a slow refusal must count against the retries.
    sent_at: Instant,
    /// Why the body broke off.
    failure: Option<Error>,
}

enum Login {
    Hmac { access_id: String, secret: SecretString },
    Bearer(Tokens),
}

impl Client {
    pub fn new(bucket: Bucket, credential: Credential, policy: RetryPolicy) -> crate::error::Result<Self> {
        let login = match credential {
            Credential::Hmac { access_id, secret } => Login::Hmac { access_id, secret },
            _ if !may_receive_tokens(&bucket.endpoint) => {
                return Err(Error::config(
                    "Google credentials are sent only to https://*.googleapis.com or to loopback. Change the endpoint, or use an HMAC key.",
                ));
            }
            Credential::File(file) => Login::Bearer(Tokens::new(Some(file), None)?),
            Credential::User { file, access_token } => Login::Bearer(Tokens::new(Some(file), access_token)?),
            Credential::ApplicationDefault => Login::Bearer(Tokens::new(None, None)?),
        };
        // One HTTP/2 connection is several times slower than many of HTTP/1.1. A redirect would carry the token along.
        let mut http = reqwest::Client::builder()
            .http1_only()
            .no_gzip()
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("gcs-connector/", env!("CARGO_PKG_VERSION")));
        if bucket.endpoint.scheme() == "http" {
            // An emulator needs no root certificates, and the machine may have none.
            http = http.tls_certs_only([]);
        }
        let http = http.build().map_err(|error| advice::untrusted(&causes(&error)))?;
        Ok(Self {
            http,
            bucket,
            login,
            policy,
            limit: RequestLimit::default(),
            bytes_sent: Arc::default(),
            delays: Delays::default(),
        })
    }

    pub fn retry(&self, request: &Request) -> Retry {
        let Bucket { name, endpoint, .. } = &self.bucket;
        Retry::new(
            format!("{} in GCS bucket `{name}` at {}", request.operation.facts().1, endpoint.authority()),
            self.policy,
            self.delays.clone(),
        )
    }

    pub fn uses_hmac(&self) -> bool {
        matches!(self.login, Login::Hmac { .. })
    }

    /// The reply if it tells of success, and otherwise the error that explains it.
    pub fn accept(&self, request: &Request, reply: Reply) -> Result<Reply> {
        match reply.status {
            200..300 => Ok(reply),
            _ => Err(advice::explain(request, &reply, &self.bucket.name, self.uses_hmac())),
        }
    }

    pub async fn fetch_xml<T: DeserializeOwned>(&self, request: &Request<'_>) -> Result<T> {
        let mut retry = self.retry(request);
        loop {
            let reply = self.accept(request, self.send(request, &mut retry).await?)?;
            match quick_xml::de::from_reader(&*reply.body) {
                Ok(document) => return Ok(document),
                Err(_) => retry.pause("the reply was not the XML that GCS sends").await?,
            }
        }
    }

    /// `send`, for a caller that has no reason of its own to try again.
    pub async fn call(&self, request: &Request<'_>) -> Result<Reply> {
        self.send(request, &mut self.retry(request)).await
    }

    /// Tries until there is a reply that another attempt would not change.
    pub async fn send(&self, request: &Request<'_>, retry: &mut Retry) -> Result<Reply> {
        let url = request.url(&self.bucket)?;
        // GCS refuses a mix of the two dialects' headers, and drops Amazon's under a token.
        let dialect = if self.uses_hmac() && !request.wants_google_dialect { Dialect::AWS } else { Dialect::GOOGLE };
        let method = request.operation.facts().0;
        let mut renewals = 0;
        loop {
            let queued = Instant::now();
            // Taken before signing, since a signature expires.
            let permit = self.limit.acquire().await;
            retry.excuse(queued.elapsed());
            let mut headers = request.headers(&self.bucket, dialect);
            let mut bearer = None;
            match &self.login {
                Login::Hmac { access_id, secret } => {
                    Signer { access_id, secret: secret.expose_secret(), region: &self.bucket.region, dialect }.sign(
                        method.as_str(),
                        &url,
                        &mut headers,
                        chrono::Utc::now(),
                    )
                }
                Login::Bearer(tokens) => match tokens.get(retry.policy.stall).await? {
                    Ok(token) => {
                        headers.insert("authorization".into(), format!("Bearer {}", token.text));
                        bearer = Some((tokens, token));
                    }
                    Err(why) => {
                        drop(permit);
                        retry.pause(&why).await?;
                        continue;
                    }
                },
            }
            let attempt = headers
                .into_iter()
                .fold(self.http.request(method.clone(), url.clone()), |to, (name, value)| to.header(name, value));
            let began = Instant::now();
            let outcome = self.exchange(attempt, request, retry).await?;
            let was_served = matches!(&outcome, Some(Ok(reply)) if advice::retry_reason(request, reply).is_none());
            let sent = was_served.then(|| request.body.map_or(0, |body| body.checksum.size));
            self.limit.release(permit, sent, began.elapsed());
            let why = match (outcome, bearer) {
                (Some(Ok(Reply { status: 401, .. })), Some((tokens, token))) if renewals < MAX_TOKEN_RENEWALS => {
                    renewals += 1;
                    tokens.revoke(&token)?;
                    "the token was refused".into()
                }
                (Some(Ok(reply)), _) => match advice::retry_reason(request, &reply) {
                    Some(why) => why,
                    None => return Ok(reply),
                },
                (Some(Err(error)), _) => match error.without_url() {
                    error if is_untrusted_certificate(&error) => return Err(advice::untrusted(&causes(&error)).into()),
                    error => causes(&error),
                },
                (None, _) => {
                    // GCS may take minutes to put a large object together.
                    retry.policy.stall *= 1 + u32::from(request.operation == Operation::CompleteUpload);
                    "it stalled".into()
                }
            };
            retry.pause(&why).await?;
        }
    }

    /// One attempt; `None` if it stalled. The outer error is the body's own, which no other attempt would cure.
    async fn exchange(
        &self,
        mut attempt: reqwest::RequestBuilder,
        request: &Request<'_>,
        retry: &mut Retry,
    ) -> Result<Option<reqwest::Result<Reply>>> {
        let began = Instant::now();
        let progress = Arc::new(Mutex::new(Progress { at: began, sent_at: began, failure: None }));
        if matches!(request.operation.facts().0, Method::PUT | Method::POST) {
            // GCS answers 411 without a length, even for an empty body.
            attempt = attempt.header("content-length", request.body.map_or(0, |body| body.checksum.size));
        }
        if let Some(Range { start, end }) = request.range {
            attempt = attempt.header("range", format!("bytes={start}-{}", end - 1));
        }
        if matches!(request.operation, Operation::Get | Operation::Head) {
            // Without this, GCS unpacks a gzip-encoded object and ignores a range. It must stay unsigned.
            // https://cloud.google.com/storage/docs/transcoding
            attempt = attempt.header("accept-encoding", "gzip");
        }
        if let Some(etag) = request.etag {
            attempt = attempt.header("if-match", etag);
        }
        if let Some(body) = request.body {
            let (progress, bytes_sent) = (progress.clone(), self.bytes_sent.clone());
            attempt = attempt.body(reqwest::Body::wrap_stream(body.slices()?.inspect(move |slice| match slice {
                Ok(slice) => {
                    let (mut progress, now) = (progress.lock(), Instant::now());
                    (progress.at, progress.sent_at) = (now, now);
                    bytes_sent.fetch_add(slice.len() as u64, Relaxed);
                }
                Err(error) => progress.lock().failure = Some(error.clone()),
            })));
        }
        let mut exchange = std::pin::pin!(async {
            let mut response = attempt.send().await?;
            let (status, headers, mut body) =
                (response.status().as_u16(), std::mem::take(response.headers_mut()), Vec::new());
            body.reserve(response.content_length().unwrap_or(0).min(MAX_RESERVED) as usize);
            while let Some(chunk) = response.chunk().await? {
                progress.lock().at = Instant::now();
                body.extend_from_slice(&chunk);
            }
            Ok(Reply { status, headers, body: body.into() })
        });
        let outcome = loop {
            let last = progress.lock().at;
            match tokio::time::timeout_at(last + retry.policy.stall, &mut exchange).await {
                Ok(result) => break Some(result),
                Err(_) if progress.lock().at == last => break None,
                Err(_) => {}
            }
        };
        let mut progress = progress.lock();
        retry.excuse(progress.sent_at - began);
        progress.failure.take().map_or(Ok(outcome), |error| Err(error.into()))
    }
}
