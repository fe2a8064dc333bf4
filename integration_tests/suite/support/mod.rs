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
#[cfg(feature = "source")]
pub mod source;
pub mod tokens;

use std::time::{Duration, Instant};

use serde_json::Value;

pub const CONFIG_ERROR: &str = "config_error";
pub const TRANSIENT_ERROR: &str = "transient_error";
pub const SYSTEM_ERROR: &str = "system_error";
pub const MIB: usize = 1 << 20;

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

#[track_caller]
pub fn assert_valid(json_schema: Value, value: &Value) {
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.add_resource("mem:schema", json_schema).unwrap();
    let schema = compiler.compile("mem:schema", &mut schemas).unwrap();
    schemas.validate(value, schema).unwrap_or_else(|error| panic!("{error:#}"));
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
