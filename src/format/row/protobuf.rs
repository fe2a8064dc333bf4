//! The source of values for protobuf frames.
//!
//! A value that its column holds exactly goes straight into the row. Any other is printed as JSON and walked, so that
//! the rules for what is invalid or inexact exist once.

use std::ops::Range;

use super::csv;
use super::fast_path::FastPath;
use super::layout::{self, PRESENT};
use super::plan::{Kind, Node, Plan};
use super::quoting::write_quoted_prefix;
use super::walk::Walker;
use crate::bytes::{append_first, append_prefix, window};
use crate::json::{Cursor, Span, quote};
use crate::protocol::protobuf::{FrameError, JsonPrinter, Member, RecordFrame, Slice, Value, print_unescaped};
use crate::schema::Scalar;
use crate::schema::coerce::{DAYS, MICROS};
use crate::schema::names::METADATA_FIELDS;
use crate::schema::temporal::DAY;

/// The longest string that is printed by itself. A longer one has the whole record printed, within one limit.
const LONGEST_PRINTED_STRING: usize = 128;
/// For a column that the catalog does not have.
const NO_SLOT: u32 = u32::MAX;

/// Which of a frame's values belongs to which field. Values have no names, and come in the order of their fields' names.
pub struct Slots {
    /// In the catalog's order.
    fields: Vec<Field>,
    /// Those of the fields that partitions are taken from.
    watched: Vec<Field>,
    keys: Vec<u8>,
    /// The slot of each member of the plan's root.
    by_member: Vec<u32>,
    /// Whether a field is renamed or dropped by its key, which takes a record of JSON.
    needs_keys: bool,
}

#[derive(Clone)]
struct Field {
    slot: u32,
    /// Where `,"name":` lies in `keys`.
    key: Range<usize>,
}

impl Slots {
    pub fn new(names: &[String], plan: Option<&Plan>, watched_names: &[String]) -> Self {
        // Sources are written in Kotlin, which compares strings by UTF-16 code unit.
        let mut sorted: Vec<_> = (0..names.len()).collect();
        sorted.sort_by(|a, b| names[*a].encode_utf16().cmp(names[*b].encode_utf16()));
        let (mut fields, mut keys) = (vec![Field { slot: 0, key: 0..0 }; names.len()], Vec::new());
        let mut needs_keys = false;
        let mut by_member = vec![NO_SLOT; plan.map_or(0, |plan| plan.root.members.len())];
        for (slot, index) in (0..).zip(sorted) {
            let (name, start) = (&names[index], keys.len());
            keys.push(b',');
            quote(name, &mut keys);
            keys.push(b':');
            fields[index] = Field { slot, key: start..keys.len() };
            match plan.map(|plan| plan.root.index_of(name.as_bytes())) {
                Some(Some(member)) => by_member[member] = slot,
                Some(None) => needs_keys = true,
                None => needs_keys |= METADATA_FIELDS.contains(&name.as_str()),
            }
        }
        let watched = names.iter().zip(&fields).filter(|(name, _)| watched_names.contains(name));
        let watched = watched.map(|(_, field)| field.clone()).collect();
        // Slack for copies of a fixed size.
        keys.extend([0; 32]);
        Self { fields, watched, keys, by_member, needs_keys }
    }

    pub fn memory(&self) -> usize {
        size_of_val(&*self.fields) + size_of_val(&*self.by_member) + self.keys.capacity()
    }

