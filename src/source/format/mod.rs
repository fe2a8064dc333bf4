//! The file formats, each behind the same small interface.
//!
//! An error from a format completes "Cannot read FILE: ", and so starts in lower case. It never quotes a record.

mod arrow;
mod avro;
mod binary;
mod blocks;
mod cast;
mod csv;
mod dates;
mod element;
mod excel;
mod jsonl;
mod markdown;
mod office;
mod orc;
mod parquet;
mod pdf;
pub mod raw;
mod text;
mod title;
mod typed;
mod unstructured;
mod wire;
mod xml;

use std::fmt::Display;
use std::sync::Arc;

use super::object::Input;
use super::record::Records;
use super::schema::Columns;
use crate::error::{Error, Result};
use crate::memory::MIB;
use crate::protocol::settings::Settings;
use crate::store::Entry;

/// How much of a file of text is looked at for its columns.
const SAMPLE_SIZE: usize = MIB;
/// The largest row of a format that is streamed.
const MAX_ROW: usize = 32 * MIB;

/// Its calls may block, and a panic in them becomes an error that names the file.
pub trait Format: Send + Sync {
    /// The columns of one file.
    fn columns(&self, _input: Input) -> Result<Columns> {
        Ok(self.fixed_columns().unwrap_or_default())
    }

    fn read(&self, input: Input, records: &mut Records) -> Result<()>;

    /// The columns, if they are the same for every file.
    fn fixed_columns(&self) -> Option<Columns> {
        None
    }

    fn primary_key(&self) -> Option<&'static str> {
        None
    }

    /// Fails if a stream's files cannot go together.
    fn admit(&self, _files: &[Arc<Entry>]) -> Result<()> {
        Ok(())
    }

    fn access(&self) -> Access {
        Access::InOrder
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    InOrder,
    /// From the footer, and then only what is needed.
    ByRange,
    /// In order, with compressed files and archives left as they are.
    Packed,
}

/// `settings` is a stream's `format`.
pub fn from_settings(settings: &Settings) -> Result<Arc<dyn Format>> {
    type Open = fn(&Settings) -> Result<Arc<dyn Format>>;
    let formats: &[(&str, Open)] = &[
        ("csv", |settings| Ok(Arc::new(csv::Csv::new(settings)?))),
        ("jsonl", |settings| Ok(Arc::new(jsonl::Jsonl::new(settings)?))),
        ("parquet", |settings| Ok(Arc::new(parquet::Parquet::new(settings)?))),
        ("avro", |settings| Ok(Arc::new(avro::Avro::new(settings)?))),
        ("orc", |settings| Ok(Arc::new(orc::Orc::new(settings)?))),
        ("text", |settings| Ok(Arc::new(text::Text::new(settings)?))),
        ("binary", |settings| Ok(Arc::new(binary::Binary::new(settings)?))),
        ("excel", |settings| Ok(Arc::new(excel::Excel::new(settings)?))),
        ("xml", |settings| Ok(Arc::new(xml::Xml::new(settings)?))),
        ("markdown", |settings| Ok(Arc::new(markdown::Markdown::new(settings)?))),
        ("pdf", |_| Ok(Arc::new(pdf::Pdf))),
        ("unstructured", |settings| Ok(Arc::new(unstructured::Unstructured::new(settings)?))),
    ];
    settings.require("filetype", settings.choice("filetype", formats)?)?(settings)
}

/// For a library's complaint about a whole file. `what` is such as "valid Parquet"; `why` must not quote a record.
fn is_not(what: &str, why: impl Display) -> Error {
    let why = why.to_string();
    Error::config(format!(
        "it is not {what} ({}). Replace the file, or check the stream's `filetype` and `globs`.",
        why.trim_end_matches('.')
    ))
}

/// A form cannot take a control character, so its escape is accepted.
fn separator(settings: &Settings, name: &str) -> Result<Option<String>> {
    let escapes =
        [(r"\t", "\t"), (r"\n", "\n"), (r"\r", "\r"), (r"\001", "\x01"), (r"\x01", "\x01"), (r"\u0001", "\x01")];
    let unescape = |text: &str| escapes.iter().fold(text.to_owned(), |text, (escape, c)| text.replace(escape, c));
    Ok(settings.verbatim(name)?.map(unescape))
}

fn column_names(settings: &Settings) -> Result<Option<Vec<String>>> {
    let names = settings.texts("column_names")?.filter(|names| !names.is_empty());
    match names.as_deref().and_then(flaw) {
        Some(flaw) => Err(settings.invalid("column_names", format!("cannot be used: {flaw}"))),
        None => Ok(names),
    }
}

/// What keeps these from being the names of columns. It quotes none, since a row of data may have been taken for them.
fn flaw(names: &[String]) -> Option<String> {
    let mut places = hashbrown::HashMap::new();
    (1..).zip(names).find_map(|(place, name)| match places.insert(name, place) {
        _ if name.is_empty() => Some(format!("column {place} has no name")),
        Some(earlier) => Some(format!("columns {earlier} and {place} have the same name")),
        None => None,
    })
}
