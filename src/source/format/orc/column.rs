//! Has the library decode one column of a stripe.
//!
//! It is shown each column as a file of its own. So it holds only one column twice, and the types can be chosen.

use std::io::{self, BufReader};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef};
use bytes::{Buf, Bytes};
use orc_rust::array_decoder::{ArrayBatchDecoder, array_decoder_factory};
use orc_rust::error::OrcError;
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{self, ColumnEncoding, StripeFooter, StripeInformation, Type, stream};
use orc_rust::reader::ChunkReader;
use prost::Message;

use super::damaged;
use super::lengths::Lengths;
use super::streams::{root, unpacked_blocks};
use super::stripe::{Stream, Stripe};
use super::tail::Tail;
use crate::error::{Error, Result};
use crate::memory::MIB;
use crate::source::format::MAX_ROW;
use crate::source::format::arrow::VALUE_SIZE;
use crate::source::object::Part;

/// As it is stored, and again for its dictionaries once they are unpacked.
const MAX_COLUMN: usize = 80 * MIB;

pub struct Column<'a> {
    pub name: &'a str,
    pub tail: &'a Tail,
    pub stripe: &'a Stripe,
    pub types: Range<usize>,
    pub streams: &'a [Stream],
}

pub struct Decoder {
    name: String,
    library: Box<dyn ArrayBatchDecoder>,
    /// About the bytes of all its values, and of its largest row.
    pub total_size: usize,
    pub largest_row: usize,
}

/// Streams, each with its place.
struct Loaded(Vec<(u64, Bytes)>);

impl Column<'_> {
    /// `parts` has those of its streams next.
    pub fn open(&self, parts: &mut impl Iterator<Item = Part>) -> Result<Decoder> {
        if self.streams.iter().map(Stream::size).sum::<usize>() > MAX_COLUMN {
            return Err(self.too_large("in one stripe", MAX_COLUMN, "Write it with smaller stripes"));
        }
        let load = |(stream, part): (&Stream, _)| self.tail.packing.load(part, stream.size());
        let loaded: io::Result<Vec<_>> = self.streams.iter().zip(parts).map(load).collect();
        let loaded = loaded.map_err(|error| error.downcast().unwrap_or_else(|_| undecodable(self.name)))?;
        let (total_size, largest_row) = self.sizes(&loaded)?;
        Ok(Decoder { name: self.name.into(), library: self.decoder(loaded)?, total_size, largest_row })
    }

    fn sizes(&self, loaded: &[Bytes]) -> Result<(usize, usize)> {
        let (mut largest, mut dictionaries, mut entries) = (0, 0usize, vec![0; self.types.len()]);
        let mut total = self.stripe.rows.saturating_mul(self.types.len() * VALUE_SIZE);
        for (stream, blocks) in
            self.streams.iter().zip(loaded).filter(|(stream, _)| stream.kind == stream::Kind::Length)
        {
            let encoding = self.stripe.encodings[stream.type_id].kind();
            let input = BufReader::new(self.tail.packing.unpack(blocks.clone()));
            let lengths = Lengths::read(input, matches!(encoding, Encoding::DirectV2 | Encoding::DictionaryV2));
            let Lengths { count, total: sum, longest } = lengths.map_err(|_| undecodable(self.name))?;
            let unit = if self.tail.types[stream.type_id].subtypes.is_empty() { 1 } else { VALUE_SIZE };
            let (mut size, longest) = ((sum as usize).saturating_mul(unit), (longest as usize).saturating_mul(unit));
            if longest > MAX_ROW {
                return Err(self.too_large("in one row", MAX_ROW, "Check that the file is not damaged"));
            }
            if self.has_dictionary(stream.type_id) {
                entries[stream.type_id - self.types.start] = count;
                dictionaries = dictionaries.saturating_add(size).saturating_add(count as usize * VALUE_SIZE);
                size = (size / count.max(1) as usize).saturating_mul(self.stripe.rows);
            }
            (total, largest) = (total.saturating_add(size), largest + longest);
        }
        if dictionaries > MAX_COLUMN {
            return Err(self.too_large("for one stripe's dictionary", MAX_COLUMN, "Write it with smaller stripes"));
        }
        let claims_more = |(id, count): (usize, u64)| {
            self.has_dictionary(id) && u64::from(self.stripe.encodings[id].dictionary_size()) > count
        };
        if self.types.clone().zip(entries).any(claims_more) {
            Err(undecodable(self.name))
        } else {
            Ok((total, largest))
        }
    }

    fn decoder(&self, loaded: Vec<Bytes>) -> Result<Box<dyn ArrayBatchDecoder>> {
        let types = [root(&[1])].into_iter().chain(self.types.clone().map(|id| self.plain_type(id)));
        let metadata = self.tail.packing.metadata(types.collect())?;
        let describe = |(stream, blocks): (&Stream, &Bytes)| proto::Stream {
            kind: Some(stream.kind.into()),
            column: Some(self.renumbered(stream.type_id)),
            length: Some(blocks.len() as u64),
        };
        let footer = StripeFooter {
            streams: self.streams.iter().zip(&loaded).map(describe).collect(),
            columns: [&[ColumnEncoding::default()], &self.stripe.encodings[self.types.clone()]].concat(),
            writer_timezone: self.writer_zone()?,
            encryption: Vec::new(),
        };
        let mut file = Loaded(Vec::new());
        loaded.into_iter().for_each(|blocks| file.push(blocks));
        let data_length = file.len();
        file.push(unpacked_blocks(&footer.encode_to_vec()).into());
        let (data_length, footer_length) = (Some(data_length), Some(file.len() - data_length));
        let place = StripeInformation { data_length, footer_length, ..StripeInformation::default() };
        let mut open = || {
            let stripe =
                orc_rust::stripe::Stripe::new(&mut file, &metadata, metadata.root_data_type(), &(&place).try_into()?)?;
            let column = &stripe.columns()[0];
            array_decoder_factory(column, &with_wide_timestamps(&column.data_type().to_arrow_data_type()), &stripe)
        };
        open().map_err(|error| explain(self.name, error))
    }

    /// Integers are all decoded as longs, and text as bytes where it can be, since it need not be UTF-8.
    fn plain_type(&self, id: usize) -> Type {
        let mut ty = self.tail.types[id].clone();
        ty.subtypes.iter_mut().for_each(|child| *child = self.renumbered(*child as usize));
        ty.set_kind(match ty.kind() {
            Kind::Short | Kind::Int | Kind::Date => Kind::Long,
            Kind::String | Kind::Varchar | Kind::Char if !self.has_dictionary(id) => Kind::Binary,
            kind => kind,
        });
        ty
    }

    fn renumbered(&self, id: usize) -> u32 {
        (id - self.types.start + 1) as u32
    }

    fn has_dictionary(&self, id: usize) -> bool {
        matches!(self.stripe.encodings[id].kind(), Encoding::Dictionary | Encoding::DictionaryV2)
    }

    /// Timestamps count from a local midnight, so a zone matters only if its offset ever changes.
    fn writer_zone(&self) -> Result<Option<String>> {
        let is_needed = self.tail.types[self.types.clone()].iter().any(|ty| ty.kind() == Kind::Timestamp);
        let is_fixed = |zone: &str| ["GMT", "UT", "Etc/", "+", "-"].iter().any(|start| zone.starts_with(start));
        match self
            .stripe
            .writer_zone
            .as_deref()
            .filter(|zone| is_needed && !matches!(*zone, "" | "Z") && !is_fixed(zone))
        {
            Some(zone) if zone.parse::<chrono_tz::Tz>().is_err() => Err(Error::config(format!(
                "it was written in the time zone `{zone:.40}`, which is not known. Write it in UTC or a zone such as Europe/Paris."
            ))),
            zone => Ok(zone.map(String::from)),
        }
    }

    fn too_large(&self, scope: &str, limit: usize, remedy: &str) -> Error {
        Error::config(format!(
            "its column `{}` takes over {} MiB {scope}, which is the limit. {remedy}, or leave the column out with `read_columns`.",
            self.name,
            limit / MIB
        ))
    }
}

