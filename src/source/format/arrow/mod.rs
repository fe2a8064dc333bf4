//! Makes records of the Arrow arrays that Parquet and ORC are decoded into.

mod cells;
mod form;

use std::io::{BufRead, BufWriter, Write};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use cells::Cells;
pub use form::{Form, Layout, children};

use super::typed::{JOB_SIZE, RECORD_OVERHEAD, ensure_distinct};
use crate::error::{Error, Result};
use crate::memory::{KIB, MIB};
use crate::source::object::{Input, Ranges, no_temporary_file};
use crate::source::record::{Column, Place, Records};
use crate::source::schema::Columns;
use crate::store::ReadAhead;

/// About what a value takes once it is decoded, or as JSON, however small it is stored.
pub const VALUE_SIZE: usize = 12;
/// The memory for the columns that are decoded side by side.
const BAND_MEMORY: usize = 96 * MIB;

/// Gets a number of rows, and their array for each column of a band.
pub type Take<'a> = &'a mut dyn FnMut(usize, Vec<ArrayRef>) -> Result<()>;

/// The wanted columns of one file.
pub struct Table {
    columns: Arc<[(Column, Form)]>,
    /// Where each is among all of the file's.
    pub places: Vec<usize>,
    /// About the bytes of a record, without its values.
    frame: usize,
    rows: u64,
}

pub fn columns(forms: &[Form]) -> Result<Columns> {
    ensure_distinct(forms.iter().map(|form| form.name.as_str()))?;
    Ok(forms.iter().map(|form| (form.name.clone(), form.schema(0))).collect())
}

pub fn encrypted(column: &str) -> Error {
    Error::config(format!(
        "its column `{column}` is encrypted. Leave it out with `read_columns`, or write it without encryption."
    ))
}

/// Parts columns into bands that can each be decoded at once, given the memory that each column needs.
pub fn bands(needs: impl IntoIterator<Item = usize>) -> Vec<Range<usize>> {
    let (mut bands, mut band, mut used) = (Vec::new(), 0..0, 0usize);
    for need in needs {
        if used.saturating_add(need) > BAND_MEMORY && !band.is_empty() {
            bands.push(band.clone());
            (band.start, used) = (band.end, 0);
        }
        (band.end, used) = (band.end + 1, used.saturating_add(need));
    }
    bands.push(band);
    bands
}

impl Table {
    pub fn new(forms: Vec<Form>, records: &Records) -> Result<Self> {
        ensure_distinct(forms.iter().map(|form| form.name.as_str()))?;
        let wanted = records.shape().columns(forms.iter().map(|form| form.name.as_str()));
        let wanted = wanted.into_iter().zip(forms).enumerate();
        let (places, columns): (_, Vec<_>) =
            wanted.filter_map(|(place, (column, form))| Some((place, (column?, form)))).unzip();
        let frame = RECORD_OVERHEAD + columns.iter().map(|(_, form)| form.key.len()).sum::<usize>();
        Ok(Self { columns: columns.into(), places, frame, rows: 0 })
    }

    pub fn name(&self, column: usize) -> &str {
        &self.columns[column].1.name
    }

    /// The rows that make a job, if `rows` of them have `bytes` of values.
    pub fn batch_size(&self, rows: usize, bytes: usize) -> usize {
        (JOB_SIZE / self.frame.saturating_add(bytes / rows.max(1))).max(1)
    }

    /// Writes a row group or a stripe. `decode` is called for each band in turn, and must give all its rows.
    pub fn write(
        &mut self,
        records: &mut Records,
        rows: usize,
        bands: &[Range<usize>],
        mut decode: impl FnMut(&Self, Range<usize>, Take) -> Result<()>,
    ) -> Result<()> {
        let mut next = self.rows;
        let mut spawn = |rows: usize, arrays| {
            next += rows as u64;
            self.spawn(records, next - rows as u64, rows, arrays)
        };
        match bands {
            _ if self.columns.is_empty() => {
                let size = self.batch_size(rows, 0);
                (0..rows).step_by(size).try_for_each(|done| spawn(size.min(rows - done), Vec::new()))?;
            }
            [all] => decode(self, all.clone(), &mut spawn)?,
            _ => self.write_by_bands(records, rows, bands, decode)?,
        }
        self.rows += rows as u64;
        Ok(())
    }

    fn spawn(&self, records: &mut Records, before: u64, rows: usize, arrays: Vec<ArrayRef>) -> Result<()> {
        let columns = self.columns.clone();
        let held = cells(&columns, &arrays).iter().map(|(_, cells)| cells.weight()).sum();
        records.spawn(held, move |batch| {
            let cells = cells(&columns, &arrays);
            (0..rows).try_for_each(|row| {
                batch.begin();
                for (column, cells) in &cells {
                    cells.write(batch.field(column), row);
                }
                batch.end(|| Place::Row(before + row as u64 + 1))
            })
        })
    }

    /// Each band's fields go to a temporary file, a line for each row, and then the lines are joined.
    fn write_by_bands(
        &self,
        records: &mut Records,
        rows: usize,
        bands: &[Range<usize>],
        mut decode: impl FnMut(&Self, Range<usize>, Take) -> Result<()>,
    ) -> Result<()> {
        let file = tempfile::tempfile().map_err(no_temporary_file)?;
        let (mut writer, mut line, mut size) = (BufWriter::with_capacity(MIB, &file), Vec::new(), 0);
        let mut spans = Vec::new();
        for band in bands {
            let start = size;
            decode(self, band.clone(), &mut |rows, arrays| {
                let cells = cells(&self.columns[band.clone()], &arrays);
                (0..rows).try_for_each(|row| {
                    line.clear();
                    for (column, cells) in &cells {
                        column.write_key(&mut line);
                        cells.write(&mut line, row);
                    }
                    line.push(b'\n');
                    size += line.len() as u64;
                    writer.write_all(&line).map_err(no_temporary_file)
                })
            })?;
            spans.push(start..size);
        }
        writer.into_inner().map_err(|error| no_temporary_file(error.into_error()))?;
        let (lines, pace) = (Ranges::Disk(file.into(), size), ReadAhead { piece: 128 * KIB, ahead: 1 });
        let mut readers: Vec<_> = spans.into_iter().map(|span| lines.reader(span, pace)).collect();
        let batch = records.batch()?;
        (1..=rows as u64).try_for_each(|row| {
            batch.begin();
            for reader in &mut readers {
                reader.read_until(b'\n', batch.fields()).map_err(Input::error)?;
                batch.fields().pop();
            }
            batch.end(|| Place::Row(self.rows + row))
        })
    }
}

fn cells<'a>(columns: &'a [(Column, Form)], arrays: &'a [ArrayRef]) -> Vec<(&'a Column, Cells<'a>)> {
    columns.iter().zip(arrays).map(|((column, form), array)| (column, Cells::new(form, array))).collect()
}
