//! Moves the largest spools to a temporary file when they hold too much memory together.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use super::KIB;
use super::buffer::Content;

/// The file is a row of slots of this size, so that freed space is used again without compaction.
pub(super) const SLOT: usize = 16 * KIB;
const MAX_FILE_SIZE: u64 = 4 << 30;

pub struct SpillPool {
    pub(super) held: AtomicUsize,
    limit: usize,
    spools: Mutex<Vec<Weak<Mutex<Content>>>>,
    /// Opened at the first need; `None` if no folder is writable.
    disk: OnceLock<Option<Arc<Disk>>>,
}

struct Disk {
    /// Has no name, so it vanishes with the process, however that ends.
    file: File,
    slots: Mutex<Slots>,
}

struct Slots {
    free: Vec<u32>,
    used: u32,
    most: u32,
}

/// Bytes on disk. Dropping it frees their slots.
pub(super) struct Extent {
    disk: Arc<Disk>,
    slots: Vec<u32>,
    pub len: usize,
}

impl SpillPool {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { held: AtomicUsize::new(0), limit, spools: Mutex::default(), disk: OnceLock::new() })
    }

    /// Whether memory is over its limit and the disk can take no more, so that objects must be completed.
    pub fn is_full(&self) -> bool {
        self.held.load(Relaxed) > self.limit
            && self.disk.get().is_some_and(|disk| disk.as_ref().is_none_or(|disk| disk.is_full()))
    }

    /// Whether this many bytes can be kept for the whole run: in half of the memory, or else on the disk.
    pub fn can_hold(&self, bytes: u64) -> bool {
        let on_disk = || self.disk.get_or_init(Disk::open).as_ref().map_or(0, |disk| offset(disk.slots.lock().most));
        bytes <= self.limit as u64 / 2 || bytes <= on_disk()
    }

    pub(super) fn register(&self, content: &Arc<Mutex<Content>>) {
        let mut spools = self.spools.lock();
        if spools.len() == spools.capacity() {
            spools.retain(|spool| spool.strong_count() > 0);
            let live = spools.len();
            spools.reserve(live);
        }
        spools.push(Arc::downgrade(content));
    }

    #[inline]
    pub(super) fn keep_to_limit(&self) {
        if self.held.load(Relaxed) > self.limit {
            self.evict();
        }
    }

    fn evict(&self) {
        let Some(disk) = self.disk.get_or_init(Disk::open).as_ref().filter(|disk| !disk.is_full()) else { return };
        let spools = self.spools.lock();
        let mut by_size: Vec<_> =
            spools.iter().filter_map(Weak::upgrade).map(|spool| (spool.lock().held, spool.clone())).collect();
        by_size.sort_unstable_by_key(|(held, _)| std::cmp::Reverse(*held));
        // Going well below the limit makes this scan rare.
        for (_, spool) in by_size.iter().take_while(|_| self.held.load(Relaxed) > self.limit / 8 * 7 && !disk.is_full())
        {
            let freed = spool.lock().move_to_disk(|bytes| disk.write(bytes));
            self.held.fetch_sub(freed, Relaxed);
        }
    }
}

impl Disk {
    fn open() -> Option<Arc<Self>> {
        let file = tempfile::tempfile().or_else(|_| tempfile::tempfile_in(".")).ok()?;
        let space = rustix::fs::fstatvfs(&file).ok()?;
        let most = (space.f_bavail.saturating_mul(space.f_frsize) / 2).min(MAX_FILE_SIZE) / SLOT as u64;
        Some(Arc::new(Self { file, slots: Mutex::new(Slots { free: Vec::new(), used: 0, most: most as u32 }) }))
    }

    fn is_full(&self) -> bool {
        let slots = self.slots.lock();
        slots.free.is_empty() && slots.used >= slots.most
    }

    /// The last write may pass the cap by its own size. A failed one ends all spilling, and its bytes stay in memory.
    fn write(self: &Arc<Self>, bytes: &[u8]) -> Option<Extent> {
        if self.is_full() {
            return None;
        }
        let mut extent = Extent { disk: self.clone(), slots: Vec::new(), len: bytes.len() };
        for piece in bytes.chunks(SLOT) {
            let slot = self.slots.lock().take();
            if self.file.write_all_at(piece, offset(slot)).is_err() {
                drop(extent);
                let mut slots = self.slots.lock();
                (slots.most, slots.free) = (0, Vec::new());
                return None;
            }
            extent.slots.push(slot);
        }
        Some(extent)
    }
}

impl Slots {
    fn take(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| {
            self.used += 1;
            self.used - 1
        })
    }
}

fn offset(slot: u32) -> u64 {
    u64::from(slot) * SLOT as u64
}

impl Extent {
    pub fn append_to(&self, out: &mut Vec<u8>) -> io::Result<()> {
        let start = out.len();
        out.resize(start + self.len, 0);
        out[start..]
            .chunks_mut(SLOT)
            .zip(&self.slots)
            .try_for_each(|(piece, slot)| self.disk.file.read_exact_at(piece, offset(*slot)))
    }
}

impl Drop for Extent {
    fn drop(&mut self) {
        self.disk.slots.lock().free.append(&mut self.slots);
    }
}
