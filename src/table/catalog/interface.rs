//! What every catalog offers.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use iceberg::TableUpdate;
use iceberg::spec::{Schema, TableMetadata};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::head::Head;
use crate::error::{Error, Result};
use crate::protocol::catalog::StreamName;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TableName {
    pub namespace: String,
    pub name: String,
}

/// The next version of a table, both as a whole and as the steps that lead to it.
pub struct Change {
    pub metadata: TableMetadata,
    pub json: Vec<u8>,
    pub updates: Vec<TableUpdate>,
}

pub enum Outcome {
    Committed(Box<Head>),
    /// The table has changed since it was loaded, and this change was not made.
    Conflict,
    /// The change was not made, and never will be.
    Refused(Error),
    /// The change may have been made, or may yet be.
    Unknown(Error),
}

#[async_trait]
pub trait Catalog: Send + Sync {
    /// The table, or a new one with these columns and no rows. A new one may be stored only by its first commit.
    async fn open(&self, name: &TableName, schema: Schema) -> Result<Arc<Head>>;

    /// The table as it is now, which may be `known`.
    async fn reload(&self, name: &TableName, known: &Arc<Head>) -> Result<Arc<Head>>;

    /// Makes the change, if the table is still `base`.
    async fn commit(&self, name: &TableName, base: &Head, change: Change) -> Outcome;

    /// Makes sure that every reader finds this version, or a later one.
    async fn announce(&self, _name: &TableName, _head: &Head) -> Result<()> {
        Ok(())
    }

    /// Deletes the metadata files that nobody can need any more.
    async fn remove_old_versions(&self, _name: &TableName) -> Result<()> {
        Ok(())
    }

    /// Forgets the table. The caller deletes its files.
    async fn drop_table(&self, _name: &TableName) -> Result<()> {
        Ok(())
    }

    /// Whether one commit may drop a column and add another of the same name.
    fn can_reuse_column_names(&self) -> bool {
        true
    }
}

impl TableName {
    /// The stream's namespace must not be empty. BigLake takes only letters, digits and `_`.
    pub fn of(stream: &StreamName) -> Self {
        let legal = |name: &str| match name {
            "" => "_".into(),
            _ => name.nfc().map(|c| if c.is_alphanumeric() || is_combining_mark(c) { c } else { '_' }).collect(),
        };
        Self { namespace: legal(&stream.namespace), name: legal(&stream.name) }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.namespace, self.name)
    }
}
