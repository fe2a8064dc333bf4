//! Growing buffers whose bytes may be moved to disk at any time.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use parking_lot::Mutex;

use super::spill::{Extent, SLOT, SpillFile};
use crate::error::{Error, Result};

/// Moves the largest buffers to the spill file when they hold too much memory together.
pub struct SpillPool {
    held: AtomicUsize,
    limit: usize,
    buffers: Mutex<Vec<Weak<Mutex<Content>>>>,
    /// Opened at the first need; `None` if no folder is writable.
    disk: OnceLock<Option<Arc<SpillFile>>>,
}

impl SpillPool {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { held: AtomicUsize::new(0), limit, buffers: Mutex::default(), disk: OnceLock::new() })
    }

    /// Whether memory is over its limit and the disk can take no more, so that objects must be completed.
    pub fn is_full(&self) -> bool {
        self.held.load(Relaxed) > self.limit
            && self.disk.get().is_some_and(|disk| disk.as_ref().is_none_or(|disk| disk.is_full()))
    }

    /// Whether this many bytes can be kept for the whole run: in half of the memory, or else on the disk.
    pub fn can_hold(&self, bytes: u64) -> bool {
        let on_disk = || self.disk.get_or_init(SpillFile::open).as_ref().map_or(0, |disk| disk.capacity());
        bytes <= self.limit as u64 / 2 || bytes <= on_disk()
    }

    fn register(&self, content: &Arc<Mutex<Content>>) {
        let mut buffers = self.buffers.lock();
        if buffers.len() == buffers.capacity() {
            buffers.retain(|buffer| buffer.strong_count() > 0);
            let live = buffers.len();
            buffers.reserve(live);
        }
        buffers.push(Arc::downgrade(content));
    }

    #[inline]
    fn keep_to_limit(&self) {
        if self.held.load(Relaxed) > self.limit {
            // Going well below the limit makes the search for the largest buffers rare.
            self.spill_down_to(self.limit / 8 * 7);
        }
    }

    /// Moves buffers to disk, the largest first, until they hold at most `bytes` of memory.
    pub fn spill_down_to(&self, bytes: usize) {
        let Some(disk) = self.disk.get_or_init(SpillFile::open).as_ref().filter(|disk| !disk.is_full()) else { return };
        let buffers = self.buffers.lock();
        let mut by_size: Vec<_> =
            buffers.iter().filter_map(Weak::upgrade).map(|buffer| (buffer.lock().held, buffer.clone())).collect();
        by_size.sort_unstable_by_key(|(held, _)| std::cmp::Reverse(*held));
        for (_, buffer) in by_size.iter().take_while(|_| self.held.load(Relaxed) > bytes && !disk.is_full()) {
            let freed = buffer.lock().move_to_disk(|bytes| disk.write(bytes));
            self.held.fetch_sub(freed, Relaxed);
        }
    }
}

pub struct SpillBuffer {
    content: Arc<Mutex<Content>>,
    len: usize,
    spill: Arc<SpillPool>,
}

#[derive(Default)]
struct Content {
    segments: VecDeque<Segment>,
    /// Gathers small writes, up to one slot.
    tail: Vec<u8>,
    /// The memory that the budget is charged for.
    held: usize,
}

enum Segment {
    Memory(Bytes),
    Disk(Extent),
}

/// Bytes taken from a buffer. They no longer count as held: whoever takes them holds a permit for them.
#[derive(Default)]
pub struct FrozenBuffer {
    segments: VecDeque<Segment>,
    len: usize,
}

