//! A stream's columns, compiled so that a record can be walked against them without looking anything up by name.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::fast_path::FastPath;
use super::layout::NULL;
use crate::bytes::append_prefix;
use crate::json::{KeyPattern, KeyTable};
use crate::schema::{Property, Scalar, Target, Type};

/// The number of the record itself. Every field and every array's items have a number of their own.
pub const ROOT: u32 = 0;

pub struct Plan {
    pub root: Object,
    /// The leaf columns of a Parquet plan. Otherwise zero.
    pub leaf_count: usize,
    /// By number.
    fields: Vec<Field>,
}

/// What messages and `_airbyte_meta.changes` say of a field.
struct Field {
    parent: u32,
    /// `None` for an array's items.
    name: Option<Box<str>>,
    type_name: Box<str>,
}

pub struct Node {
    pub kind: Kind,
    pub fast_path: FastPath,
    pub field: u32,
}

pub enum Kind {
    Null,
    Scalar(Scalar),
    Object(Box<Object>),
    /// In Parquet each item takes a cell in `item_cells` columns, even if it is null.
    Array {
        items: Box<Node>,
        item_cells: u32,
    },
    Union(Box<[Node]>),
    /// A cell of flat CSV, with the delimiter that goes before it.
    CsvCell(Box<[u8]>),
    /// A top-level member whose value is wanted for a partition, with its index in the root.
    Watched(usize, Box<Node>),
}

pub struct Object {
    pub field: u32,
    pub members: Box<[(KeyPattern, Node)]>,
    pub by_guess: KeyTable,
    /// Each member's index, and where its name lies in `names`.
    by_name: HashTable<(u32, Range<u32>)>,
    names: Box<[u8]>,
    hasher: RandomState,
    /// What is written when every member is absent, and where each member's share of it starts.
    absent: Box<[u8]>,
    absent_starts: Box<[usize]>,
}

impl Plan {
    pub fn typed(columns: &[Property], target: Target) -> Self {
        let mut builder = Builder::new(target);
        let root = builder.object(columns, ROOT);
        let leaf_count = columns.iter().map(|column| builder.cells(&column.ty)).sum();
        builder.fields.shrink_to_fit();
        Self { root, leaf_count, fields: builder.fields }
    }

    /// For flat CSV.
    pub fn cells(columns: &[String], delimiter: &[u8]) -> Self {
        let fast_path = if let &[delimiter] = delimiter { FastPath::CsvCell { delimiter } } else { FastPath::Never };
        let mut builder = Builder::new(Target::Avro);
        let cells = columns.iter().map(|name| {
            let field = builder.add_field(&Type::TEXT, ROOT, Some(name));
            (name.as_str(), Node { kind: Kind::CsvCell(delimiter.into()), fast_path, field }, delimiter)
        });
        Self { root: Object::new(ROOT, cells), leaf_count: 0, fields: builder.fields }
    }

    /// Makes the walker record the value of this top-level member, if the plan has it.
    pub fn watch(&mut self, name: &str) {
        let Some(member) = self.root.index_of(name.as_bytes()) else { return };
        let node = &mut self.root.members[member].1;
        let inner = std::mem::replace(node, Node { kind: Kind::Null, fast_path: FastPath::Never, field: node.field });
        node.kind = Kind::Watched(member, inner.into());
    }

    pub fn type_name(&self, field: u32) -> &str {
        &self.fields[field as usize].type_name
    }

    /// About the bytes that it holds.
    pub fn memory(&self) -> usize {
        const PER_FIELD: usize = 320;
        let names: usize = self.fields.iter().filter_map(|field| field.name.as_ref()).map(|name| name.len()).sum();
        PER_FIELD * self.fields.len() + 3 * names
    }

