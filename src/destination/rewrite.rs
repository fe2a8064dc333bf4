//! The two cases in which a record's top-level keys are changed before it is written.

use std::cell::LazyCell;

use hashbrown::{HashMap, HashSet};

use crate::json::{Member, quote};
use crate::schema::names::FILE_PATH_FIELD;

/// Undoes what PyAirbyte's cache does to a record: it lower-cases the keys and adds three of its own.
pub struct CacheNames {
    declared: HashSet<Box<[u8]>>,
    by_cache_name: HashMap<Box<[u8]>, Vec<String>>,
}

enum Key<'a> {
    Kept,
    Dropped,
    Renamed(&'a str),
}

impl CacheNames {
    pub fn new(declared: Vec<String>) -> Self {
        let mut by_cache_name = HashMap::<Box<[u8]>, Vec<String>>::new();
        for name in &declared {
            let prefix = name.starts_with(|c: char| c.is_ascii_digit()).then_some(b'_');
            let lower = name.to_lowercase();
            let cached = lower.chars().map(|c| if c.is_ascii_alphanumeric() { c as u8 } else { b'_' });
            by_cache_name.entry(prefix.into_iter().chain(cached).collect()).or_default().push(name.clone());
        }
        Self { declared: declared.iter().map(|name| name.as_bytes().into()).collect(), by_cache_name }
    }

    fn restore(&self, key: &[u8], is_present: impl Fn(&str) -> bool) -> Key<'_> {
        if self.declared.contains(key) {
            return Key::Kept;
        }
        if matches!(key, b"_airbyte_raw_id" | b"_airbyte_extracted_at" | b"_airbyte_meta") {
            return Key::Dropped;
        }
        let is_absent = |name: &&String| !is_present(name);
        self.by_cache_name.get(key).into_iter().flatten().find(is_absent).map_or(Key::Kept, |name| Key::Renamed(name))
    }
}

/// The record's new text, or `None` if it needs no change. `file_key` is the key of the file that came with it.
pub fn rewrite(record: &[Member], cache_names: Option<&CacheNames>, file_key: Option<&str>) -> Option<Vec<u8>> {
    // Only a key that may need renaming asks, and most records have none.
    let keys = LazyCell::new(|| record.iter().map(|(key, _)| key.decoded()).collect::<HashSet<_>>());
    let is_present = |name: &str| keys.contains(name.as_bytes());
    let treat = |(key, _): &Member| match &*key.decoded() {
        key if file_key.is_some() && key == FILE_PATH_FIELD.as_bytes() => Key::Dropped,
        key => cache_names.map_or(Key::Kept, |names| names.restore(key, is_present)),
    };
    if file_key.is_none() && record.iter().all(|member| matches!(treat(member), Key::Kept)) {
        return None;
    }
    let mut text = vec![b'{'];
    for member @ (key, value) in record {
        match treat(member) {
            Key::Kept => [b"\"", key.raw(), b"\""].iter().for_each(|bytes| text.extend_from_slice(bytes)),
            Key::Renamed(name) => quote(name, &mut text),
            Key::Dropped => continue,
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
