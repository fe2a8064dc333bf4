//! What Word's and PowerPoint's files share: links between parts, runs of text and tables.

use super::limit::limit_text;
use crate::error::Result;
use crate::source::format::documents::office::Package;
use crate::source::format::interface::is_not;
use crate::source::format::text::xml::Node;

/// What one part may unpack to.
pub const MAX_PART_MIB: u64 = 256;
/// The same for a part that only lists others.
pub const MAX_INDEX_MIB: u64 = 16;
/// Word's limit on a table's columns.
const MAX_SPAN: usize = 63;

pub struct Link {
    pub id: String,
    /// Such as `slide`.
    pub kind: String,
    pub part: String,
}

/// Markdown, put together block by block.
#[derive(Default)]
pub struct Writer {
    pub text: String,
    is_in_list: bool,
}

#[derive(Clone, Copy)]
pub enum Style {
    Plain,
    /// From 1.
    Heading(usize),
    /// With its depth, from 0.
    Item(usize),
}

/// The parts that a part links to. The package's own links are those of the part with no name.
pub fn related(package: &mut Package, part: &str) -> Result<Vec<Link>> {
    let (folder, base) = part.split_at(part.rfind('/').map_or(0, |slash| slash + 1));
    let mut links = Vec::new();
    package.visit(&format!("{folder}_rels/{base}.rels"), MAX_INDEX_MIB, &["Relationship"], |link| {
        let [id, kind, target] = ["Id", "Type", "Target"].map(|name| link.attribute(name).unwrap_or_default());
        let part = target.strip_prefix('/').map_or_else(|| format!("{folder}{target}"), String::from);
        links.push(Link { id: id.into(), kind: kind.rsplit('/').next().unwrap_or_default().into(), part });
        Ok(())
    })?;
    Ok(links)
}

/// Visits the outermost elements with these names, but none in a fallback, which repeats what is before it.
pub fn visit(
    package: &mut Package,
    part: &str,
    tags: &[&str],
    mut visit: impl FnMut(Node) -> Result<()>,
) -> Result<()> {
    if !package.has(part) {
        return Err(is_not("a valid document", "a part of it is missing"));
    }
    let tags = [tags, &["Fallback"]].concat();
    package.visit(part, MAX_PART_MIB, &tags, |node| if node.local_name() == "Fallback" { Ok(()) } else { visit(node) })
}

/// As it shows with all tracked changes accepted. Paragraphs within it are parted by line breaks.
pub fn text(element: Node) -> String {
    fn append(element: Node, out: &mut String) {
        for child in element.children() {
            match child.local_name() {
                "t" => out.extend(child.parts().filter(|part| part.is_text()).map(Node::value)),
                "tab" | "ptab" => out.push('\t'),
                "br" | "cr" => out.push('\n'),
                "noBreakHyphen" => out.push('-'),
                "pPr" | "rPr" | "del" | "moveFrom" | "Fallback" => {}
                "p" => {
                    out.extend((!out.is_empty() && !out.ends_with('\n')).then_some('\n'));
                    append(child, out);
                    out.push('\n');
                }
                _ => append(child, out),
            }
        }
    }
    let mut out = String::new();
    append(element, &mut out);
    out.trim().into()
}

/// The elements of that name, through any content controls around them.
fn within<'a>(element: Node<'a>, name: &str, found: &mut Vec<Node<'a>>) {
    for child in element.children() {
        if child.local_name() == name { found.push(child) } else { within(child, name, found) }
    }
}

impl Writer {
    pub fn paragraph(&mut self, text: &str, style: Style) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        let is_item = matches!(style, Style::Item(_));
        if !self.text.is_empty() {
            self.text += if is_item && self.is_in_list { "\n" } else { "\n\n" };
        }
        self.is_in_list = is_item;
        self.text += &match style {
            Style::Plain => text.into(),
            Style::Heading(level) => format!("{} {}", "#".repeat(level.clamp(1, 6)), text.replace('\n', " ")),
            Style::Item(depth) => format!("{}- {text}", "  ".repeat(depth.min(8))),
        };
        limit_text(self.text.len())
    }

    pub fn table(&mut self, table: Node) -> Result<()> {
        let cells_of = |row| {
            let (mut cells, mut texts) = (Vec::new(), Vec::new());
            within(row, "tc", &mut cells);
            for cell in cells {
                texts.push(text(cell).replace('|', "\\|").replace('\n', "<br>"));
                let span = cell.find(&["tcPr", "gridSpan"]).and_then(|span| span.attribute("val")?.parse().ok());
                texts.extend((1..span.unwrap_or(1usize).min(MAX_SPAN)).map(|_| String::new()));
            }
            (format!("| {} |", texts.join(" | ")), texts.len())
        };
        let mut rows = Vec::new();
        within(table, "tr", &mut rows);
        let (mut lines, widths): (Vec<_>, Vec<_>) = rows.into_iter().map(cells_of).unzip();
        let Some(width) = widths.iter().max() else { return Ok(()) };
        // Markdown shows no more cells in a row than the first one has.
        lines[0] += &format!("{}\n|{}", "  |".repeat(width - widths[0]), " --- |".repeat(*width));
        self.paragraph(&lines.join("\n"), Style::Plain)
    }
}
