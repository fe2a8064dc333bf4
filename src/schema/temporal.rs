//! Dates and times in the spellings that upstream accepts, with English month names, and in all of RFC 3339
//! (<https://www.rfc-editor.org/rfc/rfc3339>).
//!
//! `common_moment` reads the common spellings a word at a time, and `Scanner` reads all. A date library would have to
//! try one pattern after another for each value.

use std::ops::Range;

use chrono::{DateTime, NaiveDate, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};
use wide::u8x16;

use crate::bytes::window;
use crate::json::{digit_mask, digits_value};

/// In microseconds, like all times here.
const SECOND: i64 = 1_000_000;
pub const DAY: i64 = 86_400 * SECOND;
const COMMON_YEARS: Range<i32> = 1900..2100;
const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
/// The calendar repeats after this many years.
const LEAP_CYCLE: i32 = 400;

/// A date, with or without a time of day.
///
/// A year more than 100,000 from year 0 is read as a nearer one that is still that far out. No column holds either.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    days: i64,
    pub clock: Option<Clock>,
}

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// A whole day for `24:00`.
    micros: i64,
    /// The nanoseconds that `micros` leaves out.
    nanos: i64,
    zone: Zone,
}

/// Its fields are whole words, since copies of packed bytes stall the processor.
#[derive(Clone, Copy, Debug)]
#[repr(u64)]
enum Zone {
    Unstated,
    EastSeconds(i64),
    Region(&'static Tz),
}

impl Moment {
    /// The date as written, whatever the zone.
    #[inline]
    pub fn days(&self) -> i64 {
        self.days
    }

    /// Whether it has no time of day, or midnight.
    pub fn is_whole_day(&self) -> bool {
        self.clock.is_none_or(|clock| clock.micros == 0 && clock.nanos == 0)
    }

    /// Whether it is in a region, and past the year 2099. `chrono-tz` knows no summer time there.
    pub fn is_past_zone_rules(&self) -> bool {
        const YEAR_2100: i64 = 47_482;
        self.days >= YEAR_2100 && self.clock.is_some_and(|clock| matches!(clock.zone, Zone::Region(_)))
    }

    /// Since 1970: in UTC if `zoned`, and otherwise as the wall clock reads.
    #[inline(always)]
    pub fn micros(&self, zoned: bool) -> Option<i64> {
        let Clock { micros, zone, .. } = self.clock.unwrap_or(Clock { micros: 0, nanos: 0, zone: Zone::Unstated });
        let wall = self.days() * DAY + micros;
        match zone {
            Zone::EastSeconds(offset) if zoned => Some(wall - offset * SECOND),
            Zone::Region(region) if zoned => in_region(wall, region),
            _ => Some(wall),
        }
    }
}

/// An hour that the clocks skip or repeat names no single instant.
#[inline(never)]
fn in_region(wall_micros: i64, region: &Tz) -> Option<i64> {
    let wall = DateTime::from_timestamp_micros(wall_micros)?.naive_utc();
    Some(region.from_local_datetime(&wall).single()?.timestamp_micros())
}

impl Clock {
    pub fn has_nanos(&self) -> bool {
        self.nanos != 0
    }

    /// PostgreSQL's `time` has `24:00:00`, which a time column holds only as the start of a day.
    pub fn is_end_of_day(&self) -> bool {
        self.micros == DAY
    }

    pub fn has_zone(&self) -> bool {
        !matches!(self.zone, Zone::Unstated)
    }

