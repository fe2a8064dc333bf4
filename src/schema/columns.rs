//! A stream's columns in one format: the catalog's types, then the user's choices, then what the format can hold.

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::column_types::{ColumnTypes, UnknownColumn};
use super::json_schema;
use super::names::{self, FILE_PATH_FIELD, METADATA_FIELDS};
use super::types::{Property, Scalar, Target, Type};
use crate::protocol::catalog::ConfiguredStream;

/// Arrow's Parquet reader refuses schemas more than 100 levels deep.
const MAX_LEVELS: usize = 96;

/// All that decides a stream's columns. It keeps the schema as text, which is far smaller than its tree of types.
pub struct StreamSchema {
    json_schema: Option<Box<RawValue>>,
    has_files: bool,
    column_types: ColumnTypes,
}

impl StreamSchema {
    pub fn new(configured: &ConfiguredStream, column_types: ColumnTypes) -> Self {
        let has_files = configured.include_files == Some(true);
        Self { json_schema: configured.stream.json_schema.clone(), has_files, column_types }
    }

    /// The columns that follow the metadata. There are none if the schema declares no properties.
    pub fn columns(&self, target: Target) -> Result<Vec<Property>, UnknownColumn> {
        let mut properties = self.properties();
        self.column_types.apply(&mut properties)?;
        Ok(fit_fields(properties, target, 1, &METADATA_FIELDS))
    }

    pub fn property_names(&self) -> Vec<String> {
        self.properties().into_iter().map(|property| property.name).collect()
    }

    /// The keys of the schema's own `properties`, with no reference followed. Protobuf has a value for each.
    pub fn literal_property_names(&self) -> Vec<String> {
        #[derive(Deserialize)]
        struct Root {
            properties: IndexMap<String, IgnoredAny>,
        }
        let root = self.json_schema.as_ref().and_then(|schema| serde_json::from_str::<Root>(schema.get()).ok());
        root.map_or_else(Vec::new, |root| root.properties.into_keys().collect())
    }

    fn properties(&self) -> Vec<Property> {
        let Some(Type::Object(mut properties)) = self.json_schema.as_deref().map(json_schema::read) else {
            return Vec::new();
        };
        if self.has_files && properties.iter().all(|property| property.name != FILE_PATH_FIELD) {
            properties.push(Property::new(FILE_PATH_FIELD, Type::TEXT));
        }
        properties
    }
}

/// The top-level fields that the catalog declares.
pub fn property_names(configured: &ConfiguredStream) -> Vec<String> {
    StreamSchema::new(configured, ColumnTypes::default()).property_names()
}

/// The fields, at any depth, whose column got a suffix to tell it from another.
pub fn renamed_columns(columns: &[Property], target: Target) -> Vec<&Property> {
    fn visit<'a>(ty: &'a Type, target: Target, found: &mut Vec<&'a Property>) {
        match ty {
            Type::Null | Type::Scalar(_) => {}
            Type::Object(properties) => found.extend(renamed_columns(properties, target)),
            Type::Array(items) => visit(items, target, found),
            Type::Union(options) => options.iter().for_each(|option| visit(option, target, found)),
        }
    }
    let mut found = Vec::new();
    for property in columns {
        if property.column != property.name && property.column != names::legal(&property.name, target) {
            found.push(property);
        }
        visit(&property.ty, target, &mut found);
    }
    found
}

fn fit_fields(properties: Vec<Property>, target: Target, level: usize, reserved: &[&str]) -> Vec<Property> {
    let source_names: Vec<_> = properties.iter().map(|property| property.name.as_str()).collect();
    let columns = names::column_names(&source_names, target, reserved);
    let fit_field = |(Property { name, ty, .. }, column)| Property { name, column, ty: fit(ty, target, level) };
    properties.into_iter().zip(columns).map(fit_field).collect()
}

