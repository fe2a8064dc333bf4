//! Makes stored objects count, and decides what they replace. Only then may a state be echoed.

mod committer;
mod deletion;
mod evidence;
mod held;
mod inventory;
mod manifest;
mod messages;
mod objects;
mod tags;

use std::sync::Arc;

pub use committer::{CommittedObject, Committer, ObjectKind, StoredObject, StreamCommit};
pub use deletion::Objection;
pub use evidence::{Evidence, RunEvidence, StreamEvidence, Unfinished};
pub use messages::unfinished_error;
pub use tags::{STREAM as STREAM_TAG, Tags};
#[cfg(feature = "iceberg")]
pub use {evidence::DeletePolicy, messages::warn_of_skipped_stream};

use self::manifest::ManifestCommitter;
use self::objects::ObjectCommitter;
use super::plan::SyncPlan;
use super::services::Services;

/// The committer that the config asks for.
pub fn committer(plan: &Arc<SyncPlan>, services: &Services) -> Arc<dyn Committer> {
    let objects = Arc::new(ObjectCommitter::new(plan, services));
    match plan.manifest_folder.clone() {
        Some(folder) => Arc::new(ManifestCommitter::new(objects, plan.clone(), services.store.clone(), folder)),
        None => objects,
    }
}
