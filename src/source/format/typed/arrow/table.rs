//! Writes the row groups of a Parquet file, or the stripes of an ORC file, as records.
//!
//! The columns of a row group are decoded side by side. If they do not fit in memory together, they are decoded in
//! several passes, whose JSON meets again in a temporary file.

use std::io::{BufRead, BufWriter, Write};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;

use super::column_type::ColumnType;
use super::encoder::ArrayEncoder;
use crate::error::Result;
use crate::memory::MIB;
use crate::source::fetch::{RandomAccess, no_temporary_file, read_error};
use crate::source::format::typed::scalar::{JOB_SIZE, RECORD_OVERHEAD, ensure_distinct};
use crate::source::record::schema::Columns;
use crate::source::record::value::MAX_RECORD;
use crate::source::record::{Column, Position, RecordSink};

/// About what a value takes once it is decoded, or as JSON, however small it is stored.
pub const VALUE_SIZE: usize = 12;
/// The memory for the columns of one pass.
const PASS_MEMORY: usize = 128 * MIB;

/// Gets a number of rows, and their array for each column of a pass.
pub type TakeBatch<'a> = &'a mut dyn FnMut(usize, Vec<ArrayRef>) -> Result<()>;

/// The wanted columns of one file.
pub struct Table {
    columns: Arc<[(Column, ColumnType)]>,
    /// The index of each among all the file's columns.
    pub indexes: Vec<usize>,
    /// About the bytes of a record without its values.
    overhead: usize,
    rows_written: u64,
}

pub fn columns(types: &[ColumnType]) -> Result<Columns> {
    ensure_distinct(types.iter().map(|ty| ty.name.as_str()))?;
    Ok(types.iter().map(|ty| (ty.name.clone(), ty.schema(0))).collect())
}

/// The columns of each pass, given the memory that each column needs.
pub fn plan_passes(needs: impl IntoIterator<Item = usize>) -> Vec<Range<usize>> {
    let (mut passes, mut pass, mut used) = (Vec::new(), 0..0, 0usize);
    for need in needs {
        if used.saturating_add(need) > PASS_MEMORY && !pass.is_empty() {
            passes.push(pass.clone());
            (pass.start, used) = (pass.end, 0);
        }
        (pass.end, used) = (pass.end + 1, used.saturating_add(need));
    }
    passes.push(pass);
    passes
}

impl Table {
    pub fn new(types: Vec<ColumnType>, sink: &RecordSink) -> Result<Self> {
        ensure_distinct(types.iter().map(|ty| ty.name.as_str()))?;
        let wanted = sink.template().columns(types.iter().map(|ty| ty.name.as_str()));
        let wanted = wanted.into_iter().zip(types).enumerate();
        let (indexes, columns): (_, Vec<_>) =
            wanted.filter_map(|(index, (column, ty))| Some((index, (column?, ty)))).unzip();
        let overhead = RECORD_OVERHEAD + columns.iter().map(|(_, ty)| ty.key.len()).sum::<usize>();
        Ok(Self { columns: columns.into(), indexes, overhead, rows_written: 0 })
    }

    pub fn name(&self, column: usize) -> &str {
        &self.columns[column].1.name
    }

    /// The rows that make one job, if `rows` of them have `bytes` of values.
    pub fn batch_size(&self, rows: usize, bytes: usize) -> usize {
        (JOB_SIZE / self.overhead.saturating_add(bytes / rows.max(1))).max(1)
    }

    /// Writes a row group. `decode` is called with the columns of each pass in turn, and must give all their rows.
    pub fn write(
        &mut self,
        sink: &mut RecordSink,
        rows: usize,
        passes: &[Range<usize>],
        mut decode: impl FnMut(&Self, Range<usize>, TakeBatch) -> Result<()>,
    ) -> Result<()> {
        let mut next = self.rows_written;
        let mut spawn = |rows: usize, arrays| {
            next += rows as u64;
            self.spawn(sink, next - rows as u64, rows, arrays)
        };
        match passes {
            _ if self.columns.is_empty() => {
                let size = self.batch_size(rows, 0);
                (0..rows).step_by(size).try_for_each(|done| spawn(size.min(rows - done), Vec::new()))?;
            }
            [all] => decode(self, all.clone(), &mut spawn)?,
            _ => self.write_in_passes(sink, rows, passes, decode)?,
        }
        self.rows_written += rows as u64;
        Ok(())
    }

    fn spawn(&self, sink: &mut RecordSink, rows_before: u64, rows: usize, arrays: Vec<ArrayRef>) -> Result<()> {
        let columns = self.columns.clone();
        let values: usize = encoders(&columns, &arrays).iter().map(|(_, encoder)| encoder.size()).sum();
        sink.spawn(values + self.overhead, move |writer| {
            let encoders = encoders(&columns, &arrays);
            (0..rows).try_for_each(|row| {
                writer.begin();
                for (column, encoder) in &encoders {
                    encoder.write(writer.field(column), row);
                }
                writer.end(|| Position::Row(rows_before + row as u64 + 1))
            })
        })
    }

    /// Each pass writes its fields to a temporary file, a line for each row, and then the lines are joined.
    fn write_in_passes(
        &self,
        sink: &mut RecordSink,
        rows: usize,
        passes: &[Range<usize>],
        mut decode: impl FnMut(&Self, Range<usize>, TakeBatch) -> Result<()>,
    ) -> Result<()> {
        let file = tempfile::tempfile().map_err(no_temporary_file)?;
        let (mut spill, mut line, mut size) = (BufWriter::with_capacity(MIB, &file), Vec::new(), 0);
        let mut spans = Vec::new();
        for pass in passes {
            let start = size;
            decode(self, pass.clone(), &mut |rows, arrays| {
                let encoders = encoders(&self.columns[pass.clone()], &arrays);
                (0..rows).try_for_each(|row| {
                    line.clear();
                    for (column, encoder) in &encoders {
                        column.write_key(&mut line);
                        encoder.write(&mut line, row);
                    }
                    line.push(b'\n');
                    size += line.len() as u64;
                    spill.write_all(&line).map_err(no_temporary_file)
                })
            })?;
            spans.push(start..size);
        }
        spill.into_inner().map_err(|error| no_temporary_file(error.into_error()))?;
        let mut readers = RandomAccess::Disk(file.into(), size).readers([spans])?;
        let writer = sink.writer()?;
        (1..=rows as u64).try_for_each(|row| {
            writer.begin();
            for reader in &mut readers {
                let fields = writer.fields();
                reader.read_until(b'\n', fields).map_err(read_error)?;
                fields.pop();
                // A record past the limit is refused, so no more of it need be kept.
                fields.truncate(MAX_RECORD + 1);
            }
            writer.end(|| Position::Row(self.rows_written + row))
        })
    }
}

fn encoders<'a>(columns: &'a [(Column, ColumnType)], arrays: &'a [ArrayRef]) -> Vec<(&'a Column, ArrayEncoder<'a>)> {
    columns.iter().zip(arrays).map(|((column, ty), array)| (column, ArrayEncoder::new(ty, array))).collect()
}
