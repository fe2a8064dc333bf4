//! How long a request is tried, and the pauses between its attempts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::error::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(16);

#[derive(Clone, Copy, Debug)]
pub struct RetryPolicy {
    /// An attempt that makes no progress for this long is given up.
    pub stall: Duration,
    /// No attempt starts later than this after the first, not counting the time in which bytes moved.
    pub total: Duration,
}

impl RetryPolicy {
    pub const UNATTENDED: Self = Self { stall: Duration::from_secs(30), total: Duration::from_secs(300) };
    /// For when a person waits for the answer.
    pub const INTERACTIVE: Self = Self { stall: Duration::from_secs(8), total: Duration::from_secs(10) };
}

/// Why each request that is being retried last failed, by the time of its first failure and a random number.
#[derive(Clone, Default)]
pub struct Delays(Arc<Mutex<BTreeMap<(Instant, u64), String>>>);

impl Delays {
    pub fn longest(&self) -> Option<String> {
        self.0.lock().first_key_value().map(|(_, why)| why.clone())
    }
}

/// The attempts of one request.
pub struct Retry {
    delays: Delays,
    /// This request's entry in `delays`.
    delay: Option<(Instant, u64)>,
    /// What the request does, such as "list objects".
    task: String,
    pub policy: RetryPolicy,
    started: Instant,
    failures: u32,
}

impl Retry {
    pub fn new(task: String, policy: RetryPolicy, delays: Delays) -> Self {
        Self { delays, delay: None, task, policy, started: Instant::now(), failures: 0 }
    }

    pub fn has_retried(&self) -> bool {
        self.failures > 0
    }

    /// Leaves time out of the count, so that a body that takes an hour to send is still tried again.
    pub fn excuse(&mut self, time: Duration) {
        self.started += time;
    }

    /// Waits before the next attempt, or fails if time is up.
    pub async fn pause(&mut self, why: &str) -> Result<()> {
        let pause =
            (FIRST_PAUSE * (1 << self.failures.min(10))).min(LONGEST_PAUSE).mul_f64(0.5 + fastrand::f64() / 2.0);
        self.failures += 1;
        let elapsed = self.started.elapsed();
        if elapsed + pause > self.policy.total {
            return Err(Error::transient(format!(
                "Could not {} in {} attempts over {} s: {why}. Check the network, the proxy and the endpoint, and try again.",
                self.task,
                self.failures,
                elapsed.as_secs()
            )));
        }
        let entry = *self.delay.get_or_insert_with(|| (Instant::now(), fastrand::u64(..)));
        self.delays.0.lock().insert(entry, format!("retrying to {} ({why})", self.task));
        tokio::time::sleep(pause).await;
        Ok(())
    }
}

impl Drop for Retry {
    fn drop(&mut self) {
        if let Some(entry) = self.delay {
            self.delays.0.lock().remove(&entry);
        }
    }
}
