//! The source's config file, which the source may ask to update, as when it has rotated a token.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::RawValue;
use tempfile::NamedTempFile;

use crate::error::{Error, Result};
use crate::protocol::{parse_json, read_text};

pub struct SourceConfig {
    path: PathBuf,
    text: Mutex<String>,
    /// Why the latest update is not in the file.
    unsaved: Mutex<Option<io::Error>>,
}

impl SourceConfig {
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_text(path, "source config")?;
        if !parse_json::<Value>(&text, path, "source config", "")?.is_object() {
            return Err(Error::config(format!(
                "The source config file {} must hold a JSON object. Run the source's `spec` to see its fields.",
                path.display()
            )));
        }
        Ok(Self { path: path.into(), text: Mutex::new(text), unsaved: Mutex::default() })
    }

    pub fn text(&self) -> String {
        self.text.lock().clone()
    }

    /// Saves at once, since the token in the file may no longer work.
    pub fn update(&self, config: &RawValue) {
        let mut text = self.text.lock();
        let new = serde_json::from_str(config.get()).ok().filter(Value::is_object);
        if new.is_some() && new != serde_json::from_str(&text).ok() {
            *text = format!("{config}\n");
            *self.unsaved.lock() = replace_file(&self.path, text.as_bytes()).err();
        }
    }

    pub fn ensure_saved(&self) -> Result<()> {
        let Some(error) = &*self.unsaved.lock() else { return Ok(()) };
        Err(Error::config(format!(
            "The source has updated its config, as when it rotates a token, but {} cannot be replaced: {error}. The \
             credential in it may no longer work. Put a new one there, and let this user write to the file's folder.",
            self.path.display()
        )))
    }
}

/// Replaces a file in one step, and keeps its permissions and any link to it.
fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let path = path.canonicalize()?;
    let old = fs::metadata(&path)?;
    let folder = path.parent().filter(|_| old.is_file()).ok_or_else(|| io::Error::other("it is not a regular file"))?;
    let mut new = NamedTempFile::new_in(folder)?;
    new.write_all(content)?;
    // Only root may give a file away. Anyone else becomes its owner.
    let _ = fchown(&new, Some(old.uid()), Some(old.gid()));
    new.as_file().set_permissions(old.permissions())?;
    new.as_file().sync_all()?;
    new.persist(&path)?;
    File::open(folder)?.sync_all()
}
