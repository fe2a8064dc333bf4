//! What the run tells of itself: progress while it lasts, and at the end what was written, deleted and dropped.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{DecimalBytes, HumanCount};
use serde_json::json;

use super::findings::Findings;
use super::job::Job;
use crate::format::OnInvalid;
use crate::protocol::output::{self, list};
use crate::protocol::state::Count;

const PLATFORM_INTERVAL: Duration = Duration::from_secs(60);

pub struct Summary {
    job: Arc<Job>,
    streams: Vec<Totals>,
    pub findings: Findings,
    started: Instant,
    platform_told: Instant,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    read: Count,
    objects: u64,
    stored_bytes: u64,
    deleted: u64,
}

impl Summary {
    pub fn new(job: &Arc<Job>) -> Self {
        let (streams, now) = (vec![Totals::default(); job.streams.len()], Instant::now());
        let summary =
            Self { job: job.clone(), streams, findings: Findings::default(), started: now, platform_told: now };
        summary.tell_platform();
        summary
    }

    pub fn add_records(&mut self, stream: usize, count: Count) {
        self.streams[stream].read += count;
    }

    pub fn add_object(&mut self, stream: usize, size: u64) {
        self.streams[stream].objects += 1;
        self.streams[stream].stored_bytes += size;
    }

    pub fn add_deleted(&mut self, stream: usize, count: usize) {
        self.streams[stream].deleted += count as u64;
    }

    pub fn show_progress(&mut self) {
        crate::terminal::show_progress(|| self.overall());
        if self.platform_told.elapsed() >= PLATFORM_INTERVAL {
            self.platform_told = Instant::now();
            self.tell_platform();
        }
    }

    fn overall(&self) -> String {
        let sum = |part: fn(&Totals) -> u64| self.streams.iter().map(part).sum::<u64>();
        let read = sum(|totals| totals.read.bytes);
        format!(
            "{} read ({} at {}/s), {} stored ({})",
            counted(sum(|totals| totals.read.records), "row"),
            DecimalBytes(read),
            DecimalBytes((read as f64 / self.started.elapsed().as_secs_f64()) as u64),
            counted(sum(|totals| totals.objects), "object"),
            DecimalBytes(sum(|totals| totals.stored_bytes)),
        )
    }

    /// On sockets the platform does not see the records, and counts them by these messages.
    fn tell_platform(&self) {
        for (stream, Totals { read, .. }) in
            self.job.streams.iter().zip(&self.streams).filter(|_| self.job.channels.are_sockets())
        {
            output::send(&json!({"type": "RECORD", "record": {
                "namespace": Some(&stream.name.namespace).filter(|namespace| !namespace.is_empty()),
                "stream": stream.name.name,
                "data": {},
                "emitted_at": chrono::Utc::now().timestamp_millis(),
                "isDummyStatsMessage": true,
                "emittedRecordsCount": read.records,
                "emittedBytesCount": read.bytes,
            }}));
        }
    }

    pub fn report(&self, succeeded: bool) {
        crate::terminal::end_progress();
        self.tell_platform();
        self.warn_of_invalid_values();
        self.warn_of_undeclared_fields();
        if self.findings.unknown_messages > 0 {
            output::warn(&format!(
                "Ignored {} whose `type` is not one of Airbyte's. A row is stored only inside a RECORD message.",
                counted(self.findings.unknown_messages, "line")
            ));
        }
        for (stream, totals) in
            self.job.streams.iter().zip(&self.streams).filter(|(_, totals)| totals.objects + totals.deleted > 0)
        {
            let deleted = if totals.deleted > 0 {
                format!("; {} deleted", counted(totals.deleted, "older object"))
            } else {
                String::new()
            };
            output::info(&format!(
                "Stream `{}`: {} read, {} ({}) stored under {}{deleted}.",
                stream.name,
                counted(totals.read.records, "row"),
                counted(totals.objects, "object"),
                DecimalBytes(totals.stored_bytes),
                self.job.store().locate(stream.keys.common_folder()),
            ));
        }
        let outcome = if succeeded { "Finished" } else { "Failed" };
        output::info(&format!("{outcome} after {:.1} s: {}.", self.started.elapsed().as_secs_f64(), self.overall()));
    }

    fn warn_of_invalid_values(&self) {
        let fate = match self.job.on_invalid {
            OnInvalid::Keep => "`_airbyte_meta.changes` keeps each original",
            _ => "set `on_invalid_value` to `keep` to keep the originals",
        };
        for (&(stream, field), &count) in self.findings.invalid.iter().collect::<BTreeMap<_, _>>() {
            let stream = &self.job.streams[stream];
            output::warn(&format!(
                "Stream `{}`, field `{}`: {} did not fit the field's type and became null; {fate}.",
                stream.name,
                stream.layout.field_path(field),
                counted(count, "value")
            ));
        }
    }

    fn warn_of_undeclared_fields(&self) {
        let mut by_stream = BTreeMap::<usize, Vec<String>>::new();
        for (&(stream, field), keys) in &self.findings.undeclared {
            let parent = self.job.streams[stream].layout.field_path(field);
            let dot = if parent.is_empty() { "" } else { "." };
            by_stream
                .entry(stream)
                .or_default()
                .extend(keys.iter().map(|key| format!("`{parent}{dot}{}`", String::from_utf8_lossy(key))));
        }
        for (stream, mut paths) in by_stream {
            paths.sort_unstable();
            output::warn(&format!(
                "Stream `{}`: fields that the catalog does not declare were left out: {}. To store them, refresh the source's schema and select them.",
                self.job.streams[stream].name,
                list(&paths)
            ));
        }
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}
