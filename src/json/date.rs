//! Dates as JSON strings in ISO 8601. The calendar library knows fewer years than files and sources hold.

/// The opening quote and the date. A year outside 0 to 9999 has a sign.
#[inline(always)]
pub fn open_date(out: &mut Vec<u8>, days: i64) {
    let (year, month, day) = civil(days);
    if (0..10_000).contains(&year) {
        let ([y0, y1], [y2, y3]) = (two_digits(year as u32 / 100), two_digits(year as u32 % 100));
        out.extend_from_slice(&[b'"', y0, y1, y2, y3]);
    } else {
        out.extend_from_slice(format!("\"{year:+05}").as_bytes());
    }
    let ([m0, m1], [d0, d1]) = (two_digits(month), two_digits(day));
    out.extend_from_slice(&[b'-', m0, m1, b'-', d0, d1]);
}

/// The Gregorian year, month and day. Years are counted from March, which puts a leap day last.
#[inline(always)]
fn civil(days: i64) -> (i64, u32, u32) {
    const FOUR_CENTURIES: i64 = 146_097;
    const FOUR_YEARS: u32 = 1_461;
    const MARCH_OF_YEAR_0: i64 = -719_468;
    // This only prevents overflow: the bound is over three quadrillion years.
    let quarters = 4 * (days.clamp(-1 << 60, 1 << 60) - MARCH_OF_YEAR_0) + 3;
    let (century, in_century) = (quarters.div_euclid(FOUR_CENTURIES), quarters.rem_euclid(FOUR_CENTURIES) as u32 | 3);
    let (year, day_of_year) = (100 * century + i64::from(in_century / FOUR_YEARS), in_century % FOUR_YEARS / 4);
    // Any five months from March on have 153 days.
    let (month, day) = ((5 * day_of_year + 2) / 153, (5 * day_of_year + 2) % 153 / 5 + 1);
    if month < 10 { (year, month + 3, day) } else { (year + 1, month - 9, day) }
}

/// For a number under 100.
#[inline(always)]
pub fn two_digits(number: u32) -> [u8; 2] {
    const PAIRS: [[u8; 2]; 128] = {
        let (mut pairs, mut number) = ([[0; 2]; 128], 0);
        while number < 100 {
            pairs[number as usize] = [b'0' + number / 10, b'0' + number % 10];
            number += 1;
        }
        pairs
    };
    PAIRS[number as usize % PAIRS.len()]
}

#[cfg(test)]
mod tests {
    use chrono::{Datelike, NaiveDate};

    #[test]
    fn dates_agree_with_the_calendar_library() {
        let mut rng = fastrand::Rng::with_seed(1);
        for days in (-150_000..150_000).chain((0..50_000).map(|_| rng.i32(-90_000_000..90_000_000))) {
            let date = NaiveDate::from_epoch_days(days).unwrap();
            assert_eq!(super::civil(days.into()), (date.year().into(), date.month(), date.day()));
        }
    }
}
