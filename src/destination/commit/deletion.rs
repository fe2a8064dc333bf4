//! The one decision of what is deleted. It is a pure function of the evidence and of what is in the bucket.
//!
//! Overwrites with no generations may overlap. All of them order runs alike, by `RunId`, and each deletes only earlier
//! runs' objects, and only after it has published its own. So nobody deletes the latest copy that was ever whole.

use hashbrown::HashSet;

use super::evidence::{DeletePolicy, Evidence};
use super::tags::{RunId, Tags};
use crate::destination::plan::KeyMatch;

/// An object under the stream's prefix.
#[derive(Clone, Copy, Debug)]
pub struct FoundObject {
    pub key_match: KeyMatch,
    pub owner: Owner,
    pub tags: Tags,
    /// This version of it was there when the run began.
    pub was_there_first: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    ThisStream,
    /// No tag says whose it is, and no other stream's templates fit it.
    Untagged,
    MaybeAnother,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeleteDecision {
    Delete,
    Keep,
    /// Kept, though a reader of the folder may take it for the stream's.
    KeepForeign,
    /// Kept, since it may belong to another connection.
    KeepLaterGeneration,
    /// Kept, since it is from a run that overlaps this one, and is not known to be earlier.
    KeepOverlapping,
}

/// Why a run's own copy should not be in the bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Objection {
    /// It would replace objects, and nothing confirmed it.
    Unconfirmed,
    /// A later run has published a whole copy.
    Superseded,
}

pub struct Verdict {
    pub objection: Option<Objection>,
    /// One for each object.
    pub decisions: Vec<DeleteDecision>,
}

