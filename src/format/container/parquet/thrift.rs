//! Writes Thrift's compact protocol, in which Parquet's page headers and footer are:
//! <https://github.com/apache/thrift/blob/master/doc/specs/thrift-compact-protocol.md>.
//!
//! The callers' field ids and enum values are those of
//! <https://github.com/apache/parquet-format/blob/master/src/main/thrift/parquet.thrift>.

use crate::format::binary::{write_long, write_varint};

#[derive(Clone, Copy)]
pub enum Wire {
    /// Also the type of a list of booleans.
    True = 1,
    False = 2,
    I32 = 5,
    I64 = 6,
    Binary = 8,
    List = 9,
    Struct = 12,
}

/// Writes the fields of one struct. Their ids must rise, by at most 15 at a time.
pub struct Fields<'a> {
    out: &'a mut Vec<u8>,
    last_id: u8,
}

pub fn write_struct(out: &mut Vec<u8>, write: impl FnOnce(&mut Fields)) {
    write(&mut Fields { out, last_id: 0 });
    out.push(0);
}

pub fn write_binary(bytes: &[u8], out: &mut Vec<u8>) {
    write_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

/// The items must follow.
pub fn write_list_header(items: Wire, len: usize, out: &mut Vec<u8>) {
    out.push((len.min(15) as u8) << 4 | items as u8);
    if len >= 15 {
        write_varint(len as u64, out);
    }
}

impl Wire {
    pub fn of(value: bool) -> Self {
        if value { Self::True } else { Self::False }
    }
}

impl Fields<'_> {
    /// Starts a field, and returns where its value goes.
    pub fn field(&mut self, id: u8, wire: Wire) -> &mut Vec<u8> {
        self.out.push((id - std::mem::replace(&mut self.last_id, id)) << 4 | wire as u8);
        self.out
    }

    pub fn bool(&mut self, id: u8, value: bool) {
        self.field(id, Wire::of(value));
    }

    /// Also for an enum. The value must fit 32 bits.
    pub fn i32(&mut self, id: u8, value: i64) {
        write_long(value, self.field(id, Wire::I32));
    }

    pub fn i64(&mut self, id: u8, value: i64) {
        write_long(value, self.field(id, Wire::I64));
    }

    pub fn binary(&mut self, id: u8, bytes: &[u8]) {
        write_binary(bytes, self.field(id, Wire::Binary));
    }

    /// Also for a union, which is a struct with one field.
    pub fn nested(&mut self, id: u8, write: impl FnOnce(&mut Fields)) {
        write_struct(self.field(id, Wire::Struct), write);
    }

    /// Starts a list, and returns where its items go.
    pub fn list(&mut self, id: u8, items: Wire, len: usize) -> &mut Vec<u8> {
        write_list_header(items, len, self.field(id, Wire::List));
        self.out
    }
}
