//! The metadata by which a later run knows an object. It is stored data: every release must read it as it stands.

use std::fmt;

use crate::destination::plan::StreamPlan;
use crate::store::{Metadata, sha256_hex};

const GENERATION: &str = "ab-generation-id";
pub const STREAM: &str = "ab-stream";
/// These three are only on the objects of an overwrite with no generations.
const RUN: &str = "ab-run";
const JOB: &str = "ab-job-id";
const LAST: &str = "ab-published-last";

/// Puts the overwrites of a stream in one order, on which all of them agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId {
    /// The run's start in microseconds, raised above that of every run whose objects it found when it began.
    pub sequence: i64,
    /// Random, to break a tie.
    pub nonce: u64,
}

/// What an object's metadata says.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tags {
    /// 0 if it has none.
    pub generation: i64,
    pub run: Option<RunId>,
    pub job_id: Option<i64>,
    /// Its run published it after all its other objects, so it shows that the run's copy was whole.
    pub is_published_last: bool,
}

impl Tags {
    pub fn read(metadata: &Metadata) -> Self {
        let number = |name| metadata.get(name).and_then(|text| text.parse().ok());
        let run = |text: &String| {
            let (sequence, nonce) = text.split_once('-')?;
            Some(RunId { sequence: sequence.parse().ok()?, nonce: u64::from_str_radix(nonce, 16).ok()? })
        };
        Self {
            generation: number(GENERATION).unwrap_or(0),
            run: metadata.get(RUN).and_then(run),
            job_id: number(JOB),
            is_published_last: metadata.contains_key(LAST),
        }
    }

    pub fn write(&self, stream: &StreamPlan) -> Metadata {
        let tags = [
            (GENERATION, Some(self.generation.to_string())),
            (STREAM, Some(stream_tag(stream))),
            (RUN, self.run.map(|run| run.to_string())),
            (JOB, self.job_id.map(|id| id.to_string())),
            (LAST, self.is_published_last.then(|| "true".into())),
        ];
        tags.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
    }
}

/// A hash, since metadata must be ASCII and names need not be.
pub fn stream_tag(stream: &StreamPlan) -> String {
    let parts =
        [&stream.destination_name.namespace, &stream.destination_name.name].into_iter().chain(&stream.sync_name);
    sha256_hex(parts.map(String::as_str).collect::<Vec<_>>().join("\0").as_bytes())
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:016x}", self.sequence, self.nonce)
    }
}
