//! The bytes of a typed row. `encode` and `fast_path` write them, and `container/parquet/shred.rs` reads them.
//!
//! A row is one record in [Avro's binary encoding](https://avro.apache.org/docs/1.12.0/specification/#binary-encoding),
//! so an Avro block is just rows. A `long` is a zigzag varint, and a `string` is a `long` length and then UTF-8.
//!
//! ```text
//! row     = padding raw_id:string extracted_at:long sync_id:long changes generation_id:long field*
//! changes = 0x00 | count:long (field:string change:string reason:string){count} 0x00
//! field   = 0x00 | branch value
//! ```
//!
//! A field is `0x00` if it is null or absent. Otherwise its branch is the one byte `2 * (option + 1)`, where `option` is
//! its place in a union, or 0. A field of the null type takes no bytes at all.
//!
//! | Type | Value |
//! |---|---|
//! | string, schemaless object or array | `string` |
//! | boolean | One byte, 0 or 1 |
//! | integer | `long` |
//! | date; time, timestamp | `long`: days since 1970; microseconds since midnight, since 1970 |
//! | double | Eight bytes, little-endian |
//! | decimal | A `long` length, and then the unscaled integer in big-endian two's complement |
//! | object | A `field` for each property, in the plan's order |
//! | array | `0x00` if it is empty, or else `count:long field{count} 0x00` |
//!
//! `padding` is any number of zero bytes, and only Parquet's rows have any. See `least_length`.

use crate::format::binary::{write_bytes, write_bytes_with, write_decimal, write_long};

pub const NULL: u8 = 0;
/// The branch of a field that is no union.
pub const PRESENT: u8 = branch(0);
/// No row starts with this, since a raw id is never empty.
pub const PADDING: u8 = 0;

pub const fn branch(option: usize) -> u8 {
    (option as u8 + 1) << 1
}

#[inline(always)]
pub fn boolean(branch: u8, value: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(&[branch, value.into()]);
}

#[inline(always)]
pub fn long(branch: u8, value: i64, out: &mut Vec<u8>) {
    out.push(branch);
    write_long(value, out);
}

#[inline(always)]
pub fn double(branch: u8, value: f64, out: &mut Vec<u8>) {
    out.push(branch);
    out.extend_from_slice(&value.to_le_bytes());
}

#[inline(always)]
pub fn decimal(branch: u8, unscaled: i128, out: &mut Vec<u8>) {
    out.push(branch);
    write_decimal(unscaled, out);
}

#[inline(always)]
pub fn string(branch: u8, text: &[u8], out: &mut Vec<u8>) {
    out.push(branch);
    write_bytes(text, out);
}

/// For text that `write` appends.
#[inline(always)]
pub fn string_with<T>(branch: u8, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    out.push(branch);
    write_bytes_with(out, write)
}

/// What goes before text of under 64 bytes in a field that is no union.
#[inline(always)]
pub fn short_string_opening(len: usize) -> [u8; 2] {
    [PRESENT, (len as u8) << 1]
}

/// The least length of a row that fills `cells` cells of a Parquet table with `leaf_count` columns.
///
/// Memory is budgeted in bytes of rows. But a null struct is one byte of a row, and a cell in each column under it. So
/// in a very wide table, rows are padded until a batch of them cannot make more than about 160,000 pages.
#[inline(always)]
pub fn least_length(cells: usize, leaf_count: usize) -> usize {
    // In a narrower table, one byte cannot stand for enough cells to matter.
    if leaf_count < 128 { 0 } else { cells * leaf_count / 20_000 }
}

#[cold]
pub fn skip_padding(rows: &[u8]) -> &[u8] {
    &rows[rows.iter().take_while(|byte| **byte == PADDING).count()..]
}
