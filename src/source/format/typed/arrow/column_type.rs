//! The type of a column, as its JSON shows it.

use arrow::datatypes::{DataType, Field};
use serde_json::Value;

use crate::source::format::typed::scalar::{self, DESCRIBED_DEPTH, Scalar};
use crate::source::record::schema::{JsonType, nullable};
use crate::source::record::value::member_key;

/// Values are decoded as they are stored, as plain numbers and bytes. This says what they mean.
pub struct ColumnType {
    pub name: String,
    /// As `member_key` gives it.
    pub key: Box<[u8]>,
    pub is_nullable: bool,
    pub layout: Layout,
    pub children: Vec<ColumnType>,
}

#[derive(Clone, Copy)]
pub enum Layout {
    Scalar(Scalar),
    Struct,
    List,
    /// Its children are the key and the value.
    Map,
    Union,
}

impl ColumnType {
    pub fn new(name: &str, is_nullable: bool, layout: Layout, children: Vec<Self>) -> Self {
        Self { name: name.into(), key: member_key(name).into(), is_nullable, layout, children }
    }

    /// `scalars` has the meaning of each leaf, in order.
    pub fn of(field: &Field, scalars: &mut impl Iterator<Item = Scalar>) -> Self {
        let layout = match field.data_type() {
            DataType::Struct(_) => Layout::Struct,
            DataType::List(_) => Layout::List,
            DataType::Map(..) => Layout::Map,
            _ => Layout::Scalar(scalars.next().unwrap_or(Scalar::Null)),
        };
        let children = match field.data_type() {
            DataType::Map(entries, _) => children(entries.data_type()),
            other => children(other),
        };
        let children = children.iter().map(|child| Self::of(child, scalars)).collect();
        Self::new(field.name(), field.is_nullable(), layout, children)
    }

    pub fn leaves(&self) -> usize {
        self.children.iter().map(Self::leaves).sum::<usize>() + usize::from(matches!(self.layout, Layout::Scalar(_)))
    }

    pub fn schema(&self, depth: usize) -> Value {
        let inner = |child: &Self| match child.schema(depth + 1) {
            schema if child.is_nullable => nullable(schema),
            schema => schema,
        };
        match self.layout {
            Layout::Scalar(scalar) => scalar.schema(),
            Layout::Union => scalar::union_schema(self.children.iter().map(|child| child.schema(depth + 1))),
            Layout::List if depth >= DESCRIBED_DEPTH => JsonType::Array.schema(),
            _ if depth >= DESCRIBED_DEPTH => JsonType::Object.schema(),
            Layout::List => scalar::array_schema(inner(&self.children[0])),
            Layout::Map => scalar::map_schema(inner(&self.children[1])),
            Layout::Struct => {
                scalar::object_schema(self.children.iter().map(|child| (child.name.clone(), inner(child))))
            }
        }
    }
}

pub fn children(data_type: &DataType) -> &[arrow::datatypes::FieldRef] {
    use DataType::*;
    match data_type {
        Struct(fields) => fields,
        List(inner) | LargeList(inner) | FixedSizeList(inner, _) | Map(inner, _) => std::slice::from_ref(inner),
        ListView(inner) | LargeListView(inner) => std::slice::from_ref(inner),
        _ => &[],
    }
}
