//! The temporary file that buffers spill to.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::units::KIB;

/// The file is a row of slots of this size, so that freed space is used again without compaction.
pub const SLOT: usize = 16 * KIB;
const MAX_FILE_SIZE: u64 = 4 << 30;

pub struct SpillFile {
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
pub struct Extent {
    disk: Arc<SpillFile>,
    slots: Vec<u32>,
    pub len: usize,
}

/// A file with no name, which vanishes with the process. It lies in the temporary folder, or else in the working one.
pub fn temporary_file() -> io::Result<File> {
    tempfile::tempfile().or_else(|_| tempfile::tempfile_in("."))
}

impl SpillFile {
    pub fn open() -> Option<Arc<Self>> {
        let file = temporary_file().ok()?;
        let space = rustix::fs::fstatvfs(&file).ok()?;
        let most = (space.f_bavail.saturating_mul(space.f_frsize) / 2).min(MAX_FILE_SIZE) / SLOT as u64;
        Some(Arc::new(Self { file, slots: Mutex::new(Slots { free: Vec::new(), used: 0, most: most as u32 }) }))
    }

    pub fn capacity(&self) -> u64 {
        offset(self.slots.lock().most)
    }

    pub fn is_full(&self) -> bool {
        let slots = self.slots.lock();
        slots.free.is_empty() && slots.used >= slots.most
    }

    /// The last write may pass the cap by its own size. A failed one ends all spilling, and its bytes stay in memory.
    pub fn write(self: &Arc<Self>, bytes: &[u8]) -> Option<Extent> {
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