impl SpillBuffer {
    pub fn new(spill: &Arc<SpillPool>) -> Self {
        let content = Arc::default();
        spill.register(&content);
        Self { content, len: 0, spill: spill.clone() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn copy(&mut self, mut bytes: &[u8]) {
        self.grow(bytes.len(), |content| {
            while !bytes.is_empty() {
                let Content { tail, held, segments } = content;
                let (now, later) = bytes.split_at(bytes.len().min(SLOT - tail.len()));
                let capacity = tail.capacity();
                if tail.len() + now.len() > capacity {
                    let wanted = if segments.is_empty() { (tail.len() + now.len()).next_power_of_two() } else { SLOT };
                    tail.reserve_exact(wanted - tail.len());
                    *held += tail.capacity() - capacity;
                }
                tail.extend_from_slice(now);
                if tail.len() == SLOT {
                    content.close_tail();
                }
                bytes = later;
            }
        });
    }

    /// Keeps large bytes without a copy.
    pub fn push(&mut self, bytes: Bytes) {
        if bytes.len() < SLOT {
            return self.copy(&bytes);
        }
        self.grow(bytes.len(), |content| {
            content.close_tail();
            content.held += bytes.len();
            content.segments.push_back(Segment::Memory(bytes));
        });
    }

    #[inline]
    fn grow(&mut self, len: usize, write: impl FnOnce(&mut Content)) {
        self.len += len;
        let mut content = self.content.lock();
        let before = content.held;
        write(&mut content);
        if content.held != before {
            self.spill.held.fetch_add(content.held.wrapping_sub(before), Relaxed);
            drop(content);
            self.spill.keep_to_limit();
        }
    }

    /// Lets `FrozenBuffer::split_to` cut at the present length.
    pub fn mark(&mut self) {
        self.grow(0, Content::close_tail);
    }

    pub fn take(&mut self) -> FrozenBuffer {
        let mut content = self.content.lock();
        let held = content.held;
        content.close_tail();
        content.held = 0;
        self.spill.held.fetch_sub(held, Relaxed);
        FrozenBuffer { segments: std::mem::take(&mut content.segments), len: std::mem::take(&mut self.len) }
    }
}

impl Drop for SpillBuffer {
    fn drop(&mut self) {
        self.take();
    }
}

impl Content {
    fn close_tail(&mut self) {
        if !self.tail.is_empty() {
            let tail = std::mem::take(&mut self.tail);
            self.held -= tail.capacity() - tail.len();
            self.segments.push_back(Segment::Memory(tail.into_boxed_slice().into()));
        }
    }

    /// Returns the memory that was freed.
    fn move_to_disk(&mut self, write: impl Fn(&[u8]) -> Option<Extent>) -> usize {
        let before = self.held;
        self.close_tail();
        for segment in &mut self.segments {
            if let Segment::Memory(bytes) = segment {
                let Some(extent) = write(bytes) else { break };
                self.held -= bytes.len();
                *segment = Segment::Disk(extent);
            }
        }
        before - self.held
    }
}

impl Segment {
    fn len(&self) -> usize {
        match self {
            Self::Memory(bytes) => bytes.len(),
            Self::Disk(extent) => extent.len,
        }
    }

    fn append_to(self, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Memory(bytes) => out.extend_from_slice(&bytes),
            Self::Disk(extent) => extent.append_to(out).map_err(|error| {
                Error::system(format!("Cannot read back the temporary file: {error}. Check the disk under TMPDIR."))
            })?,
        }
        Ok(())
    }

    fn into_bytes(self) -> Result<Bytes> {
        if let Self::Memory(bytes) = self {
            return Ok(bytes);
        }
        let mut bytes = Vec::new();
        self.append_to(&mut bytes)?;
        Ok(bytes.into())
    }
}

impl FrozenBuffer {
    pub fn size(&self) -> usize {
        self.len
    }

    /// Takes the first `len` bytes, which must end at a mark.
    pub fn split_to(&mut self, len: usize) -> Self {
        let mut front = Self::default();
        while let Some(segment) = self.segments.pop_front_if(|_| front.len < len) {
            front.len += segment.len();
            front.segments.push_back(segment);
        }
        self.len -= front.len;
        front
    }

    pub fn into_pieces(self) -> Result<Vec<Bytes>> {
        self.segments.into_iter().map(Segment::into_bytes).collect()
    }

    pub fn into_contiguous(mut self) -> Result<Bytes> {
        if let Some(only) = self.segments.pop_front_if(|segment| segment.len() == self.len) {
            return only.into_bytes();
        }
        let mut bytes = Vec::with_capacity(self.len);
        self.segments.into_iter().try_for_each(|segment| segment.append_to(&mut bytes))?;
        Ok(bytes.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_keep_their_bytes_and_stay_within_the_limit() {
        let mut rng = fastrand::Rng::with_seed(1);
        let limit = 20 * SLOT;
        let spill = SpillPool::new(limit);
        let mut buffers: Vec<_> = (0..30).map(|_| (SpillBuffer::new(&spill), Vec::new(), 0)).collect();
        for _ in 0..3_000 {
            let (buffer, expected, mark) = &mut buffers[rng.usize(..30)];
            let mut bytes = vec![0; rng.usize(..3 * SLOT) >> rng.u8(..8)];
            rng.fill(&mut bytes);
            expected.extend_from_slice(&bytes);
            if rng.bool() {
                buffer.copy(&bytes)
            } else {
                buffer.push(bytes.into())
            }
            assert!(spill.held.load(Relaxed) <= limit);
            match rng.u8(..20) {
                0 => {
                    buffer.mark();
                    *mark = buffer.len();
                }
                1 => {
                    let mut taken = buffer.take();
                    assert_eq!(taken.split_to(*mark).into_contiguous().unwrap(), expected[..*mark]);
                    assert_eq!(taken.into_pieces().unwrap().concat(), expected[*mark..]);
                    (*expected, *mark) = (Vec::new(), 0);
                }
                _ => {}
            }
        }
        drop(buffers);
        assert_eq!(spill.held.load(Relaxed), 0);
    }
}
