//! Splits rows into Parquet columns: plain values, with their definition and repetition levels
//! (<https://parquet.apache.org/docs/file-format/nestedencoding/>). `row/layout.rs` describes the rows.

use std::ops::Range;

use wide::u8x32;

use super::schema::{Physical, physical_type};
use super::values::{Values, read_small};
use crate::bytes::window;
use crate::format::pool::Pool;
use crate::format::row::layout::{self, NULL, PADDING};
use crate::memory::MIB;
use crate::schema::{Property, Scalar, Type};

// The leaf columns of the metadata.
const RAW_ID: usize = 0;
const EXTRACTED_AT: usize = 1;
const SYNC_ID: usize = 2;
const CHANGES: Range<usize> = 3..6;
const GENERATION_ID: usize = 6;
pub const METADATA_LEAVES: usize = 7;

/// The default of Parquet's Java and Rust writers.
const MAX_PAGE_ROWS: usize = 20_000;
/// Bounds the levels of a very wide and sparse page.
const MAX_PAGE_CELLS: usize = 4 << 20;
/// All columns end their pages together, and each page costs memory. So however small the page size is, the pages of a
/// wide table take at least this many bytes of rows for each column.
const MIN_PAGE_INPUT_PER_COLUMN: usize = 256;

/// Buffers that have grown to size, for the next chunk.
static SPARE_COLUMNS: Pool<Vec<Values>> = Pool::new(32 * MIB);

/// A nullable field, and the columns under it.
pub struct Shape {
    kind: Kind,
    columns: Range<usize>,
    /// Whether it is, holds or lies in a list. Other columns need no repetition levels.
    repeated: bool,
}

#[repr(u8)]
enum Kind {
    Text,
    Boolean,
    Int,
    Long,
    Double,
    Decimal32,
    Decimal64,
    Decimal128,
    TimeText {
        zoned: bool,
    },
    Struct(Box<[Shape]>),
    List(Box<Shape>),
    /// The first column holds the name of the option that is set.
    Union(Box<[(&'static str, Shape)]>),
}

#[derive(Clone, Copy)]
struct Levels {
    definition: u8,
    /// The level of the next value.
    repetition: u8,
    /// The number of lists around it.
    lists: u8,
}

pub fn shapes(columns: &[Property], times_as_text: bool) -> Vec<Shape> {
    members(columns, times_as_text, false, &mut { METADATA_LEAVES })
}

fn members(properties: &[Property], times_as_text: bool, in_list: bool, next: &mut usize) -> Vec<Shape> {
    properties
        .iter()
        .map(|property| &property.ty)
        .filter(|ty| **ty != Type::Null)
        .map(|ty| shape(ty, times_as_text, in_list, next))
        .collect()
}

fn shape(ty: &Type, times_as_text: bool, in_list: bool, next: &mut usize) -> Shape {
    let first = *next;
    *next += usize::from(!matches!(ty, Type::Object(_) | Type::Array(_)));
    let kind = match ty {
        Type::Null | Type::Scalar(Scalar::String | Scalar::SchemalessObject | Scalar::SchemalessArray) => Kind::Text,
        Type::Scalar(Scalar::Time { zoned }) if times_as_text => Kind::TimeText { zoned: *zoned },
        Type::Scalar(Scalar::Boolean) => Kind::Boolean,
        Type::Scalar(Scalar::Date) => Kind::Int,
        Type::Scalar(Scalar::Double) => Kind::Double,
        Type::Scalar(decimal @ Scalar::Decimal(_)) if physical_type(*decimal) == Physical::Int32 => Kind::Decimal32,
        Type::Scalar(decimal @ Scalar::Decimal(_)) if physical_type(*decimal) == Physical::Int64 => Kind::Decimal64,
        Type::Scalar(Scalar::Decimal(_)) => Kind::Decimal128,
        Type::Scalar(Scalar::Integer | Scalar::Time { .. } | Scalar::Timestamp { .. } | Scalar::LocalTimestamp) => {
            Kind::Long
        }
        Type::Object(properties) => Kind::Struct(members(properties, times_as_text, in_list, next).into()),
        Type::Array(items) => Kind::List(shape(items, times_as_text, true, next).into()),
        Type::Union(options) => {
            Kind::Union(options.iter().map(|ty| (ty.option_name(), shape(ty, times_as_text, in_list, next))).collect())
        }
    };
    let repeated = in_list || holds_list(ty);
    Shape { kind, columns: first..*next, repeated }
}

fn holds_list(ty: &Type) -> bool {
    match ty {
        Type::Null | Type::Scalar(_) => false,
        Type::Object(properties) => properties.iter().any(|property| holds_list(&property.ty)),
        Type::Array(_) => true,
        Type::Union(options) => options.iter().any(holds_list),
    }
}

pub struct Shredder<'a> {
    rows: &'a [u8],
    rows_left: usize,
    shapes: &'a [Shape],
    columns: Vec<Values>,
}

/// Fills one page of every column. Its methods take and return the unread rows, which keeps that slice in registers.
struct PageBuilder<'a> {
    shapes: &'a [Shape],
    columns: &'a mut [Values],
    /// For each nested top-level field, the rows that its columns cover. Its nulls are written late, in runs.
    covered: Vec<usize>,
    /// The same for the columns of `_airbyte_meta.changes`.
    changes_covered: usize,
    /// The cells that the items of lists have added.
    list_cells: usize,
}

impl<'a> Shredder<'a> {
    pub fn new(rows: &'a [u8], rows_left: usize, shapes: &'a [Shape], column_count: usize) -> Self {
        let mut columns = SPARE_COLUMNS.take();
        columns.resize_with(column_count, Values::default);
        Self { rows, rows_left, shapes, columns }
    }

