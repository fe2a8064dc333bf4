//! Turns the config and the catalog into one plan, which does not change while the sync runs.

mod channels;
mod config;
mod keys;
mod mode;
mod partition;
mod pyairbyte;
mod sync_plan;
mod table_rules;
mod template;
mod unknown_fields;

pub use channels::{Channels, Serialization};
pub use config::{Config, SPEC};
pub use keys::{KeyMatch, KeyTemplate, tidy};
pub use mode::{Mode, UnconfirmedOverwrite};
pub use partition::Record;
pub use pyairbyte::{CacheNames, KeyChange};
pub use sync_plan::{StreamPlan, SyncPlan};
pub use template::folder_of;
#[cfg(feature = "iceberg")]
pub use {partition::EXTRACTED_AT, table_rules::TableRules};
