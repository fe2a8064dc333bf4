use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use gcs_connector::{mover, runtime};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const CONFIG_HELP: &str = "\
The config has one `key = value` a line:
  gcsBucket       The bucket (required)
  dataDirectory   The folder to watch (required)
  logFile         The file that the log is appended to (required)
  gcsCredentials  A Google credentials file [default: Application Default Credentials]
  maxThreads      Requests in flight [default: from 10 up to 64, as the link allows]
  gzipFiles       Store a.dkt compressed, as a.dgz [default: false]
  removeFiles     REMOVE each local file once it is stored [default: true]
  gcsPrefix       The folder in the bucket [default: its root]
  fileExtension   Take only files with this extension [default: all]
  gcsEndpoint     Another endpoint than https://storage.googleapis.com
  hmacAccessId, hmacSecret  An HMAC key, in place of Google credentials

The exit code is 0 once every file and then DATA.DONE are stored, and otherwise 1.";

/// Moves a folder's files to Google Cloud Storage as they are written, until DATA.DONE appears
#[derive(Parser)]
#[command(name = "gcs-mover", version, after_help = CONFIG_HELP, arg_required_else_help = true)]
struct Cli {
    config_file: PathBuf,
}

fn main() -> ExitCode {
    let Cli { config_file } = Cli::parse();
    runtime::run(mover::report_error, mover::run(&config_file))
}
