//! The syntax of `gcs_bucket_path`, `gcs_path_format` and `file_name_pattern`.

use chrono::format::{Item, StrftimeItems};

use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub struct Template {
    /// The bucket path and the path format, joined.
    pub path: Vec<Token>,
    pub file: Vec<Token>,
    /// The folders of the bucket path that come before any variable.
    pub base_folder: String,
    /// The rest of the bucket path, as it was typed.
    pub variable_folders: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Token {
    Text(String),
    Namespace {
        exact: bool,
    },
    StreamName {
        exact: bool,
    },
    /// The run's start: a strftime format, and the pattern of what it gives.
    Start(&'static str, &'static str),
    Uuid,
    /// `${SYNC_ID}` in the path. An overwrite leaves the folders of other syncs alone.
    SyncFolder,
    /// `{sync_id}` in the file name. An overwrite matches any sync's.
    SyncId,
    Field(Field),
    /// When the object was opened.
    Timestamp,
    PartNumber,
    Extension,
    /// Where `-N` goes when a name is taken.
    ClashSuffix,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub name: String,
    pub date_format: Option<Vec<Item<'static>>>,
}

pub const EPOCH: Token = Token::Start("%s%3f", r"\d+");

const PATH_VARIABLES: [(&str, Token); 14] = [
    ("NAMESPACE", Token::Namespace { exact: false }),
    ("STREAM_NAME", Token::StreamName { exact: false }),
    ("NAMESPACE_EXACT", Token::Namespace { exact: true }),
    ("STREAM_NAME_EXACT", Token::StreamName { exact: true }),
    ("YEAR", Token::Start("%Y", r"\d{4}")),
    ("MONTH", Token::Start("%m", r"\d{2}")),
    ("DAY", Token::Start("%d", r"\d{2}")),
    ("HOUR", Token::Start("%H", r"\d{2}")),
    ("MINUTE", Token::Start("%M", r"\d{2}")),
    ("SECOND", Token::Start("%S", r"\d{2}")),
    ("MILLISECOND", Token::Start("0%3f", r"\d{4}")),
    ("EPOCH", EPOCH),
    ("UUID", Token::Uuid),
    ("SYNC_ID", Token::SyncFolder),
];

const FILE_VARIABLES: [(&str, Token); 6] = [
    ("date", Token::Start("%Y_%m_%d", r"\d{4}_\d{2}_\d{2}")),
    ("date:yyyy_MM", Token::Start("%Y_%m", r"\d{4}_\d{2}")),
    ("timestamp", Token::Timestamp),
    ("part_number", Token::PartNumber),
    ("sync_id", Token::SyncId),
    ("format_extension", Token::Extension),
];

impl Template {
    pub fn parse(bucket_path: &str, path_format: &str, file_name: &str) -> Result<Self> {
        if bucket_path.starts_with("gs://") {
            return Err(Error::config(
                "The config's `gcs_bucket_path` is a folder inside the bucket. Leave out `gs://` and the bucket's name.",
            ));
        }
        let bucket_path = bucket_path.strip_suffix('/').unwrap_or(bucket_path);
        let mut path = tokens("gcs_bucket_path", bucket_path, "${", path_variable)?;
        path.extend((!bucket_path.is_empty()).then(|| Token::Text("/".into())));
        path.extend(tokens("gcs_path_format", path_format, "${", path_variable)?);
        let mut file = tokens("file_name_pattern", file_name, "{", file_variable)?;
        place_clash_suffix(&mut file);

        let shape: String = path.iter().chain(&file).map(Token::outline).collect();
        if shape.split('/').any(|segment| matches!(segment, "." | ".."))
            || shape.ends_with('/')
            || shape.contains(char::is_control)
        {
            return Err(Error::config(
                "`gcs_bucket_path`, `gcs_path_format` and `file_name_pattern` make a name with a `.` or `..` folder, a control character or a closing `/`. Remove it.",
            ));
        }
        let fixed = bucket_path.split_once("${").map_or_else(|| format!("{bucket_path}/"), |(fixed, _)| fixed.into());
        let base_folder = if bucket_path.is_empty() { "" } else { folder_of(&fixed) };
        let variable_folders = bucket_path.strip_prefix(base_folder).unwrap_or_default().into();
        Ok(Self { path, file, base_folder: base_folder.into(), variable_folders })
    }

    /// A variable's name in the path's literal text, where it is probably a mistake.
    pub fn misspelled_variable(&self) -> Option<&'static str> {
        let mut names = PATH_VARIABLES.iter().chain(&FILE_VARIABLES).map(|(name, _)| *name);
        let holds = |text: &str, name| text.contains(&format!("{{{name}}}")) || text.contains(&format!("${name}"));
        names.find(|name| self.path.iter().any(|token| matches!(token, Token::Text(text) if holds(text, *name))))
    }
}

