//! Cells of text as values of the catalog's types, and the types that cells suggest.

use serde_json::Value;

use super::dates::{DateFormats, DateKind};
use crate::bytes::append_prefix;
use crate::error::Result;
use crate::json::{Cursor, Token};
use crate::protocol::settings::Settings;
use crate::source::record::schema::{JsonType, JsonTypes};
use crate::source::record::{Column, RecordWriter, value};

pub struct Caster {
    nulls: Vec<String>,
    strings_can_be_null: bool,
    /// In lower case.
    truths: Vec<(String, bool)>,
    dates: DateFormats,
}

/// What the cells of a column have ruled out.
#[derive(Clone, Copy, Default)]
pub struct Guess {
    has_values: bool,
    misfits: JsonTypes,
    spelling: DateKind,
}

impl Caster {
    pub fn new(settings: &Settings) -> Result<Self> {
        let words = |name, default: &str, truth| {
            let words = settings.texts(name)?.unwrap_or_else(|| default.split(' ').map(String::from).collect());
            Ok(words.into_iter().map(move |word| (word.trim().to_lowercase(), truth)))
        };
        let [yes, no]: [Result<_>; 2] =
            [words("true_values", "y yes t true on 1", true), words("false_values", "n no f false off 0", false)];
        Ok(Self {
            nulls: settings.texts("null_values")?.unwrap_or_default(),
            strings_can_be_null: settings.flag("strings_can_be_null")?.unwrap_or(true),
            truths: yes?.chain(no?).collect(),
            dates: DateFormats::new(settings)?,
        })
    }

    /// The cell is the first `len` bytes of `onwards`. With `is_lenient`, `007` and `+7` are numbers.
    #[inline(always)]
    pub fn write(&self, writer: &mut RecordWriter, column: &Column, onwards: &[u8], len: usize, is_lenient: bool) {
        let (out, cell, takes_text) = (writer.field(column), &onwards[..len], column.types.takes_text());
        if self.is_null(cell) && (self.strings_can_be_null || !takes_text) {
            return value::null(out);
        }
        if takes_text && !self.dates.converts(column) {
            return value::string_prefix(out, onwards, len);
        }
        // Most numbers are JSON as they stand. What follows the cell may be digits too, so that is cut off first.
        if !column.types.has(JsonType::Boolean)
            && plain_number(cell).is_some_and(|kind| fits_number(column.types, kind))
        {
            return append_prefix(out, onwards, len);
        }
        if !self.convert(column, cell, is_lenient, out) {
            writer.note_uncast(column);
        }
    }

    pub fn observe(&self, guess: &mut Guess, cell: &[u8]) {
        if self.is_null(cell) {
            return;
        }
        guess.has_values = true;
        self.dates.observe(&mut guess.spelling, cell);
        let cell = cell.trim_ascii();
        // An integer that no destination can hold is an id, and so is what only looks like an enormous number.
        let is_usual = |(text, kind): &(Vec<u8>, JsonType)| match kind {
            JsonType::Integer => str::from_utf8(text).is_ok_and(|text| text.parse::<i64>().is_ok()),
            _ => fast_float2::parse(text).is_ok_and(f64::is_finite),
        };
        let number = respell_number(cell, false).filter(is_usual).map(|(_, kind)| kind);
        let fits = [self.truth(cell).is_some(), number == Some(JsonType::Integer), number.is_some()];
        for (kind, _) in
            [JsonType::Boolean, JsonType::Integer, JsonType::Number].into_iter().zip(fits).filter(|(_, fits)| !fits)
        {
            guess.misfits = guess.misfits.with(kind);
        }
    }

    #[inline(always)]
    fn is_null(&self, cell: &[u8]) -> bool {
        self.nulls.iter().any(|null| null.as_bytes() == cell)
    }

    fn truth(&self, cell: &[u8]) -> Option<bool> {
        let is_ascii = cell.is_ascii();
        let is_word = |word: &str| match is_ascii {
            true => word.as_bytes().eq_ignore_ascii_case(cell),
            false => word == String::from_utf8_lossy(cell).to_lowercase(),
        };
        self.truths.iter().find(|(word, _)| is_word(word)).map(|(_, truth)| *truth)
    }

