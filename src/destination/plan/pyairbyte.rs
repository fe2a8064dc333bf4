//! The column names that PyAirbyte's cache gives to a record's keys.

use hashbrown::{HashMap, HashSet};

/// Undoes what PyAirbyte's cache does to a record: it lower-cases the keys and adds three of its own.
pub struct CacheNames {
    declared: HashSet<Box<[u8]>>,
    by_cache_name: HashMap<Box<[u8]>, Vec<String>>,
}

pub enum KeyChange<'a> {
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

    pub fn restore(&self, key: &[u8], is_present: impl Fn(&str) -> bool) -> KeyChange<'_> {
        if self.declared.contains(key) {
            return KeyChange::Kept;
        }
        if matches!(key, b"_airbyte_raw_id" | b"_airbyte_extracted_at" | b"_airbyte_meta") {
            return KeyChange::Dropped;
        }
        let is_absent = |name: &&String| !is_present(name);
        self.by_cache_name
            .get(key)
            .into_iter()
            .flatten()
            .find(is_absent)
            .map_or(KeyChange::Kept, |name| KeyChange::Renamed(name))
    }
}
