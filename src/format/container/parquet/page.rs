//! One page, compressed and with its header: <https://parquet.apache.org/docs/file-format/data-pages/>.

use super::statistics::Bounds;
use super::thrift;

/// The numbers are those of Parquet's `Encoding`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Plain = 0,
    /// For levels.
    Rle = 3,
    RleDictionary = 8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PageKind {
    Dictionary,
    Data(Encoding),
}

/// What a page's header and the page index say of it.
#[derive(Clone)]
pub struct PageInfo {
    pub kind: PageKind,
    pub rows: u32,
    /// Its values and nulls.
    pub entries: u32,
    pub nulls: u32,
    /// The length of its body before compression.
    pub body_len: u32,
    pub bounds: Bounds,
}

pub struct Page {
    pub info: PageInfo,
    /// The header, and then the compressed body.
    pub bytes: Vec<u8>,
    header_len: u8,
}

impl Page {
    pub fn new(info: PageInfo, compressed: &[u8]) -> Self {
        const LONGEST_HEADER: usize = 40;
        let mut bytes = Vec::with_capacity(LONGEST_HEADER + compressed.len());
        thrift::write_struct(&mut bytes, |header| {
            header.i32(1, if info.kind == PageKind::Dictionary { 2 } else { 0 });
            header.i32(2, info.body_len.into());
            header.i32(3, compressed.len() as i64);
            header.i32(4, crc32fast::hash(compressed).cast_signed().into());
            match info.kind {
                PageKind::Data(encoding) => header.nested(5, |data| {
                    data.i32(1, info.entries.into());
                    data.i32(2, encoding as i64);
                    data.i32(3, Encoding::Rle as i64);
                    data.i32(4, Encoding::Rle as i64);
                }),
                PageKind::Dictionary => header.nested(7, |dictionary| {
                    dictionary.i32(1, info.entries.into());
                    dictionary.i32(2, Encoding::Plain as i64);
                }),
            }
        });
        let header_len = bytes.len() as u8;
        bytes.extend_from_slice(compressed);
        Self { info, bytes, header_len }
    }

    pub fn compressed_body(&self) -> &[u8] {
        &self.bytes[self.header_len.into()..]
    }

    /// Its length if it were not compressed, header included.
    pub fn uncompressed_len(&self) -> usize {
        usize::from(self.header_len) + self.info.body_len as usize
    }
}
