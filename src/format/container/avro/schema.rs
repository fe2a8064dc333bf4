//! Upstream's Avro schema for a stream.

use hashbrown::{HashMap, HashSet};
use serde_json::{Value, json};

use crate::protocol::catalog::StreamName;
use crate::schema::names::{self, METADATA_FIELDS};
use crate::schema::{Property, Scalar, Target, Type};

/// A record may not have one of these names: <https://avro.apache.org/docs/1.12.0/specification/#names>.
const PRIMITIVES: [&str; 8] = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];

/// A record's name, as upstream makes it: the last step of its path, in a namespace of the other steps in reverse.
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
        format!("{}.{}", self.namespace, legal(&self.step))
    }

    fn child(&self, step: &str) -> Self {
        Self { step: step.into(), namespace: format!("{}.{}", dotted(&self.step), self.namespace) }
    }
}

fn legal(name: &str) -> String {
    names::legal(name, Target::Avro)
}

fn dotted(step: &str) -> String {
    step.trim_end_matches('.').split('.').map(legal).collect::<Vec<_>>().join(".")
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
    fields.extend(writer.fields(&root, columns));
    writer.record(&root, fields)
}

#[derive(Default)]
struct SchemaWriter {
    full_names: HashSet<String>,
    /// For each full name that more than one record wanted, the last suffix that was tried.
    last_suffix: HashMap<String, usize>,
}

impl SchemaWriter {
    fn record(&mut self, name: &RecordName, fields: Vec<Value>) -> Value {
        let RecordName { step, namespace } = name;
        let stem = legal(step);
        let mut short = stem.clone();
        while PRIMITIVES.contains(&short.as_str()) || !self.full_names.insert(format!("{namespace}.{short}")) {
            let suffix = self.last_suffix.entry(format!("{namespace}.{stem}")).or_default();
            *suffix += 1;
            short = format!("{stem}_{suffix}");
        }
        json!({"type": "record", "name": short, "namespace": namespace}).with("fields", fields)
    }

    fn fields(&mut self, record: &RecordName, properties: &[Property]) -> Vec<Value> {
        let field = |Property { name, column, ty }: &Property| {
            json!({"name": column, "type": null, "default": null}).with("type", self.nullable(&record.child(name), ty))
        };
        properties.iter().map(field).collect()
    }

    fn nullable(&mut self, name: &RecordName, ty: &Type) -> Value {
        let options = match ty {
            Type::Null => return json!("null"),
            Type::Union(options) => options,
            Type::Scalar(_) | Type::Object(_) | Type::Array(_) => std::slice::from_ref(ty),
        };
        [json!("null")].into_iter().chain(options.iter().map(|option| self.option(name, option))).collect()
    }

    fn option(&mut self, name: &RecordName, ty: &Type) -> Value {
        match ty {
            Type::Scalar(scalar) => {
                let (base, Some(logical)) = scalar.avro_type() else { return json!(scalar.avro_type().0) };
                let ty = json!({"type": base, "logicalType": logical});
                let Scalar::Decimal(decimal) = scalar else { return ty };
                ty.with("precision", decimal.precision).with("scale", decimal.scale)
            }
            Type::Object(properties) => {
                let fields = self.fields(name, properties);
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
