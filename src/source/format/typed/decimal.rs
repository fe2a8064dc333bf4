//! Decimals with every digit, from an integer and a scale.

/// Over 1,200 digits. The time to convert them grows with the square of their number.
pub const MAX_BYTES: usize = 512;
/// Beyond this scale, and below zero, an exponent takes the place of the zeros.
const MAX_PLAIN_SCALE: i32 = 1000;

#[inline]
pub fn write(out: &mut Vec<u8>, unscaled: i128, scale: i32, as_number: bool) {
    let (mut buffer, magnitude) = (itoa::Buffer::new(), unscaled.unsigned_abs());
    let digits = match u64::try_from(magnitude) {
        Ok(narrow) => buffer.format(narrow),
        Err(_) => buffer.format(magnitude),
    };
    write_digits(out, unscaled < 0, digits.as_bytes(), scale, as_number);
}

/// The bytes are in two's complement.
pub fn write_big_endian(out: &mut Vec<u8>, bytes: &[u8], scale: i32, as_number: bool) {
    let is_negative = bytes.first().is_some_and(|first| *first >= 0x80);
    if bytes.len() <= 16 {
        let unscaled = bytes.iter().fold(-i128::from(is_negative), |high, byte| high << 8 | i128::from(*byte));
        return write(out, unscaled, scale, as_number);
    }
    // Nine digits to a limb, the lowest first. A negative number is its complement, plus one.
    const LIMB: u64 = 1_000_000_000;
    let mut limbs = vec![0];
    let steps = bytes.iter().map(|byte| (256, if is_negative { !byte } else { *byte }));
    for (factor, addend) in steps.chain([(1, is_negative.into())]) {
        let mut carry = u64::from(addend);
        for limb in &mut limbs {
            let sum = *limb * factor + carry;
            (*limb, carry) = (sum % LIMB, sum / LIMB);
        }
        limbs.extend((carry > 0).then_some(carry));
    }
    let mut digits = Vec::with_capacity(9 * limbs.len());
    for limb in limbs.iter().rev() {
        digits.extend_from_slice(&itoa::Buffer::new().format(LIMB + limb).as_bytes()[1..]);
    }
    let first = digits.iter().position(|digit| *digit != b'0').unwrap_or(digits.len() - 1);
    write_digits(out, is_negative, &digits[first..], scale, as_number);
}

#[inline]
fn write_digits(out: &mut Vec<u8>, is_negative: bool, digits: &[u8], scale: i32, as_number: bool) {
    if !as_number {
        out.push(b'"');
    }
    if is_negative {
        out.push(b'-');
    }
    match (scale, digits.len().checked_sub(scale as usize)) {
        (0, _) => out.extend_from_slice(digits),
        (1.., Some(point @ 1..)) => {
            out.extend_from_slice(&digits[..point]);
            out.push(b'.');
            out.extend_from_slice(&digits[point..]);
        }
        (1..=MAX_PLAIN_SCALE, _) => {
            out.extend_from_slice(b"0.");
            out.resize(out.len() + scale as usize - digits.len(), b'0');
            out.extend_from_slice(digits);
        }
        _ => {
            out.extend_from_slice(digits);
            out.extend_from_slice(format!("E{:+}", -i64::from(scale)).as_bytes());
        }
    }
    if !as_number {
        out.push(b'"');
    }
}
