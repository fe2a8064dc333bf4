//! Plans the requests for ranges of objects, and keeps them running ahead of their readers within a budget.
//!
//! A range is cut into pieces, and pieces that lie close together share a request.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::object::{Download, Object};
use crate::error::Result;
use crate::memory::{KIB, MIB};

/// The most that one request asks for, and so the most that a broken one costs.
pub const MAX_REQUEST: u64 = 2 * MIB as u64;
/// Fetching up to this much that is not needed costs less than another request.
pub const MAX_GAP: u64 = 64 * KIB as u64;
/// The readers of one group share this much for the pieces that they are reading.
const GROUP_BUDGET: u64 = 12 * MIB as u64;
/// The least that a request counts for in the budget, which limits the number of connections.
const MIN_REQUEST_COST: u64 = 192 * KIB as u64;
/// A reader that runs ahead of the plan still has this many requests under way.
const OWN_REQUESTS: usize = 3;

pub struct Prefetcher(Arc<Mutex<Plan>>);

/// The pieces of one range, in order. Taking one blocks until it has arrived.
pub struct Pieces {
    plan: Arc<Mutex<Plan>>,
    /// Each with the index of its request.
    remaining: VecDeque<(usize, Range<u64>)>,
}

#[derive(Default)]
struct Plan {
    /// In the order in which they are likely to be needed.
    requests: Vec<Request>,
    /// The first request that reading ahead has not reached.
    next: usize,
    /// The cost of the requests that are started and not yet waited for.
    in_flight: u64,
    budget: u64,
}

struct Request {
    object: Arc<Object>,
    range: Range<u64>,
    /// How many of its pieces are still wanted.
    pieces: usize,
    download: Option<Download>,
    bytes: Option<Bytes>,
}

impl Prefetcher {
    /// `budget` is the bytes to download ahead. Nothing starts until the first piece is taken.
    pub fn new(budget: usize) -> Self {
        Self(Arc::new(Mutex::new(Plan { budget: budget as u64, ..Plan::default() })))
    }

    /// Plans ranges that are read side by side, after all that were planned before. Returns the pieces of each.
    pub fn plan(&self, object: &Arc<Object>, group: &[Range<u64>]) -> Vec<Pieces> {
        let size = (GROUP_BUDGET / group.len().max(1) as u64).clamp(MAX_GAP, MAX_REQUEST);
        let mut pieces = Vec::new();
        for (reader, range) in group.iter().enumerate() {
            let len = range.end - range.start;
            // A short range stays whole, so that it can share a request with its neighbours.
            let size = if len <= 2 * MAX_GAP { 2 * MAX_GAP } else { size };
            for start in range.clone().step_by(size as usize) {
                let progress = (start - range.start) as f64 / len as f64;
                pieces.push((progress, start..range.end.min(start + size), reader));
            }
        }
        // Readers that go side by side are each about as far through their range.
        pieces.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.start.cmp(&b.1.start)));
        let mut readers: Vec<_> =
            group.iter().map(|_| Pieces { plan: self.0.clone(), remaining: VecDeque::with_capacity(1) }).collect();
        for (_, piece, reader) in pieces {
            readers[reader].remaining.push_back((self.0.lock().add(object, &piece), piece));
        }
        readers
    }
}

impl Plan {
    /// Returns the index of the request that will bring the piece.
    fn add(&mut self, object: &Arc<Object>, piece: &Range<u64>) -> usize {
        match self.requests.last_mut() {
            Some(last)
                if Arc::ptr_eq(&last.object, object)
                    && (last.range.start..last.range.end + MAX_GAP).contains(&piece.start)
                    && piece.end - last.range.start <= MAX_REQUEST =>
            {
                last.range.end = last.range.end.max(piece.end);
                last.pieces += 1;
            }
            _ => {
                let (object, range) = (object.clone(), piece.clone());
                self.requests.push(Request { object, range, pieces: 1, download: None, bytes: None });
            }
        }
        self.requests.len() - 1
    }

    fn start(&mut self, index: usize) {
        let request = &mut self.requests[index];
        if request.pieces > 0 && request.download.is_none() && request.bytes.is_none() {
            request.download = Some(request.object.start(request.range.clone()));
            self.in_flight += request.cost();
        }
    }

    /// The piece's request must have been started.
    fn take(&mut self, index: usize, piece: Range<u64>) -> Result<Bytes> {
        while self.next < self.requests.len() && self.in_flight < self.budget {
            self.start(self.next);
            self.next += 1;
        }
        let request = &mut self.requests[index];
        if let Some(download) = request.download.take() {
            self.in_flight -= request.cost();
            request.bytes = Some(request.object.finish(request.range.start, download)?);
        }
        request.object.ensure_intact()?;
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
            self.in_flight -= request.download.take().map_or(0, |_| request.cost());
        }
    }
}

impl Request {
    fn cost(&self) -> u64 {
        MIN_REQUEST_COST.max(self.range.end - self.range.start)
    }
}

impl Iterator for Pieces {
    type Item = Result<Bytes>;

    fn next(&mut self) -> Option<Result<Bytes>> {
        let mut plan = self.plan.lock();
        if self.remaining.front()?.0 >= plan.next {
            let own = if plan.in_flight < plan.budget { 1 } else { OWN_REQUESTS };
            self.remaining.iter().take(own).for_each(|(index, _)| plan.start(*index));
        }
        self.remaining.pop_front().map(|(index, piece)| plan.take(index, piece))
    }
}

impl Drop for Pieces {
    fn drop(&mut self) {
        self.remaining.iter().for_each(|(index, _)| self.plan.lock().release(*index));
    }
}
