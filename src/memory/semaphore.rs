//! Bounds the bytes of the work in flight.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::units::KIB;

/// Admits work in the order of arrival, up to a number of bytes. Work larger than that goes through alone.
#[derive(Clone)]
pub struct ByteSemaphore {
    kibibytes: Arc<Semaphore>,
    capacity: usize,
}

/// Dropping it gives the bytes back.
#[derive(Default)]
pub struct Permit(#[expect(dead_code, reason = "held for its drop")] Option<OwnedSemaphorePermit>);

impl ByteSemaphore {
    pub fn new(bytes: usize) -> Self {
        let capacity = bytes.div_ceil(KIB).max(1);
        Self { kibibytes: Arc::new(Semaphore::new(capacity)), capacity }
    }

    pub async fn acquire(&self, bytes: usize) -> Permit {
        let wanted = bytes.div_ceil(KIB).min(self.capacity) as u32;
        Permit(self.kibibytes.clone().acquire_many_owned(wanted).await.ok())
    }
}