/// Replaces what the format cannot hold with text. `level` is the depth in Parquet's schema. Avro goes by the same
/// depth, so that the two formats agree.
fn fit(ty: Type, target: Target, level: usize) -> Type {
    match ty {
        Type::Null | Type::Scalar(_) => ty,
        _ if level + 2 > MAX_LEVELS => Type::TEXT,
        // Parquet has no column for the null type, and no struct or list without columns.
        Type::Object(properties) if target == Target::Parquet && properties.iter().all(|p| p.ty == Type::Null) => {
            Type::Scalar(Scalar::SchemalessObject)
        }
        Type::Array(items) if target == Target::Parquet && *items == Type::Null => {
            Type::Scalar(Scalar::SchemalessArray)
        }
        Type::Object(properties) => Type::Object(fit_fields(properties, target, level + 1, &[])),
        Type::Array(items) => Type::Array(fit(*items, target, level + 2).into()),
        Type::Union(options) => {
            let options: Vec<_> = options.into_iter().map(|option| fit(option, target, level + 1)).collect();
            let clash =
                |(i, a): (usize, &Type)| options[..i].iter().any(|b| clashes(a, b, target) || clashes(b, a, target));
            if options.iter().enumerate().any(clash) { Type::TEXT } else { Type::Union(options) }
        }
    }
}

/// Whether a reader could not tell two options of a union apart.
fn clashes(a: &Type, b: &Type, target: Target) -> bool {
    match (a, b) {
        (Type::Object(_), Type::Scalar(Scalar::SchemalessObject)) => true,
        (Type::Array(_), Type::Array(_) | Type::Scalar(Scalar::SchemalessArray)) => true,
        _ if target == Target::Parquet => a.option_name() == b.option_name(),
        (Type::Scalar(a), Type::Scalar(b)) => a.avro_type().0 == b.avro_type().0,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn compile(root: &str, target: Target) -> Type {
        let mut stream = ConfiguredStream::default();
        stream.stream.json_schema = RawValue::from_string(root.into()).ok();
        StreamSchema::new(&stream, ColumnTypes::default()).columns(target).unwrap().remove(0).ty
    }

    fn column(schema: Value, target: Target) -> Type {
        compile(&json!({"properties": {"v": schema}}).to_string(), target)
    }

    fn size(ty: &Type) -> usize {
        match ty {
            Type::Object(properties) => 1 + properties.iter().map(|property| size(&property.ty)).sum::<usize>(),
            _ => 1,
        }
    }

    #[test]
    fn a_union_becomes_text_only_in_the_format_that_cannot_hold_it() {
        let schema = json!({"type": ["string", "object"]});
        assert_eq!(column(schema.clone(), Target::Avro), Type::TEXT);
        assert_eq!(
            column(schema, Target::Parquet),
            Type::Union(vec![Type::TEXT, Type::Scalar(Scalar::SchemalessObject)])
        );
    }

    #[test]
    fn objects_in_a_union_merge_at_the_place_of_the_last() {
        let object = |name: &str| json!({"type": "object", "properties": {name: {"type": "string"}}});
        let merged = ["a", "b"].map(|name| Property { name: name.into(), column: name.into(), ty: Type::TEXT });
        assert_eq!(
            column(json!({"oneOf": [object("a"), "boolean", object("b"), "null"]}), Target::Avro),
            Type::Union(vec![Type::Scalar(Scalar::Boolean), Type::Object(merged.into())])
        );
    }

    #[test]
    fn endless_nesting_is_cut_to_what_readers_open() {
        let root = r#"{"properties":{"v":"#.repeat(5_000) + "{}" + &"}}".repeat(5_000);
        assert_eq!(size(&compile(&root, Target::Parquet)), MAX_LEVELS - 1);
    }

    #[test]
    fn references_cannot_multiply_a_schema_without_bound() {
        let level = |i: usize| {
            let next = json!({"$ref": format!("#/d/{}", i + 1)});
            json!({"properties": {"a": next, "b": next}})
        };
        let root = json!({"properties": {"v": {"$ref": "#/d/0"}}, "d": (0..60).map(level).collect::<Vec<_>>()});
        assert!(size(&compile(&root.to_string(), Target::Avro)) < 2 * json_schema::MAX_EXPANSION);
    }
}
