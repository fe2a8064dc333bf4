//! Whether a stream ended well, and what may then be deleted. Pure functions of what the input showed.

use crate::protocol::catalog::{ConfiguredStream, DestinationSyncMode, SyncMode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The platform numbers the generations and sends stream statuses.
    Generations {
        current: i64,
        minimum: i64,
    },
    Append,
    Overwrite,
}

/// What the input showed of one stream.
#[derive(Clone, Copy, Debug, Default)]
pub struct StreamSigns {
    pub complete: bool,
    pub incomplete: bool,
    pub has_records: bool,
    /// Where in the input its last record and its last STREAM state came.
    pub last_record: u64,
    pub last_state: u64,
    /// Its last STREAM state was null or `{}`.
    pub own_state_cleared: bool,
    /// The last GLOBAL state held null for it.
    pub global_state_cleared: bool,
}

/// What the input showed of the whole run.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunSigns {
    pub input_ended: bool,
    pub has_statuses: bool,
    /// An ERROR trace came, as it does when a source is piped in by hand.
    pub has_errors: bool,
    pub has_records: bool,
    pub has_global_states: bool,
    /// Where the last state that covers all streams came.
    pub last_shared_state: u64,
}

/// What an overwrite may delete of the stream's objects. It never includes one that this run wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clearing {
    Nothing,
    OlderGenerations {
        current: i64,
        minimum: i64,
    },
    Everything,
    /// Everything, if one of them was appended: then only a Clear can have switched the stream to overwriting.
    EverythingIfAppended,
    /// Nothing, since the stream may have been skipped rather than emptied. This deserves a warning.
    Withheld,
}

/// What a stream that did not end well lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Missing {
    Success,
    Complete,
    FinalState,
}

impl Mode {
    /// Also returns the rest of a sentence about the stream, if the mode is not the one that was asked for.
    pub fn of(stream: &ConfiguredStream) -> (Self, Option<&'static str>) {
        let overwrites = stream.destination_sync_mode == Some(DestinationSyncMode::Overwrite);
        let dedup_warning = (stream.destination_sync_mode == Some(DestinationSyncMode::AppendDedup))
            .then_some("asks for `append_dedup`, but objects cannot be deduplicated. Its records are appended.");
        let is_incremental = stream.sync_mode == Some(SyncMode::Incremental)
            && stream.stream.supported_sync_modes.iter().flatten().any(|mode| *mode == SyncMode::Incremental);
        match (stream.generation_id, stream.minimum_generation_id, stream.sync_id) {
            _ if stream.is_from_pyairbyte() && overwrites && is_incremental => (
                Self::Append,
                Some(
                    "is read incrementally, so its records are appended rather than replacing older ones. To replace them, pass `force_full_refresh=True` to PyAirbyte.",
                ),
            ),
            (Some(current), Some(minimum), Some(_)) if !(stream.is_from_pyairbyte() || overwrites && minimum == 0) => {
                (Self::Generations { current, minimum }, dedup_warning)
            }
            _ if overwrites => (Self::Overwrite, None),
            _ => (Self::Append, dedup_warning),
        }
    }
}

/// When in doubt, this keeps the data.
pub fn judge(mode: Mode, is_resumable: bool, stream: &StreamSigns, run: &RunSigns) -> Result<Clearing, Missing> {
    if stream.incomplete {
        return Err(Missing::Success);
    }
    // A custom connector gets no statuses, so the end of its input has to stand in for them.
    let ended_silently = run.input_ended && !run.has_statuses;
    match mode {
        Mode::Generations { current, minimum } if stream.complete && minimum > 0 => {
            Ok(Clearing::OlderGenerations { current, minimum })
        }
        Mode::Generations { .. } if stream.complete => Ok(Clearing::Nothing),
        Mode::Append if stream.complete || ended_silently => Ok(Clearing::Nothing),
        Mode::Overwrite if stream.complete => Ok(Clearing::Everything),
        Mode::Overwrite if run.has_errors => Err(Missing::Success),
        Mode::Overwrite if ended_silently && stream.has_records => {
            let state_came_last = stream.last_state.max(run.last_shared_state) > stream.last_record;
            if state_came_last || (run.has_global_states && !is_resumable) {
                Ok(Clearing::Everything)
            } else {
                Err(Missing::FinalState)
            }
        }
        Mode::Overwrite if ended_silently => {
            Ok(match (stream.own_state_cleared, run.has_records, stream.global_state_cleared) {
                (true, ..) | (_, false, true) => Clearing::Everything,
                (_, false, false) => Clearing::EverythingIfAppended,
                (_, true, _) => Clearing::Withheld,
            })
        }
        _ => Err(Missing::Complete),
    }
}

impl Missing {
    /// Completes a sentence about the streams.
    pub fn explain(self) -> &'static str {
        match self {
            Self::Success => "the source reported INCOMPLETE or an error; its log has the cause",
            Self::Complete => {
                r#"no COMPLETE status came. When piping by hand, end each stream with {"type":"TRACE","trace":{"type":"STREAM_STATUS","stream_status":{"stream_descriptor":{"name":…,"namespace":…},"status":"COMPLETE"}}}"#
            }
            Self::FinalState => {
                "neither a STATE after the last record nor a COMPLETE status came, and an overwrite needs one of them"
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_cleared_without_a_sign_that_the_source_finished() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mode =
                rng.choice([Mode::Append, Mode::Overwrite, Mode::Generations { current: 2, minimum: 2 }]).unwrap();
            let stream = StreamSigns {
                complete: rng.bool(),
                incomplete: rng.bool(),
                has_records: rng.bool(),
                last_record: rng.u64(..3),
                last_state: rng.u64(..3),
                own_state_cleared: rng.bool(),
                global_state_cleared: rng.bool(),
            };
            let run = RunSigns {
                input_ended: rng.bool(),
                has_errors: rng.bool(),
                has_statuses: stream.complete || stream.incomplete || rng.bool(),
                has_records: stream.has_records || rng.bool(),
                has_global_states: rng.bool(),
                last_shared_state: rng.u64(..3),
            };
            if !matches!(judge(mode, rng.bool(), &stream, &run), Err(_) | Ok(Clearing::Nothing | Clearing::Withheld)) {
                assert!(mode != Mode::Append && !stream.incomplete, "{mode:?} {stream:?}");
                assert!(
                    stream.complete
                        || (mode == Mode::Overwrite && run.input_ended && !run.has_statuses && !run.has_errors),
                    "{stream:?} {run:?}"
                );
            }
        }
    }
}
