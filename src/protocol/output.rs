//! Protocol messages on stdout. Logs and errors are also shown on the terminal, if there is one.

use std::io::{IsTerminal, Write};

use serde_json::{Value, json};

pub use super::stdout::{ensure_open, write_lines as send_lines};
use crate::error::{Error, Result};
use crate::terminal::{self, tell};

const MAX_LISTED: usize = 50;

pub fn send(message: &Value) {
    send_lines(format!("{message}\n").as_bytes());
}

/// For what is also told in words: a person who sees both streams needs it only once.
fn send_unless_told(message: &Value) {
    let is_told = terminal::tells_always() || (terminal::is_present() && std::io::stdout().is_terminal());
    if !is_told {
        send(message);
    }
}

pub fn info(message: &str) {
    log("INFO", "", message);
}

pub fn warn(message: &str) {
    log("WARN", "warning: ", message);
}

fn log(level: &str, label: &str, message: &str) {
    send_unless_told(&json!({"type": "LOG", "log": {"level": level, "message": message}}));
    tell(&format!("{label}{message}"));
}

pub fn report_error(error: &Error) {
    send_unless_told(&trace("ERROR", "error", error_body(error)));
    tell(&format!("error: {error}"));
}

/// For a stream that fails while others go on.
pub fn report_stream_error(stream: &str, error: &Error) {
    let mut body = error_body(error);
    body["stream_descriptor"] = json!({"name": stream});
    send_unless_told(&trace("ERROR", "error", body));
    tell(&format!("error in stream `{stream}`: {error}"));
}

/// For a command whose output is for a person.
pub fn report_in_words(error: &Error) {
    drop(writeln!(std::io::stderr(), "error: {error}"));
}

fn error_body(error: &Error) -> Value {
    json!({"message": error.message, "failure_type": error.failure})
}

pub fn trace(kind: &str, field: &str, body: Value) -> Value {
    json!({"type": "TRACE", "trace": {"type": kind, "emitted_at": chrono::Utc::now().timestamp_millis(), field: body}})
}

/// Answers `check`.
pub fn report_connection(result: Result<()>) {
    let status = match result {
        Ok(()) => {
            tell("The connection works.");
            json!({"status": "SUCCEEDED"})
        }
        Err(error) => {
            report_error(&Error::config(&error.message));
            json!({"status": "FAILED", "message": error.message})
        }
    };
    send_unless_told(&json!({"type": "CONNECTION_STATUS", "connectionStatus": status}));
}

/// Answers `spec` with the text of a spec file.
pub fn report_spec(spec: &str) -> Result<()> {
    let spec: Value =
        serde_json::from_str(spec).map_err(|error| Error::system(format!("The spec is broken: {error}.")))?;
    send(&json!({"type": "SPEC", "spec": spec}));
    Ok(())
}

pub fn list(names: &[String]) -> String {
    match names.split_at_checked(MAX_LISTED) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
