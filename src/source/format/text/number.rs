//! Numbers as cells of text spell them.

use crate::json::{Cursor, Token};
use crate::source::record::schema::JsonType;

/// What may group thousands besides a point or a comma. Spreadsheets write a space as a no-break one.
const GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];
/// Room for a sign and a currency, a unit or a percent sign around a number.
const MAX_AFFIXES: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DecimalSeparator {
    /// Decimals have a point, and thousands are not grouped.
    Unset,
    Point,
    Comma,
}

/// The type of a cell that is a JSON number without an exponent.
#[inline(always)]
pub fn plain_number(cell: &[u8]) -> Option<JsonType> {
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

/// Whether a number's point could also group thousands, as in `1.250`.
#[inline(always)]
pub fn is_ambiguous(number: &[u8]) -> bool {
    let digits = number.strip_prefix(b"-").unwrap_or(number);
    matches!(digits, [b'1'..=b'9', more @ .., b'.', _, _, b'0'..=b'9'] if more.len() < 3)
        && plain_number(digits).is_some()
}

/// Whether the cell is a number whose point can only be a decimal point, such as `3.5`.
pub fn has_decimal_point(cell: &[u8]) -> bool {
    plain_number(cell) == Some(JsonType::Number) && !is_ambiguous(cell)
}

/// Whether the cell holds a number that makes sense only with a decimal comma, such as `3,50 €` or `1.250.000`.
pub fn has_decimal_comma(cell: &[u8]) -> bool {
    let Some(digits) = without_affixes(cell) else { return false };
    let is_ip_address = || !digits.contains(&b',') && bytecount::count(digits, b'.') == 3;
    (digits.contains(&b',') || bytecount::count(digits, b'.') > 1)
        && to_json(digits, DecimalSeparator::Comma, false).is_some()
        && to_json(digits, DecimalSeparator::Point, false).is_none()
        && !is_ip_address()
}

/// The value of a number in any usual style, with any currency or unit around it. This is for hints, not for records.
pub fn approximate(cell: &[u8]) -> Option<f64> {
    let (digits, sign) = (without_affixes(cell)?, if cell.trim_ascii().starts_with(b"-") { -1.0 } else { 1.0 });
    // Letters that touch the digits from the front make a name, such as `Q1`.
    if cell.windows(2).any(|pair| pair[0].is_ascii_alphabetic() && pair[1].is_ascii_digit())
        || cell[0].is_ascii_alphabetic()
    {
        return None;
    }
    let (json, _) =
        [DecimalSeparator::Point, DecimalSeparator::Comma].into_iter().find_map(|at| to_json(digits, at, true))?;
    fast_float2::parse(json).ok().map(|value: f64| sign * value)
}

/// A number as JSON spells it, with every digit kept. With `is_lenient`, `007` and `+7` are numbers too.
pub fn to_json(cell: &[u8], separator: DecimalSeparator, is_lenient: bool) -> Option<(Vec<u8>, JsonType)> {
    let (sign, unsigned): (&[u8], _) = match cell {
        [b'-', rest @ ..] => (b"-", rest),
        [b'+', rest @ ..] => (b"", rest),
        _ => (b"", cell),
    };
    let ungrouped = match separator {
        DecimalSeparator::Unset => None,
        DecimalSeparator::Point => Some(ungroup(unsigned, '.', ',')?),
        DecimalSeparator::Comma => Some(ungroup(unsigned, ',', '.')?),
    };
    let mut digits = ungrouped.as_ref().map_or(unsigned, String::as_bytes);
    // A plus sign before an integer starts a telephone number.
    if cell.starts_with(b"+") && !is_lenient && !digits.contains(&b'.') {
        return None;
    }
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
    let ty = JsonType::of(&Token::Number(number));
    Some((text, ty))
}

/// Drops the marks between groups of digits, and turns `decimal` into a point. `None` if the groups are not thousands.
fn ungroup(unsigned: &[u8], decimal: char, other: char) -> Option<String> {
    let text = str::from_utf8(unsigned).ok()?;
    let (whole, fraction) = text.split_once(decimal).map_or((text, None), |(whole, fraction)| (whole, Some(fraction)));
    let mut groups = whole.split(|c| c == other || GROUP_MARKS.contains(&c)).peekable();
    let mut digits = groups.next()?.to_owned();
    if groups.peek().is_some() && (!(1..=3).contains(&digits.len()) || digits.starts_with('0')) {
        return None;
    }
    while let Some(group) = groups.next() {
        // In India, all groups but the last have two digits.
        let is_group = group.len() == 3 || (group.len() == 2 && groups.peek().is_some());
        digits += Some(group).filter(|group| is_group && group.bytes().all(|byte| byte.is_ascii_digit()))?;
    }
    Some(fraction.map_or(digits.clone(), |fraction| format!("{digits}.{fraction}")))
}

/// The cell from its first digit to its last, if little else is around them.
fn without_affixes(cell: &[u8]) -> Option<&[u8]> {
    let first = cell.iter().take(MAX_AFFIXES + 1).position(u8::is_ascii_digit)?;
    let after = cell.iter().rev().take(MAX_AFFIXES + 1 - first).position(u8::is_ascii_digit)?;
    Some(&cell[first..cell.len() - after])
}

#[cfg(test)]
mod tests {
    use super::DecimalSeparator::{Comma, Point, Unset};
    use super::*;

    #[test]
    fn a_number_keeps_its_value_and_is_json() {
        for seed in 0..20_000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let cell: String = (0..rng.usize(..7)).map(|_| char::from(b"0019+-.e "[rng.usize(..9)])).collect();
            let json = to_json(cell.as_bytes(), Unset, rng.bool());
            if let Some(ty) = plain_number(cell.as_bytes()) {
                assert_eq!(json, Some((cell.clone().into_bytes(), ty)));
            }
            if let Some((text, _)) = json {
                assert!(serde_json::from_slice::<serde::de::IgnoredAny>(&text).is_ok(), "{cell}");
                assert_eq!(str::from_utf8(&text).unwrap().parse::<f64>(), cell.parse(), "{cell}");
            }
        }
    }

    #[test]
    fn a_number_in_any_style_reads_back_as_it_was() {
        for seed in 0..5_000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (whole, cents) = (rng.u64(..) >> rng.u32(..64), rng.u8(..100));
            let (separator, decimal, other) = if rng.bool() { (Point, ".", ",") } else { (Comma, ",", ".") };
            let (mark, digits) = (["", other, " ", "\u{a0}", "'"][rng.usize(..5)], whole.to_string());
            let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().collect();
            let cell = [b"-", &groups.join(mark.as_bytes())[..], format!("{decimal}{cents:02}").as_bytes()].concat();
            let expected = format!("-{whole}.{cents:02}").into_bytes();
            assert_eq!(to_json(&cell, separator, false), Some((expected, JsonType::Number)), "seed {seed}");
            assert_eq!(has_decimal_comma(&cell), separator == Comma, "seed {seed}");
        }
    }

    #[test]
    fn marks_that_group_no_thousands_make_no_number() {
        for cell in
            ["1.5", "1.25", "0.250", "1234.567", "1.2.3", "1..250", ".250", "1.250.", "1,5,5", "1,2.500", "01.02.2026"]
        {
            assert_eq!(to_json(cell.as_bytes(), Comma, true), None, "{cell}");
        }
    }
}
