//! How long a request is tried, and the pauses between its attempts.

use std::time::Duration;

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

pub struct Retry {
    /// Completes "Could not".
    task: String,
    pub policy: RetryPolicy,
    started: Instant,
    failures: u32,
}

impl Retry {
    pub fn new(task: String, policy: RetryPolicy) -> Self {
        Self { task, policy, started: Instant::now(), failures: 0 }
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
        tokio::time::sleep(pause).await;
        Ok(())
    }
}
