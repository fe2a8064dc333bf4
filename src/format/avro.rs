//! Avro's binary encoding, its container, and upstream's schema for a stream.

use bytes::Bytes;
use hashbrown::HashSet;
use serde_json::{Value, json};

use super::codec::Codec;
use crate::error::Result;
use crate::json::window;
use crate::protocol::catalog::StreamName;
use crate::schema::names::{self, DATA_FIELD, METADATA_FIELDS};
use crate::schema::{Property, Scalar, Type};

/// The low seven bits of each byte.
const PAYLOAD: u64 = 0x7f7f_7f7f_7f7f_7f7f;

/// Spreads and packs with shifts: a loop would branch on the length, which cannot be predicted.
#[inline(always)]
pub fn write_long(value: i64, out: &mut Vec<u8>) {
    let zigzag = zigzag(value);
    if zigzag >> 56 != 0 {
        return write_varint(zigzag, out);
    }
    let halves = zigzag & 0x0fff_ffff | (zigzag >> 28) << 32;
    let quarters = halves & 0x0000_3fff_0000_3fff | (halves & 0x0fff_c000_0fff_c000) << 2;
    let groups = quarters & 0x007f_007f_007f_007f | (quarters & 0x3f80_3f80_3f80_3f80) << 1;
    let extra_bytes = (groups | 1).ilog2() / 8;
    let end = out.len() + 1 + extra_bytes as usize;
    out.extend_from_slice(&(groups | !PAYLOAD & ((1 << (8 * extra_bytes)) - 1)).to_le_bytes());
    out.truncate(end);
}

/// For a value that is the same in every row, where a loop's branches cost nothing.
#[inline(always)]
pub fn write_steady_long(value: i64, out: &mut Vec<u8>) {
    write_varint(zigzag(value), out);
}

#[inline(always)]
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline]
pub fn write_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Reads what `write_long` wrote at `at`, and moves past it.
#[inline(always)]
pub fn read_long(bytes: &[u8], at: &mut usize) -> i64 {
    let word = u64::from_le_bytes(window(bytes, *at));
    let ends = !word & !PAYLOAD;
    let groups = word & PAYLOAD & (ends ^ ends.wrapping_sub(1));
    let quarters = groups & 0x007f_007f_007f_007f | (groups & 0x7f00_7f00_7f00_7f00) >> 1;
    let halves = quarters & 0x0000_3fff_0000_3fff | (quarters & 0x3fff_0000_3fff_0000) >> 2;
    let mut zigzag = halves & 0x0fff_ffff | (halves >> 32) << 28;
    *at += ends.trailing_zeros() as usize / 8 + 1;
    if ends == 0 {
        let [ninth, tenth] = window(bytes, *at - 1);
        let continues = ninth >> 7;
        zigzag |= u64::from(ninth & 0x7f) << 56 | u64::from(tenth & continues) << 63;
        *at += usize::from(continues);
    }
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

#[inline]
pub fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

pub(super) struct Blocks {
    codec: Codec,
    sync_marker: [u8; 16],
}

impl Blocks {
    pub fn new(codec: Codec) -> Self {
        Self { codec, sync_marker: uuid::Uuid::new_v4().into_bytes() }
    }

    pub fn header(&self, stream: &StreamName, columns: &[Property]) -> Vec<u8> {
        let codec = match self.codec {
            Codec::Snappy => "snappy",
            Codec::Deflate { .. } => "deflate",
            Codec::Bzip2 => "bzip2",
            Codec::Xz { .. } => "xz",
            Codec::Zstd { .. } => "zstandard",
            _ => "null",
        };
        let mut header = b"Obj\x01".to_vec();
        write_long(2, &mut header);
        for text in ["avro.schema", &schema(stream, columns).to_string(), "avro.codec", codec] {
            write_bytes(text.as_bytes(), &mut header);
        }
        header.push(0);
        header.extend(self.sync_marker);
        header
    }

    pub fn encode(&self, rows: Bytes, count: u64) -> Result<[Bytes; 3]> {
        let checksum = (self.codec == Codec::Snappy).then(|| crc32fast::hash(&rows).to_be_bytes());
        let checksum = checksum.as_ref().map_or(&[][..], |bytes| bytes);
        let body = if self.codec == Codec::None { rows } else { self.codec.compress(&rows)?.into() };
        let mut opening = Vec::new();
        write_long(count as i64, &mut opening);
        write_long((body.len() + checksum.len()) as i64, &mut opening);
        Ok([opening.into(), body, [checksum, &self.sync_marker].concat().into()])
    }
}

/// The columns after the metadata, each with its legal name.
pub(super) fn data_columns(columns: &[Property]) -> Vec<(String, &Type)> {
    match columns {
        [] => vec![(DATA_FIELD.into(), &Type::Scalar(Scalar::String))],
        _ => named(columns, &METADATA_FIELDS),
    }
}

pub(super) fn named<'a>(properties: &'a [Property], reserved: &[&str]) -> Vec<(String, &'a Type)> {
    let names = names::distinct_legal(properties.iter().map(|property| property.name.as_str()), reserved);
    names.into_iter().zip(properties.iter().map(|property| &property.ty)).collect()
}

/// A record's name, as upstream makes it: the last step of its path, in a namespace of the other steps in reverse.
#[derive(Clone)]
pub(super) struct RecordName {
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

fn schema(stream: &StreamName, columns: &[Property]) -> Value {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn longs_are_written_as_the_specification_says_and_read_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let value = rng.i64(..) >> rng.u8(..64);
            let (mut written, mut expected, mut at) = (Vec::new(), Vec::new(), 0);
            write_long(value, &mut written);
            write_varint((value << 1 ^ value >> 63) as u64, &mut expected);
            assert_eq!(written, expected);
            written.extend([rng.u8(..); 9]);
            assert_eq!((read_long(&written, &mut at), at), (value, expected.len()));
        }
    }
}
