//! Hands a chunk's pages to the library. Its own reader of pages takes their sizes on trust, and holds any size.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::ParquetError;
use parquet::schema::types::ColumnDescPtr;

use super::codec::Codec;
use super::cut::{Cutter, Dictionary};
use super::footer::Chunk;
use super::header::{Header, Kind};
use super::runs::read_deltas;
use super::{damaged, too_large};
use crate::error::{Error, Result};
use crate::memory::{KIB, MIB};
use crate::source::format::arrow::VALUE_SIZE;
use crate::source::format::wire::{self, malformed};
use crate::source::object::Part;

/// For a page that cannot be cut.
const MAX_PAGE: usize = 64 * MIB;
/// For the page and the dictionary that each column has at hand.
const MAX_AT_HAND: usize = 144 * MIB;
/// For the pages that one batch reads from their start to their end.
const MAX_PASSED: usize = 32 * MIB;
/// A larger dictionary of byte arrays goes to a temporary file.
const MAX_DICTIONARY: usize = 16 * MIB;
/// The columns share this for the pages that they take whole.
const WHOLE_PAGES: usize = 64 * MIB;
/// Most writers end a page soon after a megabyte. One of this size is never cut.
const USUAL_PAGE: usize = MIB + MIB / 4;

/// What the columns that are read side by side share.
#[derive(Default)]
pub struct Ledger {
    /// A larger page is cut.
    cut_above: usize,
    batch_rows: usize,
    at_hand: usize,
    batch: u64,
    passed: usize,
    /// The library turns an error into text, so it is kept here too.
    pub failure: Option<Error>,
}

pub struct Pages {
    /// The cutter has it during a large page.
    part: Option<Part>,
    cutter: Option<Box<Cutter>>,
    dictionary: Option<Arc<Dictionary>>,
    codec: Codec,
    leaf: ColumnDescPtr,
    values_left: usize,
    ledger: Arc<Mutex<Ledger>>,
    /// The data page at hand: its size, its size once decoded, and the batch that loaded it.
    current: (usize, usize, u64),
}

impl Ledger {
    pub fn new(leaves: usize, batch_rows: usize) -> Self {
        Self { cut_above: (WHOLE_PAGES / leaves).clamp(USUAL_PAGE, 8 * MIB), batch_rows, ..Self::default() }
    }

    pub fn start_batch(&mut self) {
        (self.batch, self.passed) = (self.batch + 1, 0);
    }

    pub fn is_batch_too_large(&self) -> bool {
        self.passed > MAX_PASSED
    }
}

impl Pages {
    /// About the memory that reading a chunk takes: its decoder, its dictionary, and a page or what streams one.
    pub fn need(chunk: &Chunk) -> usize {
        let page = chunk.unpacked_size / chunk.data_pages.max(1);
        let window = Codec::numbered(chunk.codec).map_or(0, Codec::window);
        let for_pages = match page {
            ..=USUAL_PAGE => USUAL_PAGE.min(2 * page).min(chunk.unpacked_size),
            _ => USUAL_PAGE + page.min(window),
        };
        4 * KIB + chunk.dictionary_size.min(MAX_DICTIONARY) + for_pages
    }

    pub fn new(chunk: &Chunk, part: Part, leaf: ColumnDescPtr, ledger: Arc<Mutex<Ledger>>) -> Result<Self> {
        let (codec, values_left) = (Codec::numbered(chunk.codec)?, chunk.values);
        Ok(Self {
            part: Some(part),
            cutter: None,
            dictionary: None,
            codec,
            leaf,
            values_left,
            ledger,
            current: (0, 0, 0),
        })
    }

    fn next_page(&mut self) -> io::Result<Option<Page>> {
        while self.values_left > 0 {
            let Some(page) = self.step()? else { continue };
            if page.is_data_page() {
                self.values_left = self.values_left.checked_sub(page.num_values() as usize).ok_or_else(malformed)?;
            }
            self.account(&page)?;
            return Ok(Some(page));
        }
        Ok(None)
    }

