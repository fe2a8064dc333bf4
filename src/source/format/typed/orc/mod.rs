//! ORC, through `orc-rust`. This thread decodes the wanted columns of each stripe, and the pool writes them as JSON.
//!
//! The library decodes every stream but two kinds, which `patches.rs` explains. It is not given the file's own footers,
//! for the reasons in `tail.rs` and `decode.rs`.

mod decode;
mod error;
mod integers;
mod patches;
mod stripe;
mod tail;

use self::decode::Pass;
use self::stripe::Stripe;
use self::tail::FileTail;
use super::arrow::{self, Table};
use crate::error::{Error, Result};
use crate::protocol::settings::Settings;
use crate::source::fetch::{Access, Input};
use crate::source::format::discovery::Discovery;
use crate::source::format::interface::Format;
use crate::source::record::RecordSink;

/// The stripes whose downloads are planned together have about this many types in all.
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

    fn discover(&self, input: Input, discovery: &mut Discovery) -> Result<()> {
        discovery.add_columns(arrow::columns(
            &FileTail::read(&input.content.random_access()?)?.columns(self.decimal_as_float)?.0,
        )?);
        Ok(())
    }

    fn read(&self, input: Input, sink: &mut RecordSink) -> Result<()> {
        let file = input.content.random_access()?;
        let tail = FileTail::read(&file)?;
        let (types, ids) = tail.columns(self.decimal_as_float)?;
        let mut table = Table::new(types, sink)?;
        let ids: Vec<_> = table.indexes.iter().map(|index| ids[*index].clone()).collect();
        if let Some(column) = ids.iter().position(|ids| tail.encrypted.iter().any(|id| ids.contains(id))) {
            return Err(Error::config(format!(
                "its column `{}` is encrypted. Leave it out with `read_columns`, or write it without encryption.",
                table.name(column)
            )));
        }
        for stripes in tail.stripes.chunks(PLANNED_TYPES.div_ceil(tail.types.len())) {
            let stripes = Stripe::read_all(&file, &tail, stripes, &ids)?;
            let passes: Vec<_> = stripes.iter().map(|stripe| stripe.passes(&tail)).collect();
            let ranges = stripes.iter().zip(&passes).flat_map(|(stripe, passes)| {
                passes.iter().flat_map(|pass| stripe.streams(pass.clone())).map(|stream| vec![stream.range.clone()])
            });
            let mut readers = file.readers(ranges)?.into_iter();
            for (stripe, passes) in stripes.iter().zip(&passes) {
                table.write(sink, stripe.rows, passes, |table, columns, take| {
                    Pass { table, tail: &tail, stripe, ids: &ids, columns }.decode(&mut readers, take)
                })?;
            }
        }
        Ok(())
    }
}
