//! Reads any JSON Schema as a type that the format can hold. What has no such type becomes text.

use indexmap::IndexMap;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::names::FILE_PATH_FIELD;
use super::{Property, Scalar, Type};
use crate::protocol::catalog::ConfiguredStream;

/// Schema JSON below this depth reads as untyped, which bounds the recursion.
const MAX_JSON_DEPTH: usize = 240;
/// Arrow's Parquet reader refuses schemas more than 100 levels deep.
const MAX_LEVELS: usize = 96;
/// References can multiply a schema without end. Past this many types reached through them, they read as untyped.
const MAX_EXPANSION: usize = 20_000;

const TEXT: Type = Type::Scalar(Scalar::String);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Avro,
    Parquet,
}

/// The stream's columns; none if its schema declares no properties.
pub fn columns(stream: &ConfiguredStream, target: Target) -> Vec<Property> {
    let fit_column = |Property { name, ty }| Property { name, ty: fit(ty, target, 1) };
    root_properties(stream).into_iter().map(fit_column).collect()
}

pub fn property_names(stream: &ConfiguredStream) -> Vec<String> {
    root_properties(stream).into_iter().map(|property| property.name).collect()
}

fn root_properties(stream: &ConfiguredStream) -> Vec<Property> {
    let root =
        stream.stream.json_schema.as_ref().map(|schema| parse_to_depth(schema, MAX_JSON_DEPTH)).unwrap_or_default();
    let Type::Object(mut properties) = (Reader { root: &root, expanding: Vec::new(), expanded: 0 }).read(&root, 0)
    else {
        return Vec::new();
    };
    if stream.include_files == Some(true) && properties.iter().all(|property| property.name != FILE_PATH_FIELD) {
        properties.push(Property { name: FILE_PATH_FIELD.into(), ty: TEXT });
    }
    properties
}

/// Parses one level at a time, since serde_json refuses a deep document as a whole.
fn parse_to_depth(json: &RawValue, depth: usize) -> Value {
    let text = json.get();
    let inner = |json: &RawValue| parse_to_depth(json, depth - 1);
    let parsed = match text.as_bytes().first() {
        _ if depth == 0 => return Value::Null,
        Some(b'{') => serde_json::from_str::<IndexMap<String, &RawValue>>(text)
            .map(|members| Value::Object(members.into_iter().map(|(key, json)| (key, inner(json))).collect())),
        Some(b'[') => serde_json::from_str::<Vec<&RawValue>>(text).map(|items| items.into_iter().map(inner).collect()),
        _ => serde_json::from_str(text),
    };
    parsed.unwrap_or_default()
}

struct Reader<'a> {
    root: &'a Value,
    /// The targets of the references that are being expanded.
    expanding: Vec<&'a Value>,
    expanded: usize,
}

impl<'a> Reader<'a> {
    fn read(&mut self, schema: &'a Value, depth: usize) -> Type {
        let Some(keywords) = schema.as_object().filter(|_| depth < MAX_JSON_DEPTH) else { return TEXT };
        self.expanded += usize::from(!self.expanding.is_empty());
        let depth = depth + 1;
        let keyword = ["type", "$ref", "oneOf", "anyOf", "allOf"].iter().find_map(|name| keywords.get_key_value(*name));
        match keyword.map(|(name, value)| (name.as_str(), value)) {
            None if keywords.contains_key("properties") => self.named("object", keywords, depth),
            None => Type::Scalar(Scalar::LooseObject),
            Some(("type", Value::String(name))) => self.named(name, keywords, depth),
            Some(("type", Value::Array(names))) => {
                // Each repeat of "object" would read the properties again, at every level.
                let mut seen = hashbrown::HashSet::new();
                let names = names.iter().filter(|name| name.as_str().is_none_or(|name| seen.insert(name)));
                self.options(names, keywords, depth)
            }
            Some(("$ref", Value::String(reference))) => self.reference(reference, depth),
            Some((_, Value::Array(options))) => self.options(options.iter(), &NO_KEYWORDS, depth),
            Some((_, schema)) => self.read(schema, depth),
        }
    }

