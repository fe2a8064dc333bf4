//! Writes the values of an Arrow array as JSON.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int8Type, Int32Type, Int64Type};

use super::column_type::{ColumnType, Layout};
use crate::bytes::window;
use crate::source::format::typed::scalar::{Scalar, enclose, write_float};
use crate::source::record::value::{self, MAX_RECORD};

/// A view holds a length, and then either a short value or a prefix, a buffer's index and an offset.
const VIEW_SIZE: usize = 16;
const MAX_INLINE: usize = 12;

/// An array's buffers, looked up once for all its values.
pub struct ArrayEncoder<'a> {
    nulls: Option<&'a NullBuffer>,
    len: usize,
    scalar: &'a Scalar,
    values: Values<'a>,
}

enum Values<'a> {
    Null,
    Boolean(&'a BooleanBuffer),
    Int8(&'a [i8]),
    Int32(&'a [i32]),
    Int64(&'a [i64]),
    Int128(&'a [i128]),
    Float32(&'a [f32]),
    Float64(&'a [f64]),
    Fixed(usize, &'a [u8]),
    Offsets(&'a [i32], &'a [u8]),
    Views(&'a [u8], &'a [Buffer]),
    Struct(Vec<(&'a [u8], ArrayEncoder<'a>)>),
    List(&'a [i32], Box<ArrayEncoder<'a>>),
    Map(&'a [i32], Box<[ArrayEncoder<'a>; 2]>),
    /// Each option has a place for every row.
    Union(&'a [i8], Vec<ArrayEncoder<'a>>),
}

impl<'a> ArrayEncoder<'a> {
    pub fn new(ty: &'a ColumnType, array: &'a dyn Array) -> Self {
        let scalar = if let Layout::Scalar(scalar) = &ty.layout { scalar } else { &Scalar::Null };
        let child = |index: usize, array: &'a ArrayRef| Self::new(&ty.children[index], array);
        let values = match array.data_type() {
            _ if matches!(ty.layout, Layout::Scalar(Scalar::Null)) => Values::Null,
            DataType::Boolean => Values::Boolean(array.as_boolean().values()),
            DataType::Int8 => Values::Int8(array.as_primitive::<Int8Type>().values()),
            DataType::Int32 => Values::Int32(array.as_primitive::<Int32Type>().values()),
            DataType::Int64 => Values::Int64(array.as_primitive::<Int64Type>().values()),
            DataType::Decimal128(..) => Values::Int128(array.as_primitive::<Decimal128Type>().values()),
            DataType::Float32 => Values::Float32(array.as_primitive::<Float32Type>().values()),
            DataType::Float64 => Values::Float64(array.as_primitive::<Float64Type>().values()),
            DataType::FixedSizeBinary(size) => Values::Fixed(*size as usize, array.as_fixed_size_binary().value_data()),
            DataType::Utf8 => Values::Offsets(array.as_string().value_offsets(), array.as_string::<i32>().values()),
            DataType::Binary => Values::Offsets(array.as_binary().value_offsets(), array.as_binary::<i32>().values()),
            DataType::BinaryView => {
                Values::Views(array.as_binary_view().views().inner(), array.as_binary_view().data_buffers())
            }
            DataType::Struct(_) => {
                let members = ty.children.iter().zip(array.as_struct().columns());
                Values::Struct(members.map(|(ty, array)| (&*ty.key, Self::new(ty, array))).collect())
            }
            DataType::List(_) => {
                let list = array.as_list();
                Values::List(list.value_offsets(), child(0, list.values()).into())
            }
            DataType::Map(..) => {
                let map = array.as_map();
                Values::Map(map.value_offsets(), [child(0, map.keys()), child(1, map.values())].into())
            }
            DataType::Union(..) => {
                let union = array.as_union();
                let options = (0..ty.children.len()).map(|index| child(index, union.child(index as i8)));
                Values::Union(union.type_ids(), options.collect())
            }
            other => unreachable!("no reader is asked for {other}"),
        };
        Self { nulls: array.nulls().filter(|nulls| nulls.null_count() > 0), len: array.len(), scalar, values }
    }

    /// About the bytes of these values, in memory or as JSON. Views count only the part of a page that they point at.
    pub fn size(&self) -> usize {
        match &self.values {
            Values::Null | Values::Boolean(_) | Values::Int8(_) | Values::Int32(_) | Values::Float32(_) => 4 * self.len,
            Values::Int64(_) | Values::Float64(_) => 8 * self.len,
            Values::Int128(_) => 16 * self.len,
            Values::Fixed(_, bytes) | Values::Offsets(_, bytes) => 4 * self.len + bytes.len(),
            Values::Views(views, _) => views.chunks_exact(VIEW_SIZE).map(|view| word(view, 0).max(VIEW_SIZE)).sum(),
            Values::Struct(members) => members.iter().map(|(key, member)| key.len() * self.len + member.size()).sum(),
            Values::List(_, items) => items.size(),
            Values::Map(_, entries) => entries.iter().map(Self::size).sum(),
            Values::Union(_, options) => options.iter().map(Self::size).sum(),
        }
    }

    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>, row: usize) {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return value::null(out);
        }
        let (onwards, len) = match self.values {
            Values::Int32(values) => return self.scalar.write_integer(out, values[row].into()),
            Values::Int64(values) => return self.scalar.write_integer(out, values[row]),
            Values::Float64(values) => return write_float(out, values[row]),
            Values::Boolean(values) => return value::boolean(out, values.value(row)),
            Values::Fixed(size, bytes) => (&bytes[row * size..], size),
            Values::Offsets(offsets, bytes) => (&bytes[offsets[row] as usize..], span(offsets, row).len()),
            Values::Views(views, buffers) => {
                let view = &views[row * VIEW_SIZE..];
                match word(view, 0) {
                    len @ ..=MAX_INLINE => (&view[4..], len),
                    len => (&buffers[word(view, 8)][word(view, 12)..], len),
                }
            }
            _ => return self.write_rare(out, row),
        };
        self.scalar.write_bytes(out, onwards, len);
    }

    /// This is kept out of `write`, so that `write` is small enough to be inlined.
    fn write_rare(&self, out: &mut Vec<u8>, row: usize) {
        let start = out.len();
        match &self.values {
            Values::Int8(values) => value::integer(out, values[row]),
            Values::Int128(values) => self.scalar.write_wide_integer(out, values[row]),
            Values::Float32(values) => write_float(out, values[row].into()),
            Values::Struct(members) => {
                for (key, encoder) in members {
                    out.extend_from_slice(key);
                    encoder.write(out, row);
                }
                enclose(out, start, b"{}");
            }
            Values::List(offsets, items) => {
                for item in span(offsets, row) {
                    if out.len() > MAX_RECORD {
                        break;
                    }
                    out.push(b',');
                    items.write(out, item);
                }
                enclose(out, start, b"[]");
            }
            Values::Map(offsets, entries) => {
                for entry in span(offsets, row) {
                    if out.len() > MAX_RECORD {
                        break;
                    }
                    out.push(b',');
                    entries[0].write_key(out, entry);
                    entries[1].write(out, entry);
                }
                enclose(out, start, b"{}");
            }
            Values::Union(tags, options) => options[tags[row] as usize].write(out, row),
            _ => value::null(out),
        }
    }

    /// A key that is no string becomes the text of its JSON.
    fn write_key(&self, out: &mut Vec<u8>, entry: usize) {
        let start = out.len();
        self.write(out, entry);
        match out[start] {
            b'"' => {}
            b'{' | b'[' => {
                let json = out.split_off(start);
                value::string(out, &json);
            }
            _ => {
                out.insert(start, b'"');
                out.push(b'"');
            }
        }
        out.push(b':');
    }
}

#[inline(always)]
fn span(offsets: &[i32], row: usize) -> std::ops::Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

#[inline(always)]
fn word(view: &[u8], at: usize) -> usize {
    u32::from_le_bytes(window(view, at)) as usize
}
