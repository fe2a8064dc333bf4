use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};

use super::dialect::Dialect;
use crate::error::Result;
use crate::protocol::settings::Settings;
use crate::source::fetch::encoding;
use crate::source::format::text::header::HeaderDefinition;
use crate::source::format::text::options::separator;
use crate::source::format::text::rules::CellRules;

pub const STRAY_QUOTE: &str = "has a quote that is never closed, or text after a closing quote";
pub const QUOTE_REMEDY: &str = "Check the format's `quote_char` (a blank one turns quoting off) and `escape_char`";

pub struct CsvOptions {
    /// Its delimiter is a comma unless `is_delimiter_set`.
    pub dialect: Dialect,
    pub is_delimiter_set: bool,
    pub encoding: &'static Encoding,
    pub header: HeaderDefinition,
    pub skip_before_header: u64,
    pub skip_after_header: u64,
    pub skips_mismatches: bool,
    pub rules: Arc<CellRules>,
}

impl CsvOptions {
    pub fn new(settings: &Settings) -> Result<Self> {
        let character = |name| {
            let problem = "must be one character other than a line break";
            let parse = |text: String| text.parse().ok().filter(|c| !matches!(c, '\n' | '\r'));
            let text = separator(settings, name)?;
            text.map(|text| parse(text).ok_or_else(|| settings.invalid(name, problem))).transpose()
        };
        let byte = |name| match character(name)?.filter(|c: &char| *c != ' ') {
            Some(c) if !c.is_ascii() => Err(settings.invalid(name, "must be an ASCII character")),
            c => Ok(c.map(|c| c as u8)),
        };
        let delimiter = character("delimiter")?;
        let quote = if settings.is_blank("quote_char") { None } else { byte("quote_char")?.or(Some(b'"')) };
        if delimiter.is_some() && delimiter == quote.map(char::from) {
            return Err(settings.invalid("delimiter", "must differ from `quote_char`"));
        }
        let escape = byte("escape_char")?;
        let lines = |name| settings.integer(name, 0..=i64::MAX).map(|lines| lines.unwrap_or(0) as u64);
        Ok(Self {
            dialect: Dialect {
                delimiter: delimiter.unwrap_or(','),
                quote,
                // A quote that escapes itself is a doubled one.
                escape: escape.filter(|_| escape != quote),
                doubles_quotes: escape == quote || settings.flag("double_quote")?.unwrap_or(true),
                comment: settings.text("comment_prefix")?.map(String::from),
                is_spaced: false,
            },
            is_delimiter_set: delimiter.is_some(),
            encoding: encoding(settings)?.unwrap_or(UTF_8),
            header: HeaderDefinition::new(settings)?,
            skip_before_header: lines("skip_rows_before_header")?,
            skip_after_header: lines("skip_rows_after_header")?,
            skips_mismatches: settings.flag("ignore_errors_on_fields_mismatch")?.unwrap_or(false),
            rules: CellRules::new(settings)?.into(),
        })
    }
}