    /// Writes the record's columns, or for a format with no plan prints the record. Returns `false` if the record was
    /// printed and must still be read as JSON.
    #[inline(always)]
    pub fn read<'a>(
        &self,
        plan: Option<&Plan>,
        record: &RecordFrame<'a>,
        walker: &mut Walker<'a>,
        printer: &mut JsonPrinter,
    ) -> Result<bool, FrameError> {
        if record.values.len() > self.fields.len() {
            return Err(FrameError::SurplusValues);
        }
        walker.begin_values(record.size);
        if let Some(plan) = plan
            && !self.needs_keys
            && self.write_columns(plan, &record.values, walker, printer)?
        {
            return Ok(true);
        }
        walker.abandon();
        self.print(&self.fields, &record.values, printer)?;
        Ok(plan.is_none() && !self.needs_keys)
    }

    /// Prints an object of just the watched fields.
    pub fn print_watched(&self, record: &RecordFrame, printer: &mut JsonPrinter) -> Result<(), FrameError> {
        self.print(&self.watched, &record.values, printer)
    }

    fn print(&self, fields: &[Field], values: &[Slice], printer: &mut JsonPrinter) -> Result<(), FrameError> {
        printer.text.clear();
        for Field { slot, key } in fields {
            append_prefix(&mut printer.text, &self.keys[key.start..], key.end - key.start);
            printer.print(Value::read(*value_slot(values, *slot))?)?;
        }
        match printer.text.first_mut() {
            Some(comma) => *comma = b'{',
            None => printer.text.push(b'{'),
        }
        printer.text.push(b'}');
        Ok(())
    }

    /// Returns `false` at a value that needs the whole record to be printed.
    fn write_columns<'a>(
        &self,
        plan: &Plan,
        values: &[Slice<'a>],
        walker: &mut Walker<'a>,
        printer: &mut JsonPrinter,
    ) -> Result<bool, FrameError> {
        for ((_, node), slot) in plan.root.members.iter().zip(&self.by_member) {
            let wire = value_slot(values, *slot);
            if write_expected(node.fast_path, *wire, &mut walker.row.columns).is_none()
                && !write_any(node, wire, walker, printer)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Missing last values are null, as an empty one is.
#[inline(always)]
fn value_slot<'v, 'a>(values: &'v [Slice<'a>], slot: u32) -> &'v Slice<'a> {
    values.get(slot as usize).unwrap_or(&Slice::EMPTY)
}

/// Like `write_exact`, for the member that the column's type predicts. That spares two jumps which depend on the data.
#[inline(always)]
fn write_expected(fast_path: FastPath, wire: Slice, out: &mut Vec<u8>) -> Option<()> {
    let written = match fast_path {
        FastPath::Never => return None,
        FastPath::CsvCell { delimiter } => {
            let value = Value::read(wire).ok().filter(|value| !matches!(value, Value::Digits(_) | Value::Json(_)));
            return value.map(|value| write_cell(&[delimiter], value, out));
        }
        FastPath::Null | FastPath::Decimal(_) => None,
        FastPath::String => write_member(Member::String, Scalar::String, wire, out),
        FastPath::Integer => write_member(Member::Integer, Scalar::Integer, wire, out),
        FastPath::Double => write_member(Member::Number, Scalar::Double, wire, out),
        FastPath::Boolean => write_member(Member::Boolean, Scalar::Boolean, wire, out),
        FastPath::Date => write_member(Member::Date, Scalar::Date, wire, out),
        FastPath::Timestamp { zoned: true } => {
            write_member(Member::OffsetTimestamp, Scalar::Timestamp { zoned: true }, wire, out)
        }
        FastPath::Timestamp { zoned: false } => write_member(Member::LocalTimestamp, Scalar::LocalTimestamp, wire, out),
    };
    written.or_else(|| Value::read_as(Member::Null, wire).map(|_| out.push(layout::NULL)))
}

#[inline(always)]
fn write_member(member: Member, scalar: Scalar, wire: Slice, out: &mut Vec<u8>) -> Option<()> {
    let value = Value::read_as(member, wire)?;
    // Protobuf and Avro spell an integer alike, unless protobuf's is padded with a zero byte.
    let is_long = matches!(value, Value::Integer(_)) || matches!(value, Value::Date(days) if DAYS.contains(&days));
    if is_long && (wire.bytes().last() != Some(&0)) | (wire.len() == 2) {
        let field = (u128::from_le_bytes(window(wire.onwards(), 0)) & !0xff | u128::from(PRESENT)).to_le_bytes();
        append_first(out, &field, wire.len());
        return Some(());
    }
    write_exact(scalar, value, out)
}

/// Writes a value of its column's own type that needs no rounding, or else nothing.
#[inline(always)]
fn write_exact(scalar: Scalar, value: Value, out: &mut Vec<u8>) -> Option<()> {
    match (value, scalar) {
        (Value::Null, _) => out.push(layout::NULL),
        (Value::String(text), Scalar::String | Scalar::SchemalessObject | Scalar::SchemalessArray) => {
            match text.len() {
                len @ ..64 => {
                    out.extend_from_slice(&layout::short_string_opening(len));
                    append_prefix(out, text.onwards(), len);
                }
                _ => layout::string(PRESENT, text.bytes(), out),
            }
        }
        (Value::Boolean(value), Scalar::Boolean) => layout::boolean(PRESENT, value, out),
        (Value::Integer(value), Scalar::Integer) => layout::long(PRESENT, value, out),
        (Value::Double(value), Scalar::Double) if !value.is_nan() => layout::double(PRESENT, value, out),
        (Value::Date(days), Scalar::Date) if DAYS.contains(&days) => layout::long(PRESENT, days, out),
        (Value::Time(clock), Scalar::Time { zoned }) => {
            layout::long(PRESENT, clock.micros(zoned)?.rem_euclid(DAY), out)
        }
        (Value::Timestamp(days, clock), Scalar::Timestamp { .. } | Scalar::LocalTimestamp) if DAYS.contains(&days) => {
            let micros = days * DAY + clock.micros(scalar == Scalar::Timestamp { zoned: true })?;
            layout::long(PRESENT, MICROS.contains(&micros).then_some(micros)?, out);
        }
        _ => return None,
    }
    Some(())
}

/// Returns `false` if the whole record must be printed.
#[inline(never)]
fn write_any<'a>(
    node: &Node,
    wire: &Slice<'a>,
    walker: &mut Walker<'a>,
    printer: &mut JsonPrinter,
) -> Result<bool, FrameError> {
    let (value, node) = (Value::read(*wire)?, if let Kind::Watched(_, inner) = &node.kind { inner } else { node });
    if let Kind::Scalar(scalar) = node.kind
        && write_exact(scalar, value, &mut walker.row.columns).is_some()
    {
        return Ok(true);
    }
    printer.text.clear();
    match (value, &node.kind) {
        (Value::Digits(text), _) if !matches!(text.bytes(), [b'-' | b'0'..=b'9', ..]) => return Ok(false),
        (Value::Digits(text) | Value::Json(text), _) => {
            let mut cursor = Cursor::in_record(text.json_input());
            return Ok(walker.value(node, &mut cursor).is_ok() && cursor.position() == text.len());
        }
        (_, Kind::CsvCell(delimiter)) => write_cell(delimiter, value, &mut walker.row.columns),
        (Value::String(text), _) if text.len() > LONGEST_PRINTED_STRING => return Ok(false),
        _ => {
            printer.print(value)?;
            let len = printer.text.len();
            // The fast paths read a window of a fixed size.
            printer.text.extend_from_slice(&[0; 96]);
            if node.fast_path.write(&printer.text, &mut walker.row.columns).is_none() {
                walker.transient_scalar(node, Span { bytes: &printer.text[..len], spaced: false });
            }
        }
    }
    Ok(true)
}

/// A cell of flat CSV, for any value but digits and JSON.
#[inline(always)]
fn write_cell(delimiter: &[u8], value: Value, out: &mut Vec<u8>) {
    csv::write_delimiter(delimiter, out);
    match value {
        Value::Null => {}
        Value::String(text) => write_quoted_prefix(text.onwards(), text.len(), out),
        Value::Boolean(value) => out.extend_from_slice(if value { b"\"true\"" } else { b"\"false\"" }),
        // Numbers, dates and times are spelled in a cell as they are in JSON.
        _ => print_unescaped(value, out),
    }
}
