//! A local file as it was found, and the one place that removes one.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};

use super::writers::{FileId, Writers, id_of};
use crate::store::FileRange;

const RESCUE_POLL: Duration = Duration::from_millis(100);

/// Any write changes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub id: FileId,
    pub size: u64,
    modified: (i64, i64),
    /// Unlike `modified`, no writer can set it back.
    changed: (i64, i64),
}

pub struct LocalFile {
    path: PathBuf,
    file: Arc<File>,
    stamp: Stamp,
    writers: Arc<Writers>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Removal {
    Removed,
    /// It is no longer as it was read, and is still there.
    Kept,
    /// A writer came in the instant of the removal, and what it wrote lives on in a nameless file. Call `rescue`.
    Raced,
}

impl Stamp {
    pub fn of(facts: &Metadata) -> Self {
        let (modified, changed) = ((facts.mtime(), facts.mtime_nsec()), (facts.ctime(), facts.ctime_nsec()));
        Self { id: id_of(facts), size: facts.len(), modified, changed }
    }
}

impl LocalFile {
    /// `None` if it has gone.
    pub fn open(path: PathBuf, stamp: Stamp, writers: &Arc<Writers>) -> io::Result<Option<Self>> {
        // A link or a pipe may have taken the file's place.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        match rustix::fs::open(&path, flags, Mode::empty()).map_err(io::Error::from) {
            Ok(file) => Ok(Some(Self { path, file: Arc::new(file.into()), stamp, writers: writers.clone() })),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub fn content(&self) -> FileRange {
        FileRange { file: self.file.clone(), range: 0..self.stamp.size }
    }

    pub fn has_writer(&self) -> bool {
        self.writers.have_open(&self.file, self.stamp.id)
    }

    pub fn may_hide_writer(&self) -> bool {
        !self.writers.are_all_seen(&self.file)
    }

    /// Whether nobody is writing it, and both its name and what was opened still have the stamp.
    pub fn is_as_found(&self) -> bool {
        let has_stamp = |facts: io::Result<Metadata>| facts.is_ok_and(|facts| Stamp::of(&facts) == self.stamp);
        // In this order, a writer that has just left is seen by what it wrote.
        !self.has_writer() && has_stamp(self.file.metadata()) && has_stamp(fs::symlink_metadata(&self.path))
    }

    /// Only for a file whose content is verified in the bucket.
    pub fn remove(&self) -> io::Result<Removal> {
        if self.is_as_found() { self.unlink() } else { Ok(Removal::Kept) }
    }

    fn unlink(&self) -> io::Result<Removal> {
        fs::remove_file(&self.path)?;
        let is_unwritten = |now: Stamp| (now.size, now.modified) == (self.stamp.size, self.stamp.modified);
        let is_safe = !self.has_writer() && is_unwritten(Stamp::of(&self.file.metadata()?));
        Ok(if is_safe { Removal::Removed } else { Removal::Raced })
    }

    /// Blocks until the writer of a removed file is done, and gives its bytes a name again.
    pub fn rescue(&self) -> io::Result<PathBuf> {
        while self.has_writer() {
            std::thread::sleep(RESCUE_POLL);
        }
        let mut copy =
            tempfile::Builder::new().prefix(".rescued-").tempfile_in(self.path.parent().unwrap_or(Path::new(".")))?;
        (&*self.file).rewind()?;
        io::copy(&mut &*self.file, copy.as_file_mut())?;
        copy.as_file().set_permissions(self.file.metadata()?.permissions())?;
        copy.as_file().sync_all()?;
        match copy.persist_noclobber(&self.path) {
            Ok(_) => Ok(self.path.clone()),
            Err(taken) => Ok(taken.file.keep()?.1),
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::Write;

    use super::*;

    fn found(folder: &Path) -> (LocalFile, File) {
        let path = folder.join("file");
        fs::write(&path, "stored").unwrap();
        let stamp = Stamp::of(&path.metadata().unwrap());
        let file = LocalFile::open(path.clone(), stamp, &Arc::new(Writers::in_folder(folder))).unwrap().unwrap();
        (file, File::options().append(true).open(path).unwrap())
    }

    #[test]
    fn a_file_is_kept_while_it_is_open_for_writing_and_once_it_has_changed() {
        let folder = tempfile::tempdir().unwrap();
        let (file, mut writer) = found(folder.path());
        assert_eq!(file.remove().unwrap(), Removal::Kept);
        writer.write_all(b" and more").unwrap();
        drop(writer);
        file.writers.forget();
        assert_eq!(file.remove().unwrap(), Removal::Kept);
        assert!(file.path.exists());
    }

    #[test]
    fn a_writer_that_comes_between_the_last_look_and_the_removal_loses_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let (file, mut writer) = found(folder.path());
        assert_eq!(file.unlink().unwrap(), Removal::Raced);
        let rescued = std::thread::scope(|scope| {
            scope.spawn(move || writer.write_all(b" and more").unwrap());
            file.rescue().unwrap()
        });
        assert_eq!((fs::read_to_string(&rescued).unwrap().as_str(), rescued), ("stored and more", file.path));
    }
}
