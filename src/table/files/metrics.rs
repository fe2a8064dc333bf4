//! What a manifest says of a Parquet file, from the file's footer: <https://iceberg.apache.org/spec/#data-file-fields>.

use std::collections::HashMap;

use iceberg::spec::{
    DataContentType, DataFile, DataFileBuilder, DataFileFormat, Datum, PrimitiveLiteral, PrimitiveType, Schema, Struct,
};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::statistics::Statistics;

use crate::error::{Error, Result};

/// A manifest entry takes about a kilobyte of memory for every four columns, in each reader.
const MAX_COLUMNS: usize = 1000;

/// What is known of one column's values in a file or row group.
pub struct ColumnRange {
    pub may_have_nulls: bool,
    pub may_have_values: bool,
    /// The least and the greatest.
    pub bounds: Option<(PrimitiveLiteral, PrimitiveLiteral)>,
}

pub fn file_range(file: &DataFile, id: i32) -> ColumnRange {
    let nulls = file.null_value_counts().get(&id).copied();
    let bounds = file.lower_bounds().get(&id).zip(file.upper_bounds().get(&id));
    ColumnRange {
        may_have_nulls: nulls != Some(0),
        may_have_values: nulls != Some(file.record_count()),
        bounds: bounds.map(|(least, greatest)| (least.literal().clone(), greatest.literal().clone())),
    }
}

/// For a column that lies in no list.
pub fn row_group_range(chunk: &ColumnChunkMetaData, ty: &PrimitiveType) -> ColumnRange {
    let nulls = chunk.statistics().and_then(Statistics::null_count_opt);
    ColumnRange {
        may_have_nulls: nulls != Some(0),
        may_have_values: nulls != Some(chunk.num_values() as u64),
        bounds: chunk_bounds(chunk, ty).map(|[least, greatest]| (least.into(), greatest.into())),
    }
}

fn chunk_bounds(chunk: &ColumnChunkMetaData, ty: &PrimitiveType) -> Option<[Datum; 2]> {
    use PrimitiveType as P;
    use parquet::basic::{LogicalType, TimeUnit};
    let statistics = chunk.statistics().filter(|statistics| !statistics.is_min_max_deprecated())?;
    let in_micros =
        matches!(chunk.column_descr().logical_type_ref(), Some(LogicalType::Timestamp { unit: TimeUnit::MICROS, .. }));
    let datum = |plain: Option<&[u8]>| match (ty, statistics) {
        // Parquet's plain encoding is Iceberg's too: <https://iceberg.apache.org/spec/#binary-single-value-serialization>.
        (P::Boolean, Statistics::Boolean(_))
        | (P::Int | P::Date | P::Long, Statistics::Int32(_))
        | (P::Long, Statistics::Int64(_))
        | (P::Float, Statistics::Float(_))
        | (P::Double, Statistics::Double(_))
        | (P::String, Statistics::ByteArray(_))
        | (P::Decimal { .. }, Statistics::FixedLenByteArray(_)) => Datum::try_from_bytes(plain?, ty.clone()).ok(),
        (P::Timestamp | P::Timestamptz, Statistics::Int64(_)) if in_micros => {
            Datum::try_from_bytes(plain?, ty.clone()).ok()
        }
        (P::Decimal { .. }, Statistics::Int32(_) | Statistics::Int64(_)) => {
            Datum::try_from_bytes(&plain?.iter().rev().copied().collect::<Vec<_>>(), ty.clone()).ok()
        }
        _ => None,
    };
    Some([datum(statistics.min_bytes_opt())?, datum(statistics.max_bytes_opt())?])
}

/// `schema` is the one that the file was written with.
pub fn describe(
    uri: String,
    size: u64,
    footer: &ParquetMetaData,
    schema: &Schema,
    content: DataContentType,
    partition: Struct,
) -> Result<DataFile> {
    let (mut sizes, mut values, mut nulls) = (HashMap::new(), HashMap::new(), HashMap::new());
    let (mut lower, mut upper) = (HashMap::new(), HashMap::new());
    let columns = footer.file_metadata().schema_descr().columns().iter().enumerate();
    for (index, column) in columns.filter(|(_, column)| column.max_rep_level() == 0).take(MAX_COLUMNS) {
        let id = column.self_type().get_basic_info().id();
        let Some(ty) = schema.field_by_id(id).and_then(|field| field.field_type.as_primitive_type()) else { continue };
        let chunks = || footer.row_groups().iter().map(|group| group.column(index));
        let null_count = |chunk: &ColumnChunkMetaData| chunk.statistics()?.null_count_opt();
        sizes.insert(id, chunks().map(|chunk| chunk.compressed_size() as u64).sum());
        values.insert(id, chunks().map(|chunk| chunk.num_values() as u64).sum());
        nulls.extend(chunks().map(null_count).sum::<Option<u64>>().map(|count| (id, count)));
        let with_values = chunks().filter(|chunk| null_count(chunk) != Some(chunk.num_values() as u64));
        let bounds: Option<Vec<_>> = with_values.map(|chunk| chunk_bounds(chunk, ty)).collect();
        let widen = |[a, b]: [Datum; 2], [c, d]: [Datum; 2]| [if c < a { c } else { a }, if d > b { d } else { b }];
        if let Some([least, greatest]) = bounds.into_iter().flatten().reduce(widen) {
            lower.insert(id, least);
            upper.insert(id, greatest);
        }
    }
    let starts = footer.row_groups().iter().filter_map(|group| Some(group.columns().first()?.byte_range().0 as i64));
    let mut file = DataFileBuilder::default();
    file.content(content)
        .file_path(uri)
        .file_size_in_bytes(size)
        .record_count(footer.file_metadata().num_rows() as u64);
    file.column_sizes(sizes).value_counts(values).null_value_counts(nulls).lower_bounds(lower).upper_bounds(upper);
    build(file.split_offsets(Some(starts.collect())).partition(partition))
}

/// For a file that `describe` has described.
pub fn with_partition(file: &DataFile, partition: Struct) -> Result<DataFile> {
    let mut copy = DataFileBuilder::default();
    copy.content(file.content_type()).file_path(file.file_path().into()).file_size_in_bytes(file.file_size_in_bytes());
    copy.record_count(file.record_count()).column_sizes(file.column_sizes().clone());
    copy.value_counts(file.value_counts().clone()).null_value_counts(file.null_value_counts().clone());
    copy.lower_bounds(file.lower_bounds().clone()).upper_bounds(file.upper_bounds().clone());
    build(copy.split_offsets(file.split_offsets().map(Vec::from)).partition(partition))
}

fn build(file: &mut DataFileBuilder) -> Result<DataFile> {
    let built = file.file_format(DataFileFormat::Parquet).build();
    built.map_err(|error| Error::system(format!("Cannot describe a data file: {error}. Please report this.")))
}
