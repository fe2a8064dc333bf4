//! Upstream's Parquet schema for a stream. `shred` numbers the columns in the same order.

use std::sync::Arc;

use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{Type as Node, TypePtr};

use crate::format::avro::{RecordName, data_columns, named};
use crate::protocol::catalog::StreamName;
use crate::schema::names::METADATA_FIELDS;
use crate::schema::{Property, Scalar, Type};

pub fn message(stream: &StreamName, columns: &[Property]) -> Result<TypePtr> {
    let [raw_id, extracted_at, meta, generation_id] = METADATA_FIELDS;
    let text = |name| scalar(name, Repetition::REQUIRED, Scalar::String);
    let change = group("element", Repetition::REQUIRED, vec![text("field")?, text("change")?, text("reason")?])?;
    let mut fields = vec![
        text(raw_id)?,
        primitive(
            extracted_at,
            Repetition::REQUIRED,
            Physical::INT64,
            Some(LogicalType::Timestamp { is_adjusted_to_u_t_c: true, unit: TimeUnit::MILLIS }),
        )?,
        group(
            meta,
            Repetition::REQUIRED,
            vec![
                scalar("sync_id", Repetition::REQUIRED, Scalar::Integer)?,
                list("changes", Repetition::REQUIRED, change)?,
            ],
        )?,
        scalar(generation_id, Repetition::REQUIRED, Scalar::Integer)?,
    ];
    fields.extend(members(data_columns(columns))?);
    Node::group_type_builder(&RecordName::of_stream(stream).full()).with_fields(fields).build().map(Arc::new)
}

fn members(named: Vec<(String, &Type)>) -> Result<Vec<TypePtr>> {
    named.into_iter().filter(|(_, ty)| **ty != Type::Null).map(|(name, ty)| optional(&name, ty)).collect()
}

fn optional(name: &str, ty: &Type) -> Result<TypePtr> {
    match ty {
        Type::Null => scalar(name, Repetition::OPTIONAL, Scalar::String),
        Type::Scalar(kind) => scalar(name, Repetition::OPTIONAL, *kind),
        Type::Object(properties) => group(name, Repetition::OPTIONAL, members(named(properties, &[]))?),
        Type::Array(items) => list(name, Repetition::OPTIONAL, optional("element", items)?),
        Type::Union(options) => {
            let options = options.iter().map(|option| optional(option.option_name(), option));
            group(
                name,
                Repetition::OPTIONAL,
                [scalar("type", Repetition::REQUIRED, Scalar::String)]
                    .into_iter()
                    .chain(options)
                    .collect::<Result<_>>()?,
            )
        }
    }
}

fn scalar(name: &str, repetition: Repetition, kind: Scalar) -> Result<TypePtr> {
    let (physical, logical) = match kind {
        Scalar::String | Scalar::LooseObject | Scalar::LooseArray => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        Scalar::Boolean => (Physical::BOOLEAN, None),
        Scalar::Integer => (Physical::INT64, None),
        Scalar::Number => (Physical::DOUBLE, None),
        Scalar::Date => (Physical::INT32, Some(LogicalType::Date)),
        // Spark refuses a time that is flagged as UTC.
        Scalar::Time { .. } => {
            (Physical::INT64, Some(LogicalType::Time { is_adjusted_to_u_t_c: false, unit: TimeUnit::MICROS }))
        }
        Scalar::Timestamp { .. } => {
            (Physical::INT64, Some(LogicalType::Timestamp { is_adjusted_to_u_t_c: true, unit: TimeUnit::MICROS }))
        }
    };
    primitive(name, repetition, physical, logical)
}

fn primitive(name: &str, repetition: Repetition, physical: Physical, logical: Option<LogicalType>) -> Result<TypePtr> {
    Node::primitive_type_builder(name, physical)
        .with_repetition(repetition)
        .with_logical_type(logical)
        .build()
        .map(Arc::new)
}

fn group(name: &str, repetition: Repetition, fields: Vec<TypePtr>) -> Result<TypePtr> {
    Node::group_type_builder(name).with_repetition(repetition).with_fields(fields).build().map(Arc::new)
}

fn list(name: &str, repetition: Repetition, element: TypePtr) -> Result<TypePtr> {
    let builder = Node::group_type_builder(name).with_repetition(repetition).with_logical_type(Some(LogicalType::List));
    builder.with_fields(vec![group("list", Repetition::REPEATED, vec![element])?]).build().map(Arc::new)
}
