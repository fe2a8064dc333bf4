//! Where requests go, and which hosts may be shown a token.
//!
//! A config may be typed by someone who does not own the machine, whose tokens must therefore reach only Google.

use reqwest::Url;

use crate::error::{Error, Result};

const DEFAULT_ENDPOINT: &str = "https://storage.googleapis.com";

#[derive(Clone, Debug)]
pub struct Bucket {
    pub name: String,
    pub endpoint: Url,
    /// Only signatures use it.
    pub region: String,
}

pub struct Endpoint(Url);

impl Endpoint {
    /// The error completes a sentence about the setting that held the text.
    pub fn parse(text: &str) -> Result<Self, String> {
        let is_usable = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.password().is_none()
                && url.query().is_none()
        };
        let url = Url::parse(text.trim()).ok().filter(is_usable);
        url.map(Self).ok_or_else(|| format!("must be a URL such as {DEFAULT_ENDPOINT}, with no user name or query"))
    }
}

impl Bucket {
    pub fn new(name: &str, endpoint: Option<Endpoint>, region: Option<&str>) -> Result<Self> {
        let name = name.trim();
        let name = name.strip_prefix("gs://").unwrap_or(name).trim_end_matches('/');
        let is_legal = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(is_legal) {
            return Err(Error::config(format!(
                "`{name}` is not a bucket name, which has only letters, digits, `-`, `_` and `.`. Give the folder separately."
            )));
        }
        let Endpoint(endpoint) =
            endpoint.map_or_else(|| Endpoint::parse(DEFAULT_ENDPOINT).map_err(Error::system), Ok)?;
        // GCS takes `auto` for any bucket, so it stands in for text that would break the signature's header.
        let region = region.map(str::trim).filter(|region| region.chars().all(is_legal)).unwrap_or("auto");
        Ok(Self { name: name.into(), endpoint, region: region.to_ascii_lowercase() })
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let is_local_address =
        host.trim_matches(['[', ']']).parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback());
    matches!(url.scheme(), "http" | "https") && (host == "localhost" || is_local_address)
}

/// What comes before `.googleapis.com`, over HTTPS.
fn google_service(url: &Url) -> Option<&str> {
    url.domain()?.strip_suffix(".googleapis.com").filter(|_| url.scheme() == "https")
}

pub fn may_receive_tokens(url: &Url) -> bool {
    is_loopback(url) || google_service(url).is_some()
}

pub fn may_issue_tokens(url: &str) -> bool {
    let Ok(url) = Url::parse(url) else { return false };
    let is_issuer = |label: &str| matches!(label, "oauth2" | "sts" | "iamcredentials");
    let is_region = |label: &str| label.contains('-') && label.ends_with(|c: char| c.is_ascii_digit());
    is_loopback(&url)
        || match google_service(&url).unwrap_or_default().split('.').collect::<Vec<_>>()[..] {
            [label] => label.rsplit('-').next().is_some_and(is_issuer),
            // Not any second label: `sts.storage.googleapis.com` is somebody's bucket.
            [service, region] => is_issuer(service) && is_region(region),
            [service, _, "rep"] => is_issuer(service),
            _ => false,
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_endpoint_is_googles() {
        let bucket = Bucket::new(" gs://my_lake/ ", None, Some("Mars / North")).unwrap();
        assert_eq!(
            (&*bucket.name, bucket.endpoint.as_str(), &*bucket.region),
            ("my_lake", "https://storage.googleapis.com/", "auto")
        );
    }

    #[test]
    fn tokens_go_only_to_google_or_loopback() {
        let allowed = |url| may_receive_tokens(&Url::parse(url).unwrap());
        assert!(
            [
                "https://storage.us-east1.rep.googleapis.com",
                "http://127.0.0.1:9000",
                "http://[::1]",
                "http://localhost"
            ]
            .into_iter()
            .all(allowed)
        );
        assert!(
            ![
                "http://storage.googleapis.com",
                "https://googleapis.com.example",
                "https://xgoogleapis.com",
                "http://127.0.0.1.example"
            ]
            .into_iter()
            .any(allowed)
        );
    }

    #[test]
    fn tokens_come_only_from_googles_token_services_or_loopback() {
        let url = |host: &str| format!("https://{host}/v1/token");
        for host in [
            "sts.googleapis.com",
            "oauth2.googleapis.com",
            "us-east1-iamcredentials.googleapis.com",
            "sts.eu.rep.googleapis.com",
            "127.0.0.1",
        ] {
            assert!(may_issue_tokens(&url(host)), "{host}");
        }
        for host in [
            "storage.googleapis.com",
            "sts.storage.googleapis.com",
            "sts.googleapis.com@x.example",
            "sts.googleapis.com.example",
        ] {
            assert!(!may_issue_tokens(&url(host)), "{host}");
        }
    }
}
