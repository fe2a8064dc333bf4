//! `AirbyteValueProtobuf`: one value of a record.

use super::wire::{FrameError, I64, LEN, Result, Slice, VARINT, signed, tag};

const NANOS_PER_SECOND: u64 = 1_000_000_000;
const SECONDS_PER_DAY: i64 = 86_400;

// The members, of which a value has one.
const BOOLEAN: u64 = tag(1, VARINT);
const STRING: u64 = tag(2, LEN);
const INTEGER: u64 = tag(3, VARINT);
const BIG_INTEGER: u64 = tag(4, LEN);
const NUMBER: u64 = tag(5, I64);
const BIG_DECIMAL: u64 = tag(6, LEN);
const DATE: u64 = tag(7, VARINT);
const OFFSET_TIME: u64 = tag(8, LEN);
const LOCAL_TIME: u64 = tag(9, VARINT);
const OFFSET_TIMESTAMP: u64 = tag(10, LEN);
const LOCAL_TIMESTAMP: u64 = tag(11, LEN);
const JSON: u64 = tag(12, LEN);
const NULL: u64 = tag(13, VARINT);
// Version 0.0.1 sent dates and times as text, and had a flag in place of the null member.
const DATE_AS_TEXT: u64 = tag(7, LEN);
const TIME_AS_TEXT: u64 = tag(9, LEN);

/// The members that most values have.
#[derive(Clone, Copy)]
#[repr(u64)]
pub enum Member {
    Boolean = BOOLEAN,
    String = STRING,
    Integer = INTEGER,
    Number = NUMBER,
    Date = DATE,
    OffsetTimestamp = OFFSET_TIMESTAMP,
    LocalTimestamp = LOCAL_TIMESTAMP,
    Null = NULL,
}

/// The UTF-8 of any text is checked.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Null,
    Boolean(bool),
    String(Slice<'a>),
    Integer(i64),
    Double(f64),
    /// What should be an integer or a decimal of any length.
    Digits(Slice<'a>),
    /// What should be JSON text.
    Json(Slice<'a>),
    /// Days since 1970.
    Date(i64),
    Time(Clock),
    /// Days since 1970 and the time of day, both as the sender's clock reads.
    Timestamp(i64, Clock),
}

/// A time of day. Nothing has checked that its parts are in range.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub seconds: u64,
    pub nanos: u32,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
}

impl<'a> Value<'a> {
    #[inline(always)]
    pub fn read(wire: Slice<'a>) -> Result<Self> {
        let mut rest = wire;
        if let Ok(tag) = rest.small_varint()
            && let Ok(Some(value)) = Self::read_member(tag, &mut rest)
            && rest.is_empty()
        {
            return Ok(value);
        }
        Self::read_any(wire)
    }

    /// What `read` gives, if the value is just this member and is valid. It compiles to the code for that member alone.
    #[inline(always)]
    pub fn read_as(member: Member, mut wire: Slice<'a>) -> Option<Self> {
        if !wire.eat(member as u8) {
            return None;
        }
        Self::read_member(member as u64, &mut wire).ok()?.filter(|_| wire.is_empty())
    }

    /// For a value that is not exactly one known member.
    #[cold]
    fn read_any(mut wire: Slice<'a>) -> Result<Self> {
        let mut last = wire.is_empty().then_some(Self::Null);
        while !wire.is_empty() {
            last = Self::read_member(wire.small_varint()?, &mut wire)?.or(last);
        }
        last.ok_or(FrameError::NewerLayout)
    }

    #[inline(always)]
    fn read_member(tag: u64, wire: &mut Slice<'a>) -> Result<Option<Self>> {
        Ok(Some(match tag {
            BOOLEAN => Self::Boolean(wire.small_varint()? != 0),
            STRING => Self::String(wire.delimited()?.utf8()?),
            INTEGER => Self::Integer(signed(wire.varint()?)),
            BIG_INTEGER | BIG_DECIMAL => Self::Digits(wire.delimited()?.utf8()?),
            NUMBER => Self::Double(wire.double()?),
            DATE => Self::Date(signed(wire.varint()?)),
            OFFSET_TIME => {
                let [nanos, offset] = varints(wire.delimited()?)?;
                Self::Time(Clock::new(nanos, Some(signed(offset) as i32)))
            }
            LOCAL_TIME => Self::Time(Clock::new(wire.varint()?, None)),
            OFFSET_TIMESTAMP => {
                let [utc, nanos, offset] = varints(wire.delimited()?)?;
                let offset = signed(offset) as i32;
                let wall = signed(utc).saturating_add(offset.into());
                let seconds = wall.rem_euclid(SECONDS_PER_DAY) as u64;
                let clock = Clock { seconds, nanos: nanos as u32, offset: Some(offset) };
                Self::Timestamp(wall.div_euclid(SECONDS_PER_DAY), clock)
            }
            LOCAL_TIMESTAMP => {
                let [days, nanos] = varints(wire.delimited()?)?;
                Self::Timestamp(signed(days), Clock::new(nanos, None))
            }
            JSON => Self::Json(wire.delimited()?.utf8()?),
            NULL if wire.small_varint()? == 0 => Self::Null,
            NULL | DATE_AS_TEXT | TIME_AS_TEXT => return Err(FrameError::OlderLayout),
            other => {
                *wire = wire.skip(other, 13)?;
                return Ok(None);
            }
        }))
    }
}

impl Clock {
    #[inline(always)]
    fn new(nanos_of_day: u64, offset: Option<i32>) -> Self {
        Self { seconds: nanos_of_day / NANOS_PER_SECOND, nanos: (nanos_of_day % NANOS_PER_SECOND) as u32, offset }
    }

    /// Since midnight, and shifted to UTC if `zoned`. `None` unless it is a real time in whole microseconds.
    #[inline(always)]
    pub fn micros(&self, zoned: bool) -> Option<i64> {
        let offset = self.offset.unwrap_or(0);
        let is_real = self.seconds < SECONDS_PER_DAY as u64
            && u64::from(self.nanos) < NANOS_PER_SECOND
            && offset.unsigned_abs() <= 18 * 3600;
        let shift = if zoned { i64::from(offset) } else { 0 };
        (is_real && self.nanos.is_multiple_of(1000))
            .then(|| (self.seconds as i64 - shift) * 1_000_000 + i64::from(self.nanos / 1000))
    }
}

/// A message of `N` varints, of which zeros are left out.
#[inline(always)]
fn varints<const N: usize>(mut message: Slice) -> Result<[u64; N]> {
    let mut numbers = [0; N];
    // Encoders write fields in the order of their numbers, so one round nearly always reads them all.
    while !message.is_empty() {
        let before = message.len();
        for (field, number) in (1..).zip(&mut numbers) {
            if message.eat(tag(field, VARINT) as u8) {
                *number = message.varint()?;
            }
        }
        if message.len() == before {
            let tag = message.small_varint()?;
            message = message.skip(tag, N as u64)?;
        }
    }
    Ok(numbers)
}
