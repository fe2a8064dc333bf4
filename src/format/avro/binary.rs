//! Avro's encoding of integers and strings.

use crate::json::window;

/// The low seven bits of each byte.
const PAYLOAD: u64 = 0x7f7f_7f7f_7f7f_7f7f;

/// Spreads and packs with shifts: a loop would branch on the length, which cannot be predicted.
#[inline(always)]
pub fn write_long(value: i64, out: &mut Vec<u8>) {
    let zigzag = zigzag(value);
    if zigzag >> 56 != 0 {
        return write_varint(zigzag, out);
    }
    let halves = zigzag & 0x0fff_ffff | (zigzag >> 28) << 32;
    let quarters = halves & 0x0000_3fff_0000_3fff | (halves & 0x0fff_c000_0fff_c000) << 2;
    let groups = quarters & 0x007f_007f_007f_007f | (quarters & 0x3f80_3f80_3f80_3f80) << 1;
    let extra_bytes = (groups | 1).ilog2() / 8;
    let end = out.len() + 1 + extra_bytes as usize;
    out.extend_from_slice(&(groups | !PAYLOAD & ((1 << (8 * extra_bytes)) - 1)).to_le_bytes());
    out.truncate(end);
}

/// For a value that is the same in every row, where a loop's branches cost nothing.
#[inline(always)]
pub fn write_steady_long(value: i64, out: &mut Vec<u8>) {
    write_varint(zigzag(value), out);
}

#[inline(always)]
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline]
pub fn write_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Reads what `write_long` wrote at `at`, and moves past it.
#[inline(always)]
pub fn read_long(bytes: &[u8], at: &mut usize) -> i64 {
    let word = u64::from_le_bytes(window(bytes, *at));
    let ends = !word & !PAYLOAD;
    let groups = word & PAYLOAD & (ends ^ ends.wrapping_sub(1));
    let quarters = groups & 0x007f_007f_007f_007f | (groups & 0x7f00_7f00_7f00_7f00) >> 1;
    let halves = quarters & 0x0000_3fff_0000_3fff | (quarters & 0x3fff_0000_3fff_0000) >> 2;
    let mut zigzag = halves & 0x0fff_ffff | (halves >> 32) << 28;
    *at += ends.trailing_zeros() as usize / 8 + 1;
    if ends == 0 {
        let [ninth, tenth] = window(bytes, *at - 1);
        let continues = ninth >> 7;
        zigzag |= u64::from(ninth & 0x7f) << 56 | u64::from(tenth & continues) << 63;
        *at += usize::from(continues);
    }
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

#[inline]
pub fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn longs_are_written_as_the_specification_says_and_read_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let value = rng.i64(..) >> rng.u8(..64);
            let (mut written, mut expected, mut at) = (Vec::new(), Vec::new(), 0);
            write_long(value, &mut written);
            write_varint((value << 1 ^ value >> 63) as u64, &mut expected);
            assert_eq!(written, expected);
            written.extend([rng.u8(..); 9]);
            assert_eq!((read_long(&written, &mut at), at), (value, expected.len()));
        }
    }
}
