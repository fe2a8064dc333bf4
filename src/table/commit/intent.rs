//! What a run means to do to one table.

use std::sync::Arc;

use iceberg::spec::{DataFile, SchemaRef};

use super::partitioning::Partitioning;
use crate::destination::commit::Objection;
use crate::destination::plan::{Mode, StreamPlan};
use crate::error::Result;
use crate::protocol::catalog::StreamName;
use crate::table::catalog::Head;
use crate::table::dedup::Dedup;
use crate::table::handle::Table;
use crate::table::schema::Ids;
use crate::table::snapshot::Draft;

/// The minimum generation of the last refresh that was published.
const GENERATION: &str = "airbyte.generation";
/// The place in time of the last overwrite without generations.
const OVERWRITE: &str = "airbyte.overwrite";
/// The platform's job that made that overwrite.
const JOB: &str = "airbyte.job-id";

/// All about one stream and its table that is settled before the first record.
pub struct StreamTable {
    pub table: Table,
    pub stream: StreamName,
    pub intent: Intent,
    /// The columns of this run's files, and those whose type is set outright.
    pub schema: SchemaRef,
    pub pinned: Ids,
    pub partitioning: Partitioning,
    pub dedup: Option<Dedup>,
    /// Properties that every commit sets.
    pub properties: Vec<(&'static str, String)>,
    /// The table's last sequence number when the run began, and a UUID below the raw ids of the run's rows.
    pub first_sequence: i64,
    pub run_start: uuid::Uuid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// The table's rows stay. So do those that a refresh of a generation in this range has staged.
    Keep { generations: (i64, i64) },
    /// Rows below the minimum generation go once the stream has ended well. Until then the new ones are staged.
    Refresh { minimum: i64, current: i64, last_published: i64 },
    /// All rows go once the stream has ended well, unless an overwrite with a higher number has come first. If it
    /// `resumes`, they stay: an earlier attempt of its job has replaced them, and the source goes on from that one's state.
    Overwrite { number: i64, job_id: Option<i64>, resumes: bool },
}

/// Which stored rows a commit removes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replacement {
    Nothing,
    GenerationsBelow(i64),
    Everything,
    /// The commit is refused if there is any row.
    OnlyIfEmpty,
}

/// The files that a run has written, with the partition values of its own partitioning.
#[derive(Default)]
pub struct RunFiles {
    pub uncommitted: Vec<Arc<DataFile>>,
    pub staged: Vec<Arc<DataFile>>,
    pub applied_tombstones: Vec<Arc<DataFile>>,
}

impl Intent {
    /// `clock` is the run's start, in microseconds.
    pub fn of(stream: &StreamPlan, head: &Head, clock: i64, job_id: Option<i64>) -> Self {
        let last_published = head.number_property(GENERATION).unwrap_or(0);
        match stream.mode {
            Mode::Append => Self::Keep { generations: (i64::MIN, i64::MAX) },
            // A retry after the replacing commit has nothing left to remove.
            Mode::Generations { current, minimum } if minimum <= 0 || minimum == last_published => {
                Self::Keep { generations: (minimum, current) }
            }
            Mode::Generations { current, minimum } => Self::Refresh { minimum, current, last_published },
            // Whatever the clocks say, a copy that is already there is the earlier one.
            Mode::Overwrite => Self::Overwrite {
                number: head.number_property(OVERWRITE).map_or(clock, |last| last.saturating_add(1).max(clock)),
                job_id,
                resumes: stream.is_resumable && job_id.is_some() && head.number_property(JOB) == job_id,
            },
        }
    }

    /// What the stream replaces if it ends well.
    pub fn replacement(self) -> Replacement {
        match self {
            Self::Keep { .. } | Self::Overwrite { resumes: true, .. } => Replacement::Nothing,
            Self::Refresh { minimum, .. } => Replacement::GenerationsBelow(minimum),
            Self::Overwrite { .. } => Replacement::Everything,
        }
    }

    /// Staged rows below this range of generations are dropped, and those within it are published with the run's own.
    /// Those above it belong to a later refresh, and are left alone.
    pub fn staged_generations(self) -> (i64, i64) {
        match self {
            Self::Keep { generations } => generations,
            Self::Refresh { minimum, current, .. } => (minimum, current),
            Self::Overwrite { .. } => (i64::MAX, i64::MAX),
        }
    }
}

impl StreamTable {
    /// Fails if a later run has replaced the table meanwhile.
    pub fn ensure_not_superseded(&self, head: &Head) -> Result<()> {
        let is_superseded = match self.intent {
            Intent::Keep { .. } => false,
            Intent::Refresh { minimum, last_published, .. } => head
                .number_property(GENERATION)
                .is_some_and(|published| published > minimum && published != last_published),
            Intent::Overwrite { number, .. } => head.number_property(OVERWRITE).is_some_and(|last| last > number),
        };
        if is_superseded { Err(Objection::Superseded.error(&self.stream)) } else { Ok(()) }
    }

    pub fn set_properties(&self, mut draft: Draft, replacement: Replacement) -> Result<Draft> {
        for (name, value) in &self.properties {
            draft = draft.set_property(name, value)?;
        }
        match (replacement, self.intent) {
            (Replacement::GenerationsBelow(minimum), _) => draft.set_property(GENERATION, &minimum.to_string()),
            (Replacement::Everything, Intent::Overwrite { number, job_id, .. }) => {
                let draft = draft.set_property(JOB, &job_id.map(|id| id.to_string()).unwrap_or_default())?;
                draft.set_property(OVERWRITE, &number.to_string())?.set_property(GENERATION, "")
            }
            _ => Ok(draft),
        }
    }
}
