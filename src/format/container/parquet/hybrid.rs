//! Parquet's hybrid of run lengths and bit packing, for levels and dictionary indices:
//! <https://parquet.apache.org/docs/file-format/data-pages/encodings/>.

use crate::format::binary::write_varint;

/// A shorter run is not worth the two headers that it adds.
const MIN_RUN_BITS: usize = 64;

pub fn bit_width(max: u32) -> usize {
    (32 - max.leading_zeros()) as usize
}

pub fn write_levels(levels: &[u8], max: u8, out: &mut Vec<u8>) {
    write_levels_with(max, out, |width, out| encode(levels, width, out));
}

/// The levels come after their length in bytes. A column whose greatest level is 0 has none.
pub fn write_levels_with(max: u8, out: &mut Vec<u8>, write: impl FnOnce(usize, &mut Vec<u8>)) {
    if max > 0 {
        let start = out.len() + 4;
        out.resize(start, 0);
        write(bit_width(max.into()), out);
        let len = (out.len() - start) as u32;
        out[start - 4..start].copy_from_slice(&len.to_le_bytes());
    }
}

pub fn encode<T: Packable>(values: &[T], width: usize, out: &mut Vec<u8>) {
    // Packed values come in groups of eight, so runs are looked for only where a group could start.
    let (mut packed_from, mut at) = (0, 0);
    let least_run = MIN_RUN_BITS.div_ceil(width).next_multiple_of(8).min(values.len()).max(8);
    while let Some(candidate) = values.get(at..at + least_run) {
        let same = [candidate[0]; 8];
        if candidate.as_chunks::<8>().0.iter().fold(false, |differs, group| differs | (*group != same)) {
            at += least_run / 8 * 8;
            continue;
        }
        let run = 8 * values[at..].as_chunks::<8>().0.iter().take_while(|group| **group == same).count();
        write_packed(&values[packed_from..at], width, out);
        write_run(same[0].into(), run, width, out);
        at += run;
        packed_from = at;
    }
    write_packed(&values[packed_from..], width, out);
}

pub fn write_run(value: u32, count: usize, width: usize, out: &mut Vec<u8>) {
    write_varint((count as u64) << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8)]);
}

fn write_packed<T: Packable>(values: &[T], width: usize, out: &mut Vec<u8>) {
    if !values.is_empty() {
        write_varint((values.len().div_ceil(8) as u64) << 1 | 1, out);
        pack(values, width, out);
    }
}

/// Packs from the lowest bit up, and pads to a whole group of eight.
pub fn pack<T: Packable>(values: &[T], width: usize, out: &mut Vec<u8>) {
    let start = out.len();
    let end = start + values.len().div_ceil(8) * width;
    out.resize(end + 8, 0);
    T::pack(values, width, &mut out[start..]);
    out.truncate(end);
}

pub trait Packable: Copy + Eq + Into<u32> {
    /// `out` has eight bytes to spare.
    fn pack(values: &[Self], width: usize, out: &mut [u8]);
}

impl Packable for u32 {
    fn pack(values: &[Self], width: usize, out: &mut [u8]) {
        match width {
            ..=7 => pack_by::<8>(values, width, out),
            8..=14 => pack_by::<4>(values, width, out),
            15..=28 => pack_by::<2>(values, width, out),
            _ => pack_by::<1>(values, width, out),
        }
    }
}

/// Stores `N` values at once. They take at most 56 bits.
fn pack_by<const N: usize>(values: &[u32], width: usize, out: &mut [u8]) {
    let (mut at, mut pending, mut bits) = (0, 0u64, 0);
    let mut store = |group: &[u32]| {
        pending |= group.iter().rfold(0, |later, value| later << width | u64::from(*value)) << bits;
        bits += N * width;
        out[at..at + 8].copy_from_slice(&pending.to_le_bytes());
        at += bits / 8;
        pending >>= bits & !7;
        bits %= 8;
    };
    let (groups, rest) = values.as_chunks::<N>();
    groups.iter().for_each(|group| store(group));
    store(rest);
}

/// Sparse tables are mostly levels, so these go eight at a time.
impl Packable for u8 {
    fn pack(values: &[Self], width: usize, out: &mut [u8]) {
        for group in 0..values.len().div_ceil(8) {
            let word = u64::from_le_bytes(crate::bytes::window(values, 8 * group));
            let pairs = word & 0x00ff_00ff_00ff_00ff | (word >> 8 & 0x00ff_00ff_00ff_00ff) << width;
            let quads = pairs & 0x0000_ffff_0000_ffff | (pairs >> 16 & 0x0000_ffff_0000_ffff) << (2 * width);
            let packed = quads & 0xffff_ffff | (quads >> 32) << (4 * width);
            out[group * width..][..8].copy_from_slice(&packed.to_le_bytes());
        }
    }
}
