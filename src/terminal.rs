//! Progress and plain lines on stderr, shown only if it is a terminal: the platform logs each stderr line as an error.

use std::io::{IsTerminal, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use indicatif::{ProgressBar, ProgressStyle};

static PROGRESS: LazyLock<Option<ProgressBar>> = LazyLock::new(|| {
    let style = ProgressStyle::with_template("{spinner} {elapsed_precise} {wide_msg}").ok()?;
    std::io::stderr().is_terminal().then(|| ProgressBar::new_spinner().with_style(style))
});

static TELLS_ALWAYS: AtomicBool = AtomicBool::new(false);

/// For a command that no platform runs. Its plain lines go to stderr even if that is no terminal.
pub fn tell_always() {
    TELLS_ALWAYS.store(true, Relaxed);
}

pub fn tells_always() -> bool {
    TELLS_ALWAYS.load(Relaxed)
}

pub fn is_present() -> bool {
    PROGRESS.is_some()
}

/// Hides the progress line while `write` runs.
pub fn around_progress(write: impl FnOnce()) {
    match &*PROGRESS {
        Some(bar) if bar.position() > 0 && !bar.is_finished() => bar.suspend(write),
        _ => write(),
    }
}

/// Prints a line for a person, if there is one.
pub fn tell(line: &str) {
    if PROGRESS.is_some() || tells_always() {
        around_progress(|| drop(writeln!(std::io::stderr(), "{line}")));
    }
}

pub fn show_progress(line: impl FnOnce() -> String) {
    if let Some(bar) = &*PROGRESS {
        bar.set_message(line());
        bar.inc(1);
    }
}

pub fn end_progress() {
    if let Some(bar) = &*PROGRESS {
        bar.finish_and_clear();
    }
}