    /// Since midnight: in UTC if `zoned`, and otherwise as the wall clock reads.
    pub fn micros(&self, zoned: bool) -> Option<i64> {
        match self.zone {
            Zone::EastSeconds(offset) if zoned => Some((self.micros - offset * SECOND).rem_euclid(DAY)),
            // Without a date, a region's offset is unknown.
            Zone::Region(_) if zoned => None,
            _ => Some(self.micros % DAY),
        }
    }
}

pub fn moment(text: &[u8]) -> Option<Moment> {
    match common_moment(&window(text, 0)) {
        Some((moment, len)) if len == text.len() => Some(moment),
        _ => any_moment(text),
    }
}

/// The days since 1970, if these bytes start with `YYYY-MM-DD` in `COMMON_YEARS`.
#[inline(always)]
pub fn common_date(ahead: &[u8; 48]) -> Option<i64> {
    if !fits(ahead, 0, const { BytePattern::new(b"0000-00-00") }) {
        return None;
    }
    let ([century, _, year, _, _, month, ..], [day, ..]) = (pairs(ahead, 0), pairs(ahead, 8));
    common_epoch_days((century * 100 + year) as i32, month, day)
}

/// The date or RFC 3339 timestamp that these bytes start with, and its length. Another spelling may go on from there.
/// It reads only whole microseconds in `COMMON_YEARS`, so a timestamp column holds the result exactly.
#[inline(always)]
pub fn common_moment(ahead: &[u8; 48]) -> Option<(Moment, usize)> {
    let days = common_date(ahead)?;
    if !matches!(ahead[10], b'T' | b' ') {
        return Some((Moment { days, clock: None }, 10));
    }
    let [hour, _, _, minute, _, _, second, _] = pairs(ahead, 11);
    if !fits(ahead, 11, const { BytePattern::new(b"00:00:00") }) || hour > 23 || minute > 59 || second > 59 {
        return None;
    }
    let (mut micros, mut len) = (i64::from((hour * 60 + minute) * 60 + second) * SECOND, 19);
    if ahead[19] == b'.' {
        let count @ 1..=9 = digit_mask(window(ahead, 20)).trailing_ones() as usize else { return None };
        let past_micros = u32::from_le_bytes(window(ahead, 26)) & ((1 << (8 * count.saturating_sub(6))) - 1);
        if past_micros & 0x0f0f_0f0f != 0 {
            return None;
        }
        let kept = u64::from_le_bytes(window(ahead, 20)) & ((1 << (8 * count.min(6))) - 1);
        (micros, len) = (micros + digits_value(kept, 6) as i64, 20 + count);
    }
    let (zone, zone_len) = match ahead[len] {
        b'Z' => (Zone::EastSeconds(0), 1),
        sign @ (b'+' | b'-') if fits(ahead, len + 1, const { BytePattern::new(b"00:00") }) => {
            let [hours @ ..18, _, _, minutes @ ..60, ..] = pairs(ahead, len + 1) else { return None };
            (Zone::EastSeconds(i64::from(hours * 3600 + minutes * 60) * if sign == b'-' { -1 } else { 1 }), 6)
        }
        _ => (Zone::Unstated, 0),
    };
    Some((Moment { days, clock: Some(Clock { micros, nanos: 0, zone }) }, len + zone_len))
}

/// The least byte for each of 16 places, and by how much it may be greater.
struct BytePattern([u8; 16], [u8; 16]);

impl BytePattern {
    /// A `0` stands for any digit. Any bytes may follow.
    const fn new(pattern: &[u8]) -> Self {
        let (mut shape, mut place) = (Self([0; 16], [u8::MAX; 16]), 0);
        while place < pattern.len() {
            (shape.0[place], shape.1[place]) = (pattern[place], if pattern[place] == b'0' { 9 } else { 0 });
            place += 1;
        }
        shape
    }
}

#[inline(always)]
fn fits(text: &[u8], at: usize, BytePattern(least, leeway): BytePattern) -> bool {
    let excess = u8x16::from_array(window(text, at)) - u8x16::from_array(least);
    excess.min(u8x16::from_array(leeway)).simd_eq(excess).to_bitmask() == 0xffff
}

/// For each of eight places, the value of the two digits that start there.
#[inline(always)]
fn pairs(text: &[u8], at: usize) -> [u32; 8] {
    let digits = u64::from_le_bytes(window(text, at)) & 0x0f0f_0f0f_0f0f_0f0f;
    (digits * 10 + (digits >> 8)).to_le_bytes().map(u32::from)
}

#[inline(never)]
fn any_moment(text: &[u8]) -> Option<Moment> {
    let mut text = Scanner(text);
    let (year, month, day) =
        text.iso_date().or_else(|| text.attempt(Scanner::year_first_date)).or_else(|| text.year_last_date())?;
    let mut before_christ = text.era();
    let mut clock = None;
    if !text.0.is_empty() {
        let separated = text.eat(b' ') | (text.eat(b'T') || text.eat(b't'));
        clock = Some(separated.then(|| text.clock())??);
        before_christ |= text.era();
    }
    let signed_year = match if before_christ { 1 - year } else { year } {
        far if far.abs() > 100_000 => far.signum() * 100_000 + far % LEAP_CYCLE,
        near => near,
    };
    let days = NaiveDate::from_ymd_opt(signed_year, month, day)?.to_epoch_days().into();
    (text.0.is_empty() && (year > 0 || (year < 0 && !before_christ))).then_some(Moment { days, clock })
}

#[inline(always)]
fn common_epoch_days(year: i32, month: u32, day: u32) -> Option<i64> {
    // The library's two calls cost more than the rest of a date, so its answers for the common years are kept.
    static MONTH_STARTS: [i32; 12 * (COMMON_YEARS.end - COMMON_YEARS.start) as usize + 1] = {
        let (mut starts, mut month) = ([0; _], 0);
        while month <= 12 * (COMMON_YEARS.end - COMMON_YEARS.start) {
            let start = NaiveDate::from_ymd_opt(COMMON_YEARS.start + month / 12, month as u32 % 12 + 1, 1);
            starts[month as usize] = start.unwrap().to_epoch_days();
            month += 1;
        }
        starts
    };
    if !COMMON_YEARS.contains(&year) || !(1..=12).contains(&month) {
        return None;
    }
    let &[start, end] = MONTH_STARTS[(year - COMMON_YEARS.start) as usize * 12 + month as usize - 1..].first_chunk()?;
    (day.wrapping_sub(1) < (end - start) as u32).then(|| i64::from(start) + i64::from(day) - 1)
}

pub fn time(text: &[u8]) -> Option<Clock> {
    let mut text = Scanner(text);
    text.clock().filter(|_| text.0.is_empty())
}

/// The text that is still to be read.
struct Scanner<'a>(&'a [u8]);

