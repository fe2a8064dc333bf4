//! Any file, as numbered chunks of its bytes.

use super::{Access, Format};
use crate::error::Result;
use crate::memory::MIB;
use crate::protocol::settings::Settings;
use crate::source::object::{Input, read_up_to};
use crate::source::record::{Place, Records, value};
use crate::source::schema::{Columns, Kind};

const COLUMNS: [(&str, Kind); 3] =
    [("data", Kind::String), ("relativePath", Kind::String), ("partIndex", Kind::Integer)];
const MAX_CHUNK: usize = 16 * MIB;

pub struct Binary {
    chunk: usize,
}

impl Binary {
    pub fn new(settings: &Settings) -> Result<Self> {
        Ok(Self { chunk: settings.integer("chunk_bytes", 1..=MAX_CHUNK as i64)?.map_or(MIB, |bytes| bytes as usize) })
    }
}

impl Format for Binary {
    fn fixed_columns(&self) -> Option<Columns> {
        Some(COLUMNS.into_iter().map(|(name, kind)| (name.into(), kind.schema())).collect())
    }

    fn access(&self) -> Access {
        Access::Packed
    }

    fn read(&self, input: Input, records: &mut Records) -> Result<()> {
        let (shape, entry, chunk) = (records.shape(), input.object.entry.clone(), self.chunk);
        let columns = COLUMNS.map(|(name, _)| shape.column(name));
        let (mut stream, chunks_per_job) = (input.stream(), (MIB / chunk).clamp(1, 2048));
        for first in (0u64..).step_by(chunks_per_job) {
            let mut bytes = Vec::new();
            if read_up_to(&mut stream, chunk * chunks_per_job, &mut bytes)? == 0 {
                break;
            }
            let ([data, path, part], entry) = (columns.clone(), entry.clone());
            records.spawn(bytes.len(), move |batch| {
                (first..).zip(bytes.chunks(chunk)).try_for_each(|(index, bytes)| {
                    batch.begin();
                    data.iter().for_each(|column| value::base64(batch.field(column), bytes));
                    path.iter().for_each(|column| value::string(batch.field(column), entry.key.as_bytes()));
                    part.iter().for_each(|column| value::integer(batch.field(column), index));
                    batch.end(|| Place::Row(index + 1))
                })
            })?;
        }
        Ok(())
    }
}
