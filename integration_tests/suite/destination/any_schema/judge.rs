//! Decides whether two stored rows are true to their record. It allows any faithful choice among a union's options.

use std::collections::BTreeSet;

use aws_lc_rs::digest::{SHA256, digest};
use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use indexmap::IndexMap;
use serde_json::Value;

use super::generate::{Json, Shape};
use super::samples::{Kind, METADATA_NAMES, Name, Sample};
use crate::support::read;

type Verdict = Result<(), String>;
/// The precision and scale of `number` columns, or `None` for doubles.
pub type NumberType = Option<(u32, i64)>;
/// The path, the change and the JSON text of each value that is not in its column as it came.
type Kept = BTreeSet<(String, &'static str, String)>;

pub fn rows(shape: &Shape, number_type: NumberType, record: &Json, avro: &Value, parquet: &Value) -> Verdict {
    let (root, parquet) = (Place { options: vec![shape], is_root: true, number_type }, without_union_structs(parquet));
    for (format, row) in [("Avro", avro), ("Parquet", &parquet)] {
        let mut kept = BTreeSet::new();
        root.check(record, row, &mut Vec::new(), &mut kept).map_err(|fault| format!("{format}: {fault}"))?;
        if kept_values(row)? != kept {
            return Err(format!("{format}: the kept values should be {kept:?}"));
        }
    }
    root.compare(avro, &parquet)
}

fn kept_values(row: &Value) -> Result<Kept, String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let (mut kept, mut entries) = (Kept::new(), row["_airbyte_meta"]["changes"].as_array().unwrap().iter());
    while let Some(entry) = entries.next() {
        let change = ["NULLED", "TRUNCATED"].into_iter().find(|change| entry["change"] == *change);
        let original = if change.is_some() { entries.next() } else { Some(entry) };
        let Some(original) = original.filter(|it| it["change"] == "ORIGINAL" && it["field"] == entry["field"]) else {
            return Err(format!("{entry} should be followed by its original"));
        };
        kept.insert((text(&entry["field"]), change.unwrap_or("undeclared"), text(&original["reason"])));
    }
    Ok(kept)
}

/// What a `number` column must hold for the sample, and whether that is the same decimal value.
fn as_number(sample: &Sample, double: &Value, number_type: NumberType) -> Option<(Value, bool)> {
    let given = sample.json.trim_matches('"').parse::<BigDecimal>().ok();
    let Some((precision, scale)) = number_type else {
        return Some((double.clone(), given.is_none_or(|given| double.to_string().parse() == Ok(given))));
    };
    let rounded = given.as_ref()?.with_scale_round(scale, RoundingMode::HalfUp);
    let unscaled =
        rounded.as_bigint_and_exponent().0.to_i128().filter(|digits| digits.abs() < 10i128.pow(precision))?;
    Some((read::decimal(unscaled), Some(rounded) == given))
}

/// No sample is the name of a union member, so only a union's struct has a `type` that names a sibling. This
/// also gives Parquet's one name in another script the spelling that Avro has.
fn without_union_structs(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_union_structs).collect(),
        Value::Object(fields) => match value["type"].as_str().and_then(|member| fields.get(member)) {
            Some(member) => {
                assert_eq!(fields.values().filter(|field| !field.is_null()).count(), 2, "one member is set: {value}");
                without_union_structs(member)
            }
            None => fields
                .iter()
                .map(|(name, field)| (name.replace("価", "_x4FA1"), without_union_structs(field)))
                .collect(),
        },
        scalar => scalar.clone(),
    }
}

/// All that the schema allows at one place in a record, with unions flattened and null types left out.
struct Place<'a> {
    options: Vec<&'a Shape>,
    is_root: bool,
    number_type: NumberType,
}

impl<'a> Place<'a> {
    fn inner(&self, shapes: Vec<&'a Shape>) -> Self {
        let options = shapes.into_iter().flat_map(|shape| match shape {
            Shape::Union(options) => self.inner(options.iter().collect()).options,
            Shape::Leaf(Kind::Null) => Vec::new(),
            other => vec![other],
        });
        Self { options: options.collect(), is_root: false, number_type: self.number_type }
    }

