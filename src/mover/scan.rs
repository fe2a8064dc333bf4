//! Scans the folder for files that are ready to be stored.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::hash::{BuildHasher, Hash, RandomState};
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::config::{Config, MARKER};
use super::file::{Candidate, FileVersion, LocalFile, unless_gone};
use super::log::Log;
use super::removal;
use super::writers::{FileId, Writers, id_of};
use crate::error::{Error, Result};

/// Before the marker appears, a file is ready once it has not changed for this long.
const QUIET_TIME: Duration = Duration::from_secs(2);
/// One scan takes no more files than this, which bounds its memory.
const MAX_FILES: usize = 50_000;

/// Stands for a file's name and version in little memory. At 128 random bits, two are never the same.
type FileHash = [u64; 2];

#[derive(Default)]
pub struct Scan {
    pub ready: Vec<Candidate>,
    pub being_written: u64,
    /// How many files are left for a later scan.
    pub deferred: u64,
    /// Files that were set aside for removal, and cannot get their names back.
    pub stranded: Vec<(Candidate, io::Error)>,
    /// The marker, if it was closed before the scan began. The scan has then met every file.
    pub marker: Option<Candidate>,
}

pub struct Scanner {
    config: Arc<Config>,
    writers: Arc<Writers>,
    log: Arc<Log>,
    hashers: [RandomState; 2],
    /// When each file was first seen as it now is. Its own times may come from another machine's clock.
    quiet_since: HashMap<FileHash, Instant>,
    /// Files that stay in the folder and need no more work unless they change. A hash table would need twice its
    /// memory each time it grows.
    finished: BTreeSet<FileHash>,
    /// The hashes of the messages that are logged only once.
    logged: BTreeSet<FileHash>,
    has_warned_of_hidden_writers: bool,
}

impl Scanner {
    pub fn new(config: Arc<Config>, writers: Arc<Writers>, log: Arc<Log>) -> Self {
        let (hashers, quiet_since, finished, logged) = Default::default();
        Self { config, writers, log, hashers, quiet_since, finished, logged, has_warned_of_hidden_writers: false }
    }

    /// Makes later scans pass over this version of the file.
    pub fn finish(&mut self, file: &Candidate) {
        self.finished.insert(self.hash((&file.name, file.version)));
    }

    /// Blocks. It passes over the files that are `in_transfer`.
    pub fn scan(&mut self, in_transfer: &HashSet<OsString>) -> Result<Scan> {
        self.try_scan(in_transfer).map_err(|error| {
            let folder = self.config.folder.display();
            Error::system(format!("Cannot read `dataDirectory` {folder}: {error}. Check the folder, and run again."))
        })
    }

    fn try_scan(&mut self, in_transfer: &HashSet<OsString>) -> io::Result<Scan> {
        let mut scan = Scan { marker: self.marker()?, ..Scan::default() };
        let quiet_files = self.quiet_files(in_transfer, &mut scan)?;
        self.writers.refresh();
        for file in quiet_files {
            if removal::is_set_aside(&file.name) {
                scan.deferred += 1;
                scan.stranded.extend(removal::put_back(&self.config.folder, &file.name).err().map(|why| (file, why)));
            } else if self.is_closed(&file) {
                scan.ready.push(file);
            } else {
                scan.being_written += 1;
            }
        }
        Ok(scan)
    }

