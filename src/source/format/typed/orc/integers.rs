//! ORC's run-length encodings of unsigned integers, whose decoders the library keeps private.
//!
//! They hold the lengths that `decode.rs` checks, and the nanoseconds and dictionary indexes that `patches.rs` needs.

use std::io::{self, BufRead, BufReader};

use orc_rust::compression::Decompressor;

use crate::source::format::typed::wire;

/// The bit widths that version 2 can name.
const WIDTHS: [usize; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28, 30, 32, 40, 48, 56,
    64,
];

pub struct Integers {
    input: BufReader<Decompressor>,
    is_version_2: bool,
    /// The current run, and how much of it has been read.
    run: Vec<u64>,
    at: usize,
}

#[derive(Default)]
pub struct Summary {
    pub count: u64,
    pub sum: u64,
    pub greatest: u64,
}

impl Integers {
    pub fn new(stream: Decompressor, is_version_2: bool) -> Self {
        Self { input: BufReader::new(stream), is_version_2, run: Vec::new(), at: 0 }
    }

    #[inline]
    pub fn next(&mut self) -> io::Result<Option<u64>> {
        if self.at == self.run.len() && !self.next_run()? {
            return Ok(None);
        }
        self.at += 1;
        Ok(Some(self.run[self.at - 1]))
    }

    pub fn summary(mut self) -> io::Result<Summary> {
        let mut summary = Summary::default();
        while self.next_run()? {
            summary.count += self.run.len() as u64;
            summary.sum = self.run.iter().fold(summary.sum, |sum, number| sum.saturating_add(*number));
            summary.greatest = self.run.iter().fold(summary.greatest, |greatest, number| greatest.max(*number));
        }
        Ok(summary)
    }

    fn next_run(&mut self) -> io::Result<bool> {
        self.run.clear();
        self.at = 0;
        match self.input.fill_buf()? {
            [] => Ok(false),
            _ if self.is_version_2 => run_v2(&mut self.input, &mut self.run).map(|()| true),
            _ => run_v1(&mut self.input, &mut self.run).map(|()| true),
        }
    }
}

fn run_v1(input: &mut impl BufRead, run: &mut Vec<u64>) -> io::Result<()> {
    let header = wire::byte(input)? as i8;
    if header < 0 {
        return (header..0).try_for_each(|_| wire::unsigned(input).map(|number| run.push(number)));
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
            let (mut number, step) = (wire::unsigned(input)?, wire::signed(input)?);
            run.extend([0, step.unsigned_abs()]);
            if width_code > 0 {
                unpack(input, WIDTHS[width_code], count.saturating_sub(2), run)?;
            }
            run.resize(count, step.unsigned_abs());
            for change in run {
                number = if step < 0 { number.wrapping_sub(*change) } else { number.wrapping_add(*change) };
                *change = number;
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
    // The base's top bit is its sign.
    let magnitude = extras[0] % (1 << (base_width - 1));
    let base = if magnitude == extras[0] { magnitude } else { magnitude.wrapping_neg() };
    run.iter_mut().for_each(|number| *number = number.wrapping_add(base));
    Ok(())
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
