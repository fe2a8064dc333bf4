//! Decodes one column of a stripe.
//!
//! The library is shown each column as a file of its own. So it holds only one column twice, and the types can be chosen.

use std::io;
use std::ops::Range;

use arrow::array::{ArrayRef, make_array};
use bytes::{Buf, Bytes};
use hashbrown::HashMap;
use orc_rust::array_decoder::{ArrayBatchDecoder, array_decoder_factory};
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind::{Data, DictionaryData, Length, Present, Secondary};
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{self, ColumnEncoding, StripeFooter, StripeInformation, stream};
use orc_rust::reader::ChunkReader;
use prost::Message;

use super::damaged;
use super::integers::{Integers, Summary};
use super::leaves::{Leaf, complete};
use super::streams::{root, unpacked_blocks};
use super::strings::Strings;
use super::stripe::{Stream, Stripe, has_dictionary, is_string};
use super::tail::Tail;
use super::timestamps::{Timestamps, writer_zone};
use crate::error::{Error, Result};
use crate::memory::MIB;
use crate::source::format::MAX_ROW;
use crate::source::format::arrow::VALUE_SIZE;
use crate::source::object::Part;

/// For the streams that are loaded, and again for the dictionaries once they are unpacked.
const MAX_HELD: usize = 64 * MIB;
/// What an entry of a dictionary takes besides its bytes.
const VIEW_SIZE: usize = 16;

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
    /// For each of its types.
    leaves: Vec<Option<Leaf>>,
    pub sizes: Sizes,
}

/// In bytes, roughly.
#[derive(Default)]
pub struct Sizes {
    pub total: usize,
    pub largest_row: usize,
    dictionaries: usize,
}

/// A column's streams, by their type and kind.
#[derive(Default)]
struct Streams {
    loaded: HashMap<(usize, stream::Kind), Bytes>,
    streamed: HashMap<usize, Part>,
}

/// The file that the library sees: streams and then a footer, each with its place.
struct Shown(Vec<(u64, Bytes)>);

type Parts = std::vec::IntoIter<Part>;

