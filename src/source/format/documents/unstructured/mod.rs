//! Documents: one record for each file, with the text that it holds as Markdown.

mod docx;
mod limit;
mod ooxml;
mod pptx;

use encoding_rs::{Encoding, UTF_8};

use self::limit::limit_text;
use super::office::{COMPOUND_MAGIC, Package, ZIP_MAGIC, start_of, unpacked_size};
use super::{markdown, pdf};
use crate::error::{Error, Failure, Result};
use crate::protocol::settings::Settings;
use crate::runtime::catch;
use crate::source::fetch::{Input, RandomAccess, encoding};
use crate::source::format::interface::Format;
use crate::source::record::schema::{Columns, JsonType};
use crate::source::record::{MemoryLimit, Position, RecordSink, value};

const KEY: &str = "document_key";
const COLUMNS: [&str; 3] = ["content", KEY, "_ab_source_file_parse_error"];

#[derive(Clone, Copy)]
pub struct Unstructured {
    skips_unprocessable: bool,
    encoding: &'static Encoding,
}

impl Unstructured {
    pub fn new(settings: &Settings) -> Result<Self> {
        let processing = settings.section("processing")?;
        if processing.choice("mode", &[("local", false), ("api", true)])? == Some(true) {
            return Err(
                processing.invalid("mode", "cannot be `api`, since no file is sent elsewhere. Set it to `local`")
            );
        }
        let strategies = [("auto", false), ("fast", false), ("ocr_only", true), ("hi_res", true)];
        if settings.choice("strategy", &strategies)? == Some(true) {
            return Err(
                settings.invalid("strategy", "needs OCR, which this connector lacks. Set it to `auto` or `fast`")
            );
        }
        Ok(Self {
            skips_unprocessable: settings.flag("skip_unprocessable_files")?.unwrap_or(true),
            encoding: encoding(settings)?.unwrap_or(UTF_8),
        })
    }

    /// Text is known by its name, and the other kinds by their content.
    fn to_markdown(self, name: &str, file: &RandomAccess, limit: MemoryLimit) -> Result<String> {
        let start = start_of(file)?;
        let suffix = std::path::Path::new(name).extension().map(|suffix| suffix.to_string_lossy().to_lowercase());
        let is_text = suffix.as_deref().is_some_and(|suffix| ["md", "markdown", "txt", "text"].contains(&suffix));
        if start.starts_with(b"%PDF-") || (!is_text && pdf::is_pdf(&start)) || suffix.as_deref() == Some("pdf") {
            return pdf::to_markdown(file, limit);
        }
        if start.starts_with(COMPOUND_MAGIC) {
            return Err(Error::config(
                "it has a password, or is in a format of Office 97. Save it as docx or pptx, with no password.",
            ));
        }
        if start.starts_with(ZIP_MAGIC) {
            let mut package = Package::open(file)?;
            match ooxml::related(&mut package, "")?.into_iter().find(|link| link.kind == "officeDocument") {
                Some(main) if main.part.starts_with("word/") => return docx::to_markdown(&mut package, &main.part),
                Some(main) if main.part.starts_with("ppt/") => return pptx::to_markdown(&mut package, &main.part),
                _ => {}
            }
        } else if is_text || suffix.is_none() {
            limit_text(file.size() as usize)?;
            return markdown::decode(file.read(0..file.size())?, self.encoding);
        }
        Err(Error::config("it is no md, txt, pdf, docx or pptx file. Convert it, or leave it out with `globs`."))
    }
}

impl Format for Unstructured {
    fn fixed_columns(&self) -> Option<Columns> {
        Some(COLUMNS.into_iter().map(|name| (name.into(), JsonType::String.schema())).collect())
    }

    fn primary_key(&self) -> Option<&'static str> {
        Some(KEY)
    }

    fn read(&self, input: Input, sink: &mut RecordSink) -> Result<()> {
        let (format, name, uri) = (*self, input.name.to_owned(), input.uri);
        // The members of an archive would otherwise replace one another in the destination.
        let key = if input.is_member { format!("{uri}#{name}") } else { uri.into() };
        // This takes the whole download, so that no failure of it can pass for the document's.
        let file = input.content.random_access()?;
        sink.spawn(unpacked_size(&file), move |writer| {
            let (content, problem) =
                match writer.with_memory_limit(|limit| catch(|| format.to_markdown(&name, &file, limit))) {
                    Ok(content) => (Some(content), None),
                    Err(Error { failure: Failure::Config, message }) if format.skips_unprocessable => {
                        (None, Some(format!("Cannot read {key}: {message}")))
                    }
                    Err(error) => return Err(error),
                };
            let template = writer.template();
            writer.begin();
            for (name, text) in COLUMNS.into_iter().zip([content, Some(key), problem]) {
                match (template.column(name), text) {
                    (Some(column), Some(text)) => value::string(writer.field(&column), text.as_bytes()),
                    (Some(column), None) => value::null(writer.field(&column)),
                    (None, _) => {}
                }
            }
            writer.end(|| Position::Row(1))
        })
    }
}
