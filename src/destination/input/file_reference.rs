//! A record's reference to a staged file, and the key that the file gets.

use std::hash::BuildHasher;
use std::path::PathBuf;

use foldhash::quality::RandomState;
use hashbrown::HashMap;
use parking_lot::Mutex;
use serde::Deserialize;

use super::line_error::LineError;
use crate::destination::plan::{KeyMatch, StreamPlan, folder_of, tidy};
use crate::error::Failure;
use crate::store::sha256_hex;

pub struct StagedFile {
    pub path: PathBuf,
    pub key: String,
}

/// Keeps two different files of one sync from getting the same key.
#[derive(Default)]
pub struct FileKeys {
    hasher: RandomState,
    /// The hash of each key that was given out, with the hash of the stream and path that got it.
    owners: Mutex<HashMap<u64, u64>>,
}

#[derive(Deserialize)]
struct Reference {
    staging_file_url: PathBuf,
    source_file_relative_path: String,
}

impl FileKeys {
    pub fn resolve(&self, reference: &[u8], stream: &StreamPlan, partition: &str) -> Result<StagedFile, LineError> {
        if !stream.takes_files {
            let problem = format!(
                "refers to a file, which would be stored nowhere, since stream `{}` does not include files. Set \
                 `include_files` for it in the catalog, or have the source send records only",
                stream.name
            );
            return Err(LineError { failure: Failure::Config, problem });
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
        let relative = reference.source_file_relative_path;
        if relative.is_empty() || relative.ends_with('/') {
            return Err("has a `source_file_relative_path` that names no file. Check the source".into());
        }
        Ok(StagedFile { path, key: self.key_for(stream, partition, &relative) })
    }

    fn key_for(&self, stream: &StreamPlan, partition: &str, relative: &str) -> String {
        let mut key = tidy(&format!("{}/{}", stream.keys.folder(partition), relative.replace(char::is_control, "_")));
        let name_start = folder_of(&key).len();
        // A file must not replace an object of records, or pass for one.
        if matches!(stream.keys.classify(&key), KeyMatch::Records | KeyMatch::History) {
            key.insert(name_start, '_');
        }
        // Such a path never gets the plain key, or it could replace another path's file from an earlier sync.
        let is_altered = relative.contains("//") || relative.contains(char::is_control);
        let identity = format!("{}\0{}\0{relative}", stream.name.namespace, stream.name.name);
        let owner = self.hasher.hash_one(&identity);
        if is_altered || *self.owners.lock().entry(self.hasher.hash_one(&key)).or_insert(owner) != owner {
            let extension = key.rfind('.').filter(|dot| *dot > name_start).unwrap_or(key.len());
            key.insert_str(extension, &format!("~{}", &sha256_hex(identity.as_bytes())[..16]));
        }
        key
    }
}
