//! A stream's schema, compiled so that a record can be walked against it without looking anything up by name.

use hashbrown::HashMap;

use super::usual::FastPath;
use crate::json::{KeyPattern, KeyTable};
use crate::schema::{Property, Scalar, Type};

pub struct Plan {
    pub root: Object,
    /// By field number: the field that holds it, and its name there; no name for an array's items.
    paths: Vec<(u32, Option<Box<str>>)>,
}

pub struct Node {
    pub kind: Kind,
    pub usual: FastPath,
    pub field: u32,
}

pub enum Kind {
    Null,
    Scalar(Scalar),
    Object(Box<Object>),
    Array(Box<Node>),
    Union(Box<[Node]>),
    /// A cell of flat CSV, with the delimiter that goes before it.
    Cell(Box<[u8]>),
    /// A top-level member whose value is wanted for a partition, with its place.
    Watched(usize, Box<Node>),
}

pub struct Object {
    pub field: u32,
    pub members: Box<[(KeyPattern, Node)]>,
    pub by_name: HashMap<Box<[u8]>, usize>,
    pub by_guess: KeyTable,
    /// What is written when every member is absent, and where each member's share of it starts.
    absent: Box<[u8]>,
    absent_starts: Box<[usize]>,
}

pub const ROOT: u32 = 0;

impl Plan {
    pub fn typed(columns: &[Property]) -> Self {
        let mut paths = vec![(ROOT, None)];
        Self { root: typed_object(columns, ROOT, &mut paths), paths }
    }

    pub fn cells(columns: &[String], delimiter: &[u8]) -> Self {
        let cell = || Node::new(Kind::Cell(delimiter.into()), ROOT);
        Self {
            root: Object::new(ROOT, columns.iter().map(|name| (name.as_str(), cell(), delimiter))),
            paths: Vec::new(),
        }
    }

    /// Makes the walk note the values of these top-level members.
    pub fn watch(&mut self, names: &[&str]) {
        for &member in names.iter().filter_map(|name| self.root.by_name.get(name.as_bytes())) {
            let node = &mut self.root.members[member].1;
            let inner = std::mem::replace(node, Node::new(Kind::Null, node.field));
            *node = Node::new(Kind::Watched(member, inner.into()), node.field);
        }
    }

    /// Appends upstream's spelling of a path, such as `rows.[0].n`. Items past the given `indices` show as `[]`.
    pub fn write_path(&self, field: u32, indices: &[usize], out: &mut String) {
        if field == ROOT {
            return;
        }
        let (parent, name) = &self.paths[field as usize];
        let (index, outer) = match (name, indices) {
            (None, [outer @ .., index]) => (Some(*index), outer),
            _ => (None, indices),
        };
        self.write_path(*parent, outer, out);
        if *parent != ROOT {
            out.push('.');
        }
        match name {
            Some(name) => out.push_str(name),
            None => out.extend(["[", &index.map(|i| i.to_string()).unwrap_or_default(), "]"]),
        }
    }
}

type Paths = Vec<(u32, Option<Box<str>>)>;

fn typed_object(properties: &[Property], field: u32, paths: &mut Paths) -> Object {
    let members = properties.iter().map(|Property { name, ty }| {
        // Avro's null type takes no bytes; any other null is branch 0 of a union.
        let absent: &[u8] = if *ty == Type::Null { &[] } else { &[0] };
        (name.as_str(), child(ty, field, Some(name), paths), absent)
    });
    Object::new(field, members)
}

fn child(ty: &Type, parent: u32, name: Option<&str>, paths: &mut Paths) -> Node {
    paths.push((parent, name.map(Box::from)));
    node(ty, paths.len() as u32 - 1, paths)
}

fn node(ty: &Type, field: u32, paths: &mut Paths) -> Node {
    let kind = match ty {
        Type::Null => Kind::Null,
        Type::Scalar(scalar) => Kind::Scalar(*scalar),
        Type::Object(properties) => Kind::Object(typed_object(properties, field, paths).into()),
        Type::Array(items) => Kind::Array(child(items, field, None, paths).into()),
        Type::Union(options) => Kind::Union(options.iter().map(|option| node(option, field, paths)).collect()),
    };
    Node::new(kind, field)
}

impl Node {
    fn new(kind: Kind, field: u32) -> Self {
        Self { usual: FastPath::of(&kind), kind, field }
    }

    fn growth(&self, input: usize) -> usize {
        const SHORT_ITEM: usize = 8;
        match &self.kind {
            Kind::Object(object) => object.growth(input),
            Kind::Array(items) => items.growth(SHORT_ITEM),
            Kind::Union(options) => options.iter().map(|option| option.growth(input)).max().unwrap_or(0),
            Kind::Watched(_, node) => node.growth(input),
            Kind::Null | Kind::Scalar(_) | Kind::Cell(_) => 0,
        }
    }
}

impl Object {
    fn new<'a>(field: u32, given: impl Iterator<Item = (&'a str, Node, &'a [u8])>) -> Self {
        let (mut members, mut by_name, mut absent, mut absent_starts) =
            (Vec::new(), HashMap::new(), Vec::new(), vec![0]);
        for (name, node, when_absent) in given {
            by_name.insert(name.as_bytes().into(), members.len());
            members.push((KeyPattern::new(name), node));
            absent.extend_from_slice(when_absent);
            absent_starts.push(absent.len());
        }
        // Slack for copies of fixed size.
        absent.extend([0; 32]);
        let by_guess = KeyTable::new(members.iter().map(|(key, _)| key));
        Self {
            field,
            members: members.into(),
            by_name,
            by_guess,
            absent: absent.into(),
            absent_starts: absent_starts.into(),
        }
    }

    /// The most bytes of absent members, here or further in, for each byte of input. This object takes at least `input`.
    pub fn growth(&self, input: usize) -> usize {
        self.members.iter().map(|(_, node)| node.growth(input)).fold(self.absent.len().div_ceil(input), usize::max)
    }

    /// Appends what stands for the members `from..to` when they are absent.
    #[inline(always)]
    pub fn write_absent(&self, from: usize, to: usize, out: &mut Vec<u8>) {
        let start = self.absent_starts[from];
        crate::bytes::append_prefix(out, &self.absent[start..], self.absent_starts[to] - start);
    }
}
