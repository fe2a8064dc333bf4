use std::process::ExitCode;

use gcs_connector::cli;
use gcs_connector::destination::Objects;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    cli::run::<Objects>(
        "destination-gcs",
        "Airbyte destination that writes Avro, CSV, JSONL or Parquet objects to Google Cloud Storage",
    )
}
