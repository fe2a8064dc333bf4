//! The protobuf messages of Airbyte's sockets, in data channel version 0.0.2:
//! <https://github.com/airbytehq/airbyte/tree/master/airbyte-cdk/bulk/core/base/src/main/proto>.
//!
//! They are decoded by hand because generated code allocates for each value, and a row needs only a copy of its bytes.

mod frame;
mod print;
mod value;
mod wire;

pub use frame::{MAX_REPEATS, Message, RecordFrame};
pub use print::{JsonPrinter, print_unescaped, repair_json};
pub use value::{Clock, Member, Value};
pub use wire::{FrameError, Slice, split_frame};
