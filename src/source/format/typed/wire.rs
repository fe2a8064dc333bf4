//! The variable-length integers and runs of bytes that binary formats are made of.

use std::io::{self, BufRead, ErrorKind};

#[inline(always)]
pub fn byte(input: &mut impl BufRead) -> io::Result<u8> {
    let byte = *input.fill_buf()?.first().ok_or(ErrorKind::UnexpectedEof)?;
    input.consume(1);
    Ok(byte)
}

/// Seven bits to a byte, the lowest first.
#[inline(always)]
pub fn unsigned(input: &mut impl BufRead) -> io::Result<u64> {
    let (mut number, mut shift) = (0, 0);
    while shift < u64::BITS {
        let byte = byte(input)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
        shift += 7;
    }
    Err(malformed())
}

/// With the sign in the lowest bit.
#[inline(always)]
pub fn signed(input: &mut impl BufRead) -> io::Result<i64> {
    unsigned(input).map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
}

/// A signed number that must not be negative.
#[inline(always)]
pub fn size(input: &mut impl BufRead) -> io::Result<usize> {
    usize::try_from(signed(input)?).map_err(|_| malformed())
}

#[inline(always)]
pub fn array<const N: usize>(input: &mut impl BufRead) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

#[inline(always)]
pub fn take<'a>(input: &mut &'a [u8], len: usize) -> io::Result<&'a [u8]> {
    Ok(input.split_off(..len).ok_or(ErrorKind::UnexpectedEof)?)
}

#[inline(always)]
pub fn malformed() -> io::Error {
    ErrorKind::InvalidData.into()
}
