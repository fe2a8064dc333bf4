//! The `key = value` lines of a config file. What could be read in two ways is refused, since a misread one deletes files.

use std::collections::HashMap;
use std::fmt::Display;

use crate::error::{Error, Result};

const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];
/// A longer word is no mistyped key, and may be a secret that slipped to a line of its own.
const MAX_SHOWN_KEY: usize = 24;

pub struct Key {
    pub name: &'static str,
    /// Whether ` #` could be part of the value, and so cannot start a comment.
    pub is_path: bool,
}

pub struct Settings<'a> {
    /// Each value with the number of its line.
    values: HashMap<&'static str, (usize, &'a str)>,
}

impl<'a> Settings<'a> {
    pub fn parse(text: &'a str, keys: &[Key]) -> Result<Self> {
        let mut values = HashMap::new();
        for (line, number) in text.split("\r\n").flat_map(|line| line.split(['\r', '\n'])).map(str::trim).zip(1..) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let invalid = |problem: String| Error::config(format!("Line {number} of the config {problem}."));
            let (word, rest) =
                line.split_at(line.find(|c: char| !c.is_alphanumeric() && !"_-.".contains(c)).unwrap_or(line.len()));
            let key = keys.iter().find(|key| key.name.eq_ignore_ascii_case(word));
            let (key, value) = match (key, rest.trim_start().strip_prefix('=')) {
                (Some(key), Some(value)) => (key, value),
                (Some(key), None) => {
                    return Err(invalid(format!("has no `=` after `{0}`. Write `{0} = value`", key.name)));
                }
                (None, Some(_)) if word.len() <= MAX_SHOWN_KEY => {
                    let names = keys.iter().map(|key| key.name).collect::<Vec<_>>().join(", ");
                    return Err(invalid(format!("has the unknown key `{word}`. The keys are {names}")));
                }
                (None, _) => {
                    return Err(invalid("is neither `key = value` nor a comment, which starts with `#`".into()));
                }
            };
            let value = bare_value(value, key, keys).map_err(|problem| invalid_value(key.name, number, problem))?;
            if let Some((first, _)) = values.insert(key.name, (number, value)) {
                return Err(invalid(format!("repeats `{}` of line {first}. Keep one of them", key.name)));
            }
        }
        Ok(Self { values })
    }

    /// Reads the setting if the config has it, even with an empty value.
    pub fn given<T, E: Display>(&self, name: &str, read: impl FnOnce(&'a str) -> Result<T, E>) -> Result<Option<T>> {
        let read = |&(line, value)| read(value).map_err(|problem| invalid_value(name, line, problem));
        self.values.get(name).map(read).transpose()
    }

    /// An empty value counts as none.
    pub fn optional<T, E: Display>(&self, name: &str, read: impl FnOnce(&'a str) -> Result<T, E>) -> Result<Option<T>> {
        Ok(self.given(name, |value| (!value.is_empty()).then(|| read(value)).transpose())?.flatten())
    }

    pub fn required<T, E: Display>(&self, name: &str, read: impl FnOnce(&'a str) -> Result<T, E>) -> Result<T> {
        self.optional(name, read)?
            .ok_or_else(|| Error::config(format!("The config gives no `{name}`. Add a line `{name} = value`.")))
    }
}

fn invalid_value(name: &str, line: usize, problem: impl Display) -> Error {
    Error::config(format!("`{name}` on line {line} of the config: {}.", problem.to_string().trim_end_matches('.')))
}

/// Takes off the quotes and a comment.
fn bare_value<'a>(text: &'a str, key: &Key, keys: &[Key]) -> Result<&'a str, String> {
    if let Some((inner, close)) =
        QUOTES.iter().find_map(|&(open, close)| Some((text.trim().strip_prefix(open)?, close)))
    {
        return match inner.split_once(close) {
            Some((value, rest)) if rest.is_empty() || rest.trim_start().starts_with('#') => Ok(value),
            Some(_) => Err("Text follows the closing quote. Remove it".into()),
            None => Err("The quote is not closed. Close it".into()),
        };
    }
    let comment = text.match_indices('#').map(|(at, _)| at).find(|&at| text[..at].ends_with(char::is_whitespace));
    if comment.is_some() && key.is_path {
        return Err("`#` could start a comment or be part of the path. Put the path in quotes".into());
    }
    let value = text[..comment.unwrap_or(text.len())].trim();
    let lower = value.to_ascii_lowercase();
    let is_set_here = |other: &&Key| {
        lower.split(&other.name.to_ascii_lowercase()).skip(1).any(|after| after.trim_start().starts_with('='))
    };
    match keys.iter().find(is_set_here) {
        Some(other) => Err(format!("The value runs on into `{}`. Give each key a line of its own", other.name)),
        None => Ok(value),
    }
}
