//! AWS Signature Version 4, which GCS accepts for HMAC keys.

use std::collections::BTreeMap;

use aws_lc_rs::hmac;
use chrono::{DateTime, Utc};

use crate::store::sha256_hex;

/// GCS does not compare a signed hash with the body, so computing one would verify nothing.
const PAYLOAD: &str = "UNSIGNED-PAYLOAD";

pub struct Signer<'a> {
    pub access_id: &'a str,
    pub secret: &'a str,
    pub region: &'a str,
}

impl Signer<'_> {
    /// Signs `headers` and the host, and adds the signature's own headers. The URL's query must be sorted and encoded.
    pub fn sign(&self, method: &str, url: &reqwest::Url, headers: &mut BTreeMap<String, String>, now: DateTime<Utc>) {
        let time = now.format("%Y%m%dT%H%M%SZ").to_string();
        headers.insert("x-amz-date".into(), time.clone());
        headers.insert("x-amz-content-sha256".into(), PAYLOAD.into());
        headers.insert("host".into(), url.authority().into());
        let names = headers.keys().map(String::as_str).collect::<Vec<_>>().join(";");
        let lines: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
        let with_value = |pair: &str| if pair.contains('=') { pair.into() } else { format!("{pair}=") };
        let query =
            url.query().map(|query| query.split('&').map(with_value).collect::<Vec<_>>().join("&")).unwrap_or_default();
        let request = [method, url.path(), &query, &lines, &names, PAYLOAD].join("\n");

        let scope = [&time[..8], self.region, "s3", "aws4_request"];
        let text = ["AWS4-HMAC-SHA256", &time, &scope.join("/"), &sha256_hex(request.as_bytes())].join("\n");
        let mac = |key: Vec<u8>, data: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), data.as_bytes()).as_ref().to_vec()
        };
        let signature =
            hex::encode(mac(scope.into_iter().fold(format!("AWS4{}", self.secret).into_bytes(), mac), &text));
        let credential = format!("{}/{}", self.access_id, scope.join("/"));
        headers.remove("host");
        headers.insert(
            "authorization".into(),
            format!("AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders={names}, Signature={signature}"),
        );
    }
}
