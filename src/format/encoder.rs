//! How one stream is written: its format, its columns, and the encoding of its batches.

use bytes::Bytes;

use super::compiled::{Compiled, CompiledCell, CompiledRef, RowFormat};
use super::container::avro::AvroBlocks;
use super::container::parquet::{self, RowGroupBuilder, RowGroups};
use super::container::{BatchSummary, Chunk, Container};
use super::options::{Format, OnInvalid, TableColumns, ValueRules};
use super::row::csv::CsvRows;
use super::row::encode::TypedRows;
use super::row::jsonl::JsonlRows;
use super::row::metadata::SyncIds;
use super::row::plan::Plan;
use super::row::protobuf::Slots;
use crate::error::{Error, Result};
use crate::memory::{KIB, MIB};
use crate::protocol::catalog::{ConfiguredStream, StreamName};
use crate::protocol::protobuf::{FrameError, JsonPrinter, RecordFrame};
use crate::schema::names::DATA_FIELD;
use crate::schema::{self, Property, StreamSchema, Target, Type};

pub struct StreamEncoder {
    format: Format,
    name: StreamName,
    schema: StreamSchema,
    /// If it is set, it counts in place of `schema`.
    table: Option<TableColumns>,
    ids: SyncIds,
    keeps_originals: bool,
    watched: Vec<String>,
    expects_frames: bool,
    /// Avro's marker between blocks. It must outlast the compiled schema, since an object can.
    sync_marker: [u8; 16],
    outline: Outline,
    compiled: CompiledCell,
}

/// What must be known of every stream before its first record.
#[derive(Default)]
struct Outline {
    /// Parquet's leaf columns, without the metadata.
    leaf_count: usize,
    renames: Vec<(String, String)>,
}

/// A batch of rows, encoded. It can go into any object of its stream.
pub struct EncodedBatch {
    pub bytes: Vec<Bytes>,
    pub(super) summary: BatchSummary,
}

/// The sizes that suit a stream's format, in bytes of rows.
#[derive(Clone, Copy)]
pub struct BatchSizes {
    /// What one core encodes at a time.
    pub chunk: usize,
    pub batch: usize,
    /// The most that is appended at once, which may make a batch by itself.
    pub run: usize,
    /// The memory that encoding a batch takes however few rows it has.
    pub overhead: usize,
}

impl StreamEncoder {
    /// `watched` are the top-level keys whose values `RowWriter::value_of` will be asked for.
    pub fn new(format: Format, configured: &ConfiguredStream, rules: ValueRules, watched: &[&str]) -> Result<Self> {
        let (name, schema) = (configured.stream.full_name(), StreamSchema::new(configured, rules.column_types));
        Ok(Self {
            format,
            outline: Outline::new(format, &name, &schema)?,
            name,
            schema,
            table: None,
            ids: SyncIds { sync: configured.sync_id.unwrap_or(0), generation: configured.generation_id.unwrap_or(0) },
            keeps_originals: rules.on_invalid != OnInvalid::Null,
            watched: watched.iter().map(|name| name.to_string()).collect(),
            expects_frames: false,
            sync_marker: uuid::Uuid::new_v4().into_bytes(),
            compiled: CompiledCell::new(),
        })
    }

    /// Prepares it for records that come as protobuf frames. This must come before any use.
    pub fn expect_frames(&mut self) {
        self.expects_frames = true;
    }

    /// Prints the frame's watched fields as a JSON object.
    pub fn print_watched(&self, record: &RecordFrame, printer: &mut JsonPrinter) -> Result<(), FrameError> {
        self.compiled().slots().print_watched(record, printer)
    }

    /// Makes a Parquet encoder write a table's files.
    pub fn write_to_table(&mut self, table: TableColumns, watched: &[&str]) {
        self.watched = watched.iter().map(|name| name.to_string()).collect();
        (self.table, self.compiled) = (Some(table), CompiledCell::new());
    }

    /// Each field whose column got a suffix to tell it from another, with the column's name.
    pub fn renames(&self) -> &[(String, String)] {
        &self.outline.renames
    }

    /// For batches of at most `most` bytes.
    pub fn batch_sizes(&self, most: usize) -> BatchSizes {
        let sizes = match self.format {
            Format::Jsonl { .. } | Format::Csv { .. } | Format::Avro(_) => {
                BatchSizes { chunk: 256 * KIB, batch: 256 * KIB, run: 2 * MIB, overhead: 0 }
            }
            Format::Parquet(options) => {
                let columns = parquet::METADATA_LEAVES + self.outline.leaf_count.max(1);
                // A two-byte integer in a row takes eight in a column, and the row group's size is an upper bound.
                let batch = options.row_group_size / 4;
                // Each chunk makes a page for every column, and small pages compress badly.
                let chunk = (columns * 10 * KIB).clamp(256 * KIB, 4 * MIB);
                BatchSizes { chunk, batch, run: batch.min(2 * MIB), overhead: columns * parquet::MEMORY_PER_COLUMN }
            }
        };
        BatchSizes { batch: sizes.batch.min(most), run: sizes.run.min(most), ..sizes }
    }

    /// The path of the field in a `Note`, such as `lines.[].price`.
    pub fn field_path(&self, field: u32) -> String {
        let mut path = String::new();
        self.compiled().rows.plan().inspect(|plan| plan.write_path(field, &[], &mut path));
        path
    }