    fn options(
        &mut self,
        options: impl Iterator<Item = &'a Value>,
        keywords: &'a Map<String, Value>,
        depth: usize,
    ) -> Type {
        let read = |option: &'a Value| match option {
            Value::String(name) => self.named(name, keywords, depth),
            Value::Null => Type::Null,
            schema => self.read(schema, depth),
        };
        let options: Vec<_> = options.map(read).collect();
        if options.is_empty() { TEXT } else { unite(options) }
    }

    fn named(&mut self, name: &str, keywords: &'a Map<String, Value>, depth: usize) -> Type {
        let keyword = |name| keywords.get(name).and_then(Value::as_str);
        Type::Scalar(match (name, keyword("format"), keyword("airbyte_type")) {
            ("null", ..) => return Type::Null,
            ("string", Some("date"), _) => Scalar::Date,
            ("string", Some("time"), kind) => Scalar::Time { zoned: kind != Some("time_without_timezone") },
            ("string", Some("date-time"), kind) => {
                Scalar::Timestamp { zoned: kind != Some("timestamp_without_timezone") }
            }
            ("integer" | "int", ..) | ("number", _, Some("integer")) => Scalar::Integer,
            ("number", ..) => Scalar::Number,
            ("boolean", ..) => Scalar::Boolean,
            ("array", ..) => match keywords.get("items") {
                None => Scalar::LooseArray,
                Some(Value::Array(items)) if items.is_empty() => Scalar::LooseArray,
                Some(Value::Array(items)) => {
                    return Type::Array(self.options(items.iter(), &NO_KEYWORDS, depth).into());
                }
                Some(items) => return Type::Array(self.read(items, depth).into()),
            },
            ("object", ..) => match keywords.get("properties").and_then(Value::as_object) {
                Some(properties) if !properties.is_empty() => {
                    let read =
                        |(name, schema): (&String, _)| Property { name: name.clone(), ty: self.read(schema, depth) };
                    return Type::Object(properties.iter().map(read).collect());
                }
                _ => Scalar::LooseObject,
            },
            _ => Scalar::String,
        })
    }

    fn reference(&mut self, reference: &str, depth: usize) -> Type {
        if let Some(name) = reference.strip_prefix("WellKnownTypes.json#/definitions/") {
            return Type::Scalar(well_known(name));
        }
        let pointer =
            reference.strip_prefix('#').map(|text| percent_encoding::percent_decode_str(text).decode_utf8_lossy());
        let Some(target) = pointer.and_then(|pointer| self.root.pointer(&pointer)) else { return TEXT };
        let is_open = |open: &&Value| std::ptr::eq(*open, target);
        if self.expanded > MAX_EXPANSION || is_open(&self.root) || self.expanding.iter().any(is_open) {
            return TEXT;
        }
        self.expanding.push(target);
        let ty = self.read(target, depth);
        self.expanding.pop();
        ty
    }
}

static NO_KEYWORDS: std::sync::LazyLock<Map<String, Value>> = std::sync::LazyLock::new(Map::new);

fn well_known(name: &str) -> Scalar {
    match name {
        "Integer" => Scalar::Integer,
        "Number" => Scalar::Number,
        "Boolean" => Scalar::Boolean,
        "Date" => Scalar::Date,
        "TimeWithTimezone" => Scalar::Time { zoned: true },
        "TimeWithoutTimezone" => Scalar::Time { zoned: false },
        "TimestampWithTimezone" => Scalar::Timestamp { zoned: true },
        "TimestampWithoutTimezone" => Scalar::Timestamp { zoned: false },
        _ => Scalar::String,
    }
}

