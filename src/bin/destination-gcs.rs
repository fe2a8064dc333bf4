use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use gcs_connector::protocol::output;
use gcs_connector::{destination, runtime, sync};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  Test the credential and the bucket:
    destination-gcs check --config config.json

  Run a source, store what is new since the last run, and keep its state in the bucket:
    destination-gcs sync --config config.json --source-config source.json -- source-faker

  Store what a source reads, and keep no state:
    source-faker read --config source.json --catalog catalog.json |
      destination-gcs write --config config.json --catalog catalog.json

  Try it with no bucket:
    destination-gcs write --config config.json --catalog catalog.json --local-dir out < messages.jsonl";

/// Airbyte destination that writes Avro, CSV, JSONL or Parquet objects to Google Cloud Storage
#[derive(Parser)]
#[command(name = "destination-gcs", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print the config's fields as an Airbyte SPEC message
    #[command(long_flag = "spec")]
    Spec,
    /// Store, list and delete a small object, to show that `write` will work
    #[command(long_flag = "check")]
    Check(Target),
    /// Store the records of the Airbyte messages on stdin, and echo each state once it is safe
    #[command(long_flag = "write", after_help = EXAMPLES)]
    Write {
        #[command(flatten)]
        target: Target,
        /// The configured catalog: the streams, their schemas and sync modes
        #[arg(long, value_name = "FILE")]
        catalog: PathBuf,
    },
    /// Run an Airbyte source, store its rows, and keep its state in the bucket for the next run
    #[command(after_help = EXAMPLES)]
    Sync {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        options: sync::Options,
    },
}

#[derive(Args)]
struct Target {
    /// The config: bucket, credential and format
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Store objects as files under this folder, with no network and no credential
    #[arg(long, value_name = "DIR")]
    local_dir: Option<PathBuf>,
}

fn main() -> ExitCode {
    let Cli { command } = Cli::parse();
    runtime::run(output::report_error, async {
        match command {
            Command::Spec => output::report_spec(include_str!("../../spec.json")).map(|()| ExitCode::SUCCESS),
            Command::Check(Target { config, local_dir }) => {
                output::report_connection(destination::check(&config, local_dir).await);
                Ok(ExitCode::SUCCESS)
            }
            Command::Write { target, catalog } => destination::write(&target.config, &catalog, target.local_dir).await,
            Command::Sync { target, options } => sync::sync(&target.config, target.local_dir, options).await,
        }
    })
}
