//! Turns the deciding columns of rows into entries: a key, and a rank that compares as bytes.
//!
//! ```text
//! rank = [era sync_id] cursor emitted_at era arrival is_deleted
//! ```
//!
//! The part in brackets is there only under a log cursor. `arrival` is `_airbyte_raw_id`, a version 7 UUID that rises with
//! the order of the input.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, StructArray, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{Float64Type, Int64Type};
use arrow::row::{RowConverter, Rows, SortField};
use iceberg::spec::{NestedFieldRef, PrimitiveType};
use roaring::RoaringBitmap;

use super::buckets::{Buckets, Outbox};
use super::filter::HashFilter;
use super::key::{CursorOrder, DELETED_AT, lies_in};
use crate::error::{Error, Result};
use crate::table::errors::unreadable_data;
use crate::table::files::{changes_of, coerce_column, column_by_id};
use crate::table::schema::source_name;

/// The era of this run's rows. Those of the table are of era 0, and those of earlier attempts lie between.
pub const THIS_RUN: u32 = u32::MAX;

/// The columns that decide, in the table's schema.
pub struct Columns {
    pub key: Vec<NestedFieldRef>,
    pub cursor: Option<NestedFieldRef>,
    pub cursor_order: CursorOrder,
    /// As `_airbyte_meta.changes` spells them.
    pub key_paths: Vec<String>,
    /// Its name, for errors.
    pub table: String,
    pub has_log_cursor: bool,
    pub raw_id: i32,
    pub extracted_at: i32,
    pub meta: i32,
    pub deleted_at: Option<i32>,
}

pub struct Sink {
    pub columns: Columns,
    pub buckets: Buckets,
    /// `None` if no row is to be checked against it.
    pub filter: Option<HashFilter>,
    /// Lies below the raw id of every row of this run.
    pub run_start: [u8; 16],
}

/// How the rows of one file are read.
pub struct FileRules {
    pub number: u32,
    pub deleted: RoaringBitmap,
    pub era: u32,
    /// Its keys are the ones to settle. The rows of other files compete only if they have such a key.
    pub is_incoming: bool,
    /// It was committed during this run, so it may hold the run's rows whoever wrote it.
    pub is_recent: bool,
    /// It was appended without deduplication, so it holds a log of changes from any number of syncs.
    pub is_change_log: bool,
}

impl FileRules {
    pub fn needs_raw_ids(&self) -> bool {
        self.is_incoming || self.is_recent || self.era > 0
    }
}

impl Sink {
    /// `first` is the position of the batch's first row.
    pub fn add(&self, file: &FileRules, batch: &RecordBatch, first: u32, outbox: &mut Outbox) -> Result<()> {
        let Self { columns, buckets, filter, run_start } = self;
        let key_columns = columns.key.iter().map(|field| column_by_id(batch, field.id).map(without_negative_zero));
        let keys = comparable(&key_columns.collect::<Result<Vec<_>>>()?)?;
        let (mut rows, mut hashes) = (Vec::new(), Vec::new());
        for (row, key) in (0..).zip(&keys) {
            let hash = buckets.hasher.hash_one(key.data());
            match filter {
                Some(filter) if !file.is_incoming && !filter.may_contain(hash) => continue,
                _ if file.deleted.contains(first + row) => continue,
                Some(filter) if file.is_incoming => filter.insert(hash),
                _ => {}
            }
            rows.push(row);
            hashes.push(hash);
        }
        let rows = UInt32Array::from(rows);
        let batch = &if rows.len() == batch.num_rows() { batch.clone() } else { take_record_batch(batch, &rows)? };

        let order =
            comparable(&[self.cursor(file, batch)?, vec![column_by_id(batch, columns.extracted_at)?]].concat())?;
        let column_if =
            |is_read: bool, id: Option<i32>| id.filter(|_| is_read).map(|id| column_by_id(batch, id)).transpose();
        let raw_ids = column_if(file.needs_raw_ids(), Some(columns.raw_id))?;
        let raw_ids = raw_ids.as_ref().and_then(|ids| ids.as_string_opt::<i32>());
        let (meta, deleted_at) =
            (column_if(file.is_change_log, Some(columns.meta))?, column_if(file.is_change_log, columns.deleted_at)?);
        let meta = meta.as_ref().and_then(|meta| meta.as_struct_opt());
        meta.map(|meta| self.ensure_exact_keys(meta)).transpose()?;
        let sync_ids = meta.and_then(|meta| meta.column_by_name("sync_id")?.as_primitive_opt::<Int64Type>());
        let is_deleted = deleted_at.zip(meta).map(|(deleted_at, meta)| deletions(&deleted_at, meta)).transpose()?;
        for (index, (&row, hash)) in rows.values().iter().zip(hashes).enumerate() {
            let arrival = raw_ids.map_or([0; 16], |ids| uuid_bytes(ids.value(index)));
            let era = if file.is_recent && arrival >= *run_start { THIS_RUN } else { file.era };
            let sync_id =
                sync_ids.filter(|ids| era == 0 && ids.is_valid(index)).map_or(0, |ids| ids.value(index).max(0));
            let run = (u128::from(era) << 64 | sync_id as u128).to_be_bytes();
            let mut end = [0; 21];
            end[..4].copy_from_slice(&era.to_be_bytes());
            end[4..20].copy_from_slice(&arrival);
            end[20] = is_deleted.as_ref().is_some_and(|rows| rows[index]).into();
            let rank = [if columns.has_log_cursor { &run[4..] } else { &[] }, order.row(index).data(), &end];
            outbox.push(hash, keys.row(row as usize).data(), &rank, (file.number, first + row));
        }
        buckets.take_from(outbox)
    }

