//! Decodes some columns of a stripe, a batch at a time.
//!
//! The library's decoders get a stripe footer that lists only these columns. The stripe's own footer would make it
//! download indexes, and panic on a writer's time zone such as `GMT+08:00`.

use std::cell::RefCell;
use std::io;
use std::ops::Range;

use arrow::array::make_array;
use bytes::Bytes;
use hashbrown::HashMap;
use orc_rust::array_decoder::{ArrayBatchDecoder, array_decoder_factory};
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind::{Data, DictionaryData, Length, Secondary};
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{self, ColumnEncoding, StripeFooter, StripeInformation, stream};
use orc_rust::reader::ChunkReader;

use super::error::damaged;
use super::integers::{Integers, Summary};
use super::patches::{self, Dictionary, Patch, Timestamps};
use super::stripe::Stripe;
use super::tail::{FileTail, root_type};
use crate::error::{Error, Result};
use crate::memory::MIB;
use crate::source::fetch::over_limit;
use crate::source::format::interface::MAX_ROW;
use crate::source::format::typed::arrow::{Table, TakeBatch, VALUE_SIZE};
use crate::store::PieceReader;

/// For one column of one stripe, as it is stored. Writers aim at 64 MiB for a whole stripe.
const MAX_STORED: usize = 96 * MIB;
/// For the unpacked dictionaries of one column of one stripe.
const MAX_DICTIONARIES: usize = 64 * MIB;
/// What an entry of a dictionary takes besides its bytes.
const VIEW_SIZE: usize = 16;

const SMALLER_STRIPES: &str = "Write it with smaller stripes, or leave the column out with `read_columns`";

pub struct Pass<'a> {
    pub table: &'a Table,
    pub tail: &'a FileTail,
    pub stripe: &'a Stripe,
    /// The type ids of each wanted column.
    pub ids: &'a [Range<usize>],
    /// The wanted columns that this pass decodes.
    pub columns: Range<usize>,
}

/// By the id of their type, and their kind.
type Streams = HashMap<(usize, stream::Kind), Bytes>;

/// About the bytes of some columns' values, from their streams of lengths.
#[derive(Default)]
struct Sizes {
    total: usize,
    largest_row: usize,
    dictionaries: usize,
}

/// Answers the library's requests in the order in which it makes them: the stripe's footer, and then each stream.
struct Replies(RefCell<std::vec::IntoIter<Bytes>>);

