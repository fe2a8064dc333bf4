//! Where a stripe has the streams of the wanted columns.

use std::ops::Range;

use orc_rust::proto::stream::Kind;
use orc_rust::proto::{ColumnEncoding, StripeFooter, StripeInformation, Type, column_encoding, r#type};

use super::damaged;
use super::tail::{Tail, ensure_small, read_footer};
use crate::error::Result;
use crate::memory::KIB;
use crate::source::object::{Input, Part, Ranges};

/// Shorter streams of strings are loaded too, and so come in one request with their neighbours.
const MAX_LOADED: u64 = 256 * KIB as u64;

pub struct Stripe {
    pub rows: usize,
    /// For each wanted column.
    pub streams: Vec<Vec<Stream>>,
    /// For each of the file's types.
    pub encodings: Vec<ColumnEncoding>,
    pub writer_zone: Option<String>,
}

pub struct Stream {
    pub type_id: usize,
    pub kind: Kind,
    pub range: Range<u64>,
    /// The bytes of strings are read as they are needed. Other streams are loaded whole.
    pub is_streamed: bool,
}

impl Stripe {
    /// Their footers are fetched together. `columns` has the types that each wanted column spans.
    pub fn read_all(
        ranges: &Ranges,
        tail: &Tail,
        stripes: &[StripeInformation],
        columns: &[Range<usize>],
    ) -> Result<Vec<Self>> {
        let footer_of = |stripe: &StripeInformation| {
            let start = stripe.offset().saturating_add(stripe.index_length()).saturating_add(stripe.data_length());
            Ok(vec![ensure_small(start..start.saturating_add(stripe.footer_length()))?])
        };
        let footers = ranges.parts(stripes.iter().map(footer_of).collect::<Result<Vec<_>>>()?)?;
        let read = |(stripe, mut part): (&StripeInformation, Part)| {
            let stored = part.read_bytes(stripe.footer_length() as usize).map_err(Input::error)?;
            Self::new(stripe, read_footer(&tail.packing, stored)?, &tail.types, columns)
        };
        stripes.iter().zip(footers).map(read).collect()
    }

    /// In the order in which they are read: those that are loaded one by one, and then the others side by side.
    pub fn groups(&self, columns: Range<usize>) -> impl Iterator<Item = Vec<Range<u64>>> {
        let streamed = self.ranges(columns.clone(), true).collect();
        self.ranges(columns, false).map(|range| vec![range]).chain([streamed])
    }

    pub fn ranges(&self, columns: Range<usize>, streamed: bool) -> impl Iterator<Item = Range<u64>> {
        let streams = self.streams[columns].iter().flatten();
        streams.filter(move |stream| stream.is_streamed == streamed).map(|stream| stream.range.clone())
    }

    fn new(stripe: &StripeInformation, footer: StripeFooter, types: &[Type], columns: &[Range<usize>]) -> Result<Self> {
        let (mut streams, mut end) = (Vec::from_iter(columns.iter().map(|_| Vec::new())), stripe.offset());
        for stream in &footer.streams {
            let (type_id, range) = (stream.column() as usize, end..end.saturating_add(stream.length()));
            end = range.end;
            let column = columns.partition_point(|types| types.end <= type_id);
            if let Ok(kind @ (Kind::Present | Kind::Data | Kind::Length | Kind::DictionaryData | Kind::Secondary)) =
                Kind::try_from(stream.kind.unwrap_or_default())
                && columns.get(column).is_some_and(|types| types.contains(&type_id))
            {
                let is_direct = footer.columns.get(type_id).is_some_and(|encoding| !has_dictionary(encoding));
                let is_streamed =
                    kind == Kind::Data && is_string(&types[type_id]) && is_direct && stream.length() > MAX_LOADED;
                streams[column].push(Stream { type_id, kind, range, is_streamed });
            }
        }
        let lacks_encodings = columns.last().is_some_and(|types| types.end > footer.columns.len());
        if lacks_encodings || end - stripe.offset() > stripe.index_length() + stripe.data_length() {
            return Err(damaged("a stripe does not match its footer"));
        }
        let rows = stripe.number_of_rows() as usize;
        Ok(Self { rows, streams, encodings: footer.columns, writer_zone: footer.writer_timezone })
    }
}

impl Stream {
    pub fn size(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }
}

pub fn is_string(ty: &Type) -> bool {
    matches!(ty.kind(), r#type::Kind::String | r#type::Kind::Varchar | r#type::Kind::Char | r#type::Kind::Binary)
}

pub fn has_dictionary(encoding: &ColumnEncoding) -> bool {
    matches!(encoding.kind(), column_encoding::Kind::Dictionary | column_encoding::Kind::DictionaryV2)
}
