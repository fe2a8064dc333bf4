//! One stream's object keys: rendering new ones, and recognising old ones.

use std::fmt::Write;
use std::sync::{Arc, OnceLock};

use chrono::format::{Item, Numeric};
use chrono::{DateTime, Utc};
use regex_lite::{Regex, RegexBuilder, escape};

use super::partition::{self, NO_PARTITION, Record, write_escaped};
use super::table_rules::TableRules;
use super::template::{EPOCH, Field, Template, Token, folder_of};
use crate::format::Format;
use crate::protocol::catalog::StreamName;
use crate::schema::names::plain_characters;

/// GCS allows 1,024 bytes; the rest is for the values that are not known yet.
const KEY_BUDGET: usize = 900;
/// The limit of a folder's name in a bucket with a hierarchical namespace: <https://cloud.google.com/storage/docs/objects#naming>.
const FOLDER_BUDGET: usize = 512;
const LONGEST_SYNC_ID: usize = 20;
/// File systems allow 255 bytes for a name.
const LONGEST_VALUE_ON_DISK: usize = 200;

/// A template with the stream's names filled in.
pub struct KeyTemplate {
    path: Vec<Token>,
    file: Vec<Token>,
    base_folder: String,
    start: DateTime<Utc>,
    sync_id: i64,
    extension: &'static str,
    longest_value: usize,
    /// Built when first needed, since a catalog can have thousands of streams.
    patterns: [OnceLock<Option<Regex>>; 4],
    /// A table chooses the partitions and keys itself.
    pub table: Option<Arc<dyn TableRules>>,
}

/// How an existing key relates to a stream's templates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyMatch {
    /// It is the key of an object of records, from any run.
    Records,
    /// It would fit but for its extension or its `${SYNC_ID}`, which users keep as history.
    History,
    /// It lies where the stream's transferred files go.
    File,
    Foreign,
}

#[derive(Clone, Copy)]
enum Pattern {
    Ours,
    /// Like `Ours`, but only in the folders that this run writes to.
    ThisRun,
    History,
    Folder,
}

impl KeyTemplate {
    pub fn new(template: &Template, stream: &StreamName, sync_id: i64, format: Format, start: DateTime<Utc>) -> Self {
        let mut path = Vec::new();
        for token in &template.path {
            let text = match token {
                Token::Text(text) => text.clone(),
                Token::Namespace { exact } => path_name(&stream.namespace, *exact),
                Token::StreamName { exact } => path_name(&stream.name, *exact),
                other => {
                    path.push(other.clone());
                    continue;
                }
            };
            match path.last_mut() {
                Some(Token::Text(before)) => before.push_str(&text),
                _ => path.push(Token::Text(text)),
            }
        }
        for (index, token) in path.iter_mut().enumerate() {
            if let Token::Text(text) = token {
                // Each `x` stands for the variables or the file name on either side.
                let tidied = tidy(&format!("{}{text}x", if index == 0 { "" } else { "x" }));
                *text = tidied[usize::from(index > 0)..tidied.len() - 1].to_owned();
            }
        }
        let mut keys = Self {
            path,
            file: template.file.clone(),
            base_folder: tidy(&template.base_folder),
            start,
            sync_id,
            extension: format.extension(),
            longest_value: 0,
            patterns: Default::default(),
            table: None,
        };
        let no_values = vec![""; keys.fields().count()];
        // The sync id is left out, so that a long value is cut at the same place in every sync.
        let steady: Vec<_> = keys.path.iter().filter(|token| **token != Token::SyncFolder).cloned().collect();
        let folder = keys.render(&steady, &no_values, 0, 0).len() + LONGEST_SYNC_ID * (keys.path.len() - steady.len());
        let file: usize =
            keys.file.iter().map(|token| if let Token::Text(text) = token { text.len() } else { 0 }).sum();
        let for_values = FOLDER_BUDGET.min(KEY_BUDGET.saturating_sub(file)).saturating_sub(folder);
        keys.longest_value = (for_values / no_values.len().max(1)).max(32);
        keys
    }

