//! Airbyte's file transfer: a file is staged whole, and one record points at it.

use std::fs::{self, File};
use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashbrown::HashMap;
use serde_json::json;

use crate::error::{Error, Result};
use crate::protocol::staging_folder;
use crate::source::fetch::Input;
use crate::source::fetch::{Access, read_error};
use crate::source::format::interface::Format;
use crate::source::listing::timestamp;
use crate::source::record::RecordSink;
use crate::source::record::schema::{Columns, JsonType};
use crate::store::Entry;

/// Airbyte's limit, which its staging volume is sized for.
const MAX_FILE_SIZE: u64 = 1_500_000_000;

const SPARE_STAGING: &str = "/tmp/airbyte-file-transfer";

pub struct Raw {
    pub stream: String,
    pub bucket: String,
    pub keeps_folders: bool,
}

fn split(key: &str) -> (&str, &str) {
    key.rsplit_once('/').unwrap_or(("", key))
}

fn too_large() -> Error {
    Error::config("it is over 1.5 GB, the limit for a raw file. Leave it out with `globs`, or read it as `binary`.")
}

impl Format for Raw {
    fn fixed_columns(&self) -> Option<Columns> {
        let names = ["folder", "file_name", "bytes", "source_uri", "id", "created_at", "updated_at", "mime_type"];
        Some(
            names
                .map(|name| (name.into(), if name == "bytes" { JsonType::Integer } else { JsonType::String }.schema()))
                .into(),
        )
    }

    fn access(&self) -> Access {
        Access::Packed
    }

    fn check_files(&self, files: &[Arc<Entry>]) -> Result<()> {
        let mut by_name = HashMap::new();
        let twins = files.iter().find_map(|file| Some((by_name.insert(split(&file.key).1, &file.key)?, &file.key)));
        match twins.filter(|_| !self.keeps_folders) {
            Some((one, other)) => Err(Error::config(format!(
                "`{one}` and `{other}` would be delivered under the same name. Turn `preserve_directory_structure` on."
            ))),
            None => Ok(()),
        }
    }

    fn read(&self, input: Input, sink: &mut RecordSink) -> Result<()> {
        let Input { entry, uri, content, .. } = input;
        if entry.size > MAX_FILE_SIZE {
            return Err(too_large());
        }
        let (folder, name) = split(&entry.key);
        let relative = if self.keeps_folders { &entry.key } else { name };
        let staged = Staged::new(relative);
        let size = staged.fill(content.stream()?)?;
        let time = timestamp(entry);
        let data = json!({
            "folder": format!("/b/{}/o/{folder}", self.bucket).trim_end_matches('/'),
            "file_name": name,
            "bytes": size,
            "source_uri": uri,
            "id": entry.generation.map(|generation| format!("{}/{}/{generation}", self.bucket, entry.key)),
            "created_at": time,
            "updated_at": time,
            "mime_type": name.split_once('.').map(|(_, suffix)| suffix),
        });
        let reference =
            json!({"staging_file_url": staged.path, "file_size_bytes": size, "source_file_relative_path": relative});
        let now = chrono::Utc::now().timestamp_millis();
        let record = json!({"stream": self.stream, "data": data, "emitted_at": now, "file_reference": reference});
        sink.writer()?.message(&json!({"type": "RECORD", "record": record}))
    }
}

struct Staged {
    /// Holds this file alone.
    folder: PathBuf,
    path: PathBuf,
}

impl Staged {
    fn new(relative: &str) -> Self {
        let staging = Some(staging_folder()).filter(|folder| folder.is_dir()).unwrap_or_else(|| SPARE_STAGING.into());
        let folder = std::path::absolute(&staging).unwrap_or(staging).join(uuid::Uuid::new_v4().simple().to_string());
        // A name is no path: its parts must not climb out of the folder, or be too long for a file system.
        let parts = relative.split('/').filter(|part| !matches!(*part, "" | "." | ".."));
        let path = parts.fold(folder.clone(), |path, part| path.join(&part[..part.floor_char_boundary(255)]));
        Self { folder, path }
    }

    fn fill(&self, content: impl BufRead) -> Result<u64> {
        copy(content, &self.path).inspect_err(|_| drop(fs::remove_dir_all(&self.folder)))
    }
}

fn copy(mut content: impl BufRead, path: &Path) -> Result<u64> {
    let unwritable = |error: io::Error| {
        Error::system(format!(
            "it cannot be staged ({error}). Set AIRBYTE_STAGING_DIRECTORY to a folder with free space."
        ))
    };
    let create = || path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(path));
    let (mut file, mut size) = (create().map_err(unwritable)?, 0);
    loop {
        let piece = content.fill_buf().map_err(read_error)?;
        let len = piece.len();
        size += len as u64;
        match len {
            0 => return Ok(size),
            _ if size > MAX_FILE_SIZE => return Err(too_large()),
            _ => file.write_all(piece).map_err(unwritable)?,
        }
        content.consume(len);
    }
}
