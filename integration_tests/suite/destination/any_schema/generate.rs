//! Random schemas, and records that mostly fit them.

use std::fmt;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::samples::{Kind, METADATA_NAMES, NAMES, Name, SAMPLES, Sample, random_number};
use crate::support::messages::With;
use crate::support::seeds::{one_in, pick};

const DEEPEST: u32 = 4;

/// What a schema means, apart from how it is spelt.
#[derive(Debug)]
pub enum Shape {
    Leaf(Kind),
    Object(Vec<(Name, Shape)>),
    Array(Box<Shape>),
    Union(Vec<Shape>),
}

/// JSON that, unlike `Value`, keeps spellings and repeated keys.
#[derive(Debug)]
pub enum Json {
    Null,
    Scalar(&'static Sample),
    Array(Vec<Json>),
    Object(Vec<(&'static str, Json)>),
}

impl fmt::Display for Json {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Json::Null => write!(out, "null"),
            Json::Scalar(sample) => write!(out, "{}", sample.json),
            Json::Array(items) => write!(out, "[{}]", items.iter().map(Json::to_string).collect::<Vec<_>>().join(",")),
            Json::Object(members) => {
                let members: Vec<_> = members.iter().map(|(key, value)| format!("{}:{value}", json!(key))).collect();
                write!(out, "{{{}}}", members.join(","))
            }
        }
    }
}

fn several<T>(rng: &mut Rng, count: std::ops::Range<usize>, mut make: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    (0..rng.usize(count)).map(|_| make(rng)).collect()
}

impl Shape {
    pub fn root(rng: &mut Rng) -> Self {
        Self::object(rng, &[NAMES, &METADATA_NAMES].concat(), 0)
    }

    fn object(rng: &mut Rng, names: &[Name], depth: u32) -> Self {
        let mut names = names.to_vec();
        rng.shuffle(&mut names);
        names.truncate(rng.usize(1..if depth == 0 { 9 } else { 5 }));
        Shape::Object(names.into_iter().map(|name| (name, Self::any(rng, depth + 1))).collect())
    }

    fn any(rng: &mut Rng, depth: u32) -> Self {
        use Kind::*;
        match if depth < DEEPEST { rng.u32(..10) } else { u32::MAX } {
            0 | 1 => Self::object(rng, NAMES, depth),
            2 | 3 => Shape::Array(Box::new(Self::any(rng, depth + 1))),
            4 | 5 => Shape::Union(several(rng, 2..4, |rng| Self::any(rng, depth + 1))),
            _ => Shape::Leaf(*pick(rng, &[Text, Loose, Integer, Number, Number, Boolean, Date, Time, Timestamp, Null])),
        }
    }

    pub fn root_schema(&self, rng: &mut Rng) -> Value {
        let mut speller = Speller { rng, definitions: Map::new(), enclosing: Vec::new() };
        speller.inline(self).with("definitions", speller.definitions)
    }

    /// Shuffled, sparse, and with repeated and undeclared keys.
    pub fn record(&self, rng: &mut Rng) -> Json {
        let Shape::Object(fields) = self else { unreachable!("only objects have members") };
        let mut members = Vec::new();
        for ((name, _), shape) in fields {
            for _ in 0..*pick(rng, &[0, 1, 1, 1, 1, 1, 1, 2]) {
                members.push((*name, shape.value(rng)));
            }
        }
        if one_in(rng, 4) {
            members.push((pick(rng, NAMES).0, Self::any(rng, DEEPEST - 1).value(rng)));
        }
        if rng.bool() {
            rng.shuffle(&mut members);
        }
        Json::Object(members)
    }

    fn value(&self, rng: &mut Rng) -> Json {
        match self {
            _ if one_in(rng, 10) => Json::Null,
            _ if one_in(rng, 8) => Self::any(rng, DEEPEST - 1).value(rng),
            Shape::Object(_) => self.record(rng),
            Shape::Array(item) => Json::Array(several(rng, 0..4, |rng| item.value(rng))),
            Shape::Union(options) => pick(rng, options).value(rng),
            Shape::Leaf(Kind::Null) => Json::Null,
            Shape::Leaf(Kind::Text | Kind::Loose) => Json::Scalar(pick(rng, &SAMPLES)),
            Shape::Leaf(Kind::Number) if rng.bool() => Json::Scalar(random_number(rng)),
            Shape::Leaf(kind) => {
                let fitting: Vec<_> = SAMPLES.iter().filter(|s| s.readings.iter().any(|(k, _)| k == kind)).collect();
                Json::Scalar(rng.choice(fitting).unwrap())
            }
        }
    }
}

/// Writes a shape as JSON Schema, in any of the ways that sources do.
struct Speller<'a> {
    rng: &'a mut Rng,
    definitions: Map<String, Value>,
    /// References to the definitions being written: using one makes the schema recursive.
    enclosing: Vec<Value>,
}

impl Speller<'_> {
    fn spell(&mut self, shape: &Shape) -> Value {
        if !one_in(self.rng, 6) {
            return self.inline(shape);
        }
        let name = format!("d{}", self.definitions.len());
        self.definitions.insert(name.clone(), Value::Null);
        self.enclosing.push(json!({"$ref": format!("#/definitions/{name}")}));
        self.definitions[&name] = self.inline(shape);
        self.enclosing.pop().unwrap()
    }

    fn inline(&mut self, shape: &Shape) -> Value {
        let mut schema = match shape {
            Shape::Leaf(kind) => self.leaf(*kind),
            Shape::Array(item) => json!({"type": "array", "items": self.spell(item)}),
            Shape::Object(fields) => {
                let properties: Value = fields.iter().map(|((name, _), shape)| (*name, self.spell(shape))).collect();
                let schema = json!({"type": "object", "properties": properties});
                if one_in(self.rng, 5) { schema.without("type") } else { schema }
            }
            Shape::Union(options) => {
                let keyword = *pick(self.rng, &["oneOf", "anyOf", "allOf"]);
                json!({keyword: options.iter().map(|option| self.spell(option)).collect::<Value>()})
            }
        };
        if schema["type"].is_string() && self.rng.bool() {
            schema["type"] = json!(["null", schema["type"]]);
        }
        schema
    }

    fn leaf(&mut self, kind: Kind) -> Value {
        let plain = |name: &str| json!({"type": name});
        let known = |name| json!({"$ref": format!("WellKnownTypes.json#/definitions/{name}")});
        let formatted = |format| plain("string").with("format", format);
        let spellings = match kind {
            Kind::Text => vec![plain("string"), formatted("email"), known("BinaryData")],
            Kind::Integer => vec![plain("integer"), plain("number").with("airbyte_type", "integer"), known("Integer")],
            Kind::Number => vec![plain("number"), known("Number")],
            Kind::Boolean => vec![plain("boolean"), known("Boolean")],
            Kind::Date => vec![formatted("date"), known("Date")],
            Kind::Time => vec![formatted("time"), known("TimeWithoutTimezone")],
            Kind::Timestamp => vec![formatted("date-time"), known("TimestampWithoutTimezone")],
            Kind::Null => vec![plain("null")],
            Kind::Loose if !self.enclosing.is_empty() && self.rng.bool() => self.enclosing.clone(),
            Kind::Loose => {
                vec![
                    json!({}),
                    json!(true),
                    plain("object"),
                    plain("array"),
                    plain("money"),
                    json!({"$ref": "#/absent"}),
                ]
            }
        };
        pick(self.rng, &spellings).clone()
    }
}
