//! A PDF's outline and links, and the places on its pages that they belong to.

use hashbrown::{HashMap, HashSet};
use lopdf::{Dictionary, Document, Object, ObjectId, decode_text_string};

use super::file::Objects;

pub struct Heading {
    pub title: String,
    /// From 1 to 6.
    pub level: usize,
    /// An index among the headings.
    pub parent: Option<usize>,
    /// The index of its page, and how high on it the view starts.
    pub target: Option<(usize, Option<f64>)>,
}

/// In the outline's order. An entry that is met again is passed over, so a loop ends.
pub fn headings(document: &Document, pages: &[ObjectId]) -> Vec<Heading> {
    let Ok(catalog) = document.catalog() else { return Vec::new() };
    let first = document.dictionary(catalog, b"Outlines").and_then(|outline| document.dictionary(outline, b"First"));
    let Some(first) = first else { return Vec::new() };
    let targets =
        Targets { document, pages: pages.iter().copied().zip(0..).collect(), named: named(document, catalog) };
    let (mut headings, mut pending, mut seen) = (Vec::<Heading>::new(), vec![(first, None)], HashSet::new());
    while let Some((entry, parent)) = pending.pop() {
        if !seen.insert(std::ptr::from_ref(entry)) {
            continue;
        }
        let title =
            document.field(entry, b"Title").and_then(|title| decode_text_string(title).ok()).unwrap_or_default();
        let words = title.split(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{feff}'));
        let title = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        let own = if title.is_empty() { parent } else { Some(headings.len()) };
        if !title.is_empty() {
            let level = parent.map_or(1, |parent: usize| (headings[parent].level + 1).min(6));
            headings.push(Heading { title, level, parent, target: targets.of(entry) });
        }
        pending.extend(document.dictionary(entry, b"Next").map(|next| (next, parent)));
        pending.extend(document.dictionary(entry, b"First").map(|child| (child, own)));
    }
    headings
}

/// The addresses that a page links to, with the height of each link's bottom.
pub fn links(document: &Document, page: ObjectId) -> impl Iterator<Item = (String, f64)> {
    let annotations = document.get_dictionary(page).map_or(&[][..], |page| document.array(page, b"Annots"));
    annotations.iter().filter_map(|annotation| {
        let annotation = document.resolve(annotation)?.as_dict().ok()?;
        let address = document.field(document.dictionary(annotation, b"A")?, b"URI")?.as_str().ok()?;
        let [_, one, _, other] = document.numbers(document.array(annotation, b"Rect"))?;
        Some((String::from_utf8_lossy(address).into(), one.min(other)))
    })
}

struct Targets<'a> {
    document: &'a Document,
    pages: HashMap<ObjectId, usize>,
    named: HashMap<&'a [u8], &'a Object>,
}

impl Targets<'_> {
    fn of(&self, entry: &Dictionary) -> Option<(usize, Option<f64>)> {
        let document = self.document;
        let by_action = || {
            let action = document.dictionary(entry, b"A")?;
            document.field(action, b"D").filter(|_| document.name(action, b"S") == Some(b"GoTo"))
        };
        let view = match document.field(entry, b"Dest").or_else(by_action)? {
            Object::Name(name) | Object::String(name, _) => document.resolve(self.named.get(&name[..])?)?,
            view => view,
        };
        let view = match view {
            Object::Dictionary(view) => document.array(view, b"D"),
            view => view.as_array().ok()?,
        };
        let page = match view.first()? {
            Object::Integer(index) => usize::try_from(*index).ok().filter(|index| *index < self.pages.len())?,
            page => *self.pages.get(&page.as_reference().ok()?)?,
        };
        let top = match view.get(1).and_then(|kind| kind.as_name().ok()) {
            Some(b"FitH" | b"FitBH") => view.get(2),
            Some(b"XYZ") => view.get(3),
            Some(b"FitR") => view.get(5),
            _ => None,
        };
        Some((page, top.and_then(|top| document.number(top))))
    }
}

fn named<'a>(document: &'a Document, catalog: &'a Dictionary) -> HashMap<&'a [u8], &'a Object> {
    let flat = document.dictionary(catalog, b"Dests").into_iter().flat_map(Dictionary::iter);
    let mut named: HashMap<_, _> = flat.map(|(name, view)| (&name[..], view)).collect();
    let root = document.dictionary(catalog, b"Names").and_then(|names| document.dictionary(names, b"Dests"));
    let (mut pending, mut seen) = (Vec::from_iter(root), HashSet::new());
    while let Some(node) = pending.pop() {
        if seen.insert(std::ptr::from_ref(node)) {
            let pairs = document.array(node, b"Names").as_chunks().0.iter();
            named.extend(pairs.filter_map(|[name, view]| Some((document.resolve(name)?.as_str().ok()?, view))));
            let kids = document.array(node, b"Kids").iter();
            pending.extend(kids.filter_map(|kid| document.resolve(kid)?.as_dict().ok()));
        }
    }
    named
}
