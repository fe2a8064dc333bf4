//! A file's schema, as much of it as reading needs.
//!
//! Names and defaults are not checked: writers let illegal ones through, and rows are read the same either way.

use hashbrown::HashMap;
use serde_json::Value;

use super::error::damaged;
use crate::error::{Error, Result};
use crate::source::format::typed::scalar::{self, DESCRIBED_DEPTH, Scalar, ensure_distinct};
use crate::source::format::typed::time::{Timestamp, Unit, Zone};
use crate::source::record::schema::{Columns, JsonType};
use crate::source::record::value::member_key;

/// Named types can multiply a schema without end. Past this many members, records are described as bare objects.
const MAX_DESCRIBED: usize = 50_000;

pub enum Type {
    Null,
    Boolean,
    /// An int or a long.
    Integer(Scalar),
    Float,
    Double,
    DoubleAsText,
    Bytes(Scalar),
    BigDecimal,
    Fixed(usize, Scalar),
    /// Its index in `Schema::enums`.
    Enum(usize),
    /// Its index in `Schema::records`.
    Record(usize),
    Array(Box<Type>),
    Map(Box<Type>),
    Union(Vec<Type>),
}

pub struct Field {
    pub name: String,
    /// As `member_key` gives it.
    pub key: Box<[u8]>,
    pub ty: Type,
}

#[derive(Default)]
pub struct Schema {
    /// The first is that of the rows.
    pub records: Vec<Vec<Field>>,
    /// Their symbols, as JSON.
    pub enums: Vec<Vec<String>>,
}

#[derive(Clone, Copy)]
enum Named {
    Record(usize),
    Enum(usize),
    Fixed(usize, Scalar),
}

struct Parser {
    schema: Schema,
    names: HashMap<String, Named>,
    double_as_string: bool,
}

impl Schema {
    pub fn parse(text: &[u8], double_as_string: bool) -> Result<Self> {
        let json = serde_json::from_slice(text).map_err(|error| match error.to_string().starts_with("recursion") {
            true => Error::config("its schema is JSON over 127 levels deep, which is the limit. Flatten its types."),
            false => damaged("its schema is not JSON"),
        })?;
        let mut parser = Parser { schema: Self::default(), names: HashMap::new(), double_as_string };
        let Type::Record(_) = parser.parse(&json, "")? else {
            return Err(Error::config("its rows are not records, and so have no columns. Wrap them in a record."));
        };
        ensure_distinct(parser.schema.records[0].iter().map(|field| field.name.as_str()))?;
        Ok(parser.schema)
    }

    pub fn columns(&self) -> Columns {
        let (mut open, mut described) = (vec![0], 0);
        let column = |field: &Field| (field.name.clone(), self.describe(&field.ty, 0, &mut open, &mut described));
        self.records[0].iter().map(column).collect()
    }

    /// `open` has the records that this type is inside of. One that is inside itself is a bare object there.
    fn describe(&self, ty: &Type, depth: usize, open: &mut Vec<usize>, described: &mut usize) -> Value {
        *described += 1;
        let is_cut = depth >= DESCRIBED_DEPTH;
        match ty {
            Type::Null => JsonType::Null.schema(),
            Type::Boolean => JsonType::Boolean.schema(),
            Type::Float | Type::Double => JsonType::Number.schema(),
            Type::DoubleAsText | Type::BigDecimal | Type::Enum(_) => JsonType::String.schema(),
            // As in Airbyte's source, so that a switch changes no column's type.
            Type::Integer(Scalar::Timestamp(Timestamp { unit: Unit::Microsecond, .. })) => JsonType::String.schema(),
            Type::Integer(scalar) | Type::Bytes(scalar) | Type::Fixed(_, scalar) => scalar.schema(),
            Type::Union(options) => {
                scalar::union_schema(options.iter().map(|option| self.describe(option, depth, open, described)))
            }
            Type::Array(_) if is_cut => JsonType::Array.schema(),
            Type::Array(items) => scalar::array_schema(self.describe(items, depth + 1, open, described)),
            Type::Map(values) if !is_cut => scalar::map_schema(self.describe(values, depth + 1, open, described)),
            Type::Record(record) if !is_cut && !open.contains(record) && *described < MAX_DESCRIBED => {
                open.push(*record);
                let member = |field: &Field| (field.name.clone(), self.describe(&field.ty, depth + 1, open, described));
                let schema = scalar::object_schema(self.records[*record].iter().map(member));
                open.pop();
                schema
            }
            Type::Map(_) | Type::Record(_) => JsonType::Object.schema(),
        }
    }
}

