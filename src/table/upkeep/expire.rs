//! Takes old snapshots out of a table's metadata.

use chrono::{TimeDelta, Utc};
use hashbrown::{HashMap, HashSet};
use iceberg::TableUpdate;

use crate::error::Result;
use crate::table::catalog::{Head, to_json};
use crate::table::snapshot::Draft;

/// BigLake's limit is 1 MB, and a catalog may spell the same metadata at greater length:
/// <https://docs.cloud.google.com/lakehouse/docs/set-up-lakehouse-iceberg-rest-catalog>.
const MAX_METADATA_SIZE: usize = 950_000;
/// More than a snapshot of ours takes, so that few go needlessly.
const SNAPSHOT_SIZE: usize = 1000;

/// Also gives the metadata's JSON.
pub fn expire(mut draft: Draft, base: &Head, retention: TimeDelta) -> Result<(Draft, Vec<u8>)> {
    let mut expirable = if base.owns_its_files() { by_age(&draft, base) } else { Vec::new() };
    let cutoff =
        if retention.is_zero() { i64::MAX } else { Utc::now().timestamp_millis() - retention.num_milliseconds() };
    let mut count = expirable.partition_point(|(superseded, _)| *superseded <= cutoff);
    loop {
        let ids: Vec<_> = expirable.drain(..count).map(|(_, id)| id).collect();
        if !ids.is_empty() {
            draft = draft.edit(|builder| {
                let without_statistics = ids
                    .iter()
                    .fold(builder, |builder, id| builder.remove_statistics(*id).remove_partition_statistics(*id));
                Ok(without_statistics.remove_snapshots(&ids))
            })?;
        }
        let json = to_json(&draft.metadata)?;
        let Some(excess) = json.len().checked_sub(MAX_METADATA_SIZE) else { return Ok((draft, json)) };
        let unused = unused_schemas(&draft);
        count = if unused.is_empty() { (excess / SNAPSHOT_SIZE + 1).min(expirable.len().div_ceil(4)) } else { 0 };
        match count {
            0 if unused.is_empty() => return Ok((draft, json)),
            0 => draft = draft.edit(|builder| builder.remove_schemas(&unused))?,
            _ => {}
        }
    }
}

/// The snapshots that no branch or tag names, each after the time at which it stopped being current. The oldest is first.
fn by_age(draft: &Draft, base: &Head) -> Vec<(i64, i64)> {
    let metadata = &draft.metadata;
    let moved = draft.updates.iter().filter_map(|update| match update {
        TableUpdate::SetSnapshotRef { ref_name, .. } => Some(ref_name),
        _ => None,
    });
    let named = base
        .refs
        .keys()
        .chain(moved)
        .filter_map(|name| metadata.snapshot_for_ref(name))
        .map(|snapshot| snapshot.snapshot_id());
    let named: HashSet<_> = named.chain(metadata.current_snapshot_id()).collect();
    let mut superseded: HashMap<_, _> =
        metadata.snapshots().map(|snapshot| (snapshot.snapshot_id(), snapshot.timestamp_ms())).collect();
    // The log knows only `main`. On another branch, a snapshot is current until it has a child.
    let by_child = metadata.snapshots().filter_map(|child| Some((child.parent_snapshot_id()?, child.timestamp_ms())));
    let by_log = metadata.history().windows(2).map(|pair| (pair[0].snapshot_id, pair[1].timestamp_ms));
    for (id, time) in by_child.chain(by_log) {
        superseded.entry(id).and_modify(|latest| *latest = time.max(*latest));
    }
    let mut expirable: Vec<_> =
        superseded.into_iter().filter(|(id, _)| !named.contains(id)).map(|(id, time)| (time, id)).collect();
    expirable
        .sort_by_key(|(time, id)| (*time, metadata.snapshot_by_id(*id).map(|snapshot| snapshot.sequence_number())));
    expirable
}

fn unused_schemas(Draft { metadata, .. }: &Draft) -> Vec<i32> {
    let used: HashSet<_> = metadata
        .snapshots()
        .filter_map(|snapshot| snapshot.schema_id())
        .chain([metadata.current_schema_id()])
        .collect();
    metadata.schemas_iter().map(|schema| schema.schema_id()).filter(|id| !used.contains(id)).collect()
}
