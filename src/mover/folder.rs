//! Looks through the folder for files that are ready.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::hash::{BuildHasher, Hash, RandomState};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::MARKER;
use super::file::{LocalFile, Stamp};
use super::transfer::Mover;
use super::writers::{FileId, id_of};
use crate::error::{Error, Result};

const QUIET_TIME: Duration = Duration::from_secs(2);
/// One look takes no more files than this, which bounds its memory.
const MOST_FILES: usize = 50_000;

/// Stands for a name, or a name and a stamp, in little memory. It is too wide for two to be the same.
type Mark = [u64; 2];

pub struct Found {
    pub name: OsString,
    pub stamp: Stamp,
}

#[derive(Default)]
pub struct Look {
    pub ready: Vec<Found>,
    pub being_written: u64,
    /// Ready for a later look.
    pub put_off: u64,
    /// Closed before the look began, so that the look has met every file.
    pub marker: Option<Found>,
}

pub struct Folder {
    mover: Arc<Mover>,
    hashers: [RandomState; 2],
    /// When each file was first seen as it now is. No clock but this machine's is trusted.
    quiet_since: HashMap<Mark, Instant>,
    /// Files that stay in the folder and need no more work unless they change.
    settled: HashSet<Mark>,
    /// What the log has said, so that it is said once.
    mentioned: HashSet<Mark>,
}

impl Folder {
    pub fn new(mover: &Arc<Mover>) -> Self {
        let (hashers, quiet_since, settled, mentioned) = Default::default();
        Self { mover: mover.clone(), hashers, quiet_since, settled, mentioned }
    }

    pub fn settle(&mut self, file: &Found) {
        self.settled.insert(self.mark((&file.name, file.stamp)));
    }

    /// Blocks. Passes over the files that are `under_way`.
    pub fn look(&mut self, under_way: &HashSet<OsString>) -> Result<Look> {
        self.try_look(under_way).map_err(|error| {
            let folder = self.mover.config.folder.display();
            Error::system(format!("Cannot read `dataDirectory` {folder}: {error}. Check the folder, and run again."))
        })
    }

    fn try_look(&mut self, under_way: &HashSet<OsString>) -> io::Result<Look> {
        let marker = self.marker()?;
        let (own_files, mut quiet_since, mut quiet) = (self.own_files(), HashMap::new(), Vec::new());
        let mut look = Look::default();
        for entry in fs::read_dir(&self.mover.config.folder)? {
            let entry = entry?;
            let name = entry.file_name();
            let Some(facts) = unless_gone(entry.metadata())? else {
                // It may have been renamed to a place that this look has passed.
                look.put_off += 1;
                continue;
            };
            if let Some(reason) = self.reason_to_leave(&name, &facts, &own_files) {
                self.mention(format!("Left {}: {reason}.", name.display()));
                continue;
            }
            let stamp = Stamp::of(&facts);
            let mark = self.mark((&name, stamp));
            if name == MARKER || under_way.contains(&name) || self.settled.contains(&mark) {
                continue;
            }
            if quiet_since.len() == MOST_FILES {
                look.put_off += 1;
                continue;
            }
            let since = self.quiet_since.get(&mark).copied().unwrap_or_else(Instant::now);
            quiet_since.insert(mark, since);
            match marker.is_some() || since.elapsed() >= QUIET_TIME {
                true => quiet.push(Found { name, stamp }),
                false => look.being_written += 1,
            }
        }
        self.quiet_since = quiet_since;
        self.mover.writers.forget();
        for file in quiet {
            match self.is_closed(&file) {
                true => look.ready.push(file),
                false => look.being_written += 1,
            }
        }
        Ok(Look { marker, ..look })
    }

    fn marker(&mut self) -> io::Result<Option<Found>> {
        let facts = unless_gone(fs::symlink_metadata(self.mover.config.folder.join(MARKER)))?;
        let marker =
            facts.filter(Metadata::is_file).map(|facts| Found { name: MARKER.into(), stamp: Stamp::of(&facts) });
        self.mover.writers.forget();
        Ok(marker.filter(|marker| self.is_closed(marker)))
    }

    /// A file that cannot be opened counts as closed, so that it fails in its turn.
    fn is_closed(&mut self, Found { name, stamp }: &Found) -> bool {
        let mover = self.mover.clone();
        let Ok(Some(file)) = LocalFile::open(mover.config.folder.join(name), *stamp, &mover.writers) else {
            return true;
        };
        if !self.mentioned.contains(&self.mark(())) && file.may_hide_writer() {
            self.mentioned.insert(self.mark(()));
            mover.log.warn(&format!(
                "Cannot see every process that may be writing {} and files like it, so a writer that pauses for two \
                 seconds may be taken for done. Run as the files' owner, on a local Linux file system.",
                name.display()
            ));
        }
        let has_writer = file.has_writer();
        if has_writer {
            self.mention(format!("Waiting for {}: a process has it open for writing.", name.display()));
        }
        !has_writer
    }

    fn reason_to_leave(&self, name: &OsStr, facts: &Metadata, own_files: &[FileId]) -> Option<&'static str> {
        let bytes = name.as_encoded_bytes();
        let has_extension =
            |wanted: &String| bytes[bytes.len().saturating_sub(wanted.len())..].eq_ignore_ascii_case(wanted.as_bytes());
        let reasons = [
            (facts.is_dir(), "it is a folder"),
            (facts.is_symlink(), "it is a link"),
            (!facts.is_file(), "it is not a regular file"),
            (bytes.starts_with(b"."), "its name starts with a dot"),
            (own_files.contains(&id_of(facts)), "it is one of the mover's own files"),
            (
                name != MARKER && !self.mover.config.extension.as_ref().is_none_or(has_extension),
                "it lacks the `fileExtension`",
            ),
        ];
        reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason))
    }

    /// Found anew for each look, since editors and log rotation replace files. Redirected output counts too.
    fn own_files(&self) -> Vec<FileId> {
        let (stdout, stderr) = (io::stdout(), io::stderr());
        let open = [self.mover.log.file.as_fd(), stdout.as_fd(), stderr.as_fd()]
            .map(|descriptor| File::from(descriptor.try_clone_to_owned()?).metadata());
        self.mover.config.own_files.iter().map(fs::metadata).chain(open).flatten().map(|facts| id_of(&facts)).collect()
    }

    fn mention(&mut self, message: String) {
        if self.mentioned.insert(self.mark(&message)) {
            self.mover.log.info(&message);
        }
    }

    fn mark(&self, of: impl Hash) -> Mark {
        self.hashers.each_ref().map(|hasher| hasher.hash_one(&of))
    }
}

fn unless_gone(facts: io::Result<Metadata>) -> io::Result<Option<Metadata>> {
    facts.map(Some).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}
