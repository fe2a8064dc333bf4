//! What the sequencer asks of either way of tracking states.

use hashbrown::HashSet;

use crate::protocol::catalog::StreamIndex;
use crate::protocol::state::{Count, Scope, State};

/// Names the records of one stream that wait for the same state.
pub type CheckpointId = u64;
/// How many records or files of each checkpoint an object holds.
pub type CheckpointCounts = Vec<(CheckpointId, u64)>;

/// Decides when a state may be echoed: once every record that it covers is committed, and the states before it are out.
///
/// An overwrite with no generations *holds* the states that cover its stream, until `lift_hold` is called for it.
pub trait StateTracker: Send {
    /// Notes records, and the files that came with them. `partition_id` is empty on stdin.
    fn receive(&mut self, stream: usize, partition_id: &str, count: Count, files: u64) -> CheckpointId;

    /// The error completes a sentence about the state's line.
    fn add_state(&mut self, state: Box<State>) -> Result<(), &'static str>;

    /// Notes an object's records as committed. Objects may be committed in any order.
    fn commit(&mut self, stream: usize, counts: &CheckpointCounts);

    fn lift_hold(&mut self, stream: usize);

    /// The next echoes that have become safe, as whole lines. It is empty when there are no more.
    fn take_echoes(&mut self, streams: &StreamIndex) -> crate::error::Result<Vec<u8>>;

    /// The scope whose objects should be completed now, because too many states wait on them.
    fn scope_to_flush(&mut self) -> Option<Scope>;

    /// Whether input should pause until flushed objects are committed.
    fn is_overfull(&self) -> bool;

    /// The stream's checkpoints that some state waits for.
    fn awaited(&self, stream: usize) -> HashSet<CheckpointId>;

    /// The id of a state that shows that records or earlier states never arrived. Ask it after the input has ended.
    fn unmatched_state(&self) -> Option<u64>;
}

/// Too many states are held. This completes a sentence about the line of the last one.
pub const TOO_MANY_HELD: &str = "is one STATE more than can be held until the overwrite has ended. Give the temporary folder \
                                 more space, or have the source send fewer states";
