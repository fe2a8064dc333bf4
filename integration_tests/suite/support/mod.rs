//! What the tests stand on: a loopback bucket, a process runner, message builders and independent file readers.

#[macro_use]
pub mod messages;

pub mod destination;
pub mod formats;
pub mod gcs;
pub mod loopback;
pub mod outcome;
pub mod process;
pub mod read;
pub mod seeds;
pub mod sockets;
pub mod tokens;

use std::time::{Duration, Instant};

/// Only a hang reaches this: it is no measure of speed.
const PATIENCE: Duration = Duration::from_secs(100);

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(3));
    }
}

/// Gives a program the time to do something that it must not do.
pub fn linger() {
    std::thread::sleep(Duration::from_millis(300));
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is missing from {text:?}");
    }
}

/// Checks the cases side by side, for tests that mostly wait.
pub fn concurrently<T: Send>(cases: impl IntoIterator<Item = T>, check: impl Fn(T) + Sync) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    std::thread::scope(|scope| {
        for (index, case) in cases.into_iter().enumerate() {
            let thread = std::thread::Builder::new().name(format!("{test}, case {index}"));
            thread.spawn_scoped(scope, || check(case)).unwrap();
        }
    });
}

/// Text that no codec shrinks by more than a quarter.
pub fn noise(seed: u64, length: usize) -> String {
    use base64::Engine;
    let mut bytes = vec![0; length / 4 * 3];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    base64::prelude::BASE64_STANDARD.encode(bytes)
}
