//! The file formats, each behind the `Format` trait.
//!
//! An error from a format completes "Cannot read FILE: ", and so starts in lower case. It never quotes a record.

mod binary;
mod discovery;
mod documents;
mod interface;
mod raw;
mod text;
mod typed;

use std::sync::Arc;

pub use self::discovery::Discovery;
use self::documents::{excel, markdown, pdf, unstructured};
pub use self::interface::Format;
pub use self::raw::Raw;
use self::text::{csv, jsonl, lines, xml};
use self::typed::{avro, orc, parquet};
use crate::error::Result;
use crate::protocol::settings::Settings;

/// `settings` is a stream's `format`.
pub fn from_settings(settings: &Settings) -> Result<Arc<dyn Format>> {
    type Open = fn(&Settings) -> Result<Arc<dyn Format>>;
    let formats: &[(&str, Open)] = &[
        ("csv", |settings| Ok(Arc::new(csv::Csv::new(settings)?))),
        ("jsonl", |settings| Ok(Arc::new(jsonl::Jsonl::new(settings)?))),
        ("parquet", |settings| Ok(Arc::new(parquet::Parquet::new(settings)?))),
        ("avro", |settings| Ok(Arc::new(avro::Avro::new(settings)?))),
        ("orc", |settings| Ok(Arc::new(orc::Orc::new(settings)?))),
        ("text", |settings| Ok(Arc::new(lines::Text::new(settings)?))),
        ("binary", |settings| Ok(Arc::new(binary::Binary::new(settings)?))),
        ("excel", |settings| Ok(Arc::new(excel::Excel::new(settings)?))),
        ("xml", |settings| Ok(Arc::new(xml::Xml::new(settings)?))),
        ("markdown", |settings| Ok(Arc::new(markdown::Markdown::new(settings)?))),
        ("pdf", |_| Ok(Arc::new(pdf::Pdf))),
        ("unstructured", |settings| Ok(Arc::new(unstructured::Unstructured::new(settings)?))),
    ];
    settings.require("filetype", settings.choice("filetype", formats)?)?(settings)
}