/// The path up to and including its last `/`.
pub fn folder_of(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |slash| slash + 1)]
}

impl Token {
    fn outline(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::ClashSuffix => "",
            _ => "x",
        }
    }
}

fn tokens(
    setting: &str,
    mut text: &str,
    opening: &str,
    variable: fn(&str) -> Result<Token, String>,
) -> Result<Vec<Token>> {
    let invalid = |problem| Error::config(format!("The config's `{setting}` {problem}."));
    let mut tokens = Vec::new();
    while let Some((before, rest)) = text.split_once(opening) {
        let (name, after) =
            rest.split_once('}').ok_or_else(|| invalid(format!("has a `{opening}` that no `}}` closes")))?;
        tokens.push(Token::Text(before.into()));
        tokens.push(variable(name).map_err(invalid)?);
        text = after;
    }
    tokens.push(Token::Text(text.into()));
    Ok(tokens)
}

fn look_up(name: &str, known: &[(&str, Token)], opening: &str, further: &str) -> Result<Token, String> {
    known.iter().find(|(known, _)| *known == name).map(|(_, token)| token.clone()).ok_or_else(|| {
        let known: Vec<_> = known.iter().map(|(name, _)| format!("{opening}{name}}}")).collect();
        format!("has the unknown variable `{opening}{name}}}`. The known ones are {}{further}", known.join(", "))
    })
}

fn file_variable(name: &str) -> Result<Token, String> {
    look_up(name, &FILE_VARIABLES, "{", "; those written ${…} belong in `gcs_path_format`")
}

fn path_variable(name: &str) -> Result<Token, String> {
    let Some(field) = name.strip_prefix("FIELD:") else {
        return look_up(name, &PATH_VARIABLES, "${", ", ${FIELD:name} and ${FIELD:name:%Y-%m-%d}");
    };
    // A field's name may hold a colon; a format always holds a `%`.
    let (field, format) = field
        .split_once(':')
        .filter(|(_, format)| format.contains('%'))
        .map_or((field, None), |(field, format)| (field, Some(format)));
    let date_format = format.map(|format| StrftimeItems::new(format).parse_to_owned()).transpose();
    let renders = |items: &Vec<Item>| {
        let mut sample = String::new();
        chrono::DateTime::UNIX_EPOCH.format_with_items(items.iter()).write_to(&mut sample).is_ok()
            && !sample.contains(char::is_control)
            && sample.split('/').all(|segment| !matches!(segment, "" | "." | ".."))
    };
    match date_format {
        Ok(date_format) if !field.is_empty() && date_format.as_ref().is_none_or(renders) => {
            Ok(Token::Field(Field { name: field.into(), date_format }))
        }
        _ => Err(format!(
            "has `${{{name}}}`, which needs a field's name and, optionally, a strftime format, as in ${{FIELD:created_at:%Y-%m-%d}}"
        )),
    }
}

/// Puts it before the extension, whether that is the variable or is spelled out, so that globs still find the object.
fn place_clash_suffix(file: &mut Vec<Token>) {
    if let Some(at) = file.iter().rposition(|token| *token == Token::Extension) {
        return file.insert(at, Token::ClashSuffix);
    }
    let Some(Token::Text(mut stem)) = file.pop() else { return };
    let before_gz = stem.strip_suffix(".gz").unwrap_or(&stem);
    let dot = before_gz.rfind('.').filter(|dot| !before_gz[*dot..].contains('/')).unwrap_or(before_gz.len());
    let extension = stem.split_off(dot);
    file.extend([Token::Text(stem), Token::ClashSuffix, Token::Text(extension)]);
}