    pub fn on_disk(self) -> Self {
        Self { longest_value: self.longest_value.min(LONGEST_VALUE_ON_DISK), ..self }
    }

    pub fn write_to_table(&mut self, folder: &str, rules: Arc<dyn TableRules>) {
        (self.path, self.table) = (vec![Token::Text(folder.into()), Token::Uuid], Some(rules));
    }

    /// Streams with equal outlines get the same keys.
    pub fn outline(&self) -> (&[Token], &[Token]) {
        (&self.path, &self.file)
    }

    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.path.iter().filter_map(|token| if let Token::Field(field) = token { Some(field) } else { None })
    }

    /// Whether no other run writes to the same folders.
    pub fn has_own_folders(&self) -> bool {
        self.path.contains(&Token::Uuid) || self.path.contains(&EPOCH)
    }

    /// Whether a key holds a UUID or a time in milliseconds, so that no other run is taken to use it.
    pub fn has_own_keys(&self) -> bool {
        self.has_own_folders() || self.file.contains(&Token::Timestamp)
    }

    pub fn has_folder_per_sync(&self) -> bool {
        self.path.contains(&Token::SyncFolder)
    }

    /// The folder that all streams share, where the connector keeps what is not data.
    pub fn base_folder(&self) -> &str {
        &self.base_folder
    }

    /// What every key of the stream starts with, in any run.
    pub fn prefix(&self) -> &str {
        if let Some(Token::Text(text)) = self.path.first() { text } else { "" }
    }

    /// The folder that holds all the stream's objects.
    pub fn common_folder(&self) -> &str {
        folder_of(self.prefix())
    }

    /// What every key of the stream starts with in this run.
    pub fn run_prefix(&self) -> String {
        let known = self.path.iter().take_while(|token| !matches!(token, Token::Field(_) | Token::Uuid)).count();
        self.render(&self.path[..known], &[], 0, 0)
    }

    /// Appends the record's partition: its value for each field, each followed by a zero byte. Returns the place among
    /// `fields` of each one whose value should have been a date and was not.
    pub fn write_partition(&self, record: &Record, out: &mut String) -> Vec<usize> {
        let mut unreadable = Vec::new();
        if let Some(table) = &self.table {
            table.write_partition(record, out);
        }
        for (place, field) in self.fields().enumerate() {
            if !partition::write_value(field, record, self.longest_value, out) {
                unreadable.push(place);
            }
            out.push('\0');
        }
        unreadable
    }

    /// The part of a key before the file name.
    pub fn folder(&self, partition: &str) -> String {
        let mut folder = tidy(&(self.render(&self.path, &partition.split('\0').collect::<Vec<_>>(), 0, 0) + "x"));
        folder.pop();
        folder
    }

    /// `clash` is 0 for the plain name.
    pub fn file_name(&self, part: u64, clash: u64) -> String {
        self.render(&self.file, &[], part, clash)
    }

    fn render(&self, tokens: &[Token], values: &[&str], part: u64, clash: u64) -> String {
        let (mut key, mut values, mut uuid) = (String::new(), values.iter(), None);
        for token in tokens {
            let _ = match token {
                Token::Text(text) => key.write_str(text),
                Token::Start(format, _) => self.start.format(format).write_to(&mut key),
                Token::Uuid => write!(key, "{}", uuid.get_or_insert_with(uuid::Uuid::new_v4)),
                Token::SyncFolder | Token::SyncId => write!(key, "{}", self.sync_id),
                Token::Field(_) => key.write_str(values.next().unwrap_or(&NO_PARTITION)),
                Token::Timestamp => write!(key, "{}", Utc::now().timestamp_millis()),
                Token::PartNumber => write!(key, "{part}"),
                Token::Extension => key.write_str(self.extension),
                Token::ClashSuffix if clash > 0 => write!(key, "-{clash}"),
                Token::ClashSuffix | Token::Namespace { .. } | Token::StreamName { .. } => Ok(()),
            };
        }
        key
    }

    pub fn classify(&self, key: &str) -> KeyMatch {
        let fits =
            |pattern| key.starts_with(self.prefix()) && self.pattern(pattern).is_some_and(|regex| regex.is_match(key));
        let kinds = [
            (Pattern::Ours, KeyMatch::Records),
            (Pattern::History, KeyMatch::History),
            (Pattern::Folder, KeyMatch::File),
        ];
        kinds.into_iter().find(|(pattern, _)| fits(*pattern)).map_or(KeyMatch::Foreign, |(_, fit)| fit)
    }

    /// The folder and the part number of a key that fits, in a folder that this run could write to.
    pub fn part_number<'a>(&self, key: &'a str) -> Option<(&'a str, u64)> {
        let found = self.pattern(Pattern::ThisRun)?.captures(key)?;
        Some((found.get(1)?.as_str(), found.get(2)?.as_str().parse().ok()?))
    }

    fn pattern(&self, kind: Pattern) -> Option<&Regex> {
        let source =
            |tokens: &[Token], kind| tokens.iter().map(|token| self.token_pattern(token, kind)).collect::<String>();
        // Upstream puts its clash suffix after the extension.
        let rest = || match kind {
            Pattern::Folder => ".+".into(),
            Pattern::History => source(&self.file, kind) + r"(?:-\d+)?",
            Pattern::Ours | Pattern::ThisRun => source(&self.file, Pattern::Ours) + r"(?:-\d+)?",
        };
        let build = || RegexBuilder::new(&format!("^({}){}$", source(&self.path, kind), rest())).build().ok();
        self.patterns[kind as usize].get_or_init(build).as_ref()
    }

    fn token_pattern(&self, token: &Token, kind: Pattern) -> String {
        match (token, kind) {
            (Token::Text(text), _) => escape(text),
            (Token::Start(format, _), Pattern::ThisRun) => self.start.format(format).to_string(),
            (Token::Start(_, pattern), _) => pattern.to_string(),
            (Token::Uuid, _) => "[0-9a-fA-F-]{36}".into(),
            (Token::SyncFolder, Pattern::History) | (Token::SyncId | Token::Timestamp, _) => r"-?\d+".into(),
            (Token::SyncFolder, _) => escape(&self.sync_id.to_string()),
            (Token::PartNumber, _) => r"(\d+)".into(),
            (Token::Field(Field { date_format: None, .. }), _) => "[^/]+?".into(),
            (Token::Field(Field { date_format: Some(items), .. }), _) => {
                format!("(?:{NO_PARTITION}|{})", items.iter().map(date_pattern).collect::<String>())
            }
            (Token::Extension, Pattern::History) => format!("(?:{})", Format::EXTENSIONS.map(escape).join("|")),
            (Token::Extension, _) => escape(self.extension.trim_end_matches(".gz")) + r"(?:\.gz)?",
            (Token::ClashSuffix, _) => r"(?:-\d+)?".into(),
            (Token::Namespace { .. } | Token::StreamName { .. }, _) => String::new(),
        }
    }
}

