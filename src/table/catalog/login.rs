//! The token that a REST catalog's requests carry.

use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Url};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use tokio::sync::Mutex;

use crate::error::{Error, Result};
use crate::store::gcs::{Token, Tokens};

pub enum Login {
    None,
    Fixed(SecretString),
    /// OAuth's client credentials: <https://www.rfc-editor.org/rfc/rfc6749#section-4.4>.
    Client {
        url: Url,
        form: SecretString,
        token: Mutex<Option<SecretString>>,
    },
    Google(Tokens),
}

pub enum Bearer {
    Plain(SecretString),
    Google(Token),
}

impl Bearer {
    pub fn text(&self) -> &str {
        match self {
            Self::Plain(token) => token.expose_secret(),
            Self::Google(token) => &token.text,
        }
    }
}

impl Login {
    pub fn client(url: Url, id: &str, secret: &SecretString, scope: &str) -> Self {
        let mut form = url.clone();
        form.query_pairs_mut().clear().extend_pairs([
            ("grant_type", "client_credentials"),
            ("client_id", id),
            ("client_secret", secret.expose_secret()),
            ("scope", scope),
        ]);
        Self::Client { url, form: form.query().unwrap_or_default().into(), token: Mutex::default() }
    }

    /// The inner error is worth another try.
    pub async fn bearer(&self, http: &Client, timeout: Duration) -> Result<Result<Option<Bearer>, String>> {
        #[derive(Deserialize)]
        struct Granted {
            access_token: SecretString,
        }
        let (url, form, mut token) = match self {
            Self::None => return Ok(Ok(None)),
            Self::Fixed(token) => return Ok(Ok(Some(Bearer::Plain(token.clone())))),
            Self::Google(tokens) => return Ok(tokens.get(timeout).await?.map(|token| Some(Bearer::Google(token)))),
            Self::Client { url, form, token } => (url, form, token.lock().await),
        };
        if token.is_none() {
            let request = http.post(url.clone()).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
            let reply = match request.body(form.expose_secret().to_owned()).timeout(timeout).send().await {
                Ok(reply) if !is_passing(reply.status().as_u16()) => reply,
                _ => return Ok(Err("the catalog gave no token".into())),
            };
            let status = reply.status().as_u16();
            let Ok(body) = reply.bytes().await else { return Ok(Err("the catalog's token was cut off".into())) };
            let Granted { access_token } = serde_json::from_slice(&body).map_err(|_| {
                Error::config(format!(
                    "The catalog gave no token at {url} (HTTP {status}). Check `client_id`, `client_secret` and `scope`."
                ))
            })?;
            *token = Some(access_token);
        }
        Ok(Ok(token.clone().map(Bearer::Plain)))
    }

    /// Drops a token that was refused. Returns whether another can be had.
    pub async fn revoke(&self, refused: &Bearer) -> Result<bool> {
        match (self, refused) {
            (Self::Google(tokens), Bearer::Google(token)) => tokens.revoke(token)?,
            (Self::Client { token, .. }, _) => {
                token.lock().await.take_if(|token| token.expose_secret() == refused.text());
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// Whether the status tells of a fault that may pass.
pub fn is_passing(status: u16) -> bool {
    matches!(status, 408 | 429 | 500..)
}
