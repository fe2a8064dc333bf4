//! Parses one block of whole messages. Blocks are independent, so every core can work on one.

use super::block::ParsedBlock;
use super::file_reference::FileKeys;
use super::frames::parse_frames;
use super::parser::parse_lines;
use crate::destination::plan::{Serialization, SyncPlan};
use crate::format::{MAX_ROW_GROWTH, RawId};
use crate::memory::MIB;

/// A message whose row is very large is left in the result's `rest`.
/// Its rows get the ids that follow `raw_id`.
pub fn parse(plan: &SyncPlan, file_keys: &FileKeys, input: &[u8], raw_id: RawId) -> ParsedBlock {
    parse_within(plan, file_keys, input, raw_id, (2 * input.len()).clamp(MIB, MAX_ROW_GROWTH))
}

/// Goes on with the `rest` of a block, and gets past at least one message. Only one such call may run at a time.
pub fn parse_rest(plan: &SyncPlan, file_keys: &FileKeys, rest: &[u8], raw_id: RawId) -> ParsedBlock {
    parse_within(plan, file_keys, rest, raw_id, MAX_ROW_GROWTH)
}

fn parse_within(plan: &SyncPlan, file_keys: &FileKeys, input: &[u8], raw_id: RawId, row_growth: usize) -> ParsedBlock {
    match plan.channels.serialization {
        Serialization::Jsonl => parse_lines(plan, file_keys, input, raw_id, row_growth),
        Serialization::Protobuf => parse_frames(plan, file_keys, input, raw_id, row_growth),
    }
}
