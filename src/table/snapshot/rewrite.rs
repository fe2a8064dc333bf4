//! Copies the live rows of some data files into a new one.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use iceberg::spec::{DataContentType, DataFile, SchemaRef, Struct};
use roaring::RoaringBitmap;
use tokio::sync::Semaphore;

use super::contents::TableFile;
use crate::error::Result;
use crate::memory::MIB;
use crate::table::files::{Conversion, Encoder, FileKind, FileWriter};
use crate::table::handle::Table;

/// Each rewrite holds a row group and its upload, some 50 MiB.
static REWRITES: Semaphore = Semaphore::const_new(3);

/// A dictionary lets a row group hold any number of long values, and the next rewrite may have to decode them at once.
const MAX_DECODED_ROW_GROUP: usize = 48 * MIB;

/// Each input comes with the positions to leave out. `schema` is the one that the conversion leads to.
pub async fn rewrite(
    table: &Table,
    inputs: Vec<(&TableFile, RoaringBitmap)>,
    conversion: &Arc<Conversion>,
    schema: &SchemaRef,
    kind: FileKind,
    partition: Struct,
) -> Result<DataFile> {
    let _turn = REWRITES.acquire().await;
    let key = table.new_files.new_key(kind);
    let (mut writer, mut encoder) =
        FileWriter::start(&table.storage, key, schema.clone(), DataContentType::Data, table.warehouse.codec)?;
    let mut decoded = 0;
    for (input, deleted) in inputs {
        let (file, deleted) = (table.open_file(&input.file).await?, Arc::new(deleted));
        for row_group in file.row_groups() {
            let (deleted, convert) = (deleted.clone(), conversion.clone());
            let copy = move |(encoder, decoded): &mut (Encoder, usize), batch: RecordBatch, first: u32| {
                let is_live = (first..first + batch.num_rows() as u32).map(|position| !deleted.contains(position));
                let live = filter_record_batch(&batch, &BooleanArray::new(is_live.collect(), None))?;
                if *decoded > MAX_DECODED_ROW_GROUP || encoder.in_progress_rows() == 0 {
                    encoder.flush()?;
                    *decoded = 0;
                }
                *decoded += live.get_array_memory_size();
                Ok(encoder.write(&convert.apply(&live)?)?)
            };
            (encoder, decoded) = file.scan(row_group, &conversion.from, (encoder, decoded), copy).await?;
            writer.drain(&mut encoder).await?;
        }
    }
    writer.finish(encoder, partition).await
}
