//! Makes stored objects count, and decides what they replace. Only then may a state be echoed.

mod committer;
mod deletion;
mod evidence;
mod held;
mod inventory;
mod messages;
mod objects;
mod tags;

pub use committer::{CommittedObject, Committer, ObjectKind, StoredObject, StreamCommit};
pub use deletion::Objection;
pub use evidence::{Evidence, RunEvidence, StreamEvidence, Unfinished};
pub use messages::unfinished_error;
pub use objects::ObjectCommitter;
pub use tags::{STREAM as STREAM_TAG, Tags};
