//! The partitioning that a run writes by, and the table's spec for it.
//!
//! A table records the `partition_by` that it was last given. While that stays the same, the table's own spec counts, so
//! a change that another engine has made is kept.

use std::sync::Arc;

use hashbrown::HashMap;
use iceberg::spec::{DataFile, NestedFieldRef, Struct, Transform};

use crate::destination::plan::EXTRACTED_AT;
use crate::error::{Error, Result};
use crate::protocol::catalog::StreamName;
use crate::schema::{Property, Scalar, Type};
use crate::table::catalog::Head;
use crate::table::files::{FileKind, parse_name, with_partition};
use crate::table::partition::{PartitionBy, PartitionColumn};
use crate::table::schema::{Fields, pair, property_at, source_paths};
use crate::table::snapshot::{Draft, TableFile};

const PROPERTY: &str = "airbyte.partition-by";

pub struct Partitioning {
    pub columns: Vec<PartitionColumn>,
    setting: String,
}

impl Partitioning {
    /// As the config has it. `fields` and `properties` are two forms of the same columns.
    pub fn configured(
        stream: &StreamName,
        setting: &[PartitionBy],
        fields: &Fields,
        properties: &[Property],
    ) -> Result<Self> {
        let candidates = candidates(fields);
        let column = |entry: &PartitionBy| {
            let is_named =
                |path: &[String]| entry.column == if path.is_empty() { EXTRACTED_AT.into() } else { path.join(".") };
            let problem =
                match candidates.iter().find(|(path, _)| is_named(path) && (path.is_empty() || !properties.is_empty()))
                {
                    None => {
                        "names a field that the stream does not have. Select the field, or change `partition_by`".into()
                    }
                    Some((path, field)) => match new_column(path, field, entry.transform, properties) {
                        Some(column) => return Ok(column),
                        None => format!(
                            "does not suit the column's type, {:.40}. Change it, or `column_types`",
                            field.field_type.to_string()
                        ),
                    },
                };
            Err(Error::config(format!("`{entry}` in the `partition_by` of stream `{stream}` {problem}.")))
        };
        let columns: Vec<_> = setting.iter().map(column).collect::<Result<_>>()?;
        let kinds: Vec<_> = columns.iter().map(|column| (column.field.id, column.transform.dedup_name())).collect();
        if let Some(place) = (0..kinds.len()).find(|place| kinds[..*place].contains(&kinds[*place])) {
            return Err(Error::config(format!(
                "`{}` in the `partition_by` of stream `{stream}` adds nothing to an earlier entry. Keep only the finer one.",
                setting[place]
            )));
        }
        Ok(Self { columns, setting: setting.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ") })
    }

    /// `fields` are the columns that this run writes.
    pub fn for_table(
        stream: &StreamName,
        setting: &[PartitionBy],
        fields: &Fields,
        properties: &[Property],
        head: &Head,
    ) -> Result<Self> {
        let mut own = Self::configured(stream, setting, fields, properties)?;
        let written = by_id(head.metadata.current_schema().as_struct().fields(), fields);
        let spec = head.metadata.default_partition_spec().fields();
        if head.property(PROPERTY).unwrap_or_default() == own.setting {
            let candidates = candidates(fields);
            let column = |source_id, transform| {
                let (path, field) = candidates.iter().find(|(_, field)| written.get(&source_id) == Some(field))?;
                new_column(path, field, transform, properties)
            };
            // If this run cannot follow the table's spec, it writes by its own.
            if let Some(columns) = spec.iter().map(|field| column(field.source_id, field.transform)).collect() {
                own.columns = columns;
            }
        }
        let changed =
            spec.iter().filter_map(|field| written.get(&field.source_id).filter(|new| new.id != field.source_id));
        if let Some(field) =
            changed.into_iter().find(|field| own.columns.iter().any(|column| column.field.id == field.id))
        {
            return Err(Error::config(format!(
                "The table of stream `{stream}` is partitioned by `{}`, whose type has changed. Keep its old type with \
                 `column_types`, or take it out of `partition_by` for one sync.",
                field.name
            )));
        }
        Ok(own)
    }

    /// Gives the run's files a spec. `written` are their columns. They count as unpartitioned if the table has no column
    /// for a partition value, which is never wrong.
    pub fn place(
        &self,
        mut draft: Draft,
        written: &Fields,
        files: &[&Arc<DataFile>],
    ) -> Result<(Draft, Vec<TableFile>)> {
        let (sources, mut placed, mut ids) = (self.sources(&draft, written), Vec::new(), [None; 2]);
        for file in files {
            let is_tombstones = parse_name(file.file_path()).is_some_and(|(_, kind)| kind == FileKind::Tombstones);
            let sources = sources.as_deref().filter(|_| !is_tombstones);
            let id = match &mut ids[usize::from(sources.is_some())] {
                Some(id) => *id,
                unknown => {
                    let id;
                    (draft, id) = draft.with_spec(sources.unwrap_or_default())?;
                    *unknown.insert(id)
                }
            };
            let file = if sources.is_some() { Arc::clone(file) } else { with_partition(file, Struct::empty())?.into() };
            placed.push(TableFile::new(file, id));
        }
        Ok((draft, placed))
    }

    /// Makes this the table's partitioning, if the setting has changed.
    pub fn adopt(&self, draft: Draft, written: &Fields) -> Result<Draft> {
        let is_new = draft.metadata.properties().get(PROPERTY).map_or("", String::as_str) != self.setting;
        let Some(sources) = self.sources(&draft, written).filter(|_| is_new) else { return Ok(draft) };
        let (draft, id) = draft.with_spec(&sources)?;
        draft.edit(|builder| builder.set_default_partition_spec(id))?.set_property(PROPERTY, &self.setting)
    }

    /// `None` unless the draft has each column just as it is written.
    fn sources(&self, draft: &Draft, written: &Fields) -> Option<Vec<(i32, Transform)>> {
        let stored = by_id(written, draft.metadata.current_schema().as_struct().fields());
        let source = |PartitionColumn { field, transform, .. }: &PartitionColumn| {
            let stored = stored.get(&field.id)?;
            (stored.id == field.id && stored.field_type == field.field_type).then_some((field.id, *transform))
        };
        self.columns.iter().map(source).collect()
    }
}

/// The counterpart of each field of `from`, by that field's id.
fn by_id(from: &Fields, to: &Fields) -> HashMap<i32, NestedFieldRef> {
    pair(from, to).into_iter().map(|(field, other)| (field.id, other)).collect()
}

/// `_airbyte_extracted_at`, which has an empty path, and the source's fields.
fn candidates(fields: &Fields) -> Vec<(Vec<String>, NestedFieldRef)> {
    [(Vec::new(), fields[1].clone())].into_iter().chain(source_paths(fields)).collect()
}

fn new_column(
    path: &[String],
    field: &NestedFieldRef,
    transform: Transform,
    properties: &[Property],
) -> Option<PartitionColumn> {
    let scalar = match property_at(properties, path) {
        None if path.is_empty() => Scalar::Timestamp { zoned: true },
        Some(Type::Scalar(scalar)) => *scalar,
        _ => return None,
    };
    PartitionColumn::new(path.into(), field.clone(), scalar, transform)
}
