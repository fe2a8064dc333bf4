//! Finds which of a table's rows outlast a commit, and the columns that hold them together with the new ones.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use hashbrown::HashSet;
use iceberg::spec::{NestedFieldRef, PrimitiveLiteral, PrimitiveType, SchemaRef, Type};
use roaring::RoaringBitmap;

use super::intent::{Intent, Replacement};
use super::staging::{StagedFile, branches, staged_files};
use crate::error::Result;
use crate::json::Cursor;
use crate::schema::Scalar;
use crate::schema::names::METADATA_FIELDS;
use crate::table::catalog::Head;
use crate::table::files::{Conversion, Projection, column_by_id, file_range};
use crate::table::handle::Table;
use crate::table::schema::{CatalogColumns, Evolution, Fields, Ids, literal, pair};
use crate::table::snapshot::{Contents, Deletes, TableFile};
use crate::table::storage::in_parallel;

/// A double holds every integer up to this one.
const MAX_SAFE_INTEGER: i64 = 1 << 53;

#[derive(Default)]
pub struct Survey {
    pub contents: Contents,
    pub deletes: Deletes,
    /// The data files that stay, each with its rows that do not.
    pub kept: Vec<(TableFile, RoaringBitmap)>,
    pub staged: Vec<StagedFile>,
    /// The table's columns go with its rows.
    replaces_columns: bool,
}

impl Survey {
    pub async fn take(table: &Table, head: &Head, intent: Intent, replacement: Replacement) -> Result<Self> {
        let contents = table.manifests.contents(head.metadata.current_snapshot()).await?;
        let data = || contents.files().filter(|file| file.is_data());
        let kept = match replacement {
            Replacement::Nothing => data().map(|file| (file.clone(), RoaringBitmap::new())).collect(),
            Replacement::Everything | Replacement::OnlyIfEmpty => Vec::new(),
            Replacement::GenerationsBelow(minimum) => {
                in_parallel(data().map(|file| rows_below(table, head, file, minimum)))
                    .await?
                    .into_iter()
                    .flatten()
                    .collect()
            }
        };
        let (lowest, highest) = intent.staged_generations();
        let staged = staged_files(table, head, lowest..=highest).await?;
        let replaces_columns = replacement != Replacement::Nothing && kept.is_empty();
        Ok(Self { deletes: Deletes::of(&contents), contents, kept, staged, replaces_columns })
    }

    /// The table's next columns, if this run's are `wanted`.
    pub async fn columns(
        &self,
        table: &Table,
        head: &Head,
        wanted: &Fields,
        pinned: &Ids,
    ) -> Result<Vec<NestedFieldRef>> {
        let mut groups: Vec<(&SchemaRef, Vec<&TableFile>)> = Vec::new();
        for StagedFile { file, schema, .. } in &self.staged {
            match groups.last_mut() {
                Some((last, files)) if Arc::ptr_eq(last, schema) || last.as_struct() == schema.as_struct() => {
                    files.push(file)
                }
                _ => groups.push((schema, vec![file])),
            }
        }
        let staged_schemas = || groups.iter().map(|(schema, _)| schema.as_struct().fields());
        let mut evolution = Evolution::new(&head.metadata, staged_schemas().chain([wanted]));
        for (place, fields) in staged_schemas().enumerate() {
            evolution.merge(fields, &Ids::new(), self.replaces_columns && place == 0);
        }
        evolution.merge(wanted, pinned, self.replaces_columns && groups.is_empty());

        let outright = pair(wanted, &evolution.fields).into_iter().filter(|(own, _)| pinned.contains(&own.id));
        let outright: HashSet<_> = outright.map(|(_, column)| column.id).collect();
        let mut would_round = Ids::new();
        groups.push((head.metadata.current_schema(), self.kept.iter().map(|(file, _)| file).collect()));
        for (schema, files) in groups {
            let fields = schema.as_struct().fields();
            for (old, new) in pair(fields, &evolution.fields).into_iter().filter(|(_, new)| !outright.contains(&new.id))
            {
                let types = (&*old.field_type, &*new.field_type);
                if types == (&Type::Primitive(PrimitiveType::Long), &Type::Primitive(PrimitiveType::Double))
                    && in_parallel(files.iter().map(|file| has_large_integer(table, file, fields, old.id)))
                        .await?
                        .contains(&true)
                {
                    would_round.insert(new.id);
                }
            }
        }
        if !would_round.is_empty() {
            evolution.make_text(&would_round);
        }
        Ok(evolution.fields)
    }
}

