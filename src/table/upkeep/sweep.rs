//! Deletes the files that no snapshot needs. Any failure to read what is needed deletes nothing.

use std::sync::Arc;

use chrono::{TimeDelta, Utc};
use hashbrown::HashSet;
use iceberg::spec::SnapshotRef;

use super::reach::{keep_needed, manifests_of, visit_files};
use crate::error::Result;
use crate::store::Entry;
use crate::table::catalog::Head;
use crate::table::files::parse_name;
use crate::table::handle::Table;
use crate::table::snapshot::PUBLISHES_STAGED;

/// A run that is still at work may yet commit a younger file.
const ORPHAN_AGE: TimeDelta = TimeDelta::days(3);
/// A search for orphans reads every snapshot. So in a table with more than these, only some syncs make one.
const SNAPSHOTS_PER_SYNC: usize = 16;
const MAX_ORPHANS_DELETED: usize = 10_000;

/// Deletes the files that only the snapshots needed which a commit has expired.
pub async fn delete_expired_files(table: &Table, before: &Head, after: &Head) -> Result<()> {
    let is_gone = |snapshot: &&SnapshotRef| after.metadata.snapshot_by_id(snapshot.snapshot_id()).is_none();
    let expired: Vec<_> = before.metadata.snapshots().filter(is_gone).collect();
    if expired.is_empty() || !after.owns_its_files() {
        return Ok(());
    }
    // Not every remaining snapshot has to be read. One of ours has only new files and its parent's. So if it came after
    // all the expired ones, any file that it shares with them is its parent's too. Staging branches, the only expired
    // snapshots that had a name, share files only with their successor and with the snapshot that publishes them.
    let was_named =
        |snapshot: &SnapshotRef| before.refs.values().any(|named| named.snapshot_id == snapshot.snapshot_id());
    let last_expired =
        expired.iter().filter(|snapshot| !was_named(snapshot)).map(|snapshot| snapshot.sequence_number()).max();
    let is_witness = |snapshot: &&SnapshotRef| {
        Some(snapshot.sequence_number()) < last_expired
            || parse_name(snapshot.manifest_list()).is_none()
            || snapshot.summary().additional_properties.contains_key(PUBLISHES_STAGED)
            || snapshot.parent_snapshot_id().is_none_or(|parent| after.metadata.snapshot_by_id(parent).is_none())
            || after.refs.values().any(|named| named.snapshot_id == snapshot.snapshot_id())
    };
    let witnesses: Vec<_> = after.metadata.snapshots().filter(is_witness).collect();

    let (needed, mut manifests) = tokio::try_join!(manifests_of(table, &witnesses), manifests_of(table, &expired))?;
    manifests.retain(|uri, _| !needed.contains_key(uri));
    let mut keys = HashSet::new();
    let mut add = |uri: &str| {
        keys.extend(
            table.storage.key_in_store(uri).filter(|key| key.starts_with(&table.new_files.folder)).map(String::from),
        );
    };
    expired
        .iter()
        .map(|snapshot| snapshot.manifest_list())
        .chain(manifests.keys().map(String::as_str))
        .for_each(&mut add);
    visit_files(table, &manifests, add).await?;
    keep_needed(table, &witnesses, &needed, &mut keys).await?;
    table.storage.delete(keys.into_iter().collect()).await
}

/// Deletes the files that killed runs have left.
pub async fn delete_orphans(table: &Table, head: &Arc<Head>) -> Result<()> {
    if fastrand::usize(..head.metadata.snapshots().len().max(1)) >= SNAPSHOTS_PER_SYNC || !head.owns_its_files() {
        return Ok(());
    }
    let folder = &table.new_files.folder;
    let is_suspect = |entry: &Entry| {
        parse_name(&entry.key).is_some()
            && entry.key[folder.len()..].matches('/').count() == 1
            && !table.new_files.is_own(&entry.key)
            && entry.modified.is_some_and(|time| Utc::now() - time > ORPHAN_AGE)
    };
    let mut keys: HashSet<_> =
        table.storage.list(folder, is_suspect).await?.into_iter().map(|entry| entry.key).collect();
    if keys.is_empty() {
        return Ok(());
    }
    let head = table.warehouse.catalog.reload(&table.name, head).await?;
    let snapshots: Vec<_> = head.metadata.snapshots().collect();
    keep_needed(table, &snapshots, &manifests_of(table, &snapshots).await?, &mut keys).await?;
    table.storage.delete(keys.into_iter().take(MAX_ORPHANS_DELETED).collect()).await
}
