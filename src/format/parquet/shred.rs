//! Splits Avro rows into Parquet columns: plain values, with their definition and repetition levels.

use std::cell::RefCell;
use std::ops::Range;

use wide::u8x32;

use crate::format::avro::{data_columns, read_long};
use crate::json::{append_prefix, window};
use crate::memory::MIB;
use crate::schema::{Property, Scalar, Type};

const RAW_ID: usize = 0;
const EXTRACTED_AT: usize = 1;
const SYNC_ID: usize = 2;
const CHANGES: Range<usize> = 3..6;
const GENERATION_ID: usize = 6;

/// The limit of Parquet's own writers.
const MAX_PAGE_ROWS: usize = 20_000;
/// Bounds the levels of a very wide and sparse page.
const MAX_PAGE_CELLS: usize = 4 << 20;

/// A nullable field, and the columns under it.
pub struct Shape {
    kind: Kind,
    columns: Range<usize>,
    /// Whether it is, holds or lies in a list. Other columns need no repetition levels.
    repeated: bool,
}

enum Kind {
    Text,
    Boolean,
    Int,
    Long,
    Double,
    Struct(Box<[Shape]>),
    List(Box<Shape>),
    /// The first column holds the name of the option that is set.
    Union(Box<[(&'static str, Shape)]>),
}

/// One column of a page. Booleans take a byte each.
#[derive(Default)]
pub struct Values {
    plain: Vec<u8>,
    definition: Vec<u8>,
    pub repetition: Vec<u8>,
    /// Unused bytes at the start of `plain` and `definition`. Without them, columns of one width fill at the same
    /// offsets of their memory pages, and keep pushing each other out of the cache.
    stagger: usize,
}

#[derive(Clone, Copy)]
struct Levels {
    definition: u8,
    /// The level of the next value.
    repetition: u8,
    /// The number of lists around it.
    lists: u8,
}

pub fn shapes(columns: &[Property]) -> Vec<Shape> {
    members(data_columns(columns).into_iter().map(|(_, ty)| ty), false, &mut (GENERATION_ID + 1))
}

fn members<'a>(types: impl Iterator<Item = &'a Type>, in_list: bool, next: &mut usize) -> Vec<Shape> {
    types.filter(|ty| **ty != Type::Null).map(|ty| shape(ty, in_list, next)).collect()
}

fn shape(ty: &Type, in_list: bool, next: &mut usize) -> Shape {
    let first = *next;
    *next += usize::from(!matches!(ty, Type::Object(_) | Type::Array(_)));
    let kind = match ty {
        Type::Null | Type::Scalar(Scalar::String | Scalar::LooseObject | Scalar::LooseArray) => Kind::Text,
        Type::Scalar(Scalar::Boolean) => Kind::Boolean,
        Type::Scalar(Scalar::Date) => Kind::Int,
        Type::Scalar(Scalar::Number) => Kind::Double,
        Type::Scalar(Scalar::Integer | Scalar::Time { .. } | Scalar::Timestamp { .. }) => Kind::Long,
        Type::Object(properties) => {
            Kind::Struct(members(properties.iter().map(|property| &property.ty), in_list, next).into())
        }
        Type::Array(items) => Kind::List(shape(items, true, next).into()),
        Type::Union(options) => {
            Kind::Union(options.iter().map(|ty| (ty.option_name(), shape(ty, in_list, next))).collect())
        }
    };
    let repeated = match &kind {
        Kind::Struct(members) => members.iter().any(|member| member.repeated),
        Kind::Union(options) => options.iter().any(|(_, option)| option.repeated),
        Kind::List(_) => true,
        _ => in_list,
    };
    Shape { kind, columns: first..*next, repeated }
}

thread_local! {
    /// Buffers that have grown to size, for this thread's next chunk.
    static SPARE: RefCell<Vec<Values>> = RefCell::default();
}

pub struct Shredder<'a> {
    rows: &'a [u8],
    at: usize,
    shapes: &'a [Shape],
    columns: Vec<Values>,
    /// For each nested top-level field, the rows of the page that its columns cover. Its nulls are written late, in runs.
    covered: Vec<usize>,
    rows_left: usize,
    changes_covered: usize,
    /// The levels that the items of lists have added to the page.
    list_cells: usize,
}

impl<'a> Shredder<'a> {
    pub fn new(rows: &'a [u8], rows_left: usize, shapes: &'a [Shape], column_count: usize) -> Self {
        let mut columns = SPARE.take();
        columns.resize_with(column_count, Values::default);
        Self {
            rows,
            at: 0,
            shapes,
            columns,
            covered: vec![0; shapes.len()],
            rows_left,
            changes_covered: 0,
            list_cells: 0,
        }
    }

