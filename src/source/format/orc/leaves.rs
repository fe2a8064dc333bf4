//! Completes the values that the library decodes only in part.

use std::io;
use std::slice::IterMut;
use std::sync::Arc;

use arrow::array::{Array, ArrayData, Int64Array};
use arrow::datatypes::{DataType, FieldRef};

use super::strings::Strings;
use super::timestamps::Timestamps;
use crate::source::format::wire::malformed;

/// The library is told that these are longs, and so finds which are null.
pub enum Leaf {
    Timestamps(Timestamps),
    Strings(Strings),
}

/// `types` has an entry for the array's type and each below it, in preorder.
pub fn complete(array: ArrayData, types: &mut IterMut<Option<Leaf>>) -> io::Result<ArrayData> {
    match types.next() {
        Some(Some(Leaf::Timestamps(timestamps))) => Ok(timestamps.join(&array.into())?.into_data()),
        Some(Some(Leaf::Strings(strings))) => strings.fill(&Int64Array::from(array)),
        _ => complete_children(array, types),
    }
}

fn complete_children(array: ArrayData, types: &mut IterMut<Option<Leaf>>) -> io::Result<ArrayData> {
    if array.child_data().is_empty() {
        return Ok(array);
    }
    // Arrow puts a struct between a map and its keys and values.
    let step = if matches!(array.data_type(), DataType::Map(..)) { complete_children } else { complete };
    let children = array.child_data().iter().map(|child| step(child.clone(), types)).collect::<io::Result<Vec<_>>>()?;
    let retype =
        |at: usize, field: &FieldRef| Arc::new((**field).clone().with_data_type(children[at].data_type().clone()));
    let data_type = match array.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().enumerate().map(|(at, field)| retype(at, field)).collect())
        }
        DataType::List(item) => DataType::List(retype(0, item)),
        DataType::Map(entries, is_sorted) => DataType::Map(retype(0, entries), *is_sorted),
        DataType::Union(options, mode) => {
            DataType::Union(options.iter().map(|(tag, option)| (tag, retype(tag as usize, option))).collect(), *mode)
        }
        other => other.clone(),
    };
    array.into_builder().data_type(data_type).child_data(children).build().map_err(|_| malformed())
}
