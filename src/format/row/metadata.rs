//! The four fields that start every row.

use crate::bytes::{append_prefix, window};
use crate::protocol::envelope::Change;

/// The metadata that every row of a stream shares.
#[derive(Clone, Copy)]
pub struct SyncIds {
    pub sync: i64,
    pub generation: i64,
}

/// The metadata of one record.
pub struct Metadata<'a> {
    pub raw_id: &'a RawId,
    pub extracted_at: i64,
    pub changes: &'a [Change<'a>],
}

/// A version 7 UUID whose last 32 bits count up from zero. That is cheap to make, and it compresses well.
#[derive(Clone, Copy)]
pub struct RawId {
    start: [u8; 28],
    count: u32,
}

/// Prints `_airbyte_extracted_at`. It keeps the last text, since the next record often has the same time.
#[derive(Default)]
pub struct TimePrinter {
    millis: Option<i64>,
    digits: [u8; 32],
    len: usize,
}

impl SyncIds {
    /// `_airbyte_meta` as JSON text.
    pub fn meta_json(self, changes: &[Change]) -> String {
        serde_json::json!({"sync_id": self.sync, "changes": changes}).to_string()
    }
}

/// Each new one is above all before it.
impl Default for RawId {
    fn default() -> Self {
        // The library keeps its ids distinct in the bits above the last 32, which the count replaces.
        let mut text = [0; 36];
        uuid::Uuid::now_v7().hyphenated().encode_lower(&mut text);
        Self { start: window(&text, 0), count: 0 }
    }
}

impl RawId {
    #[inline]
    pub fn advance(&mut self) {
        self.count += 1;
    }

    /// Appends the 36 characters. The count's eight hex digits are made side by side in one word.
    #[inline(always)]
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        const EACH: u64 = 0x0101_0101_0101_0101;
        let count = u64::from(self.count);
        let halves = (count | count << 16) & 0x0000_ffff_0000_ffff;
        let bytes = (halves | halves << 8) & 0x00ff_00ff_00ff_00ff;
        let nibbles = (bytes | bytes << 4) & (EACH * 0x0f);
        let letters = ((nibbles + EACH * 6) >> 4) & EACH;
        out.extend_from_slice(&self.start);
        out.extend_from_slice(&(nibbles + EACH * u64::from(b'0') + letters * u64::from(b'a' - b'9' - 1)).to_be_bytes());
    }
}

impl TimePrinter {
    #[inline(always)]
    pub fn write(&mut self, millis: i64, out: &mut Vec<u8>) {
        if self.millis.replace(millis) != Some(millis) {
            let mut buffer = itoa::Buffer::new();
            let digits = buffer.format(millis).as_bytes();
            (self.digits, self.len) = (window(digits, 0), digits.len());
        }
        append_prefix(out, &self.digits, self.len);
    }
}
