//! A PowerPoint presentation as Markdown.

use hashbrown::HashMap;

use super::ooxml::{self, MAX_INDEX_MIB, Style, Writer};
use crate::error::Result;
use crate::source::format::documents::office::Package;
use crate::source::format::text::xml::Node;

/// Its slides, in the order in which they are shown.
pub fn to_markdown(package: &mut Package, presentation: &str) -> Result<String> {
    let links = ooxml::related(package, presentation)?;
    let mut parts: HashMap<_, _> = links.iter().map(|link| (link.id.as_str(), link.part.as_str())).collect();
    let (mut slides, mut writer) = (Vec::new(), Writer::default());
    package.visit(presentation, MAX_INDEX_MIB, &["sldId"], |slide| {
        let id = slide.attributes().find(|attribute| attribute.name().ends_with(":id"));
        slides.extend(id.and_then(|id| parts.remove(id.value())));
        Ok(())
    })?;
    for slide in slides {
        ooxml::visit(package, slide, &["sp", "tbl"], |shape| match shape.local_name() {
            "tbl" => writer.table(shape),
            _ => write_shape(shape, &mut writer),
        })?;
    }
    Ok(writer.text)
}

fn write_shape(shape: Node, writer: &mut Writer) -> Result<()> {
    let Some(body) = shape.find(&["txBody"]) else { return Ok(()) };
    let role = shape.find(&["nvSpPr", "nvPr", "ph"]).map(|placeholder| placeholder.attribute("type").unwrap_or("obj"));
    if matches!(role, Some("title" | "ctrTitle")) {
        return writer.paragraph(&ooxml::text(body), Style::Heading(1));
    }
    body.children().filter(|child| child.local_name() == "p").try_for_each(|paragraph| {
        let has = |name| paragraph.find(&["pPr", name]).is_some();
        // A slide's main placeholder gets its bullets from the layout.
        let is_item = has("buChar") || has("buAutoNum") || (matches!(role, Some("obj" | "body")) && !has("buNone"));
        let depth = paragraph.find(&["pPr"]).and_then(|properties| properties.attribute("lvl")?.parse().ok());
        writer.paragraph(&ooxml::text(paragraph), if is_item { Style::Item(depth.unwrap_or(0)) } else { Style::Plain })
    })
}
