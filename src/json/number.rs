//! JSON numbers, checked and read eight digits at a time.

use wide::u8x16;

use crate::bytes::window;

/// A one in each byte.
const EACH: u64 = 0x0101_0101_0101_0101;

const POWERS_OF_TEN: [u64; 16] = {
    let mut powers = [1; 16];
    let mut i = 1;
    while i < 16 {
        powers[i] = powers[i - 1] * 10;
        i += 1;
    }
    powers
};

/// A JSON number: its text, and its digits as they were met while checking it.
#[derive(Clone, Copy, Debug)]
pub struct Number<'a> {
    pub text: &'a [u8],
    /// All digits as one integer. It wraps past 19 of them.
    mantissa: u64,
    digits: usize,
    fraction_digits: usize,
    negative: bool,
    has_exponent: bool,
}

impl<'a> Number<'a> {
    /// The number that these bytes start with, if it has no exponent and under 16 characters.
    #[inline(always)]
    pub fn short(ahead: &'a [u8; 32]) -> Option<Self> {
        let negative = ahead[0] == b'-';
        let first = usize::from(negative);
        let others = !(digit_mask(window(ahead, 0)) | first as u32);
        let point = others.trailing_zeros() as usize;
        if point >= 16 || point == first || (point > first + 1) & (ahead[first] == b'0') {
            return None;
        }
        let (mut end, mut mantissa, mut fraction_digits) = (point, value_at(ahead, first, point - first), 0);
        if ahead[point] == b'.' {
            end = (others & (others - 1)).trailing_zeros() as usize;
            if end >= 16 || end <= point + 1 {
                return None;
            }
            fraction_digits = end - point - 1;
            mantissa = mantissa * POWERS_OF_TEN[fraction_digits] + value_at(ahead, point + 1, fraction_digits);
        }
        let digits = point - first + fraction_digits;
        let number = Self { text: &ahead[..end], mantissa, digits, fraction_digits, negative, has_exponent: false };
        (ahead[end] | 0x20 != b'e').then_some(number)
    }

    #[inline(always)]
    pub(super) fn scan(bytes: &'a [u8], start: usize) -> Option<Self> {
        let negative = bytes.get(start) == Some(&b'-');
        let first = start + usize::from(negative);
        let mut mantissa = 0;
        let whole_digits = scan_digits(bytes, first, &mut mantissa);
        if whole_digits == 0 || (whole_digits > 1) & (bytes[first] == b'0') {
            return None;
        }
        let mut at = first + whole_digits;
        let mut fraction_digits = 0;
        if bytes.get(at) == Some(&b'.') {
            fraction_digits = scan_digits(bytes, at + 1, &mut mantissa);
            if fraction_digits == 0 {
                return None;
            }
            at += 1 + fraction_digits;
        }
        let has_exponent = matches!(bytes.get(at), Some(b'e' | b'E'));
        if has_exponent {
            at += 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-')));
            match scan_digits(bytes, at, &mut 0) {
                0 => return None,
                count => at += count,
            }
        }
        let digits = whole_digits + fraction_digits;
        Some(Self { text: &bytes[start..at], mantissa, digits, fraction_digits, negative, has_exponent })
    }

    /// Whether it is spelled without a fraction or an exponent.
    #[inline(always)]
    pub fn is_integer(&self) -> bool {
        self.fraction_digits == 0 && !self.has_exponent
    }

    /// The value of an integer of up to 18 digits.
    #[inline(always)]
    pub fn as_short_integer(&self) -> Option<i64> {
        (self.is_integer() && self.digits <= 18).then(|| self.signed_mantissa())
    }

    /// All its digits as one integer, and how many of them follow the point. It may have up to 18, and no exponent.
    #[inline(always)]
    pub fn as_short_decimal(&self) -> Option<(i64, usize)> {
        (self.digits <= 18 && !self.has_exponent).then(|| (self.signed_mantissa(), self.fraction_digits))
    }

    #[inline(always)]
    fn signed_mantissa(&self) -> i64 {
        if self.negative { -(self.mantissa as i64) } else { self.mantissa as i64 }
    }

    /// Whether a double is sure to keep all its digits. Up to 15 always survive.
    #[inline(always)]
    pub fn fits_a_double(&self) -> bool {
        self.digits <= 15 && !self.has_exponent
    }

    /// The nearest double; infinite on overflow.
    #[inline(always)]
    pub fn as_f64(&self) -> f64 {
        if self.fits_a_double() {
            self.as_fitting_f64()
        } else {
            fast_float2::parse(self.text).unwrap_or(f64::INFINITY)
        }
    }

    /// Only for a number that `fits_a_double`, as every `short` one does.
    #[inline(always)]
    pub fn as_fitting_f64(&self) -> f64 {
        // Both operands are exact, so the one rounding of the division is the right one.
        let magnitude = self.mantissa as i64 as f64 / POWERS_OF_TEN[self.fraction_digits] as i64 as f64;
        if self.negative { -magnitude } else { magnitude }
    }
}

/// Counts the digits at `start` and shifts them into `value`, eight at a time.
#[inline(always)]
fn scan_digits(bytes: &[u8], start: usize, value: &mut u64) -> usize {
    let mut at = start;
    loop {
        let word = u64::from_le_bytes(window(bytes, at));
        let values = word ^ (EACH * u64::from(b'0'));
        let above_nine = (values.wrapping_add(EACH * 0x76) | values) & (EACH * 0x80);
        let count = (above_nine.trailing_zeros() / 8) as usize;
        let number = if count == 0 { 0 } else { digits_value(word, count) };
        *value = value.wrapping_mul(POWERS_OF_TEN[count]).wrapping_add(number);
        at += count;
        if count < 8 {
            return at - start;
        }
    }
}

/// The value of 1 to 15 digits.
#[inline(always)]
fn value_at(ahead: &[u8; 32], from: usize, count: usize) -> u64 {
    let first = u64::from_le_bytes(window(ahead, from));
    if count <= 8 {
        return digits_value(first, count);
    }
    let second = u64::from_le_bytes(window(ahead, from + 8));
    digits_value(first, 8) * POWERS_OF_TEN[count % 8] + digits_value(second, count - 8)
}

/// A bit for each digit.
#[inline(always)]
pub fn digit_mask(bytes: [u8; 16]) -> u32 {
    let values = u8x16::from_array(bytes) - u8x16::splat(b'0');
    values.min(u8x16::splat(9)).simd_eq(values).to_bitmask()
}

/// The value of the first one to eight bytes of a little-endian word, which are digits.
#[inline(always)]
pub fn digits_value(word: u64, count: usize) -> u64 {
    let digits = (word & (EACH * 0x0f)).wrapping_shl((8 * count as u32).wrapping_neg());
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let quads = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    quads.wrapping_mul(10_000 << 32 | 1) >> 32
}