    /// For the page that was just filled. Iceberg has no timestamps in milliseconds.
    pub fn give_extracted_at_in_micros(&mut self) {
        self.columns[EXTRACTED_AT].multiply_longs(1000);
    }

    pub fn columns(&mut self) -> &mut [Values] {
        &mut self.columns
    }

    /// Fills the columns with the next rows, until one of them is about `page_size`. Returns how many rows they hold.
    pub fn next_page(&mut self, page_size: usize) -> Option<usize> {
        if self.rows_left == 0 {
            return None;
        }
        self.columns.iter_mut().enumerate().for_each(|(index, column)| column.clear(index));
        let most_rows = (MAX_PAGE_CELLS / self.columns.len()).clamp(1, MAX_PAGE_ROWS).min(self.rows_left);
        let (shapes, covered) = (self.shapes, vec![0; self.shapes.len()]);
        let mut page = PageBuilder { shapes, columns: &mut self.columns, covered, changes_covered: 0, list_cells: 0 };
        // A top-level scalar starts as all nulls, and nulls then cost nothing.
        page.size_scalar_levels(most_rows);
        let step = page_size / 8;
        // The columns' sizes are checked only when this few bytes of rows are left.
        let first_step = step.max(MIN_PAGE_INPUT_PER_COLUMN * page.columns.len());
        let mut next_check = self.rows.len().saturating_sub(first_step);
        let mut count = 0;
        while count < most_rows && page.list_cells < MAX_PAGE_CELLS {
            self.rows = page.row(count, self.rows);
            count += 1;
            if self.rows.len() <= next_check {
                next_check = self.rows.len().saturating_sub(step);
                if page.columns.iter().any(|column| column.plain().len() + step >= page_size) {
                    break;
                }
            }
        }
        self.rows_left -= count;
        page.size_scalar_levels(count);
        (0..shapes.len()).filter(|field| shapes[*field].is_nested()).for_each(|field| page.catch_up(field, count));
        page.catch_up_changes(count);
        Some(count)
    }
}

impl PageBuilder<'_> {
    fn size_scalar_levels(&mut self, rows: usize) {
        for shape in self.shapes.iter().filter(|shape| !shape.is_nested()) {
            self.columns[shape.columns.start].set_rows(rows);
        }
    }

