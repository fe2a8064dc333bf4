//! Reads decimal numbers from their digits, so that nothing is lost on the way through a double.

use super::types::DecimalType;
use crate::json::Number;

static POWERS_OF_TEN: [i128; DecimalType::MAX_PRECISION as usize + 1] = {
    let (mut powers, mut exponent) = ([1; _], 1);
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// Far past any type's range, and far from overflow.
const MAX_EXPONENT: i64 = 1 << 40;

/// The number times ten to the power of the type's scale, if it is short, and fits the type with no rounding.
#[inline(always)]
pub fn exactly(number: &Number, ty: DecimalType) -> Option<i128> {
    let (digits, places) = number.as_short_decimal()?;
    let zeros = usize::from(ty.scale).checked_sub(places)?;
    let limit = POWERS_OF_TEN.get(usize::from(ty.precision).wrapping_sub(zeros))?;
    (i128::from(digits.unsigned_abs()) < *limit).then(|| i128::from(digits) * POWERS_OF_TEN[zeros])
}

/// A number of any length: the digits of `head` and then of `tail`, times ten to the power of `exponent`.
///
/// The digits have no zeros at either end, so two spellings of one value compare as equal.
pub struct DecimalText<'a> {
    negative: bool,
    head: &'a [u8],
    tail: &'a [u8],
    exponent: i64,
}

impl<'a> DecimalText<'a> {
    /// Reads a JSON number, and also `+1`, `007`, `.5` and `5.`.
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (negative, rest) = split_sign(text);
        let (whole, rest) = split_digits(rest);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
        let written_exponent = match rest {
            _ if whole.is_empty() && fraction.is_empty() => return None,
            [] => 0,
            [b'e' | b'E', exponent @ ..] => parse_exponent(exponent)?,
            _ => return None,
        };
        let tail = trim_end_zeros(fraction);
        let head = if tail.is_empty() { trim_end_zeros(whole) } else { whole };
        let exponent = written_exponent + (whole.len() - head.len()) as i64 - tail.len() as i64;
        let head = trim_start_zeros(head);
        let tail = if head.is_empty() { trim_start_zeros(tail) } else { tail };
        let is_zero = head.is_empty() && tail.is_empty();
        Some(Self { negative: negative && !is_zero, head, tail, exponent: if is_zero { 0 } else { exponent } })
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.head.iter().chain(self.tail).map(|digit| digit - b'0')
    }

    /// The number times ten to the power of the type's scale, and whether that needed no rounding. Ties round away from
    /// zero. `None` if it has too many digits for the type.
    pub fn unscaled(&self, ty: DecimalType) -> Option<(i128, bool)> {
        let count = (self.head.len() + self.tail.len()) as i64;
        // The digits of the result: those that are kept, and then any zeros.
        let length = if count == 0 { 0 } else { count + self.exponent + i64::from(ty.scale) };
        if length > ty.precision.into() {
            return None;
        }
        let Ok(length) = usize::try_from(length) else { return Some((0, false)) };
        let kept = self.digits().take(length).fold(0, |value, digit| value * 10 + i128::from(digit));
        let (magnitude, is_exact) = match self.digits().nth(length) {
            Some(next) => (kept + i128::from(next >= 5), false),
            None => (kept * POWERS_OF_TEN[length - count as usize], true),
        };
        let value = if self.negative { -magnitude } else { magnitude };
        (magnitude < POWERS_OF_TEN[usize::from(ty.precision)]).then_some((value, is_exact))
    }
}

impl PartialEq for DecimalText<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.negative, self.exponent) == (other.negative, other.exponent) && self.digits().eq(other.digits())
    }
}

fn parse_exponent(text: &[u8]) -> Option<i64> {
    let (negative, rest) = split_sign(text);
    let (digits @ [_, ..], []) = split_digits(rest) else { return None };
    let magnitude = digits.iter().fold(0, |value, digit| (value * 10 + i64::from(digit - b'0')).min(MAX_EXPONENT));
    Some(if negative { -magnitude } else { magnitude })
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] | rest => (false, rest),
    }
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

fn trim_start_zeros(digits: &[u8]) -> &[u8] {
    &digits[digits.iter().take_while(|digit| **digit == b'0').count()..]
}

fn trim_end_zeros(digits: &[u8]) -> &[u8] {
    &digits[..digits.iter().rposition(|digit| *digit != b'0').map_or(0, |last| last + 1)]
}
