//! The four formats: bytes in, bytes out, with no network and no async.
//!
//! Writing has three steps. A `RowWriter` turns each record into a row. `StreamEncoder::encode` turns a batch of rows into a
//! piece of a file, independently of every other batch. A `Framer` puts the header and the trailer around pieces.

mod avro;
pub mod codec;
mod csv;
pub mod gzip;
mod jsonl;
pub mod parquet;
mod plan;
mod quoting;
mod row;
mod usual;
mod walk;

use bytes::Bytes;
pub use parquet::RowGroupBuilder;
pub use row::{Metadata, OnInvalid, RawId, RowWriter};

use self::codec::Codec;
use crate::error::Result;
use crate::memory::{FrozenBuffer, KIB, MIB};
use crate::protocol::catalog::ConfiguredStream;
use crate::schema::{self, Target};

const SHORTEST_RECORD: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Jsonl { flat: bool, gzip: bool },
    Csv { flat: bool, gzip: bool, delimiter: char },
    Avro(Codec),
    Parquet(parquet::Options),
}

/// How one stream is written, worked out once from its schema.
pub struct StreamEncoder {
    rows: row::RowFormat,
    container: Container,
    header: Bytes,
    watches: bool,
}

enum Container {
    Plain,
    Gzip,
    Avro(avro::Blocks),
    Parquet(parquet::RowGroups),
}

/// Whole rows, as a `RowWriter` wrote them.
pub struct Chunk {
    pub bytes: FrozenBuffer,
    pub rows: u64,
    /// Its place in its batch.
    pub number: usize,
}

/// An encoded batch. It can go into any object of its stream.
pub struct EncodedBatch {
    pub bytes: Vec<Bytes>,
    summary: Summary,
}

/// What the object's trailer must know of a piece.
enum Summary {
    Nothing,
    Gzip(gzip::Crc),
    RowGroup(parquet::RowGroup),
}

/// Frames the pieces of one object.
#[derive(Default)]
pub struct Framer {
    size: u64,
    crc: gzip::Crc,
    row_groups: Vec<(u64, parquet::RowGroup)>,
}

/// How many bytes of rows make a chunk, and how many a batch of chunks.
#[derive(Clone, Copy)]
pub struct BatchSizes {
    pub chunk: usize,
    pub batch: usize,
    /// The most that is appended at once, which may make a batch by itself.
    pub run: usize,
}

impl Format {
    /// Every extension that any format gives, longest first.
    pub const EXTENSIONS: [&str; 6] = [".jsonl.gz", ".csv.gz", ".parquet", ".jsonl", ".avro", ".csv"];

    pub fn extension(&self) -> &'static str {
        match self {
            Self::Jsonl { gzip: true, .. } => ".jsonl.gz",
            Self::Jsonl { .. } => ".jsonl",
            Self::Csv { gzip: true, .. } => ".csv.gz",
            Self::Csv { .. } => ".csv",
            Self::Avro(_) => ".avro",
            Self::Parquet(_) => ".parquet",
        }
    }

    pub fn content_type(&self) -> &'static str {
        match self {
            Self::Jsonl { gzip: true, .. } | Self::Csv { gzip: true, .. } => gzip::CONTENT_TYPE,
            Self::Jsonl { .. } => "application/x-ndjson",
            Self::Csv { .. } => "text/csv",
            Self::Avro(_) => "application/avro",
            Self::Parquet(_) => "application/vnd.apache.parquet",
        }
    }
}

impl StreamEncoder {
    /// `watched` are the top-level keys whose values `RowWriter::value_of` will be asked for.
    pub fn new(format: Format, configured: &ConfiguredStream, on_invalid: OnInvalid, watched: &[&str]) -> Result<Self> {
        let name = configured.stream.full_name();
        let ids = row::Ids { sync: configured.sync_id.unwrap_or(0), generation: configured.generation_id.unwrap_or(0) };
        let text = |gzip, header: Vec<u8>| if gzip { (Container::Gzip, header) } else { (Container::Plain, header) };
        let (mut rows, (container, header)) = match format {
            Format::Jsonl { flat, gzip } => {
                (row::RowFormat::Jsonl(jsonl::Lines::new(ids, flat)), text(gzip, Vec::new()))
            }
            Format::Csv { flat, gzip, delimiter } => {
                let columns = if flat { schema::property_names(configured) } else { Vec::new() };
                let lines = csv::Lines::new(ids, delimiter, &columns);
                let header = lines.header(&columns);
                (row::RowFormat::Csv(lines), text(gzip, header))
            }
            Format::Avro(codec) => {
                let columns = schema::columns(configured, Target::Avro);
                let blocks = avro::Blocks::new(codec);
                let header = blocks.header(&name, &columns);
                (row::RowFormat::typed(ids, &columns, on_invalid), (Container::Avro(blocks), header))
            }
            Format::Parquet(options) => {
                let columns = schema::columns(configured, Target::Parquet);
                let row_groups = parquet::RowGroups::new(options, &name, &columns)?;
                (
                    row::RowFormat::typed(ids, &columns, on_invalid),
                    (Container::Parquet(row_groups), parquet::MAGIC.into()),
                )
            }
        };
        rows.watch(watched);
        Ok(Self { rows, container, header: header.into(), watches: !watched.is_empty() })
    }

