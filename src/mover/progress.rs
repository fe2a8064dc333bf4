//! What a run has done so far.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use indicatif::{DecimalBytes, HumanCount};
use parking_lot::{Mutex, MutexGuard};

use super::config::MARKER;
use crate::store::gcs::GcsStore;
use crate::terminal;

const REFRESH: Duration = Duration::from_millis(200);
/// The share of the latest refresh in the rate that is shown.
const SMOOTHING: f64 = 0.15;

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub stored: u64,
    /// Files whose objects were in the bucket already.
    pub found_stored: u64,
    pub failed: u64,
    /// Files that are ready, and not yet stored.
    pub queued: u64,
    pub being_written: u64,
    pub has_marker: bool,
}

pub struct Progress {
    started: Instant,
    counts: Mutex<Counts>,
}

impl Progress {
    pub fn start() -> Self {
        Self { started: Instant::now(), counts: Mutex::default() }
    }

    pub fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock()
    }

    pub async fn show(&self, gcs: &GcsStore) -> Infallible {
        let (mut before, mut rate) = (0, 0.0);
        loop {
            tokio::time::sleep(REFRESH).await;
            let (counts, sent) = (*self.counts(), gcs.bytes_sent());
            rate += ((sent - before) as f64 / REFRESH.as_secs_f64() - rate) * SMOOTHING;
            before = sent;
            terminal::show_progress(|| {
                let done = counts.stored + counts.found_stored;
                let known = done + counts.failed + counts.queued + counts.being_written;
                let state = match counts {
                    Counts { queued: 1.., .. } => format!(" at {}/s", DecimalBytes(rate as u64)),
                    Counts { being_written: count @ 1.., .. } => format!(", {} being written", HumanCount(count)),
                    Counts { has_marker: false, .. } => format!(", waiting for {MARKER}"),
                    _ => String::new(),
                };
                let failed =
                    if counts.failed > 0 { format!(", {} failed", HumanCount(counts.failed)) } else { String::new() };
                format!("{}/{} files{failed}, {} sent{state}", HumanCount(done), HumanCount(known), DecimalBytes(sent))
            });
        }
    }

    /// Ends the display, and returns the summary.
    pub fn finish(&self, gcs: &GcsStore) -> String {
        terminal::end_progress();
        let Counts { stored, found_stored, failed, .. } = *self.counts();
        format!(
            "Files: {} stored, {} already in the bucket, {} failed. Sent {} in {:.1} s.",
            HumanCount(stored),
            HumanCount(found_stored),
            HumanCount(failed),
            DecimalBytes(gcs.bytes_sent()),
            self.started.elapsed().as_secs_f64()
        )
    }
}
