//! Opens each stream's table, and fits the destination's plan to it.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use hashbrown::HashMap;

use super::catalog::{Head, TableName};
use super::commit::{Intent, Partitioning, StreamTable, columns_at_start};
use super::committer::{PARALLEL_TABLES, TableCommitter, TableWriter, no_files};
use super::config::TableConfig;
use super::dedup::{DELETED_AT, Dedup};
use super::handle::{Table, Warehouse};
use super::rules::Rules;
use super::schema::{CatalogColumns, to_schema};
use crate::destination::plan::{StreamPlan, SyncPlan};
use crate::error::{Error, Result};
use crate::protocol::catalog::{ConfiguredStream, StreamName};

/// The stream that a table belongs to, before its name was made legal.
const OWNER: &str = "airbyte.stream";

struct Planner<'a> {
    config: &'a TableConfig,
    warehouse: &'a Arc<Warehouse>,
    /// The run's start, in microseconds.
    clock: i64,
    sync_id: i64,
    job_id: Option<i64>,
}

pub async fn open_tables(
    config: &TableConfig,
    warehouse: &Arc<Warehouse>,
    plan: &mut SyncPlan,
) -> Result<TableCommitter> {
    let planner = Planner {
        config,
        warehouse,
        clock: plan.started.timestamp_micros(),
        sync_id: plan.sync_id,
        job_id: plan.job_id,
    };
    planner.refuse_shared_tables(plan)?;
    // No table is opened until the whole catalog has been checked.
    let mut openings = Vec::new();
    for stream in &mut plan.streams {
        let configured = stream.configured.take().unwrap_or_default();
        let dedup = planner.check_stream(stream, &configured)?;
        openings.push(planner.open(stream, configured, dedup));
    }
    Ok(TableCommitter { tables: stream::iter(openings).buffered(PARALLEL_TABLES).try_collect().await? })
}

impl Planner<'_> {
    fn refuse_shared_tables(&self, plan: &SyncPlan) -> Result<()> {
        let mut by_table = HashMap::new();
        for stream in &plan.streams {
            let table = TableName::of(&self.config.with_namespace(&stream.destination_name));
            // Some catalogs ignore case.
            let spelling = if self.config.has_catalog() { table.to_string().to_lowercase() } else { table.to_string() };
            if let Some(first) = by_table.insert(spelling, &stream.name) {
                return Err(shared_table(&table, &format!("`{first}`"), &stream.name));
            }
        }
        Ok(())
    }

    fn columns(&self, stream: &StreamPlan, configured: &ConfiguredStream) -> Result<CatalogColumns> {
        CatalogColumns::new(
            configured,
            &self.config.shared.value_rules_for([&stream.name, &stream.destination_name]).column_types,
        )
    }

    fn check_stream(&self, stream: &StreamPlan, configured: &ConfiguredStream) -> Result<Option<Dedup>> {
        if stream.takes_files {
            return Err(no_files());
        }
        let columns = self.columns(stream, configured)?;
        let partition_by = self.config.partition_by([&stream.name, &stream.destination_name]);
        Partitioning::configured(&stream.name, partition_by, &columns.fields, &columns.properties)?;
        configured.deduplicates().then(|| Dedup::new(configured, &columns)).transpose()
    }

    async fn open(
        &self,
        stream: &mut StreamPlan,
        configured: Box<ConfiguredStream>,
        dedup: Option<Dedup>,
    ) -> Result<TableWriter> {
        let (catalog, columns) = (&self.warehouse.catalog, self.columns(stream, &configured)?);
        let full_name = self.config.with_namespace(&stream.destination_name);
        let name = TableName::of(&full_name);
        let head = catalog.open(&name, columns.schema()?).await?;
        let table =
            Table::new(self.warehouse, name, &head, configured.sync_id.unwrap_or(self.sync_id), stream.generation_id)?;
        let intent = Intent::of(stream, &head, self.clock, self.job_id);
        let properties = vec![(OWNER, owner(&table.name, &head, &full_name, stream, intent)?)];
        catalog.announce(&table.name, &head).await?;

        let written = columns.for_table(&columns_at_start(&table, &head, intent, &columns).await?);
        dedup.as_ref().map(|dedup| dedup.columns(&written.fields)).transpose()?;
        let partition_by = self.config.partition_by([&stream.name, &stream.destination_name]);
        let target = Arc::new(StreamTable {
            table,
            stream: stream.name.clone(),
            intent,
            schema: to_schema(&written.fields)?.into(),
            pinned: written.pinned,
            partitioning: Partitioning::for_table(
                &stream.name,
                partition_by,
                &written.fields,
                &written.for_encoder.columns,
                &head,
            )?,
            dedup,
            properties,
            first_sequence: head.metadata.last_sequence_number(),
            run_start: uuid::Uuid::now_v7(),
        });
        let is_change_log = columns.properties.iter().any(|property| property.name == DELETED_AT);
        let rules = Arc::new(Rules::new(target.clone(), is_change_log));
        stream.is_partitioned = target.dedup.is_some() || !target.partitioning.columns.is_empty();
        stream.encoder.write_to_table(written.for_encoder, &rules.watched_keys());
        stream.keys.write_to_table(&target.table.new_files.folder, rules.clone());
        Ok(TableWriter::new(target, rules, head))
    }
}

/// The owner to record. Named syncs may append to one table, but only the one that made it may replace it.
fn owner(
    table: &TableName,
    head: &Head,
    full_name: &StreamName,
    stream: &StreamPlan,
    intent: Intent,
) -> Result<String> {
    type Owner = (String, String, Option<String>);
    let own: Owner = (full_name.namespace.clone(), full_name.name.clone(), stream.sync_name.clone());
    let recorded: Owner = head.property(OWNER).and_then(|json| serde_json::from_str(json).ok()).unwrap_or(own.clone());
    let (namespace, name, sync_name) = &recorded;
    let recorded_name = StreamName { namespace: namespace.clone(), name: name.clone() };
    if recorded_name != *full_name && TableName::of(&recorded_name) == *table {
        return Err(shared_table(
            table,
            &format!("`{recorded_name}`, which its property `{OWNER}` names,"),
            &stream.name,
        ));
    }
    if *sync_name != stream.sync_name && !matches!(intent, Intent::Keep { .. }) {
        return Err(Error::config(format!(
            "Table `{table}` belongs to the sync named `{}`, whose rows an overwrite would delete. Give this sync its own \
             `gcs_bucket_path` or `default_namespace`, or remove the table's property `{OWNER}`.",
            sync_name.as_deref().unwrap_or("default")
        )));
    }
    Ok(serde_json::to_string(&(own.0, own.1, sync_name)).unwrap_or_default())
}

fn shared_table(table: &TableName, first: &str, second: &StreamName) -> Error {
    Error::config(format!(
        "Streams {first} and `{second}` would share the table `{table}`, since a table's name keeps only letters, digits and \
         `_`. Rename one of them, or give it another namespace."
    ))
}
