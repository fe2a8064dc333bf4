//! The two cases in which a record's top-level keys are changed before it is written: PyAirbyte's cache, and a file.

use std::cell::LazyCell;

use hashbrown::HashSet;

use crate::destination::plan::{CacheNames, KeyChange};
use crate::json::{Member, quote};
use crate::schema::names::FILE_PATH_FIELD;

/// The record's new text, or `None` if it needs no change. `file_key` is the key of the file that came with it.
pub fn rewrite(record: &[Member], cache_names: Option<&CacheNames>, file_key: Option<&str>) -> Option<Vec<u8>> {
    // Only a key that may need renaming asks, and most records have none.
    let keys = LazyCell::new(|| record.iter().map(|(key, _)| key.decoded()).collect::<HashSet<_>>());
    let is_present = |name: &str| keys.contains(name.as_bytes());
    let treat = |(key, _): &Member| match &*key.decoded() {
        key if file_key.is_some() && key == FILE_PATH_FIELD.as_bytes() => KeyChange::Dropped,
        key => cache_names.map_or(KeyChange::Kept, |names| names.restore(key, is_present)),
    };
    if file_key.is_none() && record.iter().all(|member| matches!(treat(member), KeyChange::Kept)) {
        return None;
    }
    let mut text = vec![b'{'];
    for member @ (key, value) in record {
        match treat(member) {
            KeyChange::Kept => [b"\"", key.raw(), b"\""].iter().for_each(|bytes| text.extend_from_slice(bytes)),
            KeyChange::Renamed(name) => quote(name, &mut text),
            KeyChange::Dropped => continue,
        }
        text.push(b':');
        value.write_compact(&mut text);
        text.push(b',');
    }
    if let Some(file_key) = file_key {
        quote(FILE_PATH_FIELD, &mut text);
        text.push(b':');
        quote(file_key, &mut text);
    }
    text.pop_if(|last| *last == b',');
    text.push(b'}');
    Some(text)
}
