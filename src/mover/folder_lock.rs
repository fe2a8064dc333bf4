//! Lets the movers that share a folder agree on which of them removes the marker. Each ends when it sees the marker,
//! so only the last may remove it.

use std::fs::{File, TryLockError};
use std::path::Path;

/// Holds `None` where the folder cannot be locked. The mover then acts as if it were alone.
pub struct FolderLock(Option<File>);

impl FolderLock {
    pub fn share(folder: &Path) -> Self {
        Self(File::open(folder).ok().filter(|folder| folder.try_lock_shared().is_ok()))
    }

    /// Gives up this mover's share, and returns whether no other mover has one.
    pub fn leave(&self) -> bool {
        let Some(folder) = &self.0 else { return true };
        let _ = folder.unlock();
        !matches!(folder.try_lock(), Err(TryLockError::WouldBlock))
    }
}
