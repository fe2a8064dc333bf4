//! A column chunk's dictionary, which all its pages share while they are encoded in parallel.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::values::split_strings;
use crate::bytes::window;

/// A page's place in its column chunk: the number of its chunk of rows, and its number in that.
pub type PageOrder = (usize, usize);

/// A value of up to seven bytes is its own key, with its length in the top byte. This marks a key that is a hash.
const HASHED: u64 = 0xff << 56;

pub struct Dictionary {
    /// The distinct values in plain encoding.
    pub plain: Vec<u8>,
    table: HashTable<Entry>,
    hasher: RandomState,
    size_limit: usize,
    /// The latest page that uses the dictionary. Readers expect no plain page before it.
    last_user: Option<PageOrder>,
    /// Whether pages after `last_user` are plain.
    closed: bool,
}

#[derive(Clone, Copy)]
struct Entry {
    key: u64,
    index: u32,
    /// Where the value lies in `plain`.
    offset: u32,
}

impl Dictionary {
    pub fn new(size_limit: usize) -> Self {
        Self {
            plain: Vec::new(),
            table: HashTable::new(),
            hasher: RandomState::default(),
            size_limit,
            last_user: None,
            closed: false,
        }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// The indices of a page's values, or `None` if the page is to be plain. It has `count` values, at least one,
    /// and about `expected` will come in all. `width` is `None` for strings.
    pub fn index(
        &mut self,
        page: PageOrder,
        plain: &[u8],
        width: Option<usize>,
        count: usize,
        expected: usize,
    ) -> Option<Vec<u32>> {
        if self.closed && Some(page) > self.last_user {
            return None;
        }
        let mut indices = Vec::with_capacity(count);
        let mut rest = plain;
        // The first page to come decides, from a sample of its values, whether the column has a dictionary at all.
        if self.last_user.is_none() {
            // The estimate comes from the first rows, and one huge row among them puts it below this page's own count.
            let expected = expected.max(count);
            let sample = count.min(4 * expected.isqrt());
            self.table.reserve(sample, |entry| self.hasher.hash_one(entry.key));
            rest = &plain[self.add(plain, width, sample, &mut indices)..];
            // Among n values of d distinct ones there are about n²/2d repeats. It pays if each comes four times.
            let wanted = (2 * sample * sample / expected).clamp(1, sample.div_ceil(3));
            if sample - self.len() < wanted {
                *self = Self { closed: true, ..Self::new(self.size_limit) };
                return None;
            }
        }
        self.add(rest, width, usize::MAX, &mut indices);
        self.last_user = self.last_user.max(Some(page));
        self.closed |= self.plain.len() >= self.size_limit;
        Some(indices)
    }

    /// Appends the indices of the first `most` values, and returns how many bytes those values took.
    fn add(&mut self, plain: &[u8], width: Option<usize>, most: usize, indices: &mut Vec<u32>) -> usize {
        // The ids of the sync and its generation never change, and neither do many columns of real tables.
        if let Some(width) =
            width.filter(|width| plain.len() > *width && plain[*width..] == plain[..plain.len() - width])
        {
            let count = most.min(plain.len() / width);
            self.add(&plain[..width], Some(width), 1, indices);
            indices.extend(std::iter::repeat_n(indices[indices.len() - 1], count - 1));
            return count * width;
        }
        let before = indices.len();
        match width {
            Some(4) => self.add_numbers(plain, most, indices, |bytes| u32::from_le_bytes(bytes).into()),
            Some(8) => self.add_numbers(plain, most, indices, u64::from_le_bytes),
            Some(width) => indices.extend(plain.chunks_exact(width).take(most).map(|value| self.index_of_long(value))),
            None => return self.add_strings(plain, most, indices),
        }
        (indices.len() - before) * width.unwrap_or_default()
    }

    #[inline(never)]
    fn add_numbers<const N: usize>(
        &mut self,
        plain: &[u8],
        most: usize,
        indices: &mut Vec<u32>,
        key: impl Fn([u8; N]) -> u64,
    ) {
        let values = plain.as_chunks().0.iter().take(most);
        indices.extend(values.map(|value| self.index_of(key(*value), value, |_, _| true)));
    }

    #[inline(never)]
    fn add_strings(&mut self, plain: &[u8], most: usize, indices: &mut Vec<u32>) -> usize {
        let mut taken = 0;
        for (onwards, len) in split_strings(plain).take(most) {
            let value = &onwards[..len];
            indices.push(match len.wrapping_sub(4) {
                short @ ..8 => {
                    let key = u64::from_le_bytes(window(onwards, 4)) & ((1 << (8 * short)) - 1) | (short as u64) << 56;
                    self.index_of(key, value, |_, _| true)
                }
                _ => self.index_of_long(value),
            });
            taken += len;
        }
        taken
    }

    #[inline(always)]
    fn index_of_long(&mut self, value: &[u8]) -> u32 {
        self.index_of(self.hasher.hash_one(value) | HASHED, value, |known, offset| known[offset..].starts_with(value))
    }

    /// `is_at` tells whether the value lies at an offset in the known ones, where its key does not settle that.
    #[inline(always)]
    fn index_of(&mut self, key: u64, value: &[u8], is_at: impl Fn(&[u8], usize) -> bool) -> u32 {
        let is_same = |entry: &Entry| entry.key == key && is_at(&self.plain, entry.offset as usize);
        match self.table.find(self.hasher.hash_one(key), is_same) {
            Some(entry) => entry.index,
            None => self.insert(key, value),
        }
    }

    #[inline(never)]
    fn insert(&mut self, key: u64, value: &[u8]) -> u32 {
        let entry = Entry { key, index: self.table.len() as u32, offset: self.plain.len() as u32 };
        self.table.insert_unique(self.hasher.hash_one(key), entry, |entry| self.hasher.hash_one(entry.key));
        self.plain.extend_from_slice(value);
        entry.index
    }
}