    fn has(&self, kind: Kind) -> bool {
        self.options.iter().any(|option| matches!(option, Shape::Leaf(leaf) if *leaf == kind))
    }

    fn item(&self) -> Option<Self> {
        let items =
            self.options.iter().filter_map(|option| if let Shape::Array(item) = option { Some(&**item) } else { None });
        Some(items.collect::<Vec<_>>()).filter(|items| !items.is_empty()).map(|items| self.inner(items))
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
        merged.into_iter().zip(columns).map(|((name, shapes), column)| (name.0, column, self.inner(shapes))).collect()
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

    /// What it may be stored as, and whether that is exact. If any option is exact, the others are not allowed.
    fn readings(&self, given: &Json) -> Vec<(Value, bool)> {
        let Json::Scalar(sample) = given else { return Vec::new() };
        let reading = |(kind, value): &(Kind, Value)| match kind {
            Kind::Number => as_number(sample, value, self.number_type),
            _ => Some((value.clone(), !sample.inexact.contains(kind))),
        };
        let mut possible: Vec<_> =
            sample.readings.iter().filter(|(kind, _)| self.has(*kind)).filter_map(reading).collect();
        if self.takes_text() || possible.iter().any(|(_, is_exact)| *is_exact) {
            possible.retain(|(_, is_exact)| *is_exact);
        }
        possible
    }

    fn must_store(&self, given: &Json) -> bool {
        self.takes_text()
            || match given {
                Json::Array(_) => self.item().is_some(),
                Json::Object(_) => !self.fields().is_empty(),
                _ => !self.readings(given).is_empty(),
            }
    }

    fn check(&self, given: &Json, stored: &Value, path: &mut Vec<String>, kept: &mut Kept) -> Verdict {
        let mut descend = |place: &Self, step: String, given: &Json, stored: &Value| {
            path.push(step);
            place.check(given, stored, path, kept)?;
            path.pop();
            Verdict::Ok(())
        };
        match (given, stored) {
            (Json::Null, Value::Null) => Ok(()),
            (_, Value::Null) if !self.must_store(given) => {
                kept.insert((path.join("."), "NULLED", given.to_string()));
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
                })?;
                let undeclared =
                    members.iter().filter(|(key, _)| !self.is_root && fields.iter().all(|field| field.0 != *key));
                kept.extend(
                    undeclared
                        .map(|(key, value)| (format!("{}.{key}", path.join(".")), "undeclared", value.to_string())),
                );
                Ok(())
            }
            (Json::Scalar(sample), Value::String(text)) if is_text_of(given, text) && has_lone_surrogate(sample) => {
                kept.insert((path.join("."), "TRUNCATED", given.to_string()));
                Ok(())
            }
            _ if self.readings(given).contains(&(stored.clone(), true)) => Ok(()),
            _ if self.readings(given).contains(&(stored.clone(), false)) => {
                kept.insert((path.join("."), "TRUNCATED", given.to_string()));
                Ok(())
            }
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

/// That is the only kind of valid JSON string that serde_json refuses.
fn has_lone_surrogate(sample: &Sample) -> bool {
    sample.json.starts_with('"') && serde_json::from_str::<String>(sample.json).is_err()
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
    let column = |name: &Name| {
        let rivals: Vec<_> = names.iter().filter(|(_, legal)| legal.eq_ignore_ascii_case(name.1)).collect();
        let unchanged: Vec<_> = rivals.iter().filter(|(source, legal)| source == legal).collect();
        if is_root && METADATA_NAMES.contains(name) {
            format!("{}_1", name.1)
        } else if rivals.len() == 1 || unchanged == [&name] {
            name.1.to_owned()
        } else {
            format!("{}_{:.6}", name.1, hex::encode(digest(&SHA256, name.0.as_bytes())))
        }
    };
    names.iter().map(column).collect()
}
