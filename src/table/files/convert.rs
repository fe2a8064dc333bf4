//! Converts rows from one schema to another. A value goes through its JSON text and the rules for a record's values, and
//! one that its new column cannot hold exactly is kept in `_airbyte_meta.changes`.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, Float64Array, Int32Array, Int64Array, ListArray,
    RecordBatch, StringArray, StructArray, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, interleave};
use arrow::datatypes::{DataType, FieldRef};
use hashbrown::HashMap;
use iceberg::arrow::type_to_arrow_type;
use iceberg::spec::{NestedField, NestedFieldRef, PrimitiveLiteral, PrimitiveType, Type};

use super::align::Projection;
use super::render::render;
use crate::error::{Error, Result};
use crate::json::Cursor;
use crate::schema::Scalar;
use crate::schema::coerce::{Coerced, Invalid};
use crate::schema::names::METADATA_FIELDS;
use crate::table::errors::unreadable_data;
use crate::table::schema::{Fields, Ids, descendants, literal, pair, scalar_of, source_name};

const META: &str = METADATA_FIELDS[2];

pub struct Conversion {
    /// The columns to read.
    pub from: Projection,
    to: Projection,
    fields: [Vec<NestedFieldRef>; 2],
    /// The id in the old schema of each field of the new one.
    origins: HashMap<i32, i32>,
    /// The new ids of the key's fields, and of a cursor that is compared as it is stored. Later records must still match them.
    keys: Ids,
}

/// A value that its column does not hold as it was.
pub struct Loss {
    index: usize,
    /// The entry's `change` and `reason`.
    entry: [&'static str; 2],
    original: String,
}

/// The row and the path of the value at an index of an array.
type Locate<'a> = &'a dyn Fn(usize) -> (usize, String);

impl Conversion {
    pub fn new(from: &Fields, to: &Fields, keys: Ids) -> Result<Self> {
        let origins = pair(from, to).into_iter().map(|(old, new)| (new.id, old.id)).collect();
        Ok(Self {
            from: Projection::new(from)?,
            to: Projection::new(to)?,
            fields: [from.into(), to.into()],
            origins,
            keys,
        })
    }

    /// Whether readers of the new schema would miss or misread anything in a file of the old one.
    pub fn is_needed(from: &Fields, to: &Fields) -> bool {
        let stays = |(old, new): &(NestedFieldRef, NestedFieldRef)| {
            old.id == new.id && old.field_type.as_primitive_type() == new.field_type.as_primitive_type()
        };
        pair(from, to).into_iter().filter(stays).count() < descendants(from).len()
    }

    pub fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let ([from, to], wanted, mut changes) = (&self.fields, self.to.schema.fields(), Vec::new());
        let mut columns =
            self.members(&batch.clone().into(), from, to, wanted, &|row| (row, String::new()), &mut changes)?;
        if !changes.is_empty() {
            let meta = &mut columns[self.to.schema.index_of(META)?];
            changes.sort_by_key(|(row, _)| *row);
            *meta = add_changes(meta.as_struct_opt().ok_or_else(unreadable_data)?, &changes)?;
        }
        Ok(RecordBatch::try_new(self.to.schema.clone(), columns)?)
    }

    fn members(
        &self,
        arrays: &StructArray,
        from: &Fields,
        to: &Fields,
        wanted: &[FieldRef],
        locate: Locate,
        changes: &mut Vec<(usize, [String; 3])>,
    ) -> Result<Vec<ArrayRef>> {
        let old: HashMap<_, _> =
            from.iter().zip(arrays.columns()).map(|(field, array)| (field.id, (field, array))).collect();
        let member = |(field, wanted): (&NestedFieldRef, &FieldRef)| {
            let Some((old, array)) = self.origins.get(&field.id).and_then(|id| old.get(id)) else {
                return Ok(new_null_array(wanted.data_type(), arrays.len()));
            };
            let locate = |index| match locate(index) {
                (row, path) if path.is_empty() => (row, source_name(field).into()),
                (row, path) => (row, format!("{path}.{}", source_name(field))),
            };
            self.column(array, old, field, wanted.data_type(), &locate, changes)
        };
        to.iter().zip(wanted).map(member).collect()
    }

