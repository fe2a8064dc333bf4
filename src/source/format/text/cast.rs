//! Writes cells of text as values of the catalog's types. A cell that does not fit its type stays text.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use hashbrown::HashSet;

use super::number::{self, DecimalSeparator, has_decimal_comma, has_decimal_point, is_ambiguous, plain_number};
use super::rules::{CellRules, trim};
use crate::bytes::append_prefix;
use crate::error::{Error, Result};
use crate::json::{Cursor, Token};
use crate::source::record::schema::{JsonType, JsonTypes, whole_part};
use crate::source::record::{Column, RecordTemplate, RecordWriter, value};

/// The rows at the start of a file that `Caster::sample` should be shown.
pub const SAMPLED_ROWS: usize = 500;

/// Casts the cells of one file.
///
/// Without `decimal_separator`, `1.250` could be 1.25 or 1,250. It is a fraction only if the file has no decimal commas,
/// or if its own column has other numbers with a decimal point.
pub struct Caster {
    pub rules: Arc<CellRules>,
    /// Whether `007` and `+7` are numbers, as they are where the user gave the types.
    is_lenient: bool,
    needs_sample: bool,
    /// What the file's first rows show.
    has_decimal_commas: bool,
    columns_with_points: HashSet<Arc<str>>,
    /// What its later rows show. If both come true, a number may have been misread.
    has_read_ambiguous: AtomicBool,
    has_met_decimal_comma: AtomicBool,
}

impl Caster {
    pub fn new(rules: &Arc<CellRules>, template: &RecordTemplate) -> Self {
        Self {
            rules: rules.clone(),
            is_lenient: template.is_typed_by_user(),
            needs_sample: rules.separator == DecimalSeparator::Unset && template.has_numbers(),
            has_decimal_commas: false,
            columns_with_points: HashSet::new(),
            has_read_ambiguous: AtomicBool::new(false),
            has_met_decimal_comma: AtomicBool::new(false),
        }
    }

    pub fn needs_sample(&self) -> bool {
        self.needs_sample
    }

    /// Takes note of a cell in the file's first rows. `column` is `None` if the cell is not wanted.
    pub fn sample(&mut self, column: Option<&Column>, cell: &[u8]) {
        let cell = cell.trim_ascii();
        if !has_decimal_point(cell) {
            self.has_decimal_commas = self.has_decimal_commas || has_decimal_comma(cell);
        } else if let Some(column) = column {
            self.columns_with_points.insert(column.name.clone());
        }
    }

    /// The cell is the first `len` bytes of `onwards`.
    #[inline(always)]
    pub fn write(&self, writer: &mut RecordWriter, column: &Column, onwards: &[u8], len: usize) {
        let (out, cell) = (writer.field(column), &onwards[..len]);
        let is_string = column.types.takes_text() && column.temporal.is_none();
        if self.rules.is_null(cell) && (self.rules.strings_can_be_null || !is_string) {
            return value::null(out);
        }
        if is_string {
            return value::string_prefix(out, onwards, len);
        }
        // Most numbers are JSON as they stand.
        let is_json = match plain_number(cell) {
            _ if column.types.has(JsonType::Boolean) || column.types.takes_text() => false,
            Some(JsonType::Integer) => fits(column.types, JsonType::Integer),
            Some(ty) => {
                column.types.has(ty)
                    && self.rules.separator != DecimalSeparator::Comma
                    && self.is_fraction(column, cell)
            }
            None => false,
        };
        if is_json {
            append_prefix(out, onwards, len);
        } else if !self.convert(column, cell, out) {
            writer.note_uncast(column);
        }
    }

    /// Fails if a decimal comma turned up only after a number such as `1.250` had been sent as a fraction.
    pub fn ensure_one_style(&self) -> Result<()> {
        if self.has_met_decimal_comma.load(SeqCst) && self.has_read_ambiguous.load(SeqCst) {
            return Err(Error::config(
                "it has numbers with a decimal comma, and others whose point could group thousands. Set the format's `decimal_separator`.",
            ));
        }
        Ok(())
    }

    /// Whether the point in a number is a decimal point.
    #[inline(always)]
    fn is_fraction(&self, column: &Column, number: &[u8]) -> bool {
        !is_ambiguous(number) || self.resolve_ambiguous(column)
    }

    #[inline(never)]
    fn resolve_ambiguous(&self, column: &Column) -> bool {
        if self.rules.separator != DecimalSeparator::Unset || self.columns_with_points.contains(&column.name) {
            return true;
        }
        // In a column of integers, `1.000` is more likely a thousand.
        let is_fraction = !self.has_decimal_commas && column.types.has(JsonType::Number);
        if is_fraction && !self.has_read_ambiguous.load(SeqCst) {
            self.has_read_ambiguous.store(true, SeqCst);
        }
        is_fraction
    }

    /// Writes the cell as text and returns false if it fits none of the column's types.
    #[inline(never)]
    fn convert(&self, column: &Column, cell: &[u8], out: &mut Vec<u8>) -> bool {
        let (types, trimmed) = (column.types, trim(cell));
        let mut cursor = Cursor::across_lines(trimmed);
        if trimmed.is_empty() {
            value::null(out);
        } else if self.rules.dates.converts(column) {
            return self.rules.dates.write(column, cell, out);
        } else if types.takes_text() {
            value::string(out, cell);
        } else if let Some(word) = types.has(JsonType::Boolean).then(|| self.rules.boolean(trimmed)).flatten() {
            value::boolean(out, word.value);
        } else if let Some(json) = self.number(column, trimmed) {
            out.extend_from_slice(&json);
        } else if let Ok(token @ Token::Nested(span)) = cursor.token()
            && types.has(JsonType::of(&token))
            && cursor.position() == trimmed.len()
        {
            span.write_compact(out);
        } else {
            if has_decimal_comma(trimmed) {
                self.has_met_decimal_comma.store(true, SeqCst);
            }
            value::string(out, cell);
            return false;
        }
        true
    }

    fn number(&self, column: &Column, cell: &[u8]) -> Option<Vec<u8>> {
        let (json, ty) = fits(column.types, JsonType::Integer)
            .then(|| number::to_json(cell, self.rules.separator, self.is_lenient))
            .flatten()
            .filter(|(json, _)| self.is_fraction(column, json))?;
        if fits(column.types, ty) { Some(json) } else { whole_part(&json).map(Vec::from) }
    }
}

#[inline(always)]
fn fits(types: JsonTypes, number: JsonType) -> bool {
    types.has(number) || types.has(JsonType::Number)
}
