//! Elements that have been read, kept flat so that they cost no allocation each.

#[derive(Default)]
pub struct Tree {
    text: String,
    items: Vec<Item>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Element,
    Attribute,
    Text,
    /// From a CDATA section or a reference, and so never mere layout.
    Escaped,
}

/// Its name runs from `start` to `split` in the tree's text, and its value from there to `end`.
struct Item {
    role: Role,
    start: u32,
    split: u32,
    end: u32,
    /// The first item that is not inside this one.
    after: u32,
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    tree: &'a Tree,
    index: usize,
}

impl Tree {
    pub fn items(&self) -> usize {
        self.items.len()
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + self.items.len() * size_of::<Item>()
    }

    pub fn node(&self, index: usize) -> Node<'_> {
        Node { tree: self, index }
    }

    /// Forgets the item at `index` and those after it.
    pub fn truncate(&mut self, index: usize) {
        if let Some(item) = self.items.get(index) {
            self.text.truncate(item.start as usize);
            self.items.truncate(index);
        }
    }

    #[inline]
    pub(super) fn push(&mut self, role: Role, name: &str, value: &str) {
        let start = self.text.len() as u32;
        self.text.push_str(name);
        self.text.push_str(value);
        let (split, end, after) = (start + name.len() as u32, self.text.len() as u32, self.items.len() as u32 + 1);
        self.items.push(Item { role, start, split, end, after });
    }

    /// Makes all later items the element's.
    pub(super) fn enclose(&mut self, index: usize) {
        self.items[index].after = self.items.len() as u32;
    }
}

impl<'a> Node<'a> {
    fn item(self) -> &'a Item {
        &self.tree.items[self.index]
    }

    pub fn role(self) -> Role {
        self.item().role
    }

    pub fn is_text(self) -> bool {
        matches!(self.role(), Role::Text | Role::Escaped)
    }

    /// As written, with its prefix.
    pub fn name(self) -> &'a str {
        &self.tree.text[self.item().start as usize..self.item().split as usize]
    }

    pub fn local_name(self) -> &'a str {
        let name = self.name();
        name.bytes().position(|byte| byte == b':').map_or(name, |colon| &name[colon + 1..])
    }

    /// Of an attribute or of text.
    pub fn value(self) -> &'a str {
        &self.tree.text[self.item().split as usize..self.item().end as usize]
    }

    /// Its attributes, and then its text and elements.
    pub fn parts(self) -> impl Iterator<Item = Self> {
        let within = move |index: usize| (index < self.item().after as usize).then_some(self.tree.node(index));
        std::iter::successors(within(self.index + 1), move |part| within(part.item().after as usize))
    }

    pub fn descendants(self) -> impl Iterator<Item = Self> {
        (self.index + 1..self.item().after as usize).map(|index| self.tree.node(index))
    }

    pub fn attributes(self) -> impl Iterator<Item = Self> {
        self.parts().take_while(|part| part.role() == Role::Attribute)
    }

    pub fn attribute(self, local_name: &str) -> Option<&'a str> {
        self.attributes().find(|attribute| attribute.local_name() == local_name).map(Self::value)
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        self.parts().filter(|part| part.role() == Role::Element)
    }

    /// The first element down a path of local names.
    pub fn find(self, path: &[&str]) -> Option<Self> {
        path.iter().try_fold(self, |node, name| node.children().find(|child| child.local_name() == *name))
    }
}