/// Flattens a union, drops nulls and repeats, and merges its objects into one at the place of the last.
fn unite(types: Vec<Type>) -> Type {
    let mut options = Vec::new();
    let mut merged = IndexMap::<String, Vec<Type>>::new();
    let mut object_place = None;
    for option in types.into_iter().flat_map(|ty| if let Type::Union(options) = ty { options } else { vec![ty] }) {
        match option {
            Type::Null => {}
            Type::Object(properties) => {
                object_place = Some(options.len());
                for Property { name, ty } in properties {
                    merged.entry(name).or_default().push(ty);
                }
            }
            // Two typed arrays already make the union text, so a third adds nothing.
            Type::Array(_) if options.iter().filter(|known| matches!(known, Type::Array(_))).count() == 2 => {}
            _ if options.contains(&option) => {}
            _ => options.push(option),
        }
    }
    if let Some(place) = object_place {
        let property = |(name, mut types): (_, Vec<_>)| Property {
            name,
            ty: if types.len() == 1 { types.remove(0) } else { unite(types) },
        };
        options.insert(place, Type::Object(merged.into_iter().map(property).collect()));
    }
    match options.len() {
        0 => Type::Null,
        1 => options.remove(0),
        _ => Type::Union(options),
    }
}

/// Replaces what the format cannot hold. `level` is the depth in Parquet's schema, and serves Avro too so that they agree.
fn fit(ty: Type, target: Target, level: usize) -> Type {
    match ty {
        Type::Null | Type::Scalar(_) => ty,
        _ if level + 2 > MAX_LEVELS => TEXT,
        // Parquet has no column for the null type, and no struct or list without columns.
        Type::Object(properties) if target == Target::Parquet && properties.iter().all(|p| p.ty == Type::Null) => {
            Type::Scalar(Scalar::LooseObject)
        }
        Type::Array(items) if target == Target::Parquet && *items == Type::Null => Type::Scalar(Scalar::LooseArray),
        Type::Object(properties) => Type::Object(
            properties
                .into_iter()
                .map(|Property { name, ty }| Property { name, ty: fit(ty, target, level + 1) })
                .collect(),
        ),
        Type::Array(items) => Type::Array(fit(*items, target, level + 2).into()),
        Type::Union(options) => {
            let options: Vec<_> = options.into_iter().map(|option| fit(option, target, level + 1)).collect();
            let clash =
                |(i, a): (usize, &Type)| options[..i].iter().any(|b| clashes(a, b, target) || clashes(b, a, target));
            if options.iter().enumerate().any(clash) { TEXT } else { Type::Union(options) }
        }
    }
}

fn clashes(a: &Type, b: &Type, target: Target) -> bool {
    match (a, b) {
        (Type::Object(_), Type::Scalar(Scalar::LooseObject)) => true,
        (Type::Array(_), Type::Array(_) | Type::Scalar(Scalar::LooseArray)) => true,
        _ if target == Target::Parquet => a.option_name() == b.option_name(),
        (Type::Scalar(a), Type::Scalar(b)) => a.avro_type().0 == b.avro_type().0,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn compile(root: &str, target: Target) -> Type {
        let mut stream = ConfiguredStream::default();
        stream.stream.json_schema = RawValue::from_string(root.into()).ok();
        columns(&stream, target).remove(0).ty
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
        assert_eq!(column(schema.clone(), Target::Avro), TEXT);
        assert_eq!(column(schema, Target::Parquet), Type::Union(vec![TEXT, Type::Scalar(Scalar::LooseObject)]));
    }

    #[test]
    fn objects_in_a_union_merge_at_the_place_of_the_last() {
        let object = |name: &str| json!({"type": "object", "properties": {name: {"type": "string"}}});
        let merged = ["a", "b"].map(|name| Property { name: name.into(), ty: TEXT });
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
        assert!(size(&compile(&root.to_string(), Target::Avro)) < 2 * MAX_EXPANSION);
    }
}
