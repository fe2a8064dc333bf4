//! Takes bytes from stdin or a socket, and holds up their writer as little as the system allows.

use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::buffer::spare_capacity;
use rustix::io::{Result, read, retry_on_intr};

pub struct Intake<'a> {
    pub source: BorrowedFd<'a>,
    relay: Option<Relay>,
}

/// A pipe of our own. A pipe is locked while it is copied from, and its writer spins meanwhile, so the source's pages
/// are first moved here, which copies nothing.
struct Relay {
    outlet: OwnedFd,
    inlet: OwnedFd,
}

impl<'a> Intake<'a> {
    pub fn new(source: BorrowedFd<'a>) -> Self {
        Self { source, relay: Relay::for_pipe(source).ok() }
    }

    /// Appends what has come, within the buffer's capacity. Returns how much that is, which is 0 at the end.
    pub fn read(&mut self, buffer: &mut Vec<u8>) -> Result<usize> {
        let Some(relay) = &self.relay else { return read(self.source, spare_capacity(buffer)) };
        let start = buffer.len();
        let Ok(moved) = relay.take(self.source, buffer.capacity() - start) else {
            // A sandbox may forbid the call. If the fault is the source's, a plain read meets it too.
            self.relay = None;
            return self.read(buffer);
        };
        while buffer.len() < start + moved {
            retry_on_intr(|| read(&relay.outlet, spare_capacity(buffer)))?;
        }
        Ok(moved)
    }
}

#[cfg(target_os = "linux")]
impl Relay {
    fn for_pipe(source: BorrowedFd) -> Result<Self> {
        use rustix::pipe::{fcntl_setpipe_size, pipe};
        // The default of 64 KiB makes both ends sleep and wake for every few records.
        fcntl_setpipe_size(source, crate::memory::MIB)?;
        let (outlet, inlet) = pipe()?;
        fcntl_setpipe_size(&inlet, crate::memory::MIB)?;
        Ok(Self { outlet, inlet })
    }

    fn take(&self, source: BorrowedFd, most: usize) -> Result<usize> {
        rustix::pipe::splice(source, None, &self.inlet, None, most, rustix::pipe::SpliceFlags::empty())
    }
}

#[cfg(not(target_os = "linux"))]
impl Relay {
    fn for_pipe(_: BorrowedFd) -> Result<Self> {
        Err(rustix::io::Errno::NOSYS)
    }

    fn take(&self, _: BorrowedFd, _: usize) -> Result<usize> {
        Err(rustix::io::Errno::NOSYS)
    }
}
