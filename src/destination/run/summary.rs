//! What the run tells of itself: progress while it lasts, and at the end what was written, deleted and dropped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::DecimalBytes;
use serde_json::json;

use super::value_warnings::{self, counted};
use crate::destination::input::WarningCounts;
use crate::destination::plan::SyncPlan;
use crate::protocol::output;
use crate::protocol::state::Count;
use crate::store::Store;
use crate::terminal;

const PLATFORM_INTERVAL: Duration = Duration::from_secs(60);
/// A request that has been retried for this long is mentioned in the log, and then again every minute.
const FIRST_DELAY_WARNING: Duration = Duration::from_secs(10);

pub struct Summary {
    plan: Arc<SyncPlan>,
    store: Arc<dyn Store>,
    pub streams: Vec<StreamTotals>,
    pub warnings: WarningCounts,
    started: Instant,
    platform_told: Instant,
    /// Set while a request is being retried.
    next_delay_warning: Option<Instant>,
}

#[derive(Clone, Copy, Default)]
pub struct StreamTotals {
    pub read: Count,
    pub objects: u64,
    pub stored_bytes: u64,
    pub deleted: u64,
    /// It ended well, and is committed.
    pub is_finished: bool,
}

impl Summary {
    pub fn new(plan: &Arc<SyncPlan>, store: Arc<dyn Store>) -> Self {
        let (streams, now) = (vec![StreamTotals::default(); plan.streams.len()], Instant::now());
        let summary = Self {
            plan: plan.clone(),
            store,
            next_delay_warning: None,
            streams,
            warnings: WarningCounts::default(),
            started: now,
            platform_told: now,
        };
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

    /// The objects of an all-or-nothing stream that was not committed.
    pub fn drop_objects(&mut self, stream: usize) {
        (self.streams[stream].objects, self.streams[stream].stored_bytes) = (0, 0);
    }

    pub fn finish_stream(&mut self, stream: usize, deleted: usize) {
        (self.streams[stream].is_finished, self.streams[stream].deleted) = (true, deleted as u64);
    }

    pub fn show_progress(&mut self) {
        let delay = self.store.delay();
        terminal::show_progress(|| delay.clone().unwrap_or_else(|| self.overall()));
        self.warn_of_delay(delay);
        if self.platform_told.elapsed() >= PLATFORM_INTERVAL {
            self.platform_told = Instant::now();
            self.tell_platform();
        }
    }

    fn warn_of_delay(&mut self, delay: Option<String>) {
        let now = Instant::now();
        self.next_delay_warning = delay.map(|delay| match self.next_delay_warning {
            None => now + FIRST_DELAY_WARNING,
            Some(due) if now < due => due,
            Some(_) => {
                output::warn(&format!("Still {delay}."));
                now + PLATFORM_INTERVAL
            }
        });
    }

    fn overall(&self) -> String {
        let sum = |part: fn(&StreamTotals) -> u64| self.streams.iter().map(part).sum::<u64>();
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
        for (stream, StreamTotals { read, .. }) in
            self.plan.streams.iter().zip(&self.streams).filter(|_| self.plan.channels.are_sockets())
        {
            output::send(&json!({"type": "RECORD", "record": {
                "namespace": stream.name.namespace_if_any(),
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
        terminal::end_progress();
        self.tell_platform();
        value_warnings::report(&self.plan, &self.warnings);
        if self.warnings.unknown_messages > 0 {
            output::warn(&format!(
                "Ignored {} whose `type` is not one of Airbyte's. A row is stored only inside a RECORD message.",
                counted(self.warnings.unknown_messages, "line")
            ));
        }
        for (stream, totals) in
            self.plan.streams.iter().zip(&self.streams).filter(|(_, totals)| totals.objects + totals.deleted > 0)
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
                self.store.locate(stream.keys.common_folder()),
            ));
        }
        let outcome = if succeeded { "Finished" } else { "Failed" };
        output::info(&format!("{outcome} after {:.1} s: {}.", self.started.elapsed().as_secs_f64(), self.overall()));
    }
}
