//! The line of JSON that a sync prints on stdout, for whoever scheduled it.

use std::time::Instant;

use serde_json::{Value, json};

use super::catalog::SyncStream;
use crate::destination::run::StreamTotals;
use crate::error::Result;

pub struct Summary {
    started: Instant,
    /// Set once the run has the lease.
    pub sync_id: Option<i64>,
    streams: Vec<Value>,
}

impl Summary {
    pub fn start() -> Self {
        Self { started: Instant::now(), sync_id: None, streams: Vec::new() }
    }

    pub fn add_stream(&mut self, stream: &SyncStream, is_refreshed: bool, totals: &StreamTotals) {
        self.streams.push(json!({
            "namespace": stream.name.namespace_if_any(),
            "name": stream.name.name,
            "mode": stream.mode,
            "refreshed": is_refreshed,
            "finished": totals.is_finished,
            "rows_read": totals.read.records,
            "objects_added": totals.objects,
            "bytes_added": totals.stored_bytes,
            "objects_deleted": totals.deleted,
        }));
    }

    pub fn into_json(self, result: &Result<()>) -> Value {
        json!({
            "succeeded": result.is_ok(),
            "sync_id": self.sync_id,
            "seconds": self.started.elapsed().as_millis() as f64 / 1000.0,
            "streams": self.streams,
            "error": result.as_ref().err().map(|error| json!({"message": error.message, "failure_type": error.failure})),
        })
    }
}
