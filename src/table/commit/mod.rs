//! Turns a run's files into the table's next version.

mod intent;
mod partitioning;
mod publish;
mod staging;
mod survey;
mod transaction;

pub use intent::{Intent, Replacement, RunFiles, StreamTable};
pub use partitioning::Partitioning;
pub use publish::publish;
pub use staging::stage;
pub use survey::columns_at_start;
pub use transaction::commit;
