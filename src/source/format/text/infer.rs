//! Infers a column's type from a sample of its cells. A type is chosen only if it keeps the value of every cell.

use indexmap::IndexMap;
use serde_json::Value;

use super::dates::DateKind;
use super::number::{DecimalSeparator, has_decimal_comma, is_ambiguous, to_json};
use super::rules::{CellRules, trim};
use crate::source::record::schema::JsonType;

/// A double holds every integer up to this.
const MAX_EXACT: u64 = 1 << 53;

/// The cells of one table, as far as discovery reads it.
pub struct TableSample<'a> {
    rules: &'a CellRules,
    columns: IndexMap<String, CellCounts>,
    has_decimal_commas: bool,
    /// Spreadsheets part cells with semicolons where the comma is the decimal separator.
    pub has_semicolons: bool,
}

/// A cell of a workbook that has a type of its own.
pub enum TypedCell {
    Boolean,
    Number,
    Timestamp,
    Other,
}

/// What the cells of a column have been. Nulls and blanks are not counted.
#[derive(Clone, Copy, Default)]
pub struct CellCounts {
    values: usize,
    /// Of those, the ones that had a type of their own.
    typed: usize,
    /// Whether the config leaves text as it is.
    keeps_text: bool,
    booleans: usize,
    /// `NO` is also Norway.
    norways: usize,
    dates: usize,
    date_kind: DateKind,
    /// By `NumberKind`.
    numbers: [usize; 7],
    /// Whether some file had a number such as `1.250` whose point may well group thousands.
    is_doubtful: bool,
}

#[derive(Clone, Copy)]
enum NumberKind {
    Integer,
    /// An integer that a double would round.
    LongInteger,
    Fraction,
    /// Such as `1.250`.
    Ambiguous,
    /// Such as `1E5`, which is a code unless its column has fractions.
    BareExponent,
    /// Such as `007`, or an id of 25 digits.
    Code,
    /// A number under another `decimal_separator`.
    OtherStyle,
}

impl<'a> TableSample<'a> {
    pub fn new(rules: &'a CellRules) -> Self {
        Self { rules, columns: IndexMap::new(), has_decimal_commas: false, has_semicolons: false }
    }

    /// Adds the column if it is new, and returns its index.
    pub fn column(&mut self, name: &str) -> usize {
        let new = CellCounts { keeps_text: !self.rules.infers, ..CellCounts::default() };
        self.columns.get_index_of(name).unwrap_or_else(|| self.columns.insert_full(name.into(), new).0)
    }

    pub fn add_text(&mut self, column: usize, cell: &[u8]) {
        let (rules, counts, trimmed) = (self.rules, &mut self.columns[column], trim(cell));
        if trimmed.is_empty() || rules.is_null(cell) {
            return;
        }
        counts.add(rules.dates.kind_of(cell));
        counts.booleans += usize::from(rules.boolean(trimmed).is_some_and(|word| word.is_evidence));
        counts.norways += usize::from(trimmed == b"NO");
        if let Some(kind) = number_kind(trimmed, rules.separator) {
            counts.numbers[kind as usize] += 1;
        }
        self.has_decimal_commas |= has_decimal_comma(trimmed);
    }

    pub fn add_typed(&mut self, column: usize, cell: TypedCell) {
        let counts = &mut self.columns[column];
        counts.typed += 1;
        counts.add(if let TypedCell::Timestamp = cell {
            DateKind::Timestamp { zoned: false }
        } else {
            DateKind::Other
        });
        match cell {
            TypedCell::Boolean => counts.booleans += 1,
            // A workbook has no integers, so a later cell may well have a fraction.
            TypedCell::Number => counts.numbers[NumberKind::Fraction as usize] += 1,
            TypedCell::Timestamp | TypedCell::Other => {}
        }
    }

    /// Keeps only the columns for whose index this holds.
    pub fn retain(&mut self, keep: impl Fn(usize) -> bool) {
        let mut indexes = 0..;
        self.columns.retain(|_, _| indexes.next().is_some_and(&keep));
    }

    /// Forgets a column's cells, since its type is not theirs to decide.
    pub fn clear(&mut self, name: &str) {
        self.columns.insert(name.into(), CellCounts::default());
    }

    pub fn finish(self) -> impl Iterator<Item = (String, CellCounts)> {
        let has_points = self.columns.values().any(|counts| counts.has(NumberKind::Fraction));
        let suspects_commas = self.has_decimal_commas || (self.has_semicolons && !has_points);
        self.columns.into_iter().map(move |(name, counts)| {
            let has_own_points = counts.numbers[NumberKind::Fraction as usize] > counts.typed;
            let is_doubtful = suspects_commas && counts.has(NumberKind::Ambiguous) && !has_own_points;
            (name, CellCounts { is_doubtful, ..counts })
        })
    }
}

