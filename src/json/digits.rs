//! Numbers as JSON, spelled as serde_json spells them.
//!
//! Most are short, and are made here in one word. With `itoa` and `zmij` alone, a table of numbers takes 6% longer.

use crate::bytes::append_first;

/// A one in each byte.
const EACH: u64 = 0x0101_0101_0101_0101;
const ZEROS: u64 = EACH * b'0' as u64;
/// The least number of nine digits.
const SHORT_LIMIT: u32 = 100_000_000;

#[inline(always)]
pub fn write_integer(integer: i64, out: &mut Vec<u8>) {
    match u32::try_from(integer) {
        Ok(short @ ..SHORT_LIMIT) => write_short(short, out),
        _ => out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes()),
    }
}

/// The shortest text that reads back as this double, which is finite.
#[inline(always)]
pub fn write_double(double: f64, out: &mut Vec<u8>) {
    const SCALE: i64 = 10_000;
    let scaled = (double * SCALE as f64 + 0.5) as i64;
    // No two numbers of up to 15 digits give the same double, so one that gives this is its shortest text.
    let is_short = (0..SCALE * i64::from(SHORT_LIMIT)).contains(&scaled)
        && (scaled as f64 / SCALE as f64).to_bits() == double.to_bits();
    if !is_short {
        return out.extend_from_slice(zmij::Buffer::new().format_finite(double).as_bytes());
    }
    write_short((scaled / SCALE) as u32, out);
    let fraction = eight_digits((scaled % SCALE) as u32) >> 32;
    let len = (fraction | 1).ilog2() as usize / 8 + 1;
    append_first(out, &((fraction + ZEROS) << 8 | u64::from(b'.')).to_le_bytes(), 1 + len);
}

#[inline(always)]
fn write_short(number: u32, out: &mut Vec<u8>) {
    let digits = eight_digits(number);
    let zeros = (digits | 1 << 56).trailing_zeros() / 8;
    append_first(out, &((digits + ZEROS) >> (8 * zeros)).to_le_bytes(), 8 - zeros as usize);
}

/// The value of each digit in a byte of its own, with the first digit in the lowest.
#[inline(always)]
fn eight_digits(number: u32) -> u64 {
    let quads = u64::from(number / 10_000) | u64::from(number % 10_000) << 32;
    // Each product and shift divides every lane at once, by 100 and then by 10.
    let hundreds = (quads * 10_486) >> 20 & 0x0000_007f_0000_007f;
    let pairs = hundreds | (quads - 100 * hundreds) << 16;
    let tens = (pairs * 103) >> 10 & 0x000f_000f_000f_000f;
    tens | (pairs - 10 * tens) << 8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_is_spelled_as_serde_json_spells_it() {
        let mut rng = fastrand::Rng::with_seed(1);
        let edges = [0, 1, -1, 9, 10, 99_999_999, 100_000_000, 999_999_999_999, 1_000_000_000_000];
        for integer in (0..100_000).map(|_| rng.i64(..) >> rng.u8(..64)).chain(edges).chain(0..10_001) {
            let doubles = [-1.0, 1.0, 3.0, 1e2, 1e4, 1e5].map(|divisor| integer as f64 / divisor);
            let mut text = vec![b'['];
            write_integer(integer, &mut text);
            for double in doubles {
                text.push(b',');
                write_double(double, &mut text);
            }
            let [a, b, c, d, e, f] = doubles;
            assert_eq!(
                String::from_utf8(text).unwrap() + "]",
                serde_json::json!([integer, a, b, c, d, e, f]).to_string()
            );
        }
    }
}
