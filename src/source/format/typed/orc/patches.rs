//! Decodes the two kinds of value that the library gets wrong on ordinary files.
//!
//! - It misreads the negative nanoseconds that pyarrow writes before 1970, and summer time after 2099.
//! - It refuses a dictionary of text that is not UTF-8.
//!
//! The library is told that such a column holds plain integers. So it finds the nulls, and a timestamp's seconds.

use std::io::{self, Read};
use std::slice::IterMut;
use std::sync::Arc;

use arrow::array::builder::make_view;
use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayData, BinaryViewArray, Decimal128Array, Int64Array};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, FieldRef};
use chrono::{NaiveDate, NaiveTime, TimeZone};

use super::integers::Integers;
use crate::error::{Error, Result};
use crate::source::format::typed::time::seconds_east;
use crate::source::format::typed::wire::malformed;

const NANOS: i128 = 1_000_000_000;
/// ORC counts seconds from the start of this day, on the writer's clock.
const FIRST_DAY: NaiveDate = NaiveDate::from_ymd_opt(2015, 1, 1).expect("it is a date");

pub enum Patch {
    Timestamps(Timestamps),
    Dictionary(Dictionary),
}

pub struct Timestamps {
    nanos: Integers,
    zone: Option<Tz>,
    epoch: i64,
}

pub struct Dictionary {
    indexes: Integers,
    /// An Arrow view of each entry, which points into `bytes`.
    views: Vec<u128>,
    bytes: Buffer,
}

/// `patches` has an entry for the array's type and for each type under it, in preorder.
pub fn apply(array: ArrayData, patches: &mut IterMut<Option<Patch>>) -> io::Result<ArrayData> {
    match patches.next() {
        Some(Some(Patch::Timestamps(timestamps))) => Ok(timestamps.join(&array.into())?.into_data()),
        Some(Some(Patch::Dictionary(dictionary))) => Ok(dictionary.look_up(&array.into())?.into_data()),
        _ => apply_to_children(array, patches),
    }
}

fn apply_to_children(array: ArrayData, patches: &mut IterMut<Option<Patch>>) -> io::Result<ArrayData> {
    if array.child_data().is_empty() {
        return Ok(array);
    }
    // Arrow puts a struct between a map and its keys and values.
    let step = if matches!(array.data_type(), DataType::Map(..)) { apply_to_children } else { apply };
    let children =
        array.child_data().iter().map(|child| step(child.clone(), patches)).collect::<io::Result<Vec<_>>>()?;
    let retype =
        |at: usize, field: &FieldRef| Arc::new((**field).clone().with_data_type(children[at].data_type().clone()));
    let data_type = match array.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().enumerate().map(|(at, field)| retype(at, field)).collect())
        }
        DataType::List(item) => DataType::List(retype(0, item)),
        DataType::Map(entries, is_sorted) => DataType::Map(retype(0, entries), *is_sorted),
        DataType::Union(options, mode) => {
            DataType::Union(options.iter().map(|(tag, option)| (tag, retype(tag as usize, option))).collect(), *mode)
        }
        other => other.clone(),
    };
    array.into_builder().data_type(data_type).child_data(children).build().map_err(|_| malformed())
}

impl Timestamps {
    pub fn new(nanos: Integers, writer_zone: Option<&str>) -> Result<Self> {
        // A zone matters only if its offset ever changes.
        let is_fixed = |name: &str| ["GMT", "UT", "Etc/", "Z", "+", "-"].iter().any(|start| name.starts_with(start));
        let parse = |name: &str| {
            name.parse::<Tz>().map_err(|_| {
                Error::config(format!(
                    "it was written in the time zone `{name:.40}`, which is not known. Write it in UTC or a zone such as Europe/Paris."
                ))
            })
        };
        let zone = writer_zone.filter(|name| !name.is_empty() && !is_fixed(name)).map(parse).transpose()?;
        let start = FIRST_DAY.and_time(NaiveTime::MIN);
        let local = zone.and_then(|zone| zone.from_local_datetime(&start).earliest());
        Ok(Self { nanos, zone, epoch: local.map_or(start.and_utc().timestamp(), |local| local.timestamp()) })
    }

    /// Gives nanoseconds in 128 bits, since 64 would reach only from 1677 to 2262.
    fn join(&mut self, seconds: &Int64Array) -> io::Result<Decimal128Array> {
        let mut join = |seconds: i64| {
            // The lowest three bits count the zeros that were dropped, less one.
            let stored = self.nanos.next()?.ok_or_else(malformed)? as i64;
            let nanos = i128::from(stored >> 3) * if stored & 7 == 0 { 1 } else { 10i128.pow((stored & 7) as u32 + 1) };
            let mut instant = seconds.checked_add(self.epoch).filter(|_| nanos.abs() < NANOS).ok_or_else(malformed)?;
            // Java's writer rounds the seconds towards 1970: https://issues.apache.org/jira/browse/ORC-763
            instant -= i64::from(instant < 0 && nanos >= 1_000_000);
            let east = self.zone.as_ref().map_or(0, |zone| seconds_east(zone, instant));
            Ok((i128::from(instant) + i128::from(east)) * NANOS + nanos)
        };
        let joined = seconds.iter().map(|seconds| seconds.map_or(Ok(0), &mut join)).collect::<io::Result<_>>()?;
        Ok(Decimal128Array::new(joined, seconds.nulls().cloned()))
    }
}

impl Dictionary {
    /// `size` is the sum of the entries' lengths.
    pub fn new(indexes: Integers, mut lengths: Integers, mut entries: impl Read, size: usize) -> io::Result<Self> {
        let (mut bytes, mut views, mut start) = (vec![0; size], Vec::new(), 0);
        entries.read_exact(&mut bytes)?;
        while let Some(len) = lengths.next()? {
            views.push(make_view(&bytes[start..][..len as usize], 0, start as u32));
            start += len as usize;
        }
        Ok(Self { indexes, views, bytes: bytes.into() })
    }

    /// The library reads the indexes as signed numbers, so only its nulls are of use.
    fn look_up(&mut self, rows: &Int64Array) -> io::Result<BinaryViewArray> {
        let mut next =
            |_| self.indexes.next()?.and_then(|at| self.views.get(at as usize).copied()).ok_or_else(malformed);
        let views = rows.iter().map(|row| row.map_or(Ok(0), &mut next)).collect::<io::Result<_>>()?;
        BinaryViewArray::try_new(views, vec![self.bytes.clone()], rows.nulls().cloned()).map_err(|_| malformed())
    }
}
