//! Version 4 signatures for HMAC keys, in Amazon's dialect or in Google's.

use std::collections::BTreeMap;

use aws_lc_rs::hmac;
use chrono::{DateTime, Utc};

use crate::store::checksum::sha256_hex;

/// GCS does not compare a signed hash with the body, so computing one would verify nothing.
const PAYLOAD: &str = "UNSIGNED-PAYLOAD";

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Dialect {
    /// What the names of its extension headers start with.
    pub prefix: &'static str,
    scheme: &'static str,
    service: &'static str,
}

impl Dialect {
    pub const AWS: Self = Self { prefix: "x-amz", scheme: "AWS4", service: "s3" };
    pub const GOOGLE: Self = Self { prefix: "x-goog", scheme: "GOOG4", service: "storage" };
}

pub struct Signer<'a> {
    pub dialect: Dialect,
    pub access_id: &'a str,
    pub secret: &'a str,
    pub region: &'a str,
}

impl Signer<'_> {
    /// Signs `headers` and the host, and adds the signature's own headers. The URL's query must be sorted and encoded.
    pub fn sign(&self, method: &str, url: &reqwest::Url, headers: &mut BTreeMap<String, String>, now: DateTime<Utc>) {
        let time = now.format("%Y%m%dT%H%M%SZ").to_string();
        let Dialect { prefix, scheme, service } = self.dialect;
        headers.insert(format!("{prefix}-date"), time.clone());
        headers.insert(format!("{prefix}-content-sha256"), PAYLOAD.into());
        headers.insert("host".into(), url.authority().into());
        let names = headers.keys().map(String::as_str).collect::<Vec<_>>().join(";");
        let lines: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
        let with_value = |pair: &str| if pair.contains('=') { pair.into() } else { format!("{pair}=") };
        let query =
            url.query().map(|query| query.split('&').map(with_value).collect::<Vec<_>>().join("&")).unwrap_or_default();
        let request = [method, url.path(), &query, &lines, &names, PAYLOAD].join("\n");

        let (algorithm, ending) = (format!("{scheme}-HMAC-SHA256"), format!("{}_request", scheme.to_lowercase()));
        let scope = [&time[..8], self.region, service, &ending];
        let text = [algorithm.as_str(), &time, &scope.join("/"), &sha256_hex(request.as_bytes())].join("\n");
        let mac = |key: Vec<u8>, data: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), data.as_bytes()).as_ref().to_vec()
        };
        let signature =
            hex::encode(mac(scope.into_iter().fold(format!("{scheme}{}", self.secret).into_bytes(), mac), &text));
        let credential = format!("{}/{}", self.access_id, scope.join("/"));
        headers.remove("host");
        headers.insert(
            "authorization".into(),
            format!("{algorithm} Credential={credential}, SignedHeaders={names}, Signature={signature}"),
        );
    }
}
