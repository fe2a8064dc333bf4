//! The outcomes of a request that a caller may want to tell apart.

use tokio::task::JoinError;

use crate::error::Error;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// A write's precondition did not hold, so nothing was written.
    #[error("Another writer has created or changed the object. Run again.")]
    PreconditionFailed,
    /// The version that was asked for has been replaced or deleted.
    #[error("The object was replaced or deleted while it was read. Run again.")]
    Changed,
    /// The account lacks a permission, which the message names.
    #[error("{0}")]
    Denied(String),
    #[error(transparent)]
    Other(#[from] Error),
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::PreconditionFailed | StoreError::Changed => Self::transient(error.to_string()),
            StoreError::Denied(message) => Self::config(message),
            StoreError::Other(error) => error,
        }
    }
}

impl From<JoinError> for StoreError {
    fn from(error: JoinError) -> Self {
        Self::Other(error.into())
    }
}
