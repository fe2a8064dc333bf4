//! Any file, as numbered chunks of its bytes.

use crate::error::Result;
use crate::memory::MIB;
use crate::protocol::settings::Settings;
use crate::source::fetch::Access;
use crate::source::fetch::{Input, read_up_to};
use crate::source::format::interface::Format;
use crate::source::record::schema::{Columns, JsonType};
use crate::source::record::{Position, RecordSink, value};

const COLUMNS: [(&str, JsonType); 3] =
    [("data", JsonType::String), ("relativePath", JsonType::String), ("partIndex", JsonType::Integer)];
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

    fn read(&self, input: Input, sink: &mut RecordSink) -> Result<()> {
        let (template, key, chunk) = (sink.template(), input.entry.key.clone(), self.chunk);
        let columns = COLUMNS.map(|(name, _)| template.column(name));
        let (mut stream, chunks_per_job) = (input.content.stream()?, (MIB / chunk).clamp(1, 2048));
        for first in (0u64..).step_by(chunks_per_job) {
            let mut bytes = Vec::new();
            if read_up_to(&mut stream, chunk * chunks_per_job, &mut bytes)? == 0 {
                break;
            }
            let ([data, path, part], key) = (columns.clone(), key.clone());
            sink.spawn(bytes.len(), move |writer| {
                (first..).zip(bytes.chunks(chunk)).try_for_each(|(index, bytes)| {
                    writer.begin();
                    data.iter().for_each(|column| value::base64(writer.field(column), bytes));
                    path.iter().for_each(|column| value::string(writer.field(column), key.as_bytes()));
                    part.iter().for_each(|column| value::integer(writer.field(column), index));
                    writer.end(|| Position::Row(index + 1))
                })
            })?;
        }
        Ok(())
    }
}
