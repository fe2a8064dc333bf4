//! Upstream's Parquet schema for a stream. `shred` numbers the leaf columns in the same order.
//!
//! The annotations are those of <https://github.com/apache/parquet-format/blob/master/LogicalTypes.md>.

use super::thrift::{self, Fields, Wire};
use crate::format::container::avro::schema::RecordName;
use crate::protocol::catalog::StreamName;
use crate::schema::names::METADATA_FIELDS;
use crate::schema::{DecimalType, Property, Scalar, Type};

pub struct Schema {
    /// The footer's list of `SchemaElement`s, encoded.
    pub elements: Box<[u8]>,
    pub leaves: Box<[Leaf]>,
}

pub struct Leaf {
    pub physical: Physical,
    pub max_definition: u8,
    pub max_repetition: u8,
    /// The list of the names that lead to it, encoded.
    pub path: Box<[u8]>,
}

/// How values are stored. The numbers are those of Parquet's `Type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Physical {
    Boolean = 0,
    Int32 = 1,
    Int64 = 2,
    Double = 5,
    /// `BYTE_ARRAY`.
    Text = 6,
    /// `FIXED_LEN_BYTE_ARRAY` of 16 bytes, big-endian.
    Int128 = 7,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Repetition {
    Required = 0,
    Optional = 1,
    Repeated = 2,
}

#[derive(Clone, Copy)]
enum Annotation {
    None,
    String,
    List,
    Decimal(DecimalType),
    Date,
    Time,
    Timestamp { is_utc: bool, in_millis: bool },
}

impl Physical {
    /// The bytes of a value while its page is filled. `None` for text.
    pub fn width(self) -> Option<usize> {
        match self {
            Self::Boolean => Some(1),
            Self::Int32 => Some(4),
            Self::Int64 | Self::Double => Some(8),
            Self::Int128 => Some(16),
            Self::Text => None,
        }
    }
}

pub fn physical_type(scalar: Scalar) -> Physical {
    storage(scalar).0
}

fn storage(scalar: Scalar) -> (Physical, Annotation) {
    match scalar {
        Scalar::String | Scalar::SchemalessObject | Scalar::SchemalessArray => (Physical::Text, Annotation::String),
        Scalar::Boolean => (Physical::Boolean, Annotation::None),
        Scalar::Integer => (Physical::Int64, Annotation::None),
        Scalar::Double => (Physical::Double, Annotation::None),
        Scalar::Decimal(decimal) if decimal.precision <= 9 => (Physical::Int32, Annotation::Decimal(decimal)),
        Scalar::Decimal(decimal) if decimal.precision <= 18 => (Physical::Int64, Annotation::Decimal(decimal)),
        Scalar::Decimal(decimal) => (Physical::Int128, Annotation::Decimal(decimal)),
        Scalar::Date => (Physical::Int32, Annotation::Date),
        Scalar::Time { .. } => (Physical::Int64, Annotation::Time),
        Scalar::Timestamp { .. } => (Physical::Int64, Annotation::Timestamp { is_utc: true, in_millis: false }),
        Scalar::LocalTimestamp => (Physical::Int64, Annotation::Timestamp { is_utc: false, in_millis: false }),
    }
}

impl Schema {
    /// `field_ids` are those of a table's file. See `TableColumns`.
    pub fn new(stream: &StreamName, columns: &[Property], field_ids: Option<&[i32]>) -> Self {
        use Repetition::Required;
        let [raw_id, extracted_at, meta, generation_id] = METADATA_FIELDS;
        let mut builder = Builder { element_count: 1, field_ids: field_ids.map(<[_]>::iter), ..Builder::default() };
        thrift::write_struct(&mut builder.elements, |root| {
            root.binary(4, RecordName::of_stream(stream).full().as_bytes());
            root.i32(5, (METADATA_FIELDS.len() + stored(columns).count()) as i64);
        });
        builder.leaf(raw_id, Required, storage(Scalar::String));
        builder.leaf(
            extracted_at,
            Required,
            (Physical::Int64, Annotation::Timestamp { is_utc: true, in_millis: field_ids.is_none() }),
        );
        builder.group(meta, Required, Annotation::None, 2, |builder| {
            builder.leaf("sync_id", Required, storage(Scalar::Integer));
            builder.list("changes", Required, |builder| {
                builder.group("element", Required, Annotation::None, 3, |builder| {
                    for name in ["field", "change", "reason"] {
                        builder.leaf(name, Required, storage(Scalar::String));
                    }
                });
            });
        });
        builder.leaf(generation_id, Required, storage(Scalar::Integer));
        builder.members(columns);
        let mut elements = Vec::new();
        thrift::write_list_header(Wire::Struct, builder.element_count, &mut elements);
        elements.append(&mut builder.elements);
        Self { elements: elements.into(), leaves: builder.leaves.into() }
    }
}

/// A field of the null type has no column.
fn stored(properties: &[Property]) -> impl Iterator<Item = &Property> {
    properties.iter().filter(|property| property.ty != Type::Null)
}

/// Writes the tree depth first, as the footer holds it.
#[derive(Default)]
struct Builder<'a> {
    elements: Vec<u8>,
    element_count: usize,
    leaves: Vec<Leaf>,
    /// The groups that are open.
    path: Vec<(&'a str, Repetition)>,
    /// Those that are still to be given out, in a table's file.
    field_ids: Option<std::slice::Iter<'a, i32>>,
}

