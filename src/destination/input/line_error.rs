//! Why a line of input is refused, in words that never quote it.

use crate::error::Failure;
use crate::format::MAX_ROW_GROWTH;
use crate::json::{JsonError, MAX_DEPTH, Text};
use crate::memory::MIB;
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
                          a line that was cut off or wrapped, or for stray text"
                .into()
        }
        JsonError::TooDeep => {
            format!("is nested deeper than the limit of {MAX_DEPTH} levels. Deselect that field in the source").into()
        }
    }
}

pub fn row_too_large() -> LineError {
    format!(
        "would make a row that is over {} MiB larger than the line, which is the limit. That takes a huge number of array \
         items or keys that are sparse, undeclared or do not fit their type. Give the array the type `string` in \
         `column_types`, or write JSONL",
        MAX_ROW_GROWTH / MIB
    )
    .into()
}

pub fn invalid_value(stream: &StreamName, path: &str, expected: &str) -> LineError {
    let problem = format!(
        "has a value in field `{path}` of stream `{stream}` that does not fit the type {expected}. Correct the source's \
         schema, choose another type in `column_types`, or set `on_invalid_value` to `keep`"
    );
    LineError { failure: Failure::Config, problem }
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