#[inline(always)]
fn pair(tens: u8, ones: u8) -> Option<u32> {
    let (tens, ones) = (u32::from(tens.wrapping_sub(b'0')), u32::from(ones.wrapping_sub(b'0')));
    ((tens < 10) & (ones < 10)).then_some(tens * 10 + ones)
}

impl Scanner<'_> {
    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.0.first() == Some(&byte);
        if found {
            self.0 = &self.0[1..];
        }
        found
    }

    #[inline(always)]
    fn eat_word(&mut self, word: &[u8]) -> bool {
        self.0.strip_prefix(word).map(|rest| self.0 = rest).is_some()
    }

    #[inline(always)]
    fn two_digits(&mut self) -> Option<u32> {
        let [tens, ones, ref rest @ ..] = *self.0 else { return None };
        let value = pair(tens, ones)?;
        self.0 = rest;
        Some(value)
    }

    /// A run of `least` to `most` digits, and its length. `most` is at most 9.
    #[inline(always)]
    fn digits(&mut self, least: usize, most: usize) -> Option<(u32, usize)> {
        let count = self.0.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = self.0.split_at(count);
        self.0 = rest;
        (least..=most)
            .contains(&count)
            .then(|| (digits.iter().fold(0, |n, digit| n * 10 + u32::from(digit - b'0')), count))
    }

    #[inline(always)]
    fn iso_date(&mut self) -> Option<(i32, u32, u32)> {
        let [y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1, ref rest @ ..] = *self.0 else { return None };
        let date = ((pair(y0, y1)? * 100 + pair(y2, y3)?) as i32, pair(m0, m1)?, pair(d0, d1)?);
        self.0 = rest;
        Some(date)
    }

    /// Runs `read`, and moves on only if it succeeds.
    fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = Self(self.0);
        read(&mut ahead).inspect(|_| *self = ahead)
    }

    /// Such as `2026/3/4`, `2026 Mar 04` and `2026 4 March`.
    fn year_first_date(&mut self) -> Option<(i32, u32, u32)> {
        // Java puts a sign before a year outside 0 to 9999, and PostgreSQL does not.
        let year = match self.0.first() {
            Some(b'+') => self.eat(b'+').then(|| self.digits(5, 9))??.0 as i32,
            Some(b'-') => -(self.eat(b'-').then(|| self.digits(4, 9))??.0 as i32),
            _ => self.digits(4, 7)?.0 as i32,
        };
        self.date_separator();
        if let Some((month, day)) = self.attempt(Self::named_month_and_day) {
            return Some((year, month, day));
        }
        let month = self.digits(1, 2)?.0;
        self.date_separator();
        Some((year, month, self.digits(1, 2)?.0))
    }

    /// Such as `4 Mar 2026` and `March 4, 2026`. The month must be a name, since countries order the numbers differently.
    fn year_last_date(&mut self) -> Option<(i32, u32, u32)> {
        let (month, day) = self.named_month_and_day()?;
        self.eat(b',');
        self.date_separator();
        Some((self.digits(4, 4)?.0 as i32, month, day))
    }

    /// In either order.
    fn named_month_and_day(&mut self) -> Option<(u32, u32)> {
        let day_before = self.attempt(|text| text.digits(1, 2));
        day_before.inspect(|_| self.date_separator());
        let month = self.month_name()?;
        let (day, _) = day_before.or_else(|| {
            self.date_separator();
            self.digits(1, 2)
        })?;
        Some((month, day))
    }

    /// A whole name, its first three letters, or `Sept`, in any case.
    fn month_name(&mut self) -> Option<u32> {
        let (word, rest) = self.0.split_at(self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        self.0 = rest;
        let word = if word.eq_ignore_ascii_case(b"sept") { &word[..3] } else { word };
        let is_it = |name: &&str| [*name, &name[..3]].iter().any(|name| word.eq_ignore_ascii_case(name.as_bytes()));
        MONTHS.iter().position(is_it).map(|index| index as u32 + 1)
    }

    fn date_separator(&mut self) {
        for separator in *b"-/. " {
            self.eat(separator);
        }
    }

    /// Whether the era is BC.
    #[inline(always)]
    fn era(&mut self) -> bool {
        !self.eat_word(b" AD") && self.eat_word(b" BC")
    }

    #[inline(always)]
    fn clock(&mut self) -> Option<Clock> {
        let hour = self.two_digits()?;
        let minute = self.eat(b':').then(|| self.two_digits())??;
        let (mut second, mut nanos) = (0, 0);
        if self.eat(b':') {
            second = self.two_digits()?;
            if self.eat(b'.') {
                let (fraction, count) = self.digits(0, 9)?;
                nanos = fraction * 10u32.pow(9 - count as u32);
            }
        }
        let micros = i64::from((hour * 60 + minute) * 60 + second) * SECOND + i64::from(nanos / 1000);
        if minute > 59 || second > 59 || micros > DAY {
            return None;
        }
        Some(Clock { micros, nanos: i64::from(nanos % 1000), zone: self.zone()? })
    }

    #[inline(always)]
    fn zone(&mut self) -> Option<Zone> {
        if matches!(self.0, b"" | b" AD" | b" BC") {
            return Some(Zone::Unstated);
        }
        self.eat(b' ');
        if matches!(self.0, [b'+' | b'-', ..]) {
            return self.offset();
        }
        if matches!(self.0, b"Z" | b"z") {
            self.0 = b"";
            return Some(Zone::EastSeconds(0));
        }
        let mut rest = Self(self.0);
        let zone = rest.named_zone();
        self.0 = rest.0;
        zone
    }

    #[inline(always)]
    fn offset(&mut self) -> Option<Zone> {
        let west = !self.eat(b'+') && self.eat(b'-');
        let mut seconds = self.two_digits()? * 3600;
        for unit in [60, 1] {
            if self.eat(b':') || self.0.first().is_some_and(u8::is_ascii_digit) {
                seconds += self.two_digits().filter(|count| *count < 60)? * unit;
            }
        }
        (seconds <= 18 * 3600).then_some(Zone::EastSeconds(if west { -i64::from(seconds) } else { seconds.into() }))
    }

    /// Abbreviations other than UTC and GMT are refused: IST alone stands for three zones.
    #[inline(never)]
    fn named_zone(&mut self) -> Option<Zone> {
        let (name, rest) = self.0.split_at(memchr::memchr(b' ', self.0).unwrap_or(self.0.len()));
        if name.contains(&b'/') {
            self.0 = rest;
            let region: Tz = str::from_utf8(name).ok()?.parse().ok()?;
            return TZ_VARIANTS.get(region as usize).filter(|known| **known == region).map(Zone::Region);
        }
        match (self.eat_word(b"UTC") || self.eat_word(b"GMT") || self.eat(b'Z') || self.eat(b'z'), self.0) {
            (true, [b'+' | b'-', ..]) if name.len() > 3 && !name[0].eq_ignore_ascii_case(&b'z') => self.offset(),
            (true, _) => Some(Zone::EastSeconds(0)),
            (false, [] | [b' ', ..]) => Some(Zone::Unstated),
            (false, _) => None,
        }
    }
}

