//! The source's side of Airbyte's socket mode: it listens, and the destination connects.

use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;

use serde_json::Value;

use super::destination::Destination;
use super::messages::With;
use super::process::Feed;

fn socket_path(destination: &Destination, index: usize) -> PathBuf {
    destination.path(&format!("{index}.sock"))
}

impl Destination {
    pub fn with_sockets(self, count: usize) -> Self {
        let paths: Vec<_> = (0..count).map(|index| socket_path(&self, index).display().to_string()).collect();
        let mapping = self.save("mapping.json", r#"{"namespaceDefinitionType":"source"}"#);
        self.env("DATA_CHANNEL_MEDIUM", "SOCKET")
            .env("DATA_CHANNEL_FORMAT", "JSONL")
            .env("DATA_CHANNEL_SOCKET_PATHS", paths.join(","))
            .env("NAMESPACE_MAPPING_CONFIG_PATH", mapping)
    }

    /// Listens on one socket. Dropping the feed closes it.
    pub fn listen(&self, index: usize) -> Feed {
        let path = socket_path(self, index);
        std::fs::remove_file(&path).ok();
        let listener = UnixListener::bind(&path).unwrap();
        Feed::new(move || listener.accept().unwrap().0)
    }

    /// Frees the threads that still wait for a destination which ended before it connected.
    pub fn release_sockets(&self, count: usize) {
        for index in 0..count {
            UnixStream::connect(socket_path(self, index)).ok();
        }
    }
}

pub fn in_partition(partition: &str, records: Vec<Value>) -> Vec<Value> {
    records.into_iter().map(|record| record.with("record.partition_id", partition)).collect()
}

/// Makes a state the `id`th of its scope, which covers `count` records of a partition.
pub fn covering(state: Value, id: u64, partition: &str, count: u64) -> Value {
    state.with("state.id", id).with("state.partition_id", partition).with("state.sourceStats.recordCount", count as f64)
}
