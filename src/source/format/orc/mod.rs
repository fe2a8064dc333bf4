//! ORC. This thread fetches and decodes the wanted columns of each stripe, and the pool writes them as JSON.

mod column;
mod integers;
mod leaves;
mod streams;
mod strings;
mod stripe;
mod tail;
mod timestamps;

use std::fmt::Display;
use std::ops::Range;

use column::{Column, Decoder};
use orc_rust::proto::stream::Kind;
use stripe::{Stream, Stripe};
use tail::Tail;

use super::arrow::{self, Table, Take};
use super::{Access, Format, MAX_ROW};
use crate::error::{Error, Result};
use crate::memory::KIB;
use crate::protocol::settings::Settings;
use crate::source::object::Input;
use crate::source::record::Records;
use crate::source::schema::Columns;

/// The stripes that are planned together have about this many types in all.
const PLANNED_TYPES: usize = 20_000;

pub struct Orc {
    decimal_as_float: bool,
}

impl Orc {
    pub fn new(settings: &Settings) -> Result<Self> {
        Ok(Self { decimal_as_float: settings.flag("decimal_as_float")?.unwrap_or(false) })
    }
}

impl Format for Orc {
    fn access(&self) -> Access {
        Access::ByRange
    }

    fn columns(&self, input: Input) -> Result<Columns> {
        arrow::columns(&Tail::read(&input.ranges()?)?.columns(self.decimal_as_float)?.0)
    }

    fn read(&self, input: Input, records: &mut Records) -> Result<()> {
        let ranges = input.ranges()?;
        let tail = Tail::read(&ranges)?;
        let (forms, spans) = tail.columns(self.decimal_as_float)?;
        let mut table = Table::new(forms, records)?;
        let spans: Vec<_> = table.places.iter().map(|place| spans[*place].clone()).collect();
        if let Some(column) = spans.iter().position(|types| tail.encrypted.iter().any(|id| types.contains(id))) {
            return Err(arrow::encrypted(table.name(column)));
        }
        for stripes in tail.stripes.chunks(PLANNED_TYPES.div_ceil(tail.types.len())) {
            let stripes = Stripe::read_all(&ranges, &tail, stripes, &spans)?;
            let groups =
                stripes.iter().flat_map(|stripe| bands(&tail, stripe).into_iter().flat_map(|band| stripe.groups(band)));
            let mut parts = ranges.parts(groups)?;
            for stripe in &stripes {
                table.write(records, stripe.rows, &bands(&tail, stripe), |table, band, take| {
                    let loaded = stripe.ranges(band.clone(), false).count();
                    let mut loaded = Vec::from_iter(parts.by_ref().take(loaded)).into_iter();
                    let open = |at: usize| {
                        let (name, types, streams) = (table.name(at), spans[at].clone(), &stripe.streams[at]);
                        Column { name, tail: &tail, stripe, types, streams }.open(&mut loaded, &mut parts)
                    };
                    decode(table, band.map(open).collect::<Result<_>>()?, stripe.rows, take)
                })?;
            }
        }
        Ok(())
    }
}

/// Each stream has one block unpacked, and a dictionary all of them.
fn bands(tail: &Tail, stripe: &Stripe) -> Vec<Range<usize>> {
    const USUAL_RATIO: usize = 4;
    let need = |stream: &Stream| match (stream.kind, stream.size() * USUAL_RATIO) {
        (Kind::DictionaryData, unpacked) => unpacked,
        (_, unpacked) if stream.is_streamed => 4 * KIB + unpacked.min(3 * tail.packing.block_size),
        (_, unpacked) => 4 * KIB + stream.size() + unpacked.min(tail.packing.block_size),
    };
    arrow::bands(stripe.streams.iter().map(|streams| streams.iter().map(need).sum()))
}

fn decode(table: &Table, mut decoders: Vec<Decoder>, rows: usize, take: Take) -> Result<()> {
    let total = decoders.iter().fold(0usize, |total, decoder| total.saturating_add(decoder.sizes.total));
    let largest_row: usize = decoders.iter().map(|decoder| decoder.sizes.largest_row).sum();
    let size = table.batch_size(rows, total).min(MAX_ROW / largest_row.clamp(1, MAX_ROW));
    (0..rows).step_by(size).try_for_each(|done| {
        let len = size.min(rows - done);
        take(len, decoders.iter_mut().map(|decoder| decoder.next(len)).collect::<Result<_>>()?)
    })
}

fn damaged(why: impl Display) -> Error {
    super::is_not("valid ORC", why)
}
