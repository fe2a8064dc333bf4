//! Runs the source's commands, and answers the messages that are meant for its platform.
//!
//! <https://docs.airbyte.com/understanding-airbyte/airbyte-protocol>

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tempfile::TempDir;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::options::Options;
use super::process::{Exit, Process};
use super::source_config::SourceConfig;
use crate::error::{Error, Result};
use crate::memory::MIB;
use crate::protocol::state::source_error;
use crate::terminal::tell;

/// A catalog is one line, and so is held whole.
const MAX_LINE: u64 = 256 * MIB as u64;

pub struct Source {
    command: Vec<String>,
    /// Holds the files that the source is given.
    folder: TempDir,
    pub config: SourceConfig,
    max_silence: Duration,
    stop: CancellationToken,
}

/// What a source printed, apart from records, states and logs.
#[derive(Default)]
pub struct Findings {
    catalog: Option<Box<RawValue>>,
    first_error: Option<Error>,
    pub logged_error: bool,
    /// How many lines were no Airbyte messages.
    stray_lines: u64,
}

#[derive(Deserialize)]
struct Message {
    #[serde(rename = "type")]
    _kind: String,
    catalog: Option<Box<RawValue>>,
    control: Option<Control>,
    #[serde(default)]
    log: Value,
    #[serde(default)]
    trace: Value,
}

#[derive(Deserialize)]
struct Control {
    #[serde(rename = "connectorConfig")]
    update: Option<ConfigUpdate>,
}

#[derive(Deserialize)]
struct ConfigUpdate {
    config: Box<RawValue>,
}

impl Source {
    pub fn new(options: &Options, stop: &CancellationToken) -> Result<Arc<Self>> {
        let config = SourceConfig::read(&options.source_config)?;
        let folder = tempfile::Builder::new().prefix("gcs-sync-").permissions(Permissions::from_mode(0o700)).tempdir();
        Ok(Arc::new(Self {
            command: options.source.clone(),
            folder: folder.map_err(no_temporary_file)?,
            config,
            max_silence: Duration::from_secs(options.source_timeout),
            stop: stop.clone(),
        }))
    }

    /// Returns the source's catalog.
    pub async fn discover(self: &Arc<Self>) -> Result<Box<RawValue>> {
        let process = self.start("discover", &[])?;
        let (exit, Findings { catalog, first_error, stray_lines, .. }) = self.read_to_end(&process).await?;
        let failure = first_error.filter(|_| exit != Exit::Stopped).or_else(|| exit.check().err());
        match (failure, catalog) {
            (None, Some(catalog)) => Ok(catalog),
            (Some(Error { failure, message }), _) => Err(Error {
                failure,
                message: format!(
                    "The source could not discover its streams: {}.",
                    message.trim_end().trim_end_matches('.')
                ),
            }),
            (None, None) => Err(Error::config(format!(
                "The source's `discover` printed no CATALOG message, and {stray_lines} line(s) that are no Airbyte \
                 messages. Check that the words after `--` start an Airbyte source, and leave out its own arguments."
            ))),
        }
    }

    pub fn read(&self, catalog: &str, state: Option<&str>) -> Result<Process> {
        self.start("read", &[("catalog", Some(catalog)), ("state", state)])
    }

    /// `files` are the names of options, with the content of the file that each is given.
    fn start(&self, subcommand: &str, files: &[(&str, Option<&str>)]) -> Result<Process> {
        let folder = self.folder.path().to_string_lossy();
        let mut words = self.command.iter().map(|word| word.replace("{dir}", &folder));
        let program = words.next().unwrap_or_default();
        let mut command = Command::new(&program);
        command.args(words).arg(subcommand);
        for (name, content) in [("config", Some(&*self.config.text()))].iter().chain(files) {
            let Some(content) = content else { continue };
            let path = self.folder.path().join(format!("{name}.json"));
            fs::write(&path, content).map_err(no_temporary_file)?;
            command.arg(format!("--{name}")).arg(path);
        }
        Process::start(command, self.max_silence, &self.stop).map_err(|error| {
            Error::config(format!(
                "Cannot start the source `{program}`: {error}. Install it, or give its full path, since cron has a short \
                 PATH. Give its arguments as separate words."
            ))
        })
    }

    /// Reads what the process has yet to print, and waits until it has ended.
    pub async fn read_to_end(self: &Arc<Self>, process: &Process) -> Result<(Exit, Findings)> {
        let (source, stdout, activity) = (self.clone(), process.stdout.clone(), process.activity.clone());
        let reading = spawn_blocking(move || {
            let (mut stdout, mut line, mut findings) =
                (BufReader::new(File::from(stdout.try_clone()?)), Vec::new(), Findings::default());
            while stdout.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? > 0 {
                activity.note();
                source.handle(&line, &mut findings);
                line.clear();
            }
            Ok::<_, io::Error>(findings)
        });
        let exit = process.exit().await;
        let findings = if process.abandoned().is_some() { Ok(Findings::default()) } else { reading.await? };
        Ok((exit, findings.map_err(|error| Error::system(format!("Cannot read the source's output: {error}.")))?))
    }

    /// Shows a warning or an error, or saves an updated config.
    pub fn handle(&self, line: &[u8], findings: &mut Findings) {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        let Ok(Message { catalog, control, log, trace, .. }) = serde_json::from_slice(line) else {
            findings.stray_lines += u64::from(!line.is_empty());
            return;
        };
        match (log["level"].as_str(), log["message"].as_str()) {
            (Some("WARN"), Some(message)) => tell(&format!("source warning: {}", message.trim_end())),
            (Some("ERROR" | "FATAL"), Some(message)) => {
                findings.logged_error = true;
                tell(&format!("source error: {}", message.trim_end()));
            }
            _ => {}
        }
        if trace["type"] == "ERROR" {
            let error = source_error(&trace["error"]);
            tell(&format!("source error: {error}"));
            findings.first_error.get_or_insert(error);
        }
        if let Some(update) = control.and_then(|control| control.update) {
            self.config.update(&update.config);
        }
        findings.catalog = catalog.or(findings.catalog.take());
    }
}

fn no_temporary_file(error: io::Error) -> Error {
    Error::system(format!("Cannot write the source's temporary files: {error}. Set TMPDIR to a folder with room."))
}
