//! Reads the start of a page's header, which the library keeps private.
//!
//! In Thrift's compact protocol, each of the fields here is a marker byte and a variable-length integer:
//! <https://github.com/apache/parquet-format/blob/master/src/main/thrift/parquet.thrift>.

use std::io;

use crate::source::format::typed::wire::{self, malformed};

/// A header starts with its page's type and unpacked size, which take no more than this.
pub const HEADER_START: usize = 12;

/// A data page of the first version, with plain values, levels in runs, and no checksum.
pub struct PlainPage {
    pub unpacked_size: usize,
    pub packed_size: usize,
    /// Its values and nulls.
    pub entries: usize,
}

pub fn unpacked_size(mut header: &[u8]) -> io::Result<usize> {
    fields(&mut header).map(|[_page_type, size]| size)
}

impl PlainPage {
    /// `None` for any other page, and if too little of the header is given.
    pub fn read(mut header: &[u8]) -> Option<Self> {
        const DATA_PAGE: usize = 0;
        const PLAIN: usize = 0;
        const RLE: usize = 3;
        /// It steps over the checksum's field, to the struct of a data page.
        const SECOND_NEXT_FIELD_IS_STRUCT: u8 = 0x2c;
        let [DATA_PAGE, unpacked_size, packed_size] = fields(&mut header).ok()? else { return None };
        header = header.strip_prefix(&[SECOND_NEXT_FIELD_IS_STRUCT])?;
        let [entries, PLAIN, RLE, RLE] = fields(&mut header).ok()? else { return None };
        Some(Self { unpacked_size, packed_size, entries })
    }
}

fn fields<const N: usize>(header: &mut &[u8]) -> io::Result<[usize; N]> {
    const NEXT_FIELD_IS_I32: u8 = 0x15;
    let mut numbers = [0; N];
    for number in &mut numbers {
        *number = if wire::byte(header)? == NEXT_FIELD_IS_I32 { wire::size(header)? } else { return Err(malformed()) };
    }
    Ok(numbers)
}
