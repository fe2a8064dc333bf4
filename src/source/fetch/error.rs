//! Errors that any format can meet. Each completes "Cannot read FILE: ", and so starts in lower case.

use std::fmt::Display;
use std::io;

use zip::result::ZipError;

use crate::error::Error;
use crate::memory::MIB;

/// Recovers the error of a download or a text decoder. Any other comes from a decompressor.
pub fn read_error(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|error| {
        Error::config(format!("it cannot be unpacked, and so is cut short or damaged ({error}). Replace the file."))
    })
}

pub fn zip_error(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => read_error(error),
        error => Error::config(format!(
            "it cannot be unzipped, and so is cut short or damaged, or has a password ({error}). Replace the file."
        )),
    }
}

/// `what` is a part of the file, such as "a page". `limit` is in bytes, and `remedy` is an imperative.
pub fn over_limit(what: impl Display, limit: usize, remedy: &str) -> Error {
    Error::config(format!("{what} takes over {} MiB, which is the limit. {remedy}.", limit / MIB))
}

pub fn no_temporary_file(error: io::Error) -> Error {
    Error::system(format!("a temporary file cannot be used ({error}). Set TMPDIR to a folder with free space."))
}
