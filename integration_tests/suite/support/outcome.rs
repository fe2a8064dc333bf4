//! What a program printed and how it ended, read as Airbyte protocol messages.

use serde_json::Value;

use super::gcs::SECRET;

#[derive(Debug)]
#[must_use]
pub struct Outcome {
    /// `None` after death by a signal.
    pub code: Option<i32>,
    pub stdout: Vec<String>,
    pub stderr: String,
}

/// The bodies of the messages of one type. Every line has to be a message.
pub fn bodies(lines: &[String], kind: &str, body: &str) -> Vec<Value> {
    let parse = |line: &String| serde_json::from_str::<Value>(line).unwrap_or_else(|_| panic!("not a message: {line}"));
    lines.iter().map(parse).filter(|message| message["type"] == kind).map(|mut message| message[body].take()).collect()
}

pub fn states_in(lines: &[String]) -> Vec<Value> {
    bodies(lines, "STATE", "state")
}

/// The cursor that `messages` put in a state of any type.
pub fn cursor_of(state: &Value) -> u64 {
    let places = ["/stream/stream_state/cursor", "/global/shared_state/cursor", "/data/cursor"];
    places.iter().find_map(|place| state.pointer(place)?.as_u64()).unwrap_or_else(|| panic!("no cursor in {state}"))
}

impl Outcome {
    pub fn messages(&self, kind: &str, body: &str) -> Vec<Value> {
        bodies(&self.stdout, kind, body)
    }

    pub fn states(&self) -> Vec<Value> {
        states_in(&self.stdout)
    }

    pub fn cursors(&self) -> Vec<u64> {
        self.states().iter().map(cursor_of).collect()
    }

    pub fn warnings(&self) -> Vec<String> {
        let logs = self.messages("LOG", "log");
        logs.iter()
            .filter(|log| log["level"] == "WARN")
            .map(|log| log["message"].as_str().unwrap().to_owned())
            .collect()
    }

    /// Asserts that exactly one warning holds `word`, and gives it.
    #[track_caller]
    pub fn warning_about(&self, word: &str) -> String {
        let mut found: Vec<_> = self.warnings().into_iter().filter(|warning| warning.contains(word)).collect();
        assert_eq!(found.len(), 1, "wanted one warning about {word:?} in {:#?}", self.warnings());
        found.remove(0)
    }

    pub fn printed(&self, text: &str) -> bool {
        self.stdout.iter().any(|line| line.contains(text)) || self.stderr.contains(text)
    }

    fn errors(&self) -> Vec<Value> {
        self.messages("TRACE", "trace").into_iter().filter(|trace| trace["type"] == "ERROR").collect()
    }

    #[track_caller]
    fn assert_clean_exit(&self, code: i32) {
        let last_lines = &self.stdout[self.stdout.len().saturating_sub(4)..];
        assert_eq!((self.code, self.stderr.as_str()), (Some(code), ""), "{last_lines:#?}");
        assert!(!self.printed(SECRET), "the secret was printed");
    }

    #[track_caller]
    pub fn succeeded(&self) -> &Self {
        self.assert_clean_exit(0);
        assert_eq!(self.errors(), [] as [Value; 0]);
        self
    }

    /// Asserts that the run ended with one error of this type, and gives its message.
    #[track_caller]
    pub fn failed(&self, failure_type: &str) -> String {
        self.assert_clean_exit(1);
        let [trace] = &self.errors()[..] else { panic!("wanted one error in {:#?}", self.stdout) };
        assert!(self.stdout.last().unwrap().contains("\"TRACE\""), "the error is not last: {:#?}", self.stdout);
        assert!(trace["emitted_at"].is_number(), "the platform drops a trace with no time: {trace}");
        assert_eq!(trace["error"]["failure_type"], failure_type, "{trace}");
        let message = trace["error"]["message"].as_str().unwrap();
        assert!(!message.contains("S3 "), "{message}");
        message.to_owned()
    }

    #[track_caller]
    fn connection_status(&self, expected: &str) -> Value {
        self.assert_clean_exit(0);
        let mut statuses = self.messages("CONNECTION_STATUS", "connectionStatus");
        assert_eq!(statuses.iter().map(|status| &status["status"]).collect::<Vec<_>>(), [expected], "{statuses:?}");
        statuses.remove(0)
    }

    #[track_caller]
    pub fn connected(&self) {
        self.connection_status("SUCCEEDED");
    }

    /// Asserts that a check failed, and gives its message.
    #[track_caller]
    pub fn not_connected(&self) -> String {
        self.connection_status("FAILED")["message"].as_str().unwrap().to_owned()
    }
}