impl<'a> Builder<'a> {
    fn members(&mut self, properties: &'a [Property]) {
        stored(properties).for_each(|property| self.optional(&property.column, &property.ty));
    }

    fn optional(&mut self, name: &'a str, ty: &'a Type) {
        use Repetition::{Optional, Required};
        match ty {
            Type::Null => self.leaf(name, Optional, storage(Scalar::String)),
            Type::Scalar(Scalar::Time { .. }) if self.field_ids.is_some() => {
                self.leaf(name, Optional, storage(Scalar::String))
            }
            Type::Scalar(scalar) => self.leaf(name, Optional, storage(*scalar)),
            Type::Object(properties) => {
                let count = stored(properties).count();
                self.group(name, Optional, Annotation::None, count, |builder| builder.members(properties));
            }
            Type::Array(items) => self.list(name, Optional, |builder| builder.optional("element", items)),
            Type::Union(options) => self.group(name, Optional, Annotation::None, 1 + options.len(), |builder| {
                builder.leaf("type", Required, storage(Scalar::String));
                options.iter().for_each(|option| builder.optional(option.option_name(), option));
            }),
        }
    }

    /// BigQuery loads nulls in silence if the names `list` and `element` change between files:
    /// <https://github.com/apache/arrow/issues/43908>.
    fn list(&mut self, name: &'a str, repetition: Repetition, element: impl FnOnce(&mut Self)) {
        self.group(name, repetition, Annotation::List, 1, |builder| {
            builder.group("list", Repetition::Repeated, Annotation::None, 1, element);
        });
    }

    /// Gives the element's field id, if it has one. The repeated level of a list has none.
    fn count_element(&mut self, repetition: Repetition) -> Option<i32> {
        self.element_count += 1;
        self.field_ids.as_mut().filter(|_| repetition != Repetition::Repeated)?.next().copied()
    }

    fn group(
        &mut self,
        name: &'a str,
        repetition: Repetition,
        annotation: Annotation,
        child_count: usize,
        children: impl FnOnce(&mut Self),
    ) {
        let field_id = self.count_element(repetition);
        thrift::write_struct(&mut self.elements, |element| {
            element.i32(3, repetition as i64);
            element.binary(4, name.as_bytes());
            element.i32(5, child_count as i64);
            annotation.write(field_id, element);
        });
        self.path.push((name, repetition));
        children(self);
        self.path.pop();
    }

    fn leaf(&mut self, name: &'a str, repetition: Repetition, (physical, annotation): (Physical, Annotation)) {
        let field_id = self.count_element(repetition);
        thrift::write_struct(&mut self.elements, |element| {
            element.i32(1, physical as i64);
            if physical == Physical::Int128 {
                element.i32(2, 16);
            }
            element.i32(3, repetition as i64);
            element.binary(4, name.as_bytes());
            annotation.write(field_id, element);
        });
        self.path.push((name, repetition));
        let mut path = Vec::new();
        thrift::write_list_header(Wire::Binary, self.path.len(), &mut path);
        self.path.iter().for_each(|(name, _)| thrift::write_binary(name.as_bytes(), &mut path));
        let count = |wanted| self.path.iter().filter(|(_, repetition)| *repetition == wanted).count() as u8;
        let (optional, repeated) = (count(Repetition::Optional), count(Repetition::Repeated));
        self.leaves.push(Leaf {
            physical,
            max_definition: optional + repeated,
            max_repetition: repeated,
            path: path.into(),
        });
        self.path.pop();
    }
}

impl Annotation {
    /// Writes the `ConvertedType` that older readers go by, the field id, and then the `LogicalType`.
    fn write(self, field_id: Option<i32>, element: &mut Fields) {
        let write_id = |element: &mut Fields| field_id.into_iter().for_each(|id| element.i32(9, id.into()));
        let (converted, logical) = match self {
            Self::None => return write_id(element),
            Self::String => (0, 1),
            Self::List => (3, 3),
            Self::Decimal(_) => (5, 5),
            Self::Date => (6, 6),
            Self::Time => (8, 7),
            Self::Timestamp { in_millis: true, .. } => (9, 8),
            Self::Timestamp { in_millis: false, .. } => (10, 8),
        };
        element.i32(6, converted);
        if let Self::Decimal(DecimalType { precision, scale }) = self {
            element.i32(7, scale.into());
            element.i32(8, precision.into());
        }
        write_id(element);
        element.nested(10, |union| union.nested(logical, |parameters| self.write_parameters(parameters)));
    }

    fn write_parameters(self, parameters: &mut Fields) {
        let (is_utc, in_millis) = match self {
            Self::None | Self::String | Self::List | Self::Date => return,
            Self::Decimal(DecimalType { precision, scale }) => {
                parameters.i32(1, scale.into());
                return parameters.i32(2, precision.into());
            }
            // Spark refuses a time that is flagged as UTC: <https://github.com/apache/spark/pull/50389>.
            Self::Time => (false, false),
            Self::Timestamp { is_utc, in_millis } => (is_utc, in_millis),
        };
        parameters.bool(1, is_utc);
        parameters.nested(2, |unit| unit.nested(if in_millis { 1 } else { 2 }, |_| {}));
    }
}
