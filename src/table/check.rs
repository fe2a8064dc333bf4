//! `check` creates a small table, commits a row to it, and drops it.

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use futures_util::FutureExt;
use iceberg::spec::{DataContentType, MAIN_BRANCH, Struct};
use tokio::time::timeout;

use super::catalog::{Head, TableName};
use super::commit::commit;
use super::config::TableConfig;
use super::files::{FileKind, FileWriter, Projection};
use super::handle::{Table, Warehouse};
use super::schema::CatalogColumns;
use super::snapshot::{Contents, Draft, Edit, TableFile, add_snapshot};
use crate::destination::check::{CLEANUP_TIME, STREAM, TRIAL_TIME};
use crate::destination::services::Services;
use crate::error::{Error, Result};
use crate::memory::Budget;
use crate::protocol::catalog::{ConfiguredStream, StreamName};
use crate::schema::ColumnTypes;
use crate::store::gcs::RetryPolicy;
use crate::store::{Entry, Precondition, StoreError};

pub async fn check_tables(config: &TableConfig) -> Result<()> {
    let services = Services::new(config.shared.store.open(RetryPolicy::INTERACTIVE)?, &Budget::for_this_machine(false));
    let name = format!("{STREAM}_{}", uuid::Uuid::new_v4().simple());
    let name = TableName::of(&config.with_namespace(&StreamName { namespace: String::new(), name }));
    let (mut warehouse, mut opened) = (None, None);
    let trial = async {
        let warehouse = warehouse.insert(config.connect(services, RetryPolicy::INTERACTIVE).await?);
        try_out(warehouse, &name, config.has_catalog(), &mut opened).await
    };
    let timed_out =
        |_| Err(Error::transient("GCS or the catalog did not answer in time. Check the network and the proxy."));
    let trial = timeout(TRIAL_TIME, trial).await.unwrap_or_else(timed_out);
    let Some(warehouse) = warehouse else { return trial };
    let clean_up = async {
        let (dropped, storage) = (warehouse.catalog.drop_table(&name).await, &warehouse.storage);
        let Some(Table { new_files, .. }) = opened else { return dropped };
        // A catalog chooses the folder, and only one with the table's random name is sure to hold nothing else.
        let is_own = |entry: &Entry| new_files.folder.contains(&name.name) || new_files.is_own(&entry.key);
        let files = storage.list(&new_files.folder, is_own).await?;
        dropped.and(storage.delete(files.into_iter().map(|entry| entry.key).collect()).await)
    };
    trial.and(timeout(CLEANUP_TIME, clean_up).await.unwrap_or_else(timed_out))
}

/// Sets `opened` before it stores any file.
async fn try_out(
    warehouse: &Arc<Warehouse>,
    name: &TableName,
    has_catalog: bool,
    opened: &mut Option<Table>,
) -> Result<()> {
    let columns = CatalogColumns::new(&ConfiguredStream::default(), &ColumnTypes::default())?;
    let mut head = warehouse.catalog.open(name, columns.schema()?).await?;
    let table = &*opened.insert(Table::new(warehouse, name.clone(), &head, 0, 0)?);

    let (schema, key) = (&head.metadata.current_schema().clone(), table.new_files.new_key(FileKind::Data));
    let (writer, mut encoder) =
        FileWriter::start(&table.storage, key.clone(), schema.clone(), DataContentType::Data, warehouse.codec)?;
    let arrow = Projection::new(schema.as_struct().fields())?.schema;
    let nulls = arrow.fields().iter().map(|field| new_null_array(field.data_type(), 1)).collect();
    encoder.write(&RecordBatch::try_new(arrow, nulls)?)?;
    let file =
        TableFile::new(writer.finish(encoder, Struct::empty()).await?, head.metadata.default_partition_spec_id());
    let edit = &Edit { added: vec![file], ..Edit::default() };
    let build = |head: Arc<Head>| {
        async move { add_snapshot(table, Draft::of(&head), MAIN_BRANCH, schema, &Contents::default(), edit).await }
            .boxed()
    };
    commit(table, &mut head, &build).await?;
    match has_catalog {
        true => Ok(()),
        false => match table.storage.put(&key, "taken".into(), &Precondition::Absent).await {
            Err(StoreError::PreconditionFailed) => Ok(()),
            Err(error) => Err(error.into()),
            Ok(()) => Err(Error::config(
                "The store replaced an object that it was told to create only if absent, so two syncs could lose each other's \
                 commits. Check `gcs_endpoint` and any proxy, or use a catalog.",
            )),
        },
    }
}
