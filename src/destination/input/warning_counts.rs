//! What a run counts for its closing warnings.

use hashbrown::{HashMap, HashSet};

use crate::format::{Loss, Note, NoteKind};

/// Keys can be data, such as ids, and then there is no end to them.
const MAX_UNDECLARED_KEYS: usize = 4096;

/// A stream, and the field of a nested object in it, or `None` for the record itself.
type ObjectPlace = (usize, Option<u32>);

/// What could not be stored as it came.
#[derive(Default)]
pub struct WarningCounts {
    /// By stream.
    pub values: HashMap<(usize, Problem), u64>,
    pub undeclared: HashMap<ObjectPlace, HashSet<Box<[u8]>>>,
    undeclared_count: usize,
    pub unknown_messages: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Problem {
    Invalid {
        field: u32,
    },
    Truncated {
        field: u32,
        loss: Loss,
    },
    /// `place` is that of the variable among the path's `${FIELD}`s.
    PartitionNotADate {
        place: usize,
    },
}

impl WarningCounts {
    pub fn count(&mut self, stream: usize, problem: Problem) {
        *self.values.entry((stream, problem)).or_default() += 1;
    }

    pub fn count_note(&mut self, stream: usize, &Note { kind, field, ref key, .. }: &Note) {
        match kind {
            NoteKind::Nulled(_) => self.count(stream, Problem::Invalid { field }),
            NoteKind::Truncated(loss) => self.count(stream, Problem::Truncated { field, loss }),
            NoteKind::Undeclared => self.note_undeclared((stream, Some(field)), key),
        }
    }

    pub fn note_undeclared(&mut self, place: ObjectPlace, key: &[u8]) {
        let (keys, key) = (self.undeclared.entry(place).or_default(), &key[..key.len().min(100)]);
        if !keys.contains(key) && (self.undeclared_count < MAX_UNDECLARED_KEYS || keys.is_empty()) {
            keys.insert(key.into());
            self.undeclared_count += 1;
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.unknown_messages += other.unknown_messages;
        for (problem, count) in other.values {
            *self.values.entry(problem).or_default() += count;
        }
        for (place, keys) in other.undeclared {
            keys.iter().for_each(|key| self.note_undeclared(place, key));
        }
    }
}