    /// The name of the type of the field in a `Note`.
    pub fn field_type(&self, field: u32) -> String {
        self.compiled().rows.plan().map(|plan| plan.type_name(field).to_owned()).unwrap_or_default()
    }

    /// For Parquet, whose batches are large: a builder that encodes a batch's chunks while later rows still come.
    pub fn start_row_group(&self, expected_rows: u64) -> Option<RowGroupBuilder> {
        match &self.compiled().container {
            Container::Parquet(groups) => Some(groups.start(expected_rows)),
            Container::Plain | Container::Gzip | Container::Avro(_) => None,
        }
    }

    /// `chunks` are those of the batch that were not added to `started`.
    pub fn encode(&self, started: Option<RowGroupBuilder>, chunks: Vec<Chunk>) -> Result<EncodedBatch> {
        let (bytes, summary) = self.compiled().container.encode(started, chunks)?;
        Ok(EncodedBatch { bytes, summary })
    }

    #[inline(always)]
    pub(super) fn watches_keys(&self) -> bool {
        !self.watched.is_empty()
    }

    #[inline(always)]
    pub(super) fn compiled(&self) -> CompiledRef<'_> {
        self.compiled.get(|| self.compile())
    }

    fn compile(&self) -> Compiled {
        let text_container = |gzip| if gzip { Container::Gzip } else { Container::Plain };
        let (mut rows, container, header) = match self.format {
            Format::Jsonl { flat, gzip } => {
                (RowFormat::Jsonl(JsonlRows::new(self.ids, flat)), text_container(gzip), Vec::new())
            }
            Format::Csv { flat, gzip, delimiter } => {
                let columns = if flat { self.schema.property_names() } else { Vec::new() };
                let rows = CsvRows::new(self.ids, delimiter, &columns, self.keeps_originals);
                let header = rows.header(&columns);
                (RowFormat::Csv(rows), text_container(gzip), header)
            }
            Format::Avro(codec) => {
                let ((rows, columns), blocks) =
                    (self.typed_rows(Target::Avro), AvroBlocks::new(codec, self.sync_marker));
                let header = blocks.header(&self.name, &columns);
                (rows, Container::Avro(blocks), header)
            }
            Format::Parquet(options) => {
                let (rows, columns) = self.typed_rows(Target::Parquet);
                let field_ids = self.table.as_ref().map(|table| &table.field_ids[..]);
                (
                    rows,
                    Container::Parquet(RowGroups::new(options, &self.name, &columns, field_ids)),
                    parquet::MAGIC.into(),
                )
            }
        };
        if let RowFormat::Csv(CsvRows { plan: Some(plan), .. }) | RowFormat::Typed(TypedRows { plan: Some(plan), .. }) =
            &mut rows
        {
            self.watched.iter().for_each(|name| plan.watch(name));
        }
        let slots =
            self.expects_frames.then(|| Slots::new(&self.schema.literal_property_names(), rows.plan(), &self.watched));
        Compiled { rows, slots, container, header: header.into_boxed_slice().into() }
    }

    /// Also gives the file's columns. A schema with no properties gets one, which holds the whole record.
    fn typed_rows(&self, target: Target) -> (RowFormat, Vec<Property>) {
        let (mut columns, data_column) = match &self.table {
            Some(table) => (table.columns.clone(), &*table.data_column),
            None => (self.schema.columns(target).expect("`new` has checked the paths"), DATA_FIELD),
        };
        let plan = (!columns.is_empty()).then(|| Plan::typed(&columns, target));
        if columns.is_empty() {
            columns.push(Property { name: DATA_FIELD.into(), column: data_column.into(), ty: Type::TEXT });
        }
        (RowFormat::Typed(TypedRows { plan, ids: self.ids, keeps_originals: self.keeps_originals }), columns)
    }
}

impl Outline {
    fn new(format: Format, name: &StreamName, schema: &StreamSchema) -> Result<Self> {
        let (target, has_codec) = match format {
            Format::Jsonl { .. } | Format::Csv { .. } => return Ok(Self::default()),
            Format::Avro(codec) => (Target::Avro, codec.avro_name().is_some()),
            Format::Parquet(options) => (Target::Parquet, options.codec.parquet_id().is_some()),
        };
        if !has_codec {
            return Err(Error::config(format!("{target:?} does not have this codec. Choose another.")));
        }
        let columns = schema.columns(target).map_err(|unknown| unknown.error(name))?;
        let leaf_count = match target {
            Target::Avro => 0,
            Target::Parquet => columns.iter().map(|column| column.ty.leaf_count()).sum(),
        };
        if leaf_count > parquet::MAX_LEAVES {
            return Err(Error::config(format!(
                "Stream `{name}` has {leaf_count} columns, nested ones included, and the limit for Parquet is {}. Deselect \
                 fields, give large objects the type `string` in `column_types`, or choose another format.",
                parquet::MAX_LEAVES
            )));
        }
        let renamed = schema::renamed_columns(&columns, target).into_iter();
        Ok(Self {
            leaf_count,
            renames: renamed.map(|property| (property.name.clone(), property.column.clone())).collect(),
        })
    }
}

impl EncodedBatch {
    /// About how much it adds to an object, its share of the trailer included.
    pub fn weight(&self) -> u64 {
        self.size() + self.summary.trailer_size()
    }

    pub(super) fn size(&self) -> u64 {
        self.bytes.iter().map(|bytes| bytes.len() as u64).sum()
    }
}
