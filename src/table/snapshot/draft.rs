//! The next version of a table's metadata, while it is put together.

use std::collections::HashMap;

use iceberg::TableUpdate;
use iceberg::spec::{
    PartitionSpec, Schema, SortOrder, TableMetadata, TableMetadataBuilder, Transform, UnboundPartitionSpec,
};

use crate::error::Result;
use crate::schema::{Target, names};
use crate::table::catalog::Head;
use crate::table::schema::{Fields, to_schema};

pub struct Draft {
    pub metadata: TableMetadata,
    pub updates: Vec<TableUpdate>,
    /// The URIs of the files that it adds, of any kind.
    pub new_files: Vec<String>,
    /// The version before, until the metadata's log has it.
    previous: Option<String>,
}

impl Draft {
    pub fn of(head: &Head) -> Self {
        Self {
            metadata: head.metadata.clone(),
            updates: Vec::new(),
            new_files: Vec::new(),
            previous: head.location.clone(),
        }
    }

    pub fn edit(
        mut self,
        edit: impl FnOnce(TableMetadataBuilder) -> iceberg::Result<TableMetadataBuilder>,
    ) -> Result<Self> {
        let built = edit(self.metadata.into_builder(self.previous.take()))?.build()?;
        self.updates.extend(built.changes);
        Ok(Self { metadata: built.metadata, ..self })
    }

    /// An empty value removes the property.
    pub fn set_property(self, name: &str, value: &str) -> Result<Self> {
        match value {
            _ if self.metadata.properties().get(name).map_or("", String::as_str) == value => Ok(self),
            "" => self.edit(|builder| builder.remove_properties(&[name.into()])),
            _ => self.edit(|builder| builder.set_properties(HashMap::from([(name.into(), value.into())]))),
        }
    }

    /// A partitioning, sort order or identifier that has lost a column is given up.
    pub fn set_columns(mut self, fields: &Fields) -> Result<Self> {
        let (old, schema) = (self.metadata.current_schema().clone(), to_schema(fields)?);
        if old.as_struct() == schema.as_struct() {
            return Ok(self);
        }
        let has = |id: i32| schema.field_by_id(id).is_some();
        if !self.metadata.default_sort_order().fields.iter().all(|field| has(field.source_id)) {
            let last_added = TableMetadataBuilder::LAST_ADDED.into();
            self = self.edit(|builder| {
                builder.add_sort_order(SortOrder::unsorted_order())?.set_default_sort_order(last_added)
            })?;
        }
        if !fits(self.metadata.default_partition_spec(), &schema) {
            let unpartitioned;
            (self, unpartitioned) = self.with_spec(&[])?;
            self = self.edit(|builder| builder.set_default_partition_spec(unpartitioned))?;
        }
        let identifier: Vec<_> = old.identifier_field_ids().filter(|_| old.identifier_field_ids().all(has)).collect();
        let schema = schema.into_builder().with_identifier_field_ids(identifier).build()?;
        self.edit(|builder| builder.add_current_schema(schema))
    }

    /// Finds or adds the partition spec with these source columns and transforms, and gives its id.
    pub fn with_spec(self, wanted: &[(i32, Transform)]) -> Result<(Self, i32)> {
        let find = |metadata: &TableMetadata| {
            let specs = [metadata.default_partition_spec()].into_iter().chain(metadata.partition_specs_iter());
            let mut same = specs.filter(|spec| {
                spec.fields().iter().map(|field| (field.source_id, field.transform)).eq(wanted.iter().copied())
            });
            same.next().map(|spec| spec.spec_id())
        };
        if let Some(id) = find(&self.metadata) {
            return Ok((self, id));
        }
        let (mut spec, mut names) = (UnboundPartitionSpec::builder(), Vec::new());
        for &(id, transform) in wanted {
            let name = self.partition_name(id, transform, &names);
            spec = spec.add_partition_field(id, &name, transform)?;
            names.push(name);
        }
        let draft = self.edit(|builder| builder.add_partition_spec(spec.build()))?;
        let id = find(&draft.metadata).unwrap_or_default();
        Ok((draft, id))
    }

    fn partition_name(&self, id: i32, transform: Transform, taken: &[String]) -> String {
        let known = || self.metadata.partition_specs_iter().flat_map(|spec| spec.fields());
        if let Some(same) = known().find(|field| (field.source_id, field.transform) == (id, transform)) {
            return same.name.clone();
        }
        let column = self.metadata.current_schema().name_by_field_id(id).unwrap_or_default();
        // A manifest is an Avro file, in which the name is a field's.
        let name = match transform {
            Transform::Identity => names::legal(column, Target::Avro),
            _ => names::legal(&format!("{column}_{}", transform.to_string().replace(['[', ']'], "")), Target::Avro),
        };
        let is_taken = |name: &str| {
            let is_column =
                name != column && self.metadata.schemas_iter().any(|schema| schema.field_by_name(name).is_some());
            is_column || known().any(|field| field.name == name) || taken.iter().any(|taken| taken == name)
        };
        if is_taken(&name) { names::suffixed(&name, is_taken) } else { name }
    }

    pub fn has_snapshot(&self) -> bool {
        self.updates.iter().any(|update| matches!(update, TableUpdate::AddSnapshot { .. }))
    }
}

/// Whether files can still be added under this spec.
pub fn can_use_spec(metadata: &TableMetadata, id: i32) -> bool {
    metadata.partition_spec_by_id(id).is_some_and(|spec| fits(spec, metadata.current_schema()))
}

/// Whether the schema has all the spec's source columns.
pub fn fits(spec: &PartitionSpec, schema: &Schema) -> bool {
    spec.fields().iter().all(|field| schema.field_by_id(field.source_id).is_some())
}