fn number_kind(cell: &[u8], separator: DecimalSeparator) -> Option<NumberKind> {
    if !matches!(cell.last(), Some(b'0'..=b'9')) {
        return None;
    }
    let Some((json, ty)) = to_json(cell, separator, false) else {
        let in_any_style = |is_lenient| {
            [DecimalSeparator::Point, DecimalSeparator::Comma].iter().any(|at| to_json(cell, *at, is_lenient).is_some())
        };
        return if in_any_style(false) {
            Some(NumberKind::OtherStyle)
        } else {
            in_any_style(true).then_some(NumberKind::Code)
        };
    };
    let text = str::from_utf8(&json).ok()?;
    Some(match text.parse::<i64>() {
        Ok(integer) if integer.unsigned_abs() > MAX_EXACT => NumberKind::LongInteger,
        Ok(_) => NumberKind::Integer,
        _ if ty == JsonType::Integer || !text.parse().is_ok_and(f64::is_finite) => NumberKind::Code,
        _ if separator == DecimalSeparator::Unset && is_ambiguous(&json) => NumberKind::Ambiguous,
        _ if text.trim_start_matches('-').contains(['.', '+', '-']) => NumberKind::Fraction,
        _ => NumberKind::BareExponent,
    })
}

impl CellCounts {
    pub fn merge(&mut self, other: Self) {
        *self = Self {
            values: self.values + other.values,
            typed: self.typed + other.typed,
            keeps_text: self.keeps_text || other.keeps_text,
            booleans: self.booleans + other.booleans,
            norways: self.norways + other.norways,
            dates: self.dates + other.dates,
            date_kind: self.date_kind.merge(other.date_kind),
            numbers: std::array::from_fn(|kind| self.numbers[kind] + other.numbers[kind]),
            is_doubtful: self.is_doubtful || other.is_doubtful,
        };
    }

    pub fn is_empty(&self) -> bool {
        self.values == 0
    }

    /// Dates are found wherever their format is set. Other types are found in text only under `inference_type`.
    pub fn schema(&self) -> Value {
        self.date_kind.schema().unwrap_or_else(|| match () {
            () if self.is_empty() => JsonType::Null.schema(),
            () if self.keeps_text && self.typed < self.values => JsonType::String.schema(),
            () => self.narrowest_type().schema(),
        })
    }

    /// If the column stays text though it mostly has another type, the option that would change that.
    pub fn helpful_option(&self) -> Option<&'static str> {
        if self.schema() != JsonType::String.schema() {
            return None;
        }
        let wants_types = !self.keeps_text || self.typed > 0;
        let is_mostly = |count: usize| count > 0 && 2 * count >= self.values;
        let (plain, other_style) = (self.plain_numbers(), self.numbers[NumberKind::OtherStyle as usize]);
        let fitting = if wants_types { plain.max(self.booleans).max(self.dates) } else { self.dates };
        match () {
            () if self.has(NumberKind::Code) => None,
            () if wants_types && (self.is_doubtful || other_style > 0) && is_mostly(plain + other_style) => {
                Some("decimal_separator")
            }
            () if wants_types && self.keeps_text && self.narrowest_type() != JsonType::String => Some("inference_type"),
            () => (fitting < self.values && is_mostly(fitting)).then_some("null_values"),
        }
    }

    fn narrowest_type(&self) -> JsonType {
        let has_fractions = self.has(NumberKind::Fraction) || self.has(NumberKind::Ambiguous);
        match () {
            () if self.booleans == self.values && self.norways < self.values => JsonType::Boolean,
            () if self.plain_numbers() < self.values || self.is_doubtful => JsonType::String,
            () if has_fractions && self.has(NumberKind::LongInteger) => JsonType::String,
            () if has_fractions => JsonType::Number,
            () if self.has(NumberKind::BareExponent) => JsonType::String,
            () => JsonType::Integer,
        }
    }

    /// The cells that are numbers under the config as it is.
    fn plain_numbers(&self) -> usize {
        self.numbers[..NumberKind::Code as usize].iter().sum()
    }

    fn has(&self, kind: NumberKind) -> bool {
        self.numbers[kind as usize] > 0
    }

    fn add(&mut self, date_kind: DateKind) {
        self.values += 1;
        self.dates += usize::from(date_kind != DateKind::Other);
        self.date_kind = self.date_kind.merge(date_kind);
    }
}