impl Column<'_> {
    /// The parts of its streams come next in `loaded` and `streamed`.
    pub fn open(&self, loaded: &mut Parts, streamed: &mut Parts) -> Result<Decoder> {
        let of_kind = |streamed| self.streams.iter().filter(move |stream| stream.is_streamed == streamed);
        if of_kind(false).map(Stream::size).sum::<usize>() > MAX_HELD {
            return Err(self.too_large("in one stripe", MAX_HELD, "Write it with smaller stripes"));
        }
        let (mut streams, mut sizes, explain) =
            (Streams::default(), Sizes::default(), |error| explain(self.name, error));
        for (stream, part) in of_kind(false).zip(loaded) {
            let blocks = self.tail.packing.load(part, stream.size()).map_err(explain)?;
            streams.loaded.insert((stream.type_id, stream.kind), blocks);
        }
        streams.streamed.extend(of_kind(true).map(|stream| stream.type_id).zip(streamed));
        let leaves = self.types.clone().map(|id| self.leaf(id, &mut streams, &mut sizes).map_err(explain));
        let leaves: Vec<_> = leaves.collect::<Result<_>>()?;
        Ok(Decoder { name: self.name.into(), library: self.library(&leaves, &streams)?, leaves, sizes })
    }

    /// Takes the streams that the library is not to see.
    fn leaf(&self, id: usize, streams: &mut Streams, sizes: &mut Sizes) -> io::Result<Option<Leaf>> {
        let (ty, encoding, packing) = (&self.tail.types[id], &self.stripe.encodings[id], &self.tail.packing);
        let mut take = |kind| streams.loaded.remove(&(id, kind)).unwrap_or_default();
        let is_version_2 = matches!(encoding.kind(), Encoding::DirectV2 | Encoding::DictionaryV2);
        let integers = |blocks: &Bytes| Integers::new(packing.unpack(blocks.clone()), is_version_2);
        let lengths = take(Length);
        let size = self.measure(id, integers(&lengths).summary()?, sizes).map_err(io::Error::other)?;
        let (leaf, kind, shown) = match ty.kind() {
            Kind::Timestamp | Kind::TimestampInstant => {
                let zone = self.stripe.writer_zone.as_deref().filter(|_| ty.kind() == Kind::Timestamp);
                let timestamps =
                    Timestamps::new(integers(&take(Secondary)), writer_zone(zone).map_err(io::Error::other)?);
                (Some(Leaf::Timestamps(timestamps)), Data, take(Data))
            }
            _ if !is_string(ty) => (None, Length, lengths),
            _ if has_dictionary(encoding) => {
                let (indices, entries) = (take(Data), packing.unpack(take(DictionaryData)));
                let strings = Strings::indexed(integers(&indices), integers(&lengths), entries, size)?;
                (Some(Leaf::Strings(strings)), Data, indices)
            }
            _ => {
                let loaded = Box::new(packing.unpack(take(Data)));
                let bytes = streams.streamed.remove(&id).map_or(loaded as _, |part| packing.stream(part));
                (Some(Leaf::Strings(Strings::Direct { lengths: integers(&lengths), bytes })), Data, lengths)
            }
        };
        streams.loaded.insert((id, kind), shown);
        Ok(leaf)
    }

    /// Checks a type's lengths before room is made for what they claim, and returns their size.
    fn measure(&self, id: usize, Summary { count, sum, greatest }: Summary, sizes: &mut Sizes) -> Result<usize> {
        let (unit, rows) = (if is_string(&self.tail.types[id]) { 1 } else { VALUE_SIZE }, self.stripe.rows);
        let [size, largest] = [sum, greatest].map(|len| (len as usize).saturating_mul(unit));
        if largest > MAX_ROW {
            return Err(self.too_large("in one row", MAX_ROW, "Check that the file is not damaged"));
        }
        let mut in_rows = size;
        if has_dictionary(&self.stripe.encodings[id]) {
            sizes.dictionaries += size.min(MAX_HELD) + count as usize * VIEW_SIZE;
            in_rows = (size / count.max(1) as usize).saturating_mul(rows);
        }
        if sizes.dictionaries > MAX_HELD {
            return Err(self.too_large("for one stripe's dictionary", MAX_HELD, "Write it with smaller stripes"));
        }
        sizes.total = sizes.total.saturating_add(in_rows).saturating_add(rows.saturating_mul(VALUE_SIZE));
        sizes.largest_row += largest;
        Ok(size)
    }

    fn library(&self, leaves: &[Option<Leaf>], streams: &Streams) -> Result<Box<dyn ArrayBatchDecoder>> {
        let renumbered = |id: usize| (id - self.types.start + 1) as u32;
        let (mut types, mut file) = (vec![root(&[1])], Shown(Vec::new()));
        let mut footer = StripeFooter { columns: vec![ColumnEncoding::default()], ..StripeFooter::default() };
        for (id, leaf) in self.types.clone().zip(leaves) {
            let mut ty = self.tail.types[id].clone();
            ty.subtypes.iter_mut().for_each(|child| *child = renumbered(*child as usize));
            if leaf.is_some() || matches!(ty.kind(), Kind::Short | Kind::Int | Kind::Date) {
                ty.set_kind(Kind::Long);
            }
            types.push(ty);
            footer.columns.push(self.stripe.encodings[id].clone());
            for kind in [Present, Data, Length, Secondary] {
                if let Some(blocks) = streams.loaded.get(&(id, kind)) {
                    let (column, length) = (Some(renumbered(id)), Some(blocks.len() as u64));
                    footer.streams.push(proto::Stream { kind: Some(kind.into()), column, length });
                    file.push(blocks.clone());
                }
            }
        }
        let (metadata, data_length) = (self.tail.packing.metadata(types)?, file.len());
        file.push(unpacked_blocks(&footer.encode_to_vec()).into());
        let (data_length, footer_length) = (Some(data_length), Some(file.len() - data_length));
        let place = StripeInformation { data_length, footer_length, ..StripeInformation::default() };
        let mut open = || {
            let stripe =
                orc_rust::stripe::Stripe::new(&mut file, &metadata, metadata.root_data_type(), &(&place).try_into()?)?;
            let column = &stripe.columns()[0];
            array_decoder_factory(column, &column.data_type().to_arrow_data_type(), &stripe)
        };
        open().map_err(|_| undecodable(self.name))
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
        let array = self.library.next_batch(rows, None).map_err(|_| undecodable(&self.name))?;
        if self.leaves.iter().all(Option::is_none) {
            return Ok(array);
        }
        complete(array.to_data(), &mut self.leaves.iter_mut())
            .map(make_array)
            .map_err(|error| explain(&self.name, error))
    }
}

fn explain(name: &str, error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|_| undecodable(name))
}

/// The library's own words may quote a value.
fn undecodable(name: &str) -> Error {
    damaged(format_args!("column `{name}` cannot be decoded"))
}

impl Shown {
    fn push(&mut self, bytes: Bytes) {
        self.0.push((self.len(), bytes));
    }

    /// Empty streams share their place with the next one.
    fn at(&self, offset: u64) -> Bytes {
        let after = self.0.partition_point(|(start, _)| *start <= offset);
        self.0[..after].last().map(|(_, bytes)| bytes.clone()).unwrap_or_default()
    }
}

impl ChunkReader for Shown {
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
