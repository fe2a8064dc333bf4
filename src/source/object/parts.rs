//! Many ranges of one file, fetched ahead of their readers, with neighbours in one request.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parking_lot::Mutex;

use super::Ranges;
use super::ranges::Started;
use crate::error::Result;
use crate::memory::{KIB, MIB};

const MAX_REQUEST: u64 = 2 * MIB as u64;
/// Fetching this much that is not needed costs less than another request.
const MAX_GAP: u64 = 64 * KIB as u64;
/// For the pieces that the parts of one group have at hand.
const AT_HAND: u64 = 12 * MIB as u64;
const AHEAD: u64 = 20 * MIB as u64;
/// The least that a request counts for, which limits the connections.
const REQUEST_COST: u64 = 256 * KIB as u64;
/// A part that is read faster than the others of its group still has this many requests under way.
const OWN_REQUESTS: usize = 3;

/// One range. Its errors go through `Input::error`.
pub struct Part {
    plan: Arc<Mutex<Plan>>,
    piece: Bytes,
    /// The pieces after it, each with its request.
    following: VecDeque<(usize, Range<u64>)>,
}

struct Plan {
    ranges: Ranges,
    /// In the order in which they are likely to be needed.
    requests: Vec<Request>,
    next: usize,
    /// The cost of the requests that are started and not yet used.
    ahead: u64,
}

struct Request {
    range: Range<u64>,
    /// Its pieces that are still wanted.
    pieces: usize,
    started: Option<Started>,
    bytes: Option<Bytes>,
}

impl Ranges {
    /// A part for each range, in order. Those of a group are read side by side, and the groups one after another.
    pub fn parts(&self, groups: impl IntoIterator<Item = Vec<Range<u64>>>) -> Result<std::vec::IntoIter<Part>> {
        let plan = Arc::new(Mutex::new(Plan { ranges: self.clone(), requests: Vec::new(), next: 0, ahead: 0 }));
        let mut parts = Vec::new();
        for group in groups {
            let size = (AT_HAND / group.len().max(1) as u64).clamp(MAX_GAP, MAX_REQUEST);
            let mut pieces = Vec::new();
            for range in group {
                self.ensure_within(&range)?;
                let len = range.end - range.start;
                // Two halves would be no smaller than the gap that joins them again.
                let size = if len <= 2 * MAX_GAP { 2 * MAX_GAP } else { size };
                for start in range.clone().step_by(size as usize) {
                    let progress = (start - range.start) as f64 / len as f64;
                    pieces.push((progress, start..range.end.min(start + size), parts.len()));
                }
                let following = VecDeque::with_capacity(len.div_ceil(size) as usize);
                parts.push(Part { plan: plan.clone(), piece: Bytes::new(), following });
            }
            pieces.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.start.cmp(&b.1.start)));
            for (_, piece, part) in pieces {
                parts[part].following.push_back((plan.lock().add(&piece), piece));
            }
        }
        Ok(parts.into_iter())
    }
}

impl Plan {
    /// Returns the request that will bring the piece.
    fn add(&mut self, piece: &Range<u64>) -> usize {
        match self.requests.last_mut() {
            Some(Request { range, pieces, .. })
                if (range.start..=range.end + MAX_GAP).contains(&piece.start)
                    && piece.end - range.start <= MAX_REQUEST =>
            {
                (range.end, *pieces) = (range.end.max(piece.end), *pieces + 1);
            }
            _ => self.requests.push(Request { range: piece.clone(), pieces: 1, started: None, bytes: None }),
        }
        self.requests.len() - 1
    }

    fn start(&mut self, index: usize) -> Result<()> {
        let request = &mut self.requests[index];
        if request.pieces > 0 && request.started.is_none() && request.bytes.is_none() {
            request.started = Some(self.ranges.start(request.range.clone())?);
            self.ahead += request.cost();
        }
        Ok(())
    }

    /// The piece's request must have been started.
    fn take(&mut self, index: usize, piece: Range<u64>) -> Result<Bytes> {
        while self.next < self.requests.len() && self.ahead < AHEAD {
            self.start(self.next)?;
            self.next += 1;
        }
        let request = &mut self.requests[index];
        if let Some(started) = request.started.take() {
            self.ahead -= request.cost();
            request.bytes = Some(started.finish()?);
        }
        let within = (piece.start - request.range.start) as usize..(piece.end - request.range.start) as usize;
        let bytes = request.bytes.as_ref().map(|bytes| bytes.slice(within)).unwrap_or_default();
        self.release(index);
        Ok(bytes)
    }

    fn release(&mut self, index: usize) {
        let request = &mut self.requests[index];
        request.pieces -= 1;
        if request.pieces == 0 {
            request.bytes = None;
            self.ahead -= request.started.take().map_or(0, |_| request.cost());
        }
    }
}

impl Request {
    fn cost(&self) -> u64 {
        REQUEST_COST.max(self.range.end - self.range.start)
    }
}

impl Part {
    /// The next `len` bytes, or fewer at the end. They are copied only if they span pieces.
    pub fn read_bytes(&mut self, len: usize) -> io::Result<Bytes> {
        if self.fill_buf()?.len() >= len || self.following.is_empty() {
            return Ok(self.piece.split_to(len.min(self.piece.len())));
        }
        let left: u64 = self.following.iter().map(|(_, piece)| piece.end - piece.start).sum();
        let mut bytes = Vec::with_capacity(len.min(self.piece.len() + left as usize));
        while bytes.len() < len && !self.fill_buf()?.is_empty() {
            bytes.extend_from_slice(&self.piece.split_to(self.piece.len().min(len - bytes.len())));
        }
        Ok(bytes.into())
    }

    fn fetch(&mut self) -> Result<()> {
        let mut plan = self.plan.lock();
        if self.following.front().is_some_and(|(index, _)| *index >= plan.next) {
            self.following.iter().take(OWN_REQUESTS).try_for_each(|(index, _)| plan.start(*index))?;
        }
        self.piece = self.following.pop_front().map_or(Ok(Bytes::new()), |(index, piece)| plan.take(index, piece))?;
        Ok(())
    }
}

impl BufRead for Part {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.piece.is_empty() {
            self.fetch().map_err(io::Error::other)?;
        }
        Ok(&self.piece)
    }

    #[inline]
    fn consume(&mut self, amount: usize) {
        self.piece.advance(amount);
    }
}

impl Read for Part {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        super::input::read_buffered(self, buffer)
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        self.following.iter().for_each(|(index, _)| self.plan.lock().release(*index));
    }
}