    /// The columns by which the rows' cursors sort.
    fn cursor(&self, file: &FileRules, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let Some(field) = &self.columns.cursor else { return Ok(Vec::new()) };
        let column = column_by_id(batch, field.id)?;
        let is_text = field.field_type.as_primitive_type() == Some(&PrimitiveType::String);
        match &self.columns.cursor_order {
            CursorOrder::Typed(ty) if is_text => {
                let typed = coerce_column(&column, field, ty)?.0;
                if file.era == THIS_RUN && typed.null_count() > column.null_count() {
                    return Err(Error::config(format!(
                        "A record for table `{}` has a cursor `{}` that is no {ty}, so the wrong record could win. Give \
                         the field a type that can hold it in `column_types`.",
                        self.columns.table,
                        source_name(field)
                    )));
                }
                Ok(vec![typed])
            }
            CursorOrder::NumbersThenText if is_text => {
                Ok(vec![coerce_column(&column, field, &PrimitiveType::Double)?.0, column])
            }
            CursorOrder::Text | CursorOrder::Typed(_) | CursorOrder::NumbersThenText => Ok(vec![column]),
        }
    }

    /// Rows that were appended may have a key that was rounded or nulled, which a record for deduplication may not.
    fn ensure_exact_keys(&self, meta: &StructArray) -> Result<()> {
        let entries = changes_of(meta)?.1;
        for (field, reason) in entry_texts(entries, "field")?.iter().zip(entry_texts(entries, "reason")?) {
            let Some(field) = field.filter(|_| reason.is_some_and(|reason| reason.starts_with("DESTINATION_"))) else {
                continue;
            };
            if let Some(key) = self.columns.key_paths.iter().find(|key| lies_in(field, key) || lies_in(key, field)) {
                return Err(Error::config(format!(
                    "Table `{}` has rows whose key field `{key}` was not stored exactly, so keys that differ could merge. \
                     Give the field a type that can hold it in `column_types`, and refresh the stream.",
                    self.columns.table
                )));
            }
        }
        Ok(())
    }
}

/// One member of all entries of `_airbyte_meta.changes`.
fn entry_texts<'a>(entries: &'a StructArray, name: &str) -> Result<&'a StringArray> {
    entries.column_by_name(name).and_then(|texts| texts.as_string_opt()).ok_or_else(unreadable_data)
}

/// Nulls sort first.
fn comparable(columns: &[ArrayRef]) -> Result<Rows> {
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
    Ok(RowConverter::new(fields.collect())?.convert_columns(columns)?)
}

fn without_negative_zero(column: ArrayRef) -> ArrayRef {
    match column.as_primitive_opt::<Float64Type>() {
        Some(doubles) => Arc::new(doubles.unary::<_, Float64Type>(|value| value + 0.0)),
        None => column,
    }
}

/// Which rows had a time of deletion at the source. If the column could not hold it, the row's changes say so.
fn deletions(deleted_at: &ArrayRef, meta: &StructArray) -> Result<Vec<bool>> {
    let (changes, entries) = changes_of(meta)?;
    let fields = entry_texts(entries, "field")?;
    let was_changed = |range: &[i32]| (range[0]..range[1]).any(|entry| fields.value(entry as usize) == DELETED_AT);
    Ok(changes
        .value_offsets()
        .windows(2)
        .enumerate()
        .map(|(row, range)| deleted_at.is_valid(row) || was_changed(range))
        .collect())
}

/// Text that is no UUID sorts first.
#[inline]
fn uuid_bytes(text: &str) -> [u8; 16] {
    uuid::Uuid::try_parse(text).unwrap_or_default().into_bytes()
}
