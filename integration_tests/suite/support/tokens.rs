//! Google's token services on loopback: OAuth refresh, STS, impersonation and the metadata server.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use bytes::Bytes;
use hyper::Request;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::gcs::FakeGcs;
use super::loopback::{Handler, Reply, Server, header, reply};

pub const SUBJECT_TOKEN: &str = "identity-from-another-cloud";
pub const REFRESH_TOKEN: &str = "made-up-refresh-token";
const ACCOUNT: &str = "writer@test-project.iam.gserviceaccount.com";
const METADATA_TOKEN_PATH: &str = "/computeMetadata/v1/instance/service-accounts/default/token";

/// Tokens read `<service>-token-<serial>`, so a test can tell which service gave the one that reached the bucket.
#[derive(Default)]
struct Issuer {
    valid: Mutex<Vec<String>>,
    serial: Mutex<usize>,
}

impl Issuer {
    fn issue(&self, service: &str) -> String {
        let mut serial = self.serial.lock();
        *serial += 1;
        let token = format!("{service}-token-{serial}");
        self.valid.lock().push(token.clone());
        token
    }

    fn is_valid(&self, token: &str) -> bool {
        self.valid.lock().iter().any(|valid| valid == token)
    }

    fn grant(&self, service: &str) -> Value {
        json!({
            "access_token": self.issue(service),
            "token_type": "Bearer",
            "expires_in": 3600,
            "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
        })
    }
}

#[async_trait::async_trait]
impl Handler for Issuer {
    async fn handle(&self, request: Request<Bytes>) -> Reply {
        let form: HashMap<_, _> = form_urlencoded::parse(request.body()).collect();
        let fields = serde_json::from_slice(request.body()).unwrap_or_else(|_| json!(form));
        let caller = header(request.headers(), "authorization").trim_start_matches("Bearer ");
        let answer = match request.uri().path() {
            "/token" if fields["refresh_token"] == REFRESH_TOKEN => self.grant("oauth"),
            "/v1/token" if fields["subject_token"] == SUBJECT_TOKEN => self.grant("sts"),
            METADATA_TOKEN_PATH if header(request.headers(), "metadata-flavor") == "Google" => self.grant("metadata"),
            path if path.ends_with(":generateAccessToken") && self.is_valid(caller) => {
                let expiry = chrono::Utc::now() + chrono::Duration::hours(1);
                json!({"accessToken": self.issue("impersonated"), "expireTime": expiry.to_rfc3339()})
            }
            _ => return Ok(reply(400, "application/json", json!({"error": "invalid_grant"}).to_string())),
        };
        let mut response = reply(200, "application/json", answer.to_string());
        response.headers_mut().insert("metadata-flavor", "Google".parse().unwrap());
        Ok(response)
    }
}

pub struct TokenServer {
    issuer: Arc<Issuer>,
    server: Server,
}

impl TokenServer {
    /// The bucket accepts this server's tokens, and those that the test's service account signs for itself.
    pub fn start(gcs: &FakeGcs) -> Self {
        let issuer = Arc::<Issuer>::default();
        let known = issuer.clone();
        gcs.accept_tokens(move |token| known.is_valid(token) || is_signed_by_service_account(token).is_some());
        Self { server: Server::start(issuer.clone()), issuer }
    }

    pub fn host(&self) -> String {
        self.server.address.to_string()
    }

    pub fn issued(&self) -> usize {
        *self.issuer.serial.lock()
    }

    pub fn revoke_all(&self) {
        self.issuer.valid.lock().clear();
    }

    pub fn service_account_file(&self) -> Value {
        let key = BASE64_STANDARD.encode(KEY.as_der().unwrap().as_ref());
        let label = "PRIVATE KEY";
        json!({
            "type": "service_account",
            "project_id": "test-project",
            "client_email": ACCOUNT,
            "private_key_id": "1",
            "private_key": format!("-----BEGIN {label}-----\n{key}\n-----END {label}-----\n"),
            "token_uri": format!("{}/token", self.server.url()),
        })
    }

    /// What `gcloud auth application-default login` saves.
    pub fn user_file(&self) -> Value {
        json!({
            "type": "authorized_user",
            "client_id": "test-client",
            "client_secret": "made-up-client-secret",
            "refresh_token": REFRESH_TOKEN,
            "token_uri": format!("{}/token", self.server.url()),
        })
    }

    pub fn external_account_file(&self, subject_token_file: &std::path::Path) -> Value {
        json!({
            "type": "external_account",
            "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/pool/providers/oidc",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": format!("{}/v1/token", self.server.url()),
            "credential_source": {"file": subject_token_file},
        })
    }

    pub fn impersonation_url(&self) -> String {
        format!("{}/v1/projects/-/serviceAccounts/{ACCOUNT}:generateAccessToken", self.server.url())
    }
}

/// Made anew for each test run, so that no private key is ever stored.
static KEY: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate(KeySize::Rsa2048).unwrap());

fn is_signed_by_service_account(token: &str) -> Option<()> {
    let (signed, signature) = token.rsplit_once('.')?;
    let public_key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, KEY.public_key().as_ref());
    public_key.verify(signed.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
    let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(signed.split_once('.')?.1).ok()?).ok()?;
    (claims["iss"] == ACCOUNT && claims["exp"].as_i64()? > chrono::Utc::now().timestamp()).then_some(())
}
