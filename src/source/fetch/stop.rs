//! Keeps a slow or silent bucket from holding up a run that was told to stop.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};

/// Long enough for a request that is going well.
const GRACE: Duration = Duration::from_secs(3);

pub fn interrupted() -> Error {
    Error::transient("A signal stopped the sync before it had read every file. Run it again.")
}

pub async fn unless_stopped<T>(stop: &CancellationToken, work: impl Future<Output = Result<T>>) -> Result<T> {
    let give_up = async {
        stop.cancelled().await;
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        biased;
        result = work => result,
        () = give_up => Err(interrupted()),
    }
}
