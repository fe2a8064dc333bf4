//! The JSON schemas of columns: how they are written, read and merged.

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::json::Token;

/// Each column's JSON schema. Discovery makes them nullable; inner schemas must say so themselves.
pub type Columns = IndexMap<String, Value>;

/// Scalars are in the order in which they widen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum JsonType {
    Null,
    Boolean,
    Integer,
    Number,
    String,
    Object,
    Array,
}

/// The set of types that a schema allows. An empty set allows all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JsonTypes(u8);

impl JsonType {
    pub const NAMES: [(&str, Self); 7] = [
        ("null", Self::Null),
        ("boolean", Self::Boolean),
        ("integer", Self::Integer),
        ("number", Self::Number),
        ("string", Self::String),
        ("object", Self::Object),
        ("array", Self::Array),
    ];

    pub fn of(token: &Token) -> Self {
        match token {
            Token::Null => Self::Null,
            Token::Bool(_) => Self::Boolean,
            Token::Number(number) if number.is_integer() => Self::Integer,
            Token::Number(_) => Self::Number,
            Token::String(_) => Self::String,
            Token::Nested(span) if span.bytes.starts_with(b"{") => Self::Object,
            Token::Nested(_) => Self::Array,
        }
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    pub fn schema(self) -> Value {
        json!({"type": self.name()})
    }
}

impl JsonTypes {
    pub fn of(schema: &Value) -> Self {
        let names = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
        let named = JsonType::NAMES.into_iter().filter(|(name, _)| names.iter().any(|given| given == name));
        let own = named.fold(Self::default(), |types, (_, ty)| types.with(ty));
        let options = ["oneOf", "anyOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
        options.fold(own, |types, option| Self(types.0 | Self::of(option).0))
    }

    pub fn with(self, ty: JsonType) -> Self {
        Self(self.0 | 1 << ty as u8)
    }

    #[inline]
    pub fn has(self, ty: JsonType) -> bool {
        self.0 & 1 << ty as u8 != 0
    }

    /// Whether text is kept as it is.
    #[inline]
    pub fn takes_text(self) -> bool {
        self.has(JsonType::String) || self.0 <= 1
    }

    /// A narrower scalar fits a wider one.
    pub fn admits(self, ty: JsonType) -> bool {
        let is_narrower = || self.iter().any(|wider| ty < wider && wider <= JsonType::String);
        ty == JsonType::Null || self.0 == 0 || self.has(ty) || is_narrower()
    }

    fn iter(self) -> impl Iterator<Item = JsonType> {
        JsonType::NAMES.into_iter().map(|(_, ty)| ty).filter(move |ty| self.has(*ty))
    }

    /// Of the scalars, only the widest is named. Booleans and numbers together need a string, since `true` is not 1.
    pub fn schema(mut self) -> Value {
        if self.has(JsonType::Boolean) && (self.has(JsonType::Integer) || self.has(JsonType::Number)) {
            self = self.with(JsonType::String);
        }
        let widest = self.iter().filter(|ty| *ty <= JsonType::String).last();
        let is_named = |ty: &JsonType| *ty == JsonType::Null || *ty > JsonType::String || Some(*ty) == widest;
        match self.iter().filter(is_named).map(JsonType::name).collect::<Vec<_>>()[..] {
            [] => json!({}),
            [only] => json!({"type": only}),
            ref names => json!({"type": names}),
        }
    }
}

/// The integer that a JSON number such as `3.0` is, if its fraction has only zeros.
pub fn whole_part(number: &[u8]) -> Option<&[u8]> {
    let (whole, fraction) = number.split_at(memchr::memchr(b'.', number)?);
    fraction[1..].iter().all(|digit| *digit == b'0').then_some(whole)
}

pub fn date() -> Value {
    json!({"type": "string", "format": "date"})
}

pub fn timestamp(zoned: bool) -> Value {
    let airbyte_type = if zoned { "timestamp_with_timezone" } else { "timestamp_without_timezone" };
    json!({"type": "string", "format": "date-time", "airbyte_type": airbyte_type})
}

pub fn nullable(mut schema: Value) -> Value {
    if !JsonTypes::of(&schema).has(JsonType::Null) {
        match schema.get_mut("type") {
            Some(Value::Array(names)) => names.insert(0, "null".into()),
            Some(name) => *name = json!(["null", name]),
            None => {
                let options = schema.get_mut("oneOf").and_then(Value::as_array_mut);
                options.into_iter().for_each(|options| options.insert(0, JsonType::Null.schema()));
            }
        }
    }
    schema
}

/// A column that was only ever null is taken as text, which holds whatever comes later.
pub fn all_nullable(columns: Columns) -> Columns {
    let widen = |schema| nullable(if schema == JsonType::Null.schema() { JsonType::String.schema() } else { schema });
    columns.into_iter().map(|(name, schema)| (name, widen(schema))).collect()
}

/// Adds a column, or widens the one of that name.
fn add_column(columns: &mut Columns, name: &str, schema: Value) {
    match columns.get_mut(name) {
        Some(known) => *known = merge(known, &schema),
        None => drop(columns.insert(name.into(), schema)),
    }
}

/// A schema that the values of both fit.
pub fn merge(one: &Value, other: &Value) -> Value {
    let (types, null) = ([one, other].map(JsonTypes::of), JsonTypes::default().with(JsonType::Null));
    match types {
        _ if one == other => return one.clone(),
        [only, _] if only == null => return nullable(other.clone()),
        [_, only] if only == null => return nullable(one.clone()),
        [JsonTypes(0), _] | [_, JsonTypes(0)] => return json!({}),
        _ => {}
    }
    let mut merged = JsonTypes(types[0].0 | types[1].0).schema();
    for (key, ours) in one.as_object().into_iter().flatten() {
        merged[key] = match (key.as_str(), ours, &other[key]) {
            ("properties", Value::Object(ours), Value::Object(theirs)) => {
                let mut properties: Columns = ours.clone().into_iter().collect();
                theirs.iter().for_each(|(name, schema)| add_column(&mut properties, name, schema.clone()));
                Map::from_iter(properties).into()
            }
            ("items" | "additionalProperties", Value::Object(_), theirs @ Value::Object(_)) => merge(ours, theirs),
            (key, ours, theirs) if ours == theirs && !matches!(key, "type" | "oneOf") => ours.clone(),
            _ => continue,
        };
    }
    merged
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_schemas_fit_the_values_of_both() {
        let object = |properties: Value| json!({"type": "object", "properties": properties});
        for (one, other, merged) in [
            (JsonType::Integer.schema(), JsonType::Number.schema(), JsonType::Number.schema()),
            (JsonType::Boolean.schema(), JsonType::Integer.schema(), JsonType::String.schema()),
            (date(), JsonType::String.schema(), JsonType::String.schema()),
            (JsonType::Null.schema(), date(), json!({"type": ["null", "string"], "format": "date"})),
            (nullable(date()), date(), nullable(date())),
            (JsonType::Object.schema(), JsonType::Integer.schema(), json!({"type": ["integer", "object"]})),
            (json!({}), JsonType::Integer.schema(), json!({})),
            (
                object(json!({"a": {"type": "integer"}})),
                object(json!({"a": {"type": "string"}, "b": {"type": "boolean"}})),
                object(json!({"a": {"type": "string"}, "b": {"type": "boolean"}})),
            ),
        ] {
            assert_eq!([merge(&one, &other), merge(&other, &one)], [merged.clone(), merged]);
        }
    }
}
