//! Markdown: a record for each heading, paragraph, list, item, quote, code block and table.

use std::borrow::Cow;
use std::io::{Cursor, Read};
use std::ops::Range;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::element::{ChildIds, Element};
use crate::error::{Error, Result};
use crate::memory::MIB;
use crate::protocol::settings::Settings;
use crate::source::fetch::{Input, Utf8Reader, encoding, read_error};
use crate::source::format::interface::Format;
use crate::source::record::RecordSink;
use crate::source::record::schema::Columns;

const MAX_SIZE: usize = 8 * MIB;
/// For lines, and for elements. Each takes some 200 bytes, however short it is.
const MAX_ITEMS: usize = 400_000;
/// Each level repeats the text of those inside it.
const MAX_DEPTH: usize = 32;

pub struct Markdown {
    encoding: &'static Encoding,
}

/// A block that has started and not yet ended.
struct Open {
    end: TagEnd,
    /// Its index, unless it is only a part of its parent's text.
    element: Option<usize>,
    children: usize,
    /// From its first part to its last.
    content: Option<Range<usize>>,
}

impl Markdown {
    pub fn new(settings: &Settings) -> Result<Self> {
        Ok(Self { encoding: encoding(settings)?.unwrap_or(UTF_8) })
    }
}

impl Format for Markdown {
    fn fixed_columns(&self) -> Option<Columns> {
        Some(ChildIds::Joined.columns())
    }

    fn read(&self, input: Input, sink: &mut RecordSink) -> Result<()> {
        let (bytes, encoding) = (input.content.whole(MAX_SIZE)?, self.encoding);
        // Short elements take many times their size in the file.
        sink.spawn(32 * bytes.len(), move |writer| {
            let source = decode(bytes, encoding).map(|text| text.replace("\r\n", "\n").replace('\r', "\n"));
            ChildIds::Joined.write(source.as_deref().map_err(Error::clone).and_then(elements), writer)
        })
    }
}

/// A whole file of text.
pub fn decode(bytes: Bytes, encoding: &'static Encoding) -> Result<String> {
    let mut text = String::with_capacity(bytes.len());
    Utf8Reader::new(Box::new(Cursor::new(bytes)), encoding).read_to_string(&mut text).map_err(read_error)?;
    if text.contains('\0') {
        return Err(Error::config(
            "it has NUL bytes. If it is UTF-16, set the format's `encoding` to `utf-16-le` or `utf-16-be`; otherwise check the stream's `globs`.",
        ));
    }
    Ok(text)
}

fn elements(source: &str) -> Result<Vec<Element<'_>>> {
    let too_many =
        || Error::config(format!("it has over {MAX_ITEMS} lines or elements, which is the limit. Split it."));
    if bytecount::count(source.as_bytes(), b'\n') > MAX_ITEMS {
        return Err(too_many());
    }
    let mut options = Options::ENABLE_TABLES;
    // The parser would take any two rules for front matter, wherever they are.
    options.set(Options::ENABLE_YAML_STYLE_METADATA_BLOCKS, source.starts_with("---\n"));
    let (mut elements, mut open, mut top_level) = (Vec::<Element>::new(), Vec::<Open>::new(), 0);
    for (event, range) in Parser::new_ext(source, options).into_offset_iter() {
        if let Some(block) = open.pop_if(|block| event == Event::End(block.end)) {
            block.finish(source, range, &mut elements);
            continue;
        }
        let (parent, siblings) = match open.last_mut() {
            Some(parent) => {
                parent.take_in(&event, &range, &mut elements);
                (Some((parent.end, parent.element)), &mut parent.children)
            }
            None => (None, &mut top_level),
        };
        *siblings += usize::from(event == Event::Rule);
        let Event::Start(tag) = event else { continue };
        let Some(kind) = kind(&tag, parent.map(|(end, _)| end)) else { continue };
        *siblings += 1;
        let element = (tag != Tag::Paragraph || parent.is_none()).then_some(elements.len());
        if element.is_some() {
            let heading_level = if let Tag::Heading { level, .. } = tag { Some(level as usize) } else { None };
            let parent = parent.and_then(|(_, element)| element);
            elements.push(Element { kind, heading_level, text: "".into(), page: 1, position: *siblings, parent });
        }
        open.push(Open { end: tag.to_end(), element, children: 0, content: None });
        if elements.len() > MAX_ITEMS {
            return Err(too_many());
        }
        if open.len() > MAX_DEPTH {
            return Err(Error::config(format!(
                "line {} has lists or quotes nested over {MAX_DEPTH} deep, which is the limit. Flatten them.",
                1 + bytecount::count(&source.as_bytes()[..range.start], b'\n')
            )));
        }
    }
    Ok(elements)
}

/// `None` for what is inside a line.
fn kind(tag: &Tag, parent: Option<TagEnd>) -> Option<&'static str> {
    Some(match tag {
        Tag::Heading { .. } => "Heading",
        Tag::Paragraph => "Paragraph",
        Tag::List(None) => "BulletList",
        Tag::List(Some(_)) => "OrderedList",
        Tag::Item if parent == Some(TagEnd::List(true)) => "OrderedListItem",
        Tag::Item => "BulletListItem",
        Tag::BlockQuote(_) => "BlockQuote",
        Tag::CodeBlock(CodeBlockKind::Fenced(_)) => "FencedCodeBlock",
        Tag::CodeBlock(CodeBlockKind::Indented) => "IndentedCodeBlock",
        Tag::Table(_) => "TableBlock",
        Tag::HtmlBlock => "HtmlBlock",
        Tag::MetadataBlock(_) => "YamlFrontMatterBlock",
        _ => return None,
    })
}

impl Open {
    fn take_in<'a>(&mut self, event: &Event, range: &Range<usize>, elements: &mut [Element<'a>]) {
        match (self.end, event, self.element) {
            (TagEnd::CodeBlock, Event::Text(code), Some(index)) => elements[index].text.to_mut().push_str(code),
            _ => {
                // The text of a tight list's item is a paragraph that the parser does not report.
                let is_inline = !matches!(event, Event::Start(tag) if kind(tag, None).is_some());
                self.children += usize::from(self.content.is_none() && is_inline && *event != Event::Rule);
                let content = self.content.get_or_insert(range.clone());
                content.end = content.end.max(range.end);
            }
        }
    }

    fn finish<'a>(self, source: &'a str, range: Range<usize>, elements: &mut [Element<'a>]) {
        let Some(index) = self.element else { return };
        let unquote = |line: &'a str| {
            line.trim_start().strip_prefix('>').map_or(line, |rest| rest.strip_prefix(' ').unwrap_or(rest))
        };
        elements[index].text = match self.end {
            TagEnd::CodeBlock => return,
            TagEnd::Heading(_) | TagEnd::Item | TagEnd::MetadataBlock(_) => {
                let Range { start, end } = self.content.unwrap_or_default();
                // The parser starts an escaped character after its backslash.
                source[start - usize::from(source[..start].ends_with('\\'))..end].trim().into()
            }
            TagEnd::BlockQuote(_) => {
                Cow::Owned(source[range].split_inclusive('\n').map(unquote).collect::<String>().trim().into())
            }
            _ => source[range].trim().into(),
        };
    }
}