    fn column(
        &self,
        array: &ArrayRef,
        from: &NestedField,
        to: &NestedField,
        wanted: &DataType,
        locate: Locate,
        changes: &mut Vec<(usize, [String; 3])>,
    ) -> Result<ArrayRef> {
        let nulls = array.nulls().cloned();
        match (&*from.field_type, &*to.field_type, wanted) {
            (old, new, _) if old == new => Ok(array.clone()),
            (Type::Struct(old), Type::Struct(new), DataType::Struct(wanted)) => {
                let members = self.members(array.as_struct(), old.fields(), new.fields(), wanted, locate, changes)?;
                Ok(Arc::new(StructArray::try_new(wanted.clone(), members, nulls)?))
            }
            (Type::List(old), Type::List(new), DataType::List(wanted)) => {
                let (list, offsets) = (array.as_list::<i32>(), array.as_list::<i32>().offsets());
                let locate = |item: usize| {
                    let index = offsets.partition_point(|start| *start as usize <= item).saturating_sub(1);
                    let (row, path) = locate(index);
                    (row, format!("{path}.[{}]", item - offsets[index] as usize))
                };
                let items = self.column(
                    list.values(),
                    &old.element_field,
                    &new.element_field,
                    wanted.data_type(),
                    &locate,
                    changes,
                )?;
                Ok(Arc::new(ListArray::try_new(wanted.clone(), offsets.clone(), items, nulls)?))
            }
            (old, Type::Primitive(new), _) => {
                let (converted, losses) = coerce_column(array, from, new)?;
                if self.keys.contains(&to.id) && (!losses.is_empty() || is_respelled(array, old, &converted, to)) {
                    return Err(Error::config(format!(
                        "The key or cursor field `{}` has stored values that the type {new} cannot hold as the source sent \
                         them, so records could match the wrong rows. Choose another type in `column_types`, such as its \
                         old one, or refresh the stream.",
                        source_name(to)
                    )));
                }
                for Loss { index, entry: [change, reason], original } in losses {
                    let (row, path) = locate(index);
                    changes.push((row, [path.clone(), change.into(), reason.into()]));
                    changes.push((row, [path, "ORIGINAL".into(), original]));
                }
                Ok(converted)
            }
            _ => Err(unreadable_data()),
        }
    }
}

/// Whether a conversion from or to text may have changed how the source spells a value. As text, `07` and `7` are two keys.
fn is_respelled(array: &ArrayRef, old: &Type, converted: &ArrayRef, to: &NestedField) -> bool {
    use PrimitiveType::{Boolean, Date, Int, Long, String};
    match (old.as_primitive_type(), to.field_type.as_primitive_type()) {
        (Some(String), _) => !coerce_column(converted, to, &String).is_ok_and(|(text, _)| *text == **array),
        // These have one usual spelling. Nothing tells whether a stored double came as `7` or as `7.0`.
        (Some(Boolean | Date | Int | Long), _) => false,
        (_, new) => new == Some(&String) && array.null_count() < array.len(),
    }
}

/// `ty` is one of the types that records are stored in.
pub fn coerce_column(array: &ArrayRef, field: &NestedField, ty: &PrimitiveType) -> Result<(ArrayRef, Vec<Loss>)> {
    let (mut json, mut losses, mut values) = (String::new(), Vec::new(), Vec::with_capacity(array.len()));
    for index in 0..array.len() {
        if array.is_null(index) {
            values.push(None);
            continue;
        }
        json.clear();
        render(array, field, index, &mut json)?;
        json.push('\n');
        let coerced = literal(Cursor::new(json.as_bytes()).value().map_err(|_| unreadable_data())?, scalar_of(ty));
        let entry = match coerced {
            Ok(Coerced { is_exact: true, .. }) => None,
            Ok(_) => Some(["TRUNCATED", "DESTINATION_FIELD_SIZE_LIMITATION"]),
            Err(Invalid::TooLarge) => Some(["NULLED", "DESTINATION_FIELD_SIZE_LIMITATION"]),
            Err(Invalid::Unreadable) => Some(["NULLED", "DESTINATION_SERIALIZATION_ERROR"]),
        };
        losses.extend(entry.map(|entry| Loss { index, entry, original: json.trim_end().into() }));
        values.push(coerced.ok().map(|coerced| coerced.value));
    }
    Ok((to_array(&values, scalar_of(ty), &type_to_arrow_type(&ty.clone().into())?)?, losses))
}