    pub fn columns(&self) -> &[Values] {
        &self.columns
    }

    /// Fills the columns with the next rows, until one of them is about `page_size`. Returns how many rows they hold.
    pub fn next_page(&mut self, page_size: usize) -> Option<usize> {
        if self.rows_left == 0 {
            return None;
        }
        for (index, column) in self.columns.iter_mut().enumerate() {
            column.stagger = index % 21 * 192;
            column.plain.resize(column.stagger, 0);
            column.definition.resize(column.stagger, 0);
            column.repetition.clear();
        }
        self.covered.fill(0);
        (self.changes_covered, self.list_cells) = (0, 0);
        let most_rows = (MAX_PAGE_CELLS / self.columns.len()).clamp(1, MAX_PAGE_ROWS).min(self.rows_left);
        // A top-level scalar has one level for each row, so it starts as all nulls, and nulls then cost nothing.
        self.size_scalar_levels(most_rows);
        let step = page_size / 8;
        let mut next_look = self.at + step;
        let mut count = 0;
        while count < most_rows && self.list_cells < MAX_PAGE_CELLS {
            self.row(count);
            count += 1;
            if self.at >= next_look {
                next_look = self.at + step;
                if self.columns.iter().any(|column| column.plain().len() + step >= page_size) {
                    break;
                }
            }
        }
        self.rows_left -= count;
        self.size_scalar_levels(count);
        let shapes = self.shapes;
        (0..shapes.len()).filter(|field| shapes[*field].is_nested()).for_each(|field| self.catch_up(field, count));
        self.catch_up_changes(count);
        Some(count)
    }

    fn size_scalar_levels(&mut self, rows: usize) {
        for shape in self.shapes.iter().filter(|shape| !shape.is_nested()) {
            let column = &mut self.columns[shape.columns.start];
            column.definition.resize(column.stagger + rows, 0);
        }
    }

    #[inline]
    fn row(&mut self, row: usize) {
        self.text(RAW_ID);
        self.long(EXTRACTED_AT);
        self.steady_long(SYNC_ID);
        self.changes(row);
        self.steady_long(GENERATION_ID);
        let shapes = self.shapes;
        let mut field = 0;
        while let Some(shape) = shapes.get(field) {
            let branch = self.rows[self.at];
            if branch == 0 {
                let zeros = u8x32::from_array(window(self.rows, self.at)).simd_eq(u8x32::splat(0)).to_bitmask();
                let nulls = (zeros.trailing_ones() as usize).min(shapes.len() - field);
                self.at += nulls;
                field += nulls;
                continue;
            }
            self.at += 1;
            if self.leaf(shape) {
                let column = &mut self.columns[shape.columns.start];
                column.definition[column.stagger + row] = 1;
            } else {
                if self.covered[field] != row {
                    self.catch_up(field, row);
                }
                self.covered[field] = row + 1;
                self.nested(shape, branch, Levels { definition: 1, repetition: 0, lists: 0 });
            }
            field += 1;
        }
    }

    /// Writes the nulls of a nested top-level field up to `row`.
    fn catch_up(&mut self, field: usize, row: usize) {
        let (shape, missing) = (&self.shapes[field], row - self.covered[field]);
        for column in &mut self.columns[shape.columns.clone()] {
            column.mark_nulls(missing, shape.repeated);
        }
    }

    #[inline(always)]
    fn changes(&mut self, row: usize) {
        let count = self.length();
        if count == 0 {
            return;
        }
        self.catch_up_changes(row);
        self.changes_covered += 1;
        for entry in 0..count {
            for column in CHANGES {
                self.text(column);
                self.columns[column].mark(1, u8::from(entry > 0), true);
            }
        }
        self.at += 1;
    }

    fn catch_up_changes(&mut self, row: usize) {
        let missing = row - std::mem::replace(&mut self.changes_covered, row);
        self.columns[CHANGES].iter_mut().for_each(|column| column.mark_nulls(missing, true));
    }

