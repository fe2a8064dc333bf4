//! The connector, as the commands see it.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

use super::check::check_tables;
use super::config::{SPEC, TableConfig};
use super::plan::open_tables;
use crate::destination::Connector;
use crate::destination::check::check;
use crate::destination::commit::Committer;
use crate::destination::plan::{Config, SyncPlan};
use crate::destination::services::Services;
use crate::error::Result;
use crate::store::gcs::RetryPolicy;

pub struct Tables(TableConfig);

impl Connector for Tables {
    const SPEC: &str = SPEC;

    fn new(config: &Value, local_dir: Option<PathBuf>) -> Result<Self> {
        TableConfig::new(config, local_dir).map(Self)
    }

    fn config(&self) -> &Config {
        &self.0.shared
    }

    async fn check(&self) -> Result<()> {
        let (objects, tables) = tokio::join!(check(self.config()), check_tables(&self.0));
        objects.and(tables)
    }

    async fn open(&self, mut plan: SyncPlan, services: &Services) -> Result<(Arc<SyncPlan>, Arc<dyn Committer>)> {
        let warehouse = self.0.connect(services.clone(), RetryPolicy::UNATTENDED).await?;
        let committer = open_tables(&self.0, &warehouse, &mut plan).await?;
        Ok((Arc::new(plan), Arc::new(committer)))
    }
}
