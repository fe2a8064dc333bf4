//! Runs a seeded test over many seeds, and says which ones failed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

/// Checks seeds `0..count`, `at_once` at a time. The environment `variable` may give another count, or a range `5..6`.
pub fn for_each_seed(variable: &str, count: u64, at_once: usize, check: impl Fn(u64) + Sync) {
    let setting = std::env::var(variable).unwrap_or(count.to_string());
    let (first, end) = setting.split_once("..").unwrap_or(("0", &setting));
    let [first, end] = [first, end].map(|number| number.parse::<u64>().expect(variable));
    let (next, failed) = (AtomicU64::new(first), Mutex::new(Vec::new()));
    super::concurrently(0..at_once, |_| {
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Ordering::SeqCst)).take_while(|seed| *seed < end) {
            if catch_unwind(AssertUnwindSafe(|| check(seed))).is_err() {
                eprintln!("repeat that with {variable}={seed}..{}", seed + 1);
                failed.lock().push(seed);
            }
        }
    });
    let failed = failed.into_inner();
    assert!(failed.is_empty(), "{} of {} seeds failed: {failed:?}", failed.len(), end - first);
}

pub fn pick<'a, T>(rng: &mut fastrand::Rng, items: &'a [T]) -> &'a T {
    &items[rng.usize(..items.len())]
}

pub fn one_in(rng: &mut fastrand::Rng, odds: u32) -> bool {
    rng.u32(..odds) == 0
}
