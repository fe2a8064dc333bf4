//! Prints a stored value as the JSON that a source would send for it.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Float64Type, TimeUnit, TimestampMicrosecondType};
use arrow::util::display::array_value_to_string;
use iceberg::spec::{NestedField, Type};

use crate::error::Result;
use crate::table::errors::unreadable_data;
use crate::table::schema::source_name;

/// `array` must have the Arrow type of the field.
pub fn render(array: &dyn Array, field: &NestedField, index: usize, out: &mut String) -> Result<()> {
    let items = |offsets: &[i32]| (offsets[index] as usize..offsets[index + 1] as usize).enumerate();
    let comma = |place: usize| if place > 0 { "," } else { "" };
    match &*field.field_type {
        _ if array.is_null(index) => out.push_str("null"),
        Type::Struct(members) => {
            out.push('{');
            for (place, (member, column)) in members.fields().iter().zip(array.as_struct().columns()).enumerate() {
                out.extend([comma(place), &quoted(source_name(member)), ":"]);
                render(column, member, index, out)?;
            }
            out.push('}');
        }
        Type::List(list) => {
            out.push('[');
            for (place, item) in items(array.as_list::<i32>().value_offsets()) {
                out.push_str(comma(place));
                render(array.as_list::<i32>().values(), &list.element_field, item, out)?;
            }
            out.push(']');
        }
        Type::Map(map) => {
            out.push('{');
            for (place, entry) in items(array.as_map().value_offsets()) {
                out.extend([comma(place), &quoted(&array_value_to_string(array.as_map().keys(), entry)?), ":"]);
                render(array.as_map().values(), &map.value_field, entry, out)?;
            }
            out.push('}');
        }
        Type::Primitive(_) | Type::Variant(_) => out.push_str(&scalar(array, index)?),
    }
    Ok(())
}

fn scalar(array: &dyn Array, index: usize) -> Result<String> {
    Ok(match array.data_type() {
        DataType::Utf8 => quoted(array.as_string::<i32>().value(index)),
        DataType::Boolean | DataType::Int32 | DataType::Int64 | DataType::Decimal128(..) => {
            array_value_to_string(array, index)?
        }
        DataType::Float32 => scalar(&arrow::compute::cast(&array.slice(index, 1), &DataType::Float64)?, 0)?,
        DataType::Float64 => match array.as_primitive::<Float64Type>().value(index) {
            value if value.is_nan() => quoted("NaN"),
            f64::INFINITY => quoted("Infinity"),
            f64::NEG_INFINITY => quoted("-Infinity"),
            // A whole number gets no `.0`, so that a key still equals the one that its source sends.
            value if value == 0.0 || (1e-6..1e21).contains(&value.abs()) => value.to_string(),
            value => format!("{value:e}"),
        },
        DataType::Timestamp(TimeUnit::Microsecond, zone) => {
            let micros = array.as_primitive::<TimestampMicrosecondType>().value(index);
            let moment = chrono::DateTime::from_timestamp_micros(micros).ok_or_else(unreadable_data)?;
            format!("\"{}{}\"", moment.format("%Y-%m-%dT%H:%M:%S%.f"), if zone.is_some() { "Z" } else { "" })
        }
        _ => quoted(&array_value_to_string(array, index)?),
    })
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