    /// Returns the files that need not rest any longer, and counts the others in `scan`.
    fn quiet_files(&mut self, in_transfer: &HashSet<OsString>, scan: &mut Scan) -> io::Result<Vec<Candidate>> {
        let (own_files, mut quiet_since, mut quiet_files) = (self.own_files(), HashMap::new(), Vec::new());
        for entry in fs::read_dir(&self.config.folder)? {
            let entry = entry?;
            let name = entry.file_name();
            let Some(metadata) = unless_gone(entry.metadata())? else {
                // It may have been renamed to a place that this scan has passed.
                scan.deferred += 1;
                continue;
            };
            let is_set_aside = removal::is_set_aside(&name);
            if let Some(reason) = self.reason_to_leave(&name, &metadata, &own_files).filter(|_| !is_set_aside) {
                self.log_once(format!("Left {}: {reason}.", name.display()));
                continue;
            }
            let version = FileVersion::of(&metadata);
            let hash = self.hash((&name, version));
            if name == MARKER || in_transfer.contains(&name) || self.finished.contains(&hash) {
                continue;
            }
            if quiet_since.len() == MAX_FILES {
                scan.deferred += 1;
                continue;
            }
            let since = self.quiet_since.get(&hash).copied().unwrap_or_else(Instant::now);
            quiet_since.insert(hash, since);
            // A mover that is alive keeps a file set aside for an instant only.
            match since.elapsed() >= QUIET_TIME || (scan.marker.is_some() && !is_set_aside) {
                true => quiet_files.push(Candidate { name, version }),
                false => scan.being_written += 1,
            }
        }
        self.quiet_since = quiet_since;
        Ok(quiet_files)
    }

    fn marker(&mut self) -> io::Result<Option<Candidate>> {
        let metadata = unless_gone(fs::symlink_metadata(self.config.folder.join(MARKER)))?.filter(Metadata::is_file);
        let marker = metadata.map(|metadata| Candidate { name: MARKER.into(), version: FileVersion::of(&metadata) });
        self.writers.refresh();
        Ok(marker.filter(|marker| self.is_closed(marker)))
    }

    /// A file that cannot be opened counts as closed, so that its transfer reports the cause.
    fn is_closed(&mut self, Candidate { name, version }: &Candidate) -> bool {
        let Ok(Some(file)) = LocalFile::open(self.config.folder.join(name), *version, &self.writers) else {
            return true;
        };
        if !self.has_warned_of_hidden_writers && file.may_hide_writer() {
            self.has_warned_of_hidden_writers = true;
            self.log.warn(&format!(
                "Cannot see every process that may be writing {} and files like it, so a writer that pauses for two \
                 seconds may be taken for done. Run as the files' owner, on a local Linux file system.",
                name.display()
            ));
        }
        let has_writer = file.has_writer();
        if has_writer {
            self.log_once(format!("Waiting for {}: a process has it open for writing.", name.display()));
        }
        !has_writer
    }

    fn reason_to_leave(&self, name: &OsStr, metadata: &Metadata, own_files: &[FileId]) -> Option<&'static str> {
        let bytes = name.as_encoded_bytes();
        let has_extension =
            |wanted: &String| bytes[bytes.len().saturating_sub(wanted.len())..].eq_ignore_ascii_case(wanted.as_bytes());
        let reasons = [
            (metadata.is_dir(), "it is a folder"),
            (metadata.is_symlink(), "it is a link"),
            (!metadata.is_file(), "it is not a regular file"),
            (bytes.starts_with(b"."), "its name starts with a dot"),
            (own_files.contains(&id_of(metadata)), "it is one of the mover's own files"),
            (
                name != MARKER && !self.config.extension.as_ref().is_none_or(has_extension),
                "it lacks the `fileExtension`",
            ),
        ];
        reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason))
    }

    /// They are found anew for each scan, since editors and log rotation replace files. Redirected output counts too.
    fn own_files(&self) -> Vec<FileId> {
        let (stdout, stderr) = (io::stdout(), io::stderr());
        let open = [self.log.file.as_fd(), stdout.as_fd(), stderr.as_fd()]
            .map(|descriptor| File::from(descriptor.try_clone_to_owned()?).metadata());
        self.config.own_files.iter().map(fs::metadata).chain(open).flatten().map(|file| id_of(&file)).collect()
    }

    fn log_once(&mut self, message: String) {
        if self.logged.insert(self.hash(&message)) {
            self.log.info(&message);
        }
    }

    fn hash(&self, value: impl Hash) -> FileHash {
        self.hashers.each_ref().map(|hasher| hasher.hash_one(&value))
    }
}
