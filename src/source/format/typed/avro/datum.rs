//! Writes Avro's binary encoding straight out as JSON, with no tree between them.

use std::io;

use super::container::item_count;
use super::schema::{Schema, Type};
use crate::error::Error;
use crate::memory::MIB;
use crate::source::format::typed::scalar::{MAX_DEPTH, Scalar, enclose, write_float};
use crate::source::format::typed::wire::{self, malformed};
use crate::source::record::value;

pub struct Reader<'a> {
    pub schema: &'a Schema,
    /// What is left of the block.
    pub input: &'a [u8],
    /// Nulls and empty records take no bytes, so a short row could stand for endless JSON.
    pub max_json: usize,
}

impl Reader<'_> {
    #[inline(always)]
    pub fn write(&mut self, ty: &Type, out: &mut Vec<u8>, depth: usize) -> io::Result<()> {
        let ty = if let Type::Union(options) = ty { self.choose(options)? } else { ty };
        match ty {
            Type::Null => value::null(out),
            Type::Boolean => value::boolean(out, wire::byte(&mut self.input)? != 0),
            Type::Integer(scalar) => scalar.write_integer(out, wire::signed(&mut self.input)?),
            Type::Double => write_float(out, f64::from_le_bytes(wire::array(&mut self.input)?)),
            Type::Bytes(scalar) => {
                let len = wire::size(&mut self.input)?;
                self.write_bytes(scalar, len, out)?;
            }
            _ => self.write_rare(ty, out, depth)?,
        }
        Ok(())
    }

    /// This is kept out of `write`, so that `write` is small enough to be inlined.
    fn write_rare(&mut self, ty: &Type, out: &mut Vec<u8>, depth: usize) -> io::Result<()> {
        let start = out.len();
        if depth > MAX_DEPTH {
            return Err(beyond(format!("nests over {MAX_DEPTH} levels deep")));
        }
        match ty {
            Type::Float => write_float(out, f32::from_le_bytes(wire::array(&mut self.input)?).into()),
            Type::DoubleAsText => {
                let (number, mut buffer) = (f64::from_le_bytes(wire::array(&mut self.input)?), zmij::Buffer::new());
                value::string(out, if number.is_nan() { "nan" } else { buffer.format(number) }.as_bytes());
            }
            Type::Fixed(size, scalar) => self.write_bytes(scalar, *size, out)?,
            Type::BigDecimal => {
                let mut inner = sized(&mut self.input)?;
                let digits = sized(&mut inner)?;
                let scale = wire::signed(&mut inner)?.try_into().map_err(|_| malformed())?;
                Scalar::Decimal { scale, as_number: false }.write_bytes(out, digits, digits.len());
            }
            Type::Enum(index) => {
                self.ensure_room(out)?;
                out.extend_from_slice(self.choose(&self.schema.enums[*index])?.as_bytes());
            }
            Type::Record(index) => {
                for field in &self.schema.records[*index] {
                    self.ensure_room(out)?;
                    out.extend_from_slice(&field.key);
                    self.write(&field.ty, out, depth + 1)?;
                }
                enclose(out, start, b"{}");
            }
            Type::Array(inner) | Type::Map(inner) => {
                let is_map = matches!(ty, Type::Map(_));
                while let count @ 1.. = item_count(&mut self.input)? {
                    for _ in 0..count {
                        self.ensure_room(out)?;
                        out.push(b',');
                        if is_map {
                            let key = sized(&mut self.input)?;
                            Scalar::Bytes.write_bytes(out, key, key.len());
                            out.push(b':');
                        }
                        self.write(inner, out, depth + 1)?;
                    }
                }
                enclose(out, start, if is_map { b"{}" } else { b"[]" });
            }
            _ => self.write(ty, out, depth + 1)?,
        }
        Ok(())
    }

    #[inline(always)]
    fn write_bytes(&mut self, scalar: &Scalar, len: usize, out: &mut Vec<u8>) -> io::Result<()> {
        let onwards = self.input;
        wire::take(&mut self.input, len)?;
        scalar.write_bytes(out, onwards, len);
        Ok(())
    }

    /// The rows before this one take little of `out`, since it is sent on as it fills.
    #[inline(always)]
    fn ensure_room(&self, out: &[u8]) -> io::Result<()> {
        let fits = out.len() <= self.max_json;
        if fits { Ok(()) } else { Err(beyond(format!("takes over {} MiB as JSON", self.max_json / MIB))) }
    }

    #[inline(always)]
    fn choose<'b, T>(&mut self, options: &'b [T]) -> io::Result<&'b T> {
        options.get(wire::size(&mut self.input)?).ok_or_else(malformed)
    }
}

fn sized<'a>(input: &mut &'a [u8]) -> io::Result<&'a [u8]> {
    let len = wire::size(input)?;
    wire::take(input, len)
}

/// `problem` follows the row's number in the message.
#[cold]
fn beyond(problem: String) -> io::Error {
    io::Error::other(Error::config(format!(
        "{problem}, which is the limit. Split such rows, or replace a damaged file."
    )))
}
