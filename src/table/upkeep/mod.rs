//! The share of a table's upkeep that each sync does.

mod compact;
mod expire;
mod reach;
mod sweep;

pub use compact::{compact, needs_compaction};
pub use expire::expire;
pub use sweep::{delete_expired_files, delete_orphans};
