//! What a refusal means: whether to try again, and otherwise what to tell the user.

use chrono::{DateTime, Utc};
use serde::Deserialize;

use super::request::{Reply, Request};
use crate::error::Error;

/// GCS allows 15 minutes.
const MAX_CLOCK_SKEW_MINUTES: i64 = 14;

/// The body of an error reply. Google's front end sends HTML instead, which reads as an empty one.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct ErrorBody {
    pub code: String,
    message: String,
    /// Often holds the real reason.
    details: String,
}

impl ErrorBody {
    pub fn of(reply: &Reply) -> Self {
        quick_xml::de::from_reader(&*reply.body).unwrap_or_default()
    }

    /// Leaves out the key, which can hold values from records.
    fn quote(&self, status: u16, key: &str) -> String {
        let reason = if self.details.is_empty() { &self.message } else { &self.details };
        let reason = if key.contains('/') { reason.replace(key, "…") } else { reason.clone() };
        let reason: String = reason.trim_end_matches('.').chars().take(400).collect();
        let colon = if reason.is_empty() { "" } else { ": " };
        format!("{}{colon}{reason}", format!("HTTP {status} {}", self.code).trim_end())
    }
}

/// The cause of a failure that another attempt may not meet.
pub fn passing_cause(request: &Request, reply: &Reply) -> Option<String> {
    if !matches!(reply.status, 400 | 408 | 429 | 500 | 502..) {
        return None;
    }
    let body = ErrorBody::of(reply);
    let damaged = matches!(&*body.code, "BadDigest" | "IncompleteBody" | "RequestTimeout" | "MalformedXML");
    (reply.status != 400 || damaged).then(|| body.quote(reply.status, request.key))
}

pub fn explain(request: &Request, reply: &Reply, bucket: &str, uses_hmac: bool) -> Error {
    let body = ErrorBody::of(reply);
    let (_, task, permission) = request.operation.facts();
    let server_time = reply.header("date").and_then(|date| DateTime::parse_from_rfc2822(date).ok());
    let skew = server_time.map_or(0, |time| (Utc::now() - time.to_utc()).num_minutes().abs());
    let say = |remedy: &str| {
        format!("GCS refused to {task} in bucket `{bucket}` ({}). {remedy}", body.quote(reply.status, request.key))
    };
    Error::config(say(&match (reply.status, &*body.code) {
        (status, code) if code == "RequestTimeTooSkewed" || (matches!(status, 400 | 401 | 403) && skew > MAX_CLOCK_SKEW_MINUTES) => {
            format!("This machine's clock is {skew} minutes off the server's. Set the clock right.")
        }
        (_, "NoSuchUpload") => return Error::transient(say("Something else aborted the upload, such as a lifecycle rule. Run again.")),
        (_, "NoSuchBucket") => "The bucket does not exist. Check its name, or create it.".into(),
        (_, "SignatureDoesNotMatch" | "InvalidAccessKeyId" | "InvalidSecurity") | (401, _) if uses_hmac => {
            "The HMAC access ID or secret is wrong, or the key is not active. Check both under Cloud Storage > Settings > Interoperability.".into()
        }
        (401, _) => "The credential was not accepted. Check that its account and key still exist and are enabled.".into(),
        (_, "RetentionPolicyNotMet" | "ObjectUnderActiveHold") => {
            "A retention policy or a hold protects the object. Lift it, or use a sync mode that appends.".into()
        }
        (_, "UserProjectMissing" | "UserProjectInvalid") => "Requester Pays buckets are not supported. Turn it off for this bucket.".into(),
        (_, "AuthorizationHeaderMalformed" | "InvalidRegion") => "Check `gcs_bucket_region`.".into(),
        (_, "InvalidObjectName" | "XMinioInvalidObjectName" | "KeyTooLongError") => "Change the bucket path or the templates.".into(),
        (403, _) => format!("The account needs {permission}. Grant it the role Storage Object User on the bucket."),
        (300..=399 | 404 | 405 | 407 | 501, _) | (_, "InvalidBucketName") => "Check the bucket's name, the endpoint and any proxy.".into(),
        _ => return Error::system(say("If the bucket's settings do not explain this, please report it.")),
    }))
}

pub fn untrusted(why: &str) -> Error {
    Error::config(format!(
        "Cannot trust the connection to GCS: {why}. Behind a proxy with a private CA, set SSL_CERT_FILE to a file with its certificate."
    ))
}

/// An error with its sources, which is where HTTP libraries put the reason.
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ").chars().take(600).collect()
}