    /// Appends upstream's spelling of a path, such as `rows.[0].n`. Items past the given `indices` show as `[]`.
    pub fn write_path(&self, field: u32, indices: &[u32], out: &mut String) {
        if field == ROOT {
            return;
        }
        let Field { parent, name, .. } = &self.fields[field as usize];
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

struct Builder {
    target: Target,
    fields: Vec<Field>,
}

impl Builder {
    fn new(target: Target) -> Self {
        Self { target, fields: vec![Field { parent: ROOT, name: None, type_name: Box::default() }] }
    }

    fn object(&mut self, properties: &[Property], field: u32) -> Object {
        let members = properties.iter().map(|Property { name, ty, .. }| {
            let absent: &[u8] = if *ty == Type::Null { &[] } else { &[NULL] };
            (name.as_str(), self.field(ty, field, Some(name)), absent)
        });
        Object::new(field, members)
    }

    fn field(&mut self, ty: &Type, parent: u32, name: Option<&str>) -> Node {
        let field = self.add_field(ty, parent, name);
        self.node(ty, field)
    }

    /// Returns its number.
    fn add_field(&mut self, ty: &Type, parent: u32, name: Option<&str>) -> u32 {
        self.fields.push(Field { parent, name: name.map(Box::from), type_name: ty.to_string().into() });
        self.fields.len() as u32 - 1
    }

    fn node(&mut self, ty: &Type, field: u32) -> Node {
        let (kind, fast_path) = match ty {
            Type::Null => (Kind::Null, FastPath::Never),
            Type::Scalar(scalar) => (Kind::Scalar(*scalar), FastPath::of(*scalar)),
            Type::Object(properties) => (Kind::Object(self.object(properties, field).into()), FastPath::Null),
            Type::Array(items) => {
                let item_cells = self.cells(items) as u32;
                (Kind::Array { items: self.field(items, field, None).into(), item_cells }, FastPath::Null)
            }
            Type::Union(options) => {
                (Kind::Union(options.iter().map(|option| self.node(option, field)).collect()), FastPath::Null)
            }
        };
        Node { kind, fast_path, field }
    }

    fn cells(&self, ty: &Type) -> usize {
        match self.target {
            Target::Avro => 0,
            Target::Parquet => ty.leaf_count(),
        }
    }
}

impl Object {
    /// Takes each member's name, its node, and what is written when it is absent.
    fn new<'a>(field: u32, given: impl ExactSizeIterator<Item = (&'a str, Node, &'a [u8])>) -> Self {
        let (mut members, mut by_name) = (Vec::with_capacity(given.len()), HashTable::with_capacity(given.len()));
        let (mut names, mut absent, mut absent_starts) = (Vec::new(), Vec::new(), vec![0]);
        let hasher = RandomState::default();
        for (name, node, when_absent) in given {
            let place = names.len() as u32..(names.len() + name.len()) as u32;
            names.extend_from_slice(name.as_bytes());
            let hash = |(_, place): &(u32, Range<u32>)| hasher.hash_one(slice(&names, place));
            let entry = (members.len() as u32, place);
            by_name.insert_unique(hash(&entry), entry, hash);
            members.push((KeyPattern::new(name), node));
            absent.extend_from_slice(when_absent);
            absent_starts.push(absent.len());
        }
        // Slack for copies of a fixed size.
        absent.extend([0; 32]);
        Self {
            field,
            by_guess: KeyTable::new(members.iter().map(|(key, _)| key)),
            members: members.into(),
            by_name,
            names: names.into(),
            hasher,
            absent: absent.into(),
            absent_starts: absent_starts.into(),
        }
    }

    pub fn index_of(&self, name: &[u8]) -> Option<usize> {
        let entry = self.by_name.find(self.hasher.hash_one(name), |(_, place)| slice(&self.names, place) == name);
        entry.map(|(index, _)| *index as usize)
    }

    /// Appends what stands for the members `from..to` when they are absent.
    #[inline(always)]
    pub fn write_absent(&self, from: usize, to: usize, out: &mut Vec<u8>) {
        let start = self.absent_starts[from];
        append_prefix(out, &self.absent[start..], self.absent_starts[to] - start);
    }
}

fn slice<'a>(names: &'a [u8], place: &Range<u32>) -> &'a [u8] {
    &names[place.start as usize..place.end as usize]
}
