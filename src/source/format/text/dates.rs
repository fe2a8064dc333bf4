//! Dates and timestamps in the spelling that a config gives, as ISO 8601.

use chrono::format::{Item, Parsed, StrftimeItems, parse};
use chrono::{Datelike, SecondsFormat};
use serde_json::Value;

use crate::error::Result;
use crate::protocol::settings::Settings;
use crate::schema::temporal;
use crate::source::record::schema;
use crate::source::record::{Column, Temporal, value};

type Pattern = Vec<Item<'static>>;

#[derive(Default)]
pub struct DateFormats {
    date: Option<Pattern>,
    timestamp: Option<Pattern>,
}

/// Which format all the texts of a column have had.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum DateKind {
    #[default]
    Unseen,
    Date,
    Timestamp {
        zoned: bool,
    },
    Other,
}

impl DateFormats {
    pub fn new(settings: &Settings) -> Result<Self> {
        let pattern = |name: &str, example: &str, temporal| {
            let Some(text) = settings.text(name)? else { return Ok(None) };
            if text.contains("%Z") {
                let problem = "has `%Z`, but a zone's name does not tell its offset. Use `%z`, or write the name out";
                return Err(settings.invalid(name, problem));
            }
            // In Python `%f` is the digits of a fraction; in chrono it is a count of nanoseconds.
            let text = text.replace(".%f", "%.f").replace("%f", "%6f").replace("%z", "%#z");
            let is_whole = |pattern: &Pattern| {
                let sample = chrono::DateTime::UNIX_EPOCH.format(&text.replace("%#z", "%z")).to_string();
                convert(pattern, temporal, sample.as_bytes()).is_some()
            };
            let pattern = StrftimeItems::new(&text).parse_to_owned().ok().filter(is_whole);
            let problem = format!("must be a strftime pattern with all the parts of one such as `{example}`");
            pattern.map(Some).ok_or_else(|| settings.invalid(name, problem))
        };
        Ok(Self {
            date: pattern("date_format", "%d/%m/%Y", Temporal::Date)?,
            timestamp: pattern("timestamp_format", "%d/%m/%Y %H:%M", Temporal::Timestamp)?,
        })
    }

    /// Whether the column's texts are to be converted.
    #[inline]
    pub fn converts(&self, column: &Column) -> bool {
        column.temporal.is_some_and(|temporal| self.pattern(temporal).is_some())
    }

    /// Returns whether the text was a date, or blank. One that is ISO 8601 already is kept.
    pub fn write(&self, column: &Column, text: &[u8], out: &mut Vec<u8>) -> bool {
        // A blank is no date in any spelling, and would only fail in the destination.
        if text.trim_ascii().is_empty() {
            value::null(out);
            return true;
        }
        let iso = column.temporal.and_then(|temporal| convert(self.pattern(temporal)?, temporal, text));
        value::string(out, iso.as_ref().map_or(text, |(iso, _)| iso.as_bytes()));
        iso.is_some() || (text.get(4) == Some(&b'-') && temporal::moment(text).is_some())
    }

    /// Which of the formats the text has.
    pub fn kind_of(&self, text: &[u8]) -> DateKind {
        // Under `%s` every integer is a time, so only one with the ten digits of this century's suggests it.
        let is_count = || fast_float2::parse::<f64, _>(text.trim_ascii()).is_ok_and(|number| number < 1e9);
        let kind = |temporal| Some(convert(self.pattern(temporal)?, temporal, text)?.1);
        match kind(Temporal::Date).or_else(|| kind(Temporal::Timestamp).filter(|_| !is_count())) {
            _ if text.trim_ascii().is_empty() => DateKind::Unseen,
            kind => kind.unwrap_or(DateKind::Other),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.date.is_none() && self.timestamp.is_none()
    }

    fn pattern(&self, temporal: Temporal) -> Option<&Pattern> {
        if temporal == Temporal::Date { self.date.as_ref() } else { self.timestamp.as_ref() }
    }
}

impl DateKind {
    pub fn merge(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unseen, kind) | (kind, Self::Unseen) => kind,
            _ if self == other => self,
            _ => Self::Other,
        }
    }

    pub fn schema(self) -> Option<Value> {
        match self {
            Self::Date => Some(schema::date()),
            Self::Timestamp { zoned } => Some(schema::timestamp(zoned)),
            _ => None,
        }
    }
}

fn convert(pattern: &Pattern, temporal: Temporal, text: &[u8]) -> Option<(String, DateKind)> {
    let mut parsed = Parsed::new();
    parse(&mut parsed, str::from_utf8(text).ok()?.trim(), pattern.iter()).ok()?;
    // `%Y` would take the 24 of 01/02/24 for the year 24.
    if parsed.to_naive_date().is_ok_and(|date| date.year() < 100) {
        return None;
    }
    if temporal == Temporal::Date {
        return Some((parsed.to_naive_date().ok()?.to_string(), DateKind::Date));
    }
    let zoned = parsed.offset().is_some() || parsed.timestamp().is_some();
    let iso = match zoned {
        true => parsed.to_datetime().ok()?.to_rfc3339_opts(SecondsFormat::AutoSi, false),
        false => format!("{:?}", parsed.to_naive_datetime_with_offset(0).ok()?),
    };
    Some((iso, DateKind::Timestamp { zoned }))
}
