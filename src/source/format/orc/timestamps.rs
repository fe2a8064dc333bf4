//! Completes timestamps, of which the library decodes only the seconds.
//!
//! It would misread the negative nanoseconds that pyarrow writes before 1970, and summer time after 2099.

use std::io;

use arrow::array::timezone::Tz;
use arrow::array::{Array, Decimal128Array, Int64Array};
use chrono::{NaiveDate, NaiveTime, TimeZone};

use super::integers::Integers;
use crate::error::{Error, Result};
use crate::source::format::typed::time::seconds_east;
use crate::source::format::wire::malformed;

const NANOS: i128 = 1_000_000_000;
/// Seconds count from the start of this day, on the writer's clock.
const FIRST_DAY: NaiveDate = NaiveDate::from_ymd_opt(2015, 1, 1).expect("it is a date");

pub struct Timestamps {
    nanos: Integers,
    zone: Option<Tz>,
    epoch: i64,
}

/// A zone matters only if its offset ever changes.
pub fn writer_zone(name: Option<&str>) -> Result<Option<Tz>> {
    let is_fixed = |name: &&str| ["GMT", "UT", "Etc/", "Z", "+", "-"].iter().any(|start| name.starts_with(start));
    let parse = |name: &str| {
        name.parse().map_err(|_| {
            Error::config(format!(
                "it was written in the time zone `{name:.40}`, which is not known. Write it in UTC or a zone such as Europe/Paris."
            ))
        })
    };
    name.filter(|name| !name.is_empty() && !is_fixed(name)).map(parse).transpose()
}

impl Timestamps {
    pub fn new(nanos: Integers, zone: Option<Tz>) -> Self {
        let start = FIRST_DAY.and_time(NaiveTime::MIN);
        let local = zone.and_then(|zone| zone.from_local_datetime(&start).earliest());
        Self { nanos, zone, epoch: local.map_or(start.and_utc().timestamp(), |local| local.timestamp()) }
    }

    /// Nanoseconds in 64 bits would reach only from 1677 to 2262.
    pub fn join(&mut self, seconds: &Int64Array) -> io::Result<Decimal128Array> {
        let mut join = |seconds: i64| {
            // The lowest three bits count the zeros that were dropped, less one.
            let stored = self.nanos.next()?.ok_or_else(malformed)? as i64;
            let nanos = i128::from(stored >> 3) * if stored & 7 == 0 { 1 } else { 10i128.pow((stored & 7) as u32 + 1) };
            let mut instant = seconds.checked_add(self.epoch).filter(|_| nanos.abs() < NANOS).ok_or_else(malformed)?;
            // Java's writer divided milliseconds, and so rounded towards 1970.
            instant -= i64::from(instant < 0 && nanos >= 1_000_000);
            let east = self.zone.as_ref().map_or(0, |zone| seconds_east(zone, instant));
            Ok((i128::from(instant) + i128::from(east)) * NANOS + nanos)
        };
        let joined = seconds.iter().map(|seconds| seconds.map_or(Ok(0), &mut join)).collect::<io::Result<_>>()?;
        Ok(Decimal128Array::new(joined, seconds.nulls().cloned()))
    }
}
