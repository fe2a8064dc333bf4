//! Writes Arrow batches to one file of a table.
//!
//! Records go through the destination's own Parquet writer. This one is for rows that were read from the table, which
//! may have columns of any type that another engine has added, and for position deletes.

use std::sync::Arc;

use iceberg::arrow::schema_to_arrow_schema;
use iceberg::spec::{DataContentType, DataFile, SchemaRef, Struct};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::metrics::describe;
use crate::error::Result;
use crate::memory::MIB;
use crate::runtime::{compute, stopped};
use crate::store::Upload;
use crate::table::storage::{Storage, attributes};

const ROW_GROUP_SIZE: usize = 16 * MIB;

pub type Encoder = ArrowWriter<Vec<u8>>;

pub struct FileWriter {
    uri: String,
    schema: SchemaRef,
    content: DataContentType,
    upload: Upload,
}

impl FileWriter {
    /// The encoder is apart from the writer, since it works on the CPU pool.
    pub fn start(
        storage: &Storage,
        key: String,
        schema: SchemaRef,
        content: DataContentType,
        codec: Compression,
    ) -> Result<(Self, Encoder)> {
        let mut properties =
            WriterProperties::builder().set_compression(codec).set_max_row_group_bytes(Some(ROW_GROUP_SIZE));
        if content == DataContentType::PositionDeletes {
            // Readers tell which data file the deletes are for by the bounds of its whole path.
            properties =
                properties.set_statistics_truncate_length(None).set_column_dictionary_enabled("pos".into(), false);
        }
        let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        let encoder = ArrowWriter::try_new_with_options(Vec::new(), schema_to_arrow_schema(&schema)?.into(), options)?;
        let (uri, attributes) = (storage.uri(&key), Arc::new(attributes(&key)));
        Ok((Self { uri, schema, content, upload: storage.services.uploader.begin(key, attributes) }, encoder))
    }

    /// Uploads the row groups that are finished.
    pub async fn drain(&mut self, encoder: &mut Encoder) -> Result<()> {
        Ok(self.upload.write(std::mem::take(encoder.inner_mut()).into()).await?)
    }

    pub async fn finish(mut self, mut encoder: Encoder, partition: Struct) -> Result<DataFile> {
        let (footer, mut encoder) = compute(move || (encoder.finish(), encoder)).await.map_err(stopped)?;
        let footer = footer?;
        self.drain(&mut encoder).await?;
        self.upload.finish().await?;
        describe(self.uri, encoder.bytes_written() as u64, &footer, &self.schema, self.content, partition)
    }
}
