//! Where a stripe has the streams of the wanted columns.

use std::ops::Range;

use orc_rust::proto::stream::Kind;
use orc_rust::proto::{ColumnEncoding, StripeFooter, StripeInformation};

use super::error::damaged;
use super::tail::{FileTail, ensure_small};
use crate::error::Result;
use crate::memory::KIB;
use crate::source::fetch::{RandomAccess, read_error};
use crate::source::format::typed::arrow::plan_passes;
use crate::store::PieceReader;

pub struct Stripe {
    pub rows: usize,
    /// The streams of each wanted column.
    columns: Vec<Vec<Stream>>,
    /// By the id of their type.
    pub encodings: Vec<ColumnEncoding>,
    pub writer_zone: Option<String>,
}

pub struct Stream {
    pub type_id: usize,
    pub kind: Kind,
    pub range: Range<u64>,
}

impl Stripe {
    /// Their footers are fetched together. `ids` has the type ids of each wanted column.
    pub fn read_all(
        file: &RandomAccess,
        tail: &FileTail,
        stripes: &[StripeInformation],
        ids: &[Range<usize>],
    ) -> Result<Vec<Self>> {
        let footer_of = |stripe: &StripeInformation| {
            let start = stripe.offset().saturating_add(stripe.index_length()).saturating_add(stripe.data_length());
            Ok(vec![ensure_small(start..start.saturating_add(stripe.footer_length()))?])
        };
        let footers = file.readers(stripes.iter().map(footer_of).collect::<Result<Vec<_>>>()?)?;
        let read = |(stripe, mut footer): (&StripeInformation, PieceReader)| {
            let stored = footer.read_bytes(stripe.footer_length() as usize).map_err(read_error)?;
            Self::new(stripe, tail.codec.decode_footer(stored)?, ids)
        };
        stripes.iter().zip(footers).map(read).collect()
    }

    /// The streams of these wanted columns, in the order of the file.
    pub fn streams(&self, columns: Range<usize>) -> Vec<&Stream> {
        let mut streams: Vec<_> = self.columns[columns].iter().flatten().collect();
        streams.sort_by_key(|stream| stream.range.start);
        streams
    }

    /// The library holds each stream twice, with one block unpacked. A dictionary is unpacked whole.
    pub fn passes(&self, tail: &FileTail) -> Vec<Range<usize>> {
        const USUAL_RATIO: usize = 4;
        let need = |stream: &Stream| match (stream.kind, stream.size() * USUAL_RATIO) {
            (Kind::DictionaryData, unpacked) => unpacked,
            (_, unpacked) => 4 * KIB + 2 * stream.size() + unpacked.min(tail.codec.block_size),
        };
        plan_passes(self.columns.iter().map(|streams| streams.iter().map(need).sum()))
    }

    fn new(stripe: &StripeInformation, footer: StripeFooter, ids: &[Range<usize>]) -> Result<Self> {
        let (mut columns, mut end) = (Vec::from_iter(ids.iter().map(|_| Vec::new())), stripe.offset());
        for stream in &footer.streams {
            let (type_id, range) = (stream.column() as usize, end..end.saturating_add(stream.length()));
            end = range.end;
            let column = ids.partition_point(|ids| ids.end <= type_id);
            if let Ok(kind @ (Kind::Present | Kind::Data | Kind::Length | Kind::DictionaryData | Kind::Secondary)) =
                Kind::try_from(stream.kind.unwrap_or_default())
                && ids.get(column).is_some_and(|ids| ids.contains(&type_id))
            {
                columns[column].push(Stream { type_id, kind, range });
            }
        }
        let lacks_encodings = ids.last().is_some_and(|ids| ids.end > footer.columns.len());
        if lacks_encodings || end - stripe.offset() > stripe.index_length() + stripe.data_length() {
            return Err(damaged("a stripe does not match its footer"));
        }
        let rows = stripe.number_of_rows() as usize;
        Ok(Self { rows, columns, encodings: footer.columns, writer_zone: footer.writer_timezone })
    }
}

impl Stream {
    pub fn size(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }
}
