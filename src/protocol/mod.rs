//! The Airbyte protocol: the files that a connector is given, the messages that it reads, and its stdout.

pub mod catalog;
pub mod envelope;
pub mod output;
pub mod protobuf;
pub mod settings;
pub mod state;
pub mod stdout;

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

/// Reads a file that a user saved. `what` names it in errors.
pub fn read_text(path: &Path, what: &str) -> Result<String> {
    let bytes = std::fs::read(path).map_err(|error| {
        Error::config(format!("Cannot read the {what} file {}: {error}. Check the path.", path.display()))
    })?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Error::config(format!("The {what} file {} is not UTF-8. Save it as UTF-8.", path.display()))),
    }
}

/// `shape` says what the file should hold.
///
/// Errors quote values of the wrong type, so read a file with secrets as a `Value`, which has no wrong types.
pub fn read_json<T: DeserializeOwned>(path: &Path, what: &str, shape: &str) -> Result<T> {
    parse_json(&read_text(path, what)?, path, what, shape)
}

/// The second half of `read_json`.
pub fn parse_json<T: DeserializeOwned>(text: &str, path: &Path, what: &str, shape: &str) -> Result<T> {
    let file = path.display();
    serde_json::from_str::<serde::de::IgnoredAny>(text).map_err(|error| {
        Error::config(format!("The {what} file {file} is not valid JSON: {error}. Correct it there."))
    })?;
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
        .map_err(|error| Error::config(format!("The {what} file {file} cannot be used: {error}. {shape}")))
}

/// Where files wait between a source and a destination.
pub fn staging_folder() -> PathBuf {
    std::env::var_os("AIRBYTE_STAGING_DIRECTORY").map_or("/staging/files".into(), PathBuf::from)
}
