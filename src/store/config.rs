//! Which store a program uses.

use std::path::PathBuf;
use std::sync::Arc;

use super::gcs::{Bucket, Credential, GcsStore, RetryPolicy};
use super::interface::Store;
use super::local::LocalStore;
use crate::error::Result;

pub enum StoreConfig {
    Bucket(Box<Bucket>, Credential),
    Folder(PathBuf),
}

impl StoreConfig {
    pub fn open(&self, policy: RetryPolicy) -> Result<Arc<dyn Store>> {
        Ok(match self {
            Self::Bucket(bucket, credential) => {
                Arc::new(GcsStore::new((**bucket).clone(), credential.clone(), policy)?)
            }
            Self::Folder(folder) => Arc::new(LocalStore::new(folder.clone())),
        })
    }
}
