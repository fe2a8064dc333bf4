//! `AirbyteMessageProtobuf`, and the record in it.

use super::wire::{FrameError, LEN, Result, Slice, VARINT, tag};
use crate::protocol::envelope::{Change, as_millis};

/// The most values, and the most changes, that a record may have. Two bytes on the wire take many more in memory.
pub const MAX_REPEATS: usize = 1 << 18;

const CHANGES: [&str; 2] = ["NULLED", "TRUNCATED"];
const REASONS: [&str; 11] = [
    "SOURCE_RECORD_SIZE_LIMITATION",
    "DESTINATION_RECORD_SIZE_LIMITATION",
    "PLATFORM_RECORD_SIZE_LIMITATION",
    "SOURCE_FIELD_SIZE_LIMITATION",
    "DESTINATION_FIELD_SIZE_LIMITATION",
    "PLATFORM_FIELD_SIZE_LIMITATION",
    "SOURCE_SERIALIZATION_ERROR",
    "DESTINATION_SERIALIZATION_ERROR",
    "PLATFORM_SERIALIZATION_ERROR",
    "SOURCE_RETRIEVAL_ERROR",
    "DESTINATION_TYPECAST_ERROR",
];

pub enum Message<'a> {
    /// For `RecordFrame::read`.
    Record(Slice<'a>),
    /// Any message as it would be in a line. Its UTF-8 is checked.
    Json(&'a [u8]),
    /// The source checks that the socket is open.
    Probe,
}

#[derive(Default)]
pub struct RecordFrame<'a> {
    /// Its size on the wire.
    pub size: usize,
    pub namespace: &'a [u8],
    pub stream: &'a [u8],
    pub emitted_at: Option<i64>,
    pub partition_id: &'a [u8],
    /// Each is for `Value::read`. They have no names, and come in the order of their fields' names.
    pub values: Vec<Slice<'a>>,
    pub changes: Vec<Change<'a>>,
}

impl<'a> Message<'a> {
    #[inline(always)]
    pub fn read(mut frame: Slice<'a>) -> Result<Self> {
        const RECORD: u64 = tag(1, LEN);
        const JSON: u64 = tag(2, LEN);
        const PROBE: u64 = tag(3, LEN);
        let mut found = Err(if frame.is_empty() { FrameError::Malformed } else { FrameError::NewerLayout });
        while !frame.is_empty() {
            match frame.small_varint()? {
                RECORD | JSON | PROBE if found.is_ok() => return Err(FrameError::Malformed),
                RECORD => found = Ok(Self::Record(frame.delimited()?)),
                JSON => found = Ok(Self::Json(frame.delimited()?.utf8()?.bytes())),
                PROBE => found = Ok(frame.delimited().map(|_| Self::Probe)?),
                other => frame = frame.skip(other, 3)?,
            }
        }
        found
    }
}

impl<'a> RecordFrame<'a> {
    /// Replaces the last record with this one.
    #[inline(always)]
    pub fn read(&mut self, mut record: Slice<'a>) -> Result<()> {
        const NAMESPACE: u64 = tag(1, LEN);
        const STREAM: u64 = tag(2, LEN);
        const EMITTED_AT: u64 = tag(3, VARINT);
        const PARTITION_ID: u64 = tag(4, LEN);
        const VALUE: u64 = tag(5, LEN);
        const META: u64 = tag(6, LEN);
        (self.namespace, self.stream, self.partition_id) = (&[], &[], &[]);
        (self.size, self.emitted_at) = (record.len(), None);
        self.values.clear();
        self.changes.clear();
        while !record.is_empty() {
            match record.small_varint()? {
                VALUE => {
                    push_within_limit(&mut self.values, record.delimited()?)?;
                    record = record.take_short_fields(VALUE as u8, &mut self.values, MAX_REPEATS);
                }
                NAMESPACE => self.namespace = record.delimited()?.bytes(),
                STREAM => self.stream = record.delimited()?.bytes(),
                EMITTED_AT => self.emitted_at = Some(as_millis(record.varint()? as f64)),
                PARTITION_ID => self.partition_id = record.delimited()?.bytes(),
                META => self.read_meta(record.delimited()?)?,
                other => record = record.skip(other, 6)?,
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn read_meta(&mut self, mut meta: Slice<'a>) -> Result<()> {
        const CHANGE: u64 = tag(1, LEN);
        while !meta.is_empty() {
            match meta.small_varint()? {
                CHANGE => push_within_limit(&mut self.changes, read_change(meta.delimited()?)?)?,
                other => meta = meta.skip(other, 1)?,
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn push_within_limit<T>(items: &mut Vec<T>, item: T) -> Result<()> {
    if items.len() == MAX_REPEATS {
        return Err(FrameError::TooManyRepeats);
    }
    items.push(item);
    Ok(())
}

fn read_change(mut entry: Slice<'_>) -> Result<Change<'_>> {
    const FIELD: u64 = tag(1, LEN);
    const CHANGE: u64 = tag(2, VARINT);
    const REASON: u64 = tag(3, VARINT);
    let (mut field, mut change, mut reason) = (&[][..], 0, 0);
    while !entry.is_empty() {
        match entry.small_varint()? {
            FIELD => field = entry.delimited()?.bytes(),
            CHANGE => change = entry.varint()?,
            REASON => reason = entry.varint()?,
            other => entry = entry.skip(other, 3)?,
        }
    }
    // A note on a record is no reason to refuse it, so a newer constant is kept as its number.
    let name = |names: &[&'static str], number: u64| {
        names.get(number as usize).map_or_else(|| number.to_string().into(), |name| (*name).into())
    };
    Ok(Change { field: String::from_utf8_lossy(field), change: name(&CHANGES, change), reason: name(&REASONS, reason) })
}