    /// Writes the cell as text and returns false if it fits none of the column's types.
    #[inline(never)]
    fn convert(&self, column: &Column, cell: &[u8], is_lenient: bool, out: &mut Vec<u8>) -> bool {
        let (types, trimmed) = (column.types, cell.trim_ascii());
        if self.dates.converts(column) {
            return self.dates.write(column, cell, out);
        }
        let mut cursor = Cursor::across_lines(trimmed);
        if let Some(truth) = self.truth(trimmed).filter(|_| types.has(JsonType::Boolean)) {
            value::boolean(out, truth);
        } else if let Some((text, _)) =
            respell_number(trimmed, is_lenient).filter(|(_, kind)| fits_number(types, *kind))
        {
            out.extend_from_slice(&text);
        } else if let Ok(token @ Token::Nested(span)) = cursor.token()
            && types.has(JsonType::of(&token))
            && cursor.position() == trimmed.len()
        {
            span.write_compact(out);
        } else {
            value::string(out, cell);
            return false;
        }
        true
    }
}

impl Guess {
    /// Dates are found wherever their format is set; other types only with `infers`.
    pub fn schema(&self, infers: bool) -> Value {
        let mut types = [JsonType::Boolean, JsonType::Integer, JsonType::Number].into_iter().filter(|_| infers);
        self.spelling.schema().unwrap_or_else(|| match self.has_values {
            true => types.find(|kind| !self.misfits.has(*kind)).unwrap_or(JsonType::String).schema(),
            false => JsonType::Null.schema(),
        })
    }
}

#[inline(always)]
fn fits_number(types: JsonTypes, kind: JsonType) -> bool {
    types.has(kind) || types.has(JsonType::Number)
}

/// The kind of a cell that is a JSON number without an exponent.
#[inline(always)]
fn plain_number(cell: &[u8]) -> Option<JsonType> {
    let digits = cell.strip_prefix(b"-").unwrap_or(cell);
    let whole = digits.iter().take_while(|byte| byte.is_ascii_digit()).count();
    match &digits[whole..] {
        _ if whole == 0 || (whole > 1 && digits[0] == b'0') => None,
        [] => Some(JsonType::Integer),
        [b'.', fraction @ ..] if !fraction.is_empty() && fraction.iter().all(u8::is_ascii_digit) => {
            Some(JsonType::Number)
        }
        _ => None,
    }
}

/// A number as JSON spells it, with every digit kept.
fn respell_number(cell: &[u8], is_lenient: bool) -> Option<(Vec<u8>, JsonType)> {
    let (sign, mut digits): (&[u8], _) = match cell {
        [b'-', rest @ ..] => (b"-", rest),
        [b'+', rest @ ..] if is_lenient || rest.contains(&b'.') => (b"", rest),
        _ => (b"", cell),
    };
    while is_lenient && matches!(digits, [b'0', b'0'..=b'9', ..]) {
        digits = &digits[1..];
    }
    let text = match digits {
        [b'.', b'0'..=b'9', ..] => [sign, b"0", digits].concat(),
        [b'0'..=b'9', .., b'.'] if is_lenient => [sign, digits, b"0"].concat(),
        [b'0'..=b'9', ..] => [sign, digits].concat(),
        _ => return None,
    };
    let number = Cursor::new(&text).number().ok().filter(|number| number.text.len() == text.len())?;
    let kind = JsonType::of(&Token::Number(number));
    Some((text, kind))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_keeps_its_value_and_is_json() {
        for seed in 0..20_000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let cell: String = (0..rng.usize(..7)).map(|_| char::from(b"0019+-.e "[rng.usize(..9)])).collect();
            let respelled = respell_number(cell.as_bytes(), rng.bool());
            if let Some(kind) = plain_number(cell.as_bytes()) {
                assert_eq!(respelled, Some((cell.clone().into_bytes(), kind)));
            }
            if let Some((text, _)) = respelled {
                assert!(serde_json::from_slice::<serde::de::IgnoredAny>(&text).is_ok(), "{cell}");
                assert_eq!(str::from_utf8(&text).unwrap().parse::<f64>(), cell.parse(), "{cell}");
            }
        }
    }
}
