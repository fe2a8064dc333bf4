//! What the user is told when a stream does not end well, or an overwrite leaves objects alone.

use std::collections::BTreeMap;

use super::deletion::{DeleteDecision, Objection};
use super::evidence::Unfinished;
use crate::error::Error;
use crate::protocol::catalog::StreamName;
use crate::protocol::output;

impl Objection {
    pub fn error(self, stream: &StreamName) -> Error {
        match self {
            Self::Unconfirmed => Error::config(format!(
                "Stream `{stream}` overwrites, but no stream status confirms that the source read all of it, so nothing was \
                 stored or deleted. In Airbyte, install this connector with `supportsRefreshes`. In a pipe, end the stream \
                 with a COMPLETE status, or use the `sync` command. To accept that a failed source can replace the data \
                 with a part of it, set `unconfirmed_overwrite` to `replace`."
            )),
            Self::Superseded => Error::transient(format!(
                "A later run has overwritten stream `{stream}` meanwhile, so its copy stays and this run's was dropped. \
                 Schedule the syncs so that they do not overlap."
            )),
        }
    }
}

/// The error for the streams that did not end well. `source_error` is the first that the source reported.
pub fn unfinished_error(streams: &[(&StreamName, Unfinished)], source_error: Option<&Error>) -> Option<Error> {
    let names = |streams: &mut dyn Iterator<Item = &StreamName>| {
        output::list(&streams.map(|name| format!("`{name}`")).collect::<Vec<_>>())
    };
    if let Some(Error { failure, message }) = source_error {
        let mut message = format!("The source failed: {}.", message.trim_end().trim_end_matches('.'));
        if !streams.is_empty() {
            let names = names(&mut streams.iter().map(|(name, _)| *name));
            message += &format!(" Nothing was deleted for the streams that it did not finish: {names}.");
        }
        return Some(Error { failure: *failure, message });
    }
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    streams.iter().for_each(|(name, cause)| by_cause.entry(*cause).or_default().push(*name));
    let explain =
        |(cause, streams): (_, Vec<_>)| format!(" For {}, {}.", names(&mut streams.into_iter()), explain(cause));
    let causes: String = by_cause.into_iter().map(explain).collect();
    (!streams.is_empty()).then(|| {
        Error::transient(format!(
            "The input ended before some streams had finished, so none of their objects were deleted. Run the sync again.{causes}"
        ))
    })
}

fn explain(cause: Unfinished) -> &'static str {
    match cause {
        Unfinished::SourceFailed => "the source reported INCOMPLETE; its log has the cause",
        Unfinished::NoCompleteStatus => {
            r#"no COMPLETE status came. When piping by hand, end each stream with {"type":"TRACE","trace":{"type":"STREAM_STATUS","stream_status":{"stream_descriptor":{"name":…,"namespace":…},"status":"COMPLETE"}}}"#
        }
        Unfinished::Skipped => {
            "the source exited without completing it. Check that the source still has the stream and may read it, or leave it out"
        }
        Unfinished::NoFinalState => {
            "neither a STATE after the last record nor a COMPLETE status came, and an overwrite needs one of them"
        }
        Unfinished::MayLackRecords => "not every socket was read to its end",
    }
}

pub fn warn_of_skipped_stream(stream: &StreamName) {
    output::warn(&format!(
        "Stream `{stream}` overwrites, but had no records and no state that is null or {{}}, so its objects were kept. If it \
         is empty now, delete them by hand."
    ));
}

/// `folder` is where the stream's objects lie.
pub fn warn_of_kept_objects(stream: &StreamName, folder: &str, decisions: &[DeleteDecision]) {
    for (kept, why) in [
        (
            DeleteDecision::KeepForeign,
            "that have another format, lie in another sync's folder or may belong to another stream. Delete them by hand if they are stale",
        ),
        (
            DeleteDecision::KeepLaterGeneration,
            "of a later generation than this sync's. They may belong to another or an earlier connection; delete them by hand if they are stale",
        ),
        (
            DeleteDecision::KeepOverlapping,
            "of another run that overlapped this one. Readers may see rows twice until the next overwrite",
        ),
    ] {
        let count = decisions.iter().filter(|decision| **decision == kept).count();
        if count > 0 {
            output::warn(&format!("The overwrite of stream `{stream}` left {count} object(s) under {folder} {why}."));
        }
    }
}
