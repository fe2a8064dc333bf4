//! Airbyte's file transfer: a record points at a staged file, which is stored unchanged.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use tokio::io::AsyncReadExt;

use super::job::Job;
use super::key::{Fit, Keys, tidy};
use crate::error::{Error, Result};
use crate::memory::KIB;
use crate::store::Attributes;

pub struct StagedFile {
    path: PathBuf,
    pub key: String,
}

impl StagedFile {
    /// The error completes a sentence about the line.
    pub fn resolve(reference: &[u8], keys: &Keys, partition: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Reference {
            staging_file_url: PathBuf,
            source_file_relative_path: String,
        }
        let reference: Reference = serde_json::from_slice(reference).map_err(
            |_| "has a `file_reference` without `staging_file_url` and `source_file_relative_path`. Check the source",
        )?;
        let staging = crate::protocol::staging_folder();
        let is_staged =
            |path: &PathBuf| path.is_file() && staging.canonicalize().is_ok_and(|staging| path.starts_with(staging));
        let path = reference.staging_file_url.canonicalize().ok().filter(is_staged).ok_or_else(|| {
            format!(
                "refers to a file that is missing or lies outside the staging folder {}. Set AIRBYTE_STAGING_DIRECTORY to where the source stages files",
                staging.display()
            )
        })?;
        let relative = reference.source_file_relative_path.replace(char::is_control, "_");
        if relative.is_empty() || relative.ends_with('/') {
            return Err("has a `source_file_relative_path` that names no file. Check the source".into());
        }
        let mut key = tidy(&format!("{}/{relative}", keys.folder(partition)));
        // A file must not replace an object of records, or pass for one.
        if matches!(keys.fit(&key), Fit::Fits | Fit::History) {
            key.insert(key.rfind('/').map_or(0, |slash| slash + 1), '_');
        }
        Ok(Self { path, key })
    }

    /// Removes the staged file once it is stored. Returns its size.
    pub async fn store(self, job: &Job, stream: usize) -> Result<u64> {
        let metadata = job.streams[stream].attributes.metadata.clone();
        job.names.note_written(&self.key);
        let mut upload =
            job.uploader.begin(self.key, Arc::new(Attributes { content_type: "application/octet-stream", metadata }));
        let mut file = tokio::fs::File::open(&self.path).await.map_err(unreadable)?;
        let mut size = 0;
        loop {
            let mut piece = Vec::with_capacity(256 * KIB);
            if file.read_buf(&mut piece).await.map_err(unreadable)? == 0 {
                break;
            }
            size += piece.len() as u64;
            upload.write(piece.into_boxed_slice().into()).await?;
        }
        upload.finish().await?;
        remove(&self.path).await;
        Ok(size)
    }
}

fn unreadable(error: std::io::Error) -> Error {
    Error::system(format!("Cannot read a staged file: {error}. Check the staging volume and its permissions."))
}

/// The file is stored, so failing to free its space is no reason to fail the sync.
async fn remove(path: &Path) {
    static WARNED: std::sync::Once = std::sync::Once::new();
    if let Err(error) = tokio::fs::remove_file(path).await {
        WARNED.call_once(|| {
            crate::protocol::output::warn(&format!("Staged files cannot be removed once stored: {error}."))
        });
    }
}
