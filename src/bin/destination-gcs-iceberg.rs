use std::process::ExitCode;

use gcs_connector::cli;
use gcs_connector::table::Tables;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    cli::run::<Tables>(
        "destination-gcs-iceberg",
        "Airbyte destination that writes Apache Iceberg tables to Google Cloud Storage",
    )
}
