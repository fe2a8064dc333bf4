//! Airbyte's file transfer: a record points at a staged file, which is stored unchanged.

use std::path::Path;

use tokio::io::AsyncReadExt;

use crate::error::{Error, Result};
use crate::memory::KIB;
use crate::store::{PendingObject, Upload};

/// Returns the object and its size.
pub async fn upload_file(path: &Path, mut upload: Upload) -> Result<(PendingObject, u64)> {
    let mut file = tokio::fs::File::open(path).await.map_err(unreadable)?;
    let mut size = 0;
    loop {
        let mut piece = Vec::with_capacity(256 * KIB);
        if file.read_buf(&mut piece).await.map_err(unreadable)? == 0 {
            break;
        }
        size += piece.len() as u64;
        upload.write(piece.into_boxed_slice().into()).await?;
    }
    Ok((upload.close().await?.await?, size))
}

fn unreadable(error: std::io::Error) -> Error {
    Error::system(format!("Cannot read a staged file: {error}. Check the staging volume and its permissions."))
}

/// The file is stored, so failing to free its space is no reason to fail the sync.
pub async fn remove_staged(path: &Path) {
    static WARNED: std::sync::Once = std::sync::Once::new();
    if let Err(error) = tokio::fs::remove_file(path).await {
        WARNED.call_once(|| {
            crate::protocol::output::warn(&format!("Staged files cannot be removed once stored: {error}."))
        });
    }
}
