//! Finds the fields of Iceberg schemas, by the source's names.
//!
//! A column's comment records the source field that it belongs to. So the record travels with each version of the
//! schema, and outlasts a rename by another engine.

use hashbrown::{HashMap, HashSet};
use iceberg::spec::{ListType, NestedField, NestedFieldRef, Schema, StructType, Type};

use crate::error::Result;

const SOURCE_MARK: &str = "Source field: ";

pub type Fields = [NestedFieldRef];
pub type Ids = HashSet<i32>;

pub fn source_doc(name: &str) -> String {
    format!("{SOURCE_MARK}{name}")
}

/// The source field that a column records as its own.
pub fn recorded_source(field: &NestedField) -> Option<&str> {
    field.doc.as_deref()?.strip_prefix(SOURCE_MARK)
}

pub fn source_name(field: &NestedField) -> &str {
    recorded_source(field).unwrap_or(&field.name)
}

pub fn to_schema(fields: &Fields) -> Result<Schema> {
    Ok(Schema::builder().with_fields(fields.iter().cloned()).build()?)
}

pub fn children(field: &NestedField) -> Vec<NestedFieldRef> {
    match &*field.field_type {
        Type::Struct(members) => members.fields().into(),
        Type::List(list) => vec![list.element_field.clone()],
        Type::Map(map) => vec![map.key_field.clone(), map.value_field.clone()],
        Type::Primitive(_) | Type::Variant(_) => Vec::new(),
    }
}

/// The fields and all that lie in them, depth first.
pub fn descendants(fields: &Fields) -> Vec<NestedFieldRef> {
    fields.iter().flat_map(|field| [field.clone()].into_iter().chain(descendants(&children(field)))).collect()
}

/// The source's fields that lie in no list, each with its path of source names. Shallow ones come first.
pub fn source_paths(fields: &Fields) -> Vec<(Vec<String>, NestedFieldRef)> {
    let inside = |path: &[String], fields: &Fields| -> Vec<_> {
        let with_path =
            |field: &NestedFieldRef| Some(([path, &[recorded_source(field)?.into()]].concat(), field.clone()));
        fields.iter().filter_map(with_path).collect()
    };
    let (mut found, mut next) = (inside(&[], fields), 0);
    while let Some((path, field)) = found.get(next) {
        if let Type::Struct(members) = &*field.field_type {
            found.extend(inside(path, members.fields()));
        }
        next += 1;
    }
    found
}

/// For each field of `from`, the place of its counterpart in `to`. The name decides where a source is not recorded.
pub fn counterparts(from: &Fields, to: &Fields) -> Vec<Option<usize>> {
    let (mut by_name, mut by_folded_name, mut by_source) = (HashMap::new(), HashMap::new(), HashMap::new());
    for (place, field) in to.iter().enumerate().rev() {
        by_name.insert(field.name.as_str(), place);
        by_folded_name.insert(field.name.to_lowercase(), place);
        by_source.extend(recorded_source(field).map(|source| (source, place)));
    }
    let mut taken = HashSet::new();
    let mut places = vec![None; from.len()];
    type Rule<'a> = &'a dyn Fn(&NestedField) -> Option<usize>;
    let rules: [Rule; 3] = [
        &|field| by_name.get(field.name.as_str()).copied().filter(|place| to[*place].doc == field.doc),
        &|field| by_source.get(recorded_source(field)?).copied(),
        &|field| {
            let place = *by_folded_name.get(&field.name.to_lowercase())?;
            recorded_source(field).and(recorded_source(&to[place])).is_none().then_some(place)
        },
    ];
    for rule in rules {
        for (field, place) in from.iter().zip(&mut places).filter(|(_, place)| place.is_none()) {
            *place = rule(field).filter(|place| taken.insert(*place));
        }
    }
    places
}

/// Each field of `from`, at any depth, with its counterpart in `to`.
pub fn pair(from: &Fields, to: &Fields) -> Vec<(NestedFieldRef, NestedFieldRef)> {
    let mut pairs = Vec::new();
    for (field, other) in
        from.iter().zip(counterparts(from, to)).filter_map(|(field, place)| Some((field, &to[place?])))
    {
        pairs.push((field.clone(), other.clone()));
        if std::mem::discriminant(&*field.field_type) == std::mem::discriminant(&*other.field_type) {
            pairs.extend(pair(&children(field), &children(other)));
        }
    }
    pairs
}

/// Only the fields with these ids, and the structs around them.
pub fn prune(fields: &Fields, ids: &Ids) -> Vec<NestedFieldRef> {
    let pruned = |field: &NestedFieldRef| match &*field.field_type {
        _ if ids.contains(&field.id) => Some(field.clone()),
        Type::Struct(members) => {
            let members = Some(prune(members.fields(), ids)).filter(|members| !members.is_empty())?;
            Some(NestedField::optional(field.id, &field.name, StructType::new(members).into()).into())
        }
        _ => None,
    };
    fields.iter().filter_map(pruned).collect()
}

/// Applies `change` to the fields at every depth.
pub fn rebuild(fields: &Fields, change: &dyn Fn(NestedField) -> NestedField) -> Vec<NestedFieldRef> {
    fields.iter().map(|field| change(with_children(field, rebuild(&children(field), change))).into()).collect()
}

pub fn with_children(field: &NestedField, mut children: Vec<NestedFieldRef>) -> NestedField {
    let ty = match &*field.field_type {
        Type::Struct(_) => StructType::new(children).into(),
        Type::List(_) if children.len() == 1 => ListType::new(children.remove(0)).into(),
        other => other.clone(),
    };
    NestedField { field_type: Box::new(ty), ..field.clone() }
}
