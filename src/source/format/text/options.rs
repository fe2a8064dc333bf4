//! Options that several text formats take.

use crate::error::Result;
use crate::protocol::settings::Settings;

/// Reads a delimiter. Airbyte's form cannot take a control character, so its escape is accepted.
pub fn separator(settings: &Settings, name: &str) -> Result<Option<String>> {
    let escapes =
        [(r"\t", "\t"), (r"\n", "\n"), (r"\r", "\r"), (r"\001", "\x01"), (r"\x01", "\x01"), (r"\u0001", "\x01")];
    let unescape = |text: &str| escapes.iter().fold(text.to_owned(), |text, (escape, c)| text.replace(escape, c));
    Ok(settings.verbatim(name)?.map(unescape))
}

pub fn column_names(settings: &Settings) -> Result<Option<Vec<String>>> {
    let names = settings.texts("column_names")?.filter(|names| !names.is_empty());
    match names.as_deref().and_then(flaw) {
        Some(flaw) => Err(settings.invalid("column_names", format!("cannot be used: {flaw}"))),
        None => Ok(names),
    }
}

/// What keeps these from being the names of columns. It quotes none, since a row of data may have been taken for them.
pub fn flaw(names: &[String]) -> Option<String> {
    let mut places = hashbrown::HashMap::new();
    (1..).zip(names).find_map(|(place, name)| match places.insert(name, place) {
        _ if name.is_empty() => Some(format!("column {place} has no name")),
        Some(earlier) => Some(format!("columns {earlier} and {place} have the same name")),
        None => None,
    })
}
