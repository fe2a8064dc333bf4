//! `destination-gcs`: Airbyte messages in, objects out. Each folder is one stage of a record's way.

mod check;
mod checkpoint;
mod command;
mod commit;
mod input;
mod plan;
mod platform;
mod run;
mod services;
mod write;

pub use check::check;
pub use command::write;
