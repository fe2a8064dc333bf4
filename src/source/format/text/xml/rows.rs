//! Finds the row elements of an XML file.

use std::io::{Cursor, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use indexmap::IndexSet;
use quick_xml::events::Event;

use super::reader::XmlReader;
use super::tree::{Node, Tree};
use crate::error::{Error, Result};
use crate::memory::KIB;
use crate::protocol::output::list;
use crate::source::fetch::{Input, Utf8Reader, read_up_to};

const BLOCK_SIZE: usize = 512 * KIB;
const MAX_OTHER_TAGS: usize = 100;

pub struct Rows<'a> {
    reader: XmlReader<Utf8Reader<'a>>,
    tag: &'a str,
    /// That of the first row.
    depth: Option<usize>,
    /// The line and depth of the last tag that differs from the rows' only in letter case.
    twin: Option<(u64, usize)>,
    /// The tags seen before any row.
    others: IndexSet<String>,
    has_children: bool,
}

#[derive(Default)]
pub struct ElementBatch {
    tree: Tree,
    /// Each row's index in the tree, and its line.
    rows: Vec<(usize, u64)>,
}

impl<'a> Rows<'a> {
    pub fn new(input: Input<'a>, tag: &'a str, encoding: Option<&'static Encoding>) -> Result<Self> {
        let (mut stream, mut start) = (input.content.stream()?, Vec::new());
        read_up_to(&mut stream, KIB, &mut start)?;
        let encoding = encoding.map_or_else(|| declared_encoding(&start), Ok)?;
        let text = Utf8Reader::new(Box::new(Cursor::new(start).chain(stream)), encoding);
        let reader = XmlReader::new(text, "Check that the format's `row_tag` names the element of one record.");
        Ok(Self { reader, tag, depth: None, twin: None, others: IndexSet::new(), has_children: false })
    }

    /// Returns whether there may be more. After a failure the block has the rows before it.
    pub fn fill(&mut self, batch: &mut ElementBatch) -> Result<bool> {
        while batch.bytes() < BLOCK_SIZE {
            let Some(index) = self.reader.open(&mut batch.tree)? else { return self.finish().map(|()| false) };
            let (element, line, depth) = (batch.tree.node(index), self.reader.line(), self.reader.depth());
            let name = if self.tag.contains(':') { element.name() } else { element.local_name() };
            if name == self.tag {
                self.depth.get_or_insert(depth);
                self.reader.fill(&mut batch.tree, index)?;
                batch.rows.push((index, line));
                continue;
            }
            if name.eq_ignore_ascii_case(self.tag) {
                self.twin = Some((line, depth));
            }
            if self.depth.is_none() && self.others.len() < MAX_OTHER_TAGS {
                self.others.insert(format!("`{}`", element.name()));
            }
            self.has_children |= depth > 1;
            batch.tree.truncate(index);
        }
        Ok(true)
    }

    fn finish(&self) -> Result<()> {
        let tag = self.tag;
        match (self.depth, self.twin) {
            (Some(depth), Some((line, twin_depth))) if depth == twin_depth => Err(Error::config(format!(
                "line {line} has the tag `{tag}` in another letter case than the format's `row_tag`. Spell all rows alike."
            ))),
            (None, twin) if self.has_children => Err(Error::config(format!(
                "it has no `{tag}` element, only {}. Set the format's `row_tag` to the element of one record{}.",
                list(&Vec::from_iter(self.others.iter().cloned())),
                if twin.is_some() { ", in the file's letter case" } else { "" }
            ))),
            _ => Ok(()),
        }
    }
}

impl ElementBatch {
    pub fn bytes(&self) -> usize {
        self.tree.bytes()
    }

    /// With their lines.
    pub fn rows(&self) -> impl Iterator<Item = (Node<'_>, u64)> {
        self.rows.iter().map(|(index, line)| (self.tree.node(*index), *line))
    }
}

fn declared_encoding(start: &[u8]) -> Result<&'static Encoding> {
    match start {
        [b'<', 0, ..] => return Ok(UTF_16LE),
        [0, b'<', ..] => return Ok(UTF_16BE),
        _ => {}
    }
    let Ok(Event::Decl(declaration)) = quick_xml::Reader::from_reader(start.trim_ascii_start()).read_event() else {
        return Ok(UTF_8);
    };
    let Some(Ok(label)) = declaration.encoding() else { return Ok(UTF_8) };
    match Encoding::for_bom(start)
        .map(|(encoding, _)| encoding)
        .or(Encoding::for_label_no_replacement(label.as_bytes()))
    {
        // A declaration that can be read as ASCII is not in UTF-16, whatever it says.
        Some(encoding) => Ok(encoding.output_encoding()),
        None => Err(Error::config("line 1 declares an encoding that is not known. Set the format's `encoding`.")),
    }
}
