//! How many requests may be in flight. The number rises while the link keeps up, and falls when it is full.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

/// A connection that gets fewer bytes a second than this shows that the link is full. More would only risk stalls.
const LEAST_RATE: f64 = 2e6;
/// What a request may take besides the time for its bytes.
const ROUND_TRIP: Duration = Duration::from_secs(1);

pub struct RequestLimit {
    permits: Semaphore,
    current: Mutex<usize>,
    least: usize,
    most: usize,
}

impl Default for RequestLimit {
    fn default() -> Self {
        Self::new(Semaphore::MAX_PERMITS, Semaphore::MAX_PERMITS)
    }
}

impl RequestLimit {
    pub fn new(least: usize, most: usize) -> Self {
        Self { permits: Semaphore::new(least), current: Mutex::new(least), least, most }
    }

    pub async fn acquire(&self) -> Option<SemaphorePermit<'_>> {
        self.permits.acquire().await.ok()
    }

    /// Ends a request that took `elapsed`. `sent` is the size of its body, or `None` if it has to be tried again.
    pub fn release(&self, permit: Option<SemaphorePermit>, sent: Option<u64>, elapsed: Duration) {
        let kept_up =
            sent.is_some_and(|bytes| elapsed <= ROUND_TRIP + Duration::from_secs_f64(bytes as f64 / LEAST_RATE));
        let mut current = self.current.lock();
        if !kept_up && *current > self.least {
            *current -= 1;
            permit.into_iter().for_each(SemaphorePermit::forget);
        } else if kept_up && *current < self.most && sent > Some(0) && self.permits.available_permits() == 0 {
            *current += 1;
            self.permits.add_permits(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of requests in flight after some rounds on a link that all of them share.
    async fn settled(limit: &RequestLimit, bytes_a_second: f64) -> usize {
        const PART: u64 = 20_000_000;
        for _ in 0..200 {
            let mut permits = Vec::new();
            while limit.permits.available_permits() > 0 {
                permits.push(limit.acquire().await);
            }
            let elapsed = Duration::from_secs_f64(PART as f64 * permits.len() as f64 / bytes_a_second);
            limit.release(permits.pop().flatten(), Some(PART), elapsed);
        }
        limit.permits.available_permits()
    }

    #[tokio::test]
    async fn the_limit_follows_the_link_and_stays_within_its_bounds() {
        let limit = RequestLimit::new(10, 48);
        assert_eq!(settled(&limit, 1e9).await, 48);
        assert!((20..30).contains(&settled(&limit, 45e6).await));
        assert_eq!(settled(&limit, 1e6).await, 10);
        assert_eq!(settled(&RequestLimit::new(4, 4), 1e9).await, 4);
    }
}
