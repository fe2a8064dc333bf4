//! A local file, and how to tell that it is still as a scan found it.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};

use super::writers::{FileId, Writers, id_of};
use crate::store::FileRange;

/// A file as a scan of the folder found it.
pub struct Candidate {
    pub name: OsString,
    pub version: FileVersion,
}

/// Every write changes it, and so does a rename.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileVersion {
    pub content: ContentVersion,
    /// The inode's change time. Unlike the modification time, no writer can set it back.
    changed: (i64, i64),
}

/// The part of a file's version that survives a rename.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ContentVersion {
    id: FileId,
    pub size: u64,
    modified: (i64, i64),
}

/// An open file. While it is open, no other file can get its inode.
pub struct LocalFile {
    pub path: PathBuf,
    file: Arc<File>,
    version: FileVersion,
    writers: Arc<Writers>,
}

impl FileVersion {
    pub fn of(metadata: &Metadata) -> Self {
        let modified = (metadata.mtime(), metadata.mtime_nsec());
        Self {
            content: ContentVersion { id: id_of(metadata), size: metadata.len(), modified },
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

impl LocalFile {
    /// Returns `None` if the file has gone.
    pub fn open(path: PathBuf, version: FileVersion, writers: &Arc<Writers>) -> io::Result<Option<Self>> {
        // A link or a pipe may have taken the file's place.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        let file = unless_gone(rustix::fs::open(&path, flags, Mode::empty()).map_err(io::Error::from))?;
        Ok(file.map(|file| Self { path, file: Arc::new(file.into()), version, writers: writers.clone() }))
    }

    pub fn content(&self) -> FileRange {
        FileRange { file: self.file.clone(), range: 0..self.version.content.size }
    }

    pub fn has_writer(&self) -> bool {
        self.writers.have_open(&self.file, self.version.content.id)
    }

    pub fn may_hide_writer(&self) -> bool {
        !self.writers.are_all_seen(&self.file)
    }

    /// Whether nobody is writing the file, and neither it nor its name has changed since the scan.
    pub fn is_unchanged(&self) -> bool {
        self.is_at(&self.path, |now| now == self.version)
    }

    /// As `is_unchanged`, for a file that has been renamed to `path`.
    pub fn is_unchanged_at(&self, path: &Path) -> bool {
        self.is_at(path, |now| now.content == self.version.content)
    }

    fn is_at(&self, path: &Path, is_expected: impl Fn(FileVersion) -> bool) -> bool {
        let matches = |metadata: io::Result<Metadata>| metadata.is_ok_and(|now| is_expected(FileVersion::of(&now)));
        // In this order, a writer that has just closed the file is still given away by what it wrote.
        !self.has_writer() && matches(self.file.metadata()) && matches(fs::symlink_metadata(path))
    }
}

pub fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}
