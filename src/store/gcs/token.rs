//! OAuth tokens. The library caches and renews them; starting it afresh is the only way to drop one.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use google_cloud_auth::credentials::{
    AccessTokenCredentials, Builder, external_account, external_account_authorized_user, impersonated, service_account,
    user_account,
};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::error::{Error, Result};

const FIRST_TOKEN_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Tokens {
    /// `None` for Application Default Credentials.
    file: Option<Value>,
    /// With the number of times that it was started afresh.
    source: Mutex<(u64, AccessTokenCredentials)>,
    /// Used until it is refused.
    given: Option<SecretString>,
    has_worked: AtomicBool,
    first_failure: OnceLock<Instant>,
}

pub struct Token {
    pub text: String,
    source: u64,
}

impl Tokens {
    pub fn new(file: Option<Value>, given: Option<SecretString>) -> Result<Self> {
        Ok(Self {
            source: Mutex::new((0, build(file.clone())?)),
            file,
            given,
            has_worked: false.into(),
            first_failure: OnceLock::new(),
        })
    }

    /// The inner error is worth another try.
    pub async fn get(&self, timeout: Duration) -> Result<Result<Token, String>> {
        let (source, credentials) = self.source.lock().clone();
        if let Some(token) = self.given.as_ref().filter(|_| source == 0) {
            return Ok(Ok(Token { text: token.expose_secret().into(), source }));
        }
        let failure = match tokio::time::timeout(timeout, credentials.access_token()).await {
            Ok(Ok(token)) => {
                self.has_worked.store(true, Relaxed);
                return Ok(Ok(Token { text: token.token, source }));
            }
            Ok(Err(error)) if !error.is_transient() => {
                return Err(Error::config(format!(
                    "Google gave no token for the credential: {}. {}",
                    root_cause(&error),
                    self.remedy()
                )));
            }
            Ok(Err(error)) => root_cause(&error),
            Err(_) => "no answer".into(),
        };
        // A credential that has never worked is more likely missing than briefly down.
        if !self.has_worked.load(Relaxed)
            && self.first_failure.get_or_init(Instant::now).elapsed() > FIRST_TOKEN_TIMEOUT
        {
            return Err(Error::config(format!(
                "No token could be had for the credential: {failure}. {}",
                self.remedy()
            )));
        }
        self.restart(source)?;
        Ok(Err(format!("no token could be had ({failure}). {}", self.remedy().trim_end_matches('.'))))
    }

    /// Drops a token that GCS refused.
    pub fn revoke(&self, token: &Token) -> Result<()> {
        self.restart(token.source)
    }

    fn restart(&self, failed: u64) -> Result<()> {
        let mut source = self.source.lock();
        if source.0 == failed {
            *source = (failed + 1, build(self.file.clone())?);
        }
        Ok(())
    }

    fn remedy(&self) -> &'static str {
        match self.file {
            Some(_) => "Check that the credentials file is current and complete.",
            None => {
                "Set GOOGLE_APPLICATION_CREDENTIALS, run `gcloud auth application-default login`, or attach a service account."
            }
        }
    }
}

fn build(file: Option<Value>) -> Result<AccessTokenCredentials> {
    let Some(file) = file else {
        return Builder::default().build_access_token_credentials().map_err(|error| {
            Error::config(format!(
                "Cannot load Application Default Credentials: {}. Check GOOGLE_APPLICATION_CREDENTIALS.",
                root_cause(&error)
            ))
        });
    };
    let built = match file["type"].as_str().unwrap_or_default() {
        "service_account" => service_account::Builder::new(file).build_access_token_credentials(),
        "authorized_user" => user_account::Builder::new(file).build_access_token_credentials(),
        "impersonated_service_account" => impersonated::Builder::new(file).build_access_token_credentials(),
        "external_account_authorized_user" => {
            external_account_authorized_user::Builder::new(file).build_access_token_credentials()
        }
        _ => external_account::Builder::new(file).build_access_token_credentials(),
    };
    // The library's message can quote the file.
    built.map_err(|_| {
        Error::config("The credentials file lacks a field or has a wrong one. Give its whole text, as Google made it.")
    })
}

/// The library wraps it in several layers that each say the same.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    root.to_string().trim_end_matches('.').chars().take(400).collect()
}