impl Decoder {
    pub fn next(&mut self, rows: usize) -> Result<ArrayRef> {
        self.library.next_batch(rows, None).map_err(|error| explain(&self.name, error))
    }
}

/// Nanoseconds in 64 bits reach only from 1677 to 2262, so the library offers them as decimals too.
fn with_wide_timestamps(data_type: &DataType) -> DataType {
    let widen = |field: &FieldRef| Arc::new((**field).clone().with_data_type(with_wide_timestamps(field.data_type())));
    match data_type {
        DataType::Timestamp(..) => DataType::Decimal128(38, 9),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(widen).collect()),
        DataType::List(item) => DataType::List(widen(item)),
        DataType::Map(entries, is_sorted) => DataType::Map(widen(entries), *is_sorted),
        DataType::Union(options, mode) => {
            DataType::Union(options.iter().map(|(tag, option)| (tag, widen(option))).collect(), *mode)
        }
        other => other.clone(),
    }
}

/// The library's own words may quote a value.
fn explain(name: &str, error: OrcError) -> Error {
    match error.to_string().contains("UTF") {
        true => Error::config(format!("its column `{name}` has a dictionary that is not UTF-8. Write it as binary.")),
        false => undecodable(name),
    }
}

fn undecodable(name: &str) -> Error {
    damaged(format_args!("column `{name}` cannot be decoded"))
}

impl Loaded {
    fn push(&mut self, bytes: Bytes) {
        self.0.push((self.len(), bytes));
    }

    /// Empty streams share their place with the next one.
    fn at(&self, offset: u64) -> Bytes {
        let after = self.0.partition_point(|(start, _)| *start <= offset);
        self.0[..after].last().map(|(_, bytes)| bytes.clone()).unwrap_or_default()
    }
}

impl ChunkReader for Loaded {
    type T = bytes::buf::Reader<Bytes>;

    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(start, bytes)| start + bytes.len() as u64)
    }

    fn get_read(&self, offset: u64) -> io::Result<Self::T> {
        Ok(self.at(offset).reader())
    }

    fn get_bytes(&self, offset: u64, length: u64) -> io::Result<Bytes> {
        Ok(self.at(offset).slice(..length as usize))
    }
}
