//! Why a line of input is refused, in words that never quote it.

use crate::error::Failure;
use crate::json::{JsonError, MAX_DEPTH, Text};
use crate::protocol::catalog::StreamName;
use crate::protocol::state::Unusable;

pub struct LineError {
    pub failure: Failure,
    /// Completes a sentence about the line.
    pub problem: String,
}

impl<T: Into<String>> From<T> for LineError {
    fn from(problem: T) -> Self {
        Self { failure: Failure::System, problem: problem.into() }
    }
}

pub fn unreadable(fault: JsonError) -> LineError {
    match fault {
        JsonError::Syntax => {
            "is not a valid JSON object. Each line must hold one whole Airbyte message. Check the source's output for \
                          a line that was cut off or wrapped, stray text, or a bare NaN"
                .into()
        }
        JsonError::TooDeep => {
            format!("is nested deeper than the limit of {MAX_DEPTH} levels. Deselect that field in the source").into()
        }
    }
}

pub fn unusable(kind: &str, error: Unusable) -> LineError {
    match error {
        Unusable::Malformed => {
            format!("is a {kind} message that does not follow the Airbyte protocol. Check the source").into()
        }
        Unusable::UnknownStream(descriptor) => not_in_catalog(
            kind,
            StreamName { namespace: descriptor.namespace.unwrap_or_default(), name: descriptor.name },
        ),
    }
}

pub fn unknown_stream(namespace: Option<Text>, name: Option<Text>) -> LineError {
    let text = |text: Option<Text>| text.map(|text| text.to_text()).unwrap_or_default();
    match name {
        Some(_) => not_in_catalog("record", StreamName { namespace: text(namespace), name: text(name) }),
        None => "is a record that names no `stream`. Check the source".into(),
    }
}

fn not_in_catalog(kind: &str, stream: StreamName) -> LineError {
    format!(
        "is a {kind} of stream `{:.200}`, which is not in the catalog. Check the stream's name and namespace there",
        stream.to_string()
    )
    .into()
}
