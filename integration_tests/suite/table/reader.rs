//! Reads a table by the Iceberg spec, with general Avro and Parquet readers and none of the connector's code.

use std::collections::{BTreeSet, HashSet};

use bytes::Bytes;
use parquet::file::reader::FileReader;
use serde_json::{Map, Value};

use crate::support::gcs::{BUCKET, Objects};
use crate::support::read;

/// One version of a table's metadata, with the bucket that its files are in.
pub struct Version {
    pub metadata: Value,
    pub objects: Objects,
}

pub fn key_of(uri: &Value) -> &str {
    uri.as_str().unwrap().strip_prefix("gs://").unwrap().strip_prefix(BUCKET).unwrap().strip_prefix('/').unwrap()
}

impl Version {
    /// The numbers of the versions in a table's folder.
    pub fn numbers(objects: &Objects, folder: &str) -> BTreeSet<u64> {
        let number = |key: &String| {
            key.strip_prefix(folder)?.strip_prefix("metadata/v")?.strip_suffix(".metadata.json")?.parse().ok()
        };
        objects.keys().filter_map(number).collect()
    }

    pub fn at(objects: Objects, folder: &str, number: u64) -> Self {
        let json = &objects[&format!("{folder}metadata/v{number}.metadata.json")].data;
        Self { metadata: serde_json::from_slice(json).unwrap(), objects }
    }

    pub fn snapshots(&self) -> &[Value] {
        self.metadata["snapshots"].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn current(&self) -> Option<&Value> {
        self.snapshots().iter().find(|snapshot| snapshot["snapshot-id"] == self.metadata["current-snapshot-id"])
    }

    pub fn columns(&self) -> &[Value] {
        let schemas = self.metadata["schemas"].as_array().unwrap();
        let schema = schemas.iter().find(|schema| schema["schema-id"] == self.metadata["current-schema-id"]);
        schema.unwrap()["fields"].as_array().unwrap()
    }

    pub fn column(&self, name: &str) -> &Value {
        self.columns().iter().find(|column| column["name"] == name).unwrap_or(&Value::Null)
    }

    fn bytes(&self, uri: &Value) -> &Bytes {
        &self.objects.get(key_of(uri)).unwrap_or_else(|| panic!("the table needs {uri}, which is gone")).data
    }

    fn avro(&self, uri: &Value) -> Vec<Value> {
        let records = apache_avro::Reader::new(&self.bytes(uri)[..]).unwrap();
        records.map(|record| Value::try_from(record.unwrap()).unwrap()).collect()
    }

    pub fn manifests(&self, snapshot: &Value) -> Vec<Value> {
        self.avro(&snapshot["manifest-list"])
    }

    /// The `data_file` of each live entry, with its `sequence` number added.
    pub fn files(&self, snapshot: &Value) -> Vec<Value> {
        let mut files = Vec::new();
        for manifest in self.manifests(snapshot) {
            for mut entry in self.avro(&manifest["manifest_path"]).into_iter().filter(|entry| entry["status"] != 2) {
                let sequence = entry["sequence_number"].as_i64().or(manifest["sequence_number"].as_i64());
                entry["data_file"]["sequence"] = sequence.into();
                files.push(entry["data_file"].take());
            }
        }
        files
    }

    pub fn live_files(&self) -> Vec<Value> {
        self.current().map(|snapshot| self.files(snapshot)).unwrap_or_default()
    }

    /// The keys of all that any snapshot needs.
    pub fn needed_keys(&self) -> BTreeSet<String> {
        let uris = |snapshot: &Value| {
            let manifests = self.manifests(snapshot).into_iter().map(|mut manifest| manifest["manifest_path"].take());
            let files = self.files(snapshot).into_iter().map(|mut file| file["file_path"].take());
            manifests.chain(files).chain([snapshot["manifest-list"].clone()]).collect::<Vec<_>>()
        };
        self.snapshots().iter().flat_map(uris).map(|uri| key_of(&uri).to_owned()).collect()
    }

    pub fn rows(&self) -> Vec<Value> {
        let (data, deletes): (Vec<_>, Vec<_>) = self.live_files().into_iter().partition(|file| file["content"] == 0);
        assert!(deletes.iter().all(|file| file["content"] == 1), "there are equality deletes");
        let parquet = |file: &Value| read::rows(".parquet", self.bytes(&file["file_path"]));
        let deletes: Vec<_> = deletes.iter().map(|file| (file, parquet(file))).collect();
        let mut rows = Vec::new();
        for file in &data {
            let applies = |delete: &Value| {
                delete["sequence"].as_i64() >= file["sequence"].as_i64() && delete["partition"] == file["partition"]
            };
            let gone = deletes.iter().filter(|(delete, _)| applies(delete)).flat_map(|(_, rows)| rows);
            let gone: HashSet<_> = gone
                .filter(|row| row["file_path"] == file["file_path"])
                .map(|row| row["pos"].as_u64().unwrap())
                .collect();
            let reader = read::parquet_file(self.bytes(&file["file_path"]));
            let stored = reader.metadata().file_metadata().schema().get_fields();
            let cell = |row: &Value, column: &Value| {
                let field = stored.iter().find(|field| column["id"] == field.get_basic_info().id());
                (
                    column["name"].as_str().unwrap().to_owned(),
                    field.map_or(Value::Null, |field| row[field.name()].clone()),
                )
            };
            let all = parquet(file);
            assert_eq!(file["record_count"], all.len());
            let live = (0..).zip(all).filter(|(position, _)| !gone.contains(position));
            rows.extend(
                live.map(|(_, row)| {
                    self.columns().iter().map(|column| cell(&row, column)).collect::<Map<_, _>>().into()
                }),
            );
        }
        rows
    }

    /// A sorted list with one value for each row, or a list of values if there are several columns.
    pub fn select(&self, columns: &[&str]) -> Value {
        let pick = |row: Value| match columns {
            [only] => row[only].clone(),
            _ => columns.iter().map(|column| row[column].clone()).collect(),
        };
        let mut rows: Vec<_> = self.rows().into_iter().map(pick).collect();
        rows.sort_by_cached_key(|row| (row.as_i64().or(row[0].as_i64()), row.to_string()));
        rows.into()
    }
}