/// `this_run` holds the tags of the run's own objects. Act on a `Delete` only after all of those have been published.
pub fn decide(evidence: &Evidence, this_run: Tags, objects: &[FoundObject]) -> Verdict {
    use DeleteDecision::*;
    let policy = evidence.delete_policy().unwrap_or(DeletePolicy::Nothing);
    let is_streams = |object: &FoundObject| {
        matches!(
            (object.key_match, object.owner),
            (KeyMatch::Records, Owner::ThisStream | Owner::Untagged) | (KeyMatch::File, Owner::ThisStream)
        )
    };
    let published_last = objects.iter().filter(|object| is_streams(object) && object.tags.is_published_last);
    let whole_runs: HashSet<RunId> = published_last.filter_map(|object| object.tags.run).collect();
    let overwrites = matches!(policy, DeletePolicy::EarlierRuns | DeletePolicy::FirstWriteOnly);
    let is_superseded = overwrites && whole_runs.iter().any(|run| Some(*run) > this_run.run);

    // An attempt that was whole may have echoed a state, from which this attempt of the same job has resumed.
    let is_resumed_attempt = |tags: Tags| {
        let is_same_job = tags.job_id.is_some() && tags.job_id == this_run.job_id;
        evidence.is_resumable && is_same_job && tags.run.is_some_and(|run| whole_runs.contains(&run))
    };
    let in_overwrite = |&FoundObject { key_match, tags, was_there_first, .. }: &FoundObject| match tags.run {
        // The later run may have a file under the same key, so files are left for it.
        run if is_superseded && run == this_run.run && key_match == KeyMatch::Records => Delete,
        run if is_superseded || run == this_run.run || is_resumed_attempt(tags) => Keep,
        Some(run) if Some(run) < this_run.run => Delete,
        None if was_there_first => Delete,
        Some(_) | None => KeepOverlapping,
    };
    let decide_one = |object: &FoundObject| match policy {
        _ if !is_streams(object) && matches!(object.key_match, KeyMatch::Records | KeyMatch::History) => KeepForeign,
        _ if !is_streams(object) => Keep,
        DeletePolicy::Nothing | DeletePolicy::NothingIfSkipped => Keep,
        DeletePolicy::GenerationsBelow { current, .. } if object.tags.generation > current => KeepLaterGeneration,
        DeletePolicy::GenerationsBelow { minimum, .. } if object.tags.generation < minimum => Delete,
        DeletePolicy::GenerationsBelow { .. } => Keep,
        DeletePolicy::EarlierRuns | DeletePolicy::FirstWriteOnly => in_overwrite(object),
    };

    let decisions: Vec<_> = objects.iter().map(decide_one).collect();
    if is_superseded {
        Verdict { objection: Some(Objection::Superseded), decisions }
    } else if policy == DeletePolicy::FirstWriteOnly && decisions.contains(&Delete) {
        Verdict { objection: Some(Objection::Unconfirmed), decisions: vec![Keep; objects.len()] }
    } else {
        Verdict { objection: None, decisions }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::destination::commit::evidence::{RunEvidence, StreamEvidence};
    use crate::destination::plan::{Mode, UnconfirmedOverwrite};
    use crate::protocol::state::Blank;

    fn any_evidence(rng: &mut Rng) -> Evidence {
        let stream = StreamEvidence {
            complete: rng.bool(),
            incomplete: rng.u8(..5) == 0,
            last_record: rng.u64(..3),
            last_state: rng.u64(..3),
            blank_state: rng.choice([None, Some(Blank::Null), Some(Blank::EmptyObject)]).unwrap(),
            is_null_in_global_state: rng.bool(),
            unstored: rng.u64(..5) / 4,
        };
        let run = RunEvidence {
            input_ended: rng.bool(),
            may_lack_records: rng.u8(..5) == 0,
            was_aborted: rng.u8(..5) == 0,
            has_statuses: stream.complete || stream.incomplete || rng.bool(),
            has_source_error: rng.u8(..5) == 0,
            source_succeeded: rng.u8(..5) == 0,
            has_records: stream.last_record > 0 || rng.bool(),
            has_global_states: rng.bool(),
            last_shared_state: rng.u64(..3),
        };
        let mode = rng.choice([Mode::Append, Mode::Overwrite, Mode::Generations { current: 2, minimum: 2 }]).unwrap();
        Evidence { mode, unconfirmed: UnconfirmedOverwrite::Refuse, is_resumable: rng.bool(), stream, run }
    }

    fn run(sequence: i64) -> Option<RunId> {
        Some(RunId { sequence, nonce: 0 })
    }

    fn any_object(rng: &mut Rng) -> FoundObject {
        let run = if rng.bool() { run(rng.i64(1..4)) } else { None };
        FoundObject {
            key_match: rng.choice([KeyMatch::Records, KeyMatch::History, KeyMatch::File, KeyMatch::Foreign]).unwrap(),
            owner: rng.choice([Owner::ThisStream, Owner::Untagged, Owner::MaybeAnother]).unwrap(),
            tags: Tags { generation: rng.i64(1..4), run, job_id: None, is_published_last: rng.u8(..4) == 0 },
            was_there_first: rng.bool(),
        }
    }

    #[test]
    fn by_default_only_a_confirmation_deletes_and_only_what_the_stream_replaces() {
        let (mut rng, mut deletions) = (Rng::with_seed(1), 0);
        for _ in 0..50_000 {
            let evidence @ Evidence { mode, stream, run: input, .. } = any_evidence(&mut rng);
            let objects: Vec<_> = (0..4).map(|_| any_object(&mut rng)).collect();
            let verdict = decide(&evidence, Tags { run: run(2), ..Tags::default() }, &objects);
            for (object, _) in objects.iter().zip(verdict.decisions).filter(|(_, to)| *to == DeleteDecision::Delete) {
                deletions += 1;
                let is_own = mode == Mode::Overwrite && object.tags.run == run(2);
                let is_null = stream.blank_state == Some(Blank::Null) || stream.is_null_in_global_state;
                let has_ended = input.input_ended && !(input.was_aborted || input.has_source_error);
                let is_clear = is_null && has_ended && !input.has_records;
                let has_exited_well = has_ended && input.source_succeeded && !input.has_statuses;
                let is_replaced = match mode {
                    Mode::Append => false,
                    Mode::Generations { .. } => stream.complete && object.tags.generation == 1,
                    Mode::Overwrite if is_own => {
                        objects.iter().any(|later| later.tags.run == run(3) && later.tags.is_published_last)
                    }
                    Mode::Overwrite => {
                        (stream.complete || is_clear || has_exited_well)
                            && (object.tags.run == run(1) || (object.tags.run.is_none() && object.was_there_first))
                    }
                };
                let is_whole = !stream.incomplete && !input.may_lack_records && stream.unstored == 0;
                let is_streams = object.owner != Owner::MaybeAnother
                    && matches!(object.key_match, KeyMatch::Records | KeyMatch::File);
                assert!(is_replaced && is_whole && is_streams, "{evidence:?} {object:?}");
            }
        }
        assert!(deletions > 1_000);
    }
}
