//! JSONL rows. Values keep the source's text.

use super::metadata::{Metadata, SyncIds, TimePrinter};
use crate::json::{Member, Span};
use crate::schema::names::{METADATA_FIELDS, suffixed};

pub struct JsonlRows {
    pub flat: bool,
    ids: SyncIds,
    /// The last two metadata members of a row that has no changes.
    unchanged_meta: String,
}

impl JsonlRows {
    pub fn new(ids: SyncIds, flat: bool) -> Self {
        Self { flat, ids, unchanged_meta: meta_members(ids, &ids.meta_json(&[])) }
    }

    /// Flat rows need `members`, which are the keys and values of `data`, if any key may be named like metadata.
    #[inline]
    pub fn write(
        &self,
        data: Span,
        members: &[Member],
        metadata: &Metadata,
        time: &mut TimePrinter,
        out: &mut Vec<u8>,
    ) {
        out.extend_from_slice(br#"{"_airbyte_raw_id":""#);
        metadata.raw_id.write(out);
        out.extend_from_slice(br#"","_airbyte_extracted_at":"#);
        time.write(metadata.extracted_at, out);
        match metadata.changes {
            [] => out.extend_from_slice(self.unchanged_meta.as_bytes()),
            changes => out.extend_from_slice(meta_members(self.ids, &self.ids.meta_json(changes)).as_bytes()),
        }
        if !self.flat {
            out.extend_from_slice(br#","_airbyte_data":"#);
            data.write_compact(out);
        } else if is_empty(data) || members.iter().any(|(key, _)| is_metadata(&key.decoded())) {
            write_renaming(members, out);
        } else {
            let brace = out.len();
            data.write_compact(out);
            out[brace] = b',';
            out.pop();
        }
        out.extend_from_slice(b"}\n");
    }
}

fn meta_members(ids: SyncIds, meta: &str) -> String {
    format!(r#","_airbyte_meta":{meta},"_airbyte_generation_id":{}"#, ids.generation)
}

#[inline]
fn is_empty(object: Span) -> bool {
    object.bytes[1..].trim_ascii_start() == b"}"
}

#[inline]
fn is_metadata(key: &[u8]) -> bool {
    key.starts_with(b"_airbyte_") && METADATA_FIELDS.iter().any(|name| name.as_bytes() == key)
}

/// Writes the members, with a suffix on those that are named like metadata.
fn write_renaming(members: &[Member], out: &mut Vec<u8>) {
    let keys: hashbrown::HashSet<_> = members.iter().map(|(key, _)| key.decoded()).collect();
    let renamed = METADATA_FIELDS.map(|name| (name.as_bytes(), suffixed(name, |name| keys.contains(name.as_bytes()))));
    for (key, value) in members {
        out.extend_from_slice(b",\"");
        let new_name = renamed.iter().find(|(name, _)| **name == *key.decoded());
        out.extend_from_slice(new_name.map_or(key.raw(), |(_, new_name)| new_name.as_bytes()));
        out.extend_from_slice(b"\":");
        value.write_compact(out);
    }
}
