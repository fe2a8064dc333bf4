//! Sums up a stream of lengths before it is decoded, since the library makes room for whatever they claim.

use std::io::{self, BufRead};

use crate::source::format::wire;

/// The bit widths that version 2 can name.
const WIDTHS: [usize; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28, 30, 32, 40, 48, 56,
    64,
];

#[derive(Default)]
pub struct Lengths {
    pub count: u64,
    pub total: u64,
    pub longest: u64,
}

impl Lengths {
    pub fn read(mut input: impl BufRead, is_version_2: bool) -> io::Result<Self> {
        let (mut lengths, mut run) = (Self::default(), Vec::new());
        while !input.fill_buf()?.is_empty() {
            run.clear();
            if is_version_2 { run_v2(&mut input, &mut run) } else { run_v1(&mut input, &mut run) }?;
            lengths.count += run.len() as u64;
            lengths.total = run.iter().fold(lengths.total, |total, len| total.saturating_add(*len));
            lengths.longest = run.iter().fold(lengths.longest, |longest, len| longest.max(*len));
        }
        Ok(lengths)
    }
}

fn run_v1(input: &mut impl BufRead, run: &mut Vec<u64>) -> io::Result<()> {
    let header = wire::byte(input)? as i8;
    if header < 0 {
        return (header..0).try_for_each(|_| wire::unsigned(input).map(|len| run.push(len)));
    }
    let (step, first) = (wire::byte(input)? as i8, wire::unsigned(input)?);
    run.extend((0..i64::from(header) + 3).map(|at| first.wrapping_add_signed(at * i64::from(step))));
    Ok(())
}

fn run_v2(input: &mut impl BufRead, run: &mut Vec<u64>) -> io::Result<()> {
    const REPEAT: usize = 0;
    const DIRECT: usize = 1;
    const PATCHED: usize = 2;
    let header = usize::from(wire::byte(input)?);
    if header >> 6 == REPEAT {
        unpack(input, 8 * (header / 8 + 1), 1, run)?;
        run.resize(header % 8 + 3, run[0]);
        return Ok(());
    }
    let (width_code, count) = (header / 2 % 32, ((header % 2) << 8 | usize::from(wire::byte(input)?)) + 1);
    match header >> 6 {
        DIRECT => unpack(input, WIDTHS[width_code], count, run),
        PATCHED => patched_run(input, WIDTHS[width_code], count, run),
        _ => {
            let (mut len, step) = (wire::unsigned(input)?, wire::signed(input)?);
            run.extend([0, step.unsigned_abs()]);
            if width_code > 0 {
                unpack(input, WIDTHS[width_code], count.saturating_sub(2), run)?;
            }
            run.resize(count, step.unsigned_abs());
            for change in run {
                len = if step < 0 { len.wrapping_sub(*change) } else { len.wrapping_add(*change) };
                *change = len;
            }
            Ok(())
        }
    }
}

/// Values above a base, and then the high bits of the few that are wider.
fn patched_run(input: &mut impl BufRead, width: usize, count: usize, run: &mut Vec<u64>) -> io::Result<()> {
    let [third, fourth] = wire::array(input)?.map(usize::from);
    let (base_width, patch_width, gap_width) = (8 * (third / 32 + 1), WIDTHS[third % 32], fourth / 32 + 1);
    let entry_width = WIDTHS.into_iter().find(|width| *width >= patch_width + gap_width).ok_or_else(wire::malformed)?;
    let mut extras = Vec::new();
    unpack(input, base_width, 1, &mut extras)?;
    unpack(input, width, count, run)?;
    unpack(input, entry_width, fourth % 32, &mut extras)?;
    let mut at = 0;
    for entry in &extras[1..] {
        at += (entry >> patch_width) as usize;
        *run.get_mut(at).ok_or_else(wire::malformed)? |= (entry % (1 << patch_width)).unbounded_shl(width as u32);
    }
    // The base's top bit is a sign, which no length has.
    run.iter_mut().for_each(|len| *len = len.saturating_add(extras[0]));
    if extras[0] >> (base_width - 1) == 0 { Ok(()) } else { Err(wire::malformed()) }
}

/// The highest bit comes first.
fn unpack(input: &mut impl BufRead, width: usize, count: usize, out: &mut Vec<u64>) -> io::Result<()> {
    let (mut bits, mut held) = (0u128, 0);
    for _ in 0..count {
        while held < width {
            (bits, held) = (bits << 8 | u128::from(wire::byte(input)?), held + 8);
        }
        held -= width;
        out.push((bits >> held) as u64 & u64::MAX >> (64 - width));
    }
    Ok(())
}
