//! `append_dedup`: finds the rows that another row of the same key beats.
//!
//! Only the columns that decide are read, of the new files as of the stored ones. Each row becomes an entry of its key
//! and its rank. Entries are spread over buckets by their key's hash, and each bucket is then settled by itself.

mod buckets;
mod contest;
mod entries;
mod filter;
mod key;

pub use contest::{Contest, Entrant, Origin};
pub use key::{DELETED_AT, Dedup, lies_in};
