//! PDF: a record for each heading of its outline, and for the text, images and links under it.

mod content;
mod file;
mod flow;
mod font;
mod lines;
mod outline;

use hashbrown::HashMap;

pub use self::file::is_pdf;
use self::flow::{Flow, FlowItem};
use self::lines::Line;
use super::element::{ChildIds, Element};
use crate::error::Result;
use crate::runtime::catch;
use crate::source::fetch::{Input, RandomAccess};
use crate::source::format::interface::Format;
use crate::source::record::schema::Columns;
use crate::source::record::{MemoryLimit, RecordSink};

pub struct Pdf;

impl Format for Pdf {
    fn fixed_columns(&self) -> Option<Columns> {
        Some(ChildIds::Array.columns())
    }

    fn read(&self, input: Input, sink: &mut RecordSink) -> Result<()> {
        let file = input.content.random_access()?;
        sink.spawn(file.size() as usize, move |writer| {
            let elements = writer.with_memory_limit(|limit| catch(|| flow::read(&file, limit).map(elements)));
            ChildIds::Array.write(elements, writer)
        })
    }
}

pub fn to_markdown(file: &RandomAccess, limit: MemoryLimit) -> Result<String> {
    let (Flow { headings, items }, mut text, mut follows_heading) = (flow::read(file, limit)?, String::new(), false);
    for (_, item) in items {
        let line = match item {
            FlowItem::Heading(index) => {
                follows_heading = true;
                let text = format!("{} {}", "#".repeat(headings[index].level), headings[index].title);
                Line { text, y: 0.0, starts_paragraph: true }
            }
            FlowItem::Line(line) => {
                Line { starts_paragraph: std::mem::take(&mut follows_heading) || line.starts_paragraph, ..line }
            }
            FlowItem::Image(_) | FlowItem::Link(_) => continue,
        };
        append(&mut text, &line);
    }
    Ok(text)
}

fn append(text: &mut String, line: &Line) {
    if !text.is_empty() {
        *text += if line.starts_paragraph { "\n\n" } else { "\n" };
    }
    *text += &line.text;
}

/// The text under a heading is one paragraph. With no outline, so is that of each page.
fn elements(Flow { headings, items }: Flow) -> Vec<Element<'static>> {
    let (mut elements, mut element_of) = (Vec::<Element>::new(), vec![0; headings.len()]);
    let (mut section, mut paragraph) = (None, None::<usize>);
    for (page, item) in items {
        // Until the end, a parent is an index among the headings.
        let new = |kind, text: String| Element {
            kind,
            heading_level: None,
            text: text.into(),
            page,
            position: 0,
            parent: section,
        };
        match item {
            FlowItem::Heading(index) => {
                let (heading, element) = (&headings[index], new("heading", headings[index].title.clone()));
                (section, paragraph, element_of[index]) = (Some(index), None, elements.len());
                elements.push(Element { heading_level: Some(heading.level), parent: heading.parent, ..element });
            }
            FlowItem::Line(line) => match paragraph.filter(|open| section.is_some() || elements[*open].page == page) {
                Some(open) => append(elements[open].text.to_mut(), &line),
                None => {
                    paragraph = Some(elements.len());
                    elements.push(new("paragraph", line.text));
                }
            },
            FlowItem::Image([x, y]) => elements.push(new("image", format!("image on page {page} at ({x:.0}, {y:.0})"))),
            FlowItem::Link(address) => elements.push(new("link", address)),
        }
    }
    let mut siblings = HashMap::new();
    for element in &mut elements {
        element.parent = element.parent.map(|heading| element_of[heading]);
        element.position = *siblings.entry(element.parent).and_modify(|count| *count += 1).or_insert(1);
    }
    elements
}
