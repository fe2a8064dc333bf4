//! The end of a file: its compression, its types and its stripes.

use std::io::{self, Read};
use std::ops::Range;

use bytes::Bytes;
use orc_rust::compression::Decompressor;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{Encryption, PostScript, StripeInformation, Type};
use prost::Message;

use super::damaged;
use super::streams::Packing;
use crate::error::{Error, Result};
use crate::memory::MIB;
use crate::source::format::arrow::{Form, Layout};
use crate::source::format::typed::time::{Timestamp, Unit, Zone};
use crate::source::format::typed::{MAX_DEPTH, Scalar, too_deep};
use crate::source::object::Ranges;

/// For the file's footer, and for a stripe's.
const MAX_FOOTER: u64 = 8 * MIB as u64;
const MAX_PRECISION: u32 = 38;
/// Hive 0.11 gave its decimals no scale. This leaves 20 digits before the point.
const UNSTATED_SCALE: u32 = 18;

pub struct Tail {
    pub packing: Packing,
    /// A tree in preorder.
    pub types: Vec<Type>,
    pub stripes: Vec<StripeInformation>,
    /// The types whose plain streams hold only a mask.
    pub encrypted: Vec<usize>,
}

/// The library's has statistics too, and fails on text in them that is not UTF-8.
#[derive(Message)]
struct Footer {
    #[prost(message, repeated, tag = "3")]
    stripes: Vec<StripeInformation>,
    #[prost(message, repeated, tag = "4")]
    types: Vec<Type>,
    #[prost(message, optional, tag = "10")]
    encryption: Option<Encryption>,
}

impl Tail {
    pub fn read(ranges: &Ranges) -> Result<Self> {
        let size = ranges.size();
        let end = ranges.read(size.saturating_sub(256)..size)?;
        let postscript = end.split_last().and_then(|(len, before)| {
            let postscript = PostScript::decode(&before[before.len().checked_sub((*len).into())?..]).ok()?;
            let footer_end = size - 1 - u64::from(*len);
            Some((footer_end.checked_sub(postscript.footer_length?)?..footer_end, postscript))
        });
        // Only the first releases left the magic out of the postscript.
        let has_magic = |postscript: &PostScript| match &postscript.magic {
            Some(magic) => magic == "ORC",
            None => ranges.read(0..size.min(3)).is_ok_and(|start| start == "ORC"),
        };
        let Some((place, postscript)) = postscript.filter(|(_, postscript)| has_magic(postscript)) else {
            return Err(damaged("it has no postscript, so it is cut short or of another format"));
        };
        if let [major @ (1..), minor] = postscript.version[..] {
            return Err(Error::config(format!("ORC {major}.{minor} is not supported. Write it as version 0.12.")));
        }
        let packing = Packing::new(&postscript)?;
        let mut footer: Footer = read_footer(&packing, ranges.read(ensure_small(place)?)?)?;
        for ty in footer.types.iter_mut().filter(|ty| ty.kind() == Kind::Decimal) {
            let scale = if ty.precision() == 0 { UNSTATED_SCALE } else { ty.scale() };
            (ty.precision, ty.scale) = (Some(MAX_PRECISION), Some(scale.min(MAX_PRECISION)));
        }
        footer.stripes.retain(|stripe| stripe.number_of_rows() > 0);
        let variants = footer.encryption.iter().flat_map(|encryption| &encryption.variants);
        let encrypted = variants.map(|variant| variant.root() as usize).collect();
        Ok(Self { packing, types: footer.types, stripes: footer.stripes, encrypted })
    }

    /// Each column, with the types that it spans. Rows that are no structs make one column, `value`.
    pub fn columns(&self, decimal_as_float: bool) -> Result<(Vec<Form>, Vec<Range<usize>>)> {
        let mut end = 0;
        let root = self.form("value", &mut end, 0, decimal_as_float)?;
        let Layout::Struct = root.layout else { return Ok((vec![root], std::iter::once(0..end).collect())) };
        let starts: Vec<_> = self.types[0].subtypes.iter().map(|id| *id as usize).chain([end]).collect();
        Ok((root.children, starts.windows(2).map(|span| span[0]..span[1]).collect()))
    }

    fn form(&self, name: &str, next: &mut usize, depth: usize, as_number: bool) -> Result<Form> {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let malformed = || damaged("its types are malformed");
        let ty = self.types.get(*next).ok_or_else(malformed)?;
        let kind = Kind::try_from(ty.kind.unwrap_or_default());
        let kind =
            kind.map_err(|_| Error::config("it has a type that is not supported. Write it as binary or text."))?;
        let timestamp = |zone| Scalar::Timestamp(Timestamp { unit: Unit::Nanosecond, zone, is_padded: false });
        let layout = match (kind, ty.subtypes.len()) {
            (Kind::Struct, members) if members == ty.field_names.len() => Layout::Struct,
            (Kind::List, 1) => Layout::List,
            (Kind::Map, 2) => Layout::Map,
            (Kind::Union, 1..=127) => Layout::Union,
            (kind, 0) => Layout::Scalar(match kind {
                Kind::Boolean => Scalar::Boolean,
                Kind::Byte | Kind::Short | Kind::Int | Kind::Long => Scalar::Integer,
                Kind::Float | Kind::Double => Scalar::Float,
                Kind::String | Kind::Varchar | Kind::Char | Kind::Binary => Scalar::Bytes,
                Kind::Decimal => Scalar::Decimal { scale: ty.scale() as i32, as_number },
                Kind::Date => Scalar::Date(1),
                Kind::Timestamp => timestamp(Zone::Unstated),
                Kind::TimestampInstant => timestamp(Zone::Utc),
                Kind::Struct | Kind::List | Kind::Map | Kind::Union => return Err(malformed()),
            }),
            _ => return Err(malformed()),
        };
        *next += 1;
        let child = |(at, id): (usize, &u32)| match *id as usize == *next {
            true => self.form(ty.field_names.get(at).map_or("", String::as_str), next, depth + 1, as_number),
            false => Err(malformed()),
        };
        Ok(Form::new(name, true, layout, ty.subtypes.iter().enumerate().map(child).collect::<Result<_>>()?))
    }
}

pub fn ensure_small(footer: Range<u64>) -> Result<Range<u64>> {
    if footer.end - footer.start > MAX_FOOTER { Err(long_footer()) } else { Ok(footer) }
}

pub fn read_footer<T: Message + Default>(packing: &Packing, stored: Bytes) -> Result<T> {
    let mut bytes = Vec::new();
    let unpack = |stream: Decompressor| stream.take(MAX_FOOTER + 1).read_to_end(&mut bytes);
    match packing.open(stored).and_then(unpack) {
        Ok(len) if len as u64 > MAX_FOOTER => Err(long_footer()),
        unpacked => unpacked
            .and_then(|_| T::decode(&bytes[..]).map_err(io::Error::from))
            .map_err(|_| damaged("a footer is malformed")),
    }
}

fn long_footer() -> Error {
    Error::config(format!("a footer is over {} MiB, which is the limit. Split the file.", MAX_FOOTER >> 20))
}
