//! The names of columns. A column's name comes from its own field, and never from the field's place in the catalog.

use aws_lc_rs::digest::{SHA256, digest};
use hashbrown::HashMap;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::types::Target;

pub const METADATA_FIELDS: [&str; 4] =
    ["_airbyte_raw_id", "_airbyte_extracted_at", "_airbyte_meta", "_airbyte_generation_id"];
/// Holds the whole record where it is not spread over columns.
pub const DATA_FIELD: &str = "_airbyte_data";
/// Holds the key of the file that was transferred with the record.
pub const FILE_PATH_FIELD: &str = "_airbyte_file_path";

/// The hex digits of a field's hash that tell its column from another of the same name.
const HASH_DIGITS: usize = 6;

/// The name without accents, and with compatibility characters spelled out.
pub fn plain_characters(name: &str) -> impl Iterator<Item = char> {
    name.nfkd().filter(|c| !is_combining_mark(*c))
}

/// A name that the format accepts.
///
/// Latin text is transformed as upstream does it. Upstream also turns the letters of every other script into `_`, which
/// gives all names of one length the same column. Those are kept in Parquet. Avro allows only ASCII, so there they are
/// escaped: <https://avro.apache.org/docs/1.12.0/specification/#names>.
pub fn legal(name: &str, target: Target) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    if name.starts_with(|first: char| !first.is_ascii_digit()) && name.bytes().all(is_plain) {
        return name.into();
    }
    let mut legal = String::with_capacity(name.len());
    let (mut after_blank, mut after_kept) = (false, false);
    for c in name.nfc() {
        after_kept = if is_mark(c) { after_kept } else { is_of_another_script(c) };
        match target {
            Target::Parquet if after_kept => legal.push(c),
            Target::Avro if after_kept => legal.push_str(&format!("_x{:X}", u32::from(c))),
            Target::Avro | Target::Parquet => {
                for c in plain_characters(c.encode_utf8(&mut [0; 4])) {
                    let blank = c.is_ascii_whitespace() || c == '\x0b';
                    if !(blank && after_blank) {
                        legal.push(if c.is_ascii_alphanumeric() { c } else { '_' });
                    }
                    after_blank = blank;
                }
            }
        }
        after_blank &= !after_kept;
    }
    if legal.chars().next().is_none_or(|first| first.is_ascii_digit()) {
        legal.insert(0, '_');
    }
    legal
}

/// It goes by the decomposition, which also finds the voicing marks of half-width katakana.
fn is_mark(c: char) -> bool {
    !c.is_ascii() && c.nfkd().all(is_combining_mark)
}

/// Whether it is a letter or digit that neither is Latin nor stands for Latin ones, as `Ａ` and `①` do.
fn is_of_another_script(c: char) -> bool {
    // Unicode's Latin and phonetic blocks.
    let is_latin = |c| matches!(u32::from(c), ..0x300 | 0x1d00..0x1dc0 | 0x1e00..0x1f00 | 0x2c60..0x2c80 | 0xa720..0xa800 | 0xab30..0xab70);
    !is_latin(c) && c.is_alphanumeric() && !c.nfkd().any(is_latin)
}

/// The columns of sibling fields, distinct from each other and from `reserved`, ignoring case.
///
/// A name that is like a reserved one gets `_1`. Of names that then collide, one stays as it is if it alone needed no
/// change. Each other gets the start of its field's SHA-256.
pub fn column_names(fields: &[&str], target: Target, reserved: &[&str]) -> Vec<String> {
    let stem = |field: &&str| match legal(field, target) {
        name if reserved.iter().any(|reserved| reserved.eq_ignore_ascii_case(&name)) => name + "_1",
        name => name,
    };
    let mut columns: Vec<_> = fields.iter().map(stem).collect();
    let mut digits_used = vec![0; fields.len()];
    // A further round is needed only if a name with its hash collides again. It then gets more of the hash.
    loop {
        let mut by_name = HashMap::<String, Vec<usize>>::new();
        for (index, column) in columns.iter().enumerate() {
            // Greek has a second small sigma for the ends of words.
            by_name.entry(column.to_lowercase().replace('ς', "σ")).or_default().push(index);
        }
        if by_name.len() == fields.len() {
            return columns;
        }
        for rivals in by_name.into_values().filter(|rivals| rivals.len() > 1) {
            let unchanged: Vec<_> = rivals.iter().filter(|index| columns[**index] == fields[**index]).collect();
            for &index in rivals.iter().filter(|index| unchanged != [*index]) {
                let hash = hex::encode(digest(&SHA256, fields[index].as_bytes()));
                let used = digits_used[index];
                columns[index].extend((used == 0).then_some('_'));
                columns[index].extend(hash.chars().cycle().skip(used).take(HASH_DIGITS));
                digits_used[index] += HASH_DIGITS;
            }
        }
    }
}

/// `name_1`, or the first such name that is free.
pub fn suffixed(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    (1u64..).map(|suffix| format!("{name}_{suffix}")).find(|candidate| !is_taken(candidate)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use hashbrown::HashSet;

    use super::*;

    #[test]
    fn latin_names_transform_as_upstreams_do() {
        let given = ["Users", "a  b", "1st", "café", "cafe\u{301}", "Straße", "µg", "😀x", "ﬁ①½", "Ａ１", "a.b-c", ""];
        let expected = ["Users", "a_b", "_1st", "cafe", "cafe", "Stra_e", "_g", "_x", "fi11_2", "A1", "a_b_c", "_"];
        for target in [Target::Avro, Target::Parquet] {
            assert_eq!(given.map(|name| legal(name, target)), expected);
        }
    }

    #[test]
    fn other_scripts_are_kept_with_their_marks_however_they_are_composed() {
        for name in ["한글", "がぎ", "ｶﾞｽ", "Йод_2", "मूल्य", "ราคา", "数量٣"] {
            assert_eq!(legal(name, Target::Parquet), name);
            assert_eq!(legal(&name.nfd().collect::<String>(), Target::Parquet), name);
        }
        assert_eq!(legal("Ц 単 €", Target::Avro), "_x426__x5358__");
    }

    #[test]
    fn a_field_that_is_named_like_a_hashed_column_keeps_its_name() {
        let hashed = column_names(&["a_b", "a+b"], Target::Avro, &[]).remove(1);
        let columns = column_names(&["a_b", "a+b", &hashed], Target::Avro, &[]);
        assert!(columns[2] == hashed && columns[1].starts_with(&hashed) && columns[1] != hashed, "{columns:?}");
    }

    #[test]
    fn any_siblings_get_distinct_legal_names_in_whatever_order_they_come() {
        let (mut rng, letters) = (fastrand::Rng::with_seed(1), ['a', 'A', '_', '1', ' ', 'é', 'ж', 'Ж']);
        for _ in 0..1_000 {
            let target = if rng.bool() { Target::Avro } else { Target::Parquet };
            let names: HashSet<String> =
                (0..12).map(|_| (0..rng.u8(..4)).map(|_| rng.choice(letters).unwrap()).collect()).collect();
            let mut names: Vec<_> = names.iter().map(String::as_str).collect();
            let columns = column_names(&names, target, &["aa"]);
            let folded: HashSet<_> = columns.iter().map(|name| name.to_lowercase()).collect();
            assert!(folded.len() == names.len() && !folded.contains("aa"), "{columns:?}");
            assert!(columns.iter().all(|name| *name == legal(name, target)), "{columns:?}");
            names.reverse();
            assert!(column_names(&names, target, &["aa"]).iter().eq(columns.iter().rev()), "{names:?}");
        }
    }
}
