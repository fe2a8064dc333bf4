//! Runs the library's page reader over a column chunk as it is downloaded, and checks each page against the budget.

use std::io::{self, BufRead, Read};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::basic::{Compression, Type};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescPtr;

use super::budget::PageBudget;
use super::cut::{PageCutter, is_worth_cutting, memory_to_cut};
use super::delta::shared_prefix_size;
use super::error::damaged;
use super::footer::ColumnChunk;
use super::header::{HEADER_START, PlainPage, unpacked_size};
use super::schema::plain_width;
use crate::error::{Error, Result};
use crate::source::format::typed::arrow::VALUE_SIZE;
use crate::source::format::typed::wire::malformed;
use crate::store::PieceReader;

pub struct Pages {
    library: SerializedPageReader<SharedChunk>,
    chunk: SharedChunk,
    leaf: ColumnDescPtr,
    values_left: usize,
    /// The decoded size of the current data page, and the batch that loaded it.
    current: (usize, u64),
    may_cut: bool,
    cut: Option<Cut>,
}

/// A huge page that is being cut.
struct Cut {
    cutter: PageCutter<io::Take<SharedChunk>>,
    /// Where the page ends in its chunk.
    end: u64,
    /// What the budget holds for the cutter.
    memory: usize,
}

/// A column chunk as the library reads it: in order, a page's header and then its body.
#[derive(Clone)]
struct SharedChunk(Arc<Mutex<ChunkState>>);

struct ChunkState {
    reader: PieceReader,
    size: u64,
    position: u64,
    /// The first bytes of the header that the library read last.
    header: Vec<u8>,
    /// The unpacked size of the current data page.
    page_size: usize,
    budget: Arc<Mutex<PageBudget>>,
}

impl Pages {
    pub fn new(
        chunk: &ColumnChunk,
        reader: PieceReader,
        leaf: ColumnDescPtr,
        budget: Arc<Mutex<PageBudget>>,
    ) -> Result<Self, ParquetError> {
        let size = chunk.range.end - chunk.range.start;
        let may_cut =
            budget.lock().cuts_pages && chunk.codec == Compression::SNAPPY && leaf.physical_type() == Type::BYTE_ARRAY;
        let state = ChunkState { reader, size, position: 0, header: Vec::new(), page_size: 0, budget };
        let shared = SharedChunk(Arc::new(Mutex::new(state)));
        let metadata = ColumnChunkMetaData::builder(leaf.clone())
            .set_compression(chunk.codec)
            .set_data_page_offset(0)
            .set_total_compressed_size(size as i64)
            .build()?;
        let library = SerializedPageReader::new(shared.clone().into(), &metadata, 0, None)?;
        Ok(Self { library, chunk: shared, leaf, values_left: chunk.values, current: (0, 0), may_cut, cut: None })
    }

    fn next_page(&mut self) -> Result<Option<Page>, ParquetError> {
        while self.values_left > 0 {
            let page = match self.next_cut_page()? {
                Some(page) => page,
                None => self.library.get_next_page()?.ok_or_else(malformed)?,
            };
            // The library would take an empty page for the end of the chunk.
            if page.is_dictionary_page() || page.num_values() > 0 {
                return Ok(self.account(&page).map(|()| Some(page))?);
            }
        }
        Ok(None)
    }

    /// `None` if the next page is one for the library.
    fn next_cut_page(&mut self) -> Result<Option<Page>, ParquetError> {
        loop {
            if self.cut.is_none() {
                self.cut = self.start_cut()?;
            }
            let Some(Cut { cutter, end, memory }) = &mut self.cut else { return Ok(None) };
            if let Some(page) = cutter.next_page()? {
                self.chunk.0.lock().admit(page.buffer().len())?;
                return Ok(Some(page));
            }
            let state = &mut *self.chunk.0.lock();
            state.skip_to(*end)?;
            state.budget.lock().hold(0, *memory);
            self.cut = None;
        }
    }

