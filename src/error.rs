//! The error that ends a run, classified as Airbyte classifies it.

use serde::Serialize;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Failure {
    /// The user has something to correct.
    #[serde(rename = "config_error")]
    Config,
    /// The same run may work later.
    #[serde(rename = "transient_error")]
    Transient,
    #[serde(rename = "system_error")]
    System,
}

/// The message names the cause and the remedy. It never holds a secret or record content.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub failure: Failure,
    pub message: String,
}

impl Error {
    pub fn config(message: impl Into<String>) -> Self {
        Self { failure: Failure::Config, message: message.into() }
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self { failure: Failure::Transient, message: message.into() }
    }

    pub fn system(message: impl Into<String>) -> Self {
        Self { failure: Failure::System, message: message.into() }
    }
}
