//! Why a line or frame of input is refused, in words that never quote it.

use crate::error::Failure;
use crate::format::MAX_ROW_GROWTH;
use crate::json::{JsonError, MAX_DEPTH};
use crate::memory::MIB;
use crate::protocol::catalog::StreamName;
use crate::protocol::protobuf::{FrameError, MAX_REPEATS};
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

pub fn bad_frame(error: FrameError) -> LineError {
    let other_version = |which| {
        format!(
            "is in {which} protobuf layout than that of data channel 0.0.2. Use a source of that version, or declare only \
             JSONL for this connector"
        )
    };
    match error {
        FrameError::Malformed => "is not a valid protobuf message. Check the source, and DATA_CHANNEL_FORMAT".into(),
        FrameError::NotUtf8 => "has text that is not UTF-8. Check the source".into(),
        FrameError::OlderLayout => other_version("an older").into(),
        FrameError::NewerLayout => other_version("a newer").into(),
        FrameError::SurplusValues => "has more values than its stream has fields, so they cannot be told apart. Refresh \
                                      the source's schema"
            .into(),
        FrameError::TooManyRepeats => {
            format!("has more values or changes than the limit of {MAX_REPEATS}. Deselect fields in the source").into()
        }
        FrameError::TooDeep => unreadable(JsonError::TooDeep),
        FrameError::TooLarge => format!(
            "would be over {} MiB larger as JSON text, which is the limit. Deselect its largest field, or write Avro or \
             Parquet",
            MAX_ROW_GROWTH / MIB
        )
        .into(),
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

pub fn unknown_stream(namespace: &[u8], name: Option<&[u8]>) -> LineError {
    let text = |text| String::from_utf8_lossy(text).into_owned();
    match name {
        Some(name) => not_in_catalog("record", StreamName { namespace: text(namespace), name: text(name) }),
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
