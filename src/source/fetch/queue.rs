//! Downloads a list of objects ahead of their reader, so that small files cost no round trip each.

use std::iter::once;
use std::sync::Arc;

use super::input::Content;
use super::object::Object;
use super::prefetch::{MAX_REQUEST, Pieces, Prefetcher};
use super::random_access::RandomAccess;
use super::unpack::{Access, Unpacker, Visit, drain};
use crate::error::Result;
use crate::memory::{KIB, MIB};
use crate::runtime::catch;
use crate::store::{PieceReader, replaced};

/// This much of a file's end holds the footer of most Parquet, ORC and zip files.
const TAIL: u64 = 128 * KIB as u64;

pub struct DownloadQueue {
    access: Access,
    /// Each with all its pieces, or with only its tail if it is read by range.
    objects: std::vec::IntoIter<(Arc<Object>, Pieces)>,
}

impl DownloadQueue {
    /// The bytes to download ahead when files are read to their end.
    pub const FULL_READ: usize = 40 * MIB;
    /// The bytes to download ahead when only the start of a file is looked at.
    pub const SAMPLE_READ: usize = 2 * MIB;

    pub fn new(objects: &[Arc<Object>], access: Access, ahead: usize) -> Self {
        let prefetcher = Prefetcher::new(ahead);
        let plan = |object: &Arc<Object>| {
            let size = object.entry.size;
            let range = if is_read_by_range(object, access) { size - TAIL..size } else { 0..size };
            (object.clone(), prefetcher.plan(object, &[range]).remove(0))
        };
        Self { access, objects: Vec::from_iter(objects.iter().map(plan)).into_iter() }
    }

    /// Visits each file in the next object: the object itself, or the members of an archive. Errors name the file.
    pub fn read_next(&mut self, visit: Visit) -> Result<()> {
        let Some((object, pieces)) = self.objects.next() else { return Ok(()) };
        let mut unpacker = Unpacker::new(&object, self.access, visit);
        let result = catch(|| read(&object, pieces, &mut unpacker, self.access));
        result.and_then(|()| object.ensure_intact()).map_err(|error| object.explain(unpacker.label(), error))
    }
}

fn is_read_by_range(object: &Object, access: Access) -> bool {
    object.entry.size > MAX_REQUEST && access.needs_ranges(&object.entry.key)
}

/// Unless the visitor stops early, the rest of the object is fetched too, since the checksum covers all of it.
fn read(object: &Arc<Object>, mut pieces: Pieces, unpacker: &mut Unpacker, access: Access) -> Result<()> {
    let first = pieces.next().ok_or_else(replaced)??;
    let file = if first.len() as u64 == object.entry.size {
        RandomAccess::Memory(first)
    } else if is_read_by_range(object, access) {
        RandomAccess::Remote { object: object.clone(), tail: first }
    } else {
        let mut reader = PieceReader::new(once(Ok(first)).chain(pieces));
        let flow = unpacker.unpack(Content::Stream(Box::new(&mut reader)))?;
        return if flow.is_continue() { drain(&mut reader) } else { Ok(()) };
    };
    let flow = unpacker.unpack(Content::RandomAccess(file.clone()))?;
    if flow.is_continue() { file.verify() } else { Ok(()) }
}
