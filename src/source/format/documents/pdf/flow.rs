//! Puts the headings, lines, images and links of a PDF into the order in which they are read.

use hashbrown::HashMap;

use super::content::{Interpreter, Page};
use super::file;
use super::font::UNKNOWN;
use super::lines::Line;
use super::outline::{self, Heading};
use crate::error::{Error, Result};
use crate::source::fetch::RandomAccess;
use crate::source::record::MemoryLimit;

/// Writers aim an outline's entry at the top of a heading or at its baseline. This is in points.
const SLACK: f64 = 3.0;
/// The lines with a heading's words that are considered as its place.
const MAX_NAMESAKES: usize = 100;
const MAX_LINKS: usize = 1_000_000;

pub struct Flow {
    pub headings: Vec<Heading>,
    /// With the numbers of their pages, from 1.
    pub items: Vec<(usize, FlowItem)>,
}

pub enum FlowItem {
    /// An index among the headings.
    Heading(usize),
    Line(Line),
    /// Its top left corner.
    Image([f64; 2]),
    Link(String),
}

pub fn read(file: &RandomAccess, limit: MemoryLimit) -> Result<Flow> {
    let document = file::open(file, limit)?;
    let ids = file::pages(&document)?;
    let headings = outline::headings(&document, &ids);
    // A heading that points nowhere stands before the next one that does.
    let (mut by_page, mut target) = (vec![Vec::new(); ids.len()], (ids.len().saturating_sub(1), Some(f64::MIN)));
    for (index, heading) in headings.iter().enumerate().rev() {
        target = heading.target.unwrap_or(target);
        by_page.get_mut(target.0).into_iter().for_each(|page| page.push((index, target.1)));
    }
    let (mut interpreter, mut items, mut room) = (Interpreter::new(&document, limit), Vec::new(), MAX_LINKS);
    let (mut characters, mut unknown) = (0, 0);
    for ((id, targets), number) in ids.into_iter().zip(by_page).zip(1..) {
        let links: Vec<_> = outline::links(&document, id).collect();
        let too_many = || Error::config(format!("it has over {MAX_LINKS} links, which is the limit. Split the file."));
        room = room.checked_sub(links.len()).ok_or_else(too_many)?;
        let targets = targets.into_iter().rev().map(|(index, top)| (index, headings[index].title.as_str(), top));
        let page = interpreter.page(id)?;
        characters += page.lines.iter().map(|line| line.text.chars().count()).sum::<usize>();
        unknown += page.lines.iter().map(|line| line.text.matches(UNKNOWN).count()).sum::<usize>();
        items.extend(arrange(page, targets, links).map(|item| (number, item)));
    }
    refuse_without_text(characters - unknown, unknown)?;
    Ok(Flow { headings, items })
}

fn letters(text: &str) -> String {
    text.chars().filter(|c| c.is_alphabetic()).flat_map(char::to_lowercase).collect()
}

/// Each of the other pieces goes before the highest line that is below it.
fn arrange<'a>(
    Page { lines, images }: Page,
    headings: impl ExactSizeIterator<Item = (usize, &'a str, Option<f64>)>,
    links: Vec<(String, f64)>,
) -> impl Iterator<Item = FlowItem> {
    let mut downwards: Vec<_> = (0..lines.len()).collect();
    downwards.sort_by(|one, other| lines[*other].y.total_cmp(&lines[*one].y));
    let below = |top: f64| {
        downwards.get(downwards.partition_point(|line| lines[*line].y > top + SLACK)).copied().unwrap_or(lines.len())
    };
    let mut by_letters = HashMap::<_, Vec<_>>::new();
    if headings.len() > 0 {
        lines
            .iter()
            .enumerate()
            .for_each(|(index, line)| by_letters.entry(letters(&line.text)).or_default().push(index));
    }
    let (mut placed, mut is_title, mut last) = (Vec::new(), vec![false; lines.len()], 0);
    for (index, title, top) in headings {
        let namesakes = by_letters.get(&letters(title)).into_iter().flatten().take(MAX_NAMESAKES).copied();
        let is_free = |line: &usize| !is_title[*line] && top.is_none_or(|top| lines[*line].y <= top + SLACK);
        let own =
            namesakes.filter(is_free).find(|line| title.contains(char::is_alphabetic) || lines[*line].text == title);
        last = own.or(top.map(below)).unwrap_or(last);
        if let Some(own) = own {
            is_title[own] = lines[own].text.split_whitespace().eq(title.split_whitespace());
        }
        let y = own.map(|own| lines[own].y + SLACK).or(top).unwrap_or(f64::MAX);
        placed.push((last, y, FlowItem::Heading(index)));
    }
    placed.extend(images.into_iter().map(|corner| (below(corner[1]), corner[1], FlowItem::Image(corner))));
    placed.extend(links.into_iter().map(|(address, bottom)| (below(bottom - SLACK), bottom, FlowItem::Link(address))));
    let lines = lines.into_iter().enumerate().filter(|(index, _)| !is_title[*index]);
    placed.extend(lines.map(|(index, line)| (index, f64::NEG_INFINITY, FlowItem::Line(line))));
    placed.sort_by(|one, other| one.0.cmp(&other.0).then(other.1.total_cmp(&one.1)));
    placed.into_iter().map(|(.., item)| item)
}

fn refuse_without_text(known: usize, unknown: usize) -> Result<()> {
    let cause = match (known, unknown) {
        (0, 0) => "it has no text layer, as is usual for a scan",
        _ if unknown > known => "its fonts do not say which characters they draw",
        _ => return Ok(()),
    };
    Err(Error::config(format!("{cause}. Add a text layer with an OCR tool, or leave it out with `globs`.")))
}
