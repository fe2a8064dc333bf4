//! Writes a snapshot's manifests and manifest list.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use hashbrown::HashSet;
use iceberg::io::FileIO;
use iceberg::spec::{
    DataContentType, MAIN_BRANCH, ManifestContentType, ManifestFile, ManifestListWriter, ManifestWriterBuilder,
    Operation, SchemaRef, Snapshot, Summary,
};

use super::contents::{Contents, Manifest, TableFile};
use super::draft::{Draft, fits};
use crate::error::Result;
use crate::store::Precondition;
use crate::table::errors::unreadable_data;
use crate::table::files::FileKind;
use crate::table::handle::Table;
use crate::table::storage::in_parallel;

/// In the summary of a snapshot that adds files which another snapshot has had before.
pub const PUBLISHES_STAGED: &str = "airbyte.publishes-staged";

const MAX_ENTRIES: usize = 1000;
/// Manifests with fewer entries than this are merged, once there are `MERGE_FROM` of a kind.
const SMALL: usize = MAX_ENTRIES / 4;
const MERGE_FROM: usize = 6;

#[derive(Default)]
pub struct Edit {
    pub added: Vec<TableFile>,
    /// By path.
    pub removed: HashSet<String>,
    /// It only moves rows from file to file.
    pub is_compaction: bool,
    /// Further entries for the snapshot's summary.
    pub summary: Vec<(&'static str, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Added,
    Existing,
    Removed,
}

/// The entries to write that have one content and spec.
struct Group<'a> {
    schema: SchemaRef,
    entries: Vec<(&'a TableFile, Status)>,
}

/// Moves the branch from `base` to a new snapshot. `schema` is the one that the added files have. Only on `main` do all
/// files have one schema, so only there are manifests merged.
pub async fn add_snapshot(
    table: &Table,
    draft: Draft,
    branch: &str,
    schema: &SchemaRef,
    base: &Contents,
    edit: &Edit,
) -> Result<Draft> {
    let (id, sequence) = (fastrand::i64(1..), draft.metadata.next_sequence_number());
    let parent = draft.metadata.snapshot_for_ref(branch).map(|snapshot| snapshot.snapshot_id());
    let spec = |id| draft.metadata.partition_spec_by_id(id).ok_or_else(unreadable_data);
    let kind = |listed: &ManifestFile| (listed.content == ManifestContentType::Data, listed.partition_spec_id);
    let is_small = |manifest: &Manifest| (1..SMALL).contains(&manifest.files.len());
    let mut small_counts = HashMap::<_, usize>::new();
    for (listed, _) in base.manifests.iter().filter(|(_, manifest)| is_small(manifest) && branch == MAIN_BRANCH) {
        *small_counts.entry(kind(listed)).or_default() += 1;
    }

    let (mut groups, mut kept) = (BTreeMap::new(), Vec::new());
    for file in &edit.added {
        let group = groups
            .entry((file.is_data(), file.spec_id))
            .or_insert_with(|| Group { schema: schema.clone(), entries: Vec::new() });
        group.entries.push((file, Status::Added));
    }
    for (listed, manifest) in base.manifests.iter().filter(|(_, manifest)| !manifest.files.is_empty()) {
        let status =
            |file: &TableFile| if edit.removed.contains(file.path()) { Status::Removed } else { Status::Existing };
        let is_merged = is_small(manifest) && small_counts.get(&kind(listed)).is_some_and(|count| *count >= MERGE_FROM);
        if !is_merged && manifest.files.iter().all(|file| status(file) == Status::Existing) {
            kept.push((listed.clone(), manifest.clone()));
            continue;
        }
        let group = groups.entry(kind(listed)).or_insert_with(|| Group { schema: schema.clone(), entries: Vec::new() });
        if !fits(spec(listed.partition_spec_id)?, &group.schema) {
            group.schema = manifest.schema.clone();
        }
        group.entries.extend(manifest.files.iter().map(|file| (file, status(file))));
    }

    let (mut manifests, mut objects) = (Vec::new(), Vec::new());
    for (&(is_data, spec_id), Group { schema, entries }) in &groups {
        for entries in entries.chunks(MAX_ENTRIES) {
            let (key, io) = (table.new_files.new_key(FileKind::Manifest), FileIO::new_with_memory());
            let builder = ManifestWriterBuilder::new(
                io.new_output("manifest")?,
                Some(id),
                schema.clone(),
                (**spec(spec_id)?).clone(),
            );
            let mut writer = if is_data { builder.build_v2_data() } else { builder.build_v2_deletes() };
            let mut files = Vec::new();
            for &(entry, status) in entries {
                let file = (*entry.file).clone();
                match status {
                    Status::Added => writer.add_file(file, sequence)?,
                    Status::Existing => {
                        writer.add_existing_file(file, entry.snapshot_id, entry.sequence, Some(entry.file_sequence))?
                    }
                    // Despite its name, this marks the entry as removed.
                    Status::Removed => writer.add_delete_file(file, entry.sequence, Some(entry.file_sequence))?,
                }
                match status {
                    Status::Added => {
                        files.push(TableFile { sequence, file_sequence: sequence, snapshot_id: id, ..entry.clone() })
                    }
                    Status::Existing => files.push(entry.clone()),
                    Status::Removed => {}
                }
            }
            let min_sequence_number = files.iter().map(|file| file.sequence).min().unwrap_or(sequence);
            let (manifest_path, written) = (table.storage.uri(&key), writer.write_manifest_file().await?);
            let listed = ManifestFile { manifest_path, sequence_number: sequence, min_sequence_number, ..written };
            manifests.push((listed, Arc::new(Manifest { schema: schema.clone(), files })));
            objects.push((key, io.new_input("manifest")?.read().await?));
        }
    }
    let contents = Contents { manifests: manifests.into_iter().chain(kept).collect() };
    let list_key = table.new_files.new_key(FileKind::ManifestList);
    objects.push((list_key.clone(), manifest_list(&contents, id, parent, sequence).await?));
    let puts = objects
        .iter()
        .map(|(key, bytes)| async { Ok(table.storage.put(key, bytes.clone(), &Precondition::None).await?) });
    in_parallel(puts).await?;

    let snapshot = Snapshot::builder()
        .with_snapshot_id(id)
        .with_parent_snapshot_id(parent)
        .with_sequence_number(sequence)
        .with_timestamp_ms(chrono::Utc::now().timestamp_millis().max(draft.metadata.last_updated_ms()))
        .with_manifest_list(table.storage.uri(&list_key))
        .with_summary(summary(table, base, edit, &contents))
        .with_schema_id(draft.metadata.current_schema_id())
        .build();
    table.manifests.remember(snapshot.manifest_list(), &contents);
    let mut draft = draft.edit(|builder| builder.set_branch_snapshot(snapshot, branch))?;
    draft.new_files.extend(objects.iter().map(|(key, _)| table.storage.uri(key)));
    draft.new_files.extend(edit.added.iter().map(|file| file.path().into()));
    Ok(draft)
}

async fn manifest_list(contents: &Contents, id: i64, parent: Option<i64>, sequence: i64) -> Result<Bytes> {
    let io = FileIO::new_with_memory();
    let mut writer = ManifestListWriter::v2(io.new_output("list")?.writer().await?, id, parent, sequence);
    writer.add_manifests(contents.manifests.iter().map(|(listed, _)| listed.clone()))?;
    writer.close().await?;
    Ok(io.new_input("list")?.read().await?)
}

/// <https://iceberg.apache.org/spec/#optional-snapshot-summary-fields>. Engines count rows by the totals.
fn summary(table: &Table, base: &Contents, edit: &Edit, contents: &Contents) -> Summary {
    const NAMES: [[&str; 3]; 6] = [
        ["added-data-files", "deleted-data-files", "total-data-files"],
        ["added-delete-files", "removed-delete-files", "total-delete-files"],
        ["added-records", "deleted-records", "total-records"],
        ["added-position-deletes", "removed-position-deletes", "total-position-deletes"],
        ["added-equality-deletes", "removed-equality-deletes", "total-equality-deletes"],
        ["added-files-size", "removed-files-size", "total-files-size"],
    ];
    let count = |files: &mut dyn Iterator<Item = &TableFile>| {
        files.fold([0; 6], |mut counts, TableFile { file, .. }| {
            let (files, rows) = match file.content_type() {
                DataContentType::Data => (0, 2),
                DataContentType::PositionDeletes => (1, 3),
                DataContentType::EqualityDeletes => (1, 4),
            };
            for (place, amount) in [(files, 1), (rows, file.record_count()), (5, file.file_size_in_bytes())] {
                counts[place] += amount;
            }
            counts
        })
    };
    let (added, total) = (count(&mut edit.added.iter()), count(&mut contents.files()));
    let removed = count(&mut base.files().filter(|file| edit.removed.contains(file.path())));
    let mut entries = HashMap::new();
    for (place, [added_name, removed_name, total_name]) in NAMES.into_iter().enumerate() {
        let changes =
            [(added_name, added[place]), (removed_name, removed[place])].into_iter().filter(|(_, count)| *count > 0);
        entries
            .extend(changes.chain([(total_name, total[place])]).map(|(name, count)| (name.into(), count.to_string())));
    }
    let ids =
        [("airbyte.sync-id", table.sync_id.to_string()), ("airbyte.generation-id", table.generation_id.to_string())];
    entries.extend(ids.iter().chain(&edit.summary).map(|(name, value)| (name.to_string(), value.clone())));
    let operation = match (added[0] > 0, added[1] > 0 || !edit.removed.is_empty()) {
        _ if edit.is_compaction => Operation::Replace,
        (true, false) => Operation::Append,
        (true, true) => Operation::Overwrite,
        (false, _) => Operation::Delete,
    };
    Summary { operation, additional_properties: entries }
}