/// The columns that the table will have if nothing else changes it. Its files are read only if the answer needs them.
pub async fn columns_at_start(
    table: &Table,
    head: &Head,
    intent: Intent,
    catalog: &CatalogColumns,
) -> Result<Vec<NestedFieldRef>> {
    let (replacement, (lowest, highest)) = (intent.replacement(), intent.staged_generations());
    let unread = Survey { replaces_columns: replacement != Replacement::Nothing, ..Survey::default() };
    let columns = unread.columns(table, head, &catalog.fields, &catalog.pinned).await?;
    let converts = Conversion::is_needed(head.metadata.current_schema().as_struct().fields(), &columns);
    if !converts && branches(head, lowest..=highest).is_empty() {
        return Ok(columns);
    }
    Survey::take(table, head, intent, replacement).await?.columns(table, head, &catalog.fields, &catalog.pinned).await
}

/// The file with its rows of a generation below the minimum, or `None` if those are all its rows. A row with no
/// generation counts as 0, as an object does.
async fn rows_below(
    table: &Table,
    head: &Head,
    data: &TableFile,
    minimum: i64,
) -> Result<Option<(TableFile, RoaringBitmap)>> {
    let column = head.metadata.current_schema().as_struct().field_by_name(METADATA_FIELDS[3]);
    let Some(column) = column.filter(|column| *column.field_type == PrimitiveType::Long.into()) else {
        return Ok(None);
    };
    let (range, least_kept, mut below) =
        (file_range(&data.file, column.id), PrimitiveLiteral::Long(minimum), RoaringBitmap::new());
    match range.bounds {
        _ if !range.may_have_values => return Ok(None),
        Some((_, greatest)) if greatest < least_kept => return Ok(None),
        Some((least, _)) if least >= least_kept && !range.may_have_nulls => {}
        _ => {
            let (file, projection) =
                (table.open_file(&data.file).await?, Projection::new(std::slice::from_ref(column))?);
            let add = move |below: &mut RoaringBitmap, batch: RecordBatch, first: u32| {
                let generations = (first..).zip(batch.column(0).as_primitive::<Int64Type>());
                below.extend(
                    generations
                        .filter(|(_, generation)| generation.unwrap_or(0) < minimum)
                        .map(|(position, _)| position),
                );
                Ok(())
            };
            for row_group in file.row_groups() {
                below = file.scan(row_group, &projection, below, add).await?;
            }
        }
    }
    Ok((below.len() < data.file.record_count()).then(|| (data.clone(), below)))
}

/// Whether a double would round some value of this integer column.
async fn has_large_integer(table: &Table, data: &TableFile, fields: &Fields, id: i32) -> Result<bool> {
    let (range, safe) = (file_range(&data.file, id), -MAX_SAFE_INTEGER..=MAX_SAFE_INTEGER);
    let is_safe = |bound: &PrimitiveLiteral| matches!(bound, PrimitiveLiteral::Long(value) if safe.contains(value));
    if !range.may_have_values || range.bounds.is_some_and(|(least, greatest)| is_safe(&least) && is_safe(&greatest)) {
        return Ok(false);
    }
    let holds_it = |field: &&NestedFieldRef| {
        Projection::new(std::slice::from_ref(*field)).is_ok_and(|column| column.ids.contains(&id))
    };
    let projection = Projection::new(&fields.iter().filter(holds_it).cloned().collect::<Vec<_>>())?;
    let look = move |found: &mut bool, batch: RecordBatch, _| {
        let rounds = |value: i64| {
            let text = format!("{value}\n");
            !Cursor::new(text.as_bytes())
                .value()
                .is_ok_and(|json| literal(json, Scalar::Double).is_ok_and(|double| double.is_exact))
        };
        let values = column_by_id(&batch, id)?;
        *found |= values
            .as_primitive::<Int64Type>()
            .iter()
            .flatten()
            .any(|value| value.unsigned_abs() > MAX_SAFE_INTEGER as u64 && rounds(value));
        Ok(())
    };
    let file = table.open_file(&data.file).await?;
    for row_group in file.row_groups() {
        if file.scan(row_group, &projection, false, look).await? {
            return Ok(true);
        }
    }
    Ok(false)
}
