//! Gathers rows into batches, encodes those on every core, and uploads them as objects.

mod batch;
mod file_transfer;
mod key_allocator;
mod object;
mod partitions;
mod writer;

pub use object::Report;
pub use partitions::PartitionBuffers;
pub use writer::Writers;
