//! What tells one destination from another: its config, its check, and how it commits.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::check::check;
use super::commit::{Committer, committer};
use super::plan::{Config, SPEC, SyncPlan};
use super::services::Services;
use crate::error::Result;
use crate::protocol::read_json;

pub trait Connector: Sized {
    const SPEC: &str;

    fn new(config: &Value, local_dir: Option<PathBuf>) -> Result<Self>;

    fn config(&self) -> &Config;

    fn check(&self) -> impl Future<Output = Result<()>>;

    /// Gives the plan that the run goes by, and its committer.
    fn open(
        &self,
        plan: SyncPlan,
        services: &Services,
    ) -> impl Future<Output = Result<(Arc<SyncPlan>, Arc<dyn Committer>)>>;

    fn read(config_file: &Path, local_dir: Option<PathBuf>) -> Result<Self> {
        Self::new(&read_json(config_file, "config", "Run `spec` to see its fields.")?, local_dir)
    }
}

/// `destination-gcs`, which stores plain objects.
pub struct Objects(Config);

impl Connector for Objects {
    const SPEC: &str = SPEC;

    fn new(config: &Value, local_dir: Option<PathBuf>) -> Result<Self> {
        Config::new(config, local_dir).map(Self)
    }

    fn config(&self) -> &Config {
        &self.0
    }

    async fn check(&self) -> Result<()> {
        check(&self.0).await
    }

    async fn open(&self, plan: SyncPlan, services: &Services) -> Result<(Arc<SyncPlan>, Arc<dyn Committer>)> {
        let plan = Arc::new(plan);
        let committer = committer(&plan, services);
        Ok((plan, committer))
    }
}
