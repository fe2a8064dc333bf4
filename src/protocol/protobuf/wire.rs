//! Protobuf's encoding of fields: <https://protobuf.dev/programming-guides/encoding/>.

use wide::u8x32;

use crate::bytes::window;

// The wire types, which are the low three bits of a tag.
pub(super) const VARINT: u64 = 0;
pub(super) const I64: u64 = 1;
pub(super) const LEN: u64 = 2;
const I32: u64 = 5;

/// Why a frame is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameError {
    Malformed,
    NotUtf8,
    /// It has the values of data channel 0.0.1, whose integers would be misread.
    OlderLayout,
    /// The message or a value is of a kind that came after 0.0.2. Skipping it would lose data.
    NewerLayout,
    /// It has more values than its stream has fields, so they cannot be matched.
    SurplusValues,
    TooManyRepeats,
    TooDeep,
    /// Its JSON text would pass the printer's limit.
    TooLarge,
}

pub(super) type Result<T> = std::result::Result<T, FrameError>;

/// Some bytes of the input, with those that follow them, which allow loads and copies of a fixed size.
#[derive(Clone, Copy, Debug)]
pub struct Slice<'a> {
    onwards: &'a [u8],
    len: usize,
}

pub(super) const fn tag(field: u64, wire_type: u64) -> u64 {
    field << 3 | wire_type
}

/// Undoes the zigzag of `sint32` and `sint64`.
#[inline(always)]
pub(super) fn signed(zigzag: u64) -> i64 {
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

/// The content of the frame that `input` starts with, and what follows it.
#[inline(always)]
pub fn split_frame(input: &[u8]) -> Result<(Slice<'_>, &[u8])> {
    let mut rest = Slice { onwards: input, len: input.len() };
    Ok((rest.delimited()?, rest.onwards))
}

impl<'a> Slice<'a> {
    pub const EMPTY: Self = Self { onwards: &[], len: 0 };

    #[inline(always)]
    pub fn bytes(&self) -> &'a [u8] {
        &self.onwards[..self.len]
    }

    #[inline(always)]
    pub fn onwards(&self) -> &'a [u8] {
        self.onwards
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub(super) fn utf8(self) -> Result<Self> {
        let high_bits = u8x32::from_array(window(self.onwards, 0)).to_bitmask();
        let is_short_ascii = high_bits.trailing_zeros() as usize >= self.len;
        if is_short_ascii || simdutf8::basic::from_utf8(self.bytes()).is_ok() {
            Ok(self)
        } else {
            Err(FrameError::NotUtf8)
        }
    }

    #[inline(always)]
    fn take(&mut self, len: usize) -> Result<Self> {
        let (Some(left), Some(after)) = (self.len.checked_sub(len), self.onwards.get(len..)) else {
            return Err(FrameError::Malformed);
        };
        let taken = Self { onwards: self.onwards, len };
        *self = Self { onwards: after, len: left };
        Ok(taken)
    }

    /// Steps over a tag of one byte, if it comes next.
    #[inline(always)]
    pub(super) fn eat(&mut self, tag: u8) -> bool {
        self.onwards.first() == Some(&tag) && self.take(1).is_ok()
    }

    /// Adds the content of the next fields to `fields`, up to `most` in all, while they have this tag and under 128
    /// bytes. Returns the rest. Inlined, the loop would keep its variables in memory.
    #[inline(never)]
    pub(super) fn take_short_fields(self, tag: u8, fields: &mut Vec<Self>, most: usize) -> Self {
        let mut at = 0;
        while let [first, len @ ..0x80, ref onwards @ ..] = self.onwards[at..]
            && first == tag
            && at + 2 + usize::from(len) <= self.len
            && fields.len() < most
        {
            fields.push(Self { onwards, len: len.into() });
            at += 2 + usize::from(len);
        }
        Self { onwards: &self.onwards[at..], len: self.len - at }
    }

    /// A varint that nearly always has one byte, such as a tag or a length.
    #[inline(always)]
    pub(super) fn small_varint(&mut self) -> Result<u64> {
        match self.onwards {
            [byte @ ..0x80, ..] => self.take(1).map(|_| u64::from(*byte)),
            _ => self.varint(),
        }
    }

    /// Reads up to eight bytes with shifts: a loop would branch on the length, which cannot be predicted.
    #[inline(always)]
    pub(super) fn varint(&mut self) -> Result<u64> {
        const MORE: u64 = 0x8080_8080_8080_8080;
        let word = u64::from_le_bytes(window(self.onwards, 0));
        let ends = !word & MORE;
        let bytes = word & (ends ^ ends.wrapping_sub(1));
        let pairs = bytes & 0x007f_007f_007f_007f | (bytes & 0x7f00_7f00_7f00_7f00) >> 1;
        let quads = pairs & 0x0000_3fff_0000_3fff | (pairs & 0x3fff_0000_3fff_0000) >> 2;
        let low = quads & 0x0fff_ffff | (quads >> 32) << 28;
        if ends != 0 {
            return self.take(ends.trailing_zeros() as usize / 8 + 1).map(|_| low);
        }
        match window(self.onwards, 8) {
            [ninth @ ..0x80, _] => self.take(9).map(|_| low | u64::from(ninth) << 56),
            [ninth, tenth @ ..2] => self.take(10).map(|_| low | u64::from(ninth & 0x7f) << 56 | u64::from(tenth) << 63),
            _ => Err(FrameError::Malformed),
        }
    }

    #[inline(always)]
    pub(super) fn double(&mut self) -> Result<f64> {
        self.take(8).map(|bytes| f64::from_le_bytes(window(bytes.onwards, 0)))
    }

    /// Reads a length, and that many bytes.
    #[inline(always)]
    pub(super) fn delimited(&mut self) -> Result<Self> {
        let len = self.small_varint()?;
        self.take(len.try_into().map_err(|_| FrameError::Malformed)?)
    }

    /// Steps over the content of a field that its message, whose fields are numbered up to `known`, did not take.
    /// A known field gets here only with the wrong wire type.
    #[cold]
    pub(super) fn skip(mut self, tag: u64, known: u64) -> Result<Self> {
        match tag & 7 {
            _ if tag >> 3 <= known => Err(FrameError::Malformed),
            VARINT => self.varint().map(drop),
            I64 => self.take(8).map(drop),
            LEN => self.delimited().map(drop),
            I32 => self.take(4).map(drop),
            _ => Err(FrameError::Malformed),
        }?;
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_varint_of_any_length_is_read_whole_and_refused_when_cut() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let value = rng.u64(..) >> rng.u8(..64);
            let len = (value.max(1).ilog2() / 7 + 1) as usize;
            let mut bytes: Vec<u8> = (0..len).map(|at| (value >> (7 * at)) as u8 | 0x80).collect();
            bytes[len - 1] &= 0x7f;
            bytes.extend((0..rng.u8(..12)).map(|_| rng.u8(..)));
            let mut whole = Slice { onwards: &bytes, len };
            assert_eq!((whole.small_varint(), whole.is_empty()), (Ok(value), true));
            assert_eq!(Slice { onwards: &bytes, len: len - 1 }.small_varint(), Err(FrameError::Malformed));
        }
    }
}
