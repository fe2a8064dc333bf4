//! Decides whether two stored rows are true to their record. It allows any faithful choice among a union's options.

use std::collections::{BTreeSet, HashSet};

use indexmap::IndexMap;
use serde_json::Value;

use super::generate::{Json, Shape};
use super::samples::{Kind, METADATA_NAMES, Name};

type Verdict = Result<(), String>;

pub fn rows(shape: &Shape, record: &Json, avro: &Value, parquet: &Value) -> Verdict {
    let (root, parquet) = (Place::of(vec![shape], true), without_union_structs(parquet));
    for (format, row) in [("Avro", avro), ("Parquet", &parquet)] {
        let mut refused = BTreeSet::new();
        root.check(record, row, &mut Vec::new(), &mut refused).map_err(|fault| format!("{format}: {fault}"))?;
        if kept_values(row)? != refused {
            return Err(format!("{format}: the kept values should be {refused:?}"));
        }
    }
    root.compare(avro, &parquet)
}

/// The path and JSON text of each value in `_airbyte_meta.changes`.
fn kept_values(row: &Value) -> Result<BTreeSet<(String, String)>, String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let kept = |pair: &[Value]| match pair {
        [a, b] if a["change"] == "NULLED" && b["change"] == "ORIGINAL" && a["field"] == b["field"] => {
            Ok((text(&b["field"]), text(&b["reason"])))
        }
        _ => Err(format!("changes should come in pairs: {pair:?}")),
    };
    row["_airbyte_meta"]["changes"].as_array().unwrap().chunks(2).map(kept).collect()
}

/// No sample is the name of a union member, so only a union's struct has a `type` that names a sibling.
fn without_union_structs(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_union_structs).collect(),
        Value::Object(fields) => match value["type"].as_str().and_then(|member| fields.get(member)) {
            Some(member) => {
                assert_eq!(fields.values().filter(|field| !field.is_null()).count(), 2, "one member is set: {value}");
                without_union_structs(member)
            }
            None => fields.iter().map(|(name, field)| (name.clone(), without_union_structs(field))).collect(),
        },
        scalar => scalar.clone(),
    }
}

/// All that the schema allows at one place in a record, with unions flattened and null types left out.
struct Place<'a> {
    options: Vec<&'a Shape>,
    is_root: bool,
}

impl<'a> Place<'a> {
    fn of(shapes: Vec<&'a Shape>, is_root: bool) -> Self {
        let options = shapes.into_iter().flat_map(|shape| match shape {
            Shape::Union(options) => Self::of(options.iter().collect(), false).options,
            Shape::Leaf(Kind::Null) => Vec::new(),
            other => vec![other],
        });
        Self { options: options.collect(), is_root }
    }

    fn has(&self, kind: Kind) -> bool {
        self.options.iter().any(|option| matches!(option, Shape::Leaf(leaf) if *leaf == kind))
    }

    fn item(&self) -> Option<Self> {
        let items =
            self.options.iter().filter_map(|option| if let Shape::Array(item) = option { Some(&**item) } else { None });
        Some(items.collect::<Vec<_>>()).filter(|items| !items.is_empty()).map(|items| Self::of(items, false))
    }

    /// The source's name, the column's name and the place of each field of the merged objects.
    fn fields(&self) -> Vec<(&'static str, String, Self)> {
        let mut merged = IndexMap::<Name, Vec<&Shape>>::new();
        for option in &self.options {
            if let Shape::Object(fields) = option {
                fields.iter().for_each(|(name, shape)| merged.entry(*name).or_default().push(shape));
            }
        }
        let columns = column_names(&merged.keys().copied().collect::<Vec<_>>(), self.is_root);
        merged
            .into_iter()
            .zip(columns)
            .map(|((name, shapes), column)| (name.0, column, Self::of(shapes, false)))
            .collect()
    }

    fn takes_text(&self) -> bool {
        self.has(Kind::Text) || self.has(Kind::Loose)
    }

    /// Whether a format may be unable to hold it: a union, or a container of nothing but null types.
    fn may_become_text(&self) -> bool {
        let fields = self.fields();
        let is_hollow = self.item().is_some_and(|item| item.options.is_empty())
            || (!self.is_root && !fields.is_empty() && fields.iter().all(|(.., field)| field.options.is_empty()));
        self.options.len() > 1 || is_hollow
    }

