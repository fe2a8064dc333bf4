//! Whether some process has a file open for writing.
//!
//! Linux refuses a read lease on such a file. That answer costs one call, and covers writers in other containers and
//! through memory maps. Only the file's owner may ask, so `/proc` stands in for anyone else.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::fs::Mode;

/// A walk through `/proc` takes milliseconds, too long to make for each of many small files.
const PROC_SCAN_LIFE: Duration = Duration::from_millis(50);

/// The device and the inode.
pub type FileId = (u64, u64);

pub fn id_of(metadata: &Metadata) -> FileId {
    (metadata.dev(), metadata.ino())
}

pub struct Writers {
    has_leases: bool,
    /// The files that were open for writing, and when the walk that found them ended.
    proc_scan: Mutex<Option<(HashSet<FileId>, Instant)>>,
}

impl Writers {
    pub fn in_folder(folder: &Path) -> Self {
        Self { has_leases: lease::works_in(folder), proc_scan: Mutex::default() }
    }

    pub fn have_open(&self, file: &File, id: FileId) -> bool {
        self.ask_kernel(file).unwrap_or_else(|| {
            let mut proc_scan = self.proc_scan.lock();
            proc_scan.take_if(|(_, ended)| ended.elapsed() > PROC_SCAN_LIFE);
            proc_scan.get_or_insert_with(|| (open_for_writing(), Instant::now())).0.contains(&id)
        })
    }

    /// Whether `have_open` sees every writer of this file on this machine.
    pub fn are_all_seen(&self, file: &File) -> bool {
        self.ask_kernel(file).is_some()
    }

    /// Makes the next answer cover all that was opened until now.
    pub fn refresh(&self) {
        self.proc_scan.lock().take();
    }

    fn ask_kernel(&self, file: &File) -> Option<bool> {
        self.has_leases.then(|| lease::is_refused(file)).flatten()
    }
}

fn open_for_writing() -> HashSet<FileId> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let is_process = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit);
    entries(Path::new("/proc"))
        .filter(is_process)
        .flat_map(|process| entries(&process.path().join("fd")))
        // The link's own mode tells how the file was opened.
        .filter(|link| link.metadata().is_ok_and(|link| Mode::from_raw_mode(link.mode() as _).contains(Mode::WUSR)))
        .filter_map(|link| fs::metadata(link.path()).ok())
        .map(|metadata| id_of(&metadata))
        .collect()
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "no maintained crate wraps leases")]
mod lease {
    use std::fs::File;
    use std::io::{Error, ErrorKind};
    use std::os::fd::AsRawFd;
    use std::path::Path;

    /// ext2 to 4, XFS, Btrfs, tmpfs, overlayfs, ZFS and F2FS. NFS and SMB refuse leases for reasons of their own.
    const LOCAL_FILE_SYSTEMS: [u32; 7] =
        [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630, 0x2fc1_2fc1, 0xf2f5_2010];

    pub fn works_in(folder: &Path) -> bool {
        // A writer that opens a file in the instant of a lease raises SIGIO, which would end this process.
        // SAFETY: ignoring a signal installs no handler, and nothing else here uses this one.
        let is_ignored = unsafe { libc::signal(libc::SIGIO, libc::SIG_IGN) } != libc::SIG_ERR;
        is_ignored
            && rustix::fs::statfs(folder).is_ok_and(|system| LOCAL_FILE_SYSTEMS.contains(&(system.f_type as u32)))
    }

    /// `None` if this process may not ask. A lease that is granted is given back at once.
    pub fn is_refused(file: &File) -> Option<bool> {
        // SAFETY: the descriptor is open for the whole call, which takes an integer and touches no memory.
        let set_lease = |kind: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, kind) } == 0;
        if set_lease(libc::F_RDLCK) {
            set_lease(libc::F_UNLCK);
            return Some(false);
        }
        (Error::last_os_error().kind() == ErrorKind::WouldBlock).then_some(true)
    }
}

#[cfg(not(target_os = "linux"))]
mod lease {
    pub fn works_in(_: &std::path::Path) -> bool {
        false
    }

    pub fn is_refused(_: &std::fs::File) -> Option<bool> {
        None
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_writer_is_seen_with_and_without_leases_and_a_reader_is_not() {
        let folder = tempfile::tempdir().unwrap();
        for writers in [Writers::in_folder(folder.path()), Writers { has_leases: false, proc_scan: Mutex::default() }] {
            let path = folder.path().join("file");
            let (writer, reader) = (File::create(&path).unwrap(), File::open(&path).unwrap());
            let id = id_of(&reader.metadata().unwrap());
            assert!(writers.have_open(&reader, id));
            drop(writer);
            writers.refresh();
            assert!(!writers.have_open(&reader, id));
        }
    }
}
