//! Entries by the hash of their key, in memory up to a budget and on disk past it.

use std::fs::File;
use std::hash::BuildHasher;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::quality::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry as Slot;
use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::memory::temporary_file;

/// With about this many keys, a bucket's hash table stays in a core's cache.
const ROWS_PER_BUCKET: u64 = 8192;
const MAX_BUCKETS: u64 = 2048;
/// An entry starts with four `u32`: the lengths of its key and rank, and then its file and position.
const HEADER: usize = 16;

/// A row's place: the number of its file, and its position there.
pub type Place = (u32, u32);

pub struct Buckets {
    pub hasher: RandomState,
    buckets: Vec<Mutex<Bucket>>,
    most_held: usize,
    file: OnceLock<std::io::Result<File>>,
    file_size: AtomicU64,
}

#[derive(Default)]
struct Bucket {
    held: Vec<u8>,
    spilled: Vec<Range<u64>>,
}

/// Gathers one thread's entries, so that a bucket is locked once for many.
pub struct Outbox(Vec<Vec<u8>>);

#[derive(Clone, Copy)]
struct Entry<'a>(&'a [u8]);

/// The row that has won a key so far.
pub struct Winner {
    pub place: Place,
    /// The last byte of its rank.
    pub last_byte: u8,
}

impl Outbox {
    /// Of two entries with one key, that with the greater rank wins. The rank is given in parts.
    #[inline]
    pub fn push(&mut self, hash: u64, key: &[u8], rank: &[&[u8]], (file, position): Place) {
        let (count, rank_len) = (self.0.len(), rank.iter().map(|part| part.len()).sum::<usize>());
        let out = &mut self.0[(hash >> 32) as usize & (count - 1)];
        out.extend_from_slice([key.len() as u32, rank_len as u32, file, position].map(u32::to_le_bytes).as_flattened());
        out.extend_from_slice(key);
        rank.iter().for_each(|part| out.extend_from_slice(part));
    }
}

impl<'a> Entry<'a> {
    #[inline]
    fn first_of(bytes: &'a [u8]) -> Self {
        let open = Self(bytes);
        Self(&bytes[..HEADER + open.number(0) as usize + open.number(1) as usize])
    }

    #[inline]
    fn number(self, index: usize) -> u32 {
        u32::from_le_bytes(self.0.as_chunks().0[index])
    }

    #[inline]
    fn key_and_rank(self) -> (&'a [u8], &'a [u8]) {
        self.0[HEADER..].split_at(self.number(0) as usize)
    }

    fn place(self) -> Place {
        (self.number(2), self.number(3))
    }
}

impl Buckets {
    pub fn new(expected_rows: u64, budget: usize) -> Self {
        let count = (expected_rows / ROWS_PER_BUCKET).clamp(1, MAX_BUCKETS).next_power_of_two() as usize;
        Self {
            hasher: RandomState::default(),
            buckets: std::iter::repeat_with(Mutex::default).take(count).collect(),
            most_held: budget / count,
            file: OnceLock::new(),
            file_size: AtomicU64::new(0),
        }
    }

    pub fn count(&self) -> usize {
        self.buckets.len()
    }

    pub fn outbox(&self) -> Outbox {
        Outbox(vec![Vec::new(); self.count()])
    }

    /// Empties the outbox.
    pub fn take_from(&self, outbox: &mut Outbox) -> Result<()> {
        for (bucket, entries) in self.buckets.iter().zip(&mut outbox.0).filter(|(_, entries)| !entries.is_empty()) {
            let Bucket { held, spilled } = &mut *bucket.lock();
            if held.len() + entries.len() > self.most_held && !held.is_empty() {
                let start = self.file_size.fetch_add(held.len() as u64, Relaxed);
                self.file()?.write_all_at(held, start).map_err(|error| no_room(&error))?;
                spilled.push(start..start + held.len() as u64);
                held.clear();
            }
            // Memory that is reserved costs nothing until it is used, and growing would copy.
            held.reserve_exact(self.most_held.saturating_sub(held.len()).max(entries.len()));
            held.append(entries);
        }
        Ok(())
    }

    fn file(&self) -> Result<&File> {
        self.file.get_or_init(temporary_file).as_ref().map_err(no_room)
    }