impl Parser {
    fn parse(&mut self, json: &Value, namespace: &str) -> Result<Type> {
        let name = match (json, &json["type"]) {
            (Value::Array(options), _) => {
                return options
                    .iter()
                    .map(|option| self.parse(option, namespace))
                    .collect::<Result<_>>()
                    .map(Type::Union);
            }
            (Value::String(name), _) | (_, Value::String(name)) => name,
            (_, Value::Null) => return Err(malformed()),
            (_, inner) => return self.parse(inner, namespace),
        };
        let logical = json["logicalType"].as_str().unwrap_or_default();
        Ok(match name.as_str() {
            "null" => Type::Null,
            "boolean" => Type::Boolean,
            "int" | "long" => Type::Integer(integer(name, logical)),
            "float" => Type::Float,
            "double" if self.double_as_string => Type::DoubleAsText,
            "double" => Type::Double,
            "string" => Type::Bytes(Scalar::Bytes),
            "bytes" if logical == "big-decimal" => Type::BigDecimal,
            "bytes" => Type::Bytes(decimal(json).unwrap_or(Scalar::Bytes)),
            "array" if json.is_object() => Type::Array(self.parse(&json["items"], namespace)?.into()),
            "map" if json.is_object() => Type::Map(self.parse(&json["values"], namespace)?.into()),
            "record" | "error" | "enum" | "fixed" if json.is_object() => self.define(name, json, namespace)?.into(),
            _ => {
                let named = self.names.get(&full_name(name, namespace)).or_else(|| self.names.get(name));
                (*named.ok_or_else(|| damaged(format_args!("its schema does not define the type `{name:.80}`")))?)
                    .into()
            }
        })
    }

    fn define(&mut self, kind: &str, json: &Value, namespace: &str) -> Result<Named> {
        let name =
            full_name(json["name"].as_str().unwrap_or_default(), json["namespace"].as_str().unwrap_or(namespace));
        let named = match kind {
            "enum" => {
                let symbols = json["symbols"].as_array().filter(|symbols| symbols.iter().all(Value::is_string));
                self.schema.enums.push(symbols.ok_or_else(malformed)?.iter().map(Value::to_string).collect());
                Named::Enum(self.schema.enums.len() - 1)
            }
            "fixed" => {
                let size = json["size"].as_u64().ok_or_else(malformed)? as usize;
                let scalar = match (json["logicalType"].as_str(), size) {
                    (Some("uuid"), 16) => Scalar::Uuid,
                    (Some("duration"), 12) => Scalar::Interval,
                    _ => decimal(json).unwrap_or(Scalar::Bytes),
                };
                Named::Fixed(size, scalar)
            }
            _ => Named::Record(self.schema.records.len()),
        };
        self.names.insert(name.clone(), named);
        if let Named::Record(index) = named {
            self.schema.records.push(Vec::new());
            let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
            let field = |field: &Value| {
                let name = field["name"].as_str().ok_or_else(malformed)?;
                Ok(Field {
                    name: name.into(),
                    key: member_key(name).into(),
                    ty: self.parse(&field["type"], namespace)?,
                })
            };
            let fields = json["fields"].as_array().ok_or_else(malformed)?.iter().map(field).collect::<Result<_>>()?;
            self.schema.records[index] = fields;
        }
        Ok(named)
    }
}

impl From<Named> for Type {
    fn from(named: Named) -> Self {
        match named {
            Named::Record(index) => Self::Record(index),
            Named::Enum(index) => Self::Enum(index),
            Named::Fixed(size, scalar) => Self::Fixed(size, scalar),
        }
    }
}

/// A logical type that is unknown, or on the wrong type, is ignored, as the specification says.
fn integer(name: &str, logical: &str) -> Scalar {
    let (base, unit) = match logical.rsplit_once('-') {
        Some((base, "millis")) => (base, Unit::Millisecond),
        Some((base, "micros")) => (base, Unit::Microsecond),
        Some((base, "nanos")) => (base, Unit::Nanosecond),
        _ if (name, logical) == ("int", "date") => return Scalar::Date(1),
        _ => return Scalar::Integer,
    };
    let timestamp = |zone| Scalar::Timestamp(Timestamp { unit, zone, is_padded: true });
    match (name, base, unit) {
        ("int", "time", Unit::Millisecond) | ("long", "time", Unit::Microsecond | Unit::Nanosecond) => {
            Scalar::Time(unit)
        }
        ("long", "timestamp", _) => timestamp(Zone::Utc),
        ("long", "local-timestamp", _) => timestamp(Zone::Unstated),
        _ => Scalar::Integer,
    }
}

fn decimal(json: &Value) -> Option<Scalar> {
    let scale = json.get("scale").map_or(Some(0), Value::as_u64).filter(|_| json["logicalType"] == "decimal")?;
    Some(Scalar::Decimal { scale: scale.try_into().ok()?, as_number: false })
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.trim_start_matches('.').into()
    } else {
        format!("{namespace}.{name}")
    }
}

fn malformed() -> Error {
    damaged("its schema is malformed")
}
