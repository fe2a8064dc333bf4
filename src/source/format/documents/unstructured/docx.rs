//! A Word document as Markdown.

use hashbrown::{HashMap, HashSet};

use super::ooxml::{self, MAX_INDEX_MIB, Style, Writer};
use crate::error::Result;
use crate::source::format::documents::office::Package;
use crate::source::format::text::xml::Node;

/// Its headers, its body, its notes and then its footers.
pub fn to_markdown(package: &mut Package, body: &str) -> Result<String> {
    let links = ooxml::related(package, body)?;
    let parts_of = |kind| links.iter().filter(move |link| link.kind == kind).map(|link| link.part.as_str());
    let mut styles = HashMap::new();
    if let Some(part) = parts_of("styles").next() {
        package.visit(part, MAX_INDEX_MIB, &["style"], |style| {
            styles.extend(style.attribute("styleId").map(String::from).zip(named_style(style)));
            Ok(())
        })?;
    }
    let after = ["footnotes", "endnotes", "footer"].into_iter().flat_map(parts_of);
    let (mut writer, mut seen) = (Writer::default(), HashSet::new());
    for part in parts_of("header").chain([body]).chain(after).filter(|part| seen.insert(*part)) {
        ooxml::visit(package, part, &["p", "tbl"], |block| {
            if block.local_name() == "tbl" {
                return writer.table(block);
            }
            let named = value(block, &["pPr", "pStyle"]).and_then(|id| styles.get(id).copied());
            let style = match (named, own_style(block)) {
                // A numbered heading is no list item.
                (Some(heading @ Style::Heading(_)), _) => heading,
                (named, own) => own.or(named).unwrap_or(Style::Plain),
            };
            writer.paragraph(&ooxml::text(block), style)
        })?;
    }
    Ok(writer.text)
}

fn value<'a>(element: Node<'a>, path: &[&str]) -> Option<&'a str> {
    element.find(path)?.attribute("val")
}

/// Word translates the ids of its styles, but not their names.
fn named_style(style: Node) -> Option<Style> {
    let name = value(style, &["name"]).unwrap_or_default().to_lowercase();
    let level =
        if name == "title" { Some(1) } else { name.strip_prefix("heading ").and_then(|level| level.parse().ok()) };
    level.map(Style::Heading).or_else(|| own_style(style))
}

/// What the properties of a paragraph or of a style say.
fn own_style(element: Node) -> Option<Style> {
    let number = |path: &[&str]| value(element, path)?.parse::<usize>().ok();
    match (number(&["pPr", "outlineLvl"]), number(&["pPr", "numPr", "numId"])) {
        (Some(level @ 0..9), _) => Some(Style::Heading(level + 1)),
        (_, Some(0)) => Some(Style::Plain),
        (_, Some(_)) => Some(Style::Item(number(&["pPr", "numPr", "ilvl"]).unwrap_or(0))),
        (_, None) => None,
    }
}
