//! Where objects are kept: a bucket, or a folder that stands in for one.

mod checksum;
mod config;
mod download;
mod error;
pub mod gcs;
mod interface;
mod listing;
mod local;
mod multipart;
mod payload;
mod upload;

pub use checksum::{Checksum, Checksummer, sha256_hex};
pub use config::StoreConfig;
pub use download::{PieceReader, ReadAhead, download, read_exactly, replaced};
pub use error::{Result, StoreError};
pub use interface::{Attributes, Entry, Metadata, ObjectInfo, Page, Part, Precondition, Store, UploadId, Version};
pub use listing::Listing;
pub use payload::{FileRange, Guard, Payload, unreadable};
pub use upload::{LEAST_PART_SIZE, PendingObject, Upload, Uploader};

pub use crate::runtime::stopped;
