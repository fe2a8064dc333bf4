//! OAuth tokens. The library caches and renews them; starting it afresh is the only way to drop one.

use google_cloud_auth::credentials::{
    AccessTokenCredentials, Builder, external_account, external_account_authorized_user, impersonated, service_account,
    user_account,
};
use parking_lot::Mutex;
use serde_json::Value;

use super::refusal::causes;
use crate::error::{Error, Result};

pub struct Tokens {
    /// `None` for Application Default Credentials.
    file: Option<Value>,
    /// With the number of times that it was started afresh.
    source: Mutex<(u64, AccessTokenCredentials)>,
}

pub struct Token {
    pub text: String,
    source: u64,
}

impl Tokens {
    pub fn new(file: Option<Value>) -> Result<Self> {
        Ok(Self { source: Mutex::new((0, build(file.clone())?)), file })
    }

    /// The inner error is worth another try.
    pub async fn get(&self, patience: std::time::Duration) -> Result<Result<Token, String>> {
        let (source, credentials) = self.source.lock().clone();
        let failure = match tokio::time::timeout(patience, credentials.access_token()).await {
            Ok(Ok(token)) => return Ok(Ok(Token { text: token.token, source })),
            Ok(Err(error)) if !error.is_transient() => {
                return Err(Error::config(format!(
                    "Google gave no token for the credential: {}. {}",
                    causes(&error),
                    self.remedy()
                )));
            }
            Ok(Err(error)) => causes(&error),
            Err(_) => "no answer".into(),
        };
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
                "Cannot load Application Default Credentials: {error}. Check GOOGLE_APPLICATION_CREDENTIALS."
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
