//! Dates and times in ISO 8601, over the whole range that a file can hold.

use arrow::array::timezone::Tz;
pub use arrow::datatypes::TimeUnit as Unit;
use chrono::{DateTime, Datelike, Offset, TimeZone};

use crate::bytes::window;
use crate::json::{open_date, two_digits};
use crate::source::record::value;

const DAY: i64 = 86_400;
const NANOS: i64 = 1_000_000_000;
const JULIAN_DAY_OF_1970: i64 = 2_440_588;

#[derive(Clone, Copy, Debug)]
pub struct Timestamp {
    pub unit: Unit,
    pub zone: Zone,
    /// Whether the fraction always has the unit's digits. Otherwise it has none, six or nine, as the value needs.
    pub is_padded: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Zone {
    Unstated,
    Utc,
    Other(Tz),
}

impl Zone {
    /// In a zone that is not known here, an instant is still right in UTC.
    pub fn named(name: Option<&str>) -> Self {
        match name {
            None | Some("") => Self::Unstated,
            Some("UTC" | "Etc/UTC" | "+00:00") => Self::Utc,
            Some(name) => name.parse().map_or(Self::Utc, Self::Other),
        }
    }
}

impl Timestamp {
    pub fn is_zoned(&self) -> bool {
        !matches!(self.zone, Zone::Unstated)
    }

    pub fn write(&self, out: &mut Vec<u8>, ticks: i64) {
        let (seconds, nanos) = split(ticks, self.unit);
        self.write_parts(out, seconds, nanos);
    }

    pub fn write_nanos(&self, out: &mut Vec<u8>, nanos: i128) {
        let (seconds, nanos) = match i64::try_from(nanos) {
            Ok(narrow) => split(narrow, Unit::Nanosecond),
            Err(_) => (nanos.div_euclid(NANOS.into()) as i64, nanos.rem_euclid(NANOS.into()) as u32),
        };
        self.write_parts(out, seconds, nanos);
    }

    /// Parquet's INT96 holds the nanoseconds of the day, and then the Julian day number.
    pub fn write_int96(&self, out: &mut Vec<u8>, bytes: &[u8]) {
        let (seconds, nanos) = split(i64::from_le_bytes(window(bytes, 0)), Unit::Nanosecond);
        let days = i64::from(i32::from_le_bytes(window(bytes, 8))) - JULIAN_DAY_OF_1970;
        self.write_parts(out, days * DAY + seconds, nanos);
    }

    fn write_parts(&self, out: &mut Vec<u8>, seconds: i64, nanos: u32) {
        let east = match &self.zone {
            // An offset cannot be written with seconds, so the local mean times of old are given in UTC.
            Zone::Other(zone) => Some(seconds_east(zone, seconds)).filter(|east| east % 60 == 0).unwrap_or(0),
            _ => 0,
        };
        let wall = seconds + i64::from(east);
        open_date(out, wall.div_euclid(DAY));
        let second = wall.rem_euclid(DAY) as u32;
        let ([h0, h1], [m0, m1], [s0, s1]) =
            (two_digits(second / 3600), two_digits(second / 60 % 60), two_digits(second % 60));
        out.extend_from_slice(&[b'T', h0, h1, b':', m0, m1, b':', s0, s1]);
        fraction(out, nanos, self.is_padded.then_some(self.unit));
        if self.is_zoned() {
            let ([h0, h1], [m0, m1]) =
                (two_digits(east.unsigned_abs() / 3600), two_digits(east.unsigned_abs() / 60 % 60));
            out.extend_from_slice(&[if east < 0 { b'-' } else { b'+' }, h0, h1, b':', m0, m1]);
        }
        out.push(b'"');
    }
}

/// A zone's offset from UTC. `chrono-tz` knows summer time until 2099, so a later year takes that of one with the same calendar.
pub fn seconds_east(zone: &Tz, seconds: i64) -> i32 {
    let Some(mut utc) = DateTime::from_timestamp(seconds, 0) else { return 0 };
    if utc.year() > 2099 {
        let mut twins = (2072..=2099).filter_map(|year| utc.with_year(year));
        utc = twins.find(|twin| twin.weekday() == utc.weekday()).unwrap_or(utc);
    }
    zone.offset_from_utc_datetime(&utc.naive_utc()).fix().local_minus_utc()
}

pub fn write_date(out: &mut Vec<u8>, days: i64) {
    open_date(out, days);
    out.push(b'"');
}

/// A time outside the day keeps its sign and all its hours.
pub fn write_time(out: &mut Vec<u8>, ticks: i64, unit: Unit) {
    let (seconds, nanos) = split(ticks.saturating_abs(), unit);
    out.extend_from_slice(if ticks < 0 { b"\"-" } else { b"\"" });
    match seconds / 3600 {
        hours @ ..100 => out.extend_from_slice(&two_digits(hours as u32)),
        hours => value::integer(out, hours),
    }
    let ([m0, m1], [s0, s1]) = (two_digits((seconds / 60 % 60) as u32), two_digits((seconds % 60) as u32));
    out.extend_from_slice(&[b':', m0, m1, b':', s0, s1]);
    fraction(out, nanos, None);
    out.push(b'"');
}

pub fn write_interval(out: &mut Vec<u8>, bytes: &[u8]) {
    let [months, days, millis] = [0, 4, 8].map(|at| u32::from_le_bytes(window(bytes, at)));
    for (before, number) in [("\"P", months), ("M", days), ("DT", millis / 1000)] {
        out.extend_from_slice(before.as_bytes());
        value::integer(out, number);
    }
    fraction(out, millis % 1000 * 1_000_000, (millis % 1000 > 0).then_some(Unit::Millisecond));
    out.extend_from_slice(b"S\"");
}

/// Into seconds and nanoseconds. Each arm divides by a constant, which is much faster.
#[inline(always)]
fn split(ticks: i64, unit: Unit) -> (i64, u32) {
    let by = |per_second| (ticks.div_euclid(per_second), (ticks.rem_euclid(per_second) * (NANOS / per_second)) as u32);
    match unit {
        Unit::Second => by(1),
        Unit::Millisecond => by(1_000),
        Unit::Microsecond => by(1_000_000),
        Unit::Nanosecond => by(NANOS),
    }
}

#[inline(always)]
fn fraction(out: &mut Vec<u8>, nanos: u32, padded_to: Option<Unit>) {
    let digits = match padded_to {
        Some(Unit::Millisecond) => 3,
        Some(Unit::Microsecond) => 6,
        Some(Unit::Nanosecond) => 9,
        _ if nanos == 0 => return,
        _ if nanos.is_multiple_of(1000) => 6,
        _ => 9,
    };
    let ([a, b], [c, d]) = (two_digits(nanos / 10_000_000), two_digits(nanos / 100_000 % 100));
    let ([e, f], [g, h]) = (two_digits(nanos / 1000 % 100), two_digits(nanos / 10 % 100));
    out.extend_from_slice(&[b'.', a, b, c, d, e, f, g, h, b'0' + (nanos % 10) as u8]);
    out.truncate(out.len() - 9 + digits);
}
