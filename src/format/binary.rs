//! Avro's encoding of integers, and of what has one as its length:
//! <https://avro.apache.org/docs/1.12.0/specification/#binary-encoding>. Thrift and Parquet use the same integers.

use crate::bytes::{append_first, window};

/// The bit of each byte that says another follows.
const MORE: u32 = 0x8080_8080;

/// Goes four bytes at a time, with shifts: a loop would branch on the length, which cannot be predicted.
#[inline(always)]
pub fn write_long(value: i64, out: &mut Vec<u8>) {
    let mut zigzag = zigzag(value);
    while zigzag >> 28 != 0 {
        out.extend_from_slice(&(spread(zigzag as u32) | MORE).to_le_bytes());
        zigzag >>= 28;
    }
    let groups = spread(zigzag as u32);
    let nonzero = (groups + !MORE) & MORE;
    let more = nonzero >> 8 | nonzero >> 16 | nonzero >> 24;
    append_first(out, &(groups | more).to_le_bytes(), (more ^ MORE).trailing_zeros() as usize / 8 + 1);
}

/// The low 28 bits, seven to a byte.
#[inline(always)]
fn spread(bits: u32) -> u32 {
    let halves = bits & 0x3fff | (bits & 0x0fff_c000) << 2;
    halves + (halves & 0x3f80_3f80)
}

/// Undoes `spread`, and ignores the high bit of each byte.
#[inline(always)]
fn gather(groups: u32) -> u32 {
    let halves = groups & 0x007f_007f | (groups & 0x7f00_7f00) >> 1;
    halves & 0x3fff | (halves >> 16) << 14
}

/// Gives the same bytes as `write_long`. It is faster for a value that is the same in every row, whose branches are
/// always predicted.
#[inline(always)]
pub fn write_constant_long(value: i64, out: &mut Vec<u8>) {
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

/// Reads what `write_long` wrote, and moves past it.
#[inline(always)]
pub fn read_long(bytes: &mut &[u8]) -> i64 {
    let (mut zigzag, mut shift) = (0, 0);
    loop {
        let word = u32::from_le_bytes(window(bytes, 0));
        let ends = !word & MORE;
        if ends != 0 {
            zigzag |= u64::from(gather(word & (ends ^ (ends - 1)))) << shift;
            *bytes = &bytes[ends.trailing_zeros() as usize / 8 + 1..];
            break;
        }
        (zigzag, shift, *bytes) = (zigzag | u64::from(gather(word)) << shift, shift + 28, &bytes[4..]);
    }
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

#[inline]
pub fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

/// Like `write_bytes`, for bytes that `write` appends. They are moved unless their length takes two bytes, as most do.
#[inline(always)]
pub fn write_bytes_with<T>(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let start = out.len();
    out.extend_from_slice(&[0; 2]);
    let result = write(out);
    let (end, len) = (out.len(), out.len() - start - 2);
    match len {
        ..64 => {
            out[start] = (len as u8) << 1;
            out.remove(start + 1);
        }
        64..8192 => out[start..start + 2].copy_from_slice(&[(len << 1) as u8 | 0x80, (len >> 6) as u8]),
        _ => {
            write_long(len as i64, out);
            let length = out.split_off(end);
            out.splice(start..start + 2, length);
        }
    }
    result
}

/// A decimal's digits as an integer: its length, and then its fewest bytes in two's complement, big-endian.
#[inline(always)]
pub fn write_decimal(unscaled: i128, out: &mut Vec<u8>) {
    let len = (128 - (unscaled ^ (unscaled >> 127)).leading_zeros() as usize) / 8 + 1;
    out.push((len as u8) << 1);
    append_first(out, &(unscaled << (128 - 8 * len)).to_be_bytes(), len);
}

/// Reads what `write_decimal` wrote, and moves past it.
#[inline(always)]
pub fn read_decimal(bytes: &mut &[u8]) -> i128 {
    let len = usize::from(bytes[0] >> 1);
    let unscaled = i128::from_be_bytes(window(bytes, 1)) >> (128 - 8 * len);
    *bytes = &bytes[1 + len..];
    unscaled
}

/// Reads what `write_bytes` wrote, and moves past it.
#[inline(always)]
pub fn read_bytes<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let len = read_long(bytes) as usize;
    let (content, rest) = bytes.split_at(len);
    *bytes = rest;
    content
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn longs_are_written_as_the_specification_says_and_read_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let value = rng.i64(..) >> rng.u8(..64);
            let (mut written, mut expected) = (Vec::new(), Vec::new());
            write_long(value, &mut written);
            write_varint((value << 1 ^ value >> 63) as u64, &mut expected);
            assert_eq!(written, expected);
            written.extend([rng.u8(..); 9]);
            let mut rest = &written[..];
            assert_eq!((read_long(&mut rest), rest.len()), (value, 9));
        }
    }

    #[test]
    fn bytes_get_the_same_length_before_or_after_they_are_written() {
        for len in [0, 1, 63, 64, 65, 8191, 8192, 1 << 20] {
            let bytes: Vec<u8> = (0..len).map(|at| at as u8).collect();
            let (mut written, mut expected) = (vec![7], vec![7]);
            write_bytes_with(&mut written, |out| out.extend_from_slice(&bytes));
            write_bytes(&bytes, &mut expected);
            assert_eq!(written, expected);
        }
    }
}