    /// Returns the rows after this one.
    #[inline(never)]
    fn row<'a>(&mut self, row: usize, mut rest: &'a [u8]) -> &'a [u8] {
        if rest[0] == PADDING {
            rest = layout::skip_padding(rest);
        }
        let metadata = &mut self.columns[..=GENERATION_ID];
        metadata[RAW_ID].take_text(&mut rest);
        metadata[EXTRACTED_AT].take_integer::<8>(&mut rest);
        metadata[SYNC_ID].take_constant_long(&mut rest);
        match read_small(&mut rest) {
            0 => {}
            count => rest = self.changes(row, count, rest),
        }
        self.columns[GENERATION_ID].take_constant_long(&mut rest);
        let mut shapes = self.shapes.iter();
        while let Some(shape) = shapes.next() {
            let branch = rest[0];
            rest = &rest[1..];
            if branch == NULL {
                let zeros = u8x32::from_array(window(rest, 0)).simd_eq(u8x32::splat(NULL)).to_bitmask();
                let more_nulls = (zeros.trailing_ones() as usize).min(shapes.len());
                (rest, shapes) = (&rest[more_nulls..], shapes.as_slice()[more_nulls..].iter());
                continue;
            }
            let column = &mut self.columns[shape.columns.start];
            if shape.take_leaf(column, &mut rest) {
                column.define_row(row);
            } else {
                rest = self.top_nested(self.shapes.len() - shapes.len() - 1, row, branch, rest);
            }
        }
        rest
    }

    #[inline(never)]
    fn top_nested<'a>(&mut self, field: usize, row: usize, branch: u8, rest: &'a [u8]) -> &'a [u8] {
        if self.covered[field] != row {
            self.catch_up(field, row);
        }
        self.covered[field] = row + 1;
        self.nested(&self.shapes[field], branch, Levels { definition: 1, repetition: 0, lists: 0 }, rest)
    }

    /// Writes the nulls of a nested top-level field up to `row`.
    fn catch_up(&mut self, field: usize, row: usize) {
        let (shape, missing) = (&self.shapes[field], row - self.covered[field]);
        for column in &mut self.columns[shape.columns.clone()] {
            column.mark_nulls(missing, shape.repeated);
        }
    }

    #[inline(never)]
    fn changes<'a>(&mut self, row: usize, count: i64, mut rest: &'a [u8]) -> &'a [u8] {
        self.catch_up_changes(row);
        self.changes_covered += 1;
        for entry in 0..count {
            for column in &mut self.columns[CHANGES] {
                column.take_text(&mut rest);
                column.mark(1, u8::from(entry > 0), true);
            }
        }
        &rest[1..]
    }

    fn catch_up_changes(&mut self, row: usize) {
        let missing = row - std::mem::replace(&mut self.changes_covered, row);
        self.columns[CHANGES].iter_mut().for_each(|column| column.mark_nulls(missing, true));
    }

    /// `levels` are those of the field's parent.
    #[inline(always)]
    fn nullable(&mut self, shape: &Shape, levels: Levels, rest: &mut &[u8]) {
        let branch = rest[0];
        *rest = &rest[1..];
        match branch {
            NULL => self.absent(shape, levels),
            _ => self.present(shape, branch, Levels { definition: levels.definition + 1, ..levels }, rest),
        }
    }

    /// Every column under a field that holds a list gets repetition levels; those that need none ignore them.
    #[inline(always)]
    fn absent(&mut self, shape: &Shape, levels: Levels) {
        for column in &mut self.columns[shape.columns.clone()] {
            column.mark(levels.definition, levels.repetition, shape.repeated);
        }
    }

    #[inline(always)]
    fn present(&mut self, shape: &Shape, branch: u8, levels: Levels, rest: &mut &[u8]) {
        let column = &mut self.columns[shape.columns.start];
        if shape.take_leaf(column, rest) {
            column.mark(levels.definition, levels.repetition, shape.repeated)
        } else {
            *rest = self.nested(shape, branch, levels, rest)
        }
    }

    /// Takes a struct, list or union whose branch was read. `levels` are its own.
    fn nested<'a>(&mut self, shape: &Shape, branch: u8, mut levels: Levels, mut rest: &'a [u8]) -> &'a [u8] {
        match &shape.kind {
            Kind::Struct(members) => members.iter().for_each(|member| self.nullable(member, levels, &mut rest)),
            Kind::List(items) => {
                let count = read_small(&mut rest) as usize;
                if count == 0 {
                    self.absent(shape, levels);
                    return rest;
                }
                self.list_cells += count * shape.columns.len();
                levels.definition += 1;
                levels.lists += 1;
                for _ in 0..count {
                    self.nullable(items, levels, &mut rest);
                    levels.repetition = levels.lists;
                }
                return &rest[1..];
            }
            Kind::Union(options) => {
                for (index, (name, option)) in options.iter().enumerate() {
                    if branch != layout::branch(index) {
                        self.absent(option, levels);
                        continue;
                    }
                    let tag = &mut self.columns[shape.columns.start];
                    tag.push_text(name.as_bytes());
                    tag.mark(levels.definition, levels.repetition, shape.repeated);
                    self.present(option, branch, Levels { definition: levels.definition + 1, ..levels }, &mut rest);
                }
            }
            Kind::Text
            | Kind::Boolean
            | Kind::Int
            | Kind::Long
            | Kind::Double
            | Kind::Decimal32
            | Kind::Decimal64
            | Kind::Decimal128
            | Kind::TimeText { .. } => {}
        }
        rest
    }
}

impl Shape {
    fn is_nested(&self) -> bool {
        matches!(self.kind, Kind::Struct(_) | Kind::List(_) | Kind::Union(_))
    }

    /// Copies the value, if the field is a scalar.
    #[inline(always)]
    fn take_leaf(&self, column: &mut Values, rest: &mut &[u8]) -> bool {
        match self.kind {
            Kind::Text => column.take_text(rest),
            Kind::Long => column.take_integer::<8>(rest),
            Kind::Int => column.take_integer::<4>(rest),
            Kind::Double => column.take_fixed::<8>(rest),
            Kind::Decimal32 => column.take_small_decimal::<4>(rest),
            Kind::Decimal64 => column.take_small_decimal::<8>(rest),
            Kind::Decimal128 => column.take_large_decimal(rest),
            Kind::TimeText { zoned } => *rest = column.take_time_as_text(rest, zoned),
            Kind::Boolean => column.take_fixed::<1>(rest),
            Kind::Struct(_) | Kind::List(_) | Kind::Union(_) => return false,
        }
        true
    }
}

impl Drop for Shredder<'_> {
    fn drop(&mut self) {
        let size = self.columns.iter().map(Values::memory).sum();
        SPARE_COLUMNS.give_back(std::mem::take(&mut self.columns), size);
    }
}
