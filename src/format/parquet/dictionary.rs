//! A column chunk's dictionary, which all its pages share while they are encoded in parallel.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::json::window;

/// A page's place in its column chunk.
pub type PageOrder = (usize, usize);

/// Marks a key as the hash of a string that is too long to be its own key.
const HASHED: u64 = 0xff << 56;

pub struct Dictionary {
    /// The distinct values in plain encoding.
    pub plain: Vec<u8>,
    table: HashTable<Entry>,
    hasher: RandomState,
    size_limit: usize,
    /// The latest page that uses the dictionary. Readers expect no plain page before it.
    last_user: Option<PageOrder>,
    closed: bool,
}

#[derive(Clone, Copy)]
struct Entry {
    key: u64,
    index: u32,
    offset: u32,
}

/// The values in plain encoding, each with the bytes that follow it. `width` is `None` for strings.
#[inline(always)]
pub fn split_plain(mut plain: &[u8], width: Option<usize>) -> impl Iterator<Item = (&[u8], usize)> {
    std::iter::from_fn(move || {
        let len = match width {
            Some(width) => width,
            None => 4 + u32::from_le_bytes(*plain.first_chunk()?) as usize,
        };
        let onwards = plain;
        plain = plain.get(len..)?;
        Some((onwards, len))
    })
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

    /// The indices of a page's values, or `None` if the page is to be plain. `expected` values will come in all.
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
        if self.last_user.is_none() {
            let sample = count.min(4 * expected.isqrt());
            self.table.reserve(sample, |entry| self.hasher.hash_one(entry.key));
            rest = &plain[self.add(plain, width, sample, &mut indices)..];
            // Among n values of d distinct ones there are about n²/2d repeats. It pays if each comes four times.
            let wanted = (2 * sample * sample / expected.max(1)).clamp(1, sample.div_ceil(3));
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

    /// Returns how many bytes the values took.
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
        match width {
            Some(4) => self.add_values(plain, Some(4), most, indices),
            Some(_) => self.add_values(plain, Some(8), most, indices),
            None => self.add_values(plain, None, most, indices),
        }
    }

    #[inline(always)]
    fn add_values(&mut self, plain: &[u8], width: Option<usize>, most: usize, indices: &mut Vec<u32>) -> usize {
        let mut taken = 0;
        for (onwards, len) in split_plain(plain, width).take(most) {
            let value = &onwards[..len];
            let key = match (width, len.wrapping_sub(4)) {
                (Some(4), _) => u32::from_le_bytes(window(value, 0)).into(),
                (Some(_), _) => u64::from_le_bytes(window(value, 0)),
                (None, short @ ..8) => {
                    u64::from_le_bytes(window(onwards, 4)) & ((1 << (8 * short)) - 1) | (short as u64) << 56
                }
                (None, _) => self.hasher.hash_one(value) | HASHED,
            };
            let is_same = |entry: &Entry| {
                entry.key == key
                    && (width.is_some() || key < HASHED || self.plain[entry.offset as usize..].starts_with(value))
            };
            let hash = self.hasher.hash_one(key);
            indices.push(match self.table.find(hash, is_same) {
                Some(entry) => entry.index,
                None => {
                    let entry = Entry { key, index: self.table.len() as u32, offset: self.plain.len() as u32 };
                    self.table.insert_unique(hash, entry, |entry| self.hasher.hash_one(entry.key));
                    self.plain.extend_from_slice(value);
                    entry.index
                }
            });
            taken += len;
        }
        taken
    }
}