/// A time of day in ISO 8601. Such texts sort as their times do, since `+` comes before `.`.
pub fn iso_time(micros: i64, zoned: bool) -> String {
    let (seconds, fraction) = (micros / SECOND, micros % SECOND);
    let fraction = if fraction == 0 { String::new() } else { format!(".{fraction:06}") };
    let zone = if zoned { "+00:00" } else { "" };
    format!("{:02}:{:02}:{:02}{fraction}{zone}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

#[cfg(test)]
mod tests {
    use chrono::{FixedOffset, SecondsFormat};

    use super::*;

    fn instant(text: &str) -> Option<i64> {
        moment(text.as_bytes())?.micros(true)
    }

    #[test]
    fn every_rfc_3339_timestamp_names_its_instant() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let utc =
                DateTime::from_timestamp(rng.i64(-62_000_000_000..250_000_000_000), rng.u32(..1_000_000_000)).unwrap();
            let local = utc.with_timezone(&FixedOffset::east_opt(rng.i32(-56..56) * 900).unwrap());
            let text = local.to_rfc3339_opts(SecondsFormat::Nanos, rng.bool());
            assert_eq!(instant(&text), Some(utc.timestamp_micros()), "{text}");
            assert_eq!(
                moment(text.as_bytes()).unwrap().micros(false),
                Some(local.naive_local().and_utc().timestamp_micros())
            );
        }
    }

    #[test]
    fn common_spellings_mean_what_they_mean_to_the_general_reader() {
        let mut rng = fastrand::Rng::with_seed(3);
        let meaning = |moment: Moment| {
            let clock = moment.clock.map(|clock| (clock.has_zone(), clock.has_nanos()));
            (moment.days(), moment.micros(true), moment.micros(false), clock)
        };
        for _ in 0..50_000 {
            let fraction = &".1234567891"[..rng.usize(..12)];
            let zone = rng.choice(["", "Z", "+02:30", "-17:59"]).unwrap();
            let mut text = format!("2024-02-29T23:59:59{fraction}{zone}").into_bytes();
            text.truncate(rng.usize(10..60));
            for _ in 0..rng.u8(..3) {
                let at = rng.usize(..text.len());
                text[at] = *rng.choice(b"0123456789:+-./ TZ").unwrap();
            }
            assert_eq!(moment(&text).map(meaning), any_moment(&text).map(meaning), "{}", text.escape_ascii());
        }
    }

    #[test]
    fn other_spellings_name_the_same_instant() {
        for text in [
            "2024/3/5 12:00",
            "5 Mar 2024 12:00",
            "march 5, 2024 12:00",
            "05-MAR-2024T12:00",
            "2024 5 March 12:00",
            "2024 Mar 05 T12:00:00.0Z",
            "2024.03.05t13:00+01",
            "2024-03-05 13:00:00 Europe/Paris",
            "2024-03-05 14:30:00 GMT+02:30",
            "2024-03-05T12:00:30+00:00:30 AD",
            "2024-03-04T24:00:00-1200",
        ] {
            assert_eq!(instant(text), instant("2024-03-05T12:00:00Z"), "{text}");
        }
        assert_eq!(moment(b"0001-12-31 BC").unwrap().days() + 1, moment(b"0001-01-01").unwrap().days());
    }

    #[test]
    fn doubtful_text_is_refused() {
        for text in [
            "2023-02-31",
            "24-03-05",
            "20240305",
            "03/05/2024",
            "0000-01-01",
            "2024-03-05Z",
            "4 Mar 26",
            "4 Ma 2026",
            "Mar 2026",
            "30 Feb 2026",
            "2024-03-05T12:00:60",
            "2024-03-05T24:00:01",
            "2024-03-05T12:00:00 PST",
            "2024-03-05T12:00:00+19:00",
            "2024-03-05T12:00:00Z+01:00",
            "2024-10-27T02:30:00 Europe/Paris",
        ] {
            assert_eq!(instant(text), None, "{text}");
        }
    }

    #[test]
    fn damaged_text_never_panics() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..20_000 {
            let mut text = b"+12024-03-05T12:00:00.123456789 GMT+02:30 BC".to_vec();
            for _ in 0..rng.u8(1..6) {
                let at = rng.usize(..text.len());
                text.splice(at..=at, rng.bool().then(|| *rng.choice(b"09:+-./ Z").unwrap()));
            }
            if let Some(moment) = moment(&text) {
                assert!(moment.micros(false).unwrap() >= moment.days() * DAY);
            }
        }
    }
}
