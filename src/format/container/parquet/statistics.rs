//! The least and greatest value of a page or column chunk, which let readers skip it.
//!
//! The rules are those of `ColumnOrder` in <https://github.com/apache/parquet-format/blob/master/src/main/thrift/parquet.thrift>.

use super::schema::Physical;
use super::values::split_strings;
use crate::bytes::window;

/// Longer strings would swell the footer, so their bounds are cut.
const MAX_BOUND: usize = 64;

#[derive(Clone, Default)]
pub enum Bounds {
    #[default]
    NoValues,
    /// There are values, but they were not compared.
    Unknown,
    /// Doubles are held as integers that sort in IEEE 754's total order.
    Numeric(i128, i128),
    /// Each is cut one byte past the limit, which shows that it was cut.
    Text(Box<[u8]>, Box<[u8]>),
}

/// A bound as the footer spells it.
pub struct Bound {
    bytes: [u8; MAX_BOUND + 4],
    len: usize,
    /// Whether some value equals it.
    pub is_exact: bool,
}

/// Turns a double's bits into an integer that sorts as the double does, and back.
fn total_order(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

impl Bounds {
    pub fn of(physical: Physical, plain: &[u8]) -> Self {
        let longs = plain.as_chunks().0.iter().map(|bytes| i64::from_le_bytes(*bytes));
        match physical {
            _ if plain.is_empty() => Self::NoValues,
            Physical::Boolean => Self::numeric(plain.iter().copied()),
            Physical::Int32 => Self::numeric(plain.as_chunks().0.iter().map(|bytes| i32::from_le_bytes(*bytes))),
            Physical::Int64 => Self::numeric(longs),
            Physical::Double => Self::numeric(longs.map(total_order)),
            Physical::Int128 => Self::numeric(plain.as_chunks().0.iter().map(|bytes| i128::from_be_bytes(*bytes))),
            Physical::Text => Self::text(plain),
        }
    }

    fn numeric<T: Copy + Ord + Into<i128>>(mut values: impl Iterator<Item = T>) -> Self {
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
        let cut = |text: &[u8]| text[..text.len().min(MAX_BOUND + 1)].into();
        Self::Text(cut(least.1), cut(greatest.1))
    }

    pub fn merge(self, other: Self) -> Self {
        match (self, other) {
            (Self::Numeric(a, b), Self::Numeric(c, d)) => Self::Numeric(a.min(c), b.max(d)),
            (Self::Text(a, b), Self::Text(c, d)) => Self::Text(a.min(c), b.max(d)),
            (Self::NoValues, only) | (only, Self::NoValues) => only,
            _ => Self::Unknown,
        }
    }

    /// The least and the greatest, if readers can rely on them.
    pub fn encode(&self, physical: Physical) -> Option<[Bound; 2]> {
        let (least, greatest) = match self {
            Self::NoValues | Self::Unknown => return None,
            Self::Numeric(least, greatest) => (*least, *greatest),
            Self::Text(least, greatest) => {
                let upper = match greatest.len() {
                    ..=MAX_BOUND => Bound::new(greatest, true),
                    _ => Bound::new(successor(cut(greatest))?.as_bytes(), false),
                };
                return Some([Bound::new(cut(least).as_bytes(), least.len() <= MAX_BOUND), upper]);
            }
        };
        let integers = |width: usize| [least, greatest].map(|bound| Bound::new(&bound.to_le_bytes()[..width], true));
        match physical {
            Physical::Boolean | Physical::Int32 | Physical::Int64 => physical.width().map(integers),
            Physical::Int128 => Some([least, greatest].map(|bound| Bound::new(&bound.to_be_bytes(), true))),
            Physical::Double => {
                let double = |ordered: i128, zero: f64| match f64::from_bits(total_order(ordered as i64) as u64) {
                    // Readers disagree on where NaN sorts, so values that include one get no bounds.
                    bound if bound.is_nan() => None,
                    // The format asks for bounds that take in both zeros.
                    bound => Some(Bound::new(&if bound == 0.0 { zero } else { bound }.to_le_bytes(), true)),
                };
                Some([double(least, -0.0)?, double(greatest, 0.0)?])
            }
            Physical::Text => None,
        }
    }
}

impl Bound {
    fn new(bytes: &[u8], is_exact: bool) -> Self {
        Self { bytes: window(bytes, 0), len: bytes.len(), is_exact }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// The whole characters within the limit.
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
                Bounds::of(Physical::Text, &plain)
            };
            let bounds = page(&values[..2]).merge(page(&values[2..])).encode(Physical::Text).unwrap();
            let [least, greatest] = bounds.each_ref().map(|bound| str::from_utf8(bound.bytes()).unwrap());
            assert!(values.iter().all(|value| (least..=greatest).contains(&value.as_str())), "{values:?}");
            assert_eq!(bounds[1].is_exact, values.iter().any(|value| value == greatest));
        }
    }
}
