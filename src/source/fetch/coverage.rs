//! Takes the checksum of an object whose ranges arrive in any order.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::store::{Checksum, Checksummer};

/// A reader that leaves more holes than this will not read the whole object, so its ranges are no longer followed.
const MAX_RUNS: usize = 20_000;

#[derive(Default)]
pub struct Coverage {
    /// Runs of adjacent bytes that have arrived, by their offset. No two overlap.
    runs: BTreeMap<u64, Checksummer>,
    covered: u64,
}

impl Coverage {
    /// Bytes that have arrived before are ignored.
    pub fn add(&mut self, mut offset: u64, mut bytes: &[u8]) {
        while !bytes.is_empty() && self.runs.len() < MAX_RUNS {
            let next_run = self.runs.range(offset + 1..).next().map_or(u64::MAX, |(start, _)| *start);
            let (before_next, rest) = bytes.split_at((next_run - offset).min(bytes.len() as u64) as usize);
            let previous = self.runs.range(..=offset).next_back().map(|(start, run)| *start..start + run.finish().size);
            let run = previous.filter(|run| run.end >= offset).unwrap_or(offset..offset);
            let new = before_next.get((run.end - offset) as usize..).unwrap_or_default();
            self.runs.entry(run.start).or_default().update(new);
            self.covered += new.len() as u64;
            (offset, bytes) = (offset + before_next.len() as u64, rest);
        }
    }

    /// The ranges of an object of this size that have not arrived.
    pub fn gaps(&self, size: u64) -> Vec<Range<u64>> {
        let ends = self.runs.iter().map(|(start, run)| start + run.finish().size);
        let gaps = std::iter::once(0).chain(ends).zip(self.runs.keys().copied().chain([size]));
        gaps.map(|(start, end)| start..end).filter(|gap| !gap.is_empty()).collect()
    }

    /// The checksum of an object of this size, once all of it has arrived.
    pub fn checksum(&self, size: u64) -> Option<Checksum> {
        (self.covered == size).then(|| Checksum::concat(self.runs.values().map(Checksummer::finish)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_ranges_in_any_order_give_the_checksum_of_the_whole() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let bytes: Vec<u8> = (0..rng.usize(1..400)).map(|_| rng.u8(..)).collect();
            let (mut coverage, mut whole, size) = (Coverage::default(), Checksummer::default(), bytes.len() as u64);
            for _ in 0..rng.usize(..12) {
                let start = rng.usize(..bytes.len());
                coverage.add(start as u64, &bytes[start..bytes.len().min(start + rng.usize(..80))]);
            }
            for gap in coverage.gaps(size) {
                assert_eq!(coverage.checksum(size), None, "seed {seed}");
                coverage.add(gap.start, &bytes[gap.start as usize..gap.end as usize]);
            }
            whole.update(&bytes);
            assert_eq!(coverage.checksum(size), Some(whole.finish()), "seed {seed}");
        }
    }
}