fn date_pattern(item: &Item) -> String {
    match item {
        Item::Literal(text) | Item::Space(text) => escape(text),
        Item::OwnedLiteral(text) | Item::OwnedSpace(text) => escape(text),
        Item::Numeric(Numeric::Month | Numeric::Day | Numeric::Hour | Numeric::Minute | Numeric::Second, _) => {
            r"[ \d]?\d".into()
        }
        Item::Numeric(..) => r" *[+-]?\d+".into(),
        _ => "[^/]*?".into(),
    }
}

fn path_name(name: &str, exact: bool) -> String {
    let mut rendered = String::new();
    if exact {
        write_escaped(name, |_| false, &mut rendered);
    } else {
        let is_kept = |c: char| c.is_ascii_alphanumeric() || "/!_.*'()&$@=;:+,?-".contains(c);
        rendered.extend(plain_characters(name).map(|c| if is_kept(c) { c } else { '_' }));
    }
    rendered
}

/// Collapses runs of `/`, and makes `.` and `..` segments harmless.
pub fn tidy(path: &str) -> String {
    let last = path.matches('/').count();
    let segments =
        path.split('/').enumerate().filter(|(index, segment)| !segment.is_empty() || *index == 0 || *index == last);
    let harmless = |(_, segment)| match segment {
        "." => "_",
        ".." => "__",
        other => other,
    };
    segments.map(harmless).collect::<Vec<_>>().join("/")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::{Cursor, last_value};

    fn keys(bucket_path: &str, path: &str, file: &str, namespace: &str, name: &str) -> KeyTemplate {
        let stream = StreamName { namespace: namespace.into(), name: name.into() };
        let start = DateTime::from_timestamp_millis(1_709_634_030_045).unwrap();
        KeyTemplate::new(
            &Template::parse(bucket_path, path, file).unwrap(),
            &stream,
            101,
            Format::Jsonl { flat: false, gzip: true },
            start,
        )
    }

    fn key(keys: &KeyTemplate, record: &str, part: u64, clash: u64) -> String {
        let (mut members, mut partition) = (Vec::new(), String::new());
        Cursor::new(record.as_bytes()).members(&mut members).unwrap();
        keys.write_partition(
            &Record { member: &|name| last_value(members.iter(), name), extracted_at: 0 },
            &mut partition,
        );
        keys.folder(&partition) + &keys.file_name(part, clash)
    }

    #[test]
    fn keys_render_as_upstreams_do() {
        let default = "${NAMESPACE}/${STREAM_NAME}/${YEAR}_${MONTH}_${DAY}_${EPOCH}_";
        for (bucket_path, path, namespace, expected) in [
            ("data/", default, "public", "data/public/a_b/2024_03_05_1709634030045_0.jsonl.gz"),
            ("", default, "", "/a_b/2024_03_05_1709634030045_0.jsonl.gz"),
            ("x-${NAMESPACE}", "${STREAM_NAME}${MILLISECOND}//${HOUR}/", "é", "x-e/a_b0045/10/0.jsonl.gz"),
        ] {
            assert_eq!(
                key(&keys(bucket_path, path, "{part_number}{format_extension}", namespace, "a b"), "{}", 0, 0),
                expected
            );
        }
    }

    #[test]
    fn a_clash_suffix_goes_before_a_spelled_out_extension() {
        assert_eq!(key(&keys("", "a/", "v1.2_{date}.json.gz", "", "s"), "{}", 0, 3), "a/v1.2_2024_03_05-3.json.gz");
    }

    #[test]
    fn any_names_and_values_give_a_safe_key_that_its_own_stream_recognises() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..1_000 {
            let mut text = || {
                let len = if rng.u8(..30) == 0 { 2000 } else { rng.usize(..4) };
                (0..len)
                    .map(|_| rng.choice(['.', '.', '/', '(', '+', '\n', '%', '7', '東', '$']).unwrap())
                    .collect::<String>()
            };
            let (namespace, name, value) =
                (text().chars().take(9).collect::<String>(), text().chars().take(9).collect::<String>(), text());
            let path = "${NAMESPACE}/${STREAM_NAME_EXACT}/${FIELD:v}/${FIELD:t:%Y/%m}/${UUID}_";
            let keys = keys("a+(b", path, "{timestamp}_{part_number}{format_extension}", &namespace, &name);
            let record =
                serde_json::json!({"v": value, "t": if rng.bool() { "2024-03-05" } else { "soon" }}).to_string();
            let key = key(&keys, &record, 12, rng.u64(..3));
            assert!(
                folder_of(&key).len() <= 512
                    && !key.contains('\n')
                    && key.split('/').all(|s| !matches!(s, "" | "." | "..")),
                "{key}"
            );
            assert_eq!(
                (keys.classify(&key), keys.part_number(&key).map(|(_, part)| part)),
                (KeyMatch::Records, Some(12)),
                "{key}"
            );
            assert_eq!(keys.classify(&key.replace(".jsonl.gz", ".avro")), KeyMatch::History);
            assert_eq!(keys.classify(&key.replacen("a+(b", "aa(b", 1)), KeyMatch::Foreign);
        }
    }
}
