//! The command line that both destinations share.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::destination::{self, Connector};
use crate::protocol::output;
use crate::{runtime, sync};

const EXAMPLES: &str = "\
Examples:
  Test the credential and the bucket:
    PROGRAM check --config config.json

  Run a source, store what is new since the last run, and keep its state in the bucket:
    PROGRAM sync --config config.json --source-config source.json -- source-faker

  Store what a source reads, and keep no state:
    source-faker read --config source.json --catalog catalog.json |
      PROGRAM write --config config.json --catalog catalog.json

  Try it with no bucket:
    PROGRAM write --config config.json --catalog catalog.json --local-dir out < messages.jsonl";

#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print the config's fields as an Airbyte SPEC message
    #[command(long_flag = "spec")]
    Spec,
    /// Store and delete a little data, to show that `write` will work
    #[command(long_flag = "check")]
    Check(Target),
    /// Store the records of the Airbyte messages on stdin, and echo each state once it is safe
    #[command(long_flag = "write")]
    Write {
        #[command(flatten)]
        target: Target,
        /// The configured catalog: the streams, their schemas and sync modes
        #[arg(long, value_name = "FILE")]
        catalog: PathBuf,
    },
    /// Run an Airbyte source, store its rows, and keep its state in the bucket for the next run
    Sync {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        options: sync::Options,
    },
}

#[derive(Args)]
struct Target {
    /// The config: bucket, credential and output
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Store objects as files under this folder, with no network and no credential
    #[arg(long, value_name = "DIR")]
    local_dir: Option<PathBuf>,
}

pub fn run<C: Connector>(name: &'static str, about: &'static str) -> ExitCode {
    let with_examples = |command: clap::Command| command.after_help(EXAMPLES.replace("PROGRAM", name));
    let program = with_examples(Cli::command().name(name).about(about));
    let matches = program.mut_subcommand("write", with_examples).mut_subcommand("sync", with_examples).get_matches();
    let Cli { command } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    runtime::run(output::report_error, async {
        match command {
            Command::Spec => output::report_spec(C::SPEC).map(|()| ExitCode::SUCCESS),
            Command::Check(Target { config, local_dir }) => {
                output::report_connection(async { C::read(&config, local_dir)?.check().await }.await);
                Ok(ExitCode::SUCCESS)
            }
            Command::Write { target, catalog } => {
                destination::write::<C>(&target.config, &catalog, target.local_dir).await
            }
            Command::Sync { target, options } => sync::sync::<C>(&target.config, target.local_dir, options).await,
        }
    })
}
