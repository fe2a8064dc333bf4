//! Finds the files that some snapshots need.

use futures_util::{StreamExt, TryStreamExt, stream};
use hashbrown::{HashMap, HashSet};
use iceberg::spec::{ManifestFile, SnapshotRef};

use crate::error::Result;
use crate::table::handle::Table;
use crate::table::storage::PARALLEL_REQUESTS;

/// The manifests of the snapshots, by URI.
pub async fn manifests_of(table: &Table, snapshots: &[&SnapshotRef]) -> Result<HashMap<String, ManifestFile>> {
    let reads: Vec<_> = snapshots.iter().map(|snapshot| table.manifests.list(snapshot)).collect();
    let (mut lists, mut manifests) = (stream::iter(reads).buffer_unordered(PARALLEL_REQUESTS), HashMap::new());
    while let Some(list) = lists.try_next().await? {
        manifests.extend(list.into_iter().map(|listed| (listed.manifest_path.clone(), listed)));
    }
    Ok(manifests)
}

/// Gives `visit` the URI of each live file of the manifests.
pub async fn visit_files(
    table: &Table,
    manifests: &HashMap<String, ManifestFile>,
    mut visit: impl FnMut(&str),
) -> Result<()> {
    let reads: Vec<_> = manifests.values().map(|listed| table.manifests.manifest(listed)).collect();
    let mut reads = stream::iter(reads).buffer_unordered(PARALLEL_REQUESTS);
    while let Some(manifest) = reads.try_next().await? {
        manifest.files.iter().for_each(|file| visit(file.path()));
    }
    Ok(())
}

/// Takes out of `keys` each file that one of the snapshots needs. `manifests` are all of theirs.
pub async fn keep_needed(
    table: &Table,
    snapshots: &[&SnapshotRef],
    manifests: &HashMap<String, ManifestFile>,
    keys: &mut HashSet<String>,
) -> Result<()> {
    let mut keep = |uri: &str| {
        if let Some(key) = table.storage.key_in_store(uri) {
            keys.remove(key);
        }
    };
    snapshots
        .iter()
        .map(|snapshot| snapshot.manifest_list())
        .chain(manifests.keys().map(String::as_str))
        .for_each(&mut keep);
    visit_files(table, manifests, keep).await
}
