//! The one place that removes a local file.
//!
//! `unlink` removes whatever has the name at that instant, which may be a new file that a writer has just renamed
//! there. So a file is first set aside under a name that no writer uses. It is checked there, and then either removed
//! or put back.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::file::{LocalFile, unless_gone};

/// A file that is set aside is named by this, 16 hex digits, `-` and its own name.
const ASIDE_PREFIX: &str = ".gcs-mover-";
const OWN_NAME_OFFSET: usize = ASIDE_PREFIX.len() + 17;
const MAX_NAME_BYTES: usize = 255;

/// Only for a file whose content is verified in the bucket. Returns false if the file has changed or gone.
pub fn remove(file: &LocalFile) -> io::Result<bool> {
    if file.is_unchanged() { set_aside_and_remove(file) } else { Ok(false) }
}

fn set_aside_and_remove(file: &LocalFile) -> io::Result<bool> {
    let aside = aside_path(&file.path);
    if unless_gone(fs::rename(&file.path, &aside))?.is_none() {
        return Ok(false);
    }
    if file.is_unchanged_at(&aside) {
        return Ok(unless_gone(fs::remove_file(&aside))?.is_some());
    }
    // If this fails, a later scan finds the file, tries again and reports it.
    let _ = rename_unless_taken(&aside, &file.path);
    Ok(false)
}

fn aside_path(path: &Path) -> PathBuf {
    let mut name = format!("{ASIDE_PREFIX}{:016x}-", fastrand::u64(..)).into_bytes();
    name.extend_from_slice(path.file_name().unwrap_or_default().as_bytes());
    name.truncate(MAX_NAME_BYTES);
    path.with_file_name(OsString::from_vec(name))
}

pub fn is_set_aside(name: &OsStr) -> bool {
    name.as_bytes().starts_with(ASIDE_PREFIX.as_bytes()) && name.as_bytes().get(OWN_NAME_OFFSET - 1) == Some(&b'-')
}

/// Gives a file that was left set aside, as by a run that was killed, its own name again.
pub fn put_back(folder: &Path, name: &OsStr) -> io::Result<()> {
    let own_name = name.as_bytes().get(OWN_NAME_OFFSET..).filter(|_| name.len() < MAX_NAME_BYTES);
    let own_name = own_name.ok_or_else(|| io::Error::other("its name was too long to keep"))?;
    unless_gone(rename_unless_taken(&folder.join(name), &folder.join(OsStr::from_bytes(own_name)))).map(drop)
}

fn rename_unless_taken(from: &Path, to: &Path) -> io::Result<()> {
    let mut from = TempPath::try_from_path(from)?;
    from.disable_cleanup(true);
    from.persist_noclobber(to).map_err(|refused| refused.error)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs::File;
    use std::io::Write;
    use std::sync::Arc;

    use super::*;
    use crate::mover::file::FileVersion;
    use crate::mover::writers::Writers;

    fn stored_file(folder: &Path, name: &str) -> LocalFile {
        let path = folder.join(name);
        fs::write(&path, "stored").unwrap();
        let version = FileVersion::of(&path.metadata().unwrap());
        LocalFile::open(path, version, &Arc::new(Writers::in_folder(folder))).unwrap().unwrap()
    }

    fn contents(folder: &Path) -> Vec<String> {
        let mut contents: Vec<_> =
            fs::read_dir(folder).unwrap().map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap()).collect();
        contents.sort();
        contents
    }

    #[test]
    fn a_file_with_a_name_of_any_length_is_removed_without_a_trace() {
        let folder = tempfile::tempdir().unwrap();
        for length in [1, MAX_NAME_BYTES - OWN_NAME_OFFSET, MAX_NAME_BYTES] {
            assert!(remove(&stored_file(folder.path(), &"a".repeat(length))).unwrap());
        }
        assert!(contents(folder.path()).is_empty());
    }

    #[test]
    fn a_writer_that_opens_the_file_after_the_last_check_loses_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let file = stored_file(folder.path(), "a");
        let mut writer = File::options().append(true).open(&file.path).unwrap();
        assert!(!set_aside_and_remove(&file).unwrap());
        writer.write_all(b" and more").unwrap();
        assert_eq!(fs::read_to_string(&file.path).unwrap(), "stored and more");
    }

    #[test]
    fn a_file_that_is_renamed_into_place_after_the_last_check_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let file = stored_file(folder.path(), "a");
        fs::write(folder.path().join("new"), "second").unwrap();
        fs::rename(folder.path().join("new"), &file.path).unwrap();
        assert!(!set_aside_and_remove(&file).unwrap());
        assert_eq!(fs::read_to_string(&file.path).unwrap(), "second");
    }

    #[test]
    fn a_file_is_never_put_back_over_another_or_under_a_shortened_name() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("a"), "newer").unwrap();
        for name in ["a".to_owned(), "b".repeat(MAX_NAME_BYTES)] {
            let aside = aside_path(&folder.path().join(name));
            fs::write(&aside, "aside").unwrap();
            assert!(put_back(folder.path(), aside.file_name().unwrap()).is_err() && aside.exists());
        }
        assert_eq!(contents(folder.path()), ["aside", "aside", "newer"]);
    }
}