    fn readings(&self, given: &Json) -> Vec<&'static Value> {
        let Json::Scalar(sample) = given else { return Vec::new() };
        let possible = sample.readings.iter().filter(|(kind, _)| self.has(*kind)).map(|(_, value)| value);
        possible.take(if sample.rest_is_lossy { 1 } else { usize::MAX }).collect()
    }

    fn must_store(&self, given: &Json) -> bool {
        self.takes_text()
            || match given {
                Json::Array(_) => self.item().is_some(),
                Json::Object(_) => !self.fields().is_empty(),
                _ => !self.readings(given).is_empty(),
            }
    }

    fn check(
        &self,
        given: &Json,
        stored: &Value,
        path: &mut Vec<String>,
        refused: &mut BTreeSet<(String, String)>,
    ) -> Verdict {
        let mut descend = |place: &Self, step: String, given: &Json, stored: &Value| {
            path.push(step);
            place.check(given, stored, path, refused)?;
            path.pop();
            Verdict::Ok(())
        };
        match (given, stored) {
            (Json::Null, Value::Null) => Ok(()),
            (_, Value::Null) if !self.must_store(given) => {
                refused.insert((path.join("."), given.to_string()));
                Ok(())
            }
            (Json::Array(given), Value::Array(stored)) if given.len() == stored.len() && self.item().is_some() => {
                let (item, mut pairs) = (self.item().unwrap(), given.iter().zip(stored).enumerate());
                pairs.try_for_each(|(index, (given, stored))| descend(&item, format!("[{index}]"), given, stored))
            }
            (Json::Object(members), Value::Object(columns)) => {
                let fields = self.fields();
                let mut names = columns.keys().skip(if self.is_root { METADATA_NAMES.len() } else { 0 });
                if let Some(name) = names.find(|name| !fields.iter().any(|(_, column, _)| column == *name)) {
                    return Err(format!("there should be no column {name}"));
                }
                fields.iter().try_for_each(|(name, column, field)| {
                    let last = members.iter().rfind(|(key, _)| key == name).map_or(&Json::Null, |(_, value)| value);
                    descend(field, name.to_string(), last, &stored[column])
                })
            }
            _ if self.readings(given).contains(&stored) => Ok(()),
            (_, Value::String(text)) if (self.takes_text() || self.may_become_text()) && is_text_of(given, text) => {
                Ok(())
            }
            _ => Err(format!("at {path:?}, {given} became {stored}")),
        }
    }

    fn compare(&self, avro: &Value, parquet: &Value) -> Verdict {
        match (avro, parquet) {
            (Value::Object(_), Value::Object(_)) => {
                self.fields().iter().try_for_each(|(_, column, field)| field.compare(&avro[column], &parquet[column]))
            }
            (Value::Array(avro), Value::Array(parquet)) => {
                avro.iter().zip(parquet).try_for_each(|(avro, parquet)| self.item().unwrap().compare(avro, parquet))
            }
            _ if avro == parquet || (self.may_become_text() && (avro.is_string() || parquet.is_string())) => Ok(()),
            _ => Err(format!("Avro has {avro} where Parquet has {parquet}")),
        }
    }
}

/// Strings as they are, and other values as their JSON text.
fn is_text_of(given: &Json, text: &str) -> bool {
    match given {
        Json::Null => false,
        Json::Scalar(sample) if sample.json.starts_with('"') => match serde_json::from_str::<String>(sample.json) {
            Ok(string) => string == text,
            Err(_) => sample.readings[0].1 == text,
        },
        other => other.to_string() == text,
    }
}

/// The documented rule for names that collide, ignoring case.
fn column_names(names: &[Name], is_root: bool) -> Vec<String> {
    let reserved = if is_root { &METADATA_NAMES[..] } else { &[] };
    let mut taken: HashSet<_> = reserved.iter().chain(names).map(|(_, legal)| legal.to_lowercase()).collect();
    let keeps_its_name = |name: &Name| {
        let mut rivals = reserved.iter().chain(names).filter(|(_, legal)| legal.eq_ignore_ascii_case(name.1));
        !reserved.contains(name)
            && rivals.clone().find(|(source, legal)| source == legal).or(rivals.next()) == Some(name)
    };
    let column = |name: &Name| match keeps_its_name(name) {
        true => name.1.to_owned(),
        false => {
            (1..).map(|number| format!("{}_{number}", name.1)).find(|free| taken.insert(free.to_lowercase())).unwrap()
        }
    };
    names.iter().map(column).collect()
}
