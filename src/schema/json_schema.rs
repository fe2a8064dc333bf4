//! Reads any JSON Schema as a tree of types. Nothing is an error: what has no type of its own becomes text.
//!
//! Airbyte's use of JSON Schema: <https://docs.airbyte.com/platform/understanding-airbyte/supported-data-types>.

use indexmap::IndexMap;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::types::{Property, Scalar, Type};

/// Schema JSON below this depth reads as untyped, which bounds the recursion.
const MAX_JSON_DEPTH: usize = 240;
/// References can multiply a schema without end. Past this many types reached through them, they read as untyped.
pub const MAX_EXPANSION: usize = 20_000;

pub fn read(schema: &RawValue) -> Type {
    let root = parse_to_depth(schema, MAX_JSON_DEPTH);
    Reader { root: &root, expanding: Vec::new(), expanded: 0 }.read(&root, 0)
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
    /// The number of types that were reached through references.
    expanded: usize,
}

impl<'a> Reader<'a> {
    fn read(&mut self, schema: &'a Value, depth: usize) -> Type {
        let Some(keywords) = schema.as_object().filter(|_| depth < MAX_JSON_DEPTH) else { return Type::TEXT };
        self.expanded += usize::from(!self.expanding.is_empty());
        let depth = depth + 1;
        let keyword = ["type", "$ref", "oneOf", "anyOf", "allOf"].iter().find_map(|name| keywords.get_key_value(*name));
        match keyword.map(|(name, value)| (name.as_str(), value)) {
            None if keywords.contains_key("properties") => self.named("object", keywords, depth),
            None => Type::Scalar(Scalar::SchemalessObject),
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
        if options.is_empty() { Type::TEXT } else { unite(options) }
    }

    /// The type that `name` stands for beside these keywords.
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
            ("number", ..) => Scalar::Double,
            ("boolean", ..) => Scalar::Boolean,
            ("array", ..) => match keywords.get("items") {
                None => Scalar::SchemalessArray,
                Some(Value::Array(items)) if items.is_empty() => Scalar::SchemalessArray,
                Some(Value::Array(items)) => {
                    return Type::Array(self.options(items.iter(), &NO_KEYWORDS, depth).into());
                }
                Some(items) => return Type::Array(self.read(items, depth).into()),
            },
            ("object", ..) => match keywords.get("properties").and_then(Value::as_object) {
                Some(properties) if !properties.is_empty() => {
                    let read = |(name, schema): (&String, _)| Property::new(name, self.read(schema, depth));
                    return Type::Object(properties.iter().map(read).collect());
                }
                _ => Scalar::SchemalessObject,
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
        let Some(target) = pointer.and_then(|pointer| self.root.pointer(&pointer)) else { return Type::TEXT };
        let is_open = |open: &&Value| std::ptr::eq(*open, target);
        if self.expanded > MAX_EXPANSION || is_open(&self.root) || self.expanding.iter().any(is_open) {
            return Type::TEXT;
        }
        self.expanding.push(target);
        let ty = self.read(target, depth);
        self.expanding.pop();
        ty
    }
}

static NO_KEYWORDS: std::sync::LazyLock<Map<String, Value>> = std::sync::LazyLock::new(Map::new);

/// The names in Airbyte's `WellKnownTypes.json`.
fn well_known(name: &str) -> Scalar {
    match name {
        "Integer" => Scalar::Integer,
        "Number" => Scalar::Double,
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
                for Property { name, ty, .. } in properties {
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
        let property = |(name, mut types): (String, Vec<_>)| {
            Property::new(name, if types.len() == 1 { types.remove(0) } else { unite(types) })
        };
        options.insert(place, Type::Object(merged.into_iter().map(property).collect()));
    }
    match options.len() {
        0 => Type::Null,
        1 => options.remove(0),
        _ => Type::Union(options),
    }
}
