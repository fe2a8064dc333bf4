//! Parquet's hybrid of run lengths and bit packing, for levels and dictionary indices.

use crate::format::avro::write_varint;

/// A shorter run is not worth the two headers that it adds.
const MIN_RUN_BITS: usize = 48;

pub fn bit_width(max: u32) -> usize {
    (32 - max.leading_zeros()) as usize
}

pub fn encode<T: Copy + Eq + Into<u32>>(values: &[T], width: usize, out: &mut Vec<u8>) {
    // Packed stretches come in groups of eight, so runs are looked for only where a group could start.
    let (mut packed_from, mut at) = (0, 0);
    while let Some(group) = values[at..].first_chunk::<8>() {
        let same = [group[0]; 8];
        if *group != same {
            at += 8;
            continue;
        }
        let run = 8 * values[at..].as_chunks::<8>().0.iter().take_while(|group| **group == same).count();
        if run * width >= MIN_RUN_BITS || run == values.len() {
            write_packed(&values[packed_from..at], width, out);
            write_varint((run as u64) << 1, out);
            out.extend_from_slice(&group[0].into().to_le_bytes()[..width.div_ceil(8)]);
            packed_from = at + run;
        }
        at += run;
    }
    write_packed(&values[packed_from..], width, out);
}

fn write_packed<T: Copy + Into<u32>>(values: &[T], width: usize, out: &mut Vec<u8>) {
    if !values.is_empty() {
        write_varint((values.len().div_ceil(8) as u64) << 1 | 1, out);
        pack(values, width, out);
    }
}

/// Packs from the lowest bit up, and pads to a whole group of eight.
pub fn pack<T: Copy + Into<u32>>(values: &[T], width: usize, out: &mut Vec<u8>) {
    let mut at = out.len();
    let end = at + values.len().div_ceil(8) * width;
    out.resize(end + 8, 0);
    let (mut pending, mut bits) = (0u64, 0);
    for &value in values {
        pending |= u64::from(value.into()) << bits;
        bits += width;
        out[at..at + 8].copy_from_slice(&pending.to_le_bytes());
        at += bits / 8;
        pending >>= bits & !7;
        bits %= 8;
    }
    out.truncate(end);
}
