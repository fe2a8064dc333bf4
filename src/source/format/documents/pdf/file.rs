//! Opens a PDF, and finds its pages and other objects.

use std::cell::Cell;

use hashbrown::HashSet;
use lopdf::{DecompressError, Dictionary, Document, LoadOptions, Object, ObjectId, Stream};

use crate::error::{Error, Result};
use crate::memory::MIB;
use crate::source::fetch::{RandomAccess, over_limit};
use crate::source::format::documents::office::has_password;
use crate::source::format::interface::is_not;
use crate::source::record::{JOB_MEMORY, MemoryLimit};

const MAX_FILE: usize = 128 * MIB;
/// What a page's content, a font or any other stream may unpack to.
pub const MAX_STREAM: usize = 64 * MIB;
/// What the streams that hold a file's objects may unpack to together.
const MAX_OBJECT_STREAMS: usize = 16 * MIB;
/// An empty stream takes no more than this when it is compressed.
const MAX_PACKED_NOTHING: usize = 32;
const MAX_ANCESTORS: usize = 256;

pub const SPLIT: &str = "Split the file";

thread_local! {
    /// What is left of the limit on object streams, or `None` once it is passed. The library's filter cannot hold state.
    static OBJECT_STREAM_ROOM: Cell<Option<usize>> = const { Cell::new(None) };
}

pub fn is_pdf(start: &[u8]) -> bool {
    memchr::memmem::find(start, b"%PDF-").is_some()
}

pub fn open(file: &RandomAccess, limit: MemoryLimit) -> Result<Document> {
    if file.size() > MAX_FILE as u64 {
        return Err(over_limit("it", MAX_FILE, SPLIT));
    }
    let bytes = file.read(0..file.size())?;
    if !is_pdf(&bytes) {
        return Err(damaged("it has no PDF header"));
    }
    let load = |force_reconstruct| {
        // Parsed objects take some twenty times their size as text.
        let room = if limit == MemoryLimit::Full { MAX_OBJECT_STREAMS } else { JOB_MEMORY / 4 };
        OBJECT_STREAM_ROOM.set(Some(room));
        let options = LoadOptions::with_max_decompressed_size(limit.cap(MAX_STREAM));
        let options = LoadOptions { filter: Some(count_object_streams), force_reconstruct, ..options };
        let document = Document::load_mem_with_options(&bytes, options).map_err(explain);
        OBJECT_STREAM_ROOM.get().ok_or_else(|| over_limit("the text of its object streams", room, SPLIT)).and(document)
    };
    let document = load(false)?;
    // One that opens with the empty password has been decrypted by now.
    if document.trailer.has(b"Encrypt") {
        return Err(has_password());
    }
    // Under a filter, the library leaves it to its caller to repair a table of objects that leads to no pages.
    if pages(&document).is_ok() {
        return Ok(document);
    }
    drop(document);
    load(true)
}

/// The library's filter, which sees each object stream before the library unpacks it, and then each object in it.
fn count_object_streams(id: ObjectId, object: &mut Object) -> Option<(ObjectId, Object)> {
    let room = OBJECT_STREAM_ROOM.get()?;
    let Object::Stream(stream) = object else { return Some((id, object.clone())) };
    if stream.dict.has_type(b"ObjStm") {
        let size = match stream.get_plain_content_with_limit(room) {
            Err(lopdf::Error::Decompress(DecompressError::MemoryLimitExceeded { .. })) => usize::MAX,
            content => content.map_or(0, |content| content.len()),
        };
        OBJECT_STREAM_ROOM.set(room.checked_sub(size));
    }
    // The library uses the result only for objects inside an object stream, and those are never streams.
    OBJECT_STREAM_ROOM.get().map(|_| (id, Object::Null))
}

/// The library passes over pages that it cannot load, so their number is checked.
pub fn pages(document: &Document) -> Result<Vec<ObjectId>> {
    let root = document.catalog().ok().and_then(|catalog| document.dictionary(catalog, b"Pages"));
    let root = root.ok_or_else(|| damaged("its list of pages is missing"))?;
    let (mut pages, mut seen) = (Vec::new(), HashSet::new());
    document.page_iter().filter(|page| seen.insert(*page)).for_each(|page| pages.push(page));
    match root.get(b"Count").ok().and_then(|count| document.number(count)) {
        Some(count) if count > pages.len() as f64 => Err(damaged("some of its pages are missing")),
        _ => Ok(pages),
    }
}

pub fn resources<'a>(document: &'a Document, page: &'a Dictionary) -> Option<&'a Dictionary> {
    let ancestors = std::iter::successors(Some(page), |node| document.dictionary(node, b"Parent"));
    ancestors.take(MAX_ANCESTORS).find_map(|node| document.dictionary(node, b"Resources"))
}

/// The library gives nothing, and no error, for a stream that it cannot inflate.
pub fn unpack(stream: &Stream, limit: usize) -> Result<Vec<u8>> {
    let content = stream.get_plain_content_with_limit(limit).map_err(explain)?;
    let is_lost = content.is_empty() && stream.content.len() > MAX_PACKED_NOTHING;
    if is_lost { Err(damaged("a stream in it cannot be unpacked")) } else { Ok(content) }
}

pub fn damaged(why: &str) -> Error {
    is_not("a valid PDF", why)
}

/// The library's own messages can quote the file.
pub fn explain(error: lopdf::Error) -> Error {
    match error {
        lopdf::Error::Decompress(DecompressError::MemoryLimitExceeded { .. }) => {
            over_limit("an unpacked page, font or stream", MAX_STREAM, SPLIT)
        }
        lopdf::Error::Decryption(_) | lopdf::Error::InvalidPassword => has_password(),
        _ => damaged("it is cut short or damaged"),
    }
}

/// Look-ups that follow references, and take an object of the wrong type for a missing one.
pub trait Objects {
    fn resolve<'a>(&'a self, object: &'a Object) -> Option<&'a Object>;

    fn field<'a>(&'a self, within: &'a Dictionary, key: &[u8]) -> Option<&'a Object> {
        self.resolve(within.get(key).ok()?)
    }

    fn dictionary<'a>(&'a self, within: &'a Dictionary, key: &[u8]) -> Option<&'a Dictionary> {
        self.field(within, key)?.as_dict().ok()
    }

    fn array<'a>(&'a self, within: &'a Dictionary, key: &[u8]) -> &'a [Object] {
        self.field(within, key).and_then(|field| field.as_array().ok()).map_or(&[], Vec::as_slice)
    }

    fn name<'a>(&'a self, within: &'a Dictionary, key: &[u8]) -> Option<&'a [u8]> {
        self.field(within, key)?.as_name().ok()
    }

    fn number(&self, object: &Object) -> Option<f64> {
        self.resolve(object)?.as_float().ok().map(f64::from)
    }

    fn numbers<const N: usize>(&self, objects: &[Object]) -> Option<[f64; N]> {
        let mut numbers = [0.0; N];
        for (number, object) in numbers.iter_mut().zip(objects.last_chunk::<N>()?) {
            *number = self.number(object)?;
        }
        Some(numbers)
    }
}

impl Objects for Document {
    fn resolve<'a>(&'a self, object: &'a Object) -> Option<&'a Object> {
        self.dereference(object).ok().map(|(_, object)| object)
    }
}