    /// Takes the next page from the library, if it is worth cutting.
    fn start_cut(&mut self) -> Result<Option<Cut>, ParquetError> {
        let page = if self.may_cut { PlainPage::read(self.chunk.0.lock().reader.fill_buf()?) } else { None };
        let Some(page) = page.filter(is_worth_cutting) else { return Ok(None) };
        let memory = memory_to_cut(&page);
        self.chunk.0.lock().budget.lock().start_cut(memory).map_err(io::Error::other)?;
        // The library reads the header, and leaves the body.
        self.library.skip_next_page()?;
        let end = self.chunk.0.lock().position + page.packed_size as u64;
        let cutter = PageCutter::new(self.chunk.clone().take(page.packed_size as u64), &page, &self.leaf)?;
        Ok(Some(Cut { cutter, end, memory }))
    }

    fn account(&mut self, page: &Page) -> io::Result<()> {
        let (size, values, state) = (page.buffer().len(), page.num_values() as usize, &mut *self.chunk.0.lock());
        let mut budget = state.budget.lock();
        if page.is_dictionary_page() {
            budget.hold(size, 0);
            // The library makes room for as many values as the header claims.
            return if values * plain_width(&self.leaf) > size { Err(malformed()) } else { Ok(()) };
        }
        self.values_left = self.values_left.checked_sub(values).ok_or_else(malformed)?;
        budget.hold(size, std::mem::replace(&mut state.page_size, size));
        let current = (size.max(values * VALUE_SIZE), budget.batch_number);
        let (previous_size, loaded_by) = std::mem::replace(&mut self.current, current);
        let passed = if loaded_by == budget.batch_number { previous_size } else { 0 };
        let repeated = shared_prefix_size(page, &self.leaf)? / values * values.min(budget.batch_rows);
        budget.add_to_batch(passed + repeated).map_err(io::Error::other)
    }

    /// The library's own words could quote a value.
    fn explain(&self, error: ParquetError) -> Error {
        let own = match error {
            ParquetError::External(error) => error.downcast::<io::Error>().ok().and_then(|error| error.downcast().ok()),
            _ => None,
        };
        own.unwrap_or_else(|| {
            let name = &self.leaf.path().parts()[0];
            damaged(format_args!("a page of column `{name}` is malformed or encrypted, or does not match its checksum"))
        })
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>, ParquetError> {
        self.next_page().map_err(|error| {
            let error = self.explain(error);
            self.chunk.0.lock().budget.lock().failure = Some(error.clone());
            ParquetError::External(error.into())
        })
    }

    /// A row may go on in the next page, so only the end of the chunk is sure to end one.
    fn at_record_boundary(&mut self) -> Result<bool, ParquetError> {
        Ok(self.values_left == 0)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>, ParquetError> {
        self.library.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<(), ParquetError> {
        self.library.skip_next_page()
    }
}

impl Iterator for Pages {
    type Item = Result<Page, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl ChunkState {
    fn skip_to(&mut self, position: u64) -> io::Result<()> {
        let skipped = position.checked_sub(self.position).ok_or_else(malformed)?;
        if skipped > 0 {
            self.position += io::copy(&mut self.reader.by_ref().take(skipped), &mut io::sink())?;
        }
        Ok(())
    }

    /// Checks the size of the page that is to replace the current one.
    fn admit(&self, size: usize) -> io::Result<()> {
        self.budget.lock().admit(size, self.page_size).map_err(io::Error::other)
    }
}

impl Length for SharedChunk {
    fn len(&self) -> u64 {
        self.0.lock().size
    }
}

impl ChunkReader for SharedChunk {
    type T = Self;

    /// The library calls this for a page's header.
    fn get_read(&self, start: u64) -> Result<Self, ParquetError> {
        let state = &mut *self.0.lock();
        state.skip_to(start)?;
        state.header.clear();
        Ok(self.clone())
    }

    /// The library calls this for a page's body, which it then unpacks. So this is the moment to check the page's size.
    fn get_bytes(&self, _start: u64, len: usize) -> Result<Bytes, ParquetError> {
        let state = &mut *self.0.lock();
        state.admit(unpacked_size(&state.header)?.max(len))?;
        state.position += len as u64;
        Ok(state.reader.read_bytes(len)?)
    }
}

impl Read for SharedChunk {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let state = &mut *self.0.lock();
        let len = state.reader.read(buffer)?;
        state.header.extend_from_slice(&buffer[..len.min(HEADER_START - state.header.len())]);
        state.position += len as u64;
        Ok(len)
    }
}