    /// Not every step gives a page.
    fn step(&mut self) -> io::Result<Option<Page>> {
        if let Some(cutter) = &mut self.cutter {
            let page = cutter.next()?;
            self.part = self.cutter.take_if(|cutter| cutter.is_done()).map(|cutter| cutter.finish()).transpose()?;
            return Ok(Some(page));
        }
        let mut part = self.part.take().ok_or_else(malformed)?;
        let header = Header::read(&mut part)?;
        let has_packed_values = header.is_compressed && header.size > header.bare_size();
        let codec = if has_packed_values { self.codec } else { Codec::None };
        let is_indexed = matches!(header.encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY);
        let dictionary = self.dictionary.clone().filter(|_| is_indexed);
        let is_large = header.unpacked_size > self.ledger.lock().cut_above;
        if header.values > 0 && (dictionary.is_some() || (is_large && Cutter::can_cut(&header, codec, &self.leaf))) {
            self.cutter = Some(Cutter::new(header, part, codec, &self.leaf, dictionary)?.into());
            return Ok(None);
        }
        if header.unpacked_size > MAX_DICTIONARY && Dictionary::can_spill(&header, codec, &self.leaf) {
            let (dictionary, part) = Dictionary::spill(&header, part, codec)?;
            (self.dictionary, self.part) = (Some(dictionary.into()), Some(part));
            return Ok(None);
        }
        let bytes = read_whole(&header, self.part.insert(part), codec)?;
        match header.kind {
            // The library makes room for as many as are claimed.
            Kind::Dictionary if header.values as usize * super::width(&self.leaf) > bytes.len() => Err(malformed()),
            Kind::Dictionary => Ok(Some(header.page(bytes))),
            _ if header.values as usize > self.values_left => Err(malformed()),
            _ if header.values == 0 => Ok(None),
            _ => match self.check_lengths(&header, &bytes) {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(error),
                _ => Ok(Some(header.page(bytes))),
            },
        }
    }

    /// The library makes room for as many lengths as are claimed, and repeats shared prefixes for a whole batch.
    fn check_lengths(&self, header: &Header, page: &[u8]) -> io::Result<()> {
        let is_delta = matches!(header.encoding, Encoding::DELTA_LENGTH_BYTE_ARRAY | Encoding::DELTA_BYTE_ARRAY);
        if !is_delta || !header.has_levels_in_runs(&self.leaf) {
            return Ok(());
        }
        let (mut rest, count) = (&page[header.bare_size()..], header.values as usize);
        let greatest = [self.leaf.max_rep_level(), self.leaf.max_def_level()];
        for _ in greatest.iter().filter(|level| **level > 0 && matches!(header.kind, Kind::Data { .. })) {
            let size = u32::from_le_bytes(wire::array(&mut rest)?);
            wire::take(&mut rest, size as usize)?;
        }
        if header.encoding == Encoding::DELTA_BYTE_ARRAY {
            let shared: usize = read_deltas(&mut rest, count)?.into_iter().map(|len| len as usize).sum();
            let mut ledger = self.ledger.lock();
            ledger.passed += shared / count * count.min(ledger.batch_rows);
        }
        read_deltas(&mut rest, count).map(drop)
    }

    fn account(&mut self, page: &Page) -> io::Result<()> {
        let (mut ledger, size) = (self.ledger.lock(), page.buffer().len());
        ledger.at_hand += size;
        if page.is_data_page() {
            let current = (size, size.max(page.num_values() as usize * VALUE_SIZE), ledger.batch);
            let (size, decoded_size, batch) = std::mem::replace(&mut self.current, current);
            ledger.at_hand -= size;
            ledger.passed += if batch == ledger.batch { decoded_size } else { 0 };
        }
        if ledger.is_batch_too_large() {
            return Err(too_large("a row", MAX_PASSED, "Leave its largest column out with `read_columns`"));
        }
        if ledger.at_hand > MAX_AT_HAND {
            return Err(too_large("one page of each column", MAX_AT_HAND, "Write it with smaller row groups"));
        }
        Ok(())
    }

    fn explain(&self, error: io::Error) -> Error {
        let name = &self.leaf.path().parts()[0];
        error.downcast().unwrap_or_else(|_| damaged(format_args!("a page of column `{name}` is malformed")))
    }
}

fn read_whole(header: &Header, part: &mut Part, codec: Codec) -> io::Result<Bytes> {
    if header.size.max(header.unpacked_size) > MAX_PAGE {
        return Err(too_large("a page in this encoding", MAX_PAGE, "Write it with smaller pages or row groups"));
    }
    let stored = part.read_bytes(header.size)?;
    if stored.len() < header.size {
        return Err(malformed());
    }
    header.verify(|| crc32fast::hash(&stored))?;
    if codec == Codec::None {
        return Ok(stored);
    }
    let (mut page, bare) = (vec![0; header.unpacked_size], header.bare_size());
    page[..bare].copy_from_slice(&stored[..bare]);
    codec.unpack(&stored[bare..], &mut page[bare..])?;
    Ok(page.into())
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>, ParquetError> {
        self.next_page().map_err(|error| {
            let error = self.explain(error);
            self.ledger.lock().failure = Some(error.clone());
            ParquetError::External(error.into())
        })
    }

    /// A row may go on in the next page, so only the end of the chunk is sure to end one.
    fn at_record_boundary(&mut self) -> Result<bool, ParquetError> {
        Ok(self.values_left == 0)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>, ParquetError> {
        Err(no_skipping())
    }

    fn skip_next_page(&mut self) -> Result<(), ParquetError> {
        Err(no_skipping())
    }
}

/// The library looks ahead only for a selection of rows, and it is given none.
fn no_skipping() -> ParquetError {
    ParquetError::General("pages are read in order".into())
}

impl Iterator for Pages {
    type Item = Result<Page, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
