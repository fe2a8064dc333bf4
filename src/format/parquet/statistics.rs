//! The least and greatest value of a column chunk, which let readers skip row groups.

use parquet::basic::Type as Physical;
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::dictionary::split_strings;
use crate::bytes::window;

/// Longer strings would swell the footer, so their bounds are cut.
const MAX_BOUND: usize = 64;

#[derive(Default)]
pub enum Bounds {
    #[default]
    NoValues,
    /// Doubles are held as integers that sort in IEEE 754's total order.
    Numeric(i64, i64),
    /// Each is cut one byte past the limit, which shows that it was cut.
    Text(Vec<u8>, Vec<u8>),
}

/// Its own inverse.
fn total_order(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

impl Bounds {
    pub fn of(physical: Physical, plain: &[u8]) -> Self {
        let longs = plain.as_chunks().0.iter().map(|bytes| i64::from_le_bytes(*bytes));
        match physical {
            _ if plain.is_empty() => Self::NoValues,
            Physical::BOOLEAN => Self::numeric(plain.iter().copied()),
            Physical::INT32 => Self::numeric(plain.as_chunks().0.iter().map(|bytes| i32::from_le_bytes(*bytes))),
            Physical::INT64 => Self::numeric(longs),
            Physical::DOUBLE => Self::numeric(longs.map(total_order)),
            _ => Self::text(plain),
        }
    }

    fn numeric<T: Copy + Ord + Into<i64>>(mut values: impl Iterator<Item = T>) -> Self {
        let Some(first) = values.next() else { return Self::NoValues };
        let (least, greatest) =
            values.fold((first, first), |(least, greatest), value| (least.min(value), greatest.max(value)));
        Self::Numeric(least.into(), greatest.into())
    }

    fn text(plain: &[u8]) -> Self {
        // The first eight bytes as a number settle nearly every comparison.
        let mut values = split_strings(plain).map(|(onwards, len)| {
            let past_end = u64::MAX.checked_shr(8 * (len - 4).min(8) as u32).unwrap_or(0);
            (u64::from_be_bytes(window(onwards, 4)) & !past_end, &onwards[4..len])
        });
        let Some(first) = values.next() else { return Self::NoValues };
        let (mut least, mut greatest) = (first, first);
        for value in values {
            if value.0 >= greatest.0 && value > greatest {
                greatest = value;
            } else if value.0 <= least.0 && value < least {
                least = value;
            }
        }
        let cut = |text: &[u8]| text[..text.len().min(MAX_BOUND + 1)].to_vec();
        Self::Text(cut(least.1), cut(greatest.1))
    }

    pub fn merge(self, other: Self) -> Self {
        match (self, other) {
            (Self::Numeric(a, b), Self::Numeric(c, d)) => Self::Numeric(a.min(c), b.max(d)),
            (Self::Text(a, b), Self::Text(c, d)) => Self::Text(a.min(c), b.max(d)),
            (Self::NoValues, only) | (only, _) => only,
        }
    }

    pub fn into_statistics(self, physical: Physical, nulls: u64) -> Statistics {
        fn statistics<T>(bounds: Option<(T, T)>, nulls: u64) -> ValueStatistics<T> {
            let (least, greatest) = bounds.unzip();
            ValueStatistics::new(least, greatest, None, Some(nulls), false)
        }
        let numeric = if let Self::Numeric(least, greatest) = self { Some((least, greatest)) } else { None };
        match (physical, self) {
            (Physical::BOOLEAN, _) => Statistics::Boolean(statistics(numeric.map(|(a, b)| (a != 0, b != 0)), nulls)),
            (Physical::INT32, _) => Statistics::Int32(statistics(numeric.map(|(a, b)| (a as i32, b as i32)), nulls)),
            (Physical::INT64, _) => Statistics::Int64(statistics(numeric, nulls)),
            (Physical::DOUBLE, _) => {
                let double = |ordered| f64::from_bits(total_order(ordered) as u64);
                // Readers disagree on where NaN sorts, so a chunk that holds one gets no bounds.
                let bounds = numeric.map(|(a, b)| (double(a), double(b))).filter(|(a, b)| !a.is_nan() && !b.is_nan());
                // The format asks for bounds that take in both zeros.
                let widen = |bound: f64, zero| if bound == 0.0 { zero } else { bound };
                Statistics::Double(statistics(bounds.map(|(a, b)| (widen(a, -0.0), widen(b, 0.0))), nulls))
            }
            (_, Self::Text(least, greatest)) => {
                let exact = (least.len() <= MAX_BOUND, greatest.len() <= MAX_BOUND);
                let greatest = if exact.1 { Some(greatest) } else { successor(cut(&greatest)).map(Vec::from) };
                let bounds = greatest.map(|greatest| (ByteArray::from(cut(&least)), ByteArray::from(greatest)));
                Statistics::ByteArray(statistics(bounds, nulls).with_min_is_exact(exact.0).with_max_is_exact(exact.1))
            }
            _ => Statistics::ByteArray(statistics(None, nulls)),
        }
    }
}

fn cut(text: &[u8]) -> &str {
    text[..text.len().min(MAX_BOUND)].utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

/// A string above all that start with `prefix`.
fn successor(prefix: &str) -> Option<String> {
    prefix
        .char_indices()
        .rev()
        .find_map(|(at, last)| Some(format!("{}{}", &prefix[..at], char::from_u32(u32::from(last) + 1)?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_bounds_enclose_every_value() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2_000 {
            let stem = "é".repeat(rng.usize(..40));
            let text = |rng: &mut fastrand::Rng| {
                (0..rng.u8(..6)).map(|_| rng.choice(['\0', 'a', '東', char::MAX]).unwrap()).collect::<String>()
            };
            let values: Vec<_> = (0..6).map(|_| stem.clone() + &text(&mut rng)).collect();
            let page = |values: &[String]| {
                let plain: Vec<u8> =
                    values.iter().flat_map(|v| (v.len() as u32).to_le_bytes().into_iter().chain(v.bytes())).collect();
                Bounds::of(Physical::BYTE_ARRAY, &plain)
            };
            let statistics = page(&values[..2]).merge(page(&values[2..])).into_statistics(Physical::BYTE_ARRAY, 0);
            let [least, greatest] = [statistics.min_bytes_opt(), statistics.max_bytes_opt()]
                .map(|bound| str::from_utf8(bound.unwrap()).unwrap());
            assert!(values.iter().all(|value| (least..=greatest).contains(&value.as_str())), "{values:?}");
            assert_eq!(statistics.max_is_exact(), values.iter().any(|value| value == greatest));
        }
    }
}