    /// The sizes that suit the format, for batches of at most `most` bytes.
    pub fn batch_sizes(&self, most: usize) -> BatchSizes {
        let (chunk, batch, run) = match &self.container {
            // Each chunk makes a page for every column, and small pages compress badly.
            Container::Parquet(groups) => (
                (groups.column_count() * 10 * KIB).clamp(256 * KIB, 4 * MIB),
                groups.input_size(),
                groups.input_size().min(2 * MIB),
            ),
            _ => (256 * KIB, 256 * KIB, 2 * MIB),
        };
        BatchSizes { chunk, batch: batch.min(most), run: run.min(most) }
    }

    /// About how many bytes of rows a byte of sparse input can make, since an absent field still takes room.
    pub fn growth(&self) -> usize {
        self.rows.plan().map_or(1, |plan| plan.root.growth(SHORTEST_RECORD))
    }

    /// The path of a field that a `RowWriter` reported.
    pub fn field_path(&self, field: u32) -> String {
        let mut path = String::new();
        self.rows.plan().inspect(|plan| plan.write_path(field, &[], &mut path));
        path
    }

    /// If the format's batches are large, a draft in which to encode one while its rows still come.
    pub fn draft(&self, expected_rows: u64) -> Option<RowGroupBuilder> {
        if let Container::Parquet(groups) = &self.container { Some(groups.draft(expected_rows)) } else { None }
    }

    pub fn add_to_draft(&self, draft: &RowGroupBuilder, chunk: Chunk) -> Result<()> {
        if let Container::Parquet(groups) = &self.container { groups.add(draft, chunk) } else { Ok(()) }
    }

    /// `chunks` are those of the batch that are not in its draft.
    pub fn encode(&self, draft: Option<RowGroupBuilder>, chunks: Vec<Chunk>) -> Result<EncodedBatch> {
        let mut bytes = Vec::new();
        let mut summary = Summary::Nothing;
        match &self.container {
            Container::Plain => {
                for chunk in chunks {
                    bytes.append(&mut chunk.bytes.into_pieces()?);
                }
            }
            Container::Gzip => {
                let mut crc = gzip::Crc::default();
                for chunk in chunks {
                    bytes.push(gzip::compress_piece(&chunk.bytes.into_contiguous()?, &mut crc)?);
                }
                summary = Summary::Gzip(crc);
            }
            Container::Avro(blocks) => {
                for chunk in chunks {
                    bytes.extend(blocks.encode(chunk.bytes.into_contiguous()?, chunk.rows)?);
                }
            }
            Container::Parquet(groups) => summary = Summary::RowGroup(groups.encode(draft, chunks, &mut bytes)?),
        }
        Ok(EncodedBatch { bytes, summary })
    }
}

impl EncodedBatch {
    /// About how much it adds to an object, its share of the trailer included.
    pub fn weight(&self) -> u64 {
        self.size() + if let Summary::RowGroup(group) = &self.summary { group.footer_size() } else { 0 }
    }

    fn size(&self) -> u64 {
        self.bytes.iter().map(|bytes| bytes.len() as u64).sum()
    }
}

impl Framer {
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The bytes to append to the object for this piece.
    pub fn add(&mut self, layout: &StreamEncoder, mut piece: EncodedBatch) -> Result<Vec<Bytes>> {
        let piece_size = piece.size();
        if self.size == 0 {
            let header = match layout.container {
                Container::Gzip => {
                    [gzip::HEADER, &gzip::compress_piece(&layout.header, &mut self.crc)?].concat().into()
                }
                _ => layout.header.clone(),
            };
            self.size = header.len() as u64;
            piece.bytes.insert(0, header);
        }
        match piece.summary {
            Summary::Nothing => {}
            Summary::Gzip(crc) => self.crc.combine(&crc),
            Summary::RowGroup(group) => self.row_groups.push((self.size, group)),
        }
        self.size += piece_size;
        Ok(piece.bytes)
    }

    /// The bytes that end the object.
    pub fn finish(self, layout: &StreamEncoder) -> Result<Bytes> {
        match &layout.container {
            Container::Plain | Container::Avro(_) => Ok(Bytes::new()),
            Container::Gzip => Ok(gzip::trailer(&self.crc)),
            Container::Parquet(groups) => groups.footer(self.row_groups),
        }
    }
}
