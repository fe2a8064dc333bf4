//! What a run counts for its closing warnings.

use hashbrown::{HashMap, HashSet};

/// KeyTemplate can be data, such as ids, and then there is no end to them.
const MAX_UNDECLARED_KEYS: usize = 4096;

/// What could not be stored as it came, by stream and field.
#[derive(Default)]
pub struct WarningCounts {
    pub invalid: HashMap<(usize, u32), u64>,
    pub undeclared: HashMap<(usize, u32), HashSet<Box<[u8]>>>,
    undeclared_count: usize,
    pub unknown_messages: u64,
}

impl WarningCounts {
    pub fn note_undeclared(&mut self, place: (usize, u32), key: &[u8]) {
        let (keys, key) = (self.undeclared.entry(place).or_default(), &key[..key.len().min(100)]);
        if !keys.contains(key) && (self.undeclared_count < MAX_UNDECLARED_KEYS || keys.is_empty()) {
            keys.insert(key.into());
            self.undeclared_count += 1;
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.unknown_messages += other.unknown_messages;
        for (field, count) in other.invalid {
            *self.invalid.entry(field).or_default() += count;
        }
        for (place, keys) in other.undeclared {
            keys.iter().for_each(|key| self.note_undeclared(place, key));
        }
    }
}