    /// Empties one bucket. `lose` gets the beaten rows a few at a time, and `win` each key's winner. Memory grows only
    /// with the number of distinct keys.
    pub fn settle(
        &self,
        bucket: usize,
        mut lose: impl FnMut(&mut Vec<Place>),
        mut win: impl FnMut(Winner),
    ) -> Result<()> {
        let Bucket { held, spilled } = std::mem::take(&mut *self.buckets[bucket].lock());
        let (mut winners, mut losers) = (Winners::new(&self.hasher, held.len()), Vec::new());
        let mut chunk = Vec::new();
        for range in spilled {
            chunk.resize((range.end - range.start) as usize, 0);
            self.file()?.read_exact_at(&mut chunk, range.start).map_err(|error| no_room(&error))?;
            winners.challenge(&chunk, &mut losers);
            lose(&mut losers);
        }
        winners.challenge(&held, &mut losers);
        lose(&mut losers);
        for entry in winners.table.iter().map(|seat| Entry::first_of(&winners.entries[seat.start..])) {
            win(Winner { place: entry.place(), last_byte: entry.0[entry.0.len() - 1] });
        }
        Ok(())
    }
}

struct Winners<'a> {
    hasher: &'a RandomState,
    entries: Vec<u8>,
    /// Where each key's winner lies in `entries`, with the room that it has there.
    table: HashTable<Range<usize>>,
}

impl<'a> Winners<'a> {
    fn new(hasher: &'a RandomState, expected_bytes: usize) -> Self {
        Self {
            hasher,
            entries: Vec::with_capacity(expected_bytes),
            table: HashTable::with_capacity(expected_bytes / 64),
        }
    }

    fn challenge(&mut self, mut challengers: &[u8], losers: &mut Vec<Place>) {
        let Self { hasher, entries, table } = self;
        while !challengers.is_empty() {
            let entry = Entry::first_of(challengers);
            challengers = &challengers[entry.0.len()..];
            let (key, rank) = entry.key_and_rank();
            let key_at = |seat: &Range<usize>| Entry(&entries[seat.start..]).key_and_rank().0;
            let new_seat = entries.len()..entries.len() + entry.0.len();
            match table.entry(hasher.hash_one(key), |seat| key_at(seat) == key, |seat| hasher.hash_one(key_at(seat))) {
                Slot::Vacant(slot) => drop(slot.insert(new_seat)),
                Slot::Occupied(mut slot) => {
                    let holder = Entry::first_of(&entries[slot.get().start..]);
                    if (rank, entry.place()) < (holder.key_and_rank().1, holder.place()) {
                        losers.push(entry.place());
                        continue;
                    }
                    losers.push(holder.place());
                    if let Some(room) = entries[slot.get().clone()].get_mut(..entry.0.len()) {
                        room.copy_from_slice(entry.0);
                        continue;
                    }
                    *slot.get_mut() = new_seat;
                }
            }
            entries.extend_from_slice(entry.0);
        }
    }
}

fn no_room(error: &std::io::Error) -> Error {
    Error::system(format!(
        "Cannot keep this sync's keys in the temporary folder: {error}. Give it about 100 bytes for each record, or lower \
         `checkpoint_interval_seconds`."
    ))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn each_key_keeps_its_greatest_rank_whatever_spills() {
        for seed in 0..40 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (rows, keys) = (rng.u32(1..3000), rng.u32(1..2000));
            let buckets = Buckets::new(rng.u64(..100_000), rng.usize(..100_000));
            let (mut outbox, mut best) = (buckets.outbox(), BTreeMap::new());
            for row in 0..rows {
                let key = rng.u32(..keys).pow(2).to_string().into_bytes();
                let rank: Vec<_> = (0..rng.usize(1..9)).map(|_| rng.u8(..3)).collect();
                outbox.push(buckets.hasher.hash_one(&*key), &key, &[&rank], (0, row));
                let known = best.entry(key).or_insert((rank.clone(), row));
                *known = known.clone().max((rank, row));
                if rng.u8(..50) == 0 || row + 1 == rows {
                    buckets.take_from(&mut outbox).unwrap();
                }
            }
            let (mut lost, mut won) = (Vec::new(), Vec::new());
            for bucket in 0..buckets.count() {
                buckets.settle(bucket, |losers| lost.append(losers), |winner| won.push(winner.place.1)).unwrap();
            }
            let mut expected: Vec<_> = best.into_values().map(|(_, row)| row).collect();
            expected.sort_unstable();
            won.sort_unstable();
            assert_eq!(won, expected, "seed {seed}");
            won.extend(lost.iter().map(|(_, row)| row));
            won.sort_unstable();
            assert!(won.into_iter().eq(0..rows), "seed {seed}");
        }
    }
}
