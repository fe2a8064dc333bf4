//! Decides which states may be echoed: by their order on stdin, and by their ids on sockets.

mod by_id;
mod held;
mod in_order;
mod queues;
mod tracker;

pub use by_id::ById;
pub use in_order::InOrder;
pub use tracker::{CheckpointCounts, CheckpointId, StateTracker};
