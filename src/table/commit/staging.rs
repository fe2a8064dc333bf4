//! A refresh's acknowledged rows, while they wait out of sight.
//!
//! They lie on a branch named for their generation, just as they were written: with duplicates and tombstones, and with
//! a schema that only their manifests know. Conversion and deduplication happen when they are published.

use std::ops::RangeInclusive;

use hashbrown::HashMap;
use iceberg::spec::SchemaRef;

use super::intent::{Replacement, RunFiles, StreamTable};
use crate::error::{Error, Result};
use crate::table::catalog::Head;
use crate::table::files::parse_name;
use crate::table::handle::Table;
use crate::table::snapshot::{Draft, Edit, TableFile, add_snapshot};

const BRANCH_PREFIX: &str = "airbyte_refresh_";

pub struct StagedFile {
    pub file: TableFile,
    pub schema: SchemaRef,
    /// From 1, in the order in which the attempts staged their first file.
    pub attempt: u32,
}

/// The names of the staging branches of these generations.
pub fn branches(head: &Head, generations: RangeInclusive<i64>) -> Vec<&str> {
    let generation = |name: &str| name.strip_prefix(BRANCH_PREFIX)?.parse().ok();
    let branches = head.refs.iter().filter(|(_, reference)| reference.is_branch()).map(|(name, _)| name.as_str());
    branches.filter(|name| generation(name).is_some_and(|generation| generations.contains(&generation))).collect()
}

/// In the order in which they were staged.
pub async fn staged_files(table: &Table, head: &Head, generations: RangeInclusive<i64>) -> Result<Vec<StagedFile>> {
    let mut files = Vec::new();
    for branch in branches(head, generations) {
        for (_, manifest) in table.manifests.contents(head.metadata.snapshot_for_ref(branch)).await?.manifests {
            let staged =
                |file: &TableFile| StagedFile { file: file.clone(), schema: manifest.schema.clone(), attempt: 0 };
            files.extend(manifest.files.iter().filter(|file| file.is_data()).map(staged));
        }
    }
    files.sort_by_key(|staged| staged.file.sequence);
    let mut attempts = HashMap::new();
    for staged in &mut files {
        let (run, next) = (parse_name(staged.file.path()).map(|(run, _)| run.to_owned()), attempts.len() as u32 + 1);
        staged.attempt = *attempts.entry(run).or_insert(next);
        staged.file = TableFile::new(staged.file.file.clone(), staged.file.spec_id);
    }
    Ok(files)
}

/// Removes the branches, and their snapshots unless something else names them.
pub fn remove_branches(mut draft: Draft, head: &Head, generations: RangeInclusive<i64>) -> Result<Draft> {
    for branch in branches(head, generations) {
        draft = forget_snapshot(draft.edit(|builder| Ok(builder.remove_ref(branch)))?, head, branch)?;
    }
    Ok(draft)
}

/// Removes the snapshot that the branch was at.
fn forget_snapshot(draft: Draft, head: &Head, branch: &str) -> Result<Draft> {
    let is_named = |id: &i64| head.refs.iter().any(|(name, other)| name != branch && other.snapshot_id == *id);
    match head.refs.get(branch).map(|reference| reference.snapshot_id).filter(|id| !is_named(id)) {
        Some(id) => draft.edit(|builder| Ok(builder.remove_snapshots(&[id]))),
        None => Ok(draft),
    }
}

/// Fails unless all that this run has staged is still there.
pub fn ensure_still_staged<'a>(
    target: &StreamTable,
    run: &RunFiles,
    staged: impl Iterator<Item = &'a TableFile>,
) -> Result<()> {
    if staged.filter(|file| target.table.new_files.is_own(file.path())).count() == run.staged.len() {
        return Ok(());
    }
    Err(Error::transient(format!(
        "Another run has published or dropped the rows that this refresh of stream `{}` had staged. Schedule the syncs so \
         that they do not overlap, and refresh the stream again.",
        target.stream
    )))
}

/// Adds the run's uncommitted files to its generation's branch.
pub async fn stage(target: &StreamTable, run: &RunFiles, head: &Head) -> Result<Draft> {
    target.ensure_not_superseded(head)?;
    let (table, (minimum, current)) = (&target.table, target.intent.staged_generations());
    let branch = format!("{BRANCH_PREFIX}{current}");
    let base = table.manifests.contents(head.metadata.snapshot_for_ref(&branch)).await?;
    ensure_still_staged(target, run, base.files())?;
    let draft = remove_branches(Draft::of(head), head, i64::MIN..=minimum.min(current) - 1)?;
    let files: Vec<_> = run.uncommitted.iter().collect();
    let (draft, added) = target.partitioning.place(draft, target.schema.as_struct().fields(), &files)?;
    let draft = add_snapshot(table, draft, &branch, &target.schema, &base, &Edit { added, ..Edit::default() }).await?;
    target.set_properties(forget_snapshot(draft, head, &branch)?, Replacement::Nothing)
}