    /// `levels` are those of the field's parent.
    #[inline(always)]
    fn nullable(&mut self, shape: &Shape, levels: Levels) {
        let branch = self.rows[self.at];
        self.at += 1;
        match branch {
            0 => self.absent(shape, levels),
            _ => self.present(shape, branch, Levels { definition: levels.definition + 1, ..levels }),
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
    fn present(&mut self, shape: &Shape, branch: u8, levels: Levels) {
        if self.leaf(shape) {
            self.columns[shape.columns.start].mark(levels.definition, levels.repetition, shape.repeated)
        } else {
            self.nested(shape, branch, levels)
        }
    }

    /// Copies the value, if the field is a scalar.
    #[inline(always)]
    fn leaf(&mut self, shape: &Shape) -> bool {
        let column = shape.columns.start;
        match &shape.kind {
            Kind::Text => self.text(column),
            Kind::Long => self.long(column),
            Kind::Int => {
                let value = read_long(self.rows, &mut self.at) as i32;
                self.columns[column].plain.extend_from_slice(&value.to_le_bytes());
            }
            Kind::Double => self.fixed::<8>(column),
            Kind::Boolean => self.fixed::<1>(column),
            _ => return false,
        }
        true
    }

    fn nested(&mut self, shape: &Shape, branch: u8, mut levels: Levels) {
        match &shape.kind {
            Kind::Struct(members) => members.iter().for_each(|member| self.nullable(member, levels)),
            Kind::List(items) => {
                let count = self.length();
                if count == 0 {
                    return self.absent(shape, levels);
                }
                self.list_cells += count * shape.columns.len();
                levels.definition += 1;
                levels.lists += 1;
                for _ in 0..count {
                    self.nullable(items, levels);
                    levels.repetition = levels.lists;
                }
                self.at += 1;
            }
            Kind::Union(options) => {
                for (index, (name, option)) in options.iter().enumerate() {
                    if index + 1 != usize::from(branch >> 1) {
                        self.absent(option, levels);
                        continue;
                    }
                    let tag = &mut self.columns[shape.columns.start];
                    tag.plain.extend_from_slice(&(name.len() as u32).to_le_bytes());
                    tag.plain.extend_from_slice(name.as_bytes());
                    tag.mark(levels.definition, levels.repetition, shape.repeated);
                    self.present(option, branch, Levels { definition: levels.definition + 1, ..levels });
                }
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn length(&mut self) -> usize {
        match self.rows[self.at] {
            short @ ..0x80 => {
                self.at += 1;
                usize::from(short >> 1)
            }
            _ => read_long(self.rows, &mut self.at) as usize,
        }
    }

    #[inline(always)]
    fn text(&mut self, column: usize) {
        let len = self.length();
        let plain = &mut self.columns[column].plain;
        plain.extend_from_slice(&(len as u32).to_le_bytes());
        append_prefix(plain, &self.rows[self.at..], len);
        self.at += len;
    }

    #[inline(always)]
    fn long(&mut self, column: usize) {
        let value = read_long(self.rows, &mut self.at);
        self.columns[column].plain.extend_from_slice(&value.to_le_bytes());
    }

    /// Like `long`, for a value that is the same in every row and mostly small.
    #[inline(always)]
    fn steady_long(&mut self, column: usize) {
        if self.rows[self.at] & 0x81 != 0 {
            return self.long(column);
        }
        let value = self.length() as u64;
        self.columns[column].plain.extend_from_slice(&value.to_le_bytes());
    }

    #[inline(always)]
    fn fixed<const N: usize>(&mut self, column: usize) {
        self.columns[column].plain.extend_from_slice(&window::<N>(self.rows, self.at));
        self.at += N;
    }
}

impl Shape {
    fn is_nested(&self) -> bool {
        matches!(self.kind, Kind::Struct(_) | Kind::List(_) | Kind::Union(_))
    }
}

impl Drop for Shredder<'_> {
    fn drop(&mut self) {
        let size =
            |column: &Values| column.plain.capacity() + column.definition.capacity() + column.repetition.capacity();
        if self.columns.iter().map(size).sum::<usize>() < 16 * MIB {
            SPARE.set(std::mem::take(&mut self.columns));
        }
    }
}

impl Values {
    pub fn plain(&self) -> &[u8] {
        &self.plain[self.stagger..]
    }

    pub fn definition(&self) -> &[u8] {
        &self.definition[self.stagger..]
    }

    #[inline(always)]
    fn mark_nulls(&mut self, count: usize, repeated: bool) {
        self.definition.resize(self.definition.len() + count, 0);
        if repeated {
            self.repetition.resize(self.repetition.len() + count, 0);
        }
    }

    #[inline(always)]
    fn mark(&mut self, definition: u8, repetition: u8, repeated: bool) {
        self.definition.push(definition);
        if repeated {
            self.repetition.push(repetition);
        }
    }
}
