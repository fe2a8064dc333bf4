//! Takes a backlog out of the input's pipe without copying it, so that any core can do the copying later.
//!
//! <https://man7.org/linux/man-pages/man2/splice.2.html>

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::buffer::spare_capacity;
use rustix::io::{Result, ioctl_fionread, read, retry_on_intr};

use crate::memory::KIB;
use crate::runtime::widen_pipe;

/// Few, since Linux allows each user 64 MiB of pipes.
const MAX_SIDE_PIPES: usize = 4;
/// A smaller backlog shows that the reader keeps up.
const LEAST_SPLICE: usize = 256 * KIB;
/// How much of a splice's end is copied at once, to find the end of a line in it.
const TAIL: usize = 16 * KIB;

#[derive(Default)]
pub struct Splicer {
    idle: Arc<Mutex<Vec<SidePipe>>>,
    /// How many more side pipes may be made.
    allowed: usize,
}

/// A pipe of our own, to which the source's pages are moved.
struct SidePipe {
    outlet: OwnedFd,
    inlet: OwnedFd,
}

/// Bytes of the input: `len` in a side pipe, and then `tail`.
pub struct SplicedBytes {
    side_pipe: SidePipe,
    len: usize,
    pub tail: Vec<u8>,
    idle: Arc<Mutex<Vec<SidePipe>>>,
}

impl Splicer {
    /// It never splices unless the source is a pipe, and the system is Linux.
    pub fn of(source: BorrowedFd) -> Self {
        Self { allowed: if widen_pipe(source) { MAX_SIDE_PIPES } else { 0 }, ..Self::default() }
    }

    /// At most `room` bytes, if many are waiting.
    pub fn take(&mut self, source: BorrowedFd, room: usize) -> Result<Option<SplicedBytes>> {
        let Some((side_pipe, len)) = self.fill_side_pipe(source, room) else { return Ok(None) };
        let mut tail = Vec::with_capacity(TAIL);
        retry_on_intr(|| read(source, spare_capacity(&mut tail)))?;
        Ok(Some(SplicedBytes { side_pipe, len, tail, idle: self.idle.clone() }))
    }

    /// A sandbox may forbid any of these calls. The side pipe is then given up, and the input is read as usual.
    fn fill_side_pipe(&mut self, source: BorrowedFd, room: usize) -> Option<(SidePipe, usize)> {
        if self.allowed == 0 && self.idle.lock().is_empty() {
            return None;
        }
        let waiting = room.min(ioctl_fionread(source).ok()? as usize);
        if waiting < LEAST_SPLICE {
            return None;
        }
        let idle = self.idle.lock().pop();
        let side_pipe = idle.or_else(|| {
            self.allowed -= 1;
            let (outlet, inlet) = rustix::pipe::pipe().ok()?;
            widen_pipe(&inlet).then_some(SidePipe { outlet, inlet })
        })?;
        move_pages(source, &side_pipe.inlet, waiting - TAIL).ok().map(|len| (side_pipe, len))
    }
}

impl SplicedBytes {
    /// The buffer must have the room that `Splicer::take` was given.
    pub fn append_to(self, buffer: &mut Vec<u8>) -> Result<()> {
        let end = buffer.len() + self.len;
        while buffer.len() < end {
            retry_on_intr(|| read(&self.side_pipe.outlet, spare_capacity(buffer)))?;
        }
        buffer.extend_from_slice(&self.tail);
        self.idle.lock().push(self.side_pipe);
        Ok(())
    }
}

#[cfg(target_os = "linux")]
fn move_pages(from: BorrowedFd, to: &OwnedFd, most: usize) -> Result<usize> {
    rustix::pipe::splice(from, None, to, None, most, rustix::pipe::SpliceFlags::NONBLOCK)
}

#[cfg(not(target_os = "linux"))]
fn move_pages(_: BorrowedFd, _: &OwnedFd, _: usize) -> Result<usize> {
    Err(rustix::io::Errno::NOSYS)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::{Read, Write};
    use std::os::fd::AsFd;

    use super::*;

    #[test]
    fn spliced_bytes_keep_their_content_in_any_order_and_leave_the_rest_in_the_pipe() {
        let mut sent = vec![0; 1000 * KIB];
        fastrand::Rng::with_seed(1).fill(&mut sent);
        let (mut source, mut writer) = std::io::pipe().unwrap();
        let mut backlog = Splicer::of(source.as_fd());
        writer.write_all(&sent).unwrap();
        drop(writer);
        let room = 300 * KIB + 1;
        let spliced: Vec<_> = std::iter::from_fn(|| backlog.take(source.as_fd(), room).unwrap()).collect();
        assert_eq!(spliced.len(), 3);
        let mut received = Vec::new();
        source.read_to_end(&mut received).unwrap();
        for spliced in spliced.into_iter().rev() {
            let mut buffer = Vec::with_capacity(room);
            spliced.append_to(&mut buffer).unwrap();
            received.splice(..0, buffer);
        }
        assert!(received == sent);
    }
}
