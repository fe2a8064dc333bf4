//! Legal, distinct names for columns.

use hashbrown::{HashMap, HashSet};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

pub const METADATA_FIELDS: [&str; 4] =
    ["_airbyte_raw_id", "_airbyte_extracted_at", "_airbyte_meta", "_airbyte_generation_id"];
/// Holds the whole record where it is not spread over columns.
pub const DATA_FIELD: &str = "_airbyte_data";
/// Holds the key of the file that was transferred with the record.
pub const FILE_PATH_FIELD: &str = "_airbyte_file_path";

/// The name without accents, and with compatibility characters spelled out.
pub fn plain_characters(name: &str) -> impl Iterator<Item = char> {
    name.nfkd().filter(|c| !is_combining_mark(*c))
}

/// A name that Avro, Parquet and BigQuery accept.
pub fn legal(name: &str) -> String {
    let mut legal = String::with_capacity(name.len());
    let mut in_blank = false;
    for c in plain_characters(name) {
        let blank = c.is_ascii_whitespace() || c == '\x0b';
        if !(blank && in_blank) {
            legal.push(if c.is_ascii_alphanumeric() { c } else { '_' });
        }
        in_blank = blank;
    }
    if legal.chars().next().is_none_or(|first| first.is_ascii_digit()) {
        legal.insert(0, '_');
    }
    legal
}

/// Legal names for sibling fields, distinct from each other and from `reserved`, ignoring case.
pub fn distinct_legal<'a>(names: impl Iterator<Item = &'a str>, reserved: &[&str]) -> Vec<String> {
    let names: Vec<_> = names.map(|name| (name, legal(name))).collect();
    let mut used: HashSet<String> = reserved.iter().map(|name| name.to_string()).collect();
    let mut keeps = vec![false; names.len()];
    for unchanged_only in [true, false] {
        for ((name, legal), keeps) in names.iter().zip(&mut keeps) {
            *keeps = *keeps || ((name == legal || !unchanged_only) && used.insert(legal.to_ascii_lowercase()));
        }
    }
    let mut last_suffix = HashMap::<String, usize>::new();
    let settle = |((_, legal), keeps): ((_, String), bool)| {
        if keeps {
            return legal;
        }
        let suffix = last_suffix.entry(legal.to_ascii_lowercase()).or_default();
        loop {
            *suffix += 1;
            let candidate = format!("{legal}_{suffix}");
            if used.insert(candidate.to_ascii_lowercase()) {
                return candidate;
            }
        }
    };
    names.into_iter().zip(keeps).map(settle).collect()
}

/// `name_1`, or the first such name that is free.
pub fn suffixed(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    (1u64..).map(|suffix| format!("{name}_{suffix}")).find(|candidate| !is_taken(candidate)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_transform_as_upstreams_do() {
        let given = ["Users", "a  b", "1st", "café", "Straße", "한", "😀x", "ﬁ①½", "a.b-c", ""];
        assert_eq!(given.map(legal), ["Users", "a_b", "_1st", "cafe", "Stra_e", "___", "_x", "fi11_2", "a_b_c", "_"]);
    }

    #[test]
    fn any_siblings_get_distinct_legal_names() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2_000 {
            let name = |rng: &mut fastrand::Rng| {
                (0..rng.u8(..4)).map(|_| rng.choice("aA_1 é".chars().collect::<Vec<_>>()).unwrap()).collect()
            };
            let names: Vec<String> = (0..12).map(|_| name(&mut rng)).collect();
            let settled = distinct_legal(names.iter().map(String::as_str), &["a_1"]);
            let folded: HashSet<_> = settled.iter().map(|name| name.to_lowercase()).collect();
            assert!(folded.len() == 12 && !folded.contains("a_1"), "{settled:?}");
            assert!(settled.iter().all(|name| *name == legal(name)), "{settled:?}");
        }
    }
}