fn to_array(values: &[Option<PrimitiveLiteral>], scalar: Scalar, ty: &DataType) -> Result<ArrayRef> {
    macro_rules! collect {
        ($array:ty, $pattern:pat => $value:expr) => {
            values.iter().map(|value| if let Some($pattern) = value { Some($value) } else { None }).collect::<$array>()
        };
    }
    Ok(match scalar {
        Scalar::Boolean => Arc::new(collect!(BooleanArray, PrimitiveLiteral::Boolean(value) => *value)),
        Scalar::Double => Arc::new(collect!(Float64Array, PrimitiveLiteral::Double(value) => value.0)),
        Scalar::String | Scalar::SchemalessObject | Scalar::SchemalessArray | Scalar::Time { .. } => {
            Arc::new(collect!(StringArray, PrimitiveLiteral::String(value) => value))
        }
        Scalar::Decimal(_) => {
            Arc::new(collect!(Decimal128Array, PrimitiveLiteral::Int128(value) => *value).with_data_type(ty.clone()))
        }
        Scalar::Date => cast(&collect!(Int32Array, PrimitiveLiteral::Int(value) => *value), ty)?,
        Scalar::Integer | Scalar::Timestamp { .. } | Scalar::LocalTimestamp => {
            cast(&collect!(Int64Array, PrimitiveLiteral::Long(value) => *value), ty)?
        }
    })
}

/// The list `changes` of `_airbyte_meta`, and the entries of all its rows.
pub fn changes_of(meta: &StructArray) -> Result<(&ListArray, &StructArray)> {
    let list = meta.column_by_name("changes").and_then(|changes| changes.as_list_opt::<i32>());
    list.and_then(|list| Some((list, list.values().as_struct_opt()?))).ok_or_else(unreadable_data)
}

/// `added` is sorted by row.
fn add_changes(meta: &StructArray, added: &[(usize, [String; 3])]) -> Result<ArrayRef> {
    let (list, old_entries) = changes_of(meta)?;
    let new_column = |field: &FieldRef| match ["field", "change", "reason"].iter().position(|name| name == field.name())
    {
        Some(part) => Arc::new(StringArray::from_iter_values(added.iter().map(|(_, entry)| &entry[part]))) as ArrayRef,
        None => new_null_array(field.data_type(), added.len()),
    };
    let new_columns = old_entries.fields().iter().map(new_column).collect();
    let new_entries = StructArray::try_new(old_entries.fields().clone(), new_columns, None)?;
    let (mut picks, mut lengths, mut new) = (Vec::new(), Vec::new(), added.iter().enumerate().peekable());
    for (row, range) in list.value_offsets().windows(2).enumerate() {
        let before = picks.len();
        picks.extend((range[0]..range[1]).map(|entry| (0, entry as usize)));
        picks.extend(std::iter::from_fn(|| new.next_if(|(_, (at, _))| *at == row)).map(|(entry, _)| (1, entry)));
        lengths.push(picks.len() - before);
    }
    let (element, entries) = (list.clone().into_parts().0, interleave(&[old_entries, &new_entries], &picks)?);
    let changes: ArrayRef = Arc::new(ListArray::try_new(element, OffsetBuffer::from_lengths(lengths), entries, None)?);
    let columns = meta.fields().iter().zip(meta.columns());
    let columns = columns.map(|(field, old)| if field.name() == "changes" { &changes } else { old }.clone()).collect();
    Ok(Arc::new(StructArray::try_new(meta.fields().clone(), columns, None)?))
}