impl Pass<'_> {
    /// `readers` must give a reader for each of `Stripe::streams` next.
    pub fn decode(&self, readers: &mut impl Iterator<Item = PieceReader>, take: TakeBatch) -> Result<()> {
        let (mut streams, mut sizes, mut patches) = (self.load(readers)?, Sizes::default(), Vec::new());
        for column in self.columns.clone() {
            sizes.dictionaries = 0;
            let own = self.ids[column].clone().map(|id| self.prepare(column, id, &mut streams, &mut sizes));
            patches.push(own.collect::<io::Result<Vec<_>>>().map_err(|error| self.explain(column, error))?);
        }
        let (mut decoders, rows) = (self.open(streams, &patches)?, self.stripe.rows);
        let batch_rows = self.table.batch_size(rows, sizes.total).min(MAX_ROW / sizes.largest_row.clamp(1, MAX_ROW));
        for done in (0..rows).step_by(batch_rows) {
            let (len, mut arrays) = (batch_rows.min(rows - done), Vec::new());
            for ((column, decoder), patches) in self.columns.clone().zip(&mut decoders).zip(&mut patches) {
                let array = decoder.next_batch(len, None).map_err(io::Error::other);
                let array = array.and_then(|array| patches::apply(array.to_data(), &mut patches.iter_mut()));
                arrays.push(make_array(array.map_err(|error| self.explain(column, error))?));
            }
            take(len, arrays)?;
        }
        Ok(())
    }

    fn load(&self, readers: &mut impl Iterator<Item = PieceReader>) -> Result<Streams> {
        for column in self.columns.clone() {
            if self.stripe.streams(column..column + 1).iter().map(|stream| stream.size()).sum::<usize>() > MAX_STORED {
                let what = format_args!("one stripe of its column `{}`", self.table.name(column));
                return Err(over_limit(what, MAX_STORED, SMALLER_STRIPES));
            }
        }
        let mut streams = Streams::new();
        for (stream, mut reader) in self.stripe.streams(self.columns.clone()).into_iter().zip(readers) {
            let bytes =
                reader.read_bytes(stream.size()).and_then(|bytes| self.tail.codec.check(&bytes).map(|()| bytes));
            let column = self.ids.partition_point(|ids| ids.end <= stream.type_id);
            streams.insert((stream.type_id, stream.kind), bytes.map_err(|error| self.explain(column, error))?);
        }
        Ok(streams)
    }

    /// Measures one type's values, and takes the streams that its patch decodes, if it needs one.
    fn prepare(&self, column: usize, id: usize, streams: &mut Streams, sizes: &mut Sizes) -> io::Result<Option<Patch>> {
        let (kind, encoding, codec) = (self.tail.types[id].kind(), self.stripe.encodings[id].kind(), self.tail.codec);
        let is_version_2 = matches!(encoding, Encoding::DirectV2 | Encoding::DictionaryV2);
        let has_dictionary = is_string(kind) && matches!(encoding, Encoding::Dictionary | Encoding::DictionaryV2);
        let [lengths, data] = [Length, Data].map(|kind| streams.get(&(id, kind)).cloned().unwrap_or_default());
        let integers = |stream: &Bytes| Integers::new(codec.unpack(stream.clone()), is_version_2);
        let mut take = |kind| streams.remove(&(id, kind)).unwrap_or_default();

        // The library makes room for whatever the lengths claim, so they are checked first.
        let Summary { count, sum, greatest } = integers(&lengths).summary()?;
        let (unit, rows, name) =
            (if is_string(kind) { 1 } else { VALUE_SIZE }, self.stripe.rows, self.table.name(column));
        let [size, largest] = [sum, greatest].map(|len| (len as usize).saturating_mul(unit));
        if largest > MAX_ROW {
            let remedy = "Check that the file is not damaged, or leave the column out with `read_columns`";
            return Err(io::Error::other(over_limit(format_args!("a value of its column `{name}`"), MAX_ROW, remedy)));
        }
        let in_rows = if has_dictionary { (size / count.max(1) as usize).saturating_mul(rows) } else { size };
        sizes.total = sizes.total.saturating_add(in_rows).saturating_add(rows.saturating_mul(VALUE_SIZE));
        sizes.largest_row += largest;

        if has_dictionary {
            sizes.dictionaries += size.min(MAX_DICTIONARIES) + count as usize * VIEW_SIZE;
            if sizes.dictionaries > MAX_DICTIONARIES {
                let what = format_args!("one stripe's dictionary of its column `{name}`");
                return Err(io::Error::other(over_limit(what, MAX_DICTIONARIES, SMALLER_STRIPES)));
            }
            let entries = codec.unpack(take(DictionaryData));
            return Ok(Some(Patch::Dictionary(Dictionary::new(integers(&data), integers(&lengths), entries, size)?)));
        }
        if matches!(kind, Kind::Timestamp | Kind::TimestampInstant) {
            let zone = self.stripe.writer_zone.as_deref().filter(|_| kind == Kind::Timestamp);
            let timestamps = Timestamps::new(integers(&take(Secondary)), zone).map_err(io::Error::other)?;
            return Ok(Some(Patch::Timestamps(timestamps)));
        }
        Ok(None)
    }

    /// The library's decoder for each column. The types are numbered anew, under a root that has only these columns.
    fn open(&self, streams: Streams, patches: &[Vec<Option<Patch>>]) -> Result<Vec<Box<dyn ArrayBatchDecoder>>> {
        let (mut types, mut roots, mut new_ids) = (vec![proto::Type::default()], Vec::new(), HashMap::new());
        let mut footer = StripeFooter { columns: vec![ColumnEncoding::default()], ..StripeFooter::default() };
        for (ids, patches) in self.ids[self.columns.clone()].iter().zip(patches) {
            let first = types.len();
            let new_id = |id: usize| (id - ids.start + first) as u32;
            roots.push(new_id(ids.start));
            for (id, patch) in ids.clone().zip(patches) {
                let mut ty = self.tail.types[id].clone();
                ty.subtypes.iter_mut().for_each(|child| *child = new_id(*child as usize));
                match ty.kind() {
                    _ if patch.is_some() => ty.set_kind(Kind::Long),
                    Kind::Short | Kind::Int | Kind::Date => ty.set_kind(Kind::Long),
                    // As a string, the library would refuse text that is not UTF-8.
                    kind if is_string(kind) => ty.set_kind(Kind::Binary),
                    _ => {}
                }
                types.push(ty);
                footer.columns.push(self.stripe.encodings[id].clone());
                new_ids.insert(id, new_id(id));
            }
        }
        types[0] = root_type(roots);
        let mut replies = vec![Bytes::new()];
        for ((id, kind), bytes) in streams {
            footer.streams.push(proto::Stream { kind: Some(kind.into()), column: Some(new_ids[&id]), length: None });
            replies.push(bytes);
        }
        replies[0] = self.tail.codec.encode_footer(&footer).into();
        let (metadata, mut replies) = (self.tail.codec.metadata(types)?, Replies(replies.into_iter().into()));
        let mut open = || -> orc_rust::error::Result<_> {
            let info = (&StripeInformation::default()).try_into()?;
            let stripe = orc_rust::stripe::Stripe::new(&mut replies, &metadata, metadata.root_data_type(), &info)?;
            let columns = stripe.columns().iter();
            columns
                .map(|column| array_decoder_factory(column, &column.data_type().to_arrow_data_type(), &stripe))
                .collect()
        };
        open().map_err(|_| damaged("a stripe does not match its types"))
    }

    /// The library's own words could quote a value.
    fn explain(&self, column: usize, error: io::Error) -> Error {
        let name = self.table.name(column);
        error.downcast().unwrap_or_else(|_| damaged(format_args!("column `{name}` cannot be decoded")))
    }
}

fn is_string(kind: Kind) -> bool {
    matches!(kind, Kind::String | Kind::Varchar | Kind::Char | Kind::Binary)
}

impl ChunkReader for Replies {
    type T = io::Empty;

    fn len(&self) -> u64 {
        0
    }

    fn get_read(&self, _offset: u64) -> io::Result<Self::T> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn get_bytes(&self, _offset: u64, _length: u64) -> io::Result<Bytes> {
        self.0.borrow_mut().next().ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }
}
