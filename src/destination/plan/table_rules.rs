//! What an Iceberg table decides about a stream's records and objects.

use super::partition::Record;
use crate::format::{Note, StreamEncoder};

pub trait TableRules: Send + Sync {
    /// Appends a label. Records share an object only if their labels are equal.
    fn write_partition(&self, record: &Record, out: &mut String);

    /// May refuse a record for a value that is not stored as it came. The error completes a sentence about its line.
    fn check_notes(&self, encoder: &StreamEncoder, notes: &[Note]) -> Result<(), String>;

    /// Sees the bytes of all rows, some at a time.
    fn inspect_rows(&self, rows: &[u8]);

    /// The key for a new object of records with this label.
    fn new_key(&self, partition: &str) -> String;
}
