//! Commits a change exactly once, whatever other writers and the network do.

use std::sync::Arc;
use std::time::Duration;

use chrono::{TimeDelta, Utc};
use futures_util::future::BoxFuture;

use crate::error::{Error, Result};
use crate::protocol::output;
use crate::table::catalog::{Change, Head, Outcome};
use crate::table::handle::Table;
use crate::table::snapshot::Draft;
use crate::table::storage::{in_parallel, missing};
use crate::table::upkeep::{delete_expired_files, expire};

/// The ids of the last commits. A snapshot's id would not do to look a commit up, since snapshots expire.
const COMMITS: &str = "airbyte.commits";
const REMEMBERED_COMMITS: usize = 40;
const MAX_ATTEMPTS: u32 = 50;
/// Another run takes an uncommitted file for an orphan after three days.
const MAY_BE_SWEPT: TimeDelta = TimeDelta::days(2);

/// Builds the change on `head`, and again on each newer version that gets in its way. Afterwards `head` is the table as
/// last seen. Returns whether the commit made a snapshot.
pub async fn commit<'a>(
    table: &Table,
    head: &mut Arc<Head>,
    build: &(dyn Fn(Arc<Head>) -> BoxFuture<'a, Result<Draft>> + Sync),
) -> Result<bool> {
    let (catalog, id) = (&table.warehouse.catalog, format!("{:012x}", uuid::Uuid::new_v4().as_u64_pair().0 >> 16));
    let (mut made_snapshot, mut in_doubt) = (false, None);
    for attempt in 0..MAX_ATTEMPTS {
        let base = head.clone();
        let (mut protected, mut outcome) = (Vec::new(), None);
        match prepare(table, &base, build(base.clone()).await, &id).await {
            Ok(None) => {}
            Ok(Some((change, new_files, has_snapshot))) => {
                protected = table.new_files.protect(new_files.iter().filter_map(|uri| table.storage.key_in_store(uri)));
                (outcome, made_snapshot) = (Some(catalog.commit(&table.name, &base, change).await), has_snapshot);
            }
            // The cause may be a file that another writer has removed, and then the table has changed.
            Err(error) => outcome = Some(Outcome::Refused(error)),
        }
        if let Some(Outcome::Committed(committed)) = outcome {
            *head = committed.into();
            return finish(table, &base, head).await.map(|()| made_snapshot);
        }
        *head = match (catalog.reload(&table.name, &base).await, &outcome) {
            (Ok(reloaded), _) => reloaded,
            (Err(_), Some(Outcome::Refused(error) | Outcome::Unknown(error))) => return Err(error.clone()),
            (Err(error), _) => return Err(error),
        };
        if commits(head).any(|known| known == id) {
            return finish(table, &base, head).await.map(|()| made_snapshot);
        }
        match &outcome {
            Some(Outcome::Unknown(error)) => drop(in_doubt.get_or_insert((error.clone(), base.clone()))),
            _ => table.new_files.release(protected),
        }
        if let Some((error, _)) = in_doubt.as_ref().filter(|(_, then)| may_have_forgotten(then, head)) {
            return Err(error.clone());
        }
        match outcome {
            _ if base.location.is_some() && head.metadata.uuid() != base.metadata.uuid() => {
                return Err(Error::transient(format!(
                    "Table `{}` was replaced during the sync. Run it again.",
                    table.name
                )));
            }
            None if Arc::ptr_eq(&base, head) => return catalog.announce(&table.name, head).await.map(|()| false),
            Some(Outcome::Refused(error) | Outcome::Unknown(error)) if Arc::ptr_eq(&base, head) => return Err(error),
            _ => tokio::time::sleep(Duration::from_millis(fastrand::u64(..10 << attempt.min(8)))).await,
        }
    }
    Err(Error::transient(format!(
        "Other writers changed table `{}` {MAX_ATTEMPTS} times while this sync tried to commit. Run it again when they are \
         less busy.",
        table.name
    )))
}

/// The change, the URIs of its new files, and whether it has a snapshot. `None` if there is nothing to commit.
async fn prepare(
    table: &Table,
    base: &Arc<Head>,
    draft: Result<Draft>,
    id: &str,
) -> Result<Option<(Change, Vec<String>, bool)>> {
    let mut draft = draft?;
    let ids: Vec<_> = [id].into_iter().chain(commits(base)).take(REMEMBERED_COMMITS).collect();
    let is_idle = draft.updates.is_empty() && base.location.is_some();
    draft = draft.set_property(COMMITS, &ids.join(","))?;
    let without_expiry = draft.updates.len();
    let (draft, json) = expire(draft, base, table.warehouse.retention)?;
    if is_idle && draft.updates.len() == without_expiry {
        return Ok(None);
    }
    let mut checks = Vec::new();
    for uri in &draft.new_files {
        let key = table.storage.key(uri)?;
        if table.new_files.named_at(key).is_none_or(|time| Utc::now() - time > MAY_BE_SWEPT) {
            checks.push(async move { table.storage.services.store.head(key).await?.ok_or_else(|| missing(uri)) });
        }
    }
    in_parallel(checks).await?;
    let has_snapshot = draft.has_snapshot();
    Ok(Some((Change { metadata: draft.metadata, json, updates: draft.updates }, draft.new_files, has_snapshot)))
}

async fn finish(table: &Table, before: &Head, after: &Head) -> Result<()> {
    // Readers that go by the hint must leave the old version before its files do.
    table.warehouse.catalog.announce(&table.name, after).await?;
    if let Err(error) = delete_expired_files(table, before, after).await {
        output::warn(&format!(
            "Some expired files of table `{}` are left for a later sync to delete. {error}",
            table.name
        ));
    }
    table.manifests.keep_only(after.metadata.current_snapshot());
    Ok(())
}

/// The latest comes first.
fn commits(head: &Head) -> impl Iterator<Item = &str> {
    head.property(COMMITS).into_iter().flat_map(|ids| ids.split(','))
}

/// Whether there have been so many commits since `then` that one of them may have left the list.
fn may_have_forgotten(then: &Head, now: &Head) -> bool {
    let last = commits(then).next();
    commits(now).take_while(|id| Some(*id) != last).count() >= REMEMBERED_COMMITS
}
