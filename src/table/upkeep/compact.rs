//! Combines small files, and rewrites those with many deleted rows.
//!
//! Only files of a like size are combined, so a row is copied a few times in all, however many syncs there are.

use std::sync::Arc;

use iceberg::spec::{DataFileFormat, MAIN_BRANCH};
use indexmap::IndexMap;

use crate::error::Result;
use crate::memory::{KIB, MIB};
use crate::table::catalog::Head;
use crate::table::files::{Conversion, FileKind};
use crate::table::handle::Table;
use crate::table::schema::Ids;
use crate::table::snapshot::{Contents, Deletes, Draft, Edit, TableFile, add_snapshot, can_use_spec, rewrite};
use crate::table::storage::in_parallel;

/// Files of one size class are combined once there are this many, their delete files included.
const COMBINE_FROM: usize = 10;
/// The largest file of the smallest class. Each further class holds files of eight times the size.
const SMALLEST_CLASS: u64 = 256 * KIB as u64;
/// A file is rewritten once this share of its rows is deleted.
const DELETED_SHARE: f64 = 0.3;
/// One sync starts no further rewrite after this many bytes or files.
const MAX_BYTES: u64 = 512 * MIB as u64;
const MAX_FILES: usize = 500;

pub async fn needs_compaction(table: &Table, head: &Head) -> Result<bool> {
    let contents = table.manifests.contents(head.metadata.current_snapshot()).await?;
    Ok(!choose(table, head, &contents, &Deletes::of(&contents)).is_empty())
}

pub async fn compact(table: &Table, head: &Head) -> Result<Draft> {
    let (draft, schema) = (Draft::of(head), head.metadata.current_schema());
    let contents = table.manifests.contents(head.metadata.current_snapshot()).await?;
    let deletes = &Deletes::of(&contents);
    let groups = choose(table, head, &contents, deletes);
    if groups.is_empty() {
        return Ok(draft);
    }
    let fields = schema.as_struct().fields();
    let copy = &Arc::new(Conversion::new(fields, fields, Ids::new())?);
    let mut rewrites = Vec::new();
    for group in &groups {
        rewrites.push(async move {
            let deleted = in_parallel(group.iter().map(|file| deletes.positions(table, file))).await?;
            let (inputs, partition) = (group.iter().copied().zip(deleted).collect(), group[0].file.partition().clone());
            Ok(TableFile::new(rewrite(table, inputs, copy, schema, FileKind::Data, partition).await?, group[0].spec_id))
        });
    }
    let mut edit = Edit { added: in_parallel(rewrites).await?, is_compaction: true, ..Edit::default() };
    edit.added.retain(|file| file.file.record_count() > 0);
    edit.removed.extend(groups.iter().flatten().map(|file| file.path().into()));
    let staying: Vec<_> =
        contents.files().filter(|file| file.is_data() && !edit.removed.contains(file.path())).collect();
    edit.removed.extend(deletes.unused(&staying));
    add_snapshot(table, draft, MAIN_BRANCH, schema, &contents, &edit).await
}

/// The files of each group become one.
fn choose<'a>(table: &Table, head: &Head, contents: &'a Contents, deletes: &Deletes) -> Vec<Vec<&'a TableFile>> {
    let can_rewrite = |file: &&TableFile| {
        file.is_data()
            && file.file.file_format() == DataFileFormat::Parquet
            && table.storage.key_in_store(file.path()).is_some()
            && can_use_spec(&head.metadata, file.spec_id)
            && !deletes.has_equality_deletes_for(file)
    };
    let (size, target_size) = (|file: &TableFile| file.file.file_size_in_bytes(), table.warehouse.target_file_size);
    let mut files: Vec<_> = contents.files().filter(can_rewrite).collect();
    // Rows of one time stay together, which keeps the bounds of keys and cursors narrow.
    files.sort_by_key(|file| (file.sequence, file.path()));
    let mut classes = IndexMap::<_, Vec<_>>::new();
    for file in files {
        let class = (size(file) < target_size / 2).then(|| (size(file) / (SMALLEST_CLASS / 8)).max(1).ilog(8));
        classes.entry((file.spec_id, file.file.partition(), class)).or_default().push(file);
    }
    let is_sparse = |file: &&TableFile| {
        let deleted: u64 = deletes.own(file).map(|delete| delete.file.record_count()).sum();
        deleted as f64 >= file.file.record_count() as f64 * DELETED_SHARE && deleted > 0
    };
    let mut groups: Vec<Vec<&TableFile>> = Vec::new();
    for ((.., class), files) in classes {
        let count: usize = files.iter().map(|file| 1 + deletes.own(file).count() + deletes.shared(file).count()).sum();
        let (first, mut filled) = (groups.len(), 0);
        match class {
            Some(_) if count >= COMBINE_FROM => {
                for file in files {
                    match groups[first..].last_mut() {
                        Some(group) if filled + size(file) <= target_size && group.len() < MAX_FILES => {
                            group.push(file)
                        }
                        _ => (filled, ()) = (0, groups.push(vec![file])),
                    }
                    filled += size(file);
                }
            }
            // The smallest files are combined soon enough.
            Some(0) => {}
            Some(_) | None => groups.extend(files.into_iter().filter(is_sparse).map(|file| vec![file])),
        }
    }
    groups.retain(|group| group.len() > 1 || deletes.own(group[0]).chain(deletes.shared(group[0])).next().is_some());
    let (mut bytes, mut count) = (0, 0);
    let within_share = |group: &Vec<&TableFile>| {
        let may_start = bytes < MAX_BYTES && count < MAX_FILES;
        (bytes, count) = (bytes + group.iter().map(|file| size(file)).sum::<u64>(), count + group.len());
        may_start
    };
    groups.into_iter().take_while(within_share).collect()
}
