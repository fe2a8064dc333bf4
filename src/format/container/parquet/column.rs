//! One column of a row group: its pages and its dictionary.

use parking_lot::Mutex;

use super::dictionary::{Dictionary, PageOrder};
use super::hybrid::{self, write_levels, write_levels_with};
use super::page::{Encoding, Page, PageInfo, PageKind};
use super::schema::{Leaf, Physical};
use super::statistics::Bounds;
use super::values::Values;
use crate::error::Result;
use crate::format::codec::{Codec, Compressor};
use crate::memory::KIB;

/// The largest page that every reader of Parquet's `LZ4` opens. Hadoop's reader has a buffer of 256 KiB for a frame,
/// and Polars refuses a page of several frames.
pub const MAX_HADOOP_PAGE: usize = 250 * KIB;

/// Takes pages from any thread, in any order.
pub struct ColumnBuilder {
    codec: Codec,
    expected_rows: u64,
    dictionary: Option<Mutex<Dictionary>>,
    pages: Mutex<Vec<(PageOrder, PendingPage)>>,
}

enum PendingPage {
    Encoded(Box<Page>),
    /// This many rows in which the top-level field is null. A sparse table is mostly these, so neighbours are joined
    /// into one page at the end.
    NullRows(u32),
}

/// A finished column of a row group.
pub struct ColumnChunk {
    pub codec: Codec,
    pub dictionary: Option<Page>,
    pub pages: Vec<Page>,
}

impl ColumnBuilder {
    pub fn new(leaf: &Leaf, codec: Codec, dictionary_size: Option<usize>, expected_rows: u64) -> Self {
        let dictionary_size = dictionary_size.filter(|_| leaf.physical != Physical::Boolean);
        let dictionary = dictionary_size.map(|size| Mutex::new(Dictionary::new(size)));
        Self { codec, expected_rows, dictionary, pages: Mutex::default() }
    }

    pub fn add_page(
        &self,
        leaf: &Leaf,
        order: PageOrder,
        values: &mut Values,
        rows: usize,
        compressor: &mut Compressor,
    ) -> Result<()> {
        let (entries, count) = match leaf.max_definition {
            0 => (rows, rows),
            defined => (values.definition().len(), bytecount::count(values.definition(), defined)),
        };
        if count == 0 && bytecount::count(values.definition(), 0) == entries {
            self.pages.lock().push((order, PendingPage::NullRows(rows as u32)));
            return Ok(());
        }
        let mut body = Vec::new();
        write_levels(&values.repetition, leaf.max_repetition, &mut body);
        write_levels(values.definition(), leaf.max_definition, &mut body);
        let indices = self.index(leaf, order, values, count, rows);
        let bounds = match leaf.physical {
            // The raw id is the only required string. Nobody filters by it, and its values are slow to compare.
            Physical::Text if leaf.max_definition == 0 => Bounds::Unknown,
            // These get the dictionary's bounds, which are looser but cost nothing for each value.
            Physical::Text | Physical::Double | Physical::Int128 if indices.is_some() => Bounds::Unknown,
            physical => Bounds::of(physical, values.plain()),
        };
        let (body, encoding) = if let Some((indices, width)) = indices {
            body.push(width as u8);
            hybrid::encode(&indices, width, &mut body);
            (&body[..], Encoding::RleDictionary)
        } else if leaf.physical == Physical::Boolean {
            hybrid::pack(values.plain(), 1, &mut body);
            (&body[..], Encoding::Plain)
        } else {
            (values.plain_after(&body), Encoding::Plain)
        };
        let [rows, entries, nulls, body_len] = [rows, entries, entries - count, body.len()].map(|count| count as u32);
        let info = PageInfo { kind: PageKind::Data(encoding), rows, entries, nulls, body_len, bounds };
        let page = Page::new(info, compressor.compress(self.codec, body)?);
        self.pages.lock().push((order, PendingPage::Encoded(page.into())));
        Ok(())
    }

    /// The page's dictionary indices and their width in bits. `None` if the page is to be plain.
    fn index(
        &self,
        leaf: &Leaf,
        order: PageOrder,
        values: &Values,
        count: usize,
        rows: usize,
    ) -> Option<(Vec<u32>, usize)> {
        // A page of nulls alone has no values to encode either way.
        let mut dictionary = self.dictionary.as_ref().filter(|_| count > 0)?.lock();
        let expected = count * self.expected_rows as usize / rows;
        let indices = dictionary.index(order, values.plain(), leaf.physical.width(), count, expected)?;
        Some((indices, hybrid::bit_width(dictionary.len() as u32 - 1).max(1)))
    }

    pub fn finish(self, leaf: &Leaf, compressor: &mut Compressor) -> Result<ColumnChunk> {
        let mut pending = self.pages.into_inner();
        pending.sort_unstable_by_key(|(order, _)| *order);
        pending.dedup_by(|(_, later), (_, earlier)| {
            let (PendingPage::NullRows(more), PendingPage::NullRows(rows)) = (later, earlier) else { return false };
            *rows += *more;
            true
        });
        let mut pages = Vec::with_capacity(pending.len());
        for (_, page) in pending {
            pages.push(match page {
                PendingPage::Encoded(page) => *page,
                PendingPage::NullRows(rows) => null_page(leaf, rows, self.codec, compressor)?,
            });
        }
        let mut chunk = ColumnChunk { codec: self.codec, dictionary: None, pages };
        if let Some(dictionary) = self.dictionary.map(Mutex::into_inner).filter(|dictionary| dictionary.len() > 0) {
            let info = PageInfo {
                kind: PageKind::Dictionary,
                rows: 0,
                entries: dictionary.len() as u32,
                nulls: 0,
                body_len: dictionary.plain.len() as u32,
                bounds: Bounds::of(leaf.physical, &dictionary.plain),
            };
            for Page { info: page, .. } in &mut chunk.pages {
                if page.kind == PageKind::Data(Encoding::RleDictionary) && matches!(page.bounds, Bounds::Unknown) {
                    page.bounds = info.bounds.clone();
                }
            }
            chunk.dictionary = Some(Page::new(info, compressor.compress(self.codec, &dictionary.plain)?));
        }
        if chunk.codec == Codec::Lz4Hadoop
            && chunk.all_pages().any(|page| page.info.body_len as usize > MAX_HADOOP_PAGE)
        {
            chunk.remove_hadoop_frames();
        }
        Ok(chunk)
    }
}

impl ColumnChunk {
    /// In the order of the file.
    pub fn all_pages(&self) -> impl Iterator<Item = &Page> {
        self.dictionary.iter().chain(&self.pages)
    }

    /// Makes this column chunk `LZ4_RAW`, which is the same compression with no limit on a page.
    fn remove_hadoop_frames(&mut self) {
        self.codec = Codec::Lz4Raw;
        for page in self.dictionary.iter_mut().chain(&mut self.pages) {
            *page = Page::new(page.info.clone(), &page.compressed_body()[Codec::HADOOP_HEADER..]);
        }
    }
}

/// A page in which every level is 0.
fn null_page(leaf: &Leaf, rows: u32, codec: Codec, compressor: &mut Compressor) -> Result<Page> {
    let mut body = Vec::new();
    for max in [leaf.max_repetition, leaf.max_definition] {
        write_levels_with(max, &mut body, |width, out| hybrid::write_run(0, rows as usize, width, out));
    }
    let (kind, body_len) = (PageKind::Data(Encoding::Plain), body.len() as u32);
    let info = PageInfo { kind, rows, entries: rows, nulls: rows, body_len, bounds: Bounds::NoValues };
    Ok(Page::new(info, compressor.compress(codec, &body)?))
}
