//! The header of a page.

use std::io::{self, BufRead};

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;

use super::thrift::Item;
use crate::error::Error;
use crate::source::format::wire::malformed;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Dictionary,
    Data {
        definitions: Encoding,
        repetitions: Encoding,
    },
    /// Its levels are never compressed.
    DataV2 {
        nulls: u32,
        rows: u32,
        definitions_size: u32,
        repetitions_size: u32,
    },
    Other,
}

pub struct Header {
    pub kind: Kind,
    pub size: usize,
    pub unpacked_size: usize,
    pub crc: Option<u32>,
    /// Nulls count too.
    pub values: u32,
    pub encoding: Encoding,
    pub is_compressed: bool,
}

impl Header {
    pub fn read(input: &mut impl BufRead) -> io::Result<Self> {
        const DATA: i64 = 5;
        const DICTIONARY: i64 = 7;
        const DATA_V2: i64 = 8;
        // The fields of the header, and of the one of its parts that it has, by their ids.
        let (mut outer, mut inner, mut part, mut is_compressed) = ([None; 5], [None; 7], 0, true);
        Item::root(input).fields(|id, field| match id {
            1..=4 => field.integer().map(|number| outer[id as usize] = Some(number)),
            DATA | DICTIONARY | DATA_V2 => {
                part = id;
                field.fields(|id, field| match (part, id) {
                    (DICTIONARY, 1..=2) | (DATA, 1..=4) | (DATA_V2, 1..=6) => {
                        field.integer().map(|number| inner[id as usize] = Some(number))
                    }
                    (DATA_V2, 7) => {
                        is_compressed = field.is_true();
                        field.skip()
                    }
                    _ => field.skip(),
                })
            }
            _ => field.skip(),
        })?;
        let count = |field: Option<i64>| field.and_then(|number| u32::try_from(number).ok()).ok_or_else(malformed);
        let (kind, values, values_encoding) = match part {
            DICTIONARY => (Kind::Dictionary, inner[1], inner[2]),
            DATA => {
                (Kind::Data { definitions: encoding(inner[3])?, repetitions: encoding(inner[4])? }, inner[1], inner[2])
            }
            DATA_V2 => {
                let (nulls, rows) = (count(inner[2])?, count(inner[3])?);
                let (definitions_size, repetitions_size) = (count(inner[5])?, count(inner[6])?);
                (Kind::DataV2 { nulls, rows, definitions_size, repetitions_size }, inner[1], inner[4])
            }
            _ => (Kind::Other, Some(0), Some(0)),
        };
        let header = Self {
            kind,
            size: count(outer[3])? as usize,
            unpacked_size: count(outer[2])? as usize,
            crc: outer[4].map(|crc| crc as u32),
            values: count(values)?,
            encoding: encoding(values_encoding)?,
            is_compressed,
        };
        if header.bare_size() > header.size.min(header.unpacked_size) { Err(malformed()) } else { Ok(header) }
    }

    /// The bytes at the start of the page that are not compressed.
    pub fn bare_size(&self) -> usize {
        match self.kind {
            Kind::DataV2 { definitions_size, repetitions_size, .. } => {
                definitions_size as usize + repetitions_size as usize
            }
            _ => 0,
        }
    }

    /// The first writers packed their levels in another way.
    pub fn has_levels_in_runs(&self, leaf: &ColumnDescriptor) -> bool {
        let Kind::Data { definitions, repetitions } = self.kind else { return true };
        (leaf.max_def_level() == 0 || definitions == Encoding::RLE)
            && (leaf.max_rep_level() == 0 || repetitions == Encoding::RLE)
    }

    pub fn verify(&self, crc: impl FnOnce() -> u32) -> io::Result<()> {
        match self.crc {
            Some(stated) if stated != crc() => {
                Err(io::Error::other(Error::config("a page does not match its checksum. Replace the file.")))
            }
            _ => Ok(()),
        }
    }

    pub fn page(&self, buf: Bytes) -> Page {
        let (num_values, encoding) = (self.values, self.encoding);
        match self.kind {
            Kind::Dictionary | Kind::Other => Page::DictionaryPage { buf, num_values, encoding, is_sorted: false },
            Kind::Data { definitions, repetitions } => data_page(buf, num_values, encoding, [repetitions, definitions]),
            Kind::DataV2 { nulls, rows, definitions_size, repetitions_size } => Page::DataPageV2 {
                buf,
                num_values,
                encoding,
                num_nulls: nulls,
                num_rows: rows,
                def_levels_byte_len: definitions_size,
                rep_levels_byte_len: repetitions_size,
                is_compressed: false,
                statistics: None,
            },
        }
    }
}

pub fn data_page(buf: Bytes, num_values: u32, encoding: Encoding, levels: [Encoding; 2]) -> Page {
    let [rep_level_encoding, def_level_encoding] = levels;
    Page::DataPage { buf, num_values, encoding, def_level_encoding, rep_level_encoding, statistics: None }
}

fn encoding(number: Option<i64>) -> io::Result<Encoding> {
    let number = number.ok_or_else(malformed)?;
    Encoding::VARIANTS.iter().copied().find(|encoding| *encoding as i64 == number).ok_or_else(|| {
        io::Error::other(Error::config(format!("encoding {number} is not supported. Write it with another encoding.")))
    })
}
