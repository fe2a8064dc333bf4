//! Puts the members of an object into the plan's order, when the record had them in another.

use super::encode::{RowEncoder, RowPosition};
use super::plan::Object;
use crate::bytes::append_prefix;

/// Members that came one after the other, in the plan's order, and where they were written.
#[derive(Clone, Copy)]
pub struct Run {
    pub member: u32,
    pub next_member: u32,
    /// The number of the row's notes after it.
    pub notes_end: u32,
    pub start: usize,
    pub end: usize,
}

#[derive(Default)]
pub struct Reorderer {
    /// A bit for each member at which a run starts. All are clear between calls.
    starts: Vec<u64>,
    /// By member: the last run that starts there.
    run_at: Vec<usize>,
    unordered: Vec<u8>,
}

impl Reorderer {
    /// Rewrites all that `row` has after `from`, which is these runs.
    ///
    /// Returns the member after the last one written, and whether a key was repeated. A repeated key's last value
    /// counts, but only if each run is a single member.
    #[inline(never)]
    pub fn rewrite(&mut self, object: &Object, runs: &[Run], from: RowPosition, row: &mut RowEncoder) -> (usize, bool) {
        let words = object.members.len().div_ceil(64);
        if self.starts.len() < words {
            self.starts.resize(words, 0);
            self.run_at.resize(words * 64, 0);
        }
        for (index, Run { member, .. }) in runs.iter().enumerate() {
            self.starts[*member as usize / 64] |= 1 << (member % 64);
            self.run_at[*member as usize] = index;
        }
        self.unordered.clear();
        if from.bytes == 0 {
            std::mem::swap(&mut row.columns, &mut self.unordered);
        } else {
            self.unordered.extend_from_slice(&row.columns[from.bytes..]);
            row.columns.truncate(from.bytes);
        }
        // Slack for copies of a fixed size.
        self.unordered.extend_from_slice(&[0; 32]);
        let (notes_end, mut next, mut disjoint_runs) = (row.notes.len(), 0, 0);
        for (word, bits) in self.starts[..words].iter_mut().enumerate() {
            let mut bits = std::mem::take(bits);
            while bits != 0 {
                let member = word * 64 + bits.trailing_zeros() as usize;
                bits &= bits - 1;
                disjoint_runs += usize::from(member >= next);
                if member > next {
                    object.write_absent(next, member, &mut row.columns);
                }
                let index = self.run_at[member];
                let run = runs[index];
                append_prefix(&mut row.columns, &self.unordered[run.start - from.bytes..], run.end - run.start);
                if notes_end > from.notes {
                    let first = runs[..index].last().map_or(from.notes, |before| before.notes_end as usize);
                    row.notes.extend_from_within(first..run.notes_end as usize);
                }
                next = run.next_member as usize;
            }
        }
        if notes_end > from.notes {
            row.notes.drain(from.notes..notes_end);
        }
        (next, disjoint_runs < runs.len())
    }
}
