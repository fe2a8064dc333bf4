//! `destination-gcs`: Airbyte messages in, objects out. Each folder is one stage of a record's way.

pub(crate) mod check;
mod checkpoint;
mod command;
pub(crate) mod commit;
mod connector;
mod input;
pub(crate) mod plan;
pub(crate) mod platform;
pub(crate) mod run;
pub(crate) mod services;
mod write;

pub use command::write;
pub use connector::{Connector, Objects};
