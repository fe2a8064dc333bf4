use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use gcs_connector::protocol::output;
use gcs_connector::{runtime, source};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  See what a config matches and how it is read:
    source-gcs preview --config source.json

  Convert the files of one bucket into objects of another:
    source-gcs read --config source.json --catalog catalog.json |
      destination-gcs write --config config.json --catalog catalog.json

  Try it on a folder, with no bucket:
    source-gcs preview --config source.json --local-dir files";

/// Airbyte source that reads CSV, JSON, Parquet, Avro, ORC, Excel, XML and documents from Google Cloud Storage
#[derive(Parser)]
#[command(name = "source-gcs", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print the config's fields as an Airbyte SPEC message
    #[command(long_flag = "spec")]
    Spec,
    /// List each stream's files and parse one record, to show that `read` will work
    #[command(long_flag = "check")]
    Check(Origin),
    /// Print the streams and their schemas as an Airbyte CATALOG message
    #[command(long_flag = "discover")]
    Discover(Origin),
    /// Print the records of the files that the state does not cover, as Airbyte messages
    #[command(long_flag = "read", after_help = EXAMPLES)]
    Read {
        #[command(flatten)]
        origin: Origin,
        /// The configured catalog: which streams and columns to read
        #[arg(long, value_name = "FILE")]
        catalog: PathBuf,
        /// The states that the last sync ended with, as a JSON list
        #[arg(long, value_name = "FILE")]
        state: Option<PathBuf>,
        /// Scan again every `scan_interval_seconds`, until SIGTERM or SIGINT
        #[arg(long)]
        follow: bool,
    },
    /// Show the matched files, the schema and the first rows as tables
    Preview {
        #[command(flatten)]
        origin: Origin,
        /// Show only this stream
        #[arg(long, value_name = "NAME")]
        stream: Option<String>,
    },
}

#[derive(Args)]
struct Origin {
    /// The config: bucket, credentials and streams
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Read the files under this folder in place of the bucket, with no network and no credential
    #[arg(long, value_name = "DIR")]
    local_dir: Option<PathBuf>,
}

impl From<Origin> for source::Target {
    fn from(Origin { config, local_dir }: Origin) -> Self {
        Self { config, local_dir }
    }
}

fn main() -> ExitCode {
    let Cli { command } = Cli::parse();
    let report =
        if matches!(command, Command::Preview { .. }) { output::report_in_words } else { output::report_error };
    runtime::run(report, async {
        match command {
            Command::Spec => output::report_spec(include_str!("../../source/spec.json"))?,
            Command::Check(origin) => output::report_connection(source::check(origin.into()).await),
            Command::Discover(origin) => source::discover(origin.into()).await?,
            Command::Preview { origin, stream } => source::preview(origin.into(), stream).await?,
            Command::Read { origin, catalog, state, follow } => {
                return source::read(origin.into(), catalog, state, follow).await;
            }
        }
        Ok(ExitCode::SUCCESS)
    })
}
