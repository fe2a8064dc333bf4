//! A thin client of the GCS XML API, which is the only one that HMAC keys can use.
//!
//! <https://cloud.google.com/storage/docs/authentication/hmackeys>

mod advice;
mod client;
mod credential;
mod endpoint;
mod limit;
mod listing;
mod reply;
mod request;
mod retry;
mod sign;
mod store;
mod token;

pub use advice::causes;
pub use credential::Credential;
pub use endpoint::{Bucket, Endpoint, may_receive_tokens};
pub use request::encode_path;
pub use retry::{Delays, Retry, RetryPolicy};
pub use store::GcsStore;
pub use token::{Token, Tokens};
