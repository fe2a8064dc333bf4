//! Splits a file's schema into how its values are stored, which the library decodes, and what they mean.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::{ColumnDescriptor, SchemaDescPtr, SchemaDescriptor, Type, TypePtr};

use super::error::damaged;
use crate::error::Result;
use crate::source::format::typed::arrow::{ColumnType, children};
use crate::source::format::typed::scalar::Scalar;
use crate::source::format::typed::time::{Timestamp, Zone};

/// The schema with only physical types, so that the library converts nothing.
///
/// Its conversions refuse text that is not UTF-8, and lose the range of INT96 and the months of intervals.
pub struct StoredSchema {
    pub descriptor: SchemaDescPtr,
    pub fields: Fields,
}

pub fn read(file: &FileMetaData, decimal_as_float: bool) -> Result<(StoredSchema, Vec<ColumnType>)> {
    let stated = file.schema_descr();
    let descriptor = Arc::new(SchemaDescriptor::new(bare(&stated.root_schema_ptr()).map_err(damaged)?));
    let fields = parquet_to_arrow_schema(&descriptor, None).map_err(damaged)?.fields().iter().map(with_views).collect();
    let stored = StoredSchema { descriptor, fields };
    // Arrow's writers put their own types, such as time zones, in the file's metadata.
    let arrow = parquet_to_arrow_schema(stated, file.key_value_metadata());
    let arrow = arrow.or_else(|_| parquet_to_arrow_schema(stated, None)).map_err(damaged)?;
    let mut leaves = Vec::new();
    arrow.fields().iter().for_each(|field| add_leaves(field.data_type(), &mut leaves));
    let mut scalars = leaves.into_iter().zip(stated.columns()).map(|(ty, leaf)| scalar(ty, leaf, decimal_as_float));
    let types = stored.fields.iter().map(|field| ColumnType::of(field, &mut scalars)).collect();
    Ok((stored, types))
}

/// The least bytes that a value takes in the plain encoding.
pub fn plain_width(leaf: &ColumnDescriptor) -> usize {
    match leaf.physical_type() {
        Physical::BOOLEAN => 1,
        Physical::INT32 | Physical::FLOAT | Physical::BYTE_ARRAY => 4,
        Physical::INT64 | Physical::DOUBLE => 8,
        Physical::INT96 | Physical::FIXED_LEN_BYTE_ARRAY => leaf.type_length().max(1) as usize,
    }
}

/// The type with no annotation on its leaves.
fn bare(ty: &TypePtr) -> Result<TypePtr, ParquetError> {
    Ok(Arc::new(match &**ty {
        Type::GroupType { basic_info, fields } => Type::GroupType {
            basic_info: basic_info.clone(),
            fields: fields.iter().map(bare).collect::<Result<_, _>>()?,
        },
        Type::PrimitiveType { basic_info, physical_type, type_length, .. } => {
            let (physical, length) = match physical_type {
                Physical::INT96 => (Physical::FIXED_LEN_BYTE_ARRAY, 12),
                physical => (*physical, *type_length),
            };
            let builder = Type::primitive_type_builder(basic_info.name(), physical);
            builder.with_repetition(basic_info.repetition()).with_length(length).build()?
        }
    }))
}

/// Views point into pages and dictionaries, so that no value is copied.
fn with_views(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Binary => DataType::BinaryView,
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(with_views).collect()),
        DataType::List(item) => DataType::List(with_views(item)),
        DataType::Map(entries, is_sorted) => DataType::Map(with_views(entries), *is_sorted),
        _ => return field.clone(),
    };
    Arc::new((**field).clone().with_data_type(data_type))
}

fn add_leaves<'a>(data_type: &'a DataType, leaves: &mut Vec<&'a DataType>) {
    match (data_type, children(data_type)) {
        (DataType::Dictionary(_, values), _) => leaves.push(values),
        (_, []) => leaves.push(data_type),
        (_, children) => children.iter().for_each(|child| add_leaves(child.data_type(), leaves)),
    }
}

fn scalar(stated: &DataType, leaf: &ColumnDescriptor, as_number: bool) -> Scalar {
    use DataType::*;
    match stated {
        Null => Scalar::Null,
        Boolean => Scalar::Boolean,
        Int8 | Int16 | Int32 | Int64 | Duration(_) => Scalar::Integer,
        UInt8 => Scalar::Unsigned(u8::MAX.into()),
        UInt16 => Scalar::Unsigned(u16::MAX.into()),
        UInt32 => Scalar::Unsigned(u32::MAX.into()),
        UInt64 => Scalar::Unsigned(u64::MAX),
        Float16 | Float32 | Float64 => Scalar::Float,
        Date32 | Date64 if leaf.converted_type() == ConvertedType::DATE => Scalar::Date(1),
        Date64 => Scalar::Date(86_400_000),
        Time32(unit) | Time64(unit) => Scalar::Time(*unit),
        Timestamp(unit, zone) => {
            Scalar::Timestamp(self::Timestamp { unit: *unit, zone: Zone::named(zone.as_deref()), is_padded: false })
        }
        Interval(_) => Scalar::Interval,
        _ if stated.is_decimal() => Scalar::Decimal { scale: leaf.type_scale().max(0), as_number },
        _ if leaf.logical_type_ref() == Some(&LogicalType::Uuid) => Scalar::Uuid,
        _ => Scalar::Bytes,
    }
}
