//! Streams XML within limits. Its user moves from start tag to start tag, and reads whole the elements that it wants.

use std::io::{self, BufRead, Read};

use quick_xml::errors::{IllFormedError, SyntaxError};
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::tree::{Role, Tree};
use crate::error::{Error, Result};
use crate::memory::{KIB, MIB};
use crate::source::fetch::{read_buffered, read_error};
use crate::source::format::interface::MAX_ROW;

const MAX_DEPTH: usize = 100;
/// The tags, attributes and runs of text of an element that is read whole.
const MAX_PARTS: usize = 2_000_000;
/// The parser holds the names of the open elements.
const MAX_NAME: usize = 1000;

const BAD_REFERENCE: &str = "a `&` starts no entity that XML knows; write it as `&amp;`";

pub struct XmlReader<R> {
    reader: Reader<LineCounter<R>>,
    buffer: Vec<u8>,
    /// The elements that are open.
    depth: usize,
    /// Whether the last start tag also ended its element.
    is_self_closed: bool,
    /// The open elements of the tree that is being filled.
    stack: Vec<usize>,
    /// What to try for an element that is too large.
    remedy: &'static str,
}

enum Step {
    Opened,
    Closed,
    Other,
    End,
}

impl<R: Read> XmlReader<R> {
    /// `text` is UTF-8.
    pub fn new(text: R, remedy: &'static str) -> Self {
        let tracked =
            LineCounter { text, piece: Vec::new(), at: 0, counted: 0, line: 1, allowance: 0, is_spent: false };
        let reader = Reader::from_reader(tracked);
        Self { reader, buffer: Vec::new(), depth: 0, is_self_closed: false, stack: Vec::new(), remedy }
    }

    pub fn line(&mut self) -> u64 {
        self.reader.get_mut().line()
    }

    /// Of the element that `open` found. The root's is 1.
    pub fn depth(&self) -> usize {
        self.depth + usize::from(self.is_self_closed)
    }

    /// Adds the next start tag, at any depth, to the tree, and returns its index there.
    pub fn open(&mut self, tree: &mut Tree) -> Result<Option<usize>> {
        let index = tree.items();
        loop {
            let line = self.line();
            self.reader.get_mut().allow(MAX_ROW);
            match self.step(tree, line)? {
                Step::Opened => return Ok(Some(index)),
                Step::End => return Ok(None),
                Step::Closed | Step::Other => tree.truncate(index),
            }
        }
    }

