//! The log file, and what a person sees of it.

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::path::Path;
use std::sync::Once;

use chrono::{SecondsFormat, Utc};

use crate::error::{Error, Result};
use crate::terminal;

pub struct Log {
    pub file: File,
    write_warning: Once,
}

impl Log {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::options().append(true).create(true).open(path).map_err(|error| {
            Error::config(format!(
                "Cannot append to `logFile` {}: {error}. Check that its folder exists and is writable.",
                path.display()
            ))
        })?;
        Ok(Self { file, write_warning: Once::new() })
    }

    pub fn info(&self, message: &str) {
        self.record("INFO", message);
    }

    /// Also tells a person at a terminal.
    pub fn announce(&self, message: &str) {
        self.info(message);
        terminal::tell(&printable(message));
    }

    pub fn warn(&self, message: &str) {
        self.record("WARN", message);
        print_to_stderr("warning", message);
    }

    pub fn error(&self, message: &str) {
        self.record("ERROR", message);
        print_to_stderr("error", message);
    }

    /// A full disk is no reason to stop, since moving files is what frees it.
    pub fn record(&self, level: &str, message: &str) {
        let line =
            format!("{} {level} {}\n", Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true), printable(message));
        if let Err(error) = (&self.file).write_all(line.as_bytes()) {
            self.write_warning
                .call_once(|| print_to_stderr("warning", &format!("Lines are missing from `logFile`: {error}.")));
        }
    }
}

pub fn report_error(error: &Error) {
    print_to_stderr("error", &error.message);
}

fn print_to_stderr(label: &str, message: &str) {
    let line = format!("{label}: {}", printable(message));
    if std::io::stderr().is_terminal() {
        terminal::tell(&line);
    } else {
        let _ = writeln!(std::io::stderr(), "{line}");
    }
}

/// A file's name must not start a line or steer a terminal.
fn printable(message: &str) -> String {
    message.replace(char::is_control, "\u{fffd}")
}
