//! Takes a backlog out of the input's pipe without copying it, so that any core can do the copying later.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::buffer::spare_capacity;
use rustix::io::{Result, ioctl_fionread, read, retry_on_intr};

use crate::memory::KIB;
use crate::runtime::widen_pipe;

/// Few, since Linux allows each user 64 MiB of pipes.
const MAX_RELAYS: usize = 4;
/// A smaller backlog shows that the reader keeps up.
const LEAST_PARCEL: usize = 256 * KIB;
/// How much of a parcel's end is copied at once, to find the end of a line in it.
const TAIL: usize = 16 * KIB;

#[derive(Default)]
pub struct Backlog {
    idle: Arc<Mutex<Vec<Relay>>>,
    /// How many more may be made.
    allowed: usize,
}

/// A pipe of our own, to which the source's pages are moved.
struct Relay {
    outlet: OwnedFd,
    inlet: OwnedFd,
}

/// Bytes of the input: `len` in a relay, and then `tail`.
pub struct Parcel {
    relay: Relay,
    len: usize,
    pub tail: Vec<u8>,
    idle: Arc<Mutex<Vec<Relay>>>,
}

impl Backlog {
    /// It never has a parcel unless the source is a pipe, and the system is Linux.
    pub fn of(source: BorrowedFd) -> Self {
        Self { allowed: if widen_pipe(source) { MAX_RELAYS } else { 0 }, ..Self::default() }
    }

    /// At most `room` bytes, if many are waiting.
    pub fn take(&mut self, source: BorrowedFd, room: usize) -> Result<Option<Parcel>> {
        let Some((relay, len)) = self.fill_relay(source, room) else { return Ok(None) };
        let mut tail = Vec::with_capacity(TAIL);
        retry_on_intr(|| read(source, spare_capacity(&mut tail)))?;
        Ok(Some(Parcel { relay, len, tail, idle: self.idle.clone() }))
    }

    /// A sandbox may forbid any of these calls. The relay is then given up, and the input is read as usual.
    fn fill_relay(&mut self, source: BorrowedFd, room: usize) -> Option<(Relay, usize)> {
        if self.allowed == 0 && self.idle.lock().is_empty() {
            return None;
        }
        let waiting = room.min(ioctl_fionread(source).ok()? as usize);
        if waiting < LEAST_PARCEL {
            return None;
        }
        let idle = self.idle.lock().pop();
        let relay = idle.or_else(|| {
            self.allowed -= 1;
            let (outlet, inlet) = rustix::pipe::pipe().ok()?;
            widen_pipe(&inlet).then_some(Relay { outlet, inlet })
        })?;
        move_pages(source, &relay.inlet, waiting - TAIL).ok().map(|len| (relay, len))
    }
}

impl Parcel {
    /// The buffer must have the room that the parcel was taken for.
    pub fn append_to(self, buffer: &mut Vec<u8>) -> Result<()> {
        let end = buffer.len() + self.len;
        while buffer.len() < end {
            retry_on_intr(|| read(&self.relay.outlet, spare_capacity(buffer)))?;
        }
        buffer.extend_from_slice(&self.tail);
        self.idle.lock().push(self.relay);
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
    fn parcels_keep_their_bytes_in_any_order_and_leave_the_rest_in_the_pipe() {
        let mut sent = vec![0; 1000 * KIB];
        fastrand::Rng::with_seed(1).fill(&mut sent);
        let (mut source, mut writer) = std::io::pipe().unwrap();
        let mut backlog = Backlog::of(source.as_fd());
        writer.write_all(&sent).unwrap();
        drop(writer);
        let room = 300 * KIB + 1;
        let parcels: Vec<_> = std::iter::from_fn(|| backlog.take(source.as_fd(), room).unwrap()).collect();
        assert_eq!(parcels.len(), 3);
        let mut received = Vec::new();
        source.read_to_end(&mut received).unwrap();
        for parcel in parcels.into_iter().rev() {
            let mut buffer = Vec::with_capacity(room);
            parcel.append_to(&mut buffer).unwrap();
            received.splice(..0, buffer);
        }
        assert!(received == sent);
    }
}