    /// Adds the content of the element that `open` has just put at `index`.
    pub fn fill(&mut self, tree: &mut Tree, index: usize) -> Result<()> {
        let line = self.line();
        self.stack.clear();
        self.stack.extend((!self.is_self_closed).then_some(index));
        while let Some(&innermost) = self.stack.last() {
            let next = tree.items();
            if next - index > MAX_PARTS {
                return Err(self.too_large(line));
            }
            match self.step(tree, line)? {
                Step::Opened if !self.is_self_closed => self.stack.push(next),
                Step::Closed | Step::End => {
                    tree.enclose(innermost);
                    self.stack.pop();
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn step(&mut self, tree: &mut Tree, first_line: u64) -> Result<Step> {
        self.buffer.clear();
        let step = match self.reader.read_event_into(&mut self.buffer) {
            Ok(Event::Start(tag)) => {
                (self.depth, self.is_self_closed) = (self.depth + 1, false);
                push_tag(&tag, tree)
            }
            Ok(Event::Empty(tag)) => {
                self.is_self_closed = true;
                push_tag(&tag, tree)
            }
            Ok(Event::End(_)) => {
                self.depth -= 1;
                Ok(Step::Closed)
            }
            Ok(Event::Text(text)) if self.depth == 0 && !text.trim_matches(is_padding).is_empty() => {
                Err("there is text outside the root element")
            }
            Ok(Event::Text(text)) => push_text(Role::Text, &text.xml10_content(), tree),
            Ok(Event::CData(text)) => push_text(Role::Escaped, &text.xml10_content(), tree),
            Ok(Event::GeneralRef(name)) => match (resolve_xml_entity(&name), name.resolve_char_ref()) {
                (Some(text), _) => push_text(Role::Escaped, text, tree),
                (_, Ok(Some(c))) => push_text(Role::Escaped, c.encode_utf8(&mut [0; 4]), tree),
                _ => Err(BAD_REFERENCE),
            },
            Ok(Event::DocType(_)) | Err(quick_xml::Error::Syntax(SyntaxError::UnclosedDoctype)) => {
                return Err(Error::config(format!(
                    "line {first_line} has a DOCTYPE, which is refused because it can define entities. Remove it."
                )));
            }
            Ok(Event::Eof) if self.depth > 0 => Err("it ends before its elements do, and so is cut short"),
            Ok(Event::Eof) => Ok(Step::End),
            Ok(Event::Comment(_) | Event::Decl(_) | Event::PI(_)) => Ok(Step::Other),
            Err(_) if self.reader.get_ref().is_spent => return Err(self.too_large(first_line)),
            Err(error) => Err(explain(error)?),
        };
        match step {
            Ok(Step::Opened) if self.depth() > MAX_DEPTH => Err(Error::config(format!(
                "line {} has elements nested over {MAX_DEPTH} deep, which is the limit. Flatten them.",
                self.line()
            ))),
            Ok(step) => Ok(step),
            Err(why) => Err(Error::config(format!(
                "line {} is not well-formed XML ({why}). Correct the file, or check the stream's `filetype` and `globs`.",
                self.line()
            ))),
        }
    }

    fn too_large(&self, line: u64) -> Error {
        Error::config(format!(
            "line {line} starts an element of over {} MiB or {MAX_PARTS} parts, which is the limit. {}",
            MAX_ROW / MIB,
            self.remedy
        ))
    }
}

/// Files that were joined have byte-order marks between their roots, and DOS ends a file with Ctrl-Z.
fn is_padding(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{1a}' | '\0')
}

fn push_text(role: Role, text: &str, tree: &mut Tree) -> Result<Step, &'static str> {
    tree.push(role, "", text);
    Ok(Step::Other)
}

fn push_tag(tag: &BytesStart, tree: &mut Tree) -> Result<Step, &'static str> {
    let (index, name) = (tree.items(), tag.name().into_inner());
    if !name.starts_with(|c: char| c.is_alphabetic() || c == '_' || !c.is_ascii()) {
        return Err("a `<` starts no tag; write it as `&lt;`");
    }
    if name.len() > MAX_NAME {
        return Err("a tag's name is over 1000 bytes long");
    }
    tree.push(Role::Element, name, "");
    if tag.len() > name.len() {
        for attribute in tag.attributes() {
            let attribute = attribute.map_err(|_| "an attribute is repeated, or lacks a value in quotes")?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(|_| BAD_REFERENCE)?;
            tree.push(Role::Attribute, attribute.key.into_inner(), &value);
        }
        tree.enclose(index);
    }
    Ok(Step::Opened)
}

/// The parser's own messages quote the file.
fn explain(error: quick_xml::Error) -> Result<&'static str> {
    Ok(match error {
        quick_xml::Error::Io(error) => {
            return Err(read_error(std::sync::Arc::into_inner(error).unwrap_or(io::ErrorKind::Other.into())));
        }
        quick_xml::Error::IllFormed(IllFormedError::UnclosedReference) | quick_xml::Error::Escape(_) => BAD_REFERENCE,
        quick_xml::Error::IllFormed(IllFormedError::MismatchedEndTag { .. } | IllFormedError::UnmatchedEndTag(_)) => {
            "an end tag does not match the last start tag"
        }
        quick_xml::Error::Encoding(_) => "it is not UTF-8",
        _ => "a tag, quote, comment or CDATA section is malformed or never closed",
    })
}

/// Counts lines, and fails once more than its allowance was read.
struct LineCounter<R> {
    text: R,
    piece: Vec<u8>,
    at: usize,
    /// The place in the piece that `line` is of.
    counted: usize,
    line: u64,
    /// From the start of the piece.
    allowance: usize,
    is_spent: bool,
}

impl<R: Read> LineCounter<R> {
    fn line(&mut self) -> u64 {
        self.line += bytecount::count(&self.piece[self.counted..self.at], b'\n') as u64;
        self.counted = self.at;
        self.line
    }

    fn allow(&mut self, bytes: usize) {
        self.allowance = self.at + bytes;
    }

    #[cold]
    fn refill(&mut self) -> io::Result<()> {
        self.line();
        self.is_spent = self.at > self.allowance;
        if self.is_spent {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        (self.allowance, self.at, self.counted) = (self.allowance - self.at, 0, 0);
        self.piece.clear();
        (&mut self.text).take(32 * KIB as u64).read_to_end(&mut self.piece).map(drop)
    }
}

impl<R: Read> BufRead for LineCounter<R> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.at == self.piece.len() {
            self.refill()?;
        }
        Ok(&self.piece[self.at..])
    }

    #[inline]
    fn consume(&mut self, amount: usize) {
        self.at += amount;
    }
}

impl<R: Read> Read for LineCounter<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        read_buffered(self, buffer)
    }
}
