//! Lets one run of a sync work at a time.
//!
//! A run takes the lease by saving the state as `running`, and renews it with each later save. It stops changing
//! anything well before another run may take the lease over, so that a run which was paused does no harm when it wakes.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::state::{RunState, SavedState};
use super::state_folder::StateFolder;
use crate::error::{Error, Result};
use crate::store::gcs::RetryPolicy;

const RENEWAL_INTERVAL: Duration = Duration::from_secs(10);
/// How long after a renewal its run may change the bucket.
const VALIDITY: Duration = Duration::from_secs(40);
/// How long after a renewal another run may take over. The margin is for requests that are under way.
const EXPIRY: Duration = Duration::from_secs(58);
/// Checkpoints that come faster than this are saved together.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);
/// For the store that holds the state. A request that stalls must leave time to try again within the lease.
pub const RETRY_POLICY: RetryPolicy = RetryPolicy { stall: Duration::from_secs(8), total: Duration::from_secs(30) };

/// A state that no live run holds.
pub struct Vacancy {
    folder: StateFolder,
    /// That of the latest save, or 0.
    number: u64,
}

pub struct Lease {
    folder: StateFolder,
    state: Mutex<RunState>,
    changed: Notify,
    /// That of the latest save. It is locked during a save.
    number: tokio::sync::Mutex<u64>,
    validity: Arc<Mutex<Validity>>,
}

enum Validity {
    /// Both clocks, since the monotonic one stands still while the machine sleeps.
    Since(Instant, SystemTime),
    Ended(Error),
}

impl Validity {
    fn from_now() -> Self {
        Self::Since(Instant::now(), SystemTime::now())
    }

    fn remaining(&self) -> Result<Duration> {
        match self {
            Self::Since(instant, time) => {
                VALIDITY.checked_sub(instant.elapsed().max(time.elapsed().unwrap_or_default())).ok_or_else(lapsed)
            }
            Self::Ended(error) => Err(error.clone()),
        }
    }
}

impl Vacancy {
    /// Reads the saved state, or fails if a live run holds it.
    pub async fn find(folder: StateFolder) -> Result<(Self, SavedState)> {
        let Some(latest) = folder.latest().await? else {
            return Ok((Self { folder, number: 0 }, SavedState::default()));
        };
        if latest.state.running
            && let Some(wait) = EXPIRY.checked_sub(folder.age(&latest).await?)
        {
            return Err(Error::transient(format!(
                "Another run of this sync is at work, so this one did nothing. If that run was killed, try again in {} s. \
                 If this is a different sync, give it a `--name` of its own. The state is in {}.",
                wait.as_secs() + 1,
                folder.location()
            )));
        }
        Ok((Self { folder, number: latest.number }, latest.state))
    }

    /// Fails if another run has saved since `find`.
    pub async fn take(self, mut state: RunState) -> Result<Lease> {
        state.saved.running = true;
        let lease = Lease {
            folder: self.folder,
            state: Mutex::new(state),
            changed: Notify::new(),
            number: self.number.into(),
            validity: Arc::new(Mutex::new(Validity::from_now())),
        };
        lease.save().await.map(|()| lease)
    }
}

impl Lease {
    /// Once this fails, it fails for good.
    pub fn ensure_held(&self) -> Result<()> {
        self.validity.lock().remaining().map(drop)
    }

    /// What is changed through this is saved within moments.
    pub fn change(&self) -> MutexGuard<'_, RunState> {
        self.changed.notify_one();
        self.state.lock()
    }

    /// Saves the state as it now is, which renews the lease. A failure ends the lease.
    pub async fn save(&self) -> Result<()> {
        let mut number = self.number.lock().await;
        let remaining = self.validity.lock().remaining()?;
        let (renewed, state, validity) = (Validity::from_now(), self.state.lock().saved.clone(), self.validity.clone());
        let guard = Arc::new(move || validity.lock().remaining().map(drop));
        *number += 1;
        let result = match timeout(remaining, self.folder.save(*number, &state, guard)).await {
            Ok(Ok(true)) => self.ensure_held(),
            Ok(Ok(false)) => Err(Error::transient(
                "Another run of this sync has saved its state, so this one stopped. Let only one run at a time.",
            )),
            Ok(Err(error)) => Err(error),
            Err(_) => Err(lapsed()),
        };
        *self.validity.lock() = result.clone().map_or_else(Validity::Ended, |()| renewed);
        result
    }

    /// Saves changes and renews the lease until `done`, and then saves once more and gives the lease up.
    pub async fn hold_until(&self, done: &CancellationToken) -> Result<()> {
        let is_due = || async {
            sleep(SAVE_INTERVAL).await;
            let _ = timeout(RENEWAL_INTERVAL - SAVE_INTERVAL, self.changed.notified()).await;
        };
        // A save is never cancelled, since it could then have used its number or not.
        while done.run_until_cancelled(is_due()).await.is_some() {
            self.save().await?;
        }
        self.state.lock().saved.running = false;
        self.save().await
    }
}

fn lapsed() -> Error {
    Error::transient(format!(
        "This run could not renew its lease for {} s, so it stopped: another may have taken over. It was paused, or could \
         not reach the bucket. Run the sync again.",
        VALIDITY.as_secs()
    ))
}
