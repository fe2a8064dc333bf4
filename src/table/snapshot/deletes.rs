//! Position deletes: <https://iceberg.apache.org/spec/#position-delete-files>.
//!
//! This connector keeps at most one delete file for each data file, and replaces it when more rows go. Other engines also
//! write delete files that are shared by the data files of a partition.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;
use hashbrown::{HashMap, HashSet};
use iceberg::metadata_columns::{
    RESERVED_FIELD_ID_DELETE_FILE_PATH as PATH_ID, RESERVED_FIELD_ID_DELETE_FILE_POS as POS_ID,
};
use iceberg::spec::{DataContentType, NestedField, NestedFieldRef, PrimitiveLiteral, PrimitiveType, Struct};
use roaring::RoaringBitmap;

use super::contents::{Contents, TableFile};
use crate::error::{Error, Result};
use crate::runtime::{compute, stopped};
use crate::table::files::{FileKind, FileWriter, Projection, file_range};
use crate::table::handle::Table;
use crate::table::schema::to_schema;

const BATCH_ROWS: usize = 8192;

/// The delete files of a snapshot.
#[derive(Default)]
pub struct Deletes {
    by_data_file: HashMap<String, Vec<TableFile>>,
    /// By spec and partition.
    shared: HashMap<(i32, Struct), Vec<TableFile>>,
    equality: Vec<TableFile>,
}

impl Deletes {
    pub fn of(contents: &Contents) -> Self {
        let mut deletes = Self::default();
        for delete in contents.files() {
            let list = match (delete.file.content_type(), only_target(delete)) {
                (DataContentType::Data, _) => continue,
                (DataContentType::EqualityDeletes, _) => &mut deletes.equality,
                (DataContentType::PositionDeletes, Some(path)) => deletes.by_data_file.entry(path).or_default(),
                (DataContentType::PositionDeletes, None) => deletes.shared.entry(partition_of(delete)).or_default(),
            };
            list.push(delete.clone());
        }
        deletes
    }

    /// Whether equality deletes may apply to the file. They would not apply to a rewritten one.
    pub fn has_equality_deletes_for(&self, data: &TableFile) -> bool {
        self.equality.iter().any(|delete| delete.sequence > data.sequence)
    }

    /// The delete files that are for this data file alone.
    pub fn own(&self, data: &TableFile) -> impl Iterator<Item = &TableFile> {
        self.by_data_file.get(data.path()).into_iter().flatten().filter(|delete| delete.sequence >= data.sequence)
    }

    pub fn shared(&self, data: &TableFile) -> impl Iterator<Item = &TableFile> {
        let path = PrimitiveLiteral::String(data.path().into());
        let may_apply = move |delete: &&TableFile| {
            let bounds = file_range(&delete.file, PATH_ID).bounds;
            delete.sequence >= data.sequence && bounds.is_none_or(|(least, greatest)| least <= path && path <= greatest)
        };
        self.shared.get(&partition_of(data)).into_iter().flatten().filter(may_apply)
    }

    /// The paths of the delete files that apply to none of these data files.
    pub fn unused(&self, live: &[&TableFile]) -> impl Iterator<Item = String> {
        let used = live.iter().flat_map(|data| self.own(data).chain(self.shared(data))).map(TableFile::path);
        let used: HashSet<_> = used.collect();
        let oldest = live.iter().map(|data| data.sequence).min().unwrap_or(i64::MAX);
        let positional = self.by_data_file.values().chain(self.shared.values()).flatten();
        let unused = positional.filter(move |delete| !used.contains(delete.path()));
        unused
            .chain(self.equality.iter().filter(move |delete| delete.sequence <= oldest))
            .map(|delete| delete.path().into())
    }

    /// The positions of the file's deleted rows.
    pub async fn positions(&self, table: &Table, data: &TableFile) -> Result<RoaringBitmap> {
        let (files, mut positions): (Vec<_>, _) =
            (self.own(data).chain(self.shared(data)).collect(), RoaringBitmap::new());
        for delete in files {
            let (file, projection) = (table.open_file(&delete.file).await?, Projection::new(&fields())?);
            for row_group in file.row_groups() {
                let (path, rows) = (data.path().to_owned(), data.file.record_count());
                let add = move |positions: &mut RoaringBitmap, batch: RecordBatch, _| {
                    let deletes =
                        batch.column(0).as_string::<i32>().iter().zip(batch.column(1).as_primitive::<Int64Type>());
                    let own = deletes.filter_map(|(target, position)| position.filter(|_| target == Some(&path)));
                    positions.extend(own.filter(|position| (*position as u64) < rows).map(|position| position as u32));
                    Ok(())
                };
                positions = file.scan(row_group, &projection, positions, add).await?;
            }
        }
        Ok(positions)
    }
}

fn partition_of(file: &TableFile) -> (i32, Struct) {
    (file.spec_id, file.file.partition().clone())
}

fn only_target(delete: &TableFile) -> Option<String> {
    delete.file.referenced_data_file().or_else(|| match file_range(&delete.file, PATH_ID).bounds? {
        (PrimitiveLiteral::String(least), PrimitiveLiteral::String(greatest)) if least == greatest => Some(least),
        _ => None,
    })
}

fn fields() -> [NestedFieldRef; 2] {
    [(PATH_ID, "file_path", PrimitiveType::String), (POS_ID, "pos", PrimitiveType::Long)]
        .map(|(id, name, ty)| NestedField::required(id, name, ty.into()).into())
}

pub async fn write_deletes(table: &Table, data: &TableFile, positions: RoaringBitmap) -> Result<TableFile> {
    let (key, schema) = (table.new_files.new_key(FileKind::PositionDeletes), to_schema(&fields())?.into());
    let (writer, mut encoder) =
        FileWriter::start(&table.storage, key, schema, DataContentType::PositionDeletes, table.warehouse.codec)?;
    let (path, schema) = (data.path().to_owned(), Projection::new(&fields())?.schema);
    let encode = move || {
        let paths = StringArray::from_iter_values(std::iter::repeat_n(path, BATCH_ROWS.min(positions.len() as usize)));
        let mut positions = positions.into_iter().peekable();
        while positions.peek().is_some() {
            let batch =
                Int64Array::from_iter_values(positions.by_ref().take(BATCH_ROWS).map(i64::from).collect::<Vec<_>>());
            let columns: Vec<ArrayRef> = vec![Arc::new(paths.slice(0, batch.len())), Arc::new(batch)];
            encoder.write(&RecordBatch::try_new(schema.clone(), columns)?)?;
        }
        Ok::<_, Error>(encoder)
    };
    let file = writer.finish(compute(encode).await.map_err(stopped)??, data.file.partition().clone()).await?;
    Ok(TableFile::new(file, data.spec_id))
}
