//! The options that say what a cell of text means. CSV, plain text, XML and workbooks all take them.

use super::dates::DateFormats;
use super::number::DecimalSeparator;
use crate::error::Result;
use crate::protocol::settings::Settings;

/// What a boolean column takes by default. Only the first two words of each list make a column boolean at discovery.
const TRUE_WORDS: [&str; 6] = ["true", "yes", "y", "t", "on", "1"];
const FALSE_WORDS: [&str; 6] = ["false", "no", "n", "f", "off", "0"];

pub struct CellRules {
    /// Whether discovery looks for booleans and numbers in text.
    pub infers: bool,
    pub dates: DateFormats,
    pub(super) separator: DecimalSeparator,
    pub(super) strings_can_be_null: bool,
    nulls: Vec<String>,
    booleans: Vec<BooleanWord>,
}

pub(super) struct BooleanWord {
    /// In lower case.
    word: String,
    pub value: bool,
    /// Whether it shows that a column is boolean. `0` and `y` are as likely to be a count or a code.
    pub is_evidence: bool,
}

impl CellRules {
    pub fn new(settings: &Settings) -> Result<Self> {
        let separators = [(".", DecimalSeparator::Point), (",", DecimalSeparator::Comma)];
        let mut booleans = boolean_words(settings, "true_values", TRUE_WORDS, true)?;
        booleans.extend(boolean_words(settings, "false_values", FALSE_WORDS, false)?);
        Ok(Self {
            infers: settings.choice("inference_type", &[("None", false), ("Primitive Types Only", true)])?
                == Some(true),
            dates: DateFormats::new(settings)?,
            separator: settings.choice("decimal_separator", &separators)?.unwrap_or(DecimalSeparator::Unset),
            strings_can_be_null: settings.flag("strings_can_be_null")?.unwrap_or(true),
            nulls: settings.texts("null_values")?.unwrap_or_default(),
            booleans,
        })
    }

    #[inline(always)]
    pub fn is_null(&self, cell: &[u8]) -> bool {
        self.nulls.iter().any(|null| null.as_bytes() == cell)
    }

    pub(super) fn boolean(&self, cell: &[u8]) -> Option<&BooleanWord> {
        if cell.is_ascii() {
            return self.booleans.iter().find(|known| known.word.as_bytes().eq_ignore_ascii_case(cell));
        }
        let lowercase = String::from_utf8_lossy(cell).to_lowercase();
        self.booleans.iter().find(|known| known.word == lowercase)
    }
}

/// Airbyte's form saves the default list into a config, so that list counts as not given.
fn boolean_words(settings: &Settings, name: &str, defaults: [&str; 6], value: bool) -> Result<Vec<BooleanWord>> {
    let given = settings.texts(name)?.map(|words| Vec::from_iter(words.iter().map(|word| word.trim().to_lowercase())));
    let is_default =
        |words: &Vec<String>| words.len() == 6 && defaults.iter().all(|word| words.contains(&(*word).into()));
    Ok(match given.filter(|words| !is_default(words)) {
        Some(words) => words.into_iter().map(|word| BooleanWord { word, value, is_evidence: true }).collect(),
        None => (0..)
            .zip(defaults)
            .map(|(at, word)| BooleanWord { word: word.into(), value, is_evidence: at < 2 })
            .collect(),
    })
}

/// Whether a cell has only white space, of any script.
pub fn is_blank(cell: &[u8]) -> bool {
    trim(cell).is_empty()
}

/// Also drops the no-break spaces that spreadsheets and web pages leave around a value.
#[inline]
pub fn trim(cell: &[u8]) -> &[u8] {
    match cell.trim_ascii() {
        cell @ ([0x80..=0xff, ..] | [.., 0x80..=0xff]) => {
            str::from_utf8(cell).map_or(cell, |text| text.trim().as_bytes())
        }
        cell => cell,
    }
}
