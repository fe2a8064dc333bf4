//! Skims a footer, which is in Thrift's compact protocol, for the two things that the library cannot be given.
//!
//! - It reads the schema by recursion, so a deep one would overflow the stack and end the process.
//! - It refuses Dremio's files, which have a list where the format has since put `bloom_filter_length`.

use std::io;

use bytes::Bytes;

use super::error::damaged;
use crate::error::{Error, Result};
use crate::source::format::typed::scalar::{MAX_DEPTH, too_deep};
use crate::source::format::typed::wire::{self, malformed};

const MAX_FIELDS: usize = 50_000;
/// A sound footer nests its structs and lists less than half as deep.
const MAX_NESTING: usize = 32;

const LIST: u8 = 9;
const STRUCT: u8 = 12;
/// Field ids from the footer's root: `schema.num_children`, and `row_groups.columns.meta_data.bloom_filter_length`.
const NUM_CHILDREN: [i64; 2] = [2, 5];
const BLOOM_FILTER_LENGTH: [i64; 4] = [4, 1, 3, 15];

struct Skimmer<'a> {
    rest: &'a [u8],
    /// The ids of the fields that are open.
    path: Vec<i64>,
    /// For each element of the schema, which is a tree in preorder.
    child_counts: Vec<usize>,
    /// For each of Dremio's lists, the bytes from its field's header to the footer's end.
    foreign_fields: Vec<usize>,
}

/// Returns the footer as the library is to get it.
pub fn precheck(footer: Bytes) -> Result<Vec<u8>> {
    let mut skimmer = Skimmer { rest: &footer, path: Vec::new(), child_counts: Vec::new(), foreign_fields: Vec::new() };
    skimmer.value(STRUCT, 0).map_err(|_| damaged("its footer is malformed"))?;
    let Skimmer { child_counts, foreign_fields, .. } = skimmer;
    check_schema(&child_counts)?;
    let (len, mut footer) = (footer.len(), Vec::from(footer));
    // A header's high bits are the step from the field before. The largest step gives an id that the library skips.
    foreign_fields.into_iter().for_each(|from_end| footer[len - from_end] |= 0xf0);
    Ok(footer)
}

fn check_schema(child_counts: &[usize]) -> Result<()> {
    if child_counts.len() > MAX_FIELDS {
        return Err(Error::config(format!("it has over {MAX_FIELDS} fields, which is the limit. Split its columns.")));
    }
    // For each open group, the children that are still to come.
    let mut unseen = vec![1];
    for count in child_counts {
        *unseen.last_mut().ok_or_else(|| damaged("its schema has two roots"))? -= 1;
        unseen.push(*count);
        if unseen.len() > MAX_DEPTH + 2 {
            return Err(too_deep());
        }
        while unseen.pop_if(|count| *count == 0).is_some() {}
    }
    if unseen.is_empty() { Ok(()) } else { Err(damaged("its schema is incomplete")) }
}

impl Skimmer<'_> {
    /// Reads past a value of this Thrift type. Parquet uses no sets, maps or UUIDs.
    fn value(&mut self, ty: u8, nesting: usize) -> io::Result<()> {
        let len = match ty {
            _ if nesting > MAX_NESTING => return Err(malformed()),
            1 | 2 => 0,
            3 => 1,
            4..=6 => return wire::unsigned(&mut self.rest).map(drop),
            7 => 8,
            8 => wire::unsigned(&mut self.rest)? as usize,
            LIST => return self.items(nesting + 1),
            STRUCT => return self.fields(nesting + 1),
            _ => return Err(malformed()),
        };
        wire::take(&mut self.rest, len).map(drop)
    }

    fn items(&mut self, nesting: usize) -> io::Result<()> {
        let header = wire::byte(&mut self.rest)?;
        let count = if header >> 4 == 15 { wire::unsigned(&mut self.rest)? } else { u64::from(header >> 4) };
        // In a list, a boolean takes a byte.
        (0..count).try_for_each(|_| self.value((header & 15).max(3), nesting))
    }

    fn fields(&mut self, nesting: usize) -> io::Result<()> {
        let (mut id, mut children) = (0i64, 0);
        while let header @ 1.. = wire::byte(&mut self.rest)? {
            let (step, ty) = (header >> 4, header & 15);
            id = if step == 0 { wire::signed(&mut self.rest)? } else { id.saturating_add(step.into()) };
            self.path.push(id);
            if self.path == NUM_CHILDREN {
                children = wire::size(&mut self.rest)?;
            } else {
                if ty == LIST && step > 0 && self.path == BLOOM_FILTER_LENGTH {
                    self.foreign_fields.push(self.rest.len() + 1);
                }
                self.value(ty, nesting)?;
            }
            self.path.pop();
        }
        if self.path == NUM_CHILDREN[..1] && self.child_counts.len() <= MAX_FIELDS {
            self.child_counts.push(children);
        }
        Ok(())
    }
}
