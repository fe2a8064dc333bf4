//! Gives the columns of a Parquet file the shape that the table has now:
//! <https://iceberg.apache.org/spec/#column-projection>.

use std::slice::from_ref;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StructArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, SchemaRef};
use hashbrown::HashMap;
use iceberg::arrow::schema_to_arrow_schema;
use iceberg::spec::MappedField;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::error::Result;
use crate::table::errors::unreadable_data;
use crate::table::schema::{Fields, Ids, descendants, to_schema};

/// The columns to read.
#[derive(Clone)]
pub struct Projection {
    pub schema: SchemaRef,
    pub ids: Arc<Ids>,
}

/// A column of a file, at any depth.
pub struct FileColumn {
    name: String,
    pub id: Option<i32>,
    children: Vec<FileColumn>,
}

impl Projection {
    pub fn new(fields: &Fields) -> Result<Self> {
        let ids = descendants(fields).iter().map(|field| field.id).collect::<Ids>().into();
        Ok(Self { schema: schema_to_arrow_schema(&to_schema(fields)?)?.into(), ids })
    }

    /// A column that the file lacks is null.
    pub fn align(&self, columns: &[FileColumn], batch: RecordBatch) -> Result<RecordBatch> {
        let aligned = align_members(columns, &batch.into(), self.schema.fields())?;
        Ok(RecordBatch::try_new(self.schema.clone(), aligned)?)
    }
}

impl FileColumn {
    /// `mapping` gives ids by name, for files that have none of their own.
    pub fn all(fields: &[FieldRef], mapping: &[Arc<MappedField>]) -> Vec<Self> {
        let column = |field: &FieldRef| {
            let by_name = mapping.iter().find(|mapped| mapped.names().contains(field.name()));
            // Writers name a list's element as they like.
            let is_element = fields.len() == 1 && mapping.len() == 1 && mapping[0].names().contains(&"element".into());
            let mapped = by_name.or(mapping.first().filter(|_| is_element));
            let children = Self::all(&arrow_children(field), mapped.map_or(&[], |mapped| mapped.fields()));
            Self {
                name: field.name().clone(),
                id: id_of(field).or(mapped.and_then(|mapped| mapped.field_id())),
                children,
            }
        };
        fields.iter().map(column).collect()
    }

    /// The ids of the leaves, in the file's order.
    pub fn leaf_ids(columns: &[Self]) -> Vec<Option<i32>> {
        let leaves =
            |column: &Self| if column.children.is_empty() { vec![column.id] } else { Self::leaf_ids(&column.children) };
        columns.iter().flat_map(leaves).collect()
    }
}

fn id_of(field: &Field) -> Option<i32> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

fn arrow_children(field: &Field) -> Vec<FieldRef> {
    match field.data_type() {
        DataType::Struct(members) => members.to_vec(),
        DataType::List(element) => vec![element.clone()],
        DataType::Map(entries, _) => arrow_children(entries),
        _ => Vec::new(),
    }
}

fn align_members(columns: &[FileColumn], arrays: &StructArray, wanted: &[FieldRef]) -> Result<Vec<ArrayRef>> {
    let by_name: HashMap<_, _> = arrays.column_names().into_iter().zip(arrays.columns()).collect();
    let by_id: HashMap<_, _> =
        columns.iter().filter_map(|column| Some((column.id?, (column, *by_name.get(&*column.name)?)))).collect();
    let member = |field: &FieldRef| match id_of(field).and_then(|id| by_id.get(&id)) {
        Some((column, array)) => align(column, array, field),
        None => Ok(new_null_array(field.data_type(), arrays.len())),
    };
    wanted.iter().map(member).collect()
}

fn align(column: &FileColumn, array: &ArrayRef, wanted: &Field) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match (wanted.data_type(), array.data_type(), &column.children[..]) {
        (DataType::Struct(members), DataType::Struct(_), children) => Arc::new(StructArray::try_new(
            members.clone(),
            align_members(children, array.as_struct(), members)?,
            nulls,
        )?),
        (DataType::List(element), DataType::List(_), [child]) => {
            let list = array.as_list::<i32>();
            Arc::new(ListArray::try_new(
                element.clone(),
                list.offsets().clone(),
                align(child, list.values(), element)?,
                nulls,
            )?)
        }
        (DataType::Map(entry, is_sorted), DataType::Map(..), children) => {
            let (map, members) = (array.as_map(), arrow_children(entry));
            let arrays = align_members(children, map.entries(), &members)?;
            let entries = StructArray::try_new(members.into(), arrays, None)?;
            Arc::new(MapArray::try_new(entry.clone(), map.offsets().clone(), entries, nulls, *is_sorted)?)
        }
        (wanted, _, []) => cast_with_options(array, wanted, &CastOptions { safe: false, ..CastOptions::default() })?,
        _ => return Err(unreadable_data()),
    })
}

/// The column with this id, at any depth. One that lies in a list has a value for each item, and not for each row.
pub fn column_by_id(batch: &RecordBatch, id: i32) -> Result<ArrayRef> {
    fn find(fields: &[FieldRef], arrays: &[ArrayRef], id: i32) -> Option<ArrayRef> {
        fields.iter().zip(arrays).find_map(|(field, array)| match field.data_type() {
            _ if id_of(field) == Some(id) => Some(array.clone()),
            DataType::Struct(members) => find(members, array.as_struct().columns(), id),
            DataType::List(element) => find(from_ref(element), from_ref(array.as_list::<i32>().values()), id),
            _ => None,
        })
    }
    find(batch.schema_ref().fields(), batch.columns(), id).ok_or_else(unreadable_data)
}
