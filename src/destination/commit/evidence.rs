//! What a run has learned about a stream, and whether that shows that the stream ended well.
//!
//! The end of the input shows nothing: Airbyte closes a custom connector's stdin in the same way whether the source
//! finished or failed, and most sources send the same last state in both cases.

use crate::destination::plan::{Mode, UnconfirmedOverwrite};
use crate::protocol::state::Blank;

/// All that decides whether a stream's old objects may go.
#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    pub mode: Mode,
    pub unconfirmed: UnconfirmedOverwrite,
    pub is_resumable: bool,
    pub stream: StreamEvidence,
    pub run: RunEvidence,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct StreamEvidence {
    pub complete: bool,
    pub incomplete: bool,
    /// The places in the input of its last record and its last STREAM state, from 1. 0 means that there was none.
    pub last_record: u64,
    pub last_state: u64,
    /// Set if its last STREAM state was null or `{}`.
    pub blank_state: Option<Blank>,
    /// The last GLOBAL state had an entry for it that was null.
    pub is_null_in_global_state: bool,
    /// Its records and files that were received and are not yet in a stored object.
    pub unstored: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RunEvidence {
    /// Every channel was read to its end.
    pub input_ended: bool,
    /// On sockets, a stream's records may still have been on their way when its COMPLETE came.
    pub may_lack_records: bool,
    /// A signal came, or the platform called the sync off.
    pub was_aborted: bool,
    pub has_statuses: bool,
    pub has_source_error: bool,
    /// The source exited with 0 by itself. Only the `sync` command can know that.
    pub source_succeeded: bool,
    pub has_records: bool,
    pub has_global_states: bool,
    /// The place in the input of the last state that covered all streams.
    pub last_shared_state: u64,
}

/// What a stream that ended well replaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeletePolicy {
    Nothing,
    GenerationsBelow {
        minimum: i64,
        current: i64,
    },
    EarlierRuns,
    /// An overwrite that nothing confirmed. It may be published only if it has nothing to replace.
    FirstWriteOnly,
    /// An overwrite with no records, which the source may have skipped. It replaces nothing, with a warning.
    NothingIfSkipped,
}

/// Why a stream did not end well.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unfinished {
    SourceFailed,
    NoCompleteStatus,
    /// The source sends statuses and succeeded, but never completed this stream.
    Skipped,
    NoFinalState,
    MayLackRecords,
}

impl Evidence {
    /// What the input says of the stream. When in doubt, this keeps the old objects.
    pub fn outcome(&self) -> Result<DeletePolicy, Unfinished> {
        let Self { mode, stream, run, .. } = *self;
        if stream.incomplete || (run.has_source_error && !stream.complete) {
            return Err(Unfinished::SourceFailed);
        }
        let ended_with_no_statuses = run.input_ended && !run.has_statuses;
        let policy = match (mode, stream.complete) {
            (Mode::Generations { current, minimum }, true) if minimum > 0 => {
                DeletePolicy::GenerationsBelow { minimum, current }
            }
            (Mode::Generations { .. } | Mode::Append, true) => DeletePolicy::Nothing,
            (Mode::Overwrite, true) => DeletePolicy::EarlierRuns,
            (Mode::Append, false) if ended_with_no_statuses => DeletePolicy::Nothing,
            (Mode::Overwrite, false) if ended_with_no_statuses && !run.was_aborted => match run.source_succeeded {
                true => DeletePolicy::EarlierRuns,
                false => self.unconfirmed_overwrite()?,
            },
            (_, false) if run.source_succeeded => return Err(Unfinished::Skipped),
            (_, false) => return Err(Unfinished::NoCompleteStatus),
        };
        if run.may_lack_records { Err(Unfinished::MayLackRecords) } else { Ok(policy) }
    }

    /// The outcome, once the stream has ended well and every one of its records is stored.
    pub fn delete_policy(&self) -> Option<DeletePolicy> {
        self.outcome().ok().filter(|_| self.stream.unstored == 0)
    }

    /// Whether a state came that covers the stream.
    pub fn had_state(&self) -> bool {
        self.last_state() > 0
    }

    fn last_state(&self) -> u64 {
        self.stream.last_state.max(self.run.last_shared_state)
    }

    fn unconfirmed_overwrite(&self) -> Result<DeletePolicy, Unfinished> {
        let Self { stream, run, .. } = *self;
        // Airbyte's Clear is a run with no records, in which the stream's state is null.
        if !run.has_records && (stream.blank_state == Some(Blank::Null) || stream.is_null_in_global_state) {
            return Ok(DeletePolicy::EarlierRuns);
        }
        if self.unconfirmed == UnconfirmedOverwrite::Refuse {
            return Ok(DeletePolicy::FirstWriteOnly);
        }
        // What follows is a guess, which the user has asked for.
        if stream.last_record == 0 {
            return Ok(if stream.blank_state.is_some() {
                DeletePolicy::EarlierRuns
            } else {
                DeletePolicy::NothingIfSkipped
            });
        }
        let state_came_last = self.last_state() > stream.last_record;
        // Beside change data capture, a stream that cannot resume gets no state of its own.
        let needs_no_state = run.has_global_states && !self.is_resumable;
        if state_came_last || needs_no_state { Ok(DeletePolicy::EarlierRuns) } else { Err(Unfinished::NoFinalState) }
    }
}
