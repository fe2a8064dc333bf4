use std::time::Duration;

use super::prelude::*;
use crate::support::MIB;

const DAY: Duration = Duration::from_secs(86_400);

/// Stores a changed copy of the metadata as the next version, as another engine would.
fn edit(tables: &crate::support::destination::Destination, change: impl FnOnce(Value) -> Value) {
    let next = Version::numbers(&tables.gcs.objects(), FOLDER).last().unwrap() + 1;
    tables.gcs.put(
        &format!("{FOLDER}metadata/v{next}.metadata.json"),
        change(tables.table().metadata).to_string(),
        &[],
    );
}

#[test]
fn expiry_spares_a_tag_and_deletes_all_that_only_expired_snapshots_needed() {
    let (tables, overwrite) = (tables().with("snapshot_retention_days", 0), items().mode("overwrite").without_ids());
    tables.put(&overwrite, json!([{"id": 0}]));
    let tagged = tables.table().metadata["current-snapshot-id"].clone();
    edit(&tables, |metadata| {
        metadata.with("refs.audit", json!({"snapshot-id": tagged, "type": "tag"})).with("properties.team", "crm")
    });
    tables.put(&items(), json!([{"id": 1}]));
    (2..4).for_each(|id| drop(tables.put(&overwrite, json!([{"id": id}]))));
    let mut table = tables.table();
    assert_eq!(
        (table.snapshots().len(), &table.metadata["properties"]["team"], tables.leftovers()),
        (2, &json!("crm"), vec![])
    );
    table.metadata["current-snapshot-id"] = tagged;
    assert_eq!(table.select(&["id"]), json!([0]));
}

#[test]
fn a_snapshot_ages_from_when_it_stopped_being_current() {
    let tables = tables();
    (0..2).for_each(|id| drop(tables.put(&items(), json!([{"id": id}]))));
    edit(&tables, |mut metadata| {
        for (list, place) in [("snapshots", 0), ("snapshots", 1), ("snapshot-log", 0), ("snapshot-log", 1)] {
            metadata[list][place]["timestamp-ms"] = json!(1_700_000_000_000 + place as u64);
        }
        metadata
    });
    tables.put(&items(), json!([{"id": 2}]));
    let sequences: Vec<_> =
        tables.table().snapshots().iter().map(|snapshot| snapshot["sequence-number"].clone()).collect();
    assert_eq!((sequences, tables.leftovers()), (vec![json!(2), json!(3)], vec![]));
}

#[test]
fn the_oldest_snapshots_go_before_the_metadata_reaches_a_megabyte() {
    let tables = tables();
    (0..3).for_each(|id| drop(tables.put(&items(), json!([{"id": id}]))));
    edit(&tables, |mut metadata| {
        (0..3).for_each(|place| metadata["snapshots"][place]["summary"]["padding"] = json!("x".repeat(400_000)));
        metadata
    });
    tables.put(&items(), json!([{"id": 3}]));
    let table = tables.table();
    assert!(table.metadata.to_string().len() < 1_000_000);
    assert_eq!((table.snapshots().len(), table.select(&["id"])), (3, json!([0, 1, 2, 3])));
}

#[test]
fn only_our_own_old_unused_files_are_taken_for_orphans() {
    let tables = tables();
    tables.put(&items(), json!([{"id": 1}]));
    tables.put(&items().mode("overwrite").without_ids(), json!([{"id": 2}]));
    let ours =
        |folder: &str, run: char| format!("{FOLDER}{folder}/airbyte-{}-00001.parquet", run.to_string().repeat(32));
    let spared = [ours("data", 'b'), ours("data/copy/data", 'a'), format!("{FOLDER}data/spark.parquet")];
    spared[1..].iter().chain([&ours("data", 'a')]).for_each(|key| tables.gcs.put(key, "x", &[]));
    tables.gcs.backdate(FOLDER, 4 * DAY);
    tables.gcs.put(&spared[0], "x", &[]);
    tables.put(&items(), json!([]));
    assert_eq!(tables.leftovers(), spared);
    assert!(tables.table().needed_keys().iter().all(|key| tables.gcs.keys().contains(key)));
    assert_eq!(Version::numbers(&tables.gcs.objects(), FOLDER), [2].into());
}

#[test]
fn small_files_and_manifests_are_combined_and_a_file_with_many_deleted_rows_is_rewritten() {
    let (tables, stream) = (tables().with("snapshot_retention_days", 0), deduplicated(items()));
    tables.sync(&stream, stream.heavy_rows(0..16));
    tables.sync(&stream, stream.rows(0..8));
    assert!(tables.table().live_files().iter().all(|file| file["content"] == 0));
    (0..14).for_each(|round| drop(tables.sync(&stream, stream.rows(20 + round..22 + round))));
    let table = tables.table();
    assert!(table.live_files().len() <= 11 && table.manifests(table.current().unwrap()).len() <= 12);
    assert_eq!((table.select(&["id"]), tables.leftovers()), ((0..16).chain(20..35).collect(), vec![]));
}

#[test]
fn a_long_value_that_repeats_is_never_combined_into_a_row_group_too_large_to_decode() {
    let (tables, note) = (tables().with("snapshot_retention_days", 0), "x".repeat(MIB / 8));
    (0..10).for_each(|_| drop(tables.put(&items(), json!(vec![json!({"note": note}); 64]))));
    let [file] = &tables.table().live_files()[..] else { panic!("the files were not combined") };
    let (_, object) =
        tables.gcs.objects().into_iter().find(|(key, _)| file["file_path"].as_str().unwrap().ends_with(key)).unwrap();
    let footer = parquet::file::metadata::ParquetMetaDataReader::new().parse_and_finish(&object.data).unwrap();
    assert!(footer.row_groups().iter().all(|group| group.num_rows() as usize * note.len() < 64 * MIB));
}
