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
    let mut seen = hashbrown::HashSet::new();
    let bad = names.iter().flatten().position(|name| name.is_empty() || !seen.insert(name.clone()));
    let invalid =
        |index: usize| settings.invalid("column_names", format!("must give column {} a name of its own", index + 1));
    bad.map(invalid).map_or(Ok(names), Err)
}
