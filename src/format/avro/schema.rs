//! Upstream's Avro schema for a stream, whose names Parquet shares.

use hashbrown::HashSet;
use serde_json::{Value, json};

use crate::protocol::catalog::StreamName;
use crate::schema::names::{self, DATA_FIELD, METADATA_FIELDS};
use crate::schema::{Property, Scalar, Type};

/// The columns after the metadata, each with its legal name.
pub fn data_columns(columns: &[Property]) -> Vec<(String, &Type)> {
    match columns {
        [] => vec![(DATA_FIELD.into(), &Type::Scalar(Scalar::String))],
        _ => named(columns, &METADATA_FIELDS),
    }
}

pub fn named<'a>(properties: &'a [Property], reserved: &[&str]) -> Vec<(String, &'a Type)> {
    let names = names::distinct_legal(properties.iter().map(|property| property.name.as_str()), reserved);
    names.into_iter().zip(properties.iter().map(|property| &property.ty)).collect()
}

/// A record's name, as upstream makes it: the last step of its path, in a namespace of the other steps in reverse.
#[derive(Clone)]
pub struct RecordName {
    step: String,
    namespace: String,
}

impl RecordName {
    pub fn of_stream(stream: &StreamName) -> Self {
        let namespace = if stream.namespace.is_empty() { "default" } else { &stream.namespace };
        Self { step: stream.name.clone(), namespace: dotted(namespace) }
    }

    pub fn full(&self) -> String {
        format!("{}.{}", self.namespace, names::legal(&self.step))
    }

    fn child(&self, step: &str) -> Self {
        Self { step: step.into(), namespace: format!("{}.{}", dotted(&self.step), self.namespace) }
    }
}

fn dotted(step: &str) -> String {
    step.trim_end_matches('.').split('.').map(names::legal).collect::<Vec<_>>().join(".")
}

pub fn schema(stream: &StreamName, columns: &[Property]) -> Value {
    let mut writer = SchemaWriter::default();
    let root = RecordName::of_stream(stream);
    let meta = root.child("_airbyte_meta");
    let field = |name: &str, ty: Value| json!({"name": name, "type": ty});
    let change_fields = ["field", "change", "reason"].map(|name| field(name, json!("string")));
    let change = writer.record(&meta.child("changes").child("items"), change_fields.into());
    let meta_fields =
        vec![field("sync_id", json!("long")), field("changes", json!({"type": "array", "items": change}))];
    let metadata_types = [
        json!({"type": "string", "logicalType": "uuid"}),
        json!({"type": "long", "logicalType": "timestamp-millis"}),
        writer.record(&meta, meta_fields),
        json!("long"),
    ];
    let mut fields: Vec<_> =
        METADATA_FIELDS.into_iter().zip(metadata_types).map(|(name, ty)| field(name, ty)).collect();
    fields.extend(writer.fields(&root, columns, data_columns(columns)));
    writer.record(&root, fields)
}

#[derive(Default)]
struct SchemaWriter {
    full_names: HashSet<String>,
}

impl SchemaWriter {
    fn record(&mut self, name: &RecordName, fields: Vec<Value>) -> Value {
        let RecordName { step, namespace } = name;
        let mut legal = names::legal(step);
        let full = |name: &str| format!("{namespace}.{name}");
        if self.full_names.contains(&full(&legal)) {
            legal = names::suffixed(&legal, |candidate| self.full_names.contains(&full(candidate)));
        }
        self.full_names.insert(full(&legal));
        json!({"type": "record", "name": legal, "namespace": namespace}).with("fields", fields)
    }

    fn fields(&mut self, record: &RecordName, properties: &[Property], named: Vec<(String, &Type)>) -> Vec<Value> {
        let field = |(index, (name, ty)): (usize, (String, &Type))| {
            let step = properties.get(index).map_or(&name, |property| &property.name);
            let ty = self.nullable(&record.child(step), ty);
            json!({"name": name, "type": null, "default": null}).with("type", ty)
        };
        named.into_iter().enumerate().map(field).collect()
    }

    fn nullable(&mut self, name: &RecordName, ty: &Type) -> Value {
        let options = match ty {
            Type::Null => return json!("null"),
            Type::Union(options) => options,
            _ => std::slice::from_ref(ty),
        };
        [json!("null")].into_iter().chain(options.iter().map(|option| self.option(name, option))).collect()
    }

    fn option(&mut self, name: &RecordName, ty: &Type) -> Value {
        match ty {
            Type::Scalar(scalar) => match scalar.avro_type() {
                (base, None) => json!(base),
                (base, Some(logical)) => json!({"type": base, "logicalType": logical}),
            },
            Type::Object(properties) => {
                let fields = self.fields(name, properties, named(properties, &[]));
                self.record(name, fields)
            }
            Type::Array(items) => json!({"type": "array"}).with("items", self.nullable(&name.child("items"), items)),
            Type::Null | Type::Union(_) => self.nullable(name, ty),
        }
    }
}

/// `json!` copies the values that it is given, which would copy a deep schema at every level.
trait With {
    fn with(self, key: &str, value: impl Into<Value>) -> Self;
}

impl With for Value {
    fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self[key] = value.into();
        self
    }
}
