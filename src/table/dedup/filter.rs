//! Two summaries of the incoming keys, which rule out stored rows early. Neither rules out a row that matches.

use std::cmp::Ordering;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use iceberg::spec::PrimitiveLiteral;

use crate::memory::MIB;
use crate::table::files::ColumnRange;

const MAX_FILTER_SIZE: u64 = 32 * MIB as u64;

/// A Bloom filter of hashes, which sets three bits of one word for each.
pub struct HashFilter(Vec<AtomicU64>);

impl HashFilter {
    pub fn new(keys: u64) -> Self {
        let words = (keys / 4).clamp(1, MAX_FILTER_SIZE / 8).next_power_of_two();
        Self((0..words).map(|_| AtomicU64::new(0)).collect())
    }

    #[inline]
    fn locate(&self, hash: u64) -> (&AtomicU64, u64) {
        let bits = 1 << (hash >> 58) | 1 << (hash >> 52 & 63) | 1 << (hash >> 46 & 63);
        (&self.0[hash as usize & (self.0.len() - 1)], bits)
    }

    #[inline]
    pub fn insert(&self, hash: u64) {
        let (word, bits) = self.locate(hash);
        word.fetch_or(bits, Relaxed);
    }

    #[inline]
    pub fn may_contain(&self, hash: u64) -> bool {
        let (word, bits) = self.locate(hash);
        word.load(Relaxed) & bits == bits
    }
}

/// The ranges in which one column of the incoming keys has values.
#[derive(Default)]
pub struct KeyRanges {
    has_nulls: bool,
    is_unbounded: bool,
    /// After `sort`, they are in order and apart.
    ranges: Vec<(PrimitiveLiteral, PrimitiveLiteral)>,
}

impl KeyRanges {
    pub fn add(&mut self, ColumnRange { may_have_nulls, may_have_values, bounds }: ColumnRange) {
        self.has_nulls |= may_have_nulls;
        // Bounds leave out NaN, so those of doubles prove nothing.
        match bounds.filter(|(least, _)| !matches!(least, PrimitiveLiteral::Double(_))) {
            Some(bounds) => self.ranges.push(bounds),
            None => self.is_unbounded |= may_have_values,
        }
    }

    pub fn sort(&mut self) {
        self.ranges.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
        self.ranges.dedup_by(|later, earlier| {
            let overlaps = later.0 <= earlier.1;
            if overlaps && later.1 > earlier.1 {
                earlier.1 = later.1.clone();
            }
            overlaps
        });
    }

    pub fn may_match(&self, stored: &ColumnRange) -> bool {
        let overlaps = |(least, greatest): &(PrimitiveLiteral, PrimitiveLiteral)| {
            // A bound from before another engine widened the column has another type, and does not compare.
            let is_comparable = |range: &(_, _)| std::mem::discriminant(&range.0) == std::mem::discriminant(least);
            let next = self.ranges.get(self.ranges.partition_point(|(_, end)| end < least));
            !self.ranges.first().is_none_or(is_comparable) || next.is_some_and(|(start, _)| start <= greatest)
        };
        (self.has_nulls && stored.may_have_nulls)
            || (stored.may_have_values && (self.is_unbounded || stored.bounds.as_ref().is_none_or(overlaps)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_matches_exactly_when_it_shares_a_value_with_an_incoming_one() {
        let mut rng = fastrand::Rng::with_seed(1);
        let column = |(least, greatest): (i64, i64)| ColumnRange {
            may_have_nulls: false,
            may_have_values: true,
            bounds: Some((PrimitiveLiteral::Long(least), PrimitiveLiteral::Long(greatest))),
        };
        for _ in 0..2000 {
            let mut range = || Some(rng.i64(-40..40)).map(|start| (start, start + rng.i64(0..4).pow(2))).unwrap();
            let (incoming, stored, mut ranges) = ([range(), range(), range(), range()], range(), KeyRanges::default());
            incoming.into_iter().for_each(|range| ranges.add(column(range)));
            ranges.sort();
            let shares =
                incoming.iter().any(|range| (range.0..=range.1).any(|value| (stored.0..=stored.1).contains(&value)));
            assert_eq!(ranges.may_match(&column(stored)), shares, "{incoming:?} {stored:?}");
        }
    }
}
