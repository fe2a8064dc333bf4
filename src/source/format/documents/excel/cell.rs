//! The cells of a sheet, whichever program saved it, and how they are written.

use std::fmt::Write;

use calamine::{DataRef, ExcelDateTime};
use chrono::{Datelike, NaiveDate, NaiveDateTime, Timelike};

use crate::source::record::schema::JsonType;

const DAY_MILLIS: f64 = 86_400_000.0;

#[derive(Clone)]
pub enum Cell {
    Number(f64),
    Boolean(bool),
    Text(String),
    Moment(NaiveDateTime),
    /// A time of day or a duration, in milliseconds.
    Clock(i64),
    /// Such as `#DIV/0!`.
    Error(String),
    /// A formula that was saved without its result.
    Uncomputed,
}

/// A cell that holds something. Rows and columns count from 0.
#[derive(Clone)]
pub struct PlacedCell {
    pub row: u32,
    pub column: u32,
    /// How many more rows and columns it covers, if it is merged.
    pub reach: (u32, u32),
    pub cell: Cell,
}

impl Cell {
    /// `None` for a cell that looks empty.
    pub fn of(data: DataRef) -> Option<Self> {
        Some(match data {
            DataRef::Empty => return None,
            DataRef::Int(number) => Self::Number(number as f64),
            DataRef::Float(number) => Self::number(number),
            DataRef::Bool(truth) => Self::Boolean(truth),
            DataRef::String(text) => return Self::text(text),
            DataRef::SharedString(text) => return Self::text(text.into()),
            DataRef::DateTime(serial) => Self::serial(serial),
            DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => return Self::iso(&text),
            DataRef::Error(error) => Self::Error(error.to_string()),
        })
    }

    pub fn number(number: f64) -> Self {
        if number.is_finite() { Self::Number(number) } else { Self::Error("#NUM!".into()) }
    }

    pub fn text(text: String) -> Option<Self> {
        (!text.trim().is_empty()).then_some(Self::Text(text))
    }

    /// A date, a timestamp or a duration in ISO 8601.
    pub fn iso(text: &str) -> Option<Self> {
        let date = || text.parse::<NaiveDate>().ok().map(NaiveDateTime::from);
        let moment = text.trim_end_matches('Z').parse().ok().or_else(date).map(Self::Moment);
        moment.or_else(|| duration_millis(text).map(Self::Clock)).or_else(|| Self::text(text.into()))
    }

    fn serial(serial: ExcelDateTime) -> Self {
        let days = serial.as_f64();
        if (serial.is_duration() && days.abs() < 1e9) || (0.0..1.0).contains(&days) {
            return Self::Clock((days * DAY_MILLIS).round() as i64);
        }
        // A spreadsheet shows no date for a number outside its calendar.
        let moment = (1.0..1e7).contains(&days).then(|| serial.as_datetime()).flatten();
        moment.filter(|moment| moment.year() <= 9999).map_or(Self::number(days), Self::Moment)
    }

    pub fn kind(&self) -> JsonType {
        match self {
            Self::Number(_) => JsonType::Number,
            Self::Boolean(_) => JsonType::Boolean,
            Self::Text(_) | Self::Moment(_) | Self::Clock(_) => JsonType::String,
            Self::Error(_) | Self::Uncomputed => JsonType::Null,
        }
    }

    pub fn bytes(&self) -> usize {
        size_of::<PlacedCell>() + if let Self::Text(text) = self { text.len() } else { 0 }
    }

    /// The text of a number or a boolean is also its JSON.
    pub fn spell<'a>(&'a self, buffer: &'a mut String) -> &'a str {
        buffer.clear();
        // Writing to a string cannot fail.
        let _ = match *self {
            Self::Text(ref text) | Self::Error(ref text) => return text,
            Self::Uncomputed => return "",
            Self::Boolean(truth) => write!(buffer, "{truth}"),
            Self::Number(number) if number.fract() == 0.0 && number.abs() < 1e15 => {
                buffer.write_str(itoa::Buffer::new().format(number as i64))
            }
            Self::Number(number) if (1e-7..1e21).contains(&number.abs()) => write!(buffer, "{number}"),
            Self::Number(number) => write!(buffer, "{number:e}"),
            Self::Moment(moment) => {
                let (hour, minute, second, nanos) =
                    (moment.hour(), moment.minute(), moment.second(), moment.nanosecond());
                write!(buffer, "{}T{hour:02}:{minute:02}:{second:02}.{:06}", moment.date(), nanos / 1000)
            }
            Self::Clock(millis) => {
                let (sign, millis) = (if millis < 0 { "-" } else { "" }, millis.unsigned_abs());
                let (seconds, fraction) = (millis / 1000, millis % 1000);
                write!(buffer, "{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
                    .and_then(|()| if fraction > 0 { write!(buffer, ".{fraction:03}000") } else { Ok(()) })
            }
        };
        buffer
    }
}

/// From such as `-P1DT2H30M0.5S`.
fn duration_millis(text: &str) -> Option<i64> {
    let (sign, text) = text.strip_prefix('-').map_or((1.0, text), |text| (-1.0, text));
    let (days, clock) = text.strip_prefix('P').map(|text| text.split_once('T').unwrap_or((text, "")))?;
    let seconds = |part: &str| {
        let (count, unit) = part.split_at_checked(part.len() - 1)?;
        let units = [("D", 86_400.0), ("H", 3600.0), ("M", 60.0), ("S", 1.0)];
        Some(count.parse::<f64>().ok()? * units.iter().find(|(letter, _)| *letter == unit)?.1)
    };
    let parts = days.split_inclusive('D').chain(clock.split_inclusive(['H', 'M', 'S']));
    let total: f64 = parts.map(seconds).sum::<Option<_>>().filter(|_| !days.contains('M'))?;
    Some((sign * total * 1000.0).round() as i64)
}
