//! What a refusal means: whether to try again, and otherwise what to tell the user.

use chrono::{DateTime, Utc};

use super::reply::{ErrorBody, Reply};
use super::request::{Operation, Request};
use crate::error::Error;
use crate::store::error::StoreError;
use crate::store::interface::Precondition;

/// GCS allows 15 minutes.
const MAX_CLOCK_SKEW_MINUTES: i64 = 14;

/// The cause of a failure that another attempt may not meet.
/// <https://cloud.google.com/storage/docs/retry-strategy>
pub fn retry_reason(request: &Request, reply: &Reply) -> Option<String> {
    if !matches!(reply.status, 400 | 408 | 429 | 500 | 502..) {
        return None;
    }
    let body = ErrorBody::of(reply);
    let damaged = matches!(&*body.code, "BadDigest" | "IncompleteBody" | "RequestTimeout" | "MalformedXML");
    (reply.status != 400 || damaged).then(|| body.quote(reply.status, request.key))
}

pub fn explain(request: &Request, reply: &Reply, bucket: &str, uses_hmac: bool) -> StoreError {
    let body = ErrorBody::of(reply);
    let (_, task, _) = request.operation.facts();
    let server_time = reply.header("date").and_then(|date| DateTime::parse_from_rfc2822(date).ok());
    let skew = server_time.map_or(0, |time| (Utc::now() - time.to_utc()).num_minutes().abs());
    let say = |remedy: &str| {
        format!("GCS refused to {task} in bucket `{bucket}` ({}). {remedy}", body.quote(reply.status, request.key))
    };
    // GCS has no codes of its own for these causes, and names them only in its explanation.
    let explanation = format!("{} {} {}", body.code, body.message, body.details).to_ascii_lowercase();
    let remedy: String = match (reply.status, &*body.code) {
        (status, code) if code == "RequestTimeTooSkewed" || (matches!(status, 400 | 401 | 403) && skew > MAX_CLOCK_SKEW_MINUTES) => {
            format!("This machine's clock is {skew} minutes off the server's. Set the clock right.")
        }
        (_, "NoSuchUpload") => return Error::transient(say("Something else aborted the upload, such as a lifecycle rule. Run again.")).into(),
        (_, "NoSuchBucket") => "The bucket does not exist. Check its name, or create it.".into(),
        (_, "SignatureDoesNotMatch" | "InvalidAccessKeyId" | "InvalidSecurity") | (401, _) if uses_hmac => {
            "The HMAC access ID or secret is wrong, or the key is not active. Check both under Cloud Storage > Settings > Interoperability.".into()
        }
        (401, _) => "The credential was not accepted. Check that its account and key still exist and are enabled.".into(),
        (_, "RetentionPolicyNotMet" | "ObjectUnderActiveHold") => {
            "A retention policy or a hold protects the object. Lift it, or use a sync mode that appends.".into()
        }
        (_, "UserProjectMissing" | "UserProjectInvalid") => "Requester Pays buckets are not supported. Turn it off for this bucket.".into(),
        (_, "AuthorizationHeaderMalformed" | "InvalidRegion") => "Check the bucket's region in the config.".into(),
        (_, "InvalidObjectName" | "XMinioInvalidObjectName" | "KeyTooLongError") => "Change the bucket path or the templates.".into(),
        (400 | 403, _) if explanation.contains("cloudkms") || explanation.contains("cloud kms") || explanation.contains("kmskey") => {
            "The bucket's Cloud KMS key is disabled, destroyed or not granted to the Cloud Storage service agent. Enable the key, and grant that agent \
             the role CryptoKey Encrypter/Decrypter.".into()
        }
        (403, _) => return StoreError::Denied(say(&missing_permission(request, uses_hmac))),
        (300..=399 | 404 | 405 | 407 | 501, _) | (_, "InvalidBucketName") => "Check the bucket's name, the endpoint and any proxy.".into(),
        _ => return Error::system(say("If the bucket's settings do not explain this, please report it.")).into(),
    };
    Error::config(say(&remedy)).into()
}

fn missing_permission(request: &Request, uses_hmac: bool) -> String {
    let (.., permission) = request.operation.facts();
    let may_replace = matches!(request.operation, Operation::Put | Operation::CompleteUpload | Operation::Copy)
        && request.precondition != Precondition::Absent;
    let to_replace = if may_replace { ", and storage.objects.delete to replace an object" } else { "" };
    // A VM's default scope lets its token only read: https://cloud.google.com/compute/docs/access/service-accounts
    let scope = if uses_hmac {
        ""
    } else {
        " On a VM or a GKE node, its access scope must also allow this: `cloud-platform` or `storage-rw`."
    };
    format!("The account needs {permission}{to_replace}. Grant it the role Storage Object User on the bucket.{scope}")
}

pub fn is_untrusted_certificate(error: &(dyn std::error::Error + 'static)) -> bool {
    // An I/O error's `source` skips the error that it wraps.
    let inner = match error.downcast_ref::<std::io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as &(dyn std::error::Error + 'static)),
        None => error.source(),
    };
    matches!(error.downcast_ref(), Some(rustls::Error::InvalidCertificate(_)))
        || inner.is_some_and(is_untrusted_certificate)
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
